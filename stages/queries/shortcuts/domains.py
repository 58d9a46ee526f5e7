"""Treats what a column's blanks can hold as a set of values. A date is its number of days."""

import itertools
import math
from collections.abc import Sequence
from datetime import date, timedelta
from fractions import Fraction
from typing import Any, NamedTuple

import pyarrow as pa

from ...engine.analysis.blank_ranges import whole_part
from ...engine.core.numbers import decimal_text
from ...engine.language.sql.expressions import Kind
from ...tables.cells import pc
from ...tables.description import StoredDomain
from ..table_columns import TableColumn
from .trees import require

EPOCH = date(1970, 1, 1)


class Domain(NamedTuple):
    """The listed values, or else all of the kind between two ends, of which None is open."""

    kind: Kind
    listed: Sequence[Any] | None = None
    low: Any = None
    high: Any = None

    @property
    def size(self) -> float:
        if self.listed is not None:
            return len(self.listed)
        if self.low is None or self.high is None:
            return math.inf
        return (
            math.inf
            if self.kind == "decimal" and self.low < self.high
            else self.high - self.low + 1
        )

    @property
    def has_gaps(self) -> bool:
        """Whether it lacks a value between its ends."""
        if self.listed is None:
            return False
        return self.kind not in ("integer", "date") or self.size <= self.high - self.low

    @property
    def stored(self) -> StoredDomain | None:
        """It as a table's description has it."""
        spelt = {"text": str, "date": lambda days: str(EPOCH + timedelta(days))}
        spell = spelt.get(self.kind, decimal_text)
        if self.listed is not None:
            return None if self.kind == "boolean" else list(map(spell, self.listed))
        ends = (("min", self.low), ("max", self.high))
        return {name: spell(end) for name, end in ends if end is not None} or None

    def holds(self, cells: pa.ChunkedArray) -> Any:
        """Says of integers or texts which are in it. A null is not."""
        if self.listed is not None:
            return pc.is_in(cells, pa.array(self.listed, cells.type))
        found = cells.is_valid()
        for end, compare in ((self.low, pc.greater_equal), (self.high, pc.less_equal)):
            if end is not None:
                found = pc.and_kleene(found, compare(cells, end))
        return found

    def meets(self, other: "Domain") -> bool:
        if self.listed is not None:
            return bool(pc.any(other.holds(pa.chunked_array([self.listed]))).as_py())
        if other.listed is not None:
            return other.meets(self)
        lows = [own.low for own in (self, other) if own.low is not None]
        highs = [own.high for own in (self, other) if own.high is not None]
        return not lows or not highs or max(lows) <= min(highs)

    def samples(self, constants: Sequence[Any]) -> Sequence[Any]:
        """Returns values of it that compare with the constants in every way that any does.

        Open text is only tested for equality.
        """
        if self.listed is not None:
            return self.listed
        if self.kind == "text":
            return [*constants, max(constants, key=len, default="") + "?"]
        points = sorted({0, *constants, self.low, self.high} - {None})
        near = [math.floor(point) + step for point in points for step in (-1, 0, 1)]
        if self.kind == "decimal":
            near += [*points, *(Fraction(a + b, 2) for a, b in itertools.pairwise(points))]
        low = -math.inf if self.low is None else self.low
        high = math.inf if self.high is None else self.high
        return [point for point in near if low <= point <= high]


def domain_of(column: TableColumn) -> Domain:
    """Returns the domain of a column's blanks, which must be the same for each row."""
    kind, seen = column.type.kind, column.seen
    require(kind in ("integer", "decimal", "date", "text", "boolean"))
    require(not any(seen.row_ends) and column.header not in column.description.cell_ranges)
    if isinstance(listed := seen.declared, list):
        require(listed)
        return Domain(kind, listed, listed[0], listed[-1])
    if kind == "text":
        return Domain(kind)
    require(seen.is_whole == (kind != "decimal"))
    low, high = (whole_part(seen.shared_range) if seen.is_whole else seen.shared_range)[:2]
    ends = [end for end in (low, high) if end is not None]
    require(all(abs(end) < 2**62 for end in ends) and ends == sorted(ends))
    return Domain(kind, None, low, high)


def as_keys(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Returns a column of integers, dates or texts as a domain has them."""
    require(not pa.types.is_decimal(cells.type) and not pa.types.is_struct(cells.type))
    if pa.types.is_date(cells.type):
        return cells.cast(pa.int32()).cast(pa.int64())
    return cells if pa.types.is_integer(cells.type) else cells.cast(pa.string())

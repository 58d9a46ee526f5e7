"""Says of which kind a table's column is, and gives its cells and blanks as rules see them."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Self

import numpy as np
import pyarrow as pa

from ....schemas.errors import InputError
from ....schemas.settings.blanks import as_moment, is_numeral
from ...tables import cells, spelling
from ...tables.cells import pc
from ...tables.description import Description
from ..core.numbers import Kind, Number, days_of, moment_text, simplest
from ..core.table_facts import Mask, Terms
from .surveys import Surveyed

_GLIMPSE = 4096
"""Most questions about all the cells of a column are settled by this many."""


@dataclass(frozen=True, eq=False)
class ColumnCells:
    """What a column holds. `Column` adds what its blanks may hold.

    Nothing is computed until it is asked for, since most columns of most tables never are.
    """

    table: str
    """As the rules name it."""
    name: str
    description: Description
    stored: pa.ChunkedArray
    bare: bool = False
    """Whether its text stands for constants."""
    siblings: Mapping[str, Self] = field(default_factory=dict, repr=False)
    """All the columns of its table."""
    settled_kind: Kind | None = None
    """In a part of a table, the kind that the column has in the whole."""
    whole: Surveyed | None = field(default=None, repr=False)
    """For a table on disk. `stored` and the masks then have only the rows of its survey, and
    whatever those cannot tell is read a piece at a time."""

    def __str__(self) -> str:
        return f"`{self.name}` of {self.description.source}"

    @property
    def declared_type(self) -> str | None:
        return self.description.types.get(self.name)

    @property
    def _is_all_blank(self) -> bool:
        return self.stored.null_count == len(self.stored)

    @property
    def scale(self) -> int | None:
        """What its cells were multiplied by. None if no stage said."""
        return self.description.scales.get(self.name)

    @functools.cached_property
    def kind(self) -> Kind:
        if self.settled_kind:
            return self.settled_kind
        kind = self._kind_of_cells
        if self.declared_type or self.scale or not (kind == "integer" or self.is_untyped):
            return kind
        # The values that its blanks may hold can tell more than its cells do.
        said = self._kinds_of_domain
        if self.is_untyped and said and "text" not in said:
            return next(k for k in ("timestamp", "date", "decimal", "integer") if k in said)
        return "decimal" if kind == "integer" and "decimal" in said else kind

    @functools.cached_property
    def _kind_of_cells(self) -> Kind:
        stored = self.stored.type
        if pa.types.is_dictionary(stored):
            stored = stored.value_type
        is_said = self.declared_type == "decimal" or self.name in self.description.inferred_decimals
        if is_said and (self.name in self.description.sql_types or not cells.is_text(self.stored)):
            return "decimal"
        if pa.types.is_date(stored):
            return "date"
        if pa.types.is_timestamp(stored):
            return "text" if spelling.has_nanoseconds(self.stored) else "timestamp"
        is_decimal = pa.types.is_floating(stored) or pa.types.is_decimal(stored)
        if not is_decimal and not pa.types.is_integer(stored):
            return "text"
        # SQL gives a sum of integers as a decimal with no places.
        has_places = is_decimal and getattr(stored, "scale", 1) > 0
        if has_places and self.name not in self.description.key:
            return "decimal"
        try:
            self.stored.cast(pa.int64())
        except pa.ArrowException:
            return "decimal" if has_places else "text"
        return "integer"

    @property
    def _kinds_of_domain(self) -> set[Kind]:
        domain = self.description.domains.get(self.name)
        said: list[int | str | None] = [*domain] if isinstance(domain, list) else []
        if isinstance(domain, dict):
            said += [domain.get("min"), domain.get("max")]
        for low, high, *_ in self.description.cell_ranges.get(self.name, ()):
            said += [low, high]
        kinds: set[Kind] = {_kind_of(str(value)) for value in said if value is not None}
        kinds.update(end._kind_of_cells for end in self.row_ends if end and not end.is_untyped)
        return kinds

    @property
    def row_ends(self) -> list[Self | None]:
        """The columns that hold the least and the greatest value of each row's blank."""
        domain = self.description.domains.get(self.name)
        ends = domain if isinstance(domain, dict) else {}
        names = [str(ends[end]) if end in ends else None for end in ("min_column", "max_column")]
        for name in names:
            if name is not None and name not in self.siblings:
                raise self._unfit(f"has a domain that ends at `{name}`. Keep that column.")
        return [None if name is None else self.siblings[name] for name in names]

    @property
    def end_columns(self) -> list[Self]:
        """Those at which the ranges of its unknown cells end."""
        return [column for column in self.row_ends if column] if self.has_unknowns else []

    @property
    def is_text(self) -> bool:
        return self.kind == "text"

    @property
    def is_moment(self) -> bool:
        return self.kind in ("date", "timestamp")

    @property
    def is_whole(self) -> bool:
        """Whether its blanks hold whole numbers, or whole days."""
        return self.kind in ("integer", "date")

    @property
    def is_declared_decimal(self) -> bool:
        """By `type: decimal` or its source's DECIMAL, and not only by today's cells, or floats."""
        if self.kind != "decimal" or self.name in self.description.inferred_decimals:
            return False
        return self.declared_type == "decimal" or getattr(self.stored.type, "scale", 0) > 0

    @property
    def is_untyped(self) -> bool:
        """Every cell is blank, and nothing says of which type."""
        is_blank = self._is_all_blank and not self.declared_type
        return is_blank and cells.is_text(cells.plain(self.stored[:0]))

    @property
    def is_guessed_whole(self) -> bool:
        """Every cell is blank, and only the ends of its domain say that they are integers."""
        is_guessed = self.is_untyped or self.name in self.description.guessed_integers
        is_range = isinstance(self.description.domains.get(self.name), dict)
        return is_guessed and is_range and self.kind == "integer"

    @functools.cached_property
    def values(self) -> pa.Array:
        """64-bit integers, or for every other kind strings, as in `Terms`. Null where blank."""
        try:
            column = cells.plain(self.stored)
            if self._is_all_blank or self.kind in ("integer", "text"):
                wanted = pa.int64() if self.kind == "integer" else pa.string()
                return pa.nulls(len(column), wanted) if self._is_all_blank else column.cast(wanted)
            self.require_usable()
            return self._spelt(column)
        except pa.ArrowException:
            raise self._unfit(
                f"holds {self.stored.type}, which rules cannot use. "
                "Turn it into numbers or text in a `sql` stage."
            ) from None

    def _spelt(self, some: pa.Array) -> pa.Array:
        """Spells some of its cells, if those are decimals or moments."""
        return spelling.moment_texts(some) if self.is_moment else spelling.decimal_texts(some)

    def require_usable(self) -> None:
        """Refuses an infinite number or a moment beyond the calendar, and spells no cell."""
        if (row := self._first_unusable) is not None:
            fault = "lies outside the years 1 to 9999" if self.is_moment else "is infinite"
            raise InputError(
                f"{self.description.place(row)}: `{self.name}` {fault}, so rules cannot use it. "
                "Mend the cell, or replace it in a `sql` stage."
            )

    @functools.cached_property
    def _first_unusable(self) -> int | None:
        if self._is_all_blank or self.kind in ("integer", "text"):
            return None
        column = self._decoded
        if self.is_moment:
            return spelling.first_beyond_the_calendar(column)
        return cells.first_index(pc.is_inf(column)) if pa.types.is_floating(column.type) else None

    @property
    def _decoded(self) -> pa.Array | pa.ChunkedArray:
        """As `cells.plain` gives them, but numbers and moments are not copied."""
        is_plain = cells.plain(self.stored[:0]).type == self.stored.type
        return self.stored if is_plain else cells.plain(self.stored)

    def _unfit(self, fault: str) -> InputError:
        return InputError(f"Column {self} {fault}", ("facts", self.table))

    @property
    def terms(self) -> Terms:
        return Terms(self.values, self.bare, self.kind)

    @functools.cached_property
    def distinct(self) -> pa.Array:
        """The values of its filled cells, in the order in which they first come."""
        if self.whole is None:
            return pc.unique(self.values).drop_null()
        return pc.unique(pa.chunked_array(self.stretches()))

    @functools.cached_property
    def _first_values(self) -> pa.Array:
        if self.whole:
            return pc.unique(self.values).drop_null()
        self.require_usable()
        return replace(self, stored=self.stored[:_GLIMPSE], settled_kind=self.kind).distinct

    @property
    def first_value(self) -> int | str:
        """That of its first filled cell."""
        return next(some[0].as_py() for some in self.stretches() if len(some))

    def stretches(self, beside: "Self | None" = None) -> Iterator[pa.Array]:
        """Yields all of `distinct`: a few values first, and then the rest, with some repeats.

        Given another column of its table, it yields only those in the rows where that is unknown.
        """
        if beside is None:
            yield self._first_values
            if self.whole is None:
                yield self.distinct
            elif self.name not in self.whole.survey.complete:
                yield from (own.distinct for (own,) in self.pieces())
            return
        self.require_usable()
        for own, other in self.pieces(beside):
            if other.blanks is not None:
                stored = own.stored.filter(pa.array(other.blanks))
                yield from replace(own, stored=stored, settled_kind=self.kind).stretches()

    def distinct_up_to(self, most: float, beside: "Self | None" = None) -> pa.Array | None:
        """Returns the values that `stretches` yields, or None if they are more than `most`."""
        found = self._first_values[:0]
        for some in self.stretches(beside):
            if len(found := pc.unique(pa.chunked_array([found, some]))) > most:
                return None
        return found

    def pieces(self, *others: Self) -> Iterator[list[Self]]:
        """Yields it and others of its table side by side, for each piece of the rows in turn."""
        if self.whole is None:
            yield [self, *others]
            return
        read = {c.name: c for own in (self, *others) for c in (own, *own.end_columns)}
        for part in self.whole.pieces(list(read)):
            siblings: dict[str, Self] = {}
            given = {"description": Description.of(part.schema, self.table), "siblings": siblings}
            for name, old in read.items():
                stored = without_nan(part[name])
                siblings[name] = replace(
                    old, stored=stored, settled_kind=old.kind, whole=None, **given
                )
            yield [siblings[column.name] for column in (self, *others)]
            siblings.clear()  # or the cycle would keep each piece until the garbage is collected

    def number_of(self, value: int | str) -> Number:
        """Returns one of `values` as a number, and a moment as its days since 1970-01-01."""
        if isinstance(value, int):
            return value
        days = days_of(value) if self.is_moment else None
        return simplest(Fraction(value)) if days is None else days

    def value_of(self, number: Number) -> Number | str:
        """Returns what a rule sees of a number in `ends`, `declared` or a range."""
        return moment_text(number) if self.is_moment else number

    @functools.cached_property
    def absent(self) -> Mask | None:
        """The rows that give no fact: without a key, those with any cell that does not apply."""
        marks = self.description.absent
        names = {self.name} & marks.keys() if self.description.key else marks
        masks = [self.description.unpacked(marks[name], len(self.stored)) for name in names]
        return np.logical_or.reduce(masks) if masks else None

    @functools.cached_property
    def blanks(self) -> Mask | None:
        """All other blanks that reach the rules: unknown by key, and `missing` by row."""
        if not self.stored.null_count:
            return None
        blanks = self.stored.is_null().to_numpy(zero_copy_only=False)
        blanks = blanks if self.absent is None else blanks & ~self.absent
        return blanks if blanks.any() else None

    @functools.cached_property
    def blank_count(self) -> int:
        if self.blanks is None:
            return 0
        return (
            self.whole.survey.blanks[self.name]
            if self.whole
            else int(np.count_nonzero(self.blanks))
        )

    @property
    def has_unknowns(self) -> bool:
        if not self.description.key or not self.stored.null_count:
            return False
        return self.absent is None or self.blanks is not None

    @functools.cached_property
    def ends(self) -> tuple[Number, Number] | None:
        """The least and the greatest number in its cells. Moments are days."""
        if self.is_text or self._is_all_blank:
            return None
        if cells.is_text(stored := self._decoded):
            found = [self.number_of(cell) for some in self.stretches() for cell in some.to_pylist()]
            return min(found), max(found)
        self.require_usable()
        if pa.types.is_float16(stored.type):
            stored = stored.cast(pa.float32())
        both = pa.array(pc.min_max(stored).values(), stored.type)
        spelt = both.cast(pa.int64()) if self.kind == "integer" else self._spelt(both)
        least, greatest = map(self.number_of, spelt.to_pylist())
        return least, greatest

    def first_blank(self) -> str:
        return self.description.place(0 if self.blanks is None else int(self.blanks.argmax()))

    def first_text(self) -> str:
        """A cell that made this a text column, and its place."""
        blanks = f"^{cells.NUMERIC_BLANK}$"
        plausible = [f"{numeral}|{blanks}" for numeral in (cells.DECIMAL, cells.INTEGER)]
        for pattern in (*plausible, cells.INTEGER, "^$"):
            row = cells.first_index(pc.invert(cells.matches(self.values, pattern)))
            if row is not None:
                return f'"{self.values[row].as_py()[:60]}", {self.description.place(row)}'
        return f"the domain declared for {self.description.source}"


def without_nan(stored: pa.ChunkedArray) -> pa.ChunkedArray:
    """To the rules, a NaN is a blank."""
    if pa.types.is_floating(stored.type) and pc.any(pc.is_nan(stored)).as_py():
        return pa.chunked_array([cells.with_blanks(cells.plain(stored))])
    return stored


def _kind_of(value: str) -> Kind:
    """Of a value in a domain."""
    if is_numeral(value):
        return "integer" if re.match(cells.INTEGER, value) else "decimal"
    return "text" if not as_moment(value) else "date" if len(value) == 10 else "timestamp"

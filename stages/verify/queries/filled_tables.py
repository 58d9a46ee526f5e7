"""Fills a table's blanks and settles its uncertain rows, in a few telling ways and at random.

A value is drawn from the ends of the blank's range, from beside the constants of the queries, from
the cells of the tables, or from anywhere in between.
"""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...engine.analysis.blank_ranges import lies_in
from ...engine.analysis.columns import Column
from ...engine.core.numbers import Number, Range, decimal_text, moment_text, places_of
from ...queries.keyed_tables import KeyedTable
from ...queries.table_columns import TableColumn
from ...tables import cells
from ...tables.cells import pc
from ...tables.description import Description

_FEW, _OPEN_WIDTH = 12, 1000
_STEPS = {"integer": 1, "date": 1, "decimal": Fraction(1, 100), "timestamp": Fraction(1, 86_400)}
_NEW_TYPES = {"integer": pa.int64(), "date": pa.date32(), "timestamp": pa.timestamp("us")}


class Draw(NamedTuple):
    """How to make one filling."""

    generator: np.random.Generator
    end: int | None = None
    """0 gives each blank its least value and -1 its greatest. None leaves them to chance."""
    keeps: float = 0.5
    """The chance that an uncertain row stays."""


def draws(count: int, seed: int) -> list[Draw]:
    generator = np.random.default_rng(seed)
    corners = [Draw(generator, end, keeps) for keeps in (1, 0) for end in (0, -1)]
    return [Draw(generator), *corners, *[Draw(generator)] * count][:count]


class Filler:
    """Fills some columns of one table. `hints` are values that its blanks are likely to meet."""

    def __init__(
        self, table: KeyedTable, names: Iterable[str], hints: Sequence[Number | str]
    ) -> None:
        self._table, self._columns = table, [table.column(name) for name in names]
        self._choices = {c.name: _choices(c.seen, hints) for c in self._columns if c.has_unknowns}

    @property
    def has_unknowns(self) -> bool:
        return bool(self._choices) or self._table.has_uncertain_rows

    def filled(self, draw: Draw) -> pa.Table:
        """Returns those columns with no unknown. A null that is left is SQL's NULL."""
        own, rows = self._table.description, len(self._table)
        table = pa.table({column.name: self._cells(column, draw) for column in self._columns})
        if own.uncertain:
            is_kept = draw.generator.random(rows) < draw.keeps
            table = table.filter(is_kept | ~own.unpacked(own.uncertain, rows))
        spelt = {
            c.name: own.sql_types[c.header] for c in self._columns if c.header in own.sql_types
        }
        types = {c.name: own.types[c.header] for c in self._columns if c.header in own.types}
        return Description(own.source, sql_types=spelt, types=types).attach(table)

    def _cells(self, column: TableColumn, draw: Draw) -> pa.Array | pa.ChunkedArray:
        if column.name not in self._choices:
            return column.cells
        values, starts, counts = self._choices[column.name]
        chosen = draw.generator.integers(counts) if draw.end is None else draw.end % counts
        given = cells.plain(column.cells)
        # A narrow float stands for its own shortest decimal.
        given = (given.cast(pa.string()) if given.type == pa.float32() else given).cast(values.type)
        return pc.replace_with_mask(
            given, pa.array(column.seen.blanks), values.take(starts + chosen)
        )


class _Choices(NamedTuple):
    """The values to draw from, and for each blank the stretch of them that it may hold."""

    values: pa.Array
    starts: np.ndarray
    counts: np.ndarray


def some_values(column: Column) -> list[Number | str]:
    """Returns the first few values of its cells. Moments are days."""
    found = next(column.stretches())[:_FEW].to_pylist()
    return found if column.is_text else list(map(column.number_of, found))


def _choices(column: Column, hints: Sequence[Number | str]) -> _Choices:
    hints, of_rows = [*hints, *some_values(column)], np.zeros(column.blank_count, np.int64)
    if isinstance(column.declared, list):
        pools = [column.declared]
    elif ranges := column.blank_ranges:
        numbers, of_rows = [n for n in hints if not isinstance(n, str)], ranges.of_rows
        pools = [_numbers(own, numbers, column) for own in ranges.distinct]
    else:
        pools = [sorted({"\N{SECTION SIGN}", "~", *(t for t in hints if isinstance(t, str))})]
    counts = np.array(list(map(len, pools)))
    values = _as_cells([value for pool in pools for value in pool], column)
    return _Choices(values, (np.cumsum(counts) - counts)[of_rows], counts[of_rows])


def _numbers(within: Range, hints: Iterable[Number], column: Column) -> list[Number]:
    """Returns some numbers of a range, in order."""
    step = Fraction(_STEPS[column.kind])
    ends = [end for end in within[:2] if end is not None]
    near = [*ends, *(column.ends or ())] or [0]
    low = min(near) - _OPEN_WIDTH if within.low is None else within.low
    high = max(near) + _OPEN_WIDTH if within.high is None else within.high
    while column.kind == "decimal" and 0 < high - low < 2 * step:
        step /= 10
    spread = (low + (high - low) * Fraction(part, _FEW) for part in range(_FEW + 1))
    met = (hint for hint in (0, *hints) if low <= hint <= high)
    found = {(math.floor(n / step) + by) * step for n in met for by in (-1, 0, 1)}
    found |= {rounding(n / step) * step for n in spread for rounding in (math.floor, math.ceil)}
    return sorted(number for number in {*found, *ends} if lies_in(number, within))


def _as_cells(values: Sequence[Any], column: Column) -> pa.Array:
    """Returns an array of the column's own type, or where that cannot hold them, a wider one."""
    own = cells.plain(column.stored[:0]).type
    if column.is_text:
        return pa.array(values, pa.string()).cast(own if pa.types.is_boolean(own) else pa.string())
    if column.kind != "decimal":
        texts = map(moment_text if column.is_moment else decimal_text, values)
        return pa.array(texts, pa.string()).cast(_NEW_TYPES[column.kind])
    texts = pa.array(map(decimal_text, values), pa.string())
    if pa.types.is_decimal(own):
        places = max(own.scale, *(places_of(value) or 0 for value in values))
        return texts.cast(pa.decimal128(38, places))
    return texts if column.name in column.description.sql_types else texts.cast(pa.float64())

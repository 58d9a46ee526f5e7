"""Holds the tables' columns as arrays, and finds the rows that hold given values."""

import functools
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...engine.analysis.columns import Column, Feed
from ...engine.batches.arithmetic import Fractions
from ...engine.batches.blocks import values_of_cells
from ...engine.core.numbers import Number, decimal_text, moment_text, places_of, simplest
from ...engine.core.table_facts import Mask
from ...engine.rows.cells import one_array
from ...tables.cells import pc

Positions = NDArray[np.int64]
FILLED_CELL, BLANK_CELL, ABSENT_CELL = range(3)

_MOST_SCANS = 20


class Cells:
    """The arrays of one column. Each is made when it is first needed."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self.codes_of = functools.cache(self._codes_of)
        self.has_all = functools.cache(lambda other: self.codes_of(other).min() >= 0)
        self.among = functools.cache(self._among)
        self._codes: dict[Any, int] = {}
        self._is_listed = False

    @functools.cached_property
    def states(self) -> NDArray[np.int8] | None:
        """Says of each cell whether it is filled, blank or absent. None if all are filled."""
        blanks, absent = self.column.blanks, self.column.absent
        if blanks is None and absent is None:
            return None
        states = np.zeros(len(self.column.stored), np.int8) if blanks is None else blanks
        return states.view(np.int8) if absent is None else np.where(absent, np.int8(2), states)

    @functools.cached_property
    def blank_rows(self) -> list[int]:
        return [] if self.column.blanks is None else np.flatnonzero(self.column.blanks).tolist()

    @functools.cached_property
    def numbers(self) -> Fractions:
        numbers = values_of_cells(one_array(self.column.stored), self.column.kind, False)
        assert isinstance(numbers, Fractions)
        return numbers

    def at(self, row: int) -> Number | str:
        """Returns a filled cell. A moment is its days."""
        if self.column.is_text:
            return self.column.values[row].as_py()
        return number_at(self.numbers, row)

    @functools.cached_property
    def range_of_rows(self) -> Positions:
        """For each blank, the position of its range among the column's `blank_ranges`."""
        ranges, found = self.column.blank_ranges, np.zeros(len(self.column.stored), np.int64)
        assert ranges
        found[self.column.blanks] = ranges.of_rows
        return found

    @functools.cached_property
    def range_ends(self) -> list[Fractions]:
        """The low ends of those ranges, and the high ones. An open end is 0."""
        ranges = self.column.blank_ranges
        assert ranges
        return [Fractions.of([own[side] or 0 for own in ranges.distinct]) for side in (0, 1)]

    @functools.cached_property
    def range_shapes(self) -> Positions:
        """For each of those ranges, four bits: which ends it has, and which are strict."""
        ranges = self.column.blank_ranges
        assert ranges
        flags = [(low is not None, high is not None, *ends) for low, high, *ends in ranges.distinct]
        return np.array(flags, np.int64) @ [1, 2, 4, 8]

    @functools.cached_property
    def coded(self) -> tuple[Positions, pa.Array]:
        """Each row's position among the distinct values, or -1 for a null, and those values."""
        values = self.column.values
        if self.column.description.key == [self.column.name]:
            return np.arange(len(values)), values
        coded = values.dictionary_encode()
        return _positions(coded.indices), coded.dictionary

    def _codes_of(self, other: "Cells") -> Positions:
        """Returns, for each row of another column, the code that its value has in this one."""
        (codes, distinct), sought = self.coded, other.column.values
        if sought.equals(self.column.values):
            return codes
        if sought.type != distinct.type:
            sought, distinct = sought.cast(pa.string()), distinct.cast(pa.string())
        return _positions(pc.index_in(sought, distinct))

    def code_of(self, value: Any) -> int:
        """Returns the code of a constant, or -1. A column that is often asked gets an index."""
        distinct, stored = self.coded[1], self._as_stored(value)
        if stored is None or self._is_listed:
            return self._codes.get(stored, -1)
        if len(self._codes) > _MOST_SCANS:
            self._codes = {own: code for code, own in enumerate(distinct.to_pylist())}
            self._is_listed = True
        elif stored not in self._codes:
            self._codes[stored] = pc.index(distinct, stored).as_py()
        return self._codes.get(stored, -1)

    def _among(self, values: Collection[Any]) -> Mask:
        own = self.column.values
        stored = pa.array(map(self._as_stored, values), own.type).drop_null()
        return pc.is_in(own, stored).to_numpy(zero_copy_only=False)

    def _as_stored(self, value: Any) -> int | str | None:
        """Returns a constant as the column's `values` would have it, or None if they cannot."""
        kind = self.column.kind
        if not isinstance(value, int | Fraction):
            return value if isinstance(value, str) and kind not in ("integer", "decimal") else None
        if kind == "integer":
            return value if isinstance(value, int) and abs(value) < 2**63 else None
        if kind == "decimal":
            return None if places_of(value) is None else decimal_text(value)
        return moment_text(value) if self.column.is_moment else None


class Index:
    """Groups the rows of a table by what some columns hold."""

    def __init__(self, columns: Sequence[Cells], others: Sequence[Cells]) -> None:
        """Within a group, rows with the same blanks among `others` come together.

        Groups then fall into fewer patterns.
        """
        self._sizes = [len(own.coded[1]) for own in columns]
        self._pairs: list[Positions | None] = []
        """For each further column, the pairs of codes that occur. None if all pairs are few."""
        codes, count = columns[0].coded[0], self._sizes[0]
        for own, size in zip(columns[1:], self._sizes[1:], strict=True):
            codes, count, pairs = _paired(codes, own.coded[0], size), count * size, None
            if count > 4 * len(codes):
                pairs = np.sort(pc.unique(pa.array(codes[codes >= 0])).to_numpy())
                codes, count = _found(pairs, codes), len(pairs)
            self._pairs.append(pairs)
        # The rows with a null come first, as a group that nothing asks for.
        counts = np.bincount(codes + 1, minlength=count + 1)
        self.starts, self.counts = np.cumsum(counts) - counts, counts
        self.counts[0] = 0
        self.is_unique = counts.max() <= 1
        # Sorting numbers that hold their own row is several times as fast as a stable argsort.
        codes, bits = codes + 1, len(codes).bit_length()
        for states in (own.states for own in others if not self.is_unique):
            has_room = (int(codes.max(initial=0)) + 1) * 3 << bits < 2**63
            codes = 3 * codes + states if states is not None and has_room else codes
        self.order = np.sort(codes << bits | np.arange(len(codes))) & (1 << bits) - 1

    def groups(self, codes: Sequence[Positions]) -> Positions:
        """Returns the group with these codes of the columns. That of none is 0, and is empty."""
        found = codes[0]
        for more, size, pairs in zip(codes[1:], self._sizes[1:], self._pairs, strict=True):
            found = _paired(found, more, size)
            found = found if pairs is None else _found(pairs, found)
        return found + 1


class Tables:
    """Gives the arrays and the indexes of the columns that some feeds read."""

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self.feeds = {feed.signature: feed for feed in feeds}
        self.cells = functools.cache(Cells)
        self.index = functools.cache(self._index)
        self.label_of = functools.cache(self._label_of)
        self.remembered: dict[Any, Any] = {}
        """What has been found that is the same for all batches."""
        self.shared: dict[Any, Any] = {}
        """What has been worked out for all rows at once, or None where that failed."""
        self.columns: dict[str, dict[Column, None]] = {}
        for feed in feeds:
            self.columns.setdefault(feed.table, {}).update(dict.fromkeys(feed.columns))

    def _index(self, columns: tuple[Column, ...]) -> Index:
        others = self.columns[columns[0].table]
        return Index(list(map(self.cells, columns)), list(map(self.cells, others)))

    def size_of(self, table: str) -> int:
        return len(next(iter(self.columns[table])).stored)

    def _label_of(self, table: str) -> list[Column]:
        """Returns the columns by which a sentence names a row: its key, or else the first."""
        columns = list(self.columns[table])
        return columns[: len(columns[0].description.key) or 1]


def number_at(numbers: Fractions, row: int) -> Number:
    top, bottom = int(numbers.top[row]), numbers.bottom
    bottom = bottom if isinstance(bottom, int) else int(bottom[row])
    return top if bottom == 1 else simplest(Fraction(top, bottom))


def _positions(indices: pa.Array) -> Positions:
    return (indices.fill_null(-1) if indices.null_count else indices).to_numpy().astype(np.int64)


def _paired(first: Positions, second: Positions, size: int) -> Positions:
    return np.where((first < 0) | (second < 0), -1, first * size + second)


def _found(ordered: Positions, sought: Positions) -> Positions:
    places = np.searchsorted(ordered, sought)
    is_there = ordered.take(places, mode="clip") == sought if len(ordered) else False
    return np.where(is_there, places, -1)

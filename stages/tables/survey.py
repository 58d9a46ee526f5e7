"""Picks from a stored table the few rows that show the analysis what its columns hold.

Most row groups are never decoded: their statistics or their dictionary show that they add nothing.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from . import cells, footer, spelling
from .cells import pc
from .parts import described_part, marks_of
from .stored import StoredTable

MOST_TEXTS = 10_001
FIRST_ROWS = 100

Oddity = Callable[[pa.Array], int | None]
"""Finds the first cell of some kind."""


class Survey(NamedTuple):
    """Some rows of a table, in order and with their origins, and counts over all of it."""

    rows: pa.Table
    """The first rows, the first uncertain one, and for each column its first filled cell, first
    null and first unknown blank. For numbers and moments, the least, the greatest and the first
    of each oddity. For text, the first row with each value, up to `MOST_TEXTS` of them.

    All are real but perhaps the last two. Those repeat the row before them, with the least and the
    greatest of each column of numbers in place of its cell.
    """
    blanks: Mapping[str, int]
    """For each column, how many cells are null or NaN, and are not absent."""
    uncertain: int
    complete: Collection[str]
    """The columns of which every value is in `rows`."""


def survey(table: StoredTable, columns: Collection[str]) -> Survey:
    marks, names = (
        marks_of(table.schema, len(table)),
        [n for n in table.column_names if n in columns],
    )
    starts = [0, *itertools.accumulate(table.group_rows)]
    chosen, uncertain = set(range(min(FIRST_ROWS, len(table)))), 0
    for start, stop in itertools.pairwise(starts) if marks.uncertain else ():
        assert marks.uncertain
        flags = marks.uncertain[start:stop]
        if not uncertain and flags.any():
            chosen.add(start + int(flags.argmax()))
        uncertain += int(flags.sum())
    leaves = footer.flat_leaves(table.metadata, table.schema)
    with table.path.open("rb") as file:
        found = {name: _ColumnSurvey(table, name, leaves.get(name), file, starts) for name in names}
    rows = sorted(chosen.union(*(column.rows for column in found.values())))
    sample, ends = table.take(rows, names), {n: own.ends for n, own in found.items() if own.ends}
    is_whole = len(rows) == len(table)
    if ends and not is_whole:
        sample, rows = _with_ends(sample, ends), [*rows, rows[-1], rows[-1]]
    return Survey(
        described_part(sample, table.schema, len(table), np.array(rows, np.int64)),
        {name: column.blanks for name, column in found.items()},
        uncertain,
        {name for name, column in found.items() if column.is_complete or is_whole},
    )


def _with_ends(sample: pa.Table, ends: Mapping[str, tuple[Any, Any]]) -> pa.Table:
    """Finding the real rows would mean decoding most row groups, for all the columns."""
    added = sample.take([len(sample) - 1] * 2)
    for position, column in enumerate(sample.schema):
        if column.name in ends:
            added = added.set_column(position, column, pa.array(ends[column.name], column.type))
    return pa.concat_tables([sample, added]).combine_chunks()


class _Ends(NamedTuple):
    least: Any
    greatest: Any
    group: int


class _ColumnSurvey:
    """Goes through one column's row groups, and gathers its `rows` and its count of `blanks`."""

    def __init__(
        self, table: StoredTable, name: str, leaf: int | None, file: BinaryIO, starts: list[int]
    ) -> None:
        self._table, self._name, self._file, self._starts = table, name, file, starts
        self.rows, self.blanks = set[int](), 0
        kind, metadata = table.schema.field(name).type, table.metadata
        self._kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        self._is_text = self._kind in (pa.string(), pa.large_string(), pa.string_view())
        self._may_have_nan = pa.types.is_floating(self._kind) and not table.is_without_nan
        self._oddities = _oddities(self._kind, self._is_text)
        self._absent = marks_of(table.schema, len(table)).absent.get(name)
        self._sought = {"filled", "null", "unknown"}
        self._texts: set[bytes] = set()
        self._walked: tuple[int, Iterator[tuple[int, pa.Array]]] | None = None
        self.ends: tuple[Any, Any] | None = None
        """Its least and greatest, where no row was sought for them."""
        ends = []
        for group, (rows, chunks) in enumerate(table.chunks):
            chunk = None if leaf is None else chunks[leaf]
            if not rows or self._count_blanks(group, rows, chunk) == rows:
                continue
            if self._is_text:
                self._find_texts(group, chunk)
            elif _has_order(self._kind):
                statistics = (
                    None if leaf is None else metadata.row_group(group).column(leaf).statistics
                )
                ends.append(own := self._ends_of(group, statistics))
                if pa.types.is_floating(self._kind) and math.inf in (-own.least, own.greatest):
                    self._find(group, _where(pc.is_inf))
            if not (self._is_text and self.is_complete):
                self._oddities = [o for o in self._oddities if not self._find(group, o)]
        if ends:
            lowest, highest = min(ends, key=lambda e: e.least), max(ends, key=lambda e: e.greatest)
            # Past 63 bits, integers count as text, and a message may then name a cell's row.
            if pa.types.is_temporal(self._kind) or self._kind == pa.uint64() or kind != self._kind:
                self._find(lowest.group, _first_equal_to(lowest.least))
                self._find(highest.group, _first_equal_to(highest.greatest))
            else:
                self.ends = lowest.least, highest.greatest
        self._walked = None

    @property
    def is_complete(self) -> bool:
        return "filled" in self._sought or (self._is_text and len(self._texts) < MOST_TEXTS)

    def _stretches(self, group: int) -> Iterator[tuple[int, pa.Array]]:
        """Yields a group's cells with their first rows. Each is decoded once, when reached."""
        earlier = (
            self._walked[1] if self._walked and self._walked[0] == group else self._walk(group)
        )
        kept, given = itertools.tee(earlier)
        self._walked = group, kept
        return given

    def _walk(self, group: int) -> Iterator[tuple[int, pa.Array]]:
        for first, part in self._table.walk(group, [self._name]):
            column = part[0].chunk(0) if self._is_text else cells.plain(part[0].chunk(0))
            if pa.types.is_float16(column.type):
                column = column.cast(pa.float32())
            yield (
                self._starts[group] + first,
                cells.with_blanks(column) if self._may_have_nan else column,
            )

    def _find(self, group: int, oddity: Oddity) -> bool:
        for first, column in self._stretches(group):
            if (row := oddity(column)) is not None:
                self.rows.add(first + row)
                return True
        return False

    def _count_blanks(self, group: int, rows: int, chunk: footer.Chunk | None) -> int:
        """Returns the group's count of nulls."""
        nulls = None if chunk is None or self._may_have_nan else chunk.nulls
        if nulls is None:
            nulls = sum(column.null_count for _, column in self._stretches(group))
        start = self._starts[group]
        # Only a null is ever marked as absent.
        unknown = nulls - (int(self._absent[start : start + rows].sum()) if self._absent else 0)
        self.blanks += unknown
        for what, count in (("filled", rows - nulls), ("null", nulls), ("unknown", unknown)):
            for first, column in self._stretches(group) if count and what in self._sought else ():
                fits = column.is_null().to_numpy(zero_copy_only=False) != (what == "filled")
                if what == "unknown" and self._absent:
                    fits &= ~self._absent[first : first + len(column)]
                if fits.any():
                    self._sought.remove(what)
                    self.rows.add(first + int(fits.argmax()))
                    break
        return nulls

    def _find_texts(self, group: int, chunk: footer.Chunk | None) -> None:
        listed = chunk and footer.small_dictionary(self._file.fileno(), chunk)
        stretches = self._stretches(group)
        while self.is_complete and not (listed and self._texts.issuperset(listed)):
            first, column = next(stretches, (0, None))
            if column is None:
                return
            if not pa.types.is_dictionary(column.type):
                column = cells.plain(column).dictionary_encode()
            rows = cells.first_rows(column)[: len(self._texts) + MOST_TEXTS + 1]
            texts = cells.plain(column.take(rows)).cast(pa.binary()).to_pylist()
            for row, text in zip(rows.tolist(), texts, strict=True):
                if text is not None and text not in self._texts and len(self._texts) < MOST_TEXTS:
                    self._texts.add(text)
                    self.rows.add(first + row)

    def _ends_of(self, group: int, statistics: Any) -> _Ends:
        """Writers treat NaN in no one way, and a moment's statistics may be in another unit."""
        kind = self._kind
        is_float = kind in (pa.float32(), pa.float64()) and not self._may_have_nan
        is_exact = is_float or pa.types.is_integer(kind) or pa.types.is_decimal(kind)
        if is_exact and statistics is not None and statistics.has_min_max:
            return _Ends(statistics.min, statistics.max, group)
        whole = pa.chunked_array([_ordered(column) for _, column in self._stretches(group)])
        ends = pc.min_max(whole).as_py()
        return _Ends(ends["min"], ends["max"], group)


def _first_equal_to(value: Any) -> Oddity:
    return _where(
        lambda column: pc.equal(_ordered(column), pa.scalar(value, _ordered(column).type))
    )


def _ordered(column: pa.Array) -> pa.Array:
    if pa.types.is_temporal(column.type):
        return column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    return column


def _has_order(kind: pa.DataType) -> bool:
    tests = ("is_integer", "is_floating", "is_decimal", "is_temporal", "is_boolean")
    return any(getattr(pa.types, test)(kind) for test in tests)


def _oddities(kind: pa.DataType, is_text: bool) -> list[Oddity]:
    if is_text:
        return [
            _where(lambda texts: pc.match_substring(cells.plain(texts), "\0")),
            _first_without_numeral,
        ]
    if pa.types.is_floating(kind):
        return [_first_with_a_fraction]
    if pa.types.is_decimal(kind) and kind.scale > 0:
        return [_first_with_a_fraction]
    if spelling.is_moment(kind):
        finer = [_first_with_nanoseconds] if getattr(kind, "unit", None) == "ns" else []
        return [spelling.first_beyond_the_calendar, *finer]
    return []


def _where(test: Callable[[pa.Array], pa.Array]) -> Oddity:
    return lambda column: cells.first_index(test(column))


def _first_without_numeral(texts: pa.Array) -> int | None:
    return cells.first_index(pc.invert(cells.matches(cells.plain(texts), cells.DECIMAL)))


def _first_with_a_fraction(numbers: pa.Array) -> int | None:
    # Most columns have one early, and rounding decimals is slow.
    for part in (numbers[:FIRST_ROWS], numbers):
        if (row := cells.first_index(pc.not_equal(pc.trunc(part), part))) is not None:
            return row
    return None


def _first_with_nanoseconds(moments: pa.Array) -> int | None:
    rest = moments.view(pa.int64()).fill_null(0).to_numpy() % 1000 != 0
    return int(rest.argmax()) if rest.any() else None

"""Reads a stored column a piece at a time, and finds the pieces that hold a value."""

import bisect
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import pyarrow as pa

from ..store.stored_files import StoredFile
from ..tables.cells import pc
from .lookup import Cells

_KEPT = 2
_MOST_PASSES = 30
"""A column that has been read this many times over is kept whole from then on."""

Held = TypeVar("Held", bound=Cells)


class Layout:
    """Cuts a file into its row groups, or if not `is_cut`, takes it as one piece."""

    def __init__(self, file: StoredFile, is_cut: bool) -> None:
        self._file = file
        with file.open() as opened:
            self._metadata = metadata = opened.metadata
        self.is_cut = is_cut and metadata.num_rows > 0
        groups = range(metadata.num_row_groups)
        sizes = [metadata.row_group(n).num_rows for n in groups] if self.is_cut else []
        self.starts = [0, *itertools.accumulate(sizes or [metadata.num_rows])]
        """The first row of each piece, and then the number of rows."""
        self.numbers = range(len(self.starts) - 1)

    def read(self, number: int, headers: Sequence[str]) -> pa.Table:
        if not self.is_cut:
            return self._file.read(headers)
        with self._file.open(self._metadata) as opened:
            return opened.read_row_group(number, headers, use_threads=False)

    def place(self, row: int) -> tuple[int, int]:
        """Returns a row's piece, and its position there."""
        number = bisect.bisect(self.starts, row) - 1
        return number, row - self.starts[number]


class _Span(NamedTuple):
    """What is remembered of a piece that was read. Decimals, kept as text, have no ends."""

    least: Any
    greatest: Any
    has_null: bool

    def excludes(self, value: Any) -> bool:
        if value is None:
            return not self.has_null
        return type(value) is type(self.least) and not self.least <= value <= self.greatest


class Pieces(Generic[Held]):
    """One column's pieces, of which only the last few that were read stay in memory."""

    def __init__(self, layout: Layout, read: Callable[[int], Held]) -> None:
        self._layout, self._read = layout, read
        self._kept: dict[int, Held] = {}
        self._spans: dict[int, _Span] = {}
        self._reads = 0
        self._searched = functools.lru_cache(1024)(self._search)

    def __getitem__(self, number: int) -> Held:
        if number not in self._kept:
            self._reads += 1
            if len(self._kept) >= _KEPT and self._reads <= _MOST_PASSES * len(self._layout.numbers):
                del self._kept[next(iter(self._kept))]
            self._kept[number] = self._read(number)
        return self._kept[number]

    def holding(self, value: Any) -> Sequence[int]:
        """Returns pieces among which are all that have this value, or for None, a null."""
        return self._searched(value) if self._layout.is_cut else self._layout.numbers

    def _search(self, value: Any) -> list[int]:
        near = (n for n in self._layout.numbers if not self._span(n).excludes(value))
        return [n for n in near if value is None or self[n].rows_with(value)]

    def _span(self, number: int) -> _Span:
        if number not in self._spans:
            cells = self[number]
            ends = {} if cells.are_decimals else pc.min_max(cells.values).as_py()
            self._spans[number] = _Span(
                ends.get("min"), ends.get("max"), cells.values.null_count > 0
            )
        return self._spans[number]

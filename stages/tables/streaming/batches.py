"""Defines what the source of a large table hands over: its rows in batches, as often as asked."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Executor, Future
from typing import NamedTuple, Protocol, TypeVar

import pyarrow as pa

from ..reading import Reading
from ..splicing import Pages

Item = TypeVar("Item")
Result = TypeVar("Result")


class Original(NamedTuple):
    """A batch's column as a Parquet source has it, in a form that the store can keep."""

    pages: Callable[[], Pages]
    texts: Callable[[], list[bytes] | None]
    """Returns a few texts among which are all of its own, if that can be told without decoding."""
    checked_nulls: int | None = None
    """Its count of nulls, if an earlier load wrote these pages, and found all their cells fit."""


class BatchColumn(NamedTuple):
    read: Callable[[], pa.Array]
    """Text may come as a dictionary."""
    original: Original | None = None


class Batch(NamedTuple):
    rows: int
    columns: Mapping[str, BatchColumn]


class Source(Protocol):
    """A large table as its file has it, before its columns get their types."""

    reading: Reading
    """The table without its rows. Its empty rows and decisions are filled in as it is read."""
    rows: int | None
    """How many it has, if that is known before it is read."""

    def batches(self, threads: Executor) -> Iterator[Batch]:
        """Reads it from the start. Only the first time does that warn, or add to `reading`."""
        ...


def at_hand(cells: pa.Array | pa.ChunkedArray) -> BatchColumn:
    return BatchColumn(lambda: in_one_piece(cells))


def in_one_piece(cells: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells
    return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()


def ahead(
    threads: Executor, work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """As `map`, on threads and only a few items ahead, so that few results wait in memory."""
    waiting: deque[Future[Result]] = deque()
    for item in items:
        waiting.append(threads.submit(work, item))
        if len(waiting) > min(pa.cpu_count(), 8):
            yield waiting.popleft().result()
    while waiting:
        yield waiting.popleft().result()

"""Brings the rows of each unit together, by cutting all tables at the same keys.

A first pass reads only the keys. It takes a sample, which tells where to cut, and sees which tables
are in order. Those are cut where they stand. The rows of any other stored table are dealt out to
their ranges in a draft file. That is half of an external sample sort: within a range, `units_of`
needs no order.
"""

import bisect
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...tables.description import Description
from ...tables.stored import AnyTable, StoredTable
from .loose_rows import decoded, loosened, to_bytes, without_marks
from .policy import Grouping, Link
from .shares import Fragments, HeldRows, Share, adjacent_shares, no_rows, shares_between
from .unit_keys import Numbers, is_in_order, ordered_by, ordering_types, ranks_of

Keys = list[pa.Array]

_SAMPLES_A_PART = 128
# Rows are dealt out this many parts' worth at a time. More take memory, and fewer make each
# fragment so small that handling it costs more than its rows.
_PARTS_A_RUN = 2


class _Source(NamedTuple):
    """One table of the grouping."""

    table: AnyTable
    link: Link
    types: Sequence[pa.DataType]
    progress: Callable[[str], None]

    def read(self, columns: Sequence[str], rows: int, doing: str) -> Iterator[pa.Table]:
        done = 0
        for share in adjacent_shares(self.table, columns, rows):
            self.progress(f"{doing} `{self.link.table}`: {done:,} of {len(self.table):,} rows")
            yield share.read()
            done += share.rows

    def keys_of(self, cells: pa.Table) -> Keys:
        return ordered_by(cells, self.link, self.types)

    def keys(self, rows: int) -> Iterator[Keys]:
        return map(self.keys_of, self.read(self.link.columns, rows, "reading the keys of"))


def shares_by_key(
    tables: Mapping[str, AnyTable],
    grouping: Grouping,
    columns: Mapping[str, Sequence[str]],
    rows: int,
    scratch: Callable[[], Path],
    progress: Callable[[str], None],
) -> list[list[Share]]:
    """Returns, for each table in turn, its share of each range of keys."""
    filled = [link for link in grouping if len(tables[link.table])]
    types = ordering_types([tables[link.table].schema for link in filled], filled)
    sources = [_Source(tables[link.table], link, types, progress) for link in grouping]
    stride = max(rows // _SAMPLES_A_PART, 1)
    surveys = [_surveyed(source, rows, stride) for source in sources]
    cuts = _cuts([keys for samples, _ in surveys for keys in samples], rows // stride)
    by_table = []
    for source, (_, is_ordered) in zip(sources, surveys, strict=True):
        own = columns[source.link.table]
        if is_ordered:
            by_table.append(shares_between(source.table, own, _rows_at(source, cuts, rows)))
        elif isinstance(source.table, StoredTable):
            by_table.append(_dealt_on_disk(source, own, cuts, rows, scratch()))
        else:
            ranges = np.concatenate([_ranges_of(keys, cuts) for keys in source.keys(rows)])
            order, ends = _by_range(ranges, cuts)
            narrowed = source.table.select(own)
            by_table.append([HeldRows(narrowed, some) for some in np.split(order, ends[:-1])])
    return by_table


def _surveyed(source: _Source, rows: int, stride: int) -> tuple[list[Keys], bool]:
    """Returns one key of about every `stride`, and whether all the keys are in order."""
    samples, is_ordered, last, first_row = [], True, None, 0
    for keys in source.keys(rows):
        count = len(keys[0])
        is_ordered = is_ordered and (last is None or last <= _key_at(keys, 0)) and is_in_order(keys)
        last = _key_at(keys, count - 1)
        # The samples are not evenly spaced, since keys may repeat with that same period.
        steps = np.arange(first_row // stride, (first_row + count - 1) // stride + 1)
        chosen = steps * stride + (steps * 2_654_435_761 >> 8) % stride - first_row
        samples.append([column.take(chosen[(chosen >= 0) & (chosen < count)]) for column in keys])
        first_row += count
    return samples, is_ordered


def _key_at(keys: Keys, row: int) -> tuple[Any, ...]:
    """Python orders these as Arrow does: the order of code points is that of their UTF-8."""
    return tuple(column[row].as_py() for column in keys)


def _cuts(samples: Sequence[Keys], each: int) -> Keys:
    """Returns the first key of every range but the lowest, in order."""
    keys = [pa.concat_arrays(columns) for columns in zip(*samples, strict=True)]
    (ranks,), _ = ranks_of([keys])
    chosen = np.argsort(ranks)[each::each]
    chosen = chosen[np.diff(ranks[chosen], prepend=0) > 0]
    return [column.take(chosen) for column in keys]


def _rows_at(source: _Source, cuts: Keys, rows: int) -> list[int]:
    """Returns where each range begins in a table that is in order, and where the last one ends."""
    waiting = [_key_at(cuts, cut) for cut in reversed(range(len(cuts[0])))]
    found, first_row = [0], 0
    for keys in source.keys(rows):
        count = len(keys[0])
        while waiting and waiting[-1] <= _key_at(keys, count - 1):
            at = bisect.bisect_left(range(count), waiting.pop(), key=lambda r: _key_at(keys, r))
            found.append(first_row + at)
        first_row += count
    return found + [first_row] * (len(waiting) + 1)


def _ranges_of(keys: Keys, cuts: Keys) -> Numbers:
    if len(keys) == 1 and keys[0].type != pa.string():
        return np.searchsorted(cuts[0].to_numpy(), keys[0].to_numpy(), "right")
    (of_cuts, of_rows), count = ranks_of([cuts, keys])
    return np.cumsum(np.bincount(of_cuts, minlength=count))[of_rows]


def _by_range(ranges: Numbers, cuts: Keys) -> tuple[Numbers, Numbers]:
    """Returns the rows in the order of their ranges, and where each range ends in that."""
    count = len(cuts[0]) + 1
    # NumPy sorts integers of up to 16 bits by counting.
    order = np.argsort(ranges.astype(np.min_scalar_type(count)), kind="stable")
    return order, np.cumsum(np.bincount(ranges, minlength=count))


def _dealt_on_disk(
    source: _Source, columns: Sequence[str], cuts: Keys, rows: int, folder: Path
) -> list[Share]:
    whole = Description.of(source.table.schema, source.link.table)
    counts = np.zeros(len(cuts[0]) + 1, np.int64)
    places: list[list[tuple[int, int]]] = [[] for _ in counts]
    handle, path = tempfile.mkstemp(".rows", dir=folder)
    with os.fdopen(handle, "wb") as file:
        for run in source.read(columns, _PARTS_A_RUN * rows, "grouping the rows of"):
            order, ends = _by_range(_ranges_of(source.keys_of(run), cuts), cuts)
            sizes = np.diff(ends, prepend=0)
            loose = _with_small_dictionaries(loosened(run, whole), len(run) // len(counts))
            loose = loose.take(order).combine_chunks()
            for number in np.flatnonzero(sizes).tolist():
                content = to_bytes(loose[ends[number] - sizes[number] : ends[number]])
                places[number].append((file.tell(), content.size))
                file.write(content)
            counts += sizes
    bare = without_marks(whole)
    return [
        Fragments(Path(path), own, bare, count) if count else no_rows(source.table, columns)
        for own, count in zip(places, counts.tolist(), strict=True)
    ]


def _with_small_dictionaries(table: pa.Table, most: int) -> pa.Table:
    """Decodes the columns with more distinct values than `most`. Every fragment repeats them."""
    columns = [
        decoded(column)
        if pa.types.is_dictionary(column.type)
        and any(len(chunk.dictionary) > most for chunk in column.chunks)
        else column
        for column in table.columns
    ]
    return pa.table(columns, table.column_names)

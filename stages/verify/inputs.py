"""Reads a solve's tables as facts: all their rows, or only those of some keys.

A large table stays on disk, and its columns are searched a piece at a time.
"""

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..engine.analysis.analysis import Analysis, feeds_for
from ..engine.analysis.columns import Column, Feed
from ..engine.analysis.facts import facts_of_part
from ..engine.core.names import HIDDEN, MISSING, Signature
from ..engine.core.numbers import Kind
from ..engine.core.table_facts import Facts
from ..tables.cells import pc, rows_where
from ..tables.parts import described_part
from ..tables.stored import AnyTable, StoredTable

ROWS = f"{HIDDEN}row_"

Chosen = Mapping[str, pa.ChunkedArray]
"""For each table that is cut down, whether each of its rows stays."""


class Inputs:
    """A solve's tables, with the types and domains that the analysis found in the whole of them."""

    def __init__(self, analysis: Analysis, tables: Mapping[str, AnyTable]) -> None:
        self._analysis, self._tables = analysis, tables
        derived = analysis.rules.derived
        self.feeds = [
            replace(feed, signature=rows_of(feed.signature)) if feed.signature in derived else feed
            for feed in analysis.feeds
        ]
        """Where rules derive a table's predicate too, its rows are under a hidden one."""

    def rows(self, feed: Feed) -> int:
        return len(self._tables[feed.table])

    def fact_count(self, chosen: Chosen) -> int:
        kept = {name: pc.sum(rows, min_count=0).as_py() for name, rows in chosen.items()}
        return sum(kept.get(feed.table, self.rows(feed)) for feed in self.feeds)

    def facts(self, chosen: Chosen) -> list[Facts]:
        analysis = self._analysis
        read = (column for feed in analysis.feeds for column in feed.columns)
        kinds: dict[tuple[str, str], Kind] = {
            (c.table, c.name): c.kind for own in read for c in (own, *own.end_columns)
        }
        parts = {}
        for name in dict.fromkeys(feed.table for feed in self.feeds):
            table = self._tables[name]
            headers = [header for header in table.column_names if (name, header) in kinds]
            parts[name] = _part(table, headers, chosen.get(name))
        offered = {f.signature: f for f in feeds_for(analysis.rules.sources, parts, kinds)}
        found = []
        for whole, named in zip(analysis.feeds, self.feeds, strict=True):
            domain = analysis.domains.get(whole.columns[-1])
            if domain and whole.table in chosen:
                domain = domain._replace(too_large=None)
            facts = facts_of_part(offered[whole.signature], domain)
            found.append(facts._replace(signature=named.signature))
        return found


def rows_of(signature: Signature) -> Signature:
    return signature._replace(name=ROWS + signature.name)


def _part(table: AnyTable, headers: list[str], stays: pa.ChunkedArray | None) -> pa.Table:
    is_stored = isinstance(table, StoredTable)
    if stays is None:
        return table.read(headers) if is_stored else table.select(headers)
    rows = np.array(listed := rows_in(stays), np.int64)
    cells = table.take(listed, headers) if is_stored else table.select(headers).take(rows)
    return described_part(cells, table.schema, len(table), rows)


def _texts(column: Column) -> Iterator[pa.Array]:
    """Yields its cells in order, as the text that a result's cell would have."""
    for (piece,) in column.pieces():
        yield piece.values.cast(pa.string()).fill_null(MISSING.value)


def rows_among(column: Column, texts: pa.Array) -> pa.ChunkedArray:
    """Says of each row whether it holds one of these."""
    return pa.chunked_array([pc.is_in(some, texts) for some in _texts(column)], pa.bool_())


def rows_in(mask: pa.ChunkedArray) -> list[int]:
    """Goes a chunk at a time, since Arrow would make room for every row."""
    starts = itertools.accumulate(map(len, mask.chunks), initial=0)
    return [
        at + row for at, some in zip(starts, mask.chunks, strict=False) for row in rows_where(some)
    ]


def texts_at(column: Column, rows: Sequence[int]) -> pa.Array:
    """Returns the cells of these rows, which ascend."""
    found, start = [pa.array([], pa.string())], 0
    for some in _texts(column):
        own = rows[bisect.bisect_left(rows, start) : bisect.bisect_left(rows, start + len(some))]
        found.append(some.take(pa.array([row - start for row in own], pa.int64())))
        start += len(some)
    return pa.concat_arrays(found)

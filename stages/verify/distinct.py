"""Counts a column's distinct values, and draws some of them, without holding a large column."""

import contextlib
import random
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from ..engine.analysis.columns import Column
from ..engine.core.names import MISSING
from ..tables.cells import pc
from .inputs import texts_at
from .limits import CannotCheckError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_FIRST_ROWS = """
select min(place) as first
from (select #{position} as cell, row_number() over () - 1 as place from {source}) group by cell
"""
_AT_PLACES = """
select first from (select first, row_number() over (order by first) - 1 as place from firsts)
where place in (select unnest(?)) order by first
"""


def count_distinct(column: Column) -> int:
    if column.whole is None:
        return len(pc.unique(column.values))
    if column.description.key == [column.name]:
        return len(column.whole.table)
    with _first_rows(column) as connection:
        return connection.execute("select count(*) from firsts").fetchall()[0][0]


def draw_distinct(column: Column, count: int, size: int, seed: int) -> pa.Array:
    """Returns `size` of its `count` values as text. They are numbered as they first come."""
    places = sorted(random.Random(seed).sample(range(count), min(size, count)))
    if column.whole is None:
        drawn = pc.unique(column.values).take(pa.array(places, pa.int64()))
        return drawn.cast(pa.string()).fill_null(MISSING.value)
    if count == len(column.whole.table):
        return texts_at(column, places)
    with _first_rows(column) as connection:
        rows = [row for (row,) in connection.execute(_AT_PLACES, [places]).fetchall()]
    return texts_at(column, rows)


@contextlib.contextmanager
def _first_rows(column: Column) -> Iterator["DuckDBPyConnection"]:
    """Yields a database whose view `firsts` has the first row with each value."""
    import duckdb

    from ..tables.database import connect_spilling, quote_path

    assert column.whole
    table = column.whole.table
    query = _FIRST_ROWS.format(
        position=table.column_names.index(column.name) + 1,
        source=f"read_parquet({quote_path(table.path)}, hive_partitioning = false)",
    )
    with tempfile.TemporaryDirectory() as folder, connect_spilling(Path(folder)) as connection:
        try:
            connection.execute(f"create view firsts as {query}")
            yield connection
        except (duckdb.IOException, duckdb.OutOfMemoryException) as failure:
            raise CannotCheckError(
                f"the keys could not be counted in {folder}: {failure}"
            ) from None

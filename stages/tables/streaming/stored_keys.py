"""Checks the key of a large table: at a glance where it ascends, and out of core otherwise."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from .. import cells
from ..cells import pc
from ..description import Description
from ..keys import require_key
from ..parts import described_part
from ..stored import StoredTable, stretches
from .drafts import answer_over, draft_in

MOST_ROWS_IN_MEMORY = 2**21
MOST_INTEGERS_IN_MEMORY = 2**24


class KeyOrder:
    """Sees a key's columns a batch at a time, for as long as its rows strictly ascend."""

    def __init__(self, key: Sequence[str]) -> None:
        self.ascends = bool(key)
        self._last: list[pa.Array] = []

    def see(self, columns: Sequence[pa.Array]) -> None:
        columns = list(map(cells.plain, columns))
        self.ascends = all(_has_plain_order(c.type) and not c.null_count for c in columns) and (
            (not self._last or _are_below(self._last, [column[:1] for column in columns]))
            and _are_below([column[:-1] for column in columns], [column[1:] for column in columns])
        )
        self._last = [column.take([len(column) - 1]) for column in columns]


def _has_plain_order(kind: pa.DataType) -> bool:
    return (
        pa.types.is_integer(kind)
        or kind in (pa.string(), pa.date32())
        or pa.types.is_timestamp(kind)
    )


def _are_below(rows: Sequence[pa.Array], others: Sequence[pa.Array]) -> bool:
    is_below = pc.less(rows[-1], others[-1])
    for own, other in zip(rows[-2::-1], others[-2::-1], strict=True):
        is_below = pc.or_(pc.less(own, other), pc.and_(pc.equal(own, other), is_below))
    return pc.all(is_below, min_count=0).as_py()


def require_stored_key(table: StoredTable, key: list[str], scratch: Callable[[], Path]) -> None:
    """Raises what `require_key` would, by handing that the rows at fault."""
    kinds = [table.schema.field(name).type for name in key]
    if len(table) <= MOST_ROWS_IN_MEMORY:
        _require(table.read(key), key)
        return
    blanks: dict[str, int] = {}
    first_row = 0
    for part in stretches(table, key):
        for name in key:
            if part[name].null_count and name not in blanks:
                blanks[name] = first_row + pc.index(part[name].is_null(), True).as_py()
        first_row += len(part)
    if blanks or any(map(cells.has_several_values, kinds)):
        _require(_rows_of(table, key, sorted({0, *blanks.values()})), key)
    is_integer = len(key) == 1 and pa.types.is_integer(kinds[0])
    if is_integer and len(table) <= MOST_INTEGERS_IN_MEMORY and _are_distinct(table, key):
        return
    if rows := _first_repeat(table, key, scratch()):
        _require(_rows_of(table, key, rows), key)
        raise AssertionError(f"the rows {rows} have the same key only to DuckDB")


def _require(part: pa.Table, key: list[str]) -> None:
    require_key(part, key, Description.of(part.schema, ""))


def _rows_of(table: StoredTable, key: list[str], rows: Sequence[int]) -> pa.Table:
    return described_part(table.take(rows, key), table.schema, len(table), np.array(rows, np.int64))


def _are_distinct(table: StoredTable, key: list[str]) -> bool:
    numbers, at = np.empty(len(table), table.schema.field(key[0]).type.to_pandas_dtype()), 0
    for part in stretches(table, key):
        numbers[at : at + len(part)] = part[0].to_numpy()
        at += len(part)
    numbers.sort()
    return bool((numbers[:-1] < numbers[1:]).all())


def _first_repeat(table: StoredTable, key: list[str], folder: Path) -> list[int]:
    """Returns the first row whose key an earlier one has, after that one; or no rows."""
    names = [f"key{number}" for number in range(len(key))]
    with draft_in(folder) as path:
        writer, first_row = None, 0
        for part in stretches(table, key):
            rows = pa.arange(first_row, first_row := first_row + len(part))
            keys = pa.table(
                [*(_as_bits(cells.plain(part[name])) for name in key), rows], [*names, "row"]
            )
            writer = writer or pq.ParquetWriter(
                path, keys.schema, use_dictionary=False, write_statistics=False
            )
            writer.write_table(keys, 2**17)
        assert writer
        writer.close()
        listed = ", ".join(names)
        query = f"""
            with repeated as (
                select {listed}, min(row) as earliest from given group by all having count(*) > 1
            )
            select earliest, row from given join repeated using ({listed})
            where row > earliest order by row limit 1
        """
        return [row for pair in answer_over(path, query, folder) for row in pair]


def _as_bits(column: pa.Array) -> pa.Array:
    """To DuckDB, 0.0 is -0.0, and a moment may have no nanoseconds. Their bits are compared."""
    column = column.storage if isinstance(column, pa.ExtensionArray) else column
    kind = column.type
    if pa.types.is_floating(kind) or pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        return column.view(pa.binary(kind.byte_width))
    return column

"""Gives an export's rows the few types that databases share, and a digest."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa

from ....schemas.errors import InputError
from ..cells import plain
from ..database import connect, quote_name

_BATCH_ROWS = 2**17
_TEXT = (pa.string(), pa.large_string(), pa.string_view(), pa.null())
_BYTES = (pa.large_binary(), pa.binary_view())
_SQL_TYPES = {
    pa.bool_(): "boolean",
    pa.int64(): "bigint",
    pa.float32(): "real",
    pa.float64(): "double precision",
    pa.string(): "text",
    pa.binary(): "bytea",
    pa.date32(): "date",
    pa.time64("us"): "time without time zone",
    pa.timestamp("us"): "timestamp without time zone",
    pa.timestamp("us", "UTC"): "timestamp with time zone",
    pa.duration("us"): "interval",
}


class Rows(NamedTuple):
    """Holds the rows to write. They can be read more than once."""

    schema: pa.Schema
    total: int
    read: Callable[[], Iterator[pa.Table]]

    def batches(self) -> Iterator[pa.Table]:
        for piece in self.read():
            for start in range(0, len(piece), _BATCH_ROWS):
                cells = piece.slice(start, _BATCH_ROWS).columns
                yield pa.table(list(map(_cast, cells, self.schema)), schema=self.schema)

    def has_cells(self, name: str) -> bool:
        """A column that is all blank says nothing of its type."""
        return any(batch[name].null_count < len(batch) for batch in self.batches())

    def digest(self) -> str:
        """It does not depend on the order of the rows, which a query need not keep."""
        columns = ", ".join(f"#{n}" for n in range(1, len(self.schema) + 1))
        with connect() as connection:
            sums = (
                connection.from_arrow(b).aggregate(f"sum(hash({columns}))") for b in self.batches()
            )
            return f"{sum(part.fetchall()[0][0] for part in sums) % 2**64:016x}"


def portable(schema: pa.Schema) -> pa.Schema:
    """Widens each type, so that a table made for today's rows also holds tomorrow's."""
    fields = []
    for field in schema:
        if (kind := _widened(field.type)) is None:
            raise InputError(
                f"Column `{field.name}` is of the type {field.type}, which is not written to a "
                f"database. Select `{quote_name(field.name)}::varchar` in a `sql` stage, or name "
                "the other `columns`.",
                ("input",),
            )
        fields.append((field.name, kind))
    return pa.schema(fields)


def sql_type(kind: pa.DataType) -> str:
    """Returns PostgreSQL's name for a portable type."""
    return "numeric" if pa.types.is_decimal(kind) else _SQL_TYPES[kind]


def _widened(kind: pa.DataType) -> pa.DataType | None:
    if pa.types.is_dictionary(kind):
        return _widened(kind.value_type)
    if kind in _TEXT:
        return pa.string()
    if kind in _BYTES or pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if kind == pa.uint64():
        return pa.decimal128(38, 0)
    if pa.types.is_integer(kind):
        return pa.int64()
    if kind == pa.float16():
        return pa.float32()
    if pa.types.is_decimal(kind):
        return pa.decimal128(38, max(kind.scale, 0)) if kind.scale <= 38 else None
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_date(kind):
        return pa.date32()
    if pa.types.is_time(kind):
        return pa.time64("us")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    return kind if kind in _SQL_TYPES else None


def _cast(cells: pa.ChunkedArray, field: pa.Field) -> pa.Array:
    try:
        return plain(cells).cast(field.type)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"A database cannot hold column `{field.name}` exactly. {error}. "
            f"Round it in a `sql` stage, or select `{quote_name(field.name)}::varchar` there.",
            ("input",),
        ) from None

"""Gives a table from before rules had decimals its meaning of then, for `explain` and `verify`.

Those rules saw decimals and dates as text, whole floats as integers, and `type: date` as days.
"""

from dataclasses import replace

import pyarrow as pa

from .description import Description
from .spelling import is_moment


def as_released(table: pa.Table, name: str) -> pa.Table:
    description = Description.of(table.schema, f"`{name}`")
    days = {header for header, kind in description.types.items() if kind == "date"}
    columns = [
        column.cast(pa.int32()).cast(pa.int64()) if header in days else _integers_or_text(column)
        for header, column in zip(table.column_names, table.columns, strict=True)
    ]
    types = {header: kind for header, kind in description.types.items() if header not in days}
    return replace(description, types=types).attach(pa.table(columns, table.column_names))


def _integers_or_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if is_moment(column.type):
        return column.cast(pa.string())
    if not pa.types.is_floating(column.type) and not pa.types.is_decimal(column.type):
        return column
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column.cast(pa.string())

"""Gives each column its type, with its blanks as nulls."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.table_settings import ColumnSettings, TableSettings
from . import cells
from .cells import pc
from .description import BF16_MARK, Description
from .reading import Reading

_AS_IS = ColumnSettings()


def with_types(
    reading: Reading,
    settings: TableSettings,
    columns: Mapping[str, ColumnSettings],
    warn: Callable[[str], None],
) -> tuple[pa.Table, Description]:
    table = reading.table
    headers = table.column_names
    prepared = {name: _column(reading, name, columns.get(name, _AS_IS), warn) for name in headers}
    marked = {field.name for field in table.schema if field.metadata == BF16_MARK} - set(columns)
    fields = [
        pa.field(name, column.type, metadata=BF16_MARK if name in marked else None)
        for name, column in prepared.items()
    ]
    as_written = [] if reading.typed else [n for n in headers if not columns.get(n, _AS_IS).type]
    sql_types = {name: found for name in as_written if (found := cells.sql_type(prepared[name]))}
    types = {name: column.type for name, column in columns.items() if column.type}
    description = replace(reading.description, sql_types=sql_types, types=types)
    return pa.table(prepared, pa.schema(fields)), description


def _column(
    reading: Reading, name: str, settings: ColumnSettings, warn: Callable[[str], None]
) -> pa.Array:
    column = cells.with_blanks(cells.plain(reading.table[name]))
    place = reading.description.place
    try:
        if settings.scale:
            return cells.scaled(column, settings.scale, name, place)
        if settings.type == "text":
            return column.cast(pa.string())
    except pa.ArrowException:
        raise InputError(
            f"Column `{name}` holds {column.type}, which takes no settings.", ("columns", name)
        ) from None
    numeric = settings.expects_numbers
    if numeric and column.null_count == len(column):
        return pa.nulls(len(column), pa.int64())
    if not reading.typed:
        column = cells.inferred(column, numeric)
    if cells.is_text(column):
        row = cells.first_index(pc.not_equal(column, pc.utf8_trim_whitespace(column)))
        if row is not None:
            warn(
                f"{place(row)}: {column[row].as_py()!r} in column `{name}` has spaces around it. "
                "They are kept, so a rule matches it only with them."
            )
    return column

"""Applies a stage's `key` and `columns` settings to a table."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.table_settings import ColumnSettings, TableSettings
from . import cells
from .cells import pc
from .description import BF16_MARK, Description, find_column
from .reading import Reading

_AS_IS = ColumnSettings()


def resolve_columns(
    settings: TableSettings, headers: Sequence[str], source: str
) -> tuple[list[str], dict[str, ColumnSettings]]:
    """The key and the column settings, under the table's own headers."""
    key = [find_column(name, headers, source, ("key",)) for name in settings.key]
    columns = {}
    for name, column in settings.columns.items():
        header = find_column(name, headers, source, ("columns", name))
        if column.domain is not None and (not key or header in key):
            raise InputError(
                f"Only a blank in a table with a key is an unknown, and never in the key itself, "
                f"so `{name}` can have no domain. Give the table a key on another column.",
                ("columns", name, "domain"),
            )
        columns[header] = column
    return key, columns


def prepare(reading: Reading, settings: TableSettings, warn: Callable[[str], None]) -> pa.Table:
    table, description = reading.table, reading.description
    headers = table.column_names
    if repeated := [name for name in set(headers) if headers.count(name) > 1]:
        raise InputError(f"{description.source} has two columns `{repeated[0]}`. Rename one.", ())
    key, columns = resolve_columns(settings, headers, description.source)
    prepared = {name: _column(reading, name, columns.get(name, _AS_IS), warn) for name in headers}
    marked = {field.name for field in table.schema if field.metadata == BF16_MARK} - set(columns)
    fields = [
        pa.field(name, column.type, metadata=BF16_MARK if name in marked else None)
        for name, column in prepared.items()
    ]
    table = pa.table(prepared, pa.schema(fields))
    _require_key(table, key, description)
    domains = {name: column.domain for name, column in columns.items() if column.domain}
    as_written = [] if reading.typed else [n for n in headers if not columns.get(n, _AS_IS).type]
    sql_types = {name: found for name in as_written if (found := cells.sql_type(prepared[name]))}
    return replace(
        description, key=key, prefix=settings.prefix, domains=domains, sql_types=sql_types
    ).attach(table)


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
    numeric = isinstance(settings.domain, list) and all(
        re.match(cells.INTEGER, value) for value in settings.domain
    )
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


def _require_key(table: pa.Table, key: list[str], description: Description) -> None:
    if not key:
        return
    codes = pa.repeat(0, table.num_rows)
    for name in key:
        column = cells.plain(table[name])
        if (row := cells.first_index(column.is_null())) is not None:
            raise InputError(
                f"{description.place(row)}: the key `{name}` is blank. "
                "Fill it in, or choose another key."
            )
        if cells.has_several_values(column.type):
            raise InputError(f"Column `{name}` holds {column.type}, which is no key.", ("key",))
        encoded = column.dictionary_encode()
        combined = pc.add(pc.multiply(codes, len(encoded.dictionary)), encoded.indices)
        codes = combined.dictionary_encode().indices.cast(pa.int64())
    # Codes count up in order of appearance, so the first that lags its row is a repeat.
    row = cells.first_index(pc.not_equal(codes, pa.arange(0, table.num_rows)))
    if row is not None:
        values = ", ".join(f"`{name}` = {table[name][row].as_py()!r}" for name in key)
        raise InputError(
            f"{description.place(row)}: the key {values} is repeated from row "
            f"{description.row_number(codes[row].as_py())}. "
            "Remove one of the two rows, or add a column to the key."
        )

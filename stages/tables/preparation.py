"""Applies a stage's `key` and `columns` settings to a table."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.table_settings import ColumnSettings, TableSettings
from .column_types import with_types
from .description import find_column
from .keys import require_key
from .reading import Reading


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
    headers, source = reading.table.column_names, reading.description.source
    if repeated := [name for name in set(headers) if headers.count(name) > 1]:
        raise InputError(f"{source} has two columns `{repeated[0]}`. Rename one.", ())
    key, columns = resolve_columns(settings, headers, source)
    table, description = with_types(reading, settings, columns, warn)
    require_key(table, key, description)
    domains = {name: column.domain for name, column in columns.items() if column.domain}
    return replace(description, key=key, prefix=settings.prefix, domains=domains).attach(table)

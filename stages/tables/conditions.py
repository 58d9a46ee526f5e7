"""Finds the rows for which a condition in SQL holds."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from ...schemas.errors import InputError, Setting
from ...schemas.settings.stage import Scalar
from .database import Query, connect_to_tables, quote_name
from .description import snake_case
from .sql_tree import columns_named, looks_at_one_row
from .stored import AnyTable, StoredTable, stretches

_TABLE, _ROW = "this", "kenflow row"


def as_query(condition: str, params: Mapping[str, Scalar], setting: Setting) -> Query:
    # The row's number comes along, since a window or a subquery reorders the rows.
    text = f"select (\n{condition}\n)::boolean, {quote_name(_ROW)} from {_TABLE}"
    query = Query.parse(text, params, setting)
    if others := [name for name in query.tables if name != _TABLE]:
        raise InputError(
            f"A condition sees only its own table's columns, and not `{others[0]}`. "
            "Join the two in a `sql` stage, and put the condition there.",
            setting,
        )
    return query


def matching_rows(table: AnyTable, query: Query) -> pa.ChunkedArray:
    """True, false or null for each row. A column may be spelt as in the file or as in the rules."""
    from .misreading import require_sure_reading  # Arrow's compute functions are slow to import

    require_sure_reading([table], query.text, query.values.values(), query.setting)
    if not isinstance(table, StoredTable):
        return pa.chunked_array([_matching(table, query)])
    columns = _columns_read(table.column_names, query)
    parts = stretches(table, columns) if looks_at_one_row(query.tree) else [table.read(columns)]
    return pa.chunked_array([_matching(part, query) for part in parts])


def _columns_read(headers: list[str], query: Query) -> list[str]:
    """Returns them all, unless the query plainly names just some."""
    named = columns_named(query.tree)
    if named is None:
        return headers
    spellings = {header: {header.lower(), snake_case(header)} for header in headers}
    read = [header for header in headers if spellings[header] & named]
    is_plain = named <= {_ROW}.union(*map(spellings.__getitem__, read))
    return read if read and is_plain else headers


def _matching(table: pa.Table, query: Query) -> pa.Array:
    spellings = Counter(map(snake_case, table.column_names))
    taken = {name.lower() for name in table.column_names}
    aliases = "".join(
        f", {quote_name(name)} as {quote_name(plain)}"
        for name in table.column_names
        if (plain := snake_case(name)) and plain not in taken and spellings[plain] == 1
    )
    rows = pa.arange(0, table.num_rows)
    with connect_to_tables({"given": table.append_column(_ROW, rows)}) as connection:
        connection.execute(f"create view {_TABLE} as select *{aliases} from given")
        found = query.run(connection)
    if found.num_columns != 2 or found.num_rows != table.num_rows:
        raise InputError("Give one condition, as it would stand after WHERE.", query.setting)
    if not found.column(1).equals(pa.chunked_array([rows])):
        found = found.rename_columns(["holds", "row"]).sort_by("row")
    return found.column(0).combine_chunks()

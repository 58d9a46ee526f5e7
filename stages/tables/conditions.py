"""Finds the rows for which a condition in SQL holds."""

from collections import Counter
from collections.abc import Mapping

import pyarrow as pa

from ...schemas.errors import InputError, Setting
from ...schemas.settings.stage import Scalar
from .database import Query, connect_to_tables, quote_name
from .description import snake_case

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


def matching_rows(table: pa.Table, query: Query) -> pa.Array:
    """True, false or null for each row. A column may be spelt as in the file or as in the rules."""
    from .misreading import require_sure_reading  # Arrow's compute functions are slow to import

    require_sure_reading([table], query.strings, query.setting)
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

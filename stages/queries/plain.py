"""Counts the rows of each view that plain SQL would have missed, or returned though not known.

Plain SQL is the user's own text, run by DuckDB on the tables as they are: a blank is NULL, and an
uncertain row is there. It cannot run a view that says `known`, `possible`, `lowest` or `highest`,
or that reads what rules derive, so such a view is not compared.
"""

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from pathlib import Path

import duckdb

from ...schemas.settings.stage import Scalar
from ...schemas.traces.plain_sql import PlainSqlRow
from ..base.waiting import interruptibly
from ..engine.language.source import Source
from ..tables.database import connect_to_tables, quote_name, quote_text
from ..tables.description import Description, snake_case
from ..tables.stored import AnyTable

Parameters = Mapping[str, Scalar | Decimal]

_TOKEN = re.compile(
    r"""'\$\{(?P<quoted>[^}']*)\}'(?!')|\$\{(?P<bare>[^}]*)\}|'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/"""
    r"""|"(?P<name>(?:[^"]|"")*)"|(?P<word>\w+)""",
    re.DOTALL,
)
_COUNTS = """
with plain as materialized (select distinct * from {view} as t({columns}))
select (select count(*) from plain),
       count(*) filter (status = 'known' and is_returned),
       count(*) filter (status = 'known' and not is_returned and not is_named),
       count(*) filter (status = 'possible' and not is_returned and not is_named)
from (select status, {is_returned} as is_returned, {is_named} as is_named
      from {published} as own({columns}, status, world_view) where world_view = 1)
"""


def compare_with_plain_sql(
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    parameters: Parameters,
    published: Mapping[str, AnyTable],
    spill: Path | None,
    tick: Callable[[float], None],
) -> Iterator[PlainSqlRow]:
    """Yields a row for each of the `published` views that DuckDB can run. `tick` may raise."""
    given = {f"given {name}": table for name, table in tables.items()}
    results = {f"published {number}": table for number, table in enumerate(published.values())}
    with connect_to_tables(given | results, spill) as connection:
        _create_views(connection, sources, tables, parameters)
        for (name, table), result in zip(published.items(), results, strict=True):
            with contextlib.suppress(duckdb.Error):
                yield _compared(connection, name, table, result, tick)


def _create_views(
    connection: duckdb.DuckDBPyConnection,
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    parameters: Parameters,
) -> None:
    """A query may spell a header in snake case, so here every header and query does."""
    renamed: dict[str, str] = {}
    for name, table in tables.items():
        headers = table.column_names
        names = [snake_case(header) or header for header in headers]
        names = names if len(set(names)) == len(names) else headers
        renamed |= {h.lower(): n for h, n in zip(headers, names, strict=True) if h.lower() != n}
        types = Description.of(table.schema, name).types
        cells = (quote_name(h) + "::boolean" * (types.get(h) == "boolean") for h in headers)
        columns = ", ".join(map("{} as {}".format, cells, map(quote_name, names)))
        with contextlib.suppress(duckdb.Error):
            source = quote_name(f"given {name}")
            connection.execute(f"create view {quote_name(name)} as select {columns} from {source}")

    def spelt(token: re.Match[str]) -> str:
        if (name := token["quoted"] or token["bare"]) in parameters:
            value = parameters[name]
            return quote_text(str(value)) if token["quoted"] or type(value) is str else f"({value})"
        new = renamed.get((token["word"] or token["name"] or "").replace('""', '"').lower())
        return quote_name(new) if new else token[0]

    waiting = [_TOKEN.sub(spelt, text) for source in sources for text in _statements(source)]
    # Views read each other in any order, and DuckDB wants each after those that it reads.
    while len(left := [text for text in waiting if not _runs(connection, text)]) < len(waiting):
        waiting = left


def _statements(source: Source) -> Iterator[str]:
    for definition in source.sql.definitions if source.sql else ():
        text = source.file.text[definition.place.start : definition.place.end]
        is_bare = not text.lower().startswith("create")
        yield f"create view {quote_name(definition.name)} as {text}" if is_bare else text


def _runs(connection: duckdb.DuckDBPyConnection, statement: str) -> bool:
    try:
        connection.execute(statement)
    except duckdb.Error:
        return False
    return True


def _compared(
    connection: duckdb.DuckDBPyConnection,
    view: str,
    table: AnyTable,
    published: str,
    tick: Callable[[float], None],
) -> PlainSqlRow:
    types = connection.sql(f"from {quote_name(view)}").types
    columns = [f"c{at}" for at in range(len(types))]
    floats = {c for c, kind in zip(columns, types, strict=True) if str(kind) in ("DOUBLE", "FLOAT")}
    untold = Description.of(table.schema, view).untold
    nulls = [c for c, name in zip(columns, table.column_names, strict=False) if name in untold]

    def is_in_plain(compared: Sequence[str]) -> str:
        """DuckDB's floats are a little off. Two close numbers share a cell of one of two grids."""

        def cell(row: str, column: str, shift: float) -> str:
            value = f"{row}.{column}"
            return f"floor(asinh({value}::double) * 1e9 + {shift})" if column in floats else value

        tests = (
            [
                f"{cell('plain', c, shift)} is not distinct from {cell('own', c, shift)}"
                for c in compared
            ]
            for shift in ((0.25, 0.75) if floats.intersection(compared) else (0,))
        )
        return " or ".join(
            f"exists (from plain where {' and '.join(own) or 'true'})" for own in tests
        )

    # A row whose value rests on a blank is not missed if plain SQL has it with some other value.
    has_null = " or ".join(f"{column} is null" for column in nulls)
    told = [column for column in columns if column not in nulls]
    text = _COUNTS.format(
        view=quote_name(view),
        published=quote_name(published),
        columns=", ".join(columns),
        is_returned=is_in_plain(columns),
        is_named=f"({has_null}) and ({is_in_plain(told)})" if nulls else "false",
    )
    ((returned, known, missed_known, missed_possible),) = interruptibly(
        lambda: connection.execute(text).fetchall(), tick, connection.interrupt
    )
    return PlainSqlRow(
        view_name=view,
        returned=returned,
        not_known=max(0, returned - known),
        missed_known=missed_known,
        missed_possible=missed_possible,
    )

"""Reads a table or a query's rows from a DuckDB or SQLite file, which is never changed."""

import contextlib
import re
import sqlite3
from collections.abc import Callable, Collection, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from ...schemas.errors import InputError, KenflowError, suggest
from ...schemas.settings.stage import Scalar
from ..base.waiting import interruptibly
from .cells import DECIMAL, NUMERIC_BLANKS, all_match, is_text
from .database import ONE_SELECT, Query, confine, connect, quote_name, quote_text, without_its_end
from .intake import Intake, setting
from .number_types import decimals

Tick = Callable[[float], None]

APPENDS_TABLE = "kenflow_appends"
"""Where `export` notes what it has appended."""

_BATCH_ROWS = 2**15
_DECIMAL_TYPE = r"(?i)(decimal|numeric)\s*\(\s*\d+\s*,\s*[1-9]\d*\s*\)"


def _chosen_table(tables: Sequence[str], intake: Intake) -> str:
    given = intake.settings.table
    if given is None:
        tables = [table for table in tables if table.rpartition(".")[2] != APPENDS_TABLE]
    if given is None and len(tables) != 1:
        raise InputError(
            f"{intake.source} is a database with {len(tables)} tables. To say which to read, "
            f"{setting('`table:` or `query:`')}. {suggest('', tables, 'tables')}"
        )
    wanted = (tables[0] if given is None else given).lower()
    found = [table for table in tables if table.lower() in (wanted, wanted.removeprefix("main."))]
    if not found:
        hint = suggest(given or "", tables, "tables")
        raise InputError(f"{intake.source} has no table `{given}`. {hint}", ("table",))
    intake.decide("table", found[0])
    return found[0]


def is_locked(error: duckdb.Error, path: Path) -> bool:
    return "lock" in str(error).partition(str(path.resolve()))[0]


def sqlite_values(query: Query) -> dict[str, Any]:
    return {n: float(v) if isinstance(v, Decimal) else v for n, v in query.values.items()}


def read_duckdb(path: Path, params: Mapping[str, Scalar], intake: Intake, tick: Tick) -> pa.Table:
    intake.settle_format("DuckDB", "table", "query")
    with connect() as connection:
        try:
            file = quote_text(str(path.resolve()))
            connection.execute(f'attach {file} as "the source" (type duckdb, read_only)')
            connection.execute('use "the source"')
            listed = connection.execute(
                "select table_schema, table_name from information_schema.tables "
                "where table_catalog = current_database() order by all"
            ).fetchall()
        except duckdb.Error as error:
            if is_locked(error, path):
                raise KenflowError(
                    f"{path} is open for writing elsewhere. "
                    "Close it there, or give the stage `retries`."
                ) from None
            raise InputError(f"{path} is not readable by DuckDB. {error}", ("path",)) from None
        confine(connection)
        if intake.settings.query is not None:
            return Query.parse(intake.settings.query, params, ("query",)).run(connection, tick)
        tables = {
            name if schema == "main" else f"{schema}.{name}": (schema, name)
            for schema, name in listed
        }
        name = ".".join(map(quote_name, tables[_chosen_table(list(tables), intake)]))
        return Query(f'select * from "the source".{name}', {}, ("table",)).run(connection, tick)


def read_sqlite(path: Path, params: Mapping[str, Scalar], intake: Intake, tick: Tick) -> pa.Table:
    intake.settle_format("SQLite", "table", "query")
    text, declared = intake.settings.query, set[str]()
    try:
        _undo_killed_write(path.resolve())
        opened = sqlite3.connect(
            f"{path.resolve().as_uri()}?mode=ro", uri=True, check_same_thread=False
        )
        with contextlib.closing(opened) as connection:
            if text is None:
                listed = connection.execute(
                    "select name from sqlite_master where type in ('table', 'view') "
                    "and substr(name, 1, 7) != 'sqlite_' order by name"
                )
                table = _chosen_table([name for (name,) in listed], intake)
                query = Query(f"select * from {quote_name(table)}", {}, None)
                types = connection.execute("select name, type from pragma_table_info(?)", [table])
                declared = {name for name, kind in types if re.fullmatch(_DECIMAL_TYPE, kind)}
            else:
                query = Query.bind(without_its_end(text, "sqlite"), params, ("query",))
                connection.set_authorizer(_only_a_select())
            rows = interruptibly(lambda: _fetch(connection, query), tick, connection.interrupt)
            return _with_decimals(rows, declared)
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorname", "")
        if code.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise KenflowError(
                f"{path} is locked by a writer. Wait for it, or give the stage `retries`."
            ) from None
        if code in ("SQLITE_AUTH", "SQLITE_READONLY"):
            raise InputError(ONE_SELECT, ("query",)) from None
        place = ("path",) if text is None else ("query",)
        raise InputError(f"SQLite could not read {path}: {error}", place) from None


def _undo_killed_write(path: Path) -> None:
    """SQLite rolls it back at the next read, but only on a connection that may write."""
    if path.with_name(f"{path.name}-journal").exists():
        with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True)) as opened:
            opened.execute("pragma schema_version")


def _only_a_select() -> Callable[..., int]:
    """Judges a statement by its first action, since virtual tables then prepare their own.

    The file is open for reading only, and no other can be attached.
    """
    is_select = False

    def judge(action: int, *_details: object) -> int:
        nonlocal is_select
        is_select = is_select or action == sqlite3.SQLITE_SELECT
        is_allowed = is_select and action != sqlite3.SQLITE_ATTACH
        return sqlite3.SQLITE_OK if is_allowed else sqlite3.SQLITE_DENY

    return judge


def _fetch(connection: sqlite3.Connection, query: Query) -> pa.Table:
    cursor = connection.execute(query.text, sqlite_values(query))
    if cursor.description is None:
        raise InputError(ONE_SELECT, ("query",))
    names = [column[0] for column in cursor.description]
    columns: list[list[pa.Array | Sequence[Any]]] = [[] for _ in names]
    while rows := cursor.fetchmany(_BATCH_ROWS):
        for chunks, cells in zip(columns, zip(*rows, strict=True), strict=True):
            chunks.append(_array(cells) or cells)
    return pa.table(list(map(_of_one_type, columns, names)), names)


def _with_decimals(table: pa.Table, names: Collection[str]) -> pa.Table:
    """SQLite keeps a DECIMAL column's 3.00 as an integer, and its 3.25 as a float."""
    for position, name in enumerate(table.column_names):
        column = table[position].combine_chunks()
        if name in names and column.type in (pa.int64(), pa.float64()):
            numerals = column.cast(pa.string())
            if all_match(numerals, DECIMAL):
                exact = decimals(numerals, is_declared=True)
                table = table.set_column(position, name, column if is_text(exact) else exact)
    return table


def _array(cells: Sequence[Any]) -> pa.Array | None:
    """SQLite types each cell, and not its column. None if they have no type in common."""
    kinds = set(map(type, cells)) - {type(None)}
    if len(kinds) <= 1 or kinds == {int, float}:
        with contextlib.suppress(pa.ArrowInvalid):  # an integer that no float holds
            return pa.array(cells)
    return None


def _of_one_type(chunks: list[Any], name: str) -> pa.ChunkedArray:
    kinds = {getattr(chunk, "type", None) for chunk in chunks}
    if len(kinds) <= 1 and None not in kinds:
        return pa.chunked_array(chunks or [pa.nulls(0)])
    cells = [c for chunk in chunks for c in (chunk if type(chunk) is tuple else chunk.to_pylist())]
    blanks = {"", "?", *NUMERIC_BLANKS}
    numbers = [None if type(c) is str and c.strip().lower() in blanks else c for c in cells]
    if any(type(cell) in (int, float) for cell in numbers) and (array := _array(numbers)):
        return pa.chunked_array([array])
    if array := _array(cells):
        return pa.chunked_array([array])
    if bytes in map(type, cells):
        raise InputError(
            f"Column `{name}` has blobs among other values. In a `query`, write "
            f"`cast({quote_name(name)} as text)` or `hex({quote_name(name)})`."
        )
    return pa.chunked_array([[cell if cell is None else str(cell) for cell in cells]])

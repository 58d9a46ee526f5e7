"""Opens a store's trace tables as DuckDB views, even while runs are writing to it."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import AuditError
from ...schemas.traces.arrow import trace_schema
from ...schemas.traces.catalog import TRACE_TABLES
from ..tables.database import confine, connect, create_view, quote_name, quote_path, quote_text
from . import locks
from .damage import damaged_files
from .layout import Store, from_parquet, is_run_level, run_of, stacked
from .recovery import as_crashed
from .solves import find_run_id

Connection = duckdb.DuckDBPyConnection
_SQL_TYPES = {
    pa.bool_(): "boolean",
    pa.uint32(): "uinteger",
    pa.uint64(): "ubigint",
    pa.float64(): "double",
    pa.string(): "varchar",
    pa.timestamp("us", tz="UTC"): "timestamptz",
}
_Answer = TypeVar("_Answer")


def table_of(connection: Connection, sql: str, *values: Any, **named: Any) -> pa.Table:
    """For SQL of our own, which can fail only if the store is at fault."""
    with blaming_the_store():
        return connection.sql(sql, params=named or values).to_arrow_table()


def rows_of(connection: Connection, sql: str, *values: Any, **named: Any) -> list[dict[str, Any]]:
    return table_of(connection, sql, *values, **named).to_pylist(maps_as_pydicts="lossy")


@contextlib.contextmanager
def blaming_the_store(path: Path | None = None) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise AuditError(
            f"The store has a damaged file. Restore it, or move it away.\n{path or ''} {error}"
        ) from error


def _read_parquet(paths: Sequence[Path]) -> str:
    # Without the first option, a `key=value` folder would become a column.
    options = "hive_partitioning = false, union_by_name = true"
    return f"read_parquet([{', '.join(map(quote_path, paths))}], {options})"


def add_output(connection: Connection, reference: str, path: Path) -> None:
    with blaming_the_store():
        create_view(connection, reference, _read_parquet([path]), pq.read_schema(path))


@contextlib.contextmanager
def open_traces(
    store: Store, runs: Collection[str] | None = None, tables: Collection[str] = TRACE_TABLES
) -> Iterator[Connection]:
    """A view of each trace table, over some runs or all. Reaches no file outside the store."""
    with locks.steady(store), connect_to_traces(store, runs, tables) as connection:
        yield connection


def despite_damage(
    store: Store, tables: Collection[str], ask: Callable[[Connection], _Answer]
) -> tuple[_Answer, list[Path]]:
    """Asks about all runs, and returns the answer with the damaged files that it leaves out.

    For whoever holds one of the store's locks already.
    """
    try:
        return ask(connect_to_traces(store, None, tables)), []
    except AuditError:
        left_out = damaged_files(store, tables)
        return ask(connect_to_traces(store, None, tables, left_out)), left_out


def readable_rows(
    store: Store, tables: Collection[str], sql: str, *values: Any
) -> list[dict[str, Any]]:
    """For a question whose answer is of use also without the rows of a damaged file."""
    with locks.steady(store):
        return despite_damage(store, tables, lambda traces: rows_of(traces, sql, *values))[0]


def connect_to_traces(
    store: Store,
    runs: Collection[str] | None = None,
    tables: Collection[str] = TRACE_TABLES,
    left_out: Collection[Path] = (),
) -> Connection:
    """For whoever holds one of the store's locks already."""
    connection = connect_to_store(store)
    for table, source in trace_sources(connection, store, runs, tables, left_out).items():
        with blaming_the_store():
            create_view(connection, table, source.sql)
    return connection


def connect_to_store(store: Store, is_small: bool = False) -> Connection:
    """Returns an empty database that reaches no file outside the store.

    If the work `is_small`, it has one thread, since waking others costs more than they save.
    """
    connection = connect()
    if is_small:
        connection.execute("set threads = 1")
    confine(connection, store.root)
    return connection


class TraceSource(NamedTuple):
    """Says where a trace table's rows are."""

    sql: str
    """What follows `from`."""
    files: list[Path]


def trace_sources(
    connection: Connection,
    store: Store,
    runs: Collection[str] | None,
    tables: Collection[str],
    left_out: Collection[Path] = (),
) -> dict[str, TraceSource]:
    """Returns how `connection` can read each of these tables, over some runs or all.

    Runs go on writing meanwhile. So this looks at `runs`, then `stages`, then the rest, the reverse
    of how they are written, and takes a stage's rows only with its row in `stages`.
    """
    owners = None if runs is None else store.owners(runs)

    def files_of(table: str) -> list[Path]:
        files = (path for path in store.trace_files(table) if path not in left_out)
        return [path for path in files if owners is None or run_of(path) in owners]

    dead, loose = locks.dead_runs(store), {}
    run_files = files_of("runs")
    for path in filter(run_of, run_files):
        # Where its own row is not asked for, a run's other rows can do without it.
        with (
            contextlib.suppress(*([] if "runs" in tables else [AuditError])),
            blaming_the_store(path),
        ):
            row = from_parquet(path)
            loose[run_of(path)] = as_crashed(row) if run_of(path) in dead else row
    finished = {None} | {
        run_id
        for run_id, row in loose.items()
        if run_id not in dead and row["status"].to_pylist() != ["running"]
    }
    stage_files = files_of("stages")
    vouched = {path.name for path in stage_files}

    found = {}
    chosen = "true" if runs is None else f"run_id in ({', '.join(map(quote_text, runs))})"
    for table in tables:
        # An empty table comes first, so that a column newer than every file still exists.
        schema = trace_schema(TRACE_TABLES[table])
        if table == "runs":
            with blaming_the_store():
                connection.register("loose runs", stacked([schema.empty_table(), *loose.values()]))
            parts = [f'from "loose runs" where {chosen}']
            files = [path for path in run_files if not run_of(path)]
        else:
            nulls = (f"null::{_sql_type(one.type)} as {quote_name(one.name)}" for one in schema)
            parts = [f"select {', '.join(nulls)} where false"]
            files = [
                path
                for path in (stage_files if table == "stages" else files_of(table))
                if run_of(path) in finished or path.name in vouched or is_run_level(path)
            ]
        if files:
            parts.append(f"from {_read_parquet(files)} where {chosen}")
        found[table] = TraceSource(f"({' union all by name '.join(parts)})", files)
    return found


def _sql_type(kind: pa.DataType) -> str:
    """Spells a trace column's type. To have DuckDB read it from Arrow takes longer than a query."""
    if pa.types.is_struct(kind):
        fields = (f"{quote_name(field.name)} {_sql_type(field.type)}" for field in kind)
        return f"struct({', '.join(fields)})"
    if pa.types.is_map(kind):
        return f"map({_sql_type(kind.key_type)}, {_sql_type(kind.item_type)})"
    if pa.types.is_list(kind):
        return f"{_sql_type(kind.value_type)}[]"
    return _SQL_TYPES[kind]


def runs_table(store: Store) -> pa.Table:
    """The latest first."""
    with open_traces(store, tables=["runs"]) as connection:
        return table_of(
            connection,
            """
            select run_id, pipeline, status, started_at, ended_at, device_policy, flow_run_id, error
            from runs order by started_at desc
            """,
        )


def find_run(store: Store, wanted: str | None) -> dict[str, Any]:
    """The row of the run whose id starts or ends with `wanted`, or of the latest."""
    with locks.steady(store):
        run_id = find_run_id(store, wanted)
        with connect_to_traces(store, [run_id], ["runs"]) as connection:
            return rows_of(connection, "from runs")[0]

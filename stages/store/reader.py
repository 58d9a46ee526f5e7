"""Opens a store for SQL."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.arrow import trace_schema
from ...schemas.errors import AuditError, InputError
from ...schemas.traces import TRACE_TABLES
from ..database import Query, confine, connect, create_view, quote_name, quote_path
from .layout import Store

# A view takes a millisecond. Up to this many are all made, for `show tables` and for hints.
MOST_UNASKED_VIEWS = 200


def _read_parquet(paths: Sequence[Path]) -> str:
    # Without this option, a `key=value` folder would become a column.
    return f"read_parquet([{', '.join(map(quote_path, paths))}], hive_partitioning = false)"


def table_of(connection: duckdb.DuckDBPyConnection, sql: str, *values: Any) -> pa.Table:
    """For SQL of our own, which can fail only if the store is at fault."""
    try:
        return connection.sql(sql, params=values).to_arrow_table()
    except duckdb.Error as error:
        raise _damaged(error) from error


def rows_of(connection: duckdb.DuckDBPyConnection, sql: str, *values: Any) -> list[dict[str, Any]]:
    return table_of(connection, sql, *values).to_pylist()


def _damaged(error: Exception) -> AuditError:
    return AuditError(f"The store has a damaged file. Restore it, or move it away.\n{error}")


def _add_view(connection: duckdb.DuckDBPyConnection, name: str, files: Sequence[Path]) -> None:
    try:
        create_view(connection, name, _read_parquet(files), pq.read_schema(files[0]))
    except (duckdb.Error, pa.ArrowException, OSError) as error:
        raise _damaged(error) from error


def open_traces(
    store: Store, run_id: str | None = None, tables: Sequence[str] = tuple(TRACE_TABLES)
) -> duckdb.DuckDBPyConnection:
    """A view of each trace table, over one run or all. Reaches no file outside the store."""
    connection = connect()
    for table in tables:
        if files := store.trace_files(table, run_id):
            _add_view(connection, table, files)
        else:
            connection.register(f"no {table}", trace_schema(TRACE_TABLES[table]).empty_table())
            create_view(connection, table, quote_name(f"no {table}"))
    confine(connection, store.root)
    return connection


def _add_outputs(
    connection: duckdb.DuckDBPyConnection, store: Store, run_id: str | None, sql: str
) -> None:
    """Adds the stages' tables: one run's, or each stage's from its latest completed run."""
    outputs = rows_of(
        connection,
        """
        select files.stage, name, file from files join runs using (run_id)
        where role in ('table', 'result') and (run_id = $1 or $1 is null and status = 'completed')
        qualify rank() over (partition by files.stage order by started_at desc) = 1
        """,
        run_id,
    )
    if len(outputs) > MOST_UNASKED_VIEWS:
        outputs = [one for one in outputs if (one["name"] or one["stage"]).lower() in sql.lower()]
    for output in outputs:
        reference = ".".join(filter(None, [output["stage"], output["name"]]))
        path = store.root / output["file"]
        if reference.lower() not in TRACE_TABLES and path.exists():
            _add_view(connection, reference, [path])


def list_runs(store: Store) -> list[dict[str, Any]]:
    """The latest first."""
    with open_traces(store, tables=["runs"]) as connection:
        return rows_of(
            connection,
            """
            select run_id, pipeline, status, started_at, ended_at, device_policy, flow_run_id, error
            from runs order by started_at desc
            """,
        )


def find_run(store: Store, wanted: str | None) -> dict[str, Any]:
    """The run whose id starts or ends with `wanted`, or the latest."""
    known = {run["run_id"]: run for run in list_runs(store)}
    if not known:
        raise InputError(f"{store.root} holds no run yet. Run a pipeline first.")
    if wanted is None:
        return next(iter(known.values()))
    found = [run_id for run_id in known if run_id.startswith(wanted) or run_id.endswith(wanted)]
    if len(found) > 1:
        raise InputError(f"`{wanted}` matches {len(found)} runs. Give more of the id.")
    if not found:
        raise InputError(f"{store.root} has no run `{wanted}`. See `kenflow runs`.")
    return known[found[0]]


def query_store(store: Store, sql: str, run: str | None) -> pa.Table:
    query = Query.checked(sql, {}, None)
    run_id = run and find_run(store, run)["run_id"]
    with open_traces(store, run_id) as connection:
        _add_outputs(connection, store, run_id, sql)
        table = query.run(connection)
    # Rows are printed as objects, in which a repeated name would lose a column.
    names: list[str] = []
    for name in table.column_names:
        while name in names:
            name += "_1"
        names.append(name)
    return table.rename_columns(names)

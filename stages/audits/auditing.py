"""Runs audits: each is one SELECT, and passes when it returns nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ...schemas.traces.catalog import TRACE_TABLES
from ..store import locks
from ..store.layout import Store, file_digest
from ..store.reader import (
    Connection,
    blaming_the_store,
    connect_to_traces,
    open_traces,
    rows_of,
    table_of,
)
from ..store.trends import add_views
from ..tables.database import create_view, quote_name

BUILT_IN = Path(__file__).parent
STEPS = ("workspace_reset", "candidate_generation", "model_filtering", "world_view_validation")


@dataclass(frozen=True)
class Finding:
    name: str
    built_in: bool
    offending_rows: int
    rows: pa.Table | None = None
    """None for a verdict that was read back from the store."""


def built_in_findings(
    store: Store, run_id: str | None, progress: Callable[[str], None] = lambda _message: None
) -> list[Finding]:
    """Audits the traces of all runs, or of one with the stages whose results it reused."""
    with locks.steady(store), _connect(store, run_id) as connection:
        files = table_of(connection, "select distinct file from files where file > ''")
        digests, by_inode = [], {}
        for number, file in enumerate(files["file"].to_pylist(), 1):
            progress(f"auditing file {number:,} of {len(files):,}")
            digests.append(_digest(store.root / file, by_inode))
        on_disk = files.append_column("digest", pa.array(digests, pa.string()))
        connection.register("files_on_disk", on_disk)
        steps = " union all by name ".join(
            f"select '{step}' as step, * from {step}" for step in STEPS
        )
        create_view(connection, "steps", f"({steps})")
        add_views(connection, store, ["launches"])
        findings = []
        for path in sorted(BUILT_IN.glob("*.sql")):
            progress("auditing the traces")
            rows = table_of(connection, path.read_text(encoding="utf-8"))
            findings.append(Finding(path.stem.replace("_", "-"), True, rows.num_rows, rows))
        return findings


def _digest(path: Path, by_inode: dict[tuple[int, int], str | None]) -> str | None:
    """A large table that was reused is a link to the earlier run's file, and is read once."""
    try:
        status = path.stat()
    except OSError:
        return None
    if status.st_nlink < 2:
        return file_digest(path)
    if (inode := (status.st_dev, status.st_ino)) not in by_inode:
        by_inode[inode] = file_digest(path)
    return by_inode[inode]


def _connect(store: Store, run_id: str | None) -> Connection:
    if run_id is None:
        return connect_to_traces(store)
    with connect_to_traces(store, [run_id], ["stages"]) as connection:
        reuses = table_of(
            connection, "select reused_from as run_id, stage from stages where reused_from > ''"
        )
    connection = connect_to_traces(store, {run_id, *reuses["run_id"].to_pylist()})
    connection.register("reuses", reuses)
    # Several audits read each table, so it is read from disk once.
    for table in TRACE_TABLES:
        columns, reused = "*", "(run_id, stage) in (select (run_id, stage) from reuses)"
        if table == "runs":
            # Of an earlier run only some stages are in view, so it cannot be held to its graph.
            columns = "* replace (if(run_id = $1, graph, map {}) as graph)"
            reused = "run_id in (select run_id from reuses)"
        sql = f"select {columns} from {table} where run_id = $1 or {reused}"
        copy = quote_name(f"{table} in view")
        with blaming_the_store():
            connection.execute(f"create table {copy} as {sql}", [run_id])
        create_view(connection, table, copy)
    return connection


def recorded_findings(store: Store, run_id: str | None) -> list[Finding]:
    """What the pipelines' own audits found when they ran."""
    with open_traces(store, [run_id] if run_id else None, ["audits"]) as connection:
        verdicts = rows_of(
            connection,
            "select name, sum(offending_rows)::bigint as rows from audits "
            "where not built_in group by name order by name",
        )
    return [Finding(verdict["name"], False, verdict["rows"]) for verdict in verdicts]

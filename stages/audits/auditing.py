"""Runs audits: each is one SELECT, and passes when it returns nothing."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from ...schemas.traces.catalog import TRACE_TABLES
from ..store import locks
from ..store.layout import Store, file_digest
from ..store.reader import (
    Connection,
    TraceSource,
    blaming_the_store,
    connect_to_store,
    open_traces,
    rows_of,
    table_of,
    trace_sources,
)
from ..store.trends import VIEWS, add_views
from ..tables.database import create_view, quote_name, quote_text

BUILT_IN = Path(__file__).parent
STEPS = ("workspace_reset", "candidate_generation", "model_filtering", "world_view_validation")
_COPIED_BYTES = 2**20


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
    audits = {
        path.stem: path.read_text(encoding="utf-8") for path in sorted(BUILT_IN.glob("*.sql"))
    }
    code = re.sub(r"--.*", "", "\n".join([*audits.values(), VIEWS["launches"]]))
    # Each word in them is taken for a table that they read.
    read = {*re.findall(r"\w+", code), *STEPS}
    with locks.steady(store), connect_to_store(store, is_small=bool(run_id)) as connection:
        if run_id is None:
            _add_all_runs(connection, store, read)
        else:
            _add_one_run(connection, store, read, run_id)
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
        for name, sql in audits.items():
            progress("auditing the traces")
            rows = table_of(connection, sql)
            findings.append(Finding(name.replace("_", "-"), True, rows.num_rows, rows))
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


def _add_all_runs(connection: Connection, store: Store, read: Collection[str]) -> None:
    """A small table that audits read is copied, since a view opens its files for each audit."""
    for table, (source, files) in _sources(connection, store, None, read).items():
        with blaming_the_store():
            if table in read and sum(path.stat().st_size for path in files) < _COPIED_BYTES:
                connection.execute(f"create table {quote_name(table)} as from {source}")
            else:
                create_view(connection, table, source)


def _add_one_run(connection: Connection, store: Store, read: Collection[str], run_id: str) -> None:
    """Several audits read each table, so it is read from disk once."""
    own = trace_sources(connection, store, [run_id], ["stages"])["stages"].sql
    reuses = table_of(
        connection, f"select reused_from as run_id, stage from {own} where reused_from > ''"
    )
    connection.register("reuses", reuses)
    runs, quoted = {run_id, *reuses["run_id"].to_pylist()}, quote_text(run_id)
    for table, (source, files) in _sources(connection, store, runs, read).items():
        columns, reused = "*", "(run_id, stage) in (select (run_id, stage) from reuses)"
        if table == "runs":
            # Of an earlier run only some stages are in view, so it cannot be held to its graph.
            columns = f"* replace (if(run_id = {quoted}, graph, map {{}}) as graph)"
            reused = "run_id in (select run_id from reuses)"
        sql = f"select {columns} from {source}"
        if len(runs) > 1 and (files or table == "runs"):
            sql += f" where run_id = {quoted} or {reused}"
        with blaming_the_store():
            connection.execute(f"create table {quote_name(table)} as {sql}")


def _sources(
    connection: Connection, store: Store, runs: Collection[str] | None, read: Collection[str]
) -> dict[str, TraceSource]:
    """A table that no audit reads is opened too if it has files, which may be damaged."""
    tables = [table for table in TRACE_TABLES if table in read or store.trace_files(table)]
    return trace_sources(connection, store, runs, tables)


def recorded_findings(store: Store, run_id: str | None) -> list[Finding]:
    """What the pipelines' own audits found when they ran."""
    with open_traces(store, [run_id] if run_id else None, ["audits"]) as connection:
        verdicts = rows_of(
            connection,
            "select name, sum(offending_rows)::bigint as rows from audits "
            "where not built_in group by name order by name",
        )
    return [Finding(verdict["name"], False, verdict["rows"]) for verdict in verdicts]

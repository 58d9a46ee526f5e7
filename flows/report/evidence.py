"""Sums up a run's trace rows in four small tables: answers, devices, counters and audits."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

from ...schemas.traces.catalog import TABLE_OF_RECORD, TRACE_TABLES
from ...schemas.traces.counters import RuntimeCounters
from ...schemas.traces.joins import JoinRow
from ...schemas.traces.launches import LaunchRow
from ...schemas.traces.record import Record
from ...schemas.traces.solver import SearchRow
from ...stages.store.layout import Store
from ...stages.store.reader import open_traces, rows_of
from ..terminal import count

if TYPE_CHECKING:
    from ..runner.execution import Finished
    from ..runner.run import Run

_NOT_COUNTS = {"threads", "literal_count", "atoms", "rules", "subjective_atoms"}
_WORK = {
    table: record
    for table, record in TRACE_TABLES.items()
    if issubclass(record, LaunchRow | SearchRow | JoinRow | RuntimeCounters)
}

Attempt = tuple[str, str, int]
"""A run's id, a stage, and the number of an attempt at it."""


def tables_of_evidence(run: "Run") -> dict[str, list[dict[str, Any]]]:
    finished = dict(run.finished)
    sources = {done.row.reused_from for done in finished.values() if done.row.reused_from}
    earlier = work_done(run.recorder.store, sources)
    passed = sum(found.built_in and not found.offending_rows for found in run.findings)
    verdicts = [
        (found.name, found.offending_rows)
        for found in sorted(run.findings, key=lambda found: not found.offending_rows)
        if found.offending_rows or not found.built_in
    ] + [(count(passed, "built-in audit"), 0)] * bool(passed)
    return {
        "Answers": [row for stage, done in finished.items() for row in _answers(stage, done)],
        "Paths": [
            {
                "stage": stage,
                "kind": done.row.kind,
                "path": f"{devices(last_work(earlier, source, stage))}, reused from {source}"
                if (source := done.row.reused_from)
                else devices(done.rows),
                "rows": done.row.rows_out,
                "seconds": f"{(done.row.ended_at - done.row.started_at).total_seconds():.2f}",
            }
            for stage, done in finished.items()
        ],
        "Counters": [
            {"stage": stage, "counter": name, "value": value}
            for stage, done in finished.items()
            for name, value in counters(done.rows).items()
        ],
        "Audits": [
            {"audit": name, "verdict": "FAIL" if rows else "pass", "offending rows": rows}
            for name, rows in verdicts
        ],
    }


def _answers(stage: str, done: "Finished") -> Iterable[dict[str, Any]]:
    from .samples import counts_by_view  # Arrow's compute functions import slowly.

    for name in (kept.name for kept in done.files if kept.known is not None):
        by_view = counts_by_view(done.result.tables[name], done.row.world_views)
        for view, counts in enumerate(by_view, 1):
            title = f"{stage}.{name}" + f", world view {view}" * (len(by_view) > 1)
            yield {"table": title, "known": counts["known"], "possible": counts["possible"]}


def work_done(store: Store, runs: Collection[str]) -> dict[Attempt, list[Record]]:
    """Reads back what kernels, joins and search did in each attempt of these runs, in order."""
    if not runs:
        return {}
    with open_traces(store, runs, ["stages", *_WORK]) as connection:
        attempts = rows_of(connection, "select run_id, stage, attempt from stages order by attempt")
        work: dict[Any, list[Record]] = {tuple(row.values()): [] for row in attempts}
        for table, record in _WORK.items():
            for row in rows_of(connection, f"from {table}"):
                fields = {name: _number(row[name]) for name in record.model_fields}
                own = work.get((row["run_id"], row["stage"], row["attempt"]), [])
                own.append(record.model_construct(**fields))
    return work


def last_work(work: dict[Attempt, list[Record]], run_id: str, stage: str) -> list[Record]:
    return next((rows for key, rows in reversed(work.items()) if key[:2] == (run_id, stage)), [])


def _number(value: Any) -> Any:
    """A 128-bit counter is stored as its digits."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def devices(rows: Iterable[Record]) -> str:
    """Says where a stage's work was seen to run, as in "CPU: kernels (avx2), search"."""
    work: dict[str, dict[str, None]] = defaultdict(dict)
    for row in rows:
        if isinstance(row, LaunchRow | SearchRow | JoinRow) and row.path:
            kind = "kernels" if isinstance(row, LaunchRow) else TABLE_OF_RECORD[type(row)]
            kind += "" if isinstance(row, SearchRow) else f" ({row.instruction_set})"
            work["GPU" if row.path == "device" else "CPU"][kind] = None
    return "; ".join(f"{device}: {', '.join(kinds)}" for device, kinds in work.items()) or "CPU"


def counters(rows: Iterable[Record]) -> dict[str, int]:
    """Returns one stage's totals that are not zero. The join counters are totals already."""
    totals: Counter[str] = Counter()
    for row in rows:
        if isinstance(row, RuntimeCounters):
            for name in RuntimeCounters.model_fields:
                totals[name] = max(totals[name], getattr(row, name))
        elif isinstance(row, LaunchRow | SearchRow):
            for name, value in row:
                if type(value) is int and name not in _NOT_COUNTS:
                    totals[f"{TABLE_OF_RECORD[type(row)]}.{name}"] += value
    return dict(+totals)

"""Sums up a run's trace rows in four small tables: answers, paths, counters and audits."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ...schemas.traces.catalog import TABLE_OF_RECORD
from ...schemas.traces.counters import RuntimeCounters
from ...schemas.traces.joins import JoinRow
from ...schemas.traces.launches import LaunchRow
from ...schemas.traces.record import Record
from ...schemas.traces.solver import SearchRow

if TYPE_CHECKING:
    from ..runner.run import Run

_NOT_COUNTS = {"threads", "literal_count", "atoms", "rules", "subjective_atoms"}


def tables_of_evidence(run: "Run") -> dict[str, list[dict[str, Any]]]:
    finished = dict(run.finished)
    return {
        "Answers": [
            {"table": f"{stage}.{kept.name}", "known": kept.known, "possible": kept.possible}
            for stage, done in finished.items()
            for kept in done.files
            if kept.known is not None
        ],
        "Paths": [
            {
                "stage": stage,
                "kind": done.row.kind,
                "path": f"reused from {done.row.reused_from}"
                if done.row.reused_from
                else paths_taken(done.rows),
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
            {
                "audit": finding.name,
                "verdict": "FAIL" if finding.offending_rows else "pass",
                "offending rows": finding.offending_rows,
            }
            # The UI shows ten to a page.
            for finding in sorted(run.findings, key=lambda f: (not f.offending_rows, f.built_in))
        ],
    }


def paths_taken(rows: Iterable[Record]) -> str:
    paths = dict.fromkeys(
        f"{row.path} ({_where(row)})"
        for row in rows
        if isinstance(row, LaunchRow | SearchRow | JoinRow) and row.path
    )
    return ", ".join(paths) or "no kernel"


def _where(row: Record) -> str:
    return row.instruction_set if isinstance(row, LaunchRow) else TABLE_OF_RECORD[type(row)]


def counters(rows: Iterable[Record]) -> dict[str, int]:
    """One stage's totals. Of the join counters, which are cumulative, the highest."""
    totals: Counter[str] = Counter()
    for row in rows:
        if isinstance(row, RuntimeCounters):
            for name in RuntimeCounters.model_fields:
                totals[name] = max(totals[name], getattr(row, name))
        elif isinstance(row, LaunchRow | SearchRow):
            for name, value in row:
                if type(value) is int and value and name not in _NOT_COUNTS:
                    totals[f"{TABLE_OF_RECORD[type(row)]}.{name}"] += value
    return dict(totals)

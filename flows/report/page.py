"""Writes the page of `kenflow report`. It loads nothing and runs no script, so it can be mailed."""

import functools
from collections import defaultdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import jinja2

from ...schemas.traces.catalog import TRACE_TABLES
from ...schemas.traces.launches import LaunchRow
from ...schemas.traces.plain_sql import PlainSqlRow
from ...schemas.traces.record import Record
from ...stages.audits.auditing import built_in_findings, recorded_findings
from ...stages.base.publication import Publication, check_destination
from ...stages.store.layout import Store
from ...stages.store.reader import open_traces, rows_of
from ...stages.store.trends import VIEWS, add_views, needs_of
from ..pipeline.drawing import grid
from . import charts
from .evidence import counters, devices

MOST_RUNS = 200
MOST_MISSED = 20

_CHARTS = {
    "Run time, seconds": ("'run'", "seconds", "(from run_durations where status = 'completed')"),
    "Stage time, seconds, when not reused": (
        "stage",
        "seconds",
        "(from stage_durations where not reused)",
    ),
    "Known answers": ("stage || '.' || answer", "known", "answer_drift"),
    "Possible answers": ("stage || '.' || answer", "possible", "answer_drift"),
    "Share of work on the device, %": ("'device'", "100 * share", "device_share"),
    "Kernel throughput, work per second": (
        "kernel || ', ' || path",
        "work_per_second",
        "kernel_throughput",
    ),
}


def write_report(store: Store, run_id: str, path: Path) -> None:
    check_destination(path)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    about_run = _about_the_run(store, run_id)
    page = templates.get_template("report.html").render(
        **about_run, **_over_time(store, about_run["run"]), plot=charts
    )
    publication = Publication()
    with publication.drafting(path, rows=0) as file:
        file.write_text(page, encoding="utf-8", errors="replace")
    publication.publish()


def _about_the_run(store: Store, run_id: str) -> dict[str, Any]:
    with open_traces(store, [run_id]) as connection:
        ask = functools.partial(rows_of, connection)
        (run,) = ask("from runs")
        attempts = ask("from stages order by started_at")
        traced: dict[str, list[Record]] = defaultdict(list)
        for table, record in TRACE_TABLES.items():
            if issubclass(record, LaunchRow) or table in ("search", "runtime_counters"):
                last = "select run_id, stage, max(attempt) as attempt from stages group by all"
                for row in ask(f"from {table} semi join ({last}) using (run_id, stage, attempt)"):
                    fields = {name: _number(row[name]) for name in record.model_fields}
                    traced[row["stage"]].append(record.model_construct(**fields))
        answers = ask("from files where known is not null order by stage, name")
        warnings = ask("from warnings")
        plain = [
            (row["stage"], PlainSqlRow(**{name: row[name] for name in PlainSqlRow.model_fields}))
            for row in ask("from plain_sql order by stage, view_name")
        ]
    ends = [attempt["ended_at"] for attempt in attempts]
    span = max([run["ended_at"] or run["started_at"], *ends]) - run["started_at"]
    span = max(span, timedelta(milliseconds=1))
    for attempt in attempts:
        took = attempt["ended_at"] - attempt["started_at"]
        attempt["from"] = 100 * (attempt["started_at"] - run["started_at"]) / span
        attempt["width"], attempt["seconds"] = 100 * took / span, took.total_seconds()
        attempt["state"] = "reused" if attempt["reused_from"] else attempt["status"]
    graph = run["graph"] or {attempt["stage"]: [] for attempt in attempts}
    return {
        "run": run,
        "graph": graph,
        "places": grid(graph),
        "attempts": attempts,
        "last_attempts": {attempt["stage"]: attempt for attempt in attempts},
        "paths": {stage: devices(traced[stage]) for stage in graph},
        "counters": {stage: found for stage in graph if (found := counters(traced[stage]))},
        "answers": answers,
        "plain": plain,
        "warnings": warnings,
        "findings": built_in_findings(store, run_id) + recorded_findings(store, run_id),
    }


def _number(value: Any) -> Any:
    """A 128-bit counter is stored as its digits."""
    return int(value) if isinstance(value, str) and value.isdecimal() else value


def _over_time(store: Store, run: dict[str, Any]) -> dict[str, Any]:
    with open_traces(
        store, tables=[name for name in needs_of(VIEWS) if name not in VIEWS]
    ) as connection:
        add_views(connection, store, needs_of(VIEWS))
        ask = functools.partial(rows_of, connection)
        recent = f"""
            select run_id from runs where pipeline = $1 and started_at <= $2
            order by started_at desc limit {MOST_RUNS}
        """
        plots = [
            charts.line_chart(
                title,
                ask(
                    f"select {line} as line, started_at, {value} as value from {source} "
                    f"where pipeline = $1 and run_id in ({recent})",
                    run["pipeline"],
                    run["started_at"],
                ),
                top=100 if title.endswith("%") else 0,
            )
            for title, (line, value, source) in _CHARTS.items()
        ]
        missed = ask(
            "select due_at, count(*) over () as total from missed_schedules where pipeline = $1 "
            f"order by due_at desc limit {MOST_MISSED}",
            run["pipeline"],
        )
    return {"charts": list(filter(None, plots)), "missed": missed, "most_runs": MOST_RUNS}

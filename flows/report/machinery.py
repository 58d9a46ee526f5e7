"""Gathers what the end of the report shows: the stages, their devices, and the runs over time."""

import functools
from datetime import timedelta
from typing import Any

from ...schemas.traces.plain_sql import PlainSqlRow
from ...stages.store.reader import open_traces, rows_of
from ...stages.store.solves import StoredRun
from ...stages.store.trends import VIEWS, add_views, needs_of
from ..pipeline.drawing import grid
from .charts import colours_of, line_chart, series_of
from .evidence import counters, devices, last_work, work_done

MOST_RUNS = 200
MOST_MISSED = 20

_ANSWERS = "(from answer_drift where known is not null)"
_CHARTS = {
    "Known answers": ("stage || '.' || answer", "known", _ANSWERS),
    "Possible answers": ("stage || '.' || answer", "possible", _ANSWERS),
    "Run time, seconds": ("'run'", "seconds", "(from run_durations where status = 'completed')"),
    "Stage time, seconds, when not reused": (
        "stage",
        "seconds",
        "(from stage_durations where not reused)",
    ),
    "Share of work on a GPU, %": ("'GPU'", "100 * share", "device_share"),
    "Kernel throughput, work per second": (
        "kernel || ', ' || path || ' (' || instruction_set || ')'",
        "work_per_second",
        "kernel_throughput",
    ),
}


def about_the_stages(run: StoredRun) -> dict[str, Any]:
    with open_traces(run.store, [run.run_id], ["stages", "warnings", "plain_sql"]) as connection:
        attempts = rows_of(connection, "from stages order by started_at")
        warnings = rows_of(connection, "from warnings")
        compared = rows_of(connection, "from plain_sql")
    work = work_done(run.store, {own["reused_from"] or run.run_id for own in attempts})
    started, ends = run.row["started_at"], [attempt["ended_at"] for attempt in attempts]
    span = max(max([run.row["ended_at"] or started, *ends]) - started, timedelta(milliseconds=1))
    published = run.row.get("published") or {}
    for attempt in attempts:
        stage, source = attempt["stage"], attempt["reused_from"]
        took = attempt["ended_at"] - attempt["started_at"]
        own = work.get((run.run_id, stage, attempt["attempt"]), [])
        attempt["from"] = 100 * (attempt["started_at"] - started) / span
        attempt["width"], attempt["seconds"] = 100 * took / span, took.total_seconds()
        attempt["state"] = "reused" if source else attempt["status"]
        attempt["device"] = devices(last_work(work, source, stage) if source else own)
        attempt["counters"] = counters(own)
        attempt["exported"] = {
            place: min(rows, published.get(place, rows))
            for place, rows in (attempt["exported"] or {}).items()
        }
    graph = run.row.get("graph") or {attempt["stage"]: [] for attempt in attempts}
    return {
        "graph": graph,
        "places": grid(graph),
        "attempts": attempts,
        "last_attempts": {attempt["stage"]: attempt for attempt in attempts},
        "warnings": warnings,
        "plain": {
            f"{row['stage']}.{row['view_name']}": PlainSqlRow.model_construct(**row).sentence
            for row in compared
        },
    }


def over_time(run: StoredRun, tables: list[str]) -> dict[str, Any]:
    """`tables` are the run's results, of which the first are drawn, each in one colour."""
    pipeline, needed = run.row["pipeline"], needs_of(VIEWS)
    recent = f"""
        select run_id from runs where pipeline = $1 and started_at <= $2
        order by started_at desc limit {MOST_RUNS}
    """
    with open_traces(run.store, tables=[n for n in needed if n not in VIEWS]) as connection:
        add_views(connection, run.store, needed)
        ask = functools.partial(rows_of, connection)
        series = {
            title: series_of(
                ask(
                    f"select {line} as line, started_at, {value} as value from {source} "
                    f"where pipeline = $1 and run_id in ({recent})",
                    pipeline,
                    run.row["started_at"],
                )
            )
            for title, (line, value, source) in _CHARTS.items()
        }
        missed = ask(
            "select due_at, count(*) over () as total from missed_schedules where pipeline = $1 "
            f"order by due_at desc limit {MOST_MISSED}",
            pipeline,
        )
    colours = colours_of([*tables, *series["Known answers"]])
    charts = [
        line_chart(title, own, colours if _CHARTS[title][2] == _ANSWERS else colours_of(own))
        for title, own in series.items()
    ]
    return {
        "charts": list(filter(None, charts)),
        "colours": colours,
        "missed": missed,
        "most_runs": MOST_RUNS,
    }

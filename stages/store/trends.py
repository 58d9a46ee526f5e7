"""Adds the ready-made views that compare many runs. All but `launches` are files in views/."""

import re
from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa

from ...schemas.traces.catalog import TRACE_TABLES
from ...schemas.traces.launches import LaunchRow
from ..tables.database import create_view
from .due_times import cron_times
from .layout import Store
from .pauses import paused_times
from .reader import Connection, rows_of

_LAUNCHES = " union all ".join(
    f"""
    select run_id, stage, attempt, round, worker, '{table}' as kernel, path, instruction_set,
           kernel_launches, kernel_timing, {record.work_column} as work
    from {table}
    """
    for table, record in TRACE_TABLES.items()
    if issubclass(record, LaunchRow)
)
VIEWS = {"launches": _LAUNCHES} | {
    path.stem: path.read_text(encoding="utf-8")
    for path in sorted((Path(__file__).parent / "views").glob("*.sql"))
}


def needs_of(names: Iterable[str]) -> list[str]:
    """These tables and views, each after those that it reads."""
    needed: dict[str, None] = {}
    for name in sorted(names):
        read = re.findall(r"\b(?:from|join) (\w+)", VIEWS.get(name, ""))
        needed |= dict.fromkeys(needs_of({*read} & {*TRACE_TABLES, *VIEWS} - {name}))
        needed[name] = None
    return list(needed)


def add_views(connection: Connection, store: Store, names: Collection[str]) -> None:
    for name in names:
        if name == "missed_schedules":
            connection.register("due_times", _due_times(connection, store))
        if name in VIEWS:
            create_view(connection, name, f"({VIEWS[name]}\n)")


def _due_times(connection: Connection, store: Store) -> pa.Table:
    """When each schedule was due: from its first run, until it changed or until now."""
    pauses = paused_times(store)
    periods = rows_of(
        connection,
        """
        with changes as (
            select pipeline, schedule, started_at,
                   if(backfilled, null, runs.scheduled_for) as scheduled_for,
                   schedule is distinct from lag(schedule) over in_order as changed
            from runs
            where len(map_keys(graph)) > 0
            window in_order as (partition by pipeline order by started_at)
        ),
        numbered as (
            select *, sum(changed::int) over (partition by pipeline order by started_at) as period
            from changes
        )
        select pipeline, any_value(schedule) as schedule, min(scheduled_for) as first,
               lead(min(coalesce(scheduled_for, started_at)))
                   over (partition by pipeline order by period) as until
        from numbered group by pipeline, period
        """,
    )
    pipelines, times, paused = [], [], []
    for period in periods:
        if period["schedule"] and period["first"]:
            until = period["until"] or datetime.now(UTC)
            spans = pauses.get(period["pipeline"], ())
            horizon = store.pruned_before(period["pipeline"])
            for due in _ticks(period["schedule"], period["first"]):
                if due >= until:
                    break
                if horizon is None or due >= horizon:
                    pipelines.append(period["pipeline"])
                    times.append(due)
                    paused.append(any(start <= due < end for start, end in spans))
    types = {"pipeline": pa.string(), "due_at": pa.timestamp("us", tz="UTC"), "paused": pa.bool_()}
    return pa.table([pipelines, times, paused], schema=pa.schema(types))


def _ticks(schedule: dict[str, Any], first: datetime) -> Iterator[datetime]:
    yield first
    if schedule["cron"]:
        yield from cron_times(schedule["cron"], ZoneInfo(schedule["timezone"]), first)
    while schedule["interval_seconds"]:
        first += timedelta(seconds=schedule["interval_seconds"])
        yield first

"""Finds the earlier runs that a run repeats, so that it appends nothing that they did."""

from typing import Any

from ...schemas.traces.runs import RunRow
from ...stages.base.publication import Repeats
from ...stages.store.layout import Store
from ...stages.store.reader import readable_rows
from ..pipeline.parameters import RUN_DATE

_RELATED = f"""
select run_id, status, params, resumed_from, flow_run_id, scheduled_for from runs
where pipeline = $1 and run_id != $2
  and (params['{RUN_DATE}'] = $3 or resumed_from is not null or flow_run_id = $4 or run_id = $5)
order by started_at desc
"""


def repeated_runs(store: Store, run_id: str, run: RunRow) -> Repeats:
    day = run.params.get(RUN_DATE)
    values = run.pipeline, run_id, day, run.flow_run_id, run.resumed_from
    earlier = readable_rows(store, ("runs",), _RELATED, *values)
    resumed = {row["run_id"]: row["resumed_from"] for row in earlier} | {run_id: run.resumed_from}

    def first_of(later: str) -> str:
        while before := resumed.get(later):
            later = before
        return later

    def is_this_run(row: dict[str, Any]) -> bool:
        if run.flow_run_id and row["flow_run_id"] == run.flow_run_id:
            return True
        is_alike = (row["scheduled_for"], row["params"]) == (run.scheduled_for, run.params)
        return is_alike and bool(run.scheduled_for or run.backfilled)

    firsts = {first_of(run_id), *(first_of(row["run_id"]) for row in earlier if is_this_run(row))}
    same = firsts | {other for other in resumed if first_of(other) in firsts}
    # A completed run ends the search, unless this one takes up work from before it.
    started = [position for position, row in enumerate(earlier) if row["run_id"] in same]
    oldest, alike = len(earlier) if run.backfilled else max(started, default=-1), set()
    for position, row in enumerate(earlier):
        is_due_apart = run.scheduled_for and row["scheduled_for"] not in (None, run.scheduled_for)
        if row["params"] != run.params or is_due_apart or row["status"] == "running":
            continue
        if row["status"] == "completed" and position > oldest:
            break
        alike.add(row["run_id"])
    return Repeats(frozenset(same), frozenset(alike))

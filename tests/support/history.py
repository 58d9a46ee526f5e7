"""Synthetic runs, written straight into a store, for tests of what is read back."""

from datetime import UTC, datetime, timedelta

from kenflow.schemas.traces.runs import FileRow, RowKey, RunRow, StageRow
from kenflow.stages.store.recorder import Recorder


def record_run(store, *, at=None, seconds=1, answers=None, rows=(), reused_from=None, **fields):
    """One stage, `s`. `answers` gives the known and possible counts of each result."""
    recorder, start = Recorder(store), at or datetime.now(UTC)
    times = {"started_at": start, "ended_at": start + timedelta(seconds=seconds)}
    world_views = fields.pop("world_views", None)
    run = {"pipeline": "trial", "status": "completed", "graph": {"s": []}} | fields
    stage = StageRow(
        kind="synthetic",
        status="completed",
        device_policy=None,
        rows_in=0,
        rows_out=0,
        peak_memory_bytes=0,
        input_digest="",
        output_digest="",
        error=None,
        reused_from=reused_from,
        world_views=world_views,
        **times,
    )
    results = [
        FileRow(role="result", name=name, file="", digest="", known=known, possible=possible)
        for name, (known, possible) in (answers or {}).items()
    ]
    key = RowKey(run_id=recorder.run_id, stage="s", attempt=1)
    recorder.commit(key, [], [(key, row) for row in (*rows, *results, stage)])
    recorder.write_run(
        RunRow(versions={}, machine="", device_policy="auto", params={}, **times, **run)
    )
    return recorder.run_id

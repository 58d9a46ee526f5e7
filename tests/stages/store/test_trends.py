"""The views over time, on synthetic histories whose figures are known."""

import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from kenflow.schemas.traces.candidates import KernelTiming
from kenflow.schemas.traces.runs import ScheduleRecord
from kenflow.schemas.traces.solver import ModelFilteringRow
from kenflow.stages.store.layout import Store
from kenflow.stages.store.maintenance import prune
from kenflow.stages.store.pauses import note_pause
from kenflow.stages.store.query import query_store
from support.history import record_run

DAY = timedelta(days=1)
START = datetime(2024, 3, 1, tzinfo=UTC)


@pytest.fixture
def store():
    return Store.open(None, create=True)


def ask(store, sql):
    return [tuple(row.values()) for row in query_store(store, sql, None).to_pylist()]


def test_durations(store):
    for day, seconds in enumerate([10, 20, 60, 40]):
        record_run(store, at=START + day * DAY, seconds=seconds)
    record_run(store, at=START + DAY / 2, seconds=999, pipeline="other")
    for view in ("run_durations", "stage_durations"):
        sql = f"select seconds, usual_seconds, ratio from {view} where pipeline = 'trial'"
        assert ask(store, f"{sql} order by started_at") == [
            (10, None, None),
            (20, 10, 2),
            (60, 15, 4),
            (40, 20, 2),
        ]


def filtering(path, lanes, seconds):
    return ModelFilteringRow(
        path=path,
        instruction_set="synthetic",
        threads=1,
        kernel_launches=2,
        host_write_ops=0,
        bytes_to_device=0,
        bytes_to_host=0,
        kernel_timing=KernelTiming(nanoseconds=seconds * 10**9, clock="monotonic"),
        candidates=1,
        slices=1,
        lanes_evaluated=lanes,
        stable_models=0,
    )


def test_device_share_and_throughput(store):
    launches = [filtering("device", 900, 1), filtering("cpu", 10, 1), filtering("cpu", 50, 2)]
    record_run(store, rows=launches)
    record_run(store)
    assert ask(store, "select device_launches, host_launches, share from device_share") == [
        (2, 4, 0.25)
    ]
    assert ask(store, "select kernel, path, work_per_second from kernel_throughput order by 2") == [
        ("model_filtering", "cpu", 20),
        ("model_filtering", "device", 900),
    ]


def test_answer_drift(store):
    record_run(store, at=START, answers={"p": (10, 2), "q": (3, 0)})
    record_run(store, at=START + DAY, answers={"p": (0, 0)}, status="failed")
    record_run(store, at=START + 2 * DAY, answers={"p": (7, 6)})
    drift = "select answer, known_change, possible_change from answer_drift order by started_at, 1"
    assert ask(store, drift)[2:] == [("p", -3, 4), ("q", -3, 0)]


def test_answer_drift_does_not_add_world_views_together(store):
    record_run(store, at=START, answers={"p": (1, 0)})
    record_run(store, at=START + DAY, answers={"p": (2, 0)}, world_views=2)
    drift = "select known, known_change from answer_drift order by started_at"
    assert ask(store, drift) == [(1, None), (None, None)]


def test_missed_schedules_across_a_change_of_the_clocks_and_of_the_schedule(store):
    berlin = ZoneInfo("Europe/Berlin")
    weekdays = ScheduleRecord(cron="0 6 * * 1-5", interval_seconds=None, timezone="Europe/Berlin")
    for month, day, status in [(3, 28, "completed"), (4, 1, "failed"), (4, 4, "completed")]:
        due = datetime(2024, month, day, 6, tzinfo=berlin)
        record_run(store, at=due + DAY / 99, scheduled_for=due, schedule=weekdays, status=status)
    record_run(store, at=datetime(2024, 4, 2, 6, tzinfo=berlin), schedule=weekdays)  # by hand
    record_run(store, at=datetime(2024, 4, 6, tzinfo=UTC))  # the schedule was taken out
    missed = [
        time.astimezone(berlin)
        for (time,) in ask(store, "select due_at from missed_schedules order by 1")
    ]
    assert [f"{time:%d.%m %H:%M}" for time in missed] == [
        "29.03 06:00",
        "02.04 06:00",
        "03.04 06:00",
        "05.04 06:00",
    ]


def test_a_schedule_that_nobody_serves_any_more_keeps_being_missed(store):
    hourly = ScheduleRecord(cron=None, interval_seconds=3600, timezone="UTC")
    due = datetime.now(UTC) - timedelta(hours=3.5)
    record_run(store, at=due, scheduled_for=due, schedule=hourly)
    assert ask(store, "select count(*) from missed_schedules") == [(3,)]


def test_paused_time_is_not_missed(store):
    hourly = ScheduleRecord(cron=None, interval_seconds=3600, timezone="UTC")
    due, hour = datetime.now(UTC) - timedelta(hours=6.5), timedelta(hours=1)
    for pipeline in ("trial", "other"):
        record_run(store, at=due, scheduled_for=due, schedule=hourly, pipeline=pipeline)
    moments = [(due + hours * hour).isoformat() for hours in (1.5, 3.5, 5.5)]
    (store.root / "pauses.json").write_text(json.dumps({"trial": moments}))
    missed = "select due_at from missed_schedules where pipeline = '{}' order by 1"
    for is_paused in (True, False, False):
        note_pause(store, "trial", is_paused)
        assert ask(store, missed.format("trial")) == [(due + n * hour,) for n in (1, 4, 5)]
    assert len(json.loads((store.root / "pauses.json").read_text())["trial"]) == 4
    assert len(ask(store, missed.format("other"))) == 6


def test_a_pruned_run_was_not_missed(store):
    daily, now = (
        ScheduleRecord(cron=None, interval_seconds=86_400, timezone="UTC"),
        datetime.now(UTC),
    )
    first = None
    for age in (5, 4, 3, 1, 0):
        due = now - (age + 0.5) * DAY
        run_id = record_run(store, at=due, scheduled_for=due, schedule=daily, reused_from=first)
        first = first or run_id
    assert prune(store, now - 3 * DAY, False, lambda _: None).kept_as_evidence == [first]
    assert ask(store, "select due_at from missed_schedules") == [(now - 2.5 * DAY,)]

"""Prefect's scheduler fires a cron line exactly when `missed_schedules` expects it to."""

import asyncio
import itertools
import os
import random
from datetime import UTC, datetime, timedelta

import pytest
from pydantic import ValidationError

from kenflow.flows.scheduling.prefect_environment import prepare_for_import
from kenflow.schemas.settings.pipeline import Schedule
from kenflow.stages.store.trends import _ticks
from support.quick import too_slow_for_a_quick_run

RANDOM_LINES = int(os.environ.get("CRON_LINES", "40"))
FEBRUARY = datetime(2027, 2, 10, 0, 0, 30, tzinfo=UTC)
FIELDS = (
    ("0", "30", "*/20", "5-5", "10/25"),
    ("6", "0", "2", "6-6", "*/8", "1-3", "23/2"),
    ("*", "*", "*", "1,15,30", "2,31", "*/5", "L", "1,28,L", "29-31", "1-31", "31/2", "3-3", "30"),
    ("*", "*", "2", "2,3", "jan-apr", "*/2", "3-3", "12/2"),
    ("*", "*", "*", "1-5", "0", "5-7", "7", "5L", "7L", "1#1,5L", "mon#5", "*/2", "0-6", "6/2"),
)


def assert_agreement(schedule, start=FEBRUARY, most=40):
    too_slow_for_a_quick_run()
    prepare_for_import()
    from prefect.server.schemas.schedules import CronSchedule

    from kenflow.flows.scheduling.deployment import prefect_schedules

    ticks = _ticks(schedule.record().model_dump(), start)
    expected = list(itertools.islice(ticks, 1, most))
    expected = [due for due in expected if due < start + timedelta(days=3000)] or expected[:1]
    fired = [
        due.astimezone(UTC)
        for given in prefect_schedules(schedule)
        for due in asyncio.run(
            CronSchedule(**given.model_dump()).get_dates(start=start, end=max(expected))
        )
    ]
    assert sorted(fired) == sorted(expected), schedule
    return [f"{due:%m-%d %H:%M}" for due in expected]


@pytest.mark.parametrize(
    ("line", "first_times"),
    [
        ("0 6 1,15,30 * *", ["02-15 06:00", "03-01 06:00", "03-15 06:00", "03-30 06:00"]),
        ("0 6-6 * * *", ["02-10 06:00", "02-11 06:00"]),
        ("0 6 * * 5L", ["02-26 06:00", "03-26 06:00"]),
        ("0 6 1-31/2 * 0", ["02-11 06:00", "02-13 06:00", "02-14 06:00"]),
        ("0 6 30 2 1", ["02-15 06:00", "02-22 06:00", "02-07 06:00"]),
    ],
)
def test_lines_that_prefect_would_misread(line, first_times):
    assert assert_agreement(Schedule(cron=line))[: len(first_times)] == first_times


@pytest.mark.parametrize("line", ["0 * * * *", "30 2 * * *", "*/30 1-3 * * *"])
@pytest.mark.parametrize("eve", ["2027-03-27T20:00:30Z", "2027-10-30T20:00:30Z"])
def test_a_change_of_the_clocks(line, eve):
    assert_agreement(Schedule(cron=line, timezone="Europe/Berlin"), datetime.fromisoformat(eve))


def test_random_lines():
    chance, agreed = random.Random(0), 0
    for _ in range(RANDOM_LINES):
        zone = chance.choice(["UTC", "America/Santiago", "Europe/Berlin"])
        try:
            schedule = Schedule(cron=" ".join(map(chance.choice, FIELDS)), timezone=zone)
        except ValidationError:
            continue
        agreed += bool(assert_agreement(schedule))
    assert agreed > RANDOM_LINES / 2


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("0 6 */2 * 1", "1-31/2"),
        ("0 6 1 * */2", "a range in place of"),
        ("0 6 LW * *", "`L` alone"),
        ("0 6 30,L * *", "`L` alone"),
        ("0 6 * * 1,5L", "count every weekday"),
    ],
)
def test_a_line_that_could_not_be_kept_is_refused(line, cure):
    with pytest.raises(ValidationError, match=cure):
        Schedule(cron=line)

"""Lists the times that a schedule names, as Prefect's scheduler does."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from ...schemas.traces.runs import ScheduleRecord

FIRST_MIDNIGHT = datetime(2024, 1, 1)
"""Intervals count from here, a Monday, so that a restart does not move their times."""
_CHANGE_OF_CLOCKS = timedelta(hours=2)


def due_between(
    schedule: ScheduleRecord, start: datetime, end: datetime, most: int
) -> list[datetime]:
    """Returns the times from `start` and before `end`, in order. It stops after `most` of them."""
    zone, early = ZoneInfo(schedule.timezone), start - _CHANGE_OF_CLOCKS
    if schedule.cron:
        times = cron_times(schedule.cron, zone, early)
        # A time that the clocks skip comes late, and so out of order.
        near = itertools.takewhile(lambda due: due < end + _CHANGE_OF_CLOCKS, times)
    else:
        times = _interval_times(timedelta(seconds=schedule.interval_seconds or 0), zone, start)
        near = itertools.takewhile(lambda due: due < end, times)
    return sorted(itertools.islice((due for due in near if start <= due < end), most))


def cron_times(line: str, zone: ZoneInfo, after: datetime) -> Iterator[datetime]:
    """A time that the clocks repeat comes once, and one that they skip comes an hour late."""
    from cronsim import CronSim

    seen = {after}
    for wall_time in CronSim(line, after.astimezone(zone).replace(tzinfo=None)):
        if (due := wall_time.replace(tzinfo=zone, fold=0).astimezone(UTC)) not in seen:
            seen.add(due)
            yield due


def _interval_times(interval: timedelta, zone: ZoneInfo, start: datetime) -> Iterator[datetime]:
    """Begins a little before `start`. Whole days keep to the wall clock, and others do not."""
    first = FIRST_MIDNIGHT.replace(tzinfo=zone)
    steps = itertools.count((start.astimezone(UTC) - first) // interval - 1)
    if interval % timedelta(days=1):
        first = first.astimezone(UTC)
    return ((first + step * interval).astimezone(UTC) for step in steps)

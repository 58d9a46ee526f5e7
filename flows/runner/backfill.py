"""Plans a backfill: one run for each day of a period, or for each time that the schedule names."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from ...schemas.errors import InputError
from ...schemas.settings.pipeline import PipelineFile
from ...stages.store.due_times import due_between
from ...stages.store.layout import Store
from ...stages.store.reader import readable_rows
from ..pipeline.parameters import RUN_DATE, run_date

MOST_RUNS = 10_000
_DAY = timedelta(days=1)


class Turn(NamedTuple):
    """Names one run of a backfill."""

    run_date: str
    due: datetime | None
    """When the schedule wanted it; None for a pipeline without one."""


def turns(file: PipelineFile, first: str, last: str) -> list[Turn]:
    """`first` and `last` are as the user typed them, and both are included."""
    zone = ZoneInfo(file.schedule.timezone) if file.schedule else UTC
    start, end = _span("--from", first, zone)[0], _span("--to", last, zone)[1]
    if end <= start:
        raise InputError(f"--to {last} is before --from {first}. Swap them.")
    if file.schedule:
        times = due_between(file.schedule.record(), start, end, MOST_RUNS + 1)
        found = [Turn(run_date(file, due), due) for due in times]
    else:
        day, days = start.date(), ((end - timedelta.resolution).date() - start.date()).days + 1
        found = [Turn(str(day + n * _DAY), None) for n in range(min(days, MOST_RUNS + 1))]
    if len(found) > MOST_RUNS:
        raise InputError(
            f"From {first} to {last} there are over {MOST_RUNS:,} runs. Take a shorter period."
        )
    if not found:
        raise InputError(
            f"The schedule of {file.name} names no time from {first} to {last}. "
            f"For a day outside it, give --param {RUN_DATE}=DATE."
        )
    return found


def still_missing(wanted: list[Turn], store: Store, pipeline: str) -> list[Turn]:
    """Leaves out each whose latest run completed: that for its time, or with none for its day."""
    if not store.exists():
        return wanted
    rows = readable_rows(
        store,
        ["runs"],
        f"select params['{RUN_DATE}'] as day, scheduled_for as due, status from runs "
        "where pipeline = $1 order by started_at",
        pipeline,
    )
    latest = {key: row["status"] for row in rows for key in (row["due"], row["day"])}
    return [turn for turn in wanted if latest.get(turn.due or turn.run_date) != "completed"]


def _span(flag: str, text: str, zone: tzinfo) -> tuple[datetime, datetime]:
    """Returns when a day or a moment begins, and when it is over."""
    try:
        if len(text) <= len("2031-01-31"):
            start = datetime.combine(date.fromisoformat(text), time(), zone)
            end = start + _DAY
        else:
            start = datetime.fromisoformat(text)
            start = (start if start.tzinfo else start.replace(tzinfo=zone)).astimezone(UTC)
            end = start + timedelta.resolution
        if not 1900 <= start.year < 9000:
            raise ValueError
    except (ValueError, OverflowError):
        raise InputError(
            f"{flag}: `{text}` is no date. Write it as 2031-01-31, or 2031-01-31T06:00."
        ) from None
    return start.astimezone(UTC), end.astimezone(UTC)

"""Reads a cron line, and spells it out so that Prefect's scheduler reads it in the same way.

Prefect has another parser than ours. It takes `6-6` for every hour, and on its way to 30 February
it steps over 1 March. So it gets only lists of numbers, with the late days in a line of their own.
"""

import calendar
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

_WORDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_FORM = 'give minute, hour, day, month and weekday, as in "0 6 * * 1-5"'
_DAYS_IN_EVERY_MONTH = 28
_LEAP_YEAR = 2000


class PlainLine(NamedTuple):
    cron: str
    day_or: bool = False
    """Whether it is enough that either the day or the weekday fits."""


def checked_line(text: str) -> str:
    from cronsim import CronSim, CronSimError

    line = " ".join(_WORDS.get(text, text).split())
    if line.count(" ") != 4:
        raise ValueError(f"`{text}` does not have five fields; {_FORM}")
    try:
        next(CronSim(line, datetime(_LEAP_YEAR, 1, 1)))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f"`{text}`: {str(error).lower() or 'it never fires'}; {_FORM}") from None
    plain_lines(line)
    return line


def plain_lines(line: str) -> list[PlainLine]:
    """Returns lines that together fire when this one does, and never at the same time."""
    from cronsim import CronSim

    read = CronSim(line, datetime(_LEAP_YEAR, 1, 1))
    weekdays = {day % 7 for day in read.weekdays if isinstance(day, int)}
    counted = {day for day in read.weekdays if isinstance(day, tuple)}
    has_days, has_weekdays = not read.days >= set(range(1, 32)), len(weekdays) < 7
    if not read.day_and and not (has_days and has_weekdays):
        has_days = has_weekdays = False  # either will do, and one of them takes every day

    def plain(days: str, weekdays: str, day_or: bool = False) -> PlainLine:
        times = f"{_listed(read.minutes, 60)} {_listed(read.hours, 24)}"
        return PlainLine(f"{times} {days} {_listed(read.months, 12)} {weekdays}", day_or)

    if has_days and has_weekdays and read.day_and:
        raise ValueError(
            f"`{line}`: some crons want both its day and its weekday to fit, and others either. "
            "For either, write a range in place of the `*`, as in `1-31/2`. "
            "For some Mondays of a month, give `*` as the day and `1#1,1#3` as the weekday"
        )
    if has_weekdays and counted:
        if has_days or weekdays:
            raise ValueError(
                f"`{line}`: Prefect cannot mix a weekday such as `1#2` or `5L` with other days. "
                "Give `*` as the day, and count every weekday, or none"
            )
        names = {f"L{day % 7}" if n == CronSim.LAST else f"{day % 7}#{n}" for day, n in counted}
        return [plain("*", ",".join(sorted(names)))]
    on_weekdays = _listed(weekdays, 7) if has_weekdays else "*"
    if not has_days:
        return [plain("*", on_weekdays)]

    longest = max(calendar.monthrange(_LEAP_YEAR, month)[1] for month in read.months)
    early = _listed([day for day in read.days if 0 < day <= _DAYS_IN_EVERY_MONTH])
    late = _listed([day for day in read.days if _DAYS_IN_EVERY_MONTH < day <= longest])
    if CronSim.LAST_WEEKDAY in read.days or (CronSim.LAST in read.days and late):
        raise ValueError(
            f"`{line}`: Prefect cannot keep to `LW`, nor to `L` beside a day after the 28th. "
            "Give `L` alone for a month's last day, or `5L` as the weekday for its last Friday"
        )
    if CronSim.LAST in read.days:  # it may be the 28th, so it shares a line with that
        early = ",".join(filter(None, [early, "L"]))
    lines = []
    if early or has_weekdays:
        lines.append(plain(early or "*", on_weekdays, day_or=bool(early) and has_weekdays))
    if late:
        lines.append(plain(late, _listed(set(range(7)) - weekdays) if has_weekdays else "*"))
    return lines


def _listed(numbers: Collection[int], of_all: int | None = None) -> str:
    return "*" if len(numbers) == of_all else ",".join(map(str, sorted(numbers)))

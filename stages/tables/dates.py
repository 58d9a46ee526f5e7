"""Reads dates and timestamps as people write them, and never guesses if the day comes first."""

import contextlib
import re
from datetime import date, datetime, timedelta

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.blanks import day_number
from .cells import all_match, as_numerals, first_index, matches, pc
from .intake import setting
from .text_column import TextColumn
from .times import split_times

ORDERS = ("day-first", "month-first")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_ISO_TIME = r"^\d{4}-\d\d-\d\d([T ]([01]\d|2[0-3]):\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?$"
_YEAR_FIRST = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
_YEAR_LAST = r"(\d\d?)([-/]|\. ?)(\d\d?)(?:[-/]|\. ?)(\d{4})"
_DAY_AND_NAME = r"(\d\d?)(?:st|nd|rd|th|\.)?[- ]([A-Za-z]{3,9})[.,]?[- ](\d{4})"
_NAME_AND_DAY = r"([A-Za-z]{3,9})\.? (\d\d?)(?:st|nd|rd|th)?,? (\d{4})"
_SHORT_YEAR = r"\d\d?(/\d\d?/|-[A-Za-z]{3}-)\d\d|\d\d\.\d\d\.\d\d"
_SHAPE = rf"^\s*({_YEAR_FIRST}|{_YEAR_LAST}|{_DAY_AND_NAME}|{_NAME_AND_DAY}|{_SHORT_YEAR})\s*$"
_SERIAL_ZERO, _FIRST_SERIAL = date(1899, 12, 30), 61

Readings = tuple[date | None, date | None]
"""With the day first, and with the month first."""


def as_moments(
    column: TextColumn, texts: pa.Array, order: str | None, kind: str | None
) -> pa.Array:
    """For a column that is declared to hold them. With no `kind`, its cells say of which."""
    moments, odd = _moments(column, as_numerals(texts), order, declared=True)
    if odd is not None:
        raise InputError(f"{column.cell(odd)} is not a {kind or 'date'}. {_cure(order)}")
    if pa.types.is_date(moments.type):
        return moments.cast(pa.timestamp("us")) if kind == "timestamp" else moments
    if kind != "date":
        return moments
    in_utc = moments.cast(pa.timestamp("us"))
    dates = in_utc.cast(pa.date32(), safe=False)
    column.refuse_any(
        pc.not_equal(dates.cast(in_utc.type), in_utc),
        "is not a date, since it has a time of day. Give the column `type: timestamp`.",
    )
    return dates


def moments_if_all(column: TextColumn, texts: pa.Array, order: str | None) -> pa.Array | None:
    """For a column of a file with no types. Returns None unless all of it is moments."""
    first = split_times(as_numerals(texts[:64]).drop_null()).days
    if _is_pattern(order):
        shaped = sum(_read(text, order, False)[0] is not None for text in first.to_pylist())
    else:
        shaped = pc.sum(matches(first, _SHAPE), min_count=0).as_py()
    if not shaped or 2 * shaped < len(first):
        return None
    filled = as_numerals(texts)
    moments, odd = _moments(column, filled, order, declared=False)
    if odd is None:
        column.decide("missing", "blank", texts, pc.if_else(filled.is_valid(), texts, None))
        return moments
    # As text, ISO dates among words still sort and match as dates do.
    numbered = pc.unique(texts.filter(matches(texts, r"\d"))).to_pylist()
    if any(day_number(text) is None for text in numbered):
        column.warnings.append(
            f"{column.cell(odd)} is not a date that can be read, so the column stays as it is "
            f"written. {_cure(order)} For text, set `type: text`."
        )
    return None


def moments_if_iso(column: TextColumn, texts: pa.Array) -> pa.Array | None:
    """For text in a source with types of its own, since SQLite and JSON have none for dates."""
    if texts.null_count == len(texts) or not all_match(texts, _ISO_TIME):
        return None
    moments, odd = _moments(column, texts, None, declared=False)
    return moments if odd is None else None


def _moments(
    column: TextColumn, texts: pa.Array, order: str | None, declared: bool
) -> tuple[pa.Array, int | None]:
    """Returns dates, or timestamps if a cell has a time; or the position of a cell that is none."""
    if not _is_pattern(order) and all_match(texts, _ISO_TIME):
        for kind in (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC")):
            # Arrow takes the year 0. A failure here is named by the slower way.
            with contextlib.suppress(pa.ArrowInvalid):
                texts[:64].cast(kind)
                if first_index(pc.starts_with(texts, "0000")) is None:
                    return texts.cast(kind), None
    times = split_times(texts)
    dates, odd = _dates(column, times.days, order, declared)
    if odd is not None or not times.has_time:
        return dates, odd
    midnights = dates.cast(pa.timestamp("us")).cast(pa.int64())
    kind = pa.timestamp("us", "UTC" if times.has_zone else None)
    return pc.add(midnights, times.microseconds).cast(kind), times.odd


def _is_pattern(order: str | None) -> bool:
    return order is not None and "%" in order


def _cure(order: str | None) -> str:
    spelling = f"`dates: {order}`" if order else "2031-01-31 or 2031-01-31 08:30"
    choices = '`dates:` to `day-first`, `month-first`, `serial` or a pattern such as "%d/%m/%y"'
    return f"Write it to fit {spelling}, or {setting(choices)}; `missing:` there lists blanks."


def _dates(
    column: TextColumn, texts: pa.Array, order: str | None, declared: bool
) -> tuple[pa.Array, int | None]:
    """The dates, or the position of a cell that is none."""
    distinct = pc.unique(texts).drop_null()
    readings: list[Readings] = []
    sides = [ORDERS.index(order)] if order in ORDERS else [0, 1]
    for text in distinct.to_pylist():
        readings.append(found := _read(text, order, declared))
        if not (sides := [side for side in sides if found[side]]):
            return texts, pc.index(texts, text).as_py()
    differing = [n for n, (by_day, by_month) in enumerate(readings) if by_day != by_month]
    if len(sides) == 2 and differing:
        by_day, by_month = readings[differing[0]]
        cure = "`dates: day-first` or `dates: month-first`"
        raise InputError(
            f"{column.cell(pc.index(texts, distinct[differing[0]]).as_py())} could be {by_day} "
            f"or {by_month}. Write it so, or {setting(cure)}."
        )
    dates = pa.array([found[sides[0]] for found in readings], pa.date32())
    dates = dates.take(pc.index_in(texts, distinct))
    how = order or (ORDERS[sides[0]] if differing else "unambiguous")
    column.decide("dates", how, texts, dates, order is not None)
    return dates, None


def _read(text: str, order: str | None, declared: bool) -> Readings:
    if order is not None and _is_pattern(order):
        try:
            moment = datetime.strptime(text, order)
        except ValueError:
            return None, None
        return moment.date(), moment.date()
    if found := re.fullmatch(_YEAR_LAST, text):
        day_first = _date(found[4], found[3], found[1])
        # No country writes the month first with full stops.
        is_dotted = found[2][0] == "." and order != "month-first"
        return day_first, day_first if is_dotted else _date(found[4], found[1], found[3])
    only = None
    if found := re.fullmatch(_YEAR_FIRST, text):
        only = _date(*found.groups())
    elif found := re.fullmatch(_DAY_AND_NAME, text):
        only = _date(found[3], _MONTHS.get(found[2].lower(), 0), found[1])
    elif found := re.fullmatch(_NAME_AND_DAY, text):
        only = _date(found[3], _MONTHS.get(found[1].lower(), 0), found[2])
    elif declared and (found := re.fullmatch(r"(\d{4})(\d\d)(\d\d)", text)):
        only = _date(*found.groups())
    elif order == "serial" and (found := re.fullmatch(r"(\d{2,6})(\.0+)?", text)):
        only = _SERIAL_ZERO + timedelta(int(found[1])) if int(found[1]) >= _FIRST_SERIAL else None
    return only, only


def _date(*parts: str | int) -> date | None:
    year, month, day = map(int, parts)
    try:
        return date(year, month, day)
    except ValueError:
        return None

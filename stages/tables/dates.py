"""Reads dates as people write them, and refuses to guess between day first and month first."""

import re
from datetime import date, datetime, timedelta

import pyarrow as pa

from ...schemas.errors import InputError
from .cells import all_match, as_numerals, matches, pc
from .intake import setting
from .text_column import TextColumn

ORDERS = ("day-first", "month-first")

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for length in (3, 4, len(name))
}
_ISO = r"^\d{4}-\d\d-\d\d$"
_YEAR_FIRST = r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)"
_YEAR_LAST = r"(\d\d?)([-/]|\. ?)(\d\d?)(?:[-/]|\. ?)(\d{4})"
_DAY_AND_NAME = r"(\d\d?)(?:st|nd|rd|th|\.)?[- ]([A-Za-z]{3,9})[.,]?[- ](\d{4})"
_NAME_AND_DAY = r"([A-Za-z]{3,9})\.? (\d\d?)(?:st|nd|rd|th)?,? (\d{4})"
_SHORT_YEAR = r"\d\d?(/\d\d?/|-[A-Za-z]{3}-)\d\d|\d\d\.\d\d\.\d\d"
_SHAPE = rf"^\s*({_YEAR_FIRST}|{_YEAR_LAST}|{_DAY_AND_NAME}|{_NAME_AND_DAY}|{_SHORT_YEAR})\s*$"
_MIDNIGHT = re.compile(r"[T ](?:0?0:00(?::00(?:\.0+)?)?(?:Z|\+00(?::?00)?)?|12:00(?::00)? AM)$")
_SERIAL_ZERO, _FIRST_SERIAL = date(1899, 12, 30), 61

Readings = tuple[date | None, date | None]
"""With the day first, and with the month first."""


def as_dates(column: TextColumn, texts: pa.Array, order: str | None) -> pa.Array:
    """For a column that is declared to hold dates."""
    texts = as_numerals(texts)
    if not _is_pattern(order) and all_match(texts, _ISO):
        try:
            return texts.cast(pa.date32())
        except pa.ArrowInvalid:
            pass  # the slower way names the cell
    dates, odd = _convert(column, texts, order, declared=True)
    if odd is not None:
        raise InputError(f"{column.cell(odd)} is not a date. {_cure(order)}")
    return dates


def as_iso_text(column: TextColumn, texts: pa.Array, order: str | None) -> pa.Array | None:
    """For any other column: all of it as 2031-01-31, if all of it is dates in another spelling."""
    first = texts[:64].drop_null()
    if _is_pattern(order):
        shaped = sum(_read(text.strip(), order, False)[0] is not None for text in first.to_pylist())
    else:
        shaped = pc.sum(matches(first, _SHAPE), min_count=0).as_py()
    if (
        not shaped
        or 2 * shaped < len(first)
        or all_match(texts.filter(matches(texts, r"\d")), _ISO)
    ):
        return None
    dates, odd = _convert(column, pc.utf8_trim_whitespace(texts), order, declared=False)
    if odd is None:
        return dates.cast(pa.string())
    column.warnings.append(
        f"{column.cell(odd)} is not a date that can be read, so the column stays as it is "
        f"written. {_cure(order)} For text, set `type: text`."
    )
    return None


def _is_pattern(order: str | None) -> bool:
    return order is not None and "%" in order


def _cure(order: str | None) -> str:
    spelling = f"`dates: {order}`" if order else "2031-01-31"
    choices = '`dates:` to `day-first`, `month-first`, `serial` or a pattern such as "%d/%m/%y"'
    return f"Write it to fit {spelling}, or {setting(choices)}; `missing:` there lists blanks."


def _convert(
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
    if declared:
        text = _MIDNIGHT.sub("", text)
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

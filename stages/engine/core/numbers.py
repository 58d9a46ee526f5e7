"""Defines exact numbers, dates and ranges, and how they are spelt.

A number is an integer, or a fraction that is not whole. A date is a string such as "2026-01-31",
and a timestamp one such as "2026-01-31 08:30:00". Each moment has one spelling, with none for
midnight, so that text order is time order. In arithmetic a moment is its days since 1970-01-01.
"""

import re
from datetime import datetime, timedelta
from fractions import Fraction
from typing import Literal, NamedTuple

Number = int | Fraction
Kind = Literal["integer", "decimal", "date", "timestamp", "text"]

PLACES = 12
"""How many decimal places are written of a number that has no last one."""
MICROSECONDS_A_DAY = 86_400_000_000

_EPOCH = datetime(1970, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?: (?!00:00:00$)\d\d:\d\d:\d\d(?:\.\d{0,5}[1-9])?)?", re.A)


class Range(NamedTuple):
    """The numbers between two ends. An end of None is open, and a strict end is left out."""

    low: Number | None = None
    high: Number | None = None
    is_low_strict: bool = False
    is_high_strict: bool = False


def simplest(number: Number) -> Number:
    """Returns a whole fraction as an integer, so that each number has one form."""
    return number.numerator if number.denominator == 1 else number


def places_of(number: Number) -> int | None:
    """Returns how many decimal places a number has, or None if they never end."""
    rest, fives = number.denominator, 0
    twos = (rest & -rest).bit_length() - 1
    rest >>= twos
    while rest % 5 == 0:
        rest, fives = rest // 5, fives + 1
    return max(twos, fives) if rest == 1 else None


def decimal_text(number: Number) -> str:
    """Spells a number with all its places, or rounded to `PLACES` if they never end."""
    places = PLACES if (own := places_of(number)) is None else own
    scaled = round(number * 10**places)
    whole, part = divmod(abs(scaled), 10**places)
    return f"{'-' * (scaled < 0)}{whole}" + (f".{part:0{places}}" if places else "")


def days_of(text: str) -> Number | None:
    """Returns the days since 1970-01-01, or None if the text is not a moment's own spelling."""
    try:
        moment = datetime.fromisoformat(text) if _MOMENT.fullmatch(text) else None
    except ValueError:
        return None
    return moment and simplest(Fraction((moment - _EPOCH) // _MICROSECOND, MICROSECONDS_A_DAY))


def moment_text(days: Number) -> str:
    """The inverse of `days_of`. Raises OverflowError between microseconds, or past year 9999."""
    microseconds = days * MICROSECONDS_A_DAY
    if microseconds.denominator != 1:
        raise OverflowError
    moment = _EPOCH + _MICROSECOND * int(microseconds)
    text = moment.isoformat(" ")
    return text.rstrip("0") if moment.microsecond else text.removesuffix(" 00:00:00")

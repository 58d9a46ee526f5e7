"""Does exact arithmetic on numbers and dates. It repeats the engine's on purpose."""

import bisect
import functools
import math
import operator
import re
from datetime import datetime, timedelta
from fractions import Fraction

from .limits import CannotCheckError

Number = int | Fraction

QUOTIENT, POWER = "/.", "**."
"""The exact `/` and `**`, as `typed_sources` writes them."""
PLACES = 12

_BITWISE = {"&": operator.and_, "?": operator.or_, "^": operator.xor, "~": operator.invert}
_MOST_POWER_BITS = 100_000
_EPOCH, _TICK, _TICKS_A_DAY = datetime(1970, 1, 1), timedelta(microseconds=1), 86_400 * 10**6
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d(\.\d{1,6})?)?", re.ASCII)


class UndefinedError(Exception):
    """An operation has no value, which drops the rule's instance."""


def calculate(sign: str, *numbers: Number) -> Number | None:
    """Returns the result, or None if it is irrational or too long to write out."""
    try:
        result = _calculate(sign, numbers)
    except ZeroDivisionError:
        raise UndefinedError from None
    return result if result is None or result.denominator != 1 else result.numerator


def _calculate(sign: str, numbers: tuple[Number, ...]) -> Number | None:
    first, last = numbers[0], numbers[-1]
    match sign:
        case "+":
            return sum(numbers)
        case "-":
            return first - last if len(numbers) == 2 else -first
        case "*":
            return first * last
        case "/":
            return math.trunc(Fraction(first, last))
        case "/.":
            return Fraction(first, last)
        case "\\":
            return first - last * math.trunc(Fraction(first, last))
        case "|":
            return abs(first)
        case "@min" | "@max":
            return min(numbers) if sign == "@min" else max(numbers)
        case "**" if last < 0 and first and first.denominator == last.denominator == 1:
            return 0  # as in clingo
        case "**" | "**.":
            return _power(first, last)
        case "@sqrt":
            return _power(first, Fraction(1, 2))
        case "@round" if last.denominator == 1:
            return rounded(first, int(last))
        case "@ln" if first > 0:
            return 0 if first == 1 else None
        case "@exp":
            return None if first else 1
        case _ if sign in _BITWISE and first.denominator == last.denominator == 1:
            return _BITWISE[sign](*map(int, numbers))
    raise UndefinedError


def rounded(number: Number, places: int) -> Fraction:
    """A half goes away from zero."""
    if abs(places) > _MOST_POWER_BITS:
        raise CannotCheckError(f"a number is rounded to {places:,} places")
    unit = Fraction(10) ** -places
    return unit * math.trunc(number / unit + Fraction(1 if number > 0 else -1, 2))


def _power(base: Number, exponent: Number) -> Number | None:
    degree = exponent.denominator
    if base < 0 and degree > 1:
        raise UndefinedError
    top, bottom = _root(base.numerator, degree), _root(base.denominator, degree)
    if top is None or bottom is None:
        return None
    if (max(abs(top), bottom).bit_length() - 1) * abs(exponent.numerator) > _MOST_POWER_BITS:
        return None
    return Fraction(top, bottom) ** exponent.numerator


def _root(whole: int, degree: int) -> int | None:
    if degree == 1 or whole < 2:
        return whole
    if degree >= whole.bit_length():
        return None
    root = 0
    for bit in reversed(range(whole.bit_length() // degree + 1)):
        if (root | 1 << bit) ** degree <= whole:
            root |= 1 << bit
    return root if root**degree == whole else None


def written(number: Number) -> str:
    """Spells a number with all its places, or with twelve if they never end."""
    bottom = number.denominator
    tried = range(bottom.bit_length() + 1)
    places = bisect.bisect_left(tried, True, key=lambda n: not pow(10, n, bottom))
    if places not in tried:
        return written(rounded(number, PLACES))
    digits = str(abs(number * 10**places)).zfill(places + 1)
    return "-" * (number < 0) + (f"{digits[:-places]}.{digits[-places:]}" if places else digits)


@functools.lru_cache(maxsize=2**16)
def days_in(text: str) -> Number | None:
    """Returns the days since 1970-01-01, or None unless the text is a moment as it is spelt."""
    try:
        moment = datetime.fromisoformat(text) if _MOMENT.fullmatch(text) else None
    except ValueError:
        return None
    if moment is None or moment_written(moment) != text:
        return None
    return calculate(QUOTIENT, (moment - _EPOCH) // _TICK, _TICKS_A_DAY)


def moment_at(days: Number) -> str:
    if (ticks := days * _TICKS_A_DAY).denominator != 1:
        raise UndefinedError
    try:
        return moment_written(_EPOCH + _TICK * int(ticks))
    except OverflowError:
        raise UndefinedError from None


def moment_written(moment: datetime) -> str:
    """Leaves out the zeros at the end of a fraction of a second, and midnight."""
    text = moment.isoformat(" ", "microseconds")
    return text.rstrip("0").removesuffix(".").removesuffix(" 00:00:00")

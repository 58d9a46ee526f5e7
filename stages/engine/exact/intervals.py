"""Interval arithmetic on whole columns of floats, rounded outward so that it is always sound.

It settles nearly every comparison quickly. What it leaves open is worked out exactly elsewhere.
A test is an interval too: its low end is 1 where it surely holds, and its high end where it may.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.formulas import AND, RELATIONS
from ..core.numbers import Number
from ..language.arithmetic import BITWISE, EXACT_POWER, EXACT_QUOTIENT

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]

JUMPING = ("/", "\\", "**", "@round", *BITWISE)
"""The operations whose values may jump between two points that both define them."""
EXACT_FLOATS = 2.0**53
"""Every integer below this is a float."""
# NumPy's exp, log and power are good to a few units in the last place. This allows thousands.
_LIBRARY_ERROR = 2.0**-40
_LARGEST = np.finfo(np.float64).max


class Intervals(NamedTuple):
    """For each row, two floats between which its value lies wherever it has one."""

    low: Floats
    high: Floats
    may_fail: Mask
    """Whether the value may be undefined. Where it always is, both ends are NaN."""

    @classmethod
    def around(cls, nearest: Floats, is_exact: Any) -> "Intervals":
        """Of numbers that were rounded to the nearest float."""
        return cls(_down(nearest, is_exact), _up(nearest, is_exact), np.zeros(len(nearest), bool))

    def only(self, chosen: Any) -> "Intervals":
        return Intervals(self.low[chosen], self.high[chosen], self.may_fail[chosen])


def outward(number: Number | None, way: int) -> float:
    """Returns a float that is not above a number, if `way` is -1, or else not below it."""
    if number is None:
        return way * math.inf
    return near if (near := nearest(number)) == number else math.nextafter(near, way * math.inf)


def nearest(number: Number) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def apply(sign: str, *operands: Intervals) -> Intervals:
    """Returns the intervals of an operation or a test, by its sign in a `Formula`.

    One object given twice stands for one value, so that `x = x` holds and `x * x` is not negative.
    """
    first, last = operands[0], operands[-1]
    may_fail = first.may_fail | last.may_fail
    with np.errstate(all="ignore"):
        if sign == AND:
            return Intervals(first.low * last.low, first.high * last.high, may_fail)
        if sign in RELATIONS:
            surely, maybe = _compare(sign, first, last)
            low, high = (surely & ~may_fail).astype(float), maybe.astype(float)
            return Intervals(low, high, np.zeros_like(may_fail))
        low, high, fails, always_fails = _operate(sign, operands)
    always_fails = always_fails | np.isnan(first.low) | np.isnan(last.low)
    # A float that overflowed is only known to be large, and infinity less itself is anything.
    low = np.where(always_fails, np.nan, np.minimum(np.fmax(low, -np.inf), _LARGEST))
    high = np.where(always_fails, np.nan, np.maximum(np.fmin(high, np.inf), -_LARGEST))
    return Intervals(low, high, may_fail | fails | always_fails)


def _compare(sign: str, left: Intervals, right: Intervals) -> tuple[Mask, Mask]:
    """Where it holds of all their values, and of some. Nothing holds of NaN."""
    if left is right:
        holds = ~np.isnan(left.low) & (sign in ("<=", "="))
        return holds, holds
    if sign == "<":
        return left.high < right.low, left.low < right.high
    if sign == "<=":
        return left.high <= right.low, left.low <= right.high
    are_same = (left.low == right.high) & (left.high == right.low)
    if sign == "=":
        return are_same, (left.low <= right.high) & (right.low <= left.high)
    are_apart = (left.high < right.low) | (right.high < left.low)
    return are_apart, (left.low < right.high) | (right.low < left.high)


def _operate(sign: str, operands: tuple[Intervals, ...]) -> tuple[Floats, Floats, Any, Any]:
    """Returns both ends, where the operation may be undefined, and where it always is."""
    left, right = operands[0], operands[-1]
    match sign:
        case "-" if len(operands) == 1:
            return -left.high, -left.low, False, False
        case "|":
            least = np.maximum(np.maximum(left.low, -left.high), 0)
            return least, np.maximum(-left.low, left.high), False, False
        case "+":
            return _sum(left.low, right.low, -1), _sum(left.high, right.high, 1), False, False
        case "-":
            return _sum(left.low, -right.high, -1), _sum(left.high, -right.low, 1), False, False
        case "*":
            left, right = (apply("|", left),) * 2 if left is right else (left, right)
            return *_corners(_product, left, right), False, False
        case "/." | "/":
            low, high, may_fail, always_fails = _quotient(left, right)
            low, high = (np.trunc(low), np.trunc(high)) if sign == "/" else (low, high)
            return low, high, may_fail, always_fails
        case "\\":
            low, high, *faults = apply("-", left, apply("*", right, apply("/", left, right)))
            size = np.maximum(-right.low, right.high)
            low = np.fmax(low, np.maximum(-size, np.minimum(left.low, 0)))
            high = np.fmin(high, np.minimum(size, np.maximum(left.high, 0)))
            return low, high, faults[0], (right.low == 0) & (right.high == 0)
        case "@min" | "@max":
            pick = np.minimum if sign == "@min" else np.maximum
            return pick(left.low, right.low), pick(left.high, right.high), False, False
        case "@round":
            return _rounded(left, right)
        case "@sqrt":
            low, high = np.sqrt(np.maximum(left.low, 0)), np.sqrt(left.high)
            return _down(low, low == 0), _up(high, high == 0), left.low < 0, left.high < 0
        case "@ln":
            ends = _loosened(np.log(np.maximum(left.low, 0)), np.log(left.high))
            return *ends, left.low <= 0, left.high <= 0
        case "@exp":
            low, high = _loosened(np.exp(left.low), np.exp(left.high))
            return np.maximum(low, 0), high, False, False
        case "**" | "**.":
            return _power(left, right, is_exact=sign == EXACT_POWER)
    assert sign in BITWISE
    return np.full_like(left.low, -np.inf), np.full_like(left.low, np.inf), True, False


def _down(values: Floats, is_exact: Any) -> Floats:
    return np.where(is_exact, values, np.nextafter(values, -np.inf))


def _up(values: Floats, is_exact: Any) -> Floats:
    return np.where(is_exact, values, np.nextafter(values, np.inf))


def _loosened(low: Floats, high: Floats) -> tuple[Floats, Floats]:
    low, high = np.minimum(low, _LARGEST), np.maximum(high, -_LARGEST)
    low, high = low - np.abs(low) * _LIBRARY_ERROR, high + np.abs(high) * _LIBRARY_ERROR
    return low - 1e-300, high + 1e-300


def _is_whole(values: Floats) -> Mask:
    return (values == np.rint(values)) & (np.abs(values) < EXACT_FLOATS)


def _sum(left: Floats, right: Floats, direction: int) -> Floats:
    """Knuth's two-sum gives the rounding error, so an exact sum is not widened."""
    total = left + right
    part = total - left
    error = (left - (total - part)) + (right - part)
    return np.where(error * direction > 0, np.nextafter(total, direction * np.inf), total)


def _product(left: Floats, right: Floats) -> tuple[Floats, Mask]:
    is_zero = (left == 0) | (right == 0)
    product = np.where(is_zero, 0.0, left * right)
    return product, is_zero | (_is_whole(left) & _is_whole(right) & _is_whole(product))


def _ratio(left: Floats, right: Floats) -> tuple[Floats, Mask]:
    is_zero = (left == 0) | np.isinf(right)
    ratio = np.where(is_zero, 0.0, left / right)
    return ratio, is_zero | (_is_whole(left) & _is_whole(right) & (np.fmod(left, right) == 0))


def _corners(
    operation: Callable[[Floats, Floats], tuple[Floats, Mask]], left: Intervals, right: Intervals
) -> tuple[Floats, Floats]:
    results = [operation(one, other) for one in _ends(left) for other in _ends(right)]
    lows, highs = ([way(*result) for result in results] for way in (_down, _up))
    return np.minimum.reduce(lows), np.maximum.reduce(highs)


def _ends(operand: Intervals) -> list[Floats]:
    return [operand.low] if np.array_equal(operand.low, operand.high) else list(operand[:2])


def _quotient(left: Intervals, right: Intervals) -> tuple[Floats, Floats, Mask, Mask]:
    # A divisor that ends at zero comes near it from one side, which the sign of that zero says.
    low, high = (
        np.where(right.low == 0, 0.0, right.low),
        np.where(right.high == 0, -0.0, right.high),
    )
    least, greatest = _corners(_ratio, left, Intervals(low, high, right.may_fail))
    is_anything = (low < 0) & (high > 0) & ((left.low != 0) | (left.high != 0))
    least, greatest = np.where(is_anything, -np.inf, least), np.where(is_anything, np.inf, greatest)
    return least, greatest, (low <= 0) & (high >= 0), (low == 0) & (high == 0)


def _rounded(left: Intervals, places: Intervals) -> tuple[Floats, Floats, Any, Any]:
    is_plain = (places.low == places.high) & _is_whole(places.low) & (np.abs(places.low) < 200)
    power = 10.0**places.low
    is_exact = (places.low >= 0) & (places.low < 16)
    low, high = (np.where(is_exact, np.rint(power), end) for end in _loosened(power, power))
    scale = Intervals(low, high, ~is_plain)
    low, high, _ = apply("*", left, scale)
    low, high = np.ceil(_sum(low, -0.5, -1)), np.floor(_sum(high, 0.5, 1))  # pyright: ignore
    low, high, _ = apply(EXACT_QUOTIENT, Intervals(low, high, left.may_fail), scale)
    return np.where(is_plain, low, -np.inf), np.where(is_plain, high, np.inf), ~is_plain, False


def _power(base: Intervals, exponent: Intervals, is_exact: bool) -> tuple[Floats, Floats, Any, Any]:
    is_fixed = (exponent.low == exponent.high) & _is_whole(exponent.low)
    has_no_whole = np.ceil(exponent.low) > exponent.high
    # For sizes, the power rises or falls with each operand, so its extremes are at the corners.
    sizes = apply("|", base)
    least = np.where(has_no_whole, np.maximum(base.low, 0), sizes.low)
    greatest = np.where(has_no_whole, base.high, sizes.high)
    corners = [np.power(size, end) for size in (least, greatest) for end in _ends(exponent)]
    low, high = _loosened(np.minimum.reduce(corners), np.maximum.reduce(corners))
    low = np.maximum(low, 0)
    if not is_exact:  # between integers, a negative exponent gives 0
        low = np.where(exponent.low < 0, 0, low)
    may_be_negative = (base.low < 0) & ~has_no_whole & ~(is_fixed & (exponent.low % 2 == 0))
    is_negative = may_be_negative & is_fixed & (base.high < 0)
    low, high = np.where(may_be_negative, -high, low), np.where(is_negative, -low, high)
    may_fail = ((base.low < 0) & ~is_fixed) | ((sizes.low == 0) & (exponent.low < 0))
    always_fails = ((base.high < 0) & has_no_whole) | ((sizes.high == 0) & (exponent.high < 0))
    return low, high, may_fail, always_fails

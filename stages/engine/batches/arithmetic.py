"""Computes exactly with columns of fractions: in 64 bits where those suffice, else in Python's."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.numbers import MICROSECONDS_A_DAY, Number

Whole = NDArray[Any]
"""An array of 64-bit integers, or of Python's own."""


class Fractions(NamedTuple):
    """A column of numbers, which need not be in lowest terms. A moment is its days since 1970."""

    top: Whole
    bottom: Whole | int = 1
    """It is positive, and often the same for all rows."""
    is_moment: bool = False

    @classmethod
    def of(cls, numbers: Sequence[Number], is_moment: bool = False) -> "Fractions":
        bottom = math.lcm(*(number.denominator for number in numbers))
        tops = np.array([int(number * bottom) for number in numbers], object)
        return cls(narrowed(tops), bottom, is_moment)

    @classmethod
    def repeating(cls, number: Number, count: int) -> "Fractions":
        top = narrowed(np.array([number.numerator], object))
        return cls(np.repeat(top, count), number.denominator)

    def take(self, rows: NDArray[Any]) -> "Fractions":
        """`rows` are positions, or a mask."""
        bottom = self.bottom if isinstance(self.bottom, int) else self.bottom[rows]
        return Fractions(self.top[rows], bottom, self.is_moment)


def size_of(numbers: Whole | int) -> int:
    """Returns the greatest absolute value."""
    if isinstance(numbers, int):
        return abs(numbers)
    return max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))


def narrowed(numbers: Whole) -> Whole:
    """Returns them in 64 bits if they fit."""
    if numbers.dtype != object:
        return numbers
    fits = numbers.min(initial=0) >= -(2**63) and numbers.max(initial=0) < 2**63
    return numbers.astype(np.int64) if fits else numbers


def with_room(size: int, *operands: Whole | int) -> list[Any]:
    """Returns the operands in a type that holds them, and any result up to this size."""
    if max(size, *(abs(own) for own in operands if isinstance(own, int)), 0) < 2**63:
        return list(operands)
    return [own if isinstance(own, int) else own.astype(object) for own in operands]


def times(first: Whole | int, second: Whole | int) -> Any:
    if isinstance(second, int) and second == 1:
        return first
    first, second = with_room(size_of(first) * size_of(second), first, second)
    return first * second


def nearest(top: Whole, bottom: Whole | int) -> Whole:
    """Divides, and rounds a half away from zero."""
    top, bottom = with_room(2 * (size_of(top) + size_of(bottom)), top, bottom)
    sizes = (2 * np.abs(top) + bottom) // (2 * bottom)
    return narrowed(np.where(top < 0, -sizes, sizes))


def in_lowest_terms(numbers: Fractions) -> tuple[Whole, Whole]:
    top, bottom = with_room(size_of(numbers.top), numbers.top, numbers.bottom)
    common = np.gcd(top, bottom)
    return narrowed(top // common), narrowed(bottom // common)


def _over_one_bottom(first: Fractions, second: Fractions) -> tuple[Whole, Whole, Whole | int]:
    if isinstance(first.bottom, int) and isinstance(second.bottom, int):
        bottom = math.lcm(first.bottom, second.bottom)
        left, right = bottom // first.bottom, bottom // second.bottom
    else:
        bottom, left, right = times(first.bottom, second.bottom), second.bottom, first.bottom
    return times(first.top, left), times(second.top, right), bottom


def added(first: Fractions, second: Fractions) -> Fractions:
    left, right, bottom = _over_one_bottom(first, second)
    left, right = with_room(size_of(left) + size_of(right), left, right)
    return Fractions(left + right, bottom)


def multiplied(first: Fractions, second: Fractions) -> Fractions:
    return Fractions(times(first.top, second.top), times(first.bottom, second.bottom))


def divided(first: Fractions, second: Fractions) -> Fractions:
    """Where `second` is zero, the result is zero."""
    top = times(times(first.top, second.bottom), np.sign(second.top))
    return Fractions(top, times(np.maximum(absolute(second).top, 1), first.bottom))


def absolute(numbers: Fractions) -> Fractions:
    return Fractions(np.abs(*with_room(size_of(numbers.top), numbers.top)), numbers.bottom)


def truncated(numbers: Fractions) -> Fractions:
    """Rounds towards zero."""
    top, bottom = with_room(0, absolute(numbers).top, numbers.bottom)
    return Fractions(narrowed(top // bottom * np.sign(numbers.top)))


def extreme(first: Fractions, second: Fractions, is_least: bool) -> Fractions:
    left, right, bottom = _over_one_bottom(first, second)
    return Fractions((np.minimum if is_least else np.maximum)(left, right), bottom)


def microseconds(days: Fractions) -> NDArray[np.int64]:
    """Takes moments of whole microseconds, within the calendar."""
    if isinstance(days.bottom, int) and not MICROSECONDS_A_DAY % days.bottom:
        return np.array(times(days.top, MICROSECONDS_A_DAY // days.bottom), np.int64)
    top, bottom = with_room(0, times(days.top, MICROSECONDS_A_DAY), days.bottom)
    return (top // bottom).astype(np.int64)

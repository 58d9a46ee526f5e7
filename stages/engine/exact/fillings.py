"""Tries fillings of a few blanks exactly, and looks near one for others."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ..core.formulas import Blank, Formula, Quantity, parts_of
from ..core.numbers import PLACES, Number, Range, simplest
from ..language.enclosures import UnsettledError
from ..language.values import all_filled
from . import intervals
from .intervals import Intervals, outward
from .lemmas import magnitude

Filling = dict[Blank, Number]
Pattern = tuple[bool, ...]

_MOST_ROUNDED = 40


def is_within(number: Number, range_: Range) -> bool:
    low, high, is_low_strict, is_high_strict = range_
    is_above = low is None or (low < number if is_low_strict else low <= number)
    return is_above and (high is None or (number < high if is_high_strict else number <= high))


def may_hold(blank: Blank, number: Number) -> bool:
    return is_within(number, blank.range) and (number.denominator == 1 or not blank.is_whole)


def pattern_at(tests: Sequence[Formula], filling: Filling) -> Pattern | None:
    """Returns which tests hold, or None if enclosures cannot tell."""
    with contextlib.suppress(UnsettledError):
        return tuple(truth is True for truth in all_filled(tests, filling))
    if not filling:
        return None
    # Floats can say that a power is larger than any number, where fractions cannot hold it.
    points = {blank: intervals_between([value], [value]) for blank, value in filling.items()}
    found = intervals_over(tests, points)
    ends = [
        (found[test].low[0], found[test].high[0]) if test in found else (test, test)
        for test in tests
    ]
    return tuple(bool(low) for low, _ in ends) if all(low == high for low, high in ends) else None


def corners(filling: Filling, most: int) -> Iterator[Filling]:
    """Yields fillings with blanks moved to their closed ends: all low, all high, mixed."""
    ends = [
        [end if end is not None and may_hold(blank, end) else value for end in blank.range[:2]]
        for blank, value in filling.items()
    ]
    mixed = itertools.islice(itertools.product(*map(dict.fromkeys, ends)), most)
    for corner in list(dict.fromkeys([*zip(*ends, strict=True), *mixed]))[:most]:
        yield dict(zip(filling, corner, strict=True))


def neighbours(filling: Filling, digits: int) -> Iterator[tuple[Blank, Filling]]:
    """Yields fillings that differ in one blank, and there only after about so many digits."""
    for blank, value in filling.items():
        step = Fraction(10) ** (magnitude(value) - digits)
        step = max(step, 1) if blank.is_whole else step
        for near in (simplest(value - step), simplest(value + step)):
            if may_hold(blank, near):
                yield blank, filling | {blank: near}


def intervals_over(
    quantities: Sequence[Quantity], blanks: Mapping[Blank, Intervals]
) -> dict[Any, Intervals]:
    """Returns the intervals of all the parts of some quantities, given those of their blanks."""
    found: dict[Any, Intervals] = {**blanks}
    rows = len(next(iter(blanks.values())).low)
    for part in parts_of(quantities):
        if isinstance(part, Formula):
            for operand in part.operands:
                if operand not in found:
                    found[operand] = intervals_between([operand], [operand]).only(
                        np.zeros(rows, int)
                    )
            found[part] = intervals.apply(part.sign, *map(found.__getitem__, part.operands))
    return found


def intervals_between(lows: Sequence[Any], highs: Sequence[Any]) -> Intervals:
    ends = [{own: outward(own, way) for own in set(side)} for side, way in ((lows, -1), (highs, 1))]
    low, high = (
        np.array([own[end] for end in side]) for own, side in zip(ends, (lows, highs), strict=True)
    )
    return Intervals(low, high, np.zeros(len(low), bool))


def made_round(filling: Filling, fits: Callable[[Filling], bool]) -> Filling:
    """Gives each blank in turn as few digits as still fit."""
    inside = [(blank, value) for blank, value in filling.items() if value not in blank.range[:2]]
    for blank, value in inside[:_MOST_ROUNDED]:
        for number in _rounder(value):
            if may_hold(blank, number) and fits(trial := filling | {blank: number}):
                filling = trial
                break
    return filling


def _rounder(value: Number) -> Iterator[Number]:
    seen: set[Number] = set()
    for place in range(magnitude(value), -PLACES - 1, -1):
        unit = Fraction(10) ** place
        below = simplest(value // unit * unit)
        if below == value:
            return
        for number in (below, simplest(below + unit))[:: 1 if value > 0 else -1]:
            if number not in seen:
                seen.add(number)
                yield number

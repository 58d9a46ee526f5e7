"""Writes a formula as a weighted sum, and finds the range that it stays in."""

import functools
import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from ..engine.core.formulas import Blank, Formula, Quantity
from ..engine.core.numbers import Number, Range, simplest
from ..engine.exact import intervals
from ..engine.language.arithmetic import EXACT_QUOTIENT

REMEMBERED = 2**16


class Linear(NamedTuple):
    """A constant, plus multiples of blanks and of formulas that are no sums, such as `W/H`."""

    constant: Number
    weights: Mapping[Any, Number]

    @property
    def is_pure(self) -> bool:
        """Whether it has only blanks. Then it is always defined, and its range is exact."""
        return all(isinstance(part, Blank) for part in self.weights)

    def times(self, factor: Number) -> "Linear":
        weights = {part: simplest(weight * factor) for part, weight in self.weights.items()}
        return Linear(simplest(self.constant * factor), _without_zeros(weights))

    def plus(self, other: "Linear") -> "Linear":
        weights = dict(self.weights)
        for part, weight in other.weights.items():
            weights[part] = simplest(weights.get(part, 0) + weight)
        return Linear(simplest(self.constant + other.constant), _without_zeros(weights))

    def span(self, range_of: Callable[[Any], Range] | None = None) -> Range:
        """Returns a range with all its values, given one for each of its parts."""
        sides: list[list[tuple[Any, bool]]] = [[], []]
        for part, weight in self.weights.items():
            ends = (range_of or _range_of)(part) if weight else Range(0, 0)
            for side in (0, 1):
                end = ends[side]
                sides[side if weight >= 0 else 1 - side].append(
                    (None if end is None else end * weight, bool(ends[side + 2]))
                )
        low, high = (
            None
            if any(end is None for end, _ in side)
            else simplest(sum((end for end, _ in side), self.constant))
            for side in sides
        )
        return Range(low, high, *(any(is_strict for _, is_strict in side) for side in sides))


def _without_zeros(weights: Mapping[Any, Number]) -> dict[Any, Number]:
    """A formula stays even so, since it may be undefined."""
    return {part: n for part, n in weights.items() if n or isinstance(part, Formula)}


@functools.lru_cache(REMEMBERED)
def linear(quantity: Quantity) -> Linear:
    if not isinstance(quantity, Formula):
        return Linear(0, {quantity: 1}) if isinstance(quantity, Blank) else Linear(quantity, {})
    if quantity.sign in ("+", "-", "*", EXACT_QUOTIENT):
        first, last = linear(quantity.operands[0]), linear(quantity.operands[-1])
        match quantity.sign:
            case "+":
                return first.plus(last)
            case "-":
                return first.plus(last.times(-1)) if quantity.operands[1:] else first.times(-1)
            case "*" if not first.weights:
                return last.times(first.constant)
            case "*" if not last.weights:
                return first.times(last.constant)
            case "/." if not last.weights and last.constant:
                return first.times(1 / Fraction(last.constant))
    return Linear(0, {quantity: 1})


def difference(test: Formula) -> Linear:
    """Returns a comparison's left side less its right."""
    return linear(Formula("-", test.operands))


@functools.lru_cache(REMEMBERED)
def span(quantity: Quantity) -> Range:
    return linear(quantity).span()


@functools.lru_cache(REMEMBERED)
def enclosure(quantity: Quantity) -> intervals.Intervals:
    """Returns floats around its values, or for a test, whether it surely holds and may hold."""
    if isinstance(quantity, Formula) and not linear(quantity).is_pure:
        return intervals.apply(quantity.sign, *map(enclosure, quantity.operands))
    low, high = (
        np.array([_outward(end, way)])
        for end, way in zip(span(quantity), (-math.inf, math.inf), strict=False)
    )
    return intervals.Intervals(low, high, np.zeros(1, bool))


def _outward(end: Any, way: float) -> float:
    if end is None or abs(end) > 10**300:
        return way
    return float(end) if float(end) == end else math.nextafter(float(end), way)


def _range_of(part: Blank | Formula) -> Range:
    if isinstance(part, Blank):
        return part.range
    ends = (float(end[0]) for end in enclosure(part)[:2])
    low, high = (simplest(Fraction(end)) if math.isfinite(end) else None for end in ends)
    return Range(low, high)

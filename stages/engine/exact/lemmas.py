"""Holds in the functions that z3 does not know, by true statements that rule out its wrong guesses.

This is incremental linearisation (Cimatti and others, 2018). Each function here rises or falls,
and bends one way, so its values at a few points bound it everywhere.
"""

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from ..core.formulas import Formula
from ..core.numbers import Number, Range, simplest
from ..language.arithmetic import UndefinedError, calculate
from ..language.enclosures import Enclosure, enclose

_MOST_DIGITS = 36
_GREATEST_LOGARITHM = 300
_MOST_PAIRS = 20


def numeral(number: Number) -> str:
    """Spells a number in SMT-LIB."""
    top, bottom = abs(number).as_integer_ratio()
    size = str(top) if bottom == 1 else f"(/ {top}.0 {bottom}.0)"
    return f"(- {size})" if number < 0 else size


def magnitude(number: Number) -> int:
    """Returns about how many digits stand before the point."""
    return math.floor(_logarithm(abs(number)) / math.log(10)) + 1 if number else 1


def _logarithm(number: Number) -> float:
    return math.log(number.numerator) - math.log(number.denominator)


class Lookup(NamedTuple):
    """An operation of which z3 is told one result at a time, such as `&`."""

    sign: str
    operands: tuple[str, str]
    value: str
    defined: str

    @property
    def terms(self) -> tuple[str, ...]:
        return *self.operands, self.value, self.defined

    def lemma_against(self, *guess: Number) -> str | None:
        """Takes a value for each of `terms`. Returns None if it finds no fault in them."""
        left, right, value, is_defined = guess
        here = (
            f"(and (= {self.operands[0]} {numeral(left)}) (= {self.operands[1]} {numeral(right)}))"
        )
        try:
            result = calculate(self.sign, left, right)
        except UndefinedError:
            return f"(=> {here} (not {self.defined}))" if is_defined else None
        if isinstance(result, Formula) or (is_defined and result == value):
            return None
        return f"(=> {here} (and {self.defined} (= {self.value} {numeral(result)})))"


class _Bound(NamedTuple):
    """Says that a curve lies above or below a line, for the arguments in a closed range."""

    where: Range
    is_above: bool
    slope: Number
    offset: Number

    def rules_out(self, x: Number, y: Number) -> bool:
        low, high = self.where[:2]
        line = self.slope * x + self.offset
        is_inside = (low is None or low <= x) and (high is None or x <= high)
        return is_inside and (y < line if self.is_above else y > line)


class Curve(NamedTuple):
    """One use of `@ln`, `@exp`, or a power with a fixed base or a fixed exponent."""

    sign: str
    base: Number | None
    """Positive, and not 1."""
    exponent: Number | None
    """Neither 0 nor 1."""
    argument: str
    value: str

    @property
    def terms(self) -> tuple[str, ...]:
        return self.argument, self.value

    @property
    def _needs_positive(self) -> bool:
        return self.sign == "@ln" or self.exponent is not None

    @property
    def _rises(self) -> bool:
        return (self.base is None or self.base > 1) and (self.exponent is None or self.exponent > 0)

    @property
    def _is_convex(self) -> bool:
        return self.sign != "@ln" and (self.exponent is None or not 0 < self.exponent < 1)

    def first_lemma(self, others: "list[Curve]") -> str:
        """Returns its sign, its one plain point, and its order with other uses of the function."""
        point = int(self._needs_positive)
        lemmas = [self._through(str(point), numeral(self._at(point, 9)[0]))]
        for other in [other for other in others if other[:3] == self[:3]][-_MOST_PAIRS:]:
            lemmas.append(other._where_defined(self._through(other.argument, other.value)))
        sign = "" if self.sign == "@ln" else f"(> {self.value} 0)"
        return f"(and {sign} {self._where_defined(*lemmas)})"

    def lemma_against(self, *guess: Number) -> str | None:
        """Takes a value for each of `terms`. Returns None if it finds no fault in them.

        It tries ever finer grids of decimals, since small numbers keep z3 fast, and ties lie there.
        """
        x, y = guess
        if self._needs_positive and x <= 0:
            return None
        near = self._within_reach(x)
        for digits in self._grids_for(x, y) if near == x else range(2):
            step = Fraction(10) ** (magnitude(near) - 1 - digits)
            grid = [simplest((near // step + turn) * step) for turn in range(-1, 3)]
            points = [(at, self._at(at, 2 * digits + 4)) for at in grid if self._is_in_domain(at)]
            bounds = list(self._bounds(points))
            exact = [(at, low) for at, (low, high) in points if low == high]
            if any(bound.rules_out(x, y) for bound in bounds) or any(
                _order(x, at) != _order(y, value) * (1 if self._rises else -1)
                for at, value in exact
            ):
                through = [self._through(numeral(at), numeral(value)) for at, value in exact]
                return self._where_defined(*map(self._text, bounds), *through)
        return None

    def _grids_for(self, x: Number, y: Number) -> range:
        """A chord is off by about the square of its length, which says how fine a grid to try."""
        low, high = self._at(x, _MOST_DIGITS)
        if low <= y <= high:
            return range(0)
        agreeing = magnitude(high) - magnitude(min(abs(y - low), abs(y - high)))
        return range(max(0, agreeing // 2 - 2), _MOST_DIGITS)

    def _is_in_domain(self, x: Number) -> bool:
        return x > 0 or not self._needs_positive

    def _within_reach(self, x: Number) -> Number:
        """Returns the nearest argument whose value has a modest number of digits."""
        if self.sign == "@ln":
            return x
        if self.exponent is not None:
            reach = _GREATEST_LOGARITHM / abs(self.exponent)
            size = _logarithm(x)
            return x if abs(size) <= reach else Fraction(math.exp(math.copysign(reach, size)))
        rate = 1 if self.base is None else max(abs(_logarithm(self.base)), 1e-12)
        reach = math.ceil(_GREATEST_LOGARITHM / rate)
        return max(-reach, min(x, reach))

    def _at(self, x: Number, digits: int) -> Enclosure:
        operands = [number for number in (self.base, x, self.exponent) if number is not None]
        low, high = enclose(self.sign, [(number, number) for number in operands], digits + 9)
        unit = Fraction(10) ** (magnitude(high) - digits)
        return (low, high) if low == high else (low // unit * unit, -(-high // unit) * unit)

    def _bounds(self, points: list[tuple[Number, Enclosure]]) -> Iterator[_Bound]:
        for x, (low, high) in points:
            yield _Bound(Range(low=x), self._rises, 0, low if self._rises else high)
            yield _Bound(Range(high=x), not self._rises, 0, high if self._rises else low)
        # A convex curve is below a chord between its ends, and above it beyond them.
        outer, inner = (1, 0) if self._is_convex else (0, 1)
        for (left, at_left), (right, at_right) in itertools.pairwise(points):
            for where, is_above, start, end in (
                (Range(left, right), not self._is_convex, at_left[outer], at_right[outer]),
                (Range(high=left), self._is_convex, at_left[inner], at_right[outer]),
                (Range(low=right), self._is_convex, at_left[outer], at_right[inner]),
            ):
                slope = Fraction(end - start, right - left)
                yield _Bound(where, is_above, slope, start - slope * left)

    def _text(self, bound: _Bound) -> str:
        x, ends = self.argument, zip((">=", "<="), bound.where, strict=False)
        where = " ".join(f"({sign} {x} {numeral(end)})" for sign, end in ends if end is not None)
        line = f"(+ (* {numeral(bound.slope)} {x}) {numeral(bound.offset)})"
        return f"(=> (and {where}) ({'>=' if bound.is_above else '<='} {self.value} {line}))"

    def _through(self, x: str, y: str) -> str:
        """Says that the curve passes through a point, strictly rising or falling."""
        before = f"({'<' if self._rises else '>'} {self.value} {y})"
        at = f"(= (= {self.argument} {x}) (= {self.value} {y}))"
        return f"(and {at} (= (< {self.argument} {x}) {before}))"

    def _where_defined(self, *lemmas: str) -> str:
        whole = f"(and {' '.join(lemmas)})"
        return f"(=> (> {self.argument} 0) {whole})" if self._needs_positive else whole


def _order(left: Number, right: Number) -> int:
    return (left > right) - (left < right)

"""Settles tests that only compare one weighted sum of blanks with numbers. That needs no solver."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from ..core.formulas import AND, Blank, Formula, Quantity, parts_of
from ..core.numbers import Number, Range, simplest
from ..language.arithmetic import EXACT_QUOTIENT
from ..language.tree import MIRRORED
from ..language.values import COMPARISONS
from .fillings import Filling, Pattern, is_within

Cut = tuple[Number, bool]
"""A place on the line of numbers: just below one, or just above it."""


class Linear(NamedTuple):
    """A constant plus a weighted sum of blanks. No coefficient is zero."""

    constant: Number
    coefficients: dict[Blank, Number]


def linear_form(quantity: Quantity) -> Linear | None:
    """Returns a quantity as a weighted sum, or None if it is not written as one."""
    weights: dict[Any, Number] = defaultdict(int, {quantity: 1})
    for part in reversed(list(parts_of([quantity]))):
        if isinstance(part, Formula):
            if (factors := _factors(part)) is None:
                return None
            weight = weights.pop(part)
            for operand, factor in factors:
                weights[operand] += weight * factor
    constant = sum(part * weight for part, weight in weights.items() if not isinstance(part, Blank))
    pairs = ((part, weight) for part, weight in weights.items() if isinstance(part, Blank))
    return Linear(simplest(constant), {blank: simplest(own) for blank, own in pairs if own})


def _factors(formula: Formula) -> list[tuple[Quantity, Number]] | None:
    match formula.sign, formula.operands:
        case "-", (operand,):
            return [(operand, -1)]
        case "+" | "-", (left, right):
            return [(left, 1), (right, 1 if formula.sign == "+" else -1)]
        case ("*", (int() | Fraction() as factor, operand)) | (
            "*",
            (operand, int() | Fraction() as factor),
        ):
            return [(operand, factor)]
        case sign, (operand, int() | Fraction() as divisor) if sign == EXACT_QUOTIENT and divisor:
            return [(operand, 1 / Fraction(divisor))]
    return None


def comparisons_in(test: Any) -> Iterator[Any]:
    """Yields the parts of a test that must all hold."""
    pending = [test]
    while pending:
        if isinstance(part := pending.pop(), Formula) and part.sign == AND:
            pending += part.operands
        elif part is not True:
            yield part


class Sum:
    """A weighted sum of blanks, and the values that it can have."""

    def __init__(self, coefficients: dict[Blank, Number]) -> None:
        """It is scaled so that its least weight is 1 in size."""
        least = min(map(abs, coefficients.values()), default=1)
        self.weights = {
            blank: simplest(Fraction(own, least)) for blank, own in coefficients.items()
        }
        ends: list[Any] = []
        for side in (0, 1):
            parts = [(own, blank.range, side ^ (own < 0)) for blank, own in self.weights.items()]
            is_open = any(range_[end] is None for _, range_, end in parts)
            total = None if is_open else sum(own * range_[end] for own, range_, end in parts)  # pyright: ignore
            ends.append((total, not is_open and any(range_[end + 2] for _, range_, end in parts)))
        self.range = Range(ends[0][0], ends[1][0], ends[0][1], ends[1][1])
        self.is_whole = all(blank.is_whole and abs(own) == 1 for blank, own in self.weights.items())
        self.has_no_gaps = self.is_whole or not any(blank.is_whole for blank in self.weights)
        """Whether it can have every number in its range, or every whole one."""

    def share_of(self, coefficients: dict[Blank, Number]) -> Number | None:
        """Returns how many times this sum another one is, or None if it is no multiple."""
        if not coefficients:
            return 0
        if coefficients.keys() != self.weights.keys():
            return None
        shares = {Fraction(coefficients[blank], own) for blank, own in self.weights.items()}
        return simplest(shares.pop()) if len(shares) == 1 else None

    def cells(self, points: Iterable[Number]) -> list[tuple[Cut, Number]]:
        """Cuts the range at some points. Returns where each piece starts, and a value in it."""
        marks = sorted({*points, *(end for end in self.range[:2] if end is not None)} or {0})
        cells: list[tuple[Cut, Number]] = [((marks[0], False), math.floor(marks[0]) - 1)]
        if self.is_whole:
            starts = {start for mark in marks for start in (math.ceil(mark), math.floor(mark) + 1)}
            cells += [((start, False), start) for start in sorted(starts)]
        else:
            for mark, following in itertools.pairwise([*marks, marks[-1] + 2]):
                between = simplest(Fraction(mark + following, 2))
                cells += [((mark, False), mark), ((mark, True), between)]
        return [cell for cell in cells if is_within(cell[1], self.range)]

    def filling_near(self, total: Number) -> Filling:
        """Moves one blank after another towards a total. Gaps and strict ends may keep it short."""
        filling = {blank: _nearest(blank, 0) for blank in self.weights}
        missing = total - sum(own * filling[blank] for blank, own in self.weights.items())
        for blank, own in self.weights.items():
            if missing:
                before = filling[blank]
                filling[blank] = _nearest(blank, before + Fraction(missing, own))
                missing -= own * (filling[blank] - before)
        return filling


def _nearest(blank: Blank, value: Number) -> Number:
    low, high, is_low_strict, is_high_strict = blank.range
    value = round(value) if blank.is_whole else value
    step = 1 if low is None or high is None else Fraction(high - low, 1000)
    if low is not None and value <= low:
        value = low + step * is_low_strict
    elif high is not None and value >= high:
        value = high - step * is_high_strict
    return simplest(value)


def any_filling(blanks: Iterable[Blank]) -> Filling:
    return {blank: _nearest(blank, 0) for blank in blanks}


class Thresholds(NamedTuple):
    """Some tests, each as the comparisons of one sum with numbers that must all hold."""

    sum: Sum
    tests: list[list[tuple[str, Number]] | None]
    """None never holds."""

    @classmethod
    def of(cls, tests: Sequence[Formula | bool]) -> "Thresholds | None":
        """Returns None for tests of any other kind."""
        total, sides, found = Sum({}), {}, []
        for test in tests:
            limits: list[tuple[str, Number]] = []
            is_possible = True
            for part in comparisons_in(test):
                if part is False:
                    is_possible = False
                    continue
                relation, side, limit = _against_number(part)
                if side not in sides:
                    if (form := linear_form(side)) is None:
                        return None
                    total = total if total.weights else Sum(form.coefficients)
                    sides[side] = total.share_of(form.coefficients), form.constant
                share, constant = sides[side]
                if share is None:
                    return None
                if share:
                    relation = relation if share > 0 else MIRRORED[relation]
                    limits.append((relation, simplest(Fraction(limit - constant, share))))
                else:
                    is_possible &= COMPARISONS[relation](constant, limit)
            found.append(limits if is_possible else None)
        return cls(total, found)

    @property
    def is_exact(self) -> bool:
        """Whether fillings give all of `patterns`. They give no others in any case."""
        relations = [relation for limits in self.tests for relation, _ in limits or ()]
        return self.sum.has_no_gaps or (len(relations) == 1 and relations[0] not in ("=", "!="))

    def cells(self) -> Iterator[tuple[Cut, Number, Pattern]]:
        points = (limit for limits in self.tests for _, limit in limits or ())
        for cut, value in self.sum.cells(points):
            yield cut, value, tuple(_holds(limits, value) for limits in self.tests)

    def patterns(self) -> dict[Pattern, Number]:
        """Returns each pattern, with a value of the sum that gives it."""
        return {pattern: value for _, value, pattern in self.cells()}


def _holds(limits: list[tuple[str, Number]] | None, value: Number) -> bool:
    return limits is not None and all(COMPARISONS[sign](value, limit) for sign, limit in limits)


def _against_number(comparison: Formula) -> tuple[str, Quantity, Number]:
    left, right = comparison.operands
    if isinstance(right, int | Fraction):
        return comparison.sign, left, right
    if isinstance(left, int | Fraction):
        return MIRRORED[comparison.sign], right, left
    return comparison.sign, Formula("-", (left, right)), 0

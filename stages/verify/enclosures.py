"""Works a formula out under one filling. An irrational number is kept between two fractions."""

import contextlib
import decimal
import itertools
from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction
from typing import Any

from .arithmetic import POWER, QUOTIENT, Number, UndefinedError, calculate
from .formulas import AND, IF, NOT, OR, RELATIONS, Formula, Open, is_variable, parts_of
from .limits import CannotCheckError

Enclosure = tuple[Number, Number]
Filling = Mapping[Open, Any]
"""Gives each variable a number, a truth, or all the numbers of an enclosure at once."""

DIGITS = (40, 150, 1200)
_GREATEST_EXPONENT = 100_000
_MONOTONE = {"+", "-", "*", "@min", "@max", "@exp"}
"""In each operand by itself, and defined everywhere."""
_CONTINUOUS = {*_MONOTONE, QUOTIENT, POWER, "|", "@sqrt", "@ln"}


class VagueError(Exception):
    """An enclosure is too wide to tell."""


def truth_of(truth: Formula, filling: Filling, precisions: Sequence[int] = DIGITS) -> bool | None:
    """Returns None if no precision settles it."""
    for digits in precisions:
        try:
            return worked_out([truth], filling, digits)[truth]
        except VagueError:
            continue
    return None


def approximation(number: Formula) -> Number:
    """Returns a formula with no blank, to well over the places that a result has."""
    for digits in DIGITS:
        try:
            ends = worked_out([number], {}, digits)[number]
        except VagueError:
            continue
        if ends and (ends[1] - ends[0]) * 10**25 < 1:
            return ends[0]
    raise CannotCheckError("a shown number could not be enclosed narrowly enough")


def holds_at_a_crossing(truth: Formula, filling: Filling, blank: Open, ends: Enclosure) -> bool:
    """Whether it holds at a point between these values of a blank, where two sides are equal.

    No fraction may be that point. There is one if they are continuous, and change places.
    """
    tests = (x for x in parts_of([truth]) if isinstance(x, Formula) and x.sign in RELATIONS)
    for sides in dict.fromkeys(test.operands for test in tests):
        gap = Formula("-", sides)
        if all(x.sign in _CONTINUOUS for x in parts_of([gap]) if isinstance(x, Formula)):
            with contextlib.suppress(VagueError):
                first, last = (
                    worked_out([gap], {**filling, blank: end}, DIGITS[0])[gap] for end in ends
                )
                is_crossed = first and last and (first[1] < 0 < last[0] or last[1] < 0 < first[0])
                if (
                    is_crossed
                    and worked_out([truth], {**filling, blank: ends}, DIGITS[0], {*sides})[truth]
                ):
                    return True
    return False


def worked_out(
    roots: Sequence[Formula], filling: Filling, digits: int, equal: Collection[Any] = ()
) -> dict[Open, Any]:
    """Gives each part a truth, an enclosure, or None where it is undefined.

    The quantities in `equal` are taken to be equal.
    """
    found: dict[Open, Any] = {}
    for part in parts_of(roots):
        if is_variable(part):
            value = filling[part]
            found[part] = value if isinstance(value, bool | tuple) else (value, value)
            continue
        assert isinstance(part, Formula)
        operands = [found[x] if isinstance(x, Open) else (x, x) for x in part.operands]
        if part.sign in (AND, OR, NOT):
            found[part] = {AND: all(operands), OR: any(operands), NOT: not operands[0]}[part.sign]
        elif part.sign == IF:
            found[part] = operands[1 if operands[0] else 2]
        elif part.sign in RELATIONS:
            found[part] = None not in operands and _compared(part, equal, *operands)
        else:
            found[part] = None if None in operands else enclose(part.sign, operands, digits)
    return found


def _compared(test: Formula, equal: Collection[Any], left: Enclosure, right: Enclosure) -> bool:
    is_equal = test.operands[0] == test.operands[1] or len({*left, *right}) == 1
    if is_equal or all(side in equal for side in test.operands):
        return test.sign in ("<=", "=")
    if left[1] < right[0] or right[1] < left[0]:
        return test.sign == "!=" or (test.sign != "=" and left[1] < right[0])
    raise VagueError


def enclose(sign: str, operands: Sequence[Enclosure], digits: int) -> Enclosure | None:
    """Returns None where the operation is undefined for all that its operands may be."""
    if sign == "+":
        return sum(low for low, _ in operands), sum(high for _, high in operands)
    if not _is_monotone(sign, operands):
        raise VagueError
    corners = itertools.product(*({low, high} for low, high in operands))
    found = [_at(sign, corner, digits) for corner in corners]
    if len(defined := [ends for ends in found if ends]) < len(found):
        if defined:
            raise VagueError
        return None
    return min(low for low, _ in defined), max(high for _, high in defined)


def _is_monotone(sign: str, operands: Sequence[Enclosure]) -> bool:
    """Whether the operation's extremes are at the corners of its operands."""
    first, last = operands[0], operands[-1]
    if sign in _MONOTONE or all(low == high for low, high in operands):
        return True
    if sign in ("/", QUOTIENT):
        return last[0] * last[1] > 0
    if sign in (POWER, "**"):
        return first[0] > 0 or (first[1] < 0 and last[0] == last[1])
    if sign == "@round":
        return last[0] == last[1]
    return sign in ("|", "@sqrt", "@ln") and first[0] * first[1] > 0


def _at(sign: str, numbers: tuple[Number, ...], digits: int) -> Enclosure | None:
    try:
        if (exact := calculate(sign, *numbers)) is not None:
            return exact, exact
    except UndefinedError:
        return None
    if sign in ("@ln", "@exp"):
        return _function(sign, numbers[0], digits)
    base, exponent = numbers[0], Fraction(1, 2) if sign == "@sqrt" else numbers[1]
    logarithms = _function("@ln", abs(base), digits)
    ends = [end for n in logarithms for end in _function("@exp", n * exponent, digits)]
    return (-max(ends), -min(ends)) if base < 0 and exponent % 2 else (min(ends), max(ends))


def _function(sign: str, number: Number, digits: int) -> Enclosure:
    """`decimal` rounds these two correctly, so the true value is within one unit of its result."""
    if sign == "@exp" and abs(number) > _GREATEST_EXPONENT:
        raise VagueError
    ends = []
    for rounding in (decimal.ROUND_FLOOR, decimal.ROUND_CEILING):
        context = decimal.Context(digits, rounding)
        operand = context.divide(number.numerator, number.denominator)
        near = context.ln(operand) if sign == "@ln" else context.exp(operand)
        step = context.next_minus if rounding == decimal.ROUND_FLOOR else context.next_plus
        ends.append(Fraction(step(near)) if near else 0)
    return ends[0], ends[1]

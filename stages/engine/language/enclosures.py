"""Encloses an irrational number between two fractions, as narrowly as a question needs."""

import decimal
import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction

from ..core.formulas import Formula, Quantity, parts_of
from ..core.numbers import PLACES, Number, simplest
from .arithmetic import EXACT_POWER, EXACT_QUOTIENT, UndefinedError, calculate

Enclosure = tuple[Number, Number]

_DIGITS = (30, 120, 1000)
_GREATEST_EXPONENT = 100_000


class UnsettledError(Exception):
    """A question about numbers has no exact answer within the limits. The message says why."""


class _TooWideError(Exception):
    """An enclosure reaches a place where an operation jumps or is undefined."""


def sign_of(number: Formula) -> int:
    """Returns -1, 0 or 1 for a formula with no blank. Raises UndefinedError if it has no value."""
    for low, high in narrowing(number):
        if low > 0 or high < 0 or low == high:
            return (low > 0) - (high < 0)
    raise UnsettledError(f"its two sides agree to {_DIGITS[-1]:,} digits, and may be equal")


def rounded(number: Formula) -> Number:
    """Returns a formula with no blank to `PLACES` decimal places, as results have it."""
    for low, high in narrowing(number):
        if (high - low) * 10 ** (2 * PLACES) < 1:
            return simplest(round(Fraction(low + high, 2), PLACES))
    raise UnsettledError(f"it cannot be worked out to {PLACES} places")


def narrowing(number: Formula) -> Iterator[Enclosure]:
    """Yields ever narrower enclosures of a formula with no blank, up to a limit."""
    for digits in _DIGITS:
        found: dict[Quantity, Enclosure] = {}
        try:
            for part in parts_of([number]):
                assert isinstance(part, Formula)
                operands = [
                    (x, x) if isinstance(x, int | Fraction) else found[x] for x in part.operands
                ]
                found[part] = enclose(part.sign, operands, digits)
        except _TooWideError:
            continue
        yield found[number]


def enclose(sign: str, operands: list[Enclosure], digits: int) -> Enclosure:
    """Encloses the results of one operation on all the numbers in its operands' enclosures."""
    (low, high), last = operands[0], operands[-1]
    if all(ends[0] == ends[1] for ends in operands):
        exact = calculate(sign, *(ends[0] for ends in operands))
        if not isinstance(exact, Formula):
            return exact, exact
    if sign in ("**", EXACT_POWER):
        return _power(operands[0], last, digits)
    if sign in ("@sqrt", "@ln") and low <= 0:
        raise UndefinedError if high < 0 else _TooWideError
    if sign == "@exp" and max(-low, high) > _GREATEST_EXPONENT:
        raise UnsettledError("a power in it has tens of thousands of digits")
    if sign in ("@sqrt", "@ln", "@exp"):
        return _rising(getattr(decimal.Context, sign[1:]), operands[0], digits)
    if sign in ("/", "\\", EXACT_QUOTIENT) and last[0] <= 0 <= last[1]:
        raise UndefinedError if last == (0, 0) else _TooWideError
    if sign == "\\":
        taken = enclose("*", [last, enclose("/", operands, digits)], digits)
        return enclose("-", [operands[0], taken], digits)
    corners = [calculate(sign, *corner) for corner in itertools.product(*operands)]
    reached = [corner for corner in corners if not isinstance(corner, Formula)]
    reached += [0] * (sign == "|" and low < 0 < high)
    return min(reached), max(reached)


def _power(base: Enclosure, exponent: Enclosure, digits: int) -> Enclosure:
    whole = exponent[0] if exponent[0] == exponent[1] and isinstance(exponent[0], int) else None
    if base[0] > 0:
        logarithm = enclose("@ln", [base], digits)
        return enclose("@exp", [enclose("*", [exponent, logarithm], digits)], digits)
    if base[1] < 0 and whole is not None:
        low, high = _power((-base[1], -base[0]), exponent, digits)
        return (-high, -low) if whole % 2 else (low, high)
    if base[1] < 0 and exponent[0] == exponent[1]:
        raise UndefinedError
    if base == (0, 0) and exponent[0] > 0:
        return base
    raise _TooWideError


def _rising(
    function: Callable[[decimal.Context, decimal.Decimal], decimal.Decimal],
    operand: Enclosure,
    digits: int,
) -> Enclosure:
    """The library rounds these functions to the nearest, so one more step outward is safe."""
    down, up = (
        decimal.Context(digits, way) for way in (decimal.ROUND_FLOOR, decimal.ROUND_CEILING)
    )
    low, high = (
        function(context, context.divide(end.numerator, end.denominator))
        for context, end in zip((down, up), operand, strict=True)
    )
    return Fraction(low and down.next_minus(low)), Fraction(high and up.next_plus(high))

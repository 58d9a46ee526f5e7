"""Defines each operation on exact numbers. What has no rational result stays a formula."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

from ..core.formulas import Formula
from ..core.numbers import Number, simplest

EXACT_QUOTIENT, EXACT_POWER = "/.", "**."
"""What `/` and `**` become where a decimal goes into them. `analysis/` decides that."""
FUNCTIONS = {"@min": 2, "@max": 2, "@round": 2, "@sqrt": 1, "@ln": 1, "@exp": 1}
"""With the number of operands that each has in the tree. `@round(X)` is `@round(X,0)` there."""
IRRATIONAL = ("@sqrt", "@ln", "@exp", EXACT_POWER)
MOST_PLAIN_EXPONENT = 64
"""A power with a whole exponent up to this is always worked out."""

# A larger power of an integer fits no result. One of a decimal stays a formula.
_MOST_POWER_BITS = 2**14


class UndefinedError(Exception):
    """Arithmetic has no value, which drops the rule's instance."""


class HugePowerError(UndefinedError):
    """A power is too large to be worth working out."""


def _quotient(left: Any, right: Any) -> Any:
    """Rounds towards zero."""
    return left // right + ((left % right != 0) & ((left < 0) != (right < 0)))


ARITHMETIC: dict[tuple[str, int], Callable[..., Any]] = {
    ("-", 1): operator.neg,
    ("~", 1): operator.invert,
    ("|", 1): abs,
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("/", 2): _quotient,
    ("\\", 2): lambda left, right: left - right * _quotient(left, right),
    ("**", 2): lambda base, exponent: (exponent >= 0) * base ** (exponent * (exponent >= 0)),
    ("&", 2): operator.and_,
    ("?", 2): operator.or_,
    ("^", 2): operator.xor,
}
"""clingo's operations, by sign and number of operands. Each takes integers, or arrays of them."""
BITWISE = ("~", "&", "?", "^")


def calculate(sign: str, *numbers: Number) -> Number | Formula:
    """Returns the exact result, or raises UndefinedError."""
    first, last = numbers[0], numbers[-1]
    are_whole = all(isinstance(number, int) for number in numbers)
    if sign == EXACT_POWER or (sign == "**" and not are_whole):
        return _power(first, last)
    if (
        (sign in ("/", "\\", EXACT_QUOTIENT) and not last)
        or (sign == "**" and last < 0 and not first)
        or (sign in BITWISE and not are_whole)
        or (sign == "@sqrt" and first < 0)
        or (sign == "@ln" and first <= 0)
        or (sign == "@round" and not isinstance(last, int))
    ):
        raise UndefinedError
    if sign == "**" and abs(first) > 1:
        if last > MOST_PLAIN_EXPONENT or int(first).bit_length() * last > _MOST_POWER_BITS:
            raise HugePowerError
    elif sign == "@round" and abs(last) > 999:
        raise HugePowerError
    match sign:
        case "/.":
            return simplest(Fraction(first, last))
        case "@min" | "@max":
            return (min if sign == "@min" else max)(numbers)
        case "@round":  # a half goes away from zero, as in SQL and spreadsheets
            unit = Fraction(10) ** -int(last)
            size = math.floor(abs(first) / unit + Fraction(1, 2)) * unit
            return simplest(size if first >= 0 else -size)
        case "@sqrt":
            return Formula(sign, numbers) if (root := _root(first, 2)) is None else root
        case "@ln":
            return 0 if first == 1 else Formula(sign, numbers)
        case "@exp":
            return 1 if first == 0 else Formula(sign, numbers)
    return simplest(ARITHMETIC[sign, len(numbers)](*numbers))


def _power(base: Number, exponent: Number) -> Number | Formula:
    if (base == 0 and exponent < 0) or (base < 0 and exponent.denominator != 1):
        raise UndefinedError
    root = base if exponent.denominator == 1 else _root(base, exponent.denominator)
    if root is not None:
        bits = max(abs(root.numerator), root.denominator).bit_length() - 1
        if bits * abs(exponent.numerator) <= _MOST_POWER_BITS:
            return simplest(Fraction(root) ** exponent.numerator)
    return Formula(EXACT_POWER, (base, exponent))


def _root(number: Number, degree: int) -> Number | None:
    """Returns the root of a number that is not negative, or None if it is irrational."""
    roots = []
    for whole in (number.numerator, number.denominator):
        if whole > 1 and degree > whole.bit_length():
            return None
        # Newton's method, from above.
        root = whole if whole < 2 else 1 << -(-whole.bit_length() // degree)
        while root > 1 and (power := root ** (degree - 1)) * root > whole:
            root = ((degree - 1) * root + whole // power) // degree
        if root**degree != whole:
            return None
        roots.append(root)
    return simplest(Fraction(*roots))

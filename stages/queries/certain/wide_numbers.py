"""Gives DuckDB the exact operations that it lacks. Numbers go to and fro as their digits."""

import decimal
import math
import operator
from collections import defaultdict
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import TYPE_CHECKING

import pyarrow as pa

from ...engine.core.formulas import Formula
from ...engine.language.arithmetic import (
    EXACT_POWER,
    HugePowerError,
    UndefinedError,
    calculate,
)

if TYPE_CHECKING:
    import duckdb

_SIGNS = {"**": EXACT_POWER, "round": "@round", "sqrt": "@sqrt", "ln": "@ln", "exp": "@exp"}
_ENCLOSING = decimal.Context(prec=60, Emax=9999, Emin=-9999, traps=[decimal.Overflow])
_CLOSEST = Fraction(1, 10**45)
_MOST_BITS = 2**19


class InexactError(Exception):
    """Says why a number cannot be worked out exactly, and what to write."""


def integer_of(digits: str) -> int:
    """Python's own conversion stops at 4,300 digits."""
    return int(digits) if len(digits) < 4000 else int(Decimal(digits))


def digits_of(integer: int) -> str:
    return str(integer if integer.bit_length() < 12_000 else Decimal(integer))


def _quotient(first: int, second: int) -> int:
    return abs(first) // abs(second) * (1 if (first < 0) == (second < 0) else -1)


_WHOLE: dict[str, Callable[[int, int], int]] = {
    "gcd": math.gcd,
    "*": operator.mul,
    "//": _quotient,
    "%": lambda first, second: first - second * _quotient(first, second),
}


def _whole_operation(signs: pa.Array, lefts: pa.Array, rights: pa.Array) -> pa.Array:
    """Takes a batch of rows, which all have the same sign and no NULL."""
    operands = (map(integer_of, side.to_numpy(zero_copy_only=False)) for side in (lefts, rights))
    results = map(_WHOLE[signs[0].as_py()], *operands) if len(signs) else ()
    return pa.array(list(map(digits_of, results)), pa.string())


def _sum(pairs: list[tuple[int, int]]) -> Fraction:
    """Adds in a balanced tree, since the bottoms grow."""
    tops: dict[int, int] = defaultdict(int)
    for top, bottom in pairs:
        tops[bottom] += top
    parts = [Fraction(top, bottom) for bottom, top in tops.items()]
    while len(parts) > 1:
        parts = [sum(parts[at : at + 2], Fraction()) for at in range(0, len(parts), 2)]
        if parts[0].denominator.bit_length() > _MOST_BITS:
            raise InexactError(
                "This sum of quotients has too many digits to be exact. "
                "Round each quotient first, as in `sum(round(a / b, 9))`."
            )
    return parts[0]


def _enclosed(sign: str, numbers: list[Fraction]) -> Fraction:
    first, *rest = (_ENCLOSING.divide(own.numerator, own.denominator) for own in numbers)
    try:
        return Fraction(getattr(_ENCLOSING, "power" if rest else sign)(first, *rest))
    except decimal.Overflow:
        raise InexactError("This power is too large to work out.") from None


def _result(sign: str, spelt: list[str | None]) -> Fraction | int | None:
    given = [
        (top, bottom) for top, bottom in zip(spelt[::2], spelt[1::2], strict=True) if top and bottom
    ]
    if not given or (len(given) * 2 < len(spelt) and sign not in ("sum", "min", "max")):
        return None
    if sign == "read":
        if not Decimal(given[0][0]).is_finite():
            raise InexactError("A number here is infinite. Leave its row out, with `isfinite`.")
        return Fraction(given[0][0])
    pairs = [(integer_of(top), integer_of(bottom)) for top, bottom in given]
    if sign == "sum":
        return _sum(pairs)
    numbers = [Fraction(*pair) for pair in pairs]
    if sign in ("min", "max"):
        return min(numbers) if sign == "min" else max(numbers)
    if sign == "order":
        gap = numbers[0] - numbers[1]
        if gap and abs(gap) < _CLOSEST * (1 + abs(numbers[0])):
            raise InexactError(
                "Two irrational numbers here agree to 45 digits, and cannot be compared. "
                "Round them first, as in `round(x, 9)`."
            )
        return (gap > 0) - (gap < 0)
    try:
        found = calculate(
            _SIGNS[sign], *(n.numerator if n.denominator == 1 else n for n in numbers)
        )
    except HugePowerError:
        raise InexactError("This power is too large to work out.") from None
    except UndefinedError:
        return None
    return _enclosed(sign, numbers) if isinstance(found, Formula) else found


def _nearest_float(spelt: list[str | None]) -> float | None:
    top, bottom = spelt
    return integer_of(top) / integer_of(bottom) if top and bottom else None


def _exact_operation(sign: str, spelt: list[str | None] | None) -> list[str] | None:
    found = _result(sign, spelt or [])
    return None if found is None else [digits_of(found.numerator), digits_of(found.denominator)]


def add_functions(connection: "duckdb.DuckDBPyConnection") -> None:
    import duckdb.func

    text, texts, double = map(duckdb.sqltype, ("VARCHAR", "VARCHAR[]", "DOUBLE"))
    nulls = duckdb.func.FunctionNullHandling.SPECIAL
    create = connection.create_function
    create(
        "whole_operation",
        _whole_operation,
        [text, text, text],
        text,
        type=duckdb.func.PythonUDFType.ARROW,
    )
    create("exact_operation", _exact_operation, [text, texts], texts, null_handling=nulls)
    create("nearest_float", _nearest_float, [texts], double, null_handling=nulls)

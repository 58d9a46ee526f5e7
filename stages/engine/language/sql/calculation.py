"""Builds the arithmetic of a plan, on numbers and on dates, and works out what is constant."""

import math
import operator
from collections.abc import Callable, Sequence
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import Any

from ..places import Place
from .expressions import INTEGER, QUOTIENT, Compute, Expression, Type, Value
from .foreign import applied
from .operators import (
    MICROSECONDS_A_DAY,
    as_it_is_spelt,
    case,
    compare,
    converted,
    in_days,
    unified,
)
from .types import (
    INT32,
    INTERVAL,
    MOMENTS,
    NUMBERS,
    TIMESTAMP,
    arithmetic_type,
    described,
    digits_of,
    rounded_type,
)


def _round(value: Fraction, places: Fraction = Fraction(0)) -> Fraction:
    unit = Fraction(10) ** -int(max(min(places, 400), -400))
    return (1 if value > 0 else -1) * math.floor(abs(value) / unit + Fraction(1, 2)) * unit


_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": lambda first, second=None: -first if second is None else first - second,
    "*": operator.mul,
    "/": operator.truediv,
    "//": lambda first, second: math.trunc(first / second),
    "%": lambda first, second: first - second * math.trunc(first / second),
    "abs": abs,
    "round": _round,
    "least": lambda *values: min(values),
    "greatest": lambda *values: max(values),
}


def computed(sign: str, arguments: Sequence[Expression], kind: Type, place: Place) -> Expression:
    """Returns a `Compute`, or its `Value` if the arguments are constants and it is rational."""
    values: list[Any] = [found.value for found in arguments if isinstance(found, Value)]
    if len(values) == len(arguments):
        try:
            return _folded(sign, values, kind, place)
        except ZeroDivisionError:
            return Value(None, type=kind, place=place)
        except OverflowError:
            raise place.error("this date lies outside the years 1 to 9999.") from None
        except LookupError:
            pass
    return Compute(sign, tuple(arguments), type=kind, place=place)


def _folded(sign: str, values: list[Any], kind: Type, place: Place) -> Value:
    """Raises LookupError for an operation that is left to the engine."""
    if sign in ("least", "greatest"):
        values = [value for value in values if value is not None]
        return Value(_ON_NUMBERS[sign](*values) if values else None, type=kind, place=place)
    if None in values:
        return Value(None, type=kind, place=place)
    numbers = [_days(value) if isinstance(value, date) else Fraction(value) for value in values]
    is_small_power = sign == "**" and numbers[1] in range(-64, 65) and _bits(numbers[0]) < 256
    result = numbers[0] ** numbers[1] if is_small_power else _ON_NUMBERS[sign](*numbers)
    if kind.kind in MOMENTS:
        moment = datetime.min + timedelta(microseconds=round(result * MICROSECONDS_A_DAY))
        return Value(moment.date() if kind.kind == "date" else moment, type=kind, place=place)
    if kind.kind == "decimal":
        return Value(Fraction(result), type=kind, place=place)
    if kind == INT32 and abs(result) >= 2**31:
        kind = INTEGER
    return Value(int(result), type=kind, place=place)


def _bits(number: Fraction) -> int:
    return max(number.numerator.bit_length(), number.denominator.bit_length())


def _days(moment: date) -> Fraction:
    since = moment - (datetime.min if isinstance(moment, datetime) else date.min)
    return Fraction(since // timedelta(microseconds=1), MICROSECONDS_A_DAY)


def _operand(value: Expression) -> Expression:
    value = as_it_is_spelt(value)
    if value.type.kind in ("text", "boolean"):
        cure = (
            "Cast it, or give the column its `type` where it is loaded."
            if value.type.kind == "text"
            else "Cast it to an integer, to count true as 1."
        )
        raise value.place.error(
            f"`{value.place.text}` is {described(value.type)}, so it cannot be computed with. "
            + cure
        )
    return converted(value, INT32) if value.type.kind == "null" else value


def numeric(value: Expression) -> Expression | None:
    """Returns an operand as a number, or None if it is of a type that only DuckDB knows."""
    value = _operand(value)
    return value if value.type.kind in NUMBERS else None


def arithmetic(sign: str, left: Expression, right: Expression, place: Place) -> Expression:
    """Returns one of `+ - * / // % **`."""
    left, right = _operand(left), _operand(right)
    if sign == "+" and right.type.kind in MOMENTS:
        left, right = right, left
    if sign in ("+", "-") and (left.type.kind in NUMBERS or right.type.kind in NUMBERS):
        left, right = in_days(left) or left, in_days(right) or right
    if left.type.kind in NUMBERS and right.type.kind in NUMBERS:
        if sign == "//" and "decimal" in (left.type.kind, right.type.kind):
            sign = "/"
        return computed(sign, (left, right), arithmetic_type(sign, left.type, right.type), place)
    if sign == "-" and left.type.kind == right.type.kind == "date":
        return computed(sign, (left, right), INTEGER, place)
    if sign == "-" and left.type.kind in MOMENTS and right.type.kind in MOMENTS:
        # This is DuckDB's interval. `in_days` makes it a number where it is compared.
        return applied("an interval between timestamps", "$1 - $2", (left, right), place)
    if sign in ("+", "-") and left.type.kind in MOMENTS:
        if right.type.kind == "integer" or (right.type.kind, left.type.kind) == (
            "decimal",
            "timestamp",
        ):
            return computed(sign, (left, right), left.type, place)
        if days := in_days(right):
            left = converted(left, TIMESTAMP)
            return computed(sign, (left, days), left.type, place)
    name = "an interval of months or years" if right.type == INTERVAL else sign
    return applied(name, f"$1 {sign} $2", (left, right), place)


def unary(name: str, value: Expression, place: Place) -> Expression | None:
    """Returns `-`, `abs`, `sqrt`, `ln`, `exp`, `sign`, `floor`, `ceil` or `trunc` of a number."""
    if (number := numeric(value)) is None:
        return None
    if name in ("-", "abs"):
        return computed(name, (number,), number.type, place)
    if name in ("sqrt", "ln", "exp"):
        return computed(name, (number,), QUOTIENT, place)
    zero, one, minus_one = (Value(n, type=INT32, place=place) for n in (0, 1, -1))
    if name == "sign":
        tests = [compare(relation, number, zero, place) for relation in "<=>"]
        return case(tests, [minus_one, zero, one, Value(None, type=INT32, place=place)], place)
    if number.type.kind == "integer":
        return number
    kind = rounded_type(number.type, 0)
    if name == "trunc":
        return computed("-", (number, arithmetic("%", number, one, place)), kind, place)
    relation, sign = (">", "-") if name == "floor" else ("<", "+")
    nearest = computed("round", (number,), kind, place)
    passed = compare(relation, nearest, number, place)
    return case([passed], [computed(sign, (nearest, one), kind, place), nearest], place)


def rounded(arguments: Sequence[Expression], place: Place) -> Expression | None:
    number, *rest = map(numeric, arguments)
    if number is None or any(found is None or found.type.kind != "integer" for found in rest):
        return None
    places = [found for found in rest if found]
    most = (digits_of(number.type) or (0, 0))[1] if places else 0
    if places and isinstance(places[0], Value) and isinstance(places[0].value, int):
        most = places[0].value
    return computed("round", (number, *places), rounded_type(number.type, most), place)


def extreme(name: str, arguments: Sequence[Expression], place: Place) -> Expression | None:
    """Returns `least` or `greatest` of numbers or of moments."""
    values, kind = unified(arguments, place)
    if kind.kind not in (*NUMBERS, *MOMENTS):
        return None
    return values[0] if len(values) == 1 else computed(name, values, kind, place)

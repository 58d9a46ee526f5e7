"""Writes exact arithmetic as DuckDB's SQL, in which each number is a quotient of two integers.

A query is first written with 64-bit integers. DuckDB raises an error where they overflow, and the
query is then written again with 128 bits, and at last with integers of any size.
"""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

from ...engine.language.sql import expressions as e

NUMBERS = ("integer", "decimal")
WIDTHS = {"BIGINT": 2**63, "HUGEINT": 2**127, "BIGNUM": math.inf}
TOO_NARROW = "kenflow needs wider numbers"
"""The error that the SQL itself raises, where it cannot go on exactly."""
_MOST_PLAIN_POWER = 8
# The places that hold most floats in 128 bits.
_FLOAT_PLACES = 20


class TooNarrowError(Exception):
    """The query cannot be written exactly with integers of this width."""


class Exact(NamedTuple):
    """The SQL of a number `top / bottom`. It is NULL if `top` is, and `bottom` is positive."""

    top: str
    bottom: int | str = 1
    is_enclosed: bool = False
    """Whether it may stand for an irrational number, of which it has the first 60 digits."""


class Places(NamedTuple):
    """How many places suffice for a column of floats. With them, each has at most 38 digits."""

    number: int
    is_short: bool
    """Whether each has at most 15."""


class Float(NamedTuple):
    """The SQL of a DOUBLE, which stands for its shortest decimal. It is compared as it is."""

    text: str
    places: Callable[[], Places | None] = lambda: None
    is_rough: bool = False
    """Whether it is only close to the true number, as a logarithm is."""


Number = Exact | Float


def is_irrational(node: object) -> bool:
    """Whether it is an operation whose result may be."""
    if not isinstance(node, e.Compute):
        return False
    last = node.arguments[-1]
    is_whole = (
        isinstance(last, e.Value) and isinstance(last.value, int | Fraction) and last.value % 1 == 0
    )
    return node.sign in ("sqrt", "ln", "exp") or (
        node.sign == "**" and not is_whole and last.type.kind != "integer"
    )


class Arithmetic:
    """Writes operations on integers of one width."""

    def __init__(self, width: str) -> None:
        self.width, self.is_widest = width, width == "BIGNUM"

    def whole(self, value: int | str) -> str:
        """Returns a constant, or the SQL of an integer or its digits, in this width."""
        if isinstance(value, str):
            return f"({value}){'::VARCHAR' * self.is_widest}::{self.width}"
        if abs(value) >= WIDTHS[self.width]:
            raise TooNarrowError
        return f"'{value}'::{self.width}"

    def _sql(self, value: int | str) -> str:
        return value if isinstance(value, str) else self.whole(value)

    def _whole_operation(self, sign: str, left: int | str, right: int | str) -> str:
        """DuckDB multiplies and divides integers of any size as floats, so Python does that."""
        left, right = self._sql(left), self._sql(right)
        if self.is_widest:
            return f"whole_operation('{sign}', {left}::VARCHAR, {right}::VARCHAR)::BIGNUM"
        return f"gcd({left}, {right})" if sign == "gcd" else f"({left} {sign} {right})"

    def times(self, left: int | str, right: int | str) -> str:
        if 1 in (left, right):
            return self._sql(right if left == 1 else left)
        if self.is_widest and isinstance(right, int) and str(right).rstrip("0") == "1":
            return f"({self._sql(left)}::VARCHAR || '{str(right)[1:]}')::BIGNUM"
        return self._whole_operation("*", left, right)

    def _product(self, left: int | str, right: int | str) -> int | str:
        are_constant = isinstance(left, int) and isinstance(right, int)
        return int(left) * int(right) if are_constant else self.times(left, right)

    def constant(self, value: int | Fraction | None) -> Exact:
        if value is None:
            return Exact(f"NULL::{self.width}")
        return Exact(self.whole(value.numerator), value.denominator)

    def exact(self, number: Number) -> Exact:
        if isinstance(number, Exact):
            return number
        text, places = number.text, number.places()
        if number.is_rough:
            raise TooNarrowError
        if places and places.is_short:
            return Exact(self.whole(f"({text} * 1e{places.number})::BIGINT"), 10**places.number)
        if self.is_widest and not places:
            return self.in_python("read", f"[{text}::VARCHAR, '1']")
        if self.width == "BIGINT":
            raise TooNarrowError
        count = places.number if places else _FLOAT_PLACES
        digits = f"({text})::VARCHAR::DECIMAL(38, {count})::VARCHAR"
        top = self.whole(f"replace({digits}, '.', '')")
        checked = f"if({digits}::DOUBLE != {text}, error('{TOO_NARROW}'), {top})"
        return Exact(top if places else checked, 10**count)

    def spelt(self, number: Exact) -> str:
        return f"[{number.top}::VARCHAR, {self._sql(number.bottom)}::VARCHAR]"

    def in_python(self, sign: str, spelt: str, is_enclosed: bool = False) -> Exact:
        """`spelt` is a list of the operands' tops and bottoms in turn, as texts."""
        result = f"exact_operation('{sign}', {spelt})"
        return Exact(self.whole(f"{result}[1]"), self.whole(f"{result}[2]"), is_enclosed)

    def reduced(self, number: Exact) -> Exact:
        """Equal numbers of one column then have equal tops and bottoms."""
        if isinstance(number.bottom, int):
            return number
        shared = self._whole_operation("gcd", number.top, number.bottom)
        top, bottom = (self._whole_operation("//", part, shared) for part in number[:2])
        return Exact(top, bottom, number.is_enclosed)

    def alike(self, numbers: Sequence[Number]) -> Sequence[Number]:
        """Returns them as floats, or over one constant bottom, or each with a bottom in SQL."""
        floats = [number for number in numbers if isinstance(number, Float)]
        if len(floats) == len(numbers):

            def places() -> Places | None:
                found = {number.places() for number in floats}
                return found.pop() if len(found) == 1 else None

            is_rough = any(number.is_rough for number in floats)
            return [Float(number.text, places, is_rough) for number in floats]
        exact = list(map(self.exact, numbers))
        is_enclosed = any(number.is_enclosed for number in exact)
        bottoms = [number.bottom for number in exact if isinstance(number.bottom, int)]
        if len(bottoms) < len(exact):
            return [Exact(number.top, self._sql(number.bottom), is_enclosed) for number in exact]
        shared = math.lcm(*bottoms)
        pairs = zip(exact, bottoms, strict=True)
        return [Exact(self.times(n.top, shared // own), shared, is_enclosed) for n, own in pairs]

    def _over_one_bottom(self, left: Exact, right: Exact) -> tuple[str, str, int | str]:
        if left.bottom == right.bottom:
            return left.top, right.top, left.bottom
        if isinstance(left.bottom, int) and isinstance(right.bottom, int):
            shared = math.lcm(left.bottom, right.bottom)
            factors = shared // left.bottom, shared // right.bottom
            return self.times(left.top, factors[0]), self.times(right.top, factors[1]), shared
        bottom = self.times(left.bottom, right.bottom)
        return self.times(left.top, right.bottom), self.times(right.top, left.bottom), bottom

    def compare(self, relation: str, left: Number, right: Number) -> str:
        if any(isinstance(side, Float) and side.is_rough for side in (left, right)):
            first, second = self.double(left), self.double(right)
            is_close = f"abs({first} - {second}) <= 1e-9 * (1 + abs({first}))"
            return f"if({is_close}, error('{TOO_NARROW}'), {first} {relation} {second})"
        if isinstance(left, Float) and isinstance(right, Float):
            return f"({left.text} {relation} {right.text})"
        left, right = self.exact(left), self.exact(right)
        if left.is_enclosed or right.is_enclosed:
            order = self.in_python("order", f"{self.spelt(left)} || {self.spelt(right)}")
            return f"({order.top} {relation} {self.whole(0)})"
        first, second, _ = self._over_one_bottom(left, right)
        return f"({first} {relation} {second})"

    def double(self, number: Number) -> str:
        """Returns the nearest DOUBLE. Equal numbers give the same one."""
        if isinstance(number, Float):
            return number.text
        if self.is_widest:
            return f"nearest_float({self.spelt(number)})"
        top, bottom, _ = self.reduced(number)
        return f"({top}::DOUBLE / {self._sql(bottom)}::DOUBLE)"

    def _signed_as(self, sign: str, value: str) -> str:
        zero = self.whole(0)
        return f"if({sign} < {zero}, {zero} - {value}, {value})"

    def _unless_zero(self, value: str) -> str:
        return f"nullif({value}, {self.whole(0)})"

    def by_constant(self, sign: str, number: Number, constant: int | Fraction) -> Exact | None:
        """Returns None if the operation is no simpler for having a constant on its right."""
        if sign not in ("/", "round", "**") or (sign != "/" and constant.denominator != 1):
            return None
        own, count = self.exact(number), int(constant)
        if sign == "/":
            return self.compute(
                "*", [own, self.constant(1 / Fraction(constant) if constant else None)]
            )
        if sign == "round" and abs(count) < 99:
            return self.rounded(own, count)
        if sign == "round" or not 0 < abs(count) <= _MOST_PLAIN_POWER:
            return None
        power = own
        for _ in range(abs(count) - 1):
            power = self.compute("*", [power, own])
        return power if count > 0 else self.compute("/", [self.constant(1), power])

    def rounded(self, number: Exact, places: int) -> Exact:
        """A half goes away from zero."""
        up, down = 10 ** max(places, 0), 10 ** max(-places, 0)
        if isinstance(number.bottom, int) and places >= 0 and up % number.bottom == 0:
            return number
        bottom = self._product(number.bottom, down)
        twice = (
            f"({self.times(number.top, 2 * up)} + {self._signed_as(number.top, self._sql(bottom))})"
        )
        units = self._whole_operation("//", twice, self._product(bottom, 2))
        return Exact(self.times(units, down), up)

    def compute(self, sign: str, numbers: Sequence[Number]) -> Exact:
        """`//` truncates. An undefined operation is NULL."""
        exact = list(map(self.exact, numbers))
        left, right = exact[0], exact[-1]
        is_enclosed = left.is_enclosed or right.is_enclosed
        if sign == "abs":
            return left._replace(top=self._signed_as(left.top, left.top))
        if sign == "-" and len(exact) == 1:
            return left._replace(top=f"({self.whole(0)} - {left.top})")
        if sign == "*":
            bottom = self._product(left.bottom, right.bottom)
            return Exact(self.times(left.top, right.top), bottom, is_enclosed)
        if sign not in ("+", "-", "/", "//", "%"):
            return self.in_python(sign, " || ".join(map(self.spelt, exact)), sign != "round")
        first, second, bottom = self._over_one_bottom(left, right)
        if sign in ("+", "-"):
            return Exact(f"({first} {sign} {second})", bottom, is_enclosed)
        divisor = self._unless_zero(second)
        if sign == "/":
            top = f"case when {second} < {self.whole(0)} then {self.whole(0)} - {first} "
            top += f"when {second} > {self.whole(0)} then {first} end"
            return Exact(f"({top})", self._signed_as(second, divisor), is_enclosed)
        top = self._whole_operation(sign, first, divisor)
        return Exact(top, bottom, is_enclosed) if sign == "%" else Exact(top)

    def roughly(self, sign: str, numbers: Sequence[Number]) -> Float:
        """Returns a root, a logarithm or a power as DuckDB works it out."""
        first, last = (
            self.double(n if isinstance(n, Float) and not n.is_rough else self.exact(n))
            for n in (numbers[0], numbers[-1])
        )
        is_defined = {
            "sqrt": f"{first} >= 0",
            "ln": f"{first} > 0",
            "exp": "true",
            "**": f"{first} > 0 or {last} = floor({last}) and ({first} < 0 or {last} >= 0) "
            f"or {first} = 0 and {last} > 0",
        }[sign]
        call = f"pow({first}, {last})" if sign == "**" else f"{sign}({first})"
        return Float(f"if({is_defined}, {call}, NULL)", is_rough=True)

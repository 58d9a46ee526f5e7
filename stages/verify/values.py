"""Computes with the values of terms, compares them, and turns them into clingo's symbols."""

import operator
from collections.abc import Sequence
from fractions import Fraction

import clingo
from clingo import Symbol, SymbolType

from ..engine.core.names import HIDDEN
from .arithmetic import POWER, Number, UndefinedError, calculate, days_in, moment_at
from .enclosures import approximation, truth_of
from .formulas import IF, RELATIONS, Formula, Open, Quantity, Truth, all_of, any_of, negation

Value = Quantity | str | Symbol
"""A symbol stands for a constant, a compound term, `#inf` or `#sup`."""

NUMBER, FORMULA = f"{HIDDEN}number", f"{HIDDEN}formula"
"""clingo holds a decimal or a wide integer by its spelling, and a formula by its number."""
NEAR, BLANK = f"{HIDDEN}near", f"{HIDDEN}blank"
"""In a shown term, these take the place of an irrational number and of what rests on a blank."""

_COMPARE = {"<": operator.lt, "<=": operator.le, "=": operator.eq, "!=": operator.ne}
_ZERO = clingo.Number(0)


def is_narrow(number: object) -> bool:
    """Whether clingo can compute with it. It cannot negate the least of its integers."""
    return isinstance(number, int) and -(2**31) < number < 2**31


def number_text(number: Number) -> str:
    return str(number) if is_narrow(number) or number == -(2**31) else f'{NUMBER}("{number}")'


def quantity_of(value: Value) -> Quantity | None:
    """A moment is its days, and other text is no quantity."""
    if isinstance(value, str):
        return days_in(value)
    return None if isinstance(value, Symbol) else value


def compute(sign: str, values: Sequence[Value]) -> Value:
    """Raises UndefinedError."""
    first = values[0]
    if isinstance(first, Symbol) and (sign, len(values), first.type) == (
        "-",
        1,
        SymbolType.Function,
    ):
        return clingo.Function(first.name, first.arguments, first.negative)
    operands = [x for x in map(quantity_of, values) if x is not None]
    if len(operands) < len(values):
        raise UndefinedError
    moments = [x.is_moment if isinstance(x, Open) else isinstance(x, str) for x in values]
    is_moment = any(moments) and (
        (sign == "+" and sum(moments) == 1)
        or (sign == "-" and moments == [True, False])
        or (sign in ("@min", "@max") and all(moments))
    )
    if sign == "**" and isinstance(first, int) and first > 0 and isinstance(operands[1], Open):
        is_negative = Formula("<", (operands[1], 0))
        return Formula(IF, (is_negative, 0, Formula(POWER, tuple(operands))))
    numbers = [x for x in operands if not isinstance(x, Open)]
    if len(numbers) < len(operands) or (result := calculate(sign, *numbers)) is None:
        return Formula(sign, tuple(operands), is_moment)
    try:
        return moment_at(result) if is_moment else result
    except UndefinedError:  # as 9999-12-31 + 1 is, which can be compared and not spelt
        return Formula("+", (result, 0), is_moment=True)


class Symbols:
    """Numbers the blanks and formulas of one grounding, so that atoms can hold them."""

    def __init__(self) -> None:
        self._formulas: list[Open] = []
        self._numbers: dict[Open, int] = {}
        self._values: dict[Symbol, Value] = {}

    @property
    def has_formulas(self) -> bool:
        return bool(self._formulas)

    def number_of(self, formula: Open) -> int:
        if (number := self._numbers.setdefault(formula, len(self._formulas))) == len(
            self._formulas
        ):
            self._formulas.append(formula)
        return number

    def symbol(self, value: Value) -> Symbol:
        if isinstance(value, int) and -(2**31) <= value < 2**31:
            return clingo.Number(value)
        if isinstance(value, Symbol):
            return value
        if isinstance(value, str):
            return clingo.String(value)
        if isinstance(value, Open):
            return clingo.Function(FORMULA, [clingo.Number(self.number_of(value))])
        return clingo.Function(NUMBER, [clingo.String(str(value))])

    def value(self, symbol: Symbol) -> Value:
        if (kind := symbol.type) == SymbolType.Number:
            return symbol.number
        if kind == SymbolType.String:
            return symbol.string
        if (value := self._values.get(symbol)) is None:
            value = symbol
            if symbol.match(FORMULA, 1):
                value = self._formulas[symbol.arguments[0].number]
            elif symbol.match(NUMBER, 1):
                text = symbol.arguments[0].string
                value = Fraction(text) if "/" in text else int(text)
            self._values[symbol] = value
        return value

    def shown(self, symbol: Symbol) -> Symbol:
        """Takes the formulas out of a term. Terms that differ only in their blanks become one."""
        if not self._formulas or FORMULA not in str(symbol):
            return symbol
        value = self.value(symbol)
        if isinstance(value, Formula) and not value.has_blank:
            return clingo.Function(NEAR, [clingo.String(str(approximation(value)))])
        if isinstance(value, Open):
            return clingo.Function(BLANK)
        if not isinstance(value, Symbol):
            return symbol
        return clingo.Function(
            symbol.name, list(map(self.shown, symbol.arguments)), symbol.positive
        )

    def compare(self, left: Value, relation: str, right: Value) -> Truth:
        """Follows clingo's order of terms. A moment that meets a number is its days."""
        if relation not in RELATIONS:
            left, relation, right = right, relation.replace(">", "<"), left
        sides = quantity_of(left), quantity_of(right)
        if sides[0] is not None and sides[1] is not None:
            return compare_quantities(sides[0], relation, sides[1])
        if isinstance(left, Symbol) and isinstance(right, Symbol):
            return self._compare_terms(left, relation, right)
        # Any number has the same place among the other terms.
        ranks = (self.symbol(x) if isinstance(x, str | Symbol) else _ZERO for x in (left, right))
        defined = (compare_quantities(x, "=", x) for x in (left, right) if isinstance(x, Formula))
        return all_of([_COMPARE[relation](*ranks), *defined])

    def _compare_terms(self, left: Symbol, relation: str, right: Symbol) -> Truth:
        if not left.type == right.type == SymbolType.Function or not right.match(
            left.name, len(left.arguments), left.positive
        ):
            return _COMPARE[relation](left, right)
        ours, theirs = (list(map(self.value, term.arguments)) for term in (left, right))
        same = [self.compare(x, "=", y) for x, y in zip(ours, theirs, strict=True)]
        if relation in ("=", "!="):
            return all_of(same) if relation == "=" else negation(all_of(same))
        earlier = (
            all_of([*same[:at], self.compare(ours[at], "<", theirs[at])]) for at in range(len(ours))
        )
        return any_of([*earlier, relation == "<=" and all_of(same)])


def compare_quantities(left: Quantity, relation: str, right: Quantity) -> Truth:
    """`relation` is one of RELATIONS."""
    if not isinstance(left, Open) and not isinstance(right, Open):
        return _COMPARE[relation](left, right)
    test = Formula(relation, (left, right))
    return test if test.has_blank or (truth := truth_of(test, {})) is None else truth

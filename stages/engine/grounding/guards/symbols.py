"""Converts between values and clingo's symbols, which hold 32-bit integers and no other numbers."""

from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import clingo
from clingo import SymbolType

from ...core.formulas import Blank, Formula
from ...core.names import EXACT_VALUE, HIDDEN, WIDE_INTEGER, is_wide
from ...language.values import GREATEST, LEAST, Value

if TYPE_CHECKING:
    from ...exact.exact_values import ExactValues

FAULT = f"{HIDDEN}fault"
"""This function of a task's number stands where that task's rule must be refused."""

_MOST_BITS = 14_000
"""Python spells no integer of over 4,300 digits."""


class FaultError(Exception):
    """A FAULT was met. Its argument is the task's number."""


class Measure(NamedTuple):
    """What is true of a term, or of some part of it."""

    depth: int = 0
    is_too_large: bool = False
    """Whether it is a number past 64 bits before its point."""
    is_foreign: bool = False
    """Whether it is a number that clingo does not know for one."""
    is_pending: bool = False


class Symbols:
    """`exact` gives the table of exact values. Only a program that has such values needs it."""

    def __init__(self, exact: "Callable[[], ExactValues] | None" = None) -> None:
        self._exact = exact
        self._measures: dict[clingo.Symbol, Measure] = {}

    def exact(self) -> "ExactValues":
        assert self._exact
        return self._exact()

    def symbol(self, value: Value) -> clingo.Symbol:
        is_number = isinstance(value, int | Fraction)
        if is_number and max(abs(value.numerator), value.denominator).bit_length() > _MOST_BITS:
            raise OverflowError
        if isinstance(value, int):
            if is_wide(value):
                return clingo.Function(WIDE_INTEGER, [clingo.String(str(value))])
            return clingo.Number(value)
        if isinstance(value, str):
            return clingo.String(value)
        if isinstance(value, Fraction | Blank | Formula):
            exact = self.exact()
            return clingo.Function(EXACT_VALUE, [clingo.Number(exact.code(value) - exact.first)])
        if value in (LEAST, GREATEST):
            return clingo.Infimum if value == LEAST else clingo.Supremum
        name, arguments = value[0], list(map(self.symbol, value[1:]))
        return clingo.Function(name.removeprefix("-"), arguments, not name.startswith("-"))

    def value(self, symbol: clingo.Symbol) -> Value:
        if (kind := symbol.type) == SymbolType.Number:
            return symbol.number
        if kind == SymbolType.String:
            return symbol.string
        if kind != SymbolType.Function:
            return LEAST if kind == SymbolType.Infimum else GREATEST
        name, arguments = symbol.name, symbol.arguments
        if name == WIDE_INTEGER:
            return int(arguments[0].string)
        if name == EXACT_VALUE:
            return self.exact().value(self.exact().first + arguments[0].number)
        if name == FAULT:
            raise FaultError(arguments[0].number)
        return ("-" * symbol.negative + name, *map(self.value, arguments))

    def measure(self, symbol: clingo.Symbol) -> Measure:
        """Remembers each compound term, so a term that grows by a level costs one step."""
        if symbol.type != SymbolType.Function:
            return Measure()
        pending = [symbol]
        while symbol not in self._measures:
            if (last := pending[-1]).name in (WIDE_INTEGER, EXACT_VALUE, FAULT):
                self._measures[pending.pop()] = _of_number(self.value(last))
                continue
            arguments = last.arguments
            inner = (part for part in arguments if part.type == SymbolType.Function)
            if missing := [part for part in inner if part not in self._measures]:
                pending += missing
                continue
            depth, *flags = map(max, Measure(), Measure(), *map(self.measure, arguments))
            self._measures[pending.pop()] = Measure(depth + bool(arguments), *flags)  # pyright: ignore
        return self._measures[symbol]


def _of_number(number: Value) -> Measure:
    is_too_large = isinstance(number, int | Fraction) and not -(2**63) <= number < 2**63
    return Measure(0, is_too_large, True, isinstance(number, Blank | Formula))

"""Works out the terms of a rule for a unit, and finds where their arithmetic is defined."""

import functools
import itertools
from collections.abc import Mapping
from fractions import Fraction

from ..core.formulas import Formula
from ..core.names import Constant
from ..core.numbers import MICROSECONDS_A_DAY, days_of
from ..language import values as ground
from ..language.arithmetic import EXACT_POWER, EXACT_QUOTIENT, HugePowerError, UndefinedError
from ..language.tree import Operation, Term, Variable
from .amounts import amount_of, constant_of, negative, number
from .circuit import FALSE, ONE, TRUE, Amount, Call, Gate, Text, Value, quantities_in
from .policy import Oddity
from .symbols import Symbols, UnfitError, as_amount, as_value, constant

Binding = Mapping[str, Value]
Outcome = tuple[Value, Gate]
"""A value, and where it is defined."""

PARTIAL = ("/", "\\", "**", EXACT_QUOTIENT, EXACT_POWER, "@sqrt", "@ln")
"""The operations that can be undefined on numbers."""

_MOST_MEMBERS, _MOST_FACTORS = 1000, 8
# Well below the 64 bits past which the general engine refuses a result.
_LARGEST = 2**62
_CALENDAR = days_of("0001-01-01") or 0, days_of("9999-12-31") or 0


class Calculator:
    """Evaluates terms, and gathers the doubts and the oddities of `Policy`."""

    def __init__(self, symbols: Symbols) -> None:
        self._symbols, self._circuit, self._amounts = symbols, symbols.circuit, symbols.amounts
        self.doubts: list[Gate] = []
        self.doubts_if_shown: list[Gate] = []
        """Where a #min or #max has a blank weight. Shown, it is null even if another wins."""
        self.oddities: list[Oddity] = []

    def note_oddity(self, where: Gate, fault: Gate) -> None:
        if (dropped := self._circuit.all_of(where, fault)) != FALSE:
            self.oddities.append(Oddity(dropped, fault))

    def outcomes(self, term: Term, binding: Binding, where: Gate) -> list[Outcome]:
        """Returns each value of a term; an interval has several. `where` is the body so far."""
        if isinstance(term, Variable):
            return [(binding[term.name], where)]
        if isinstance(term, Constant):
            return [(constant(term.value, term.bare), where)]
        if not isinstance(term, Operation):
            raise UnfitError("it has a compound term")
        found = []
        for values, gate in self.lists(term.arguments, binding, where):
            results = self._results(term.sign, values, gate)
            self.note_oddity(gate, FALSE if results or term.sign == ".." else TRUE)
            for value, is_defined in results:
                self.note_oddity(gate, self._circuit.negation(is_defined))
                if (both := self._circuit.all_of(gate, is_defined)) != FALSE:
                    self.doubt_size(value, both)
                    found.append((value, both))
        return found

    def lists(
        self, terms: tuple[Term, ...], binding: Binding, where: Gate
    ) -> list[tuple[tuple[Value, ...], Gate]]:
        found: list[tuple[tuple[Value, ...], Gate]] = [((), where)]
        for term in terms:
            found = [
                ((*values, value), both)
                for values, gate in found
                for value, both in self.outcomes(term, binding, gate)
            ]
        return found

    def doubt_size(self, value: Value, where: Gate) -> None:
        """Leaves a number or a date that may not fit to the general engine, which refuses it."""
        if isinstance(value, Constant):
            is_large = not isinstance(value.value, str) and abs(value.value) >= _LARGEST
            self.doubts += [where] * is_large
        elif isinstance(value, Amount) and value.bottom == ONE:
            low, high = _CALENDAR if value.is_moment else (-_LARGEST, _LARGEST)
            if self._symbols.size_of(value) >= -low and not is_irrational(self._symbols, value):
                compare = functools.partial(self._amounts.compare, value)
                outside = self._circuit.some_of(
                    compare("<", number(low)), compare(">", number(high))
                )
                self.doubts.append(self._circuit.all_of(where, outside))

    def _results(self, sign: str, values: tuple[Value, ...], where: Gate) -> list[Outcome]:
        if sign == "..":
            return self._members(values)
        if all(isinstance(value, Constant) for value in values):
            try:
                result = ground.compute(sign, *map(ground.evaluate, values))  # pyright: ignore[reportArgumentType]
            except (HugePowerError, OverflowError):
                raise UnfitError("a constant in it is out of range") from None
            except UndefinedError:
                return []
            if isinstance(result, int | Fraction | str):
                return [(constant(result), TRUE)]
            if not isinstance(result, Formula):
                raise UnfitError("it has a compound term")
        if any(isinstance(value, Text) for value in values):
            raise UnfitError("it computes with a column of text")
        amounts = [amount for value in values if (amount := as_amount(value)) is not None]
        if len(amounts) < len(values):
            return []
        is_moment = bool(ground.gives_moment(sign, *(amount.is_moment for amount in amounts)))
        if is_moment and not all(map(self._is_whole_microseconds, amounts)):
            raise UnfitError("it moves a date by a number of days that may not be whole")
        result, is_defined = self._calculated(sign, amounts, where)
        self._doubt_cancelled(amounts, result, where)
        return [(as_value(result, is_moment), is_defined)]

    def _doubt_cancelled(self, operands: list[Amount], result: Amount, where: Gate) -> None:
        """The general engine simplifies nothing, so to it `W - W` still rests on a blank W."""
        circuit, symbols = self._circuit, self._symbols
        left = set(quantities_in(result))
        lost = {
            q for q in set(quantities_in(*operands)) - left if not symbols.are_firm(amount_of(q))
        }
        for quantity in sorted(lost.difference(circuit.below(left))) if lost else ():
            blank = symbols.reads_a_blank(amount_of(quantity))
            self.doubts.append(circuit.all_of(where, blank))

    def _members(self, ends: tuple[Value, ...]) -> list[Outcome]:
        match ends:
            case Constant(int(low)), Constant(int(high)) if high - low < _MOST_MEMBERS:
                return [(constant(member), TRUE) for member in range(low, high + 1)]
        raise UnfitError("it has an interval that is long, or ends at a cell")

    def _is_whole_microseconds(self, amount: Amount) -> bool:
        if amount.is_moment:
            return True
        nodes = map(self._circuit.nodes.__getitem__, self._circuit.below(quantities_in(amount)))
        kinds = (self._symbols.kind_of(amount_of(q)) for q in quantities_in(amount))
        return (
            amount.bottom == ONE
            and all((factor * MICROSECONDS_A_DAY).denominator == 1 for _, factor in amount.top)
            and not any(isinstance(node, Call) for node in nodes)
            and ("decimal", False) not in kinds
        )

    def _calculated(self, sign: str, amounts: list[Amount], where: Gate) -> tuple[Amount, Gate]:
        own, first, last = self._amounts, amounts[0], amounts[-1]
        zero = number(0)
        match sign, len(amounts):
            case "-", 1:
                return negative(first), TRUE
            case "|", 1:
                return self.call("abs", first), TRUE
            case "+", 2:
                return own.add(first, last), TRUE
            case "-", 2:
                return own.subtract(first, last), TRUE
            case "*", 2:
                return own.multiply(first, last), TRUE
            case "@min" | "@max", 2:
                return self.call(sign[1:], first, last), TRUE
            case "/" | "/." | "\\", 2:
                if not last.top:
                    return zero, FALSE
                result = own.divide(first, last)
                if sign != EXACT_QUOTIENT:
                    result = self.call("trunc", result)
                if sign == "\\":
                    result = own.subtract(first, own.multiply(last, result))
                return result, own.compare(last, "!=", zero)
            case "**" | "**.", 2:
                return self._power(first, last, sign == EXACT_POWER, where)
            case "@round", 2:
                return self._rounded(first, last), TRUE
            case "@sqrt" | "@ln", 1:
                is_defined = own.compare(first, ">=" if sign == "@sqrt" else ">", zero)
                return self.call(sign[1:], first), is_defined
            case "@exp", 1:
                return self.call("exp", first), TRUE
        raise UnfitError(f"it uses `{sign}`")

    def call(self, function: str, *arguments: Amount) -> Amount:
        plain = tuple(argument._replace(is_moment=False) for argument in arguments)
        return amount_of(self._circuit.add(Call(function, plain)))  # pyright: ignore[reportArgumentType]

    def _power(
        self, base: Amount, exponent: Amount, is_exact: bool, where: Gate
    ) -> tuple[Amount, Gate]:
        own, zero = self._amounts, number(0)
        count = constant_of(exponent.top) if exponent.bottom == ONE else None
        if isinstance(count, int) and abs(count) <= _MOST_FACTORS and (is_exact or count >= 0):
            power = functools.reduce(own.multiply, itertools.repeat(base, abs(count)), number(1))
            if count >= 0:
                return power, TRUE
            return own.divide(number(1), power), own.compare(base, "!=", zero)
        if not is_exact:
            raise UnfitError("it has a power of integers whose exponent is not a small constant")
        # A logarithm serves only for a base above zero.
        self.doubts.append(self._circuit.all_of(where, own.compare(base, "<=", zero)))
        return self.call("exp", own.multiply(exponent, self.call("ln", base))), TRUE

    def _rounded(self, amount: Amount, places: Amount) -> Amount:
        """Adds a half of the amount's own sign, and drops what is left after the last place."""
        own, count = self._amounts, constant_of(places.top) if places.bottom == ONE else None
        if not isinstance(count, int) or abs(count) > 15:
            raise UnfitError("it rounds to a number of places that is not a small constant")
        unit = number(10**count if count >= 0 else Fraction(1, 10**-count))
        is_positive = self._symbols.indicator(own.compare(amount, ">=", number(0)))
        half = own.subtract(is_positive, number(Fraction(1, 2)))
        return own.divide(self.call("trunc", own.add(own.multiply(amount, unit), half)), unit)


def is_irrational(symbols: Symbols, value: Value) -> bool:
    """Whether a value may rest on a root, a logarithm or a power that has no last place."""
    circuit = symbols.circuit
    fringe, seen = list(quantities_in(value)), set[int]()
    while fringe:
        node = circuit.nodes[quantity := fringe.pop()]
        if isinstance(node, Call) and quantity not in seen:
            if node.function in ("sqrt", "ln", "exp"):
                return True
            seen.add(quantity)
            fringe += quantities_in(*node.arguments)
    return False

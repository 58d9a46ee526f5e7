"""Turns an aggregate over the elements of one unit into numbers and gates."""

import functools
from collections.abc import Sequence

from .amounts import number, total
from .calculations import Calculator, Outcome
from .circuit import ONE, Amount, Gate, Text, Value
from .policy import Atom
from .symbols import GREATEST, LEAST, Symbols, UnfitError, as_amount, as_value

_MOST_EXTREMES = 64


def merged(atoms: Sequence[Atom], symbols: Symbols) -> list[Atom]:
    """Makes one atom of those whose arguments are written alike."""
    gates: dict[tuple[Value, ...], list[Gate]] = {}
    for arguments, gate in atoms:
        gates.setdefault(arguments, []).append(gate)
    return [Atom(arguments, symbols.some_of(own)) for arguments, own in gates.items()]


class Totals:
    """The value of one aggregate. Each element is a tuple, and the gate under which it counts."""

    def __init__(
        self,
        function: str,
        elements: Sequence[Atom],
        symbols: Symbols,
        calculator: Calculator,
        where: Gate,
    ) -> None:
        self._function, self._symbols, self._calculator = function, symbols, calculator
        self._circuit, self._where = symbols.circuit, where
        self._elements = merged(elements, symbols)
        if function != "#count" and not all(terms for terms, _ in elements):
            raise UnfitError("it has an aggregate with an empty tuple")

    def values(self) -> list[Outcome]:
        """Returns each value that it can have, and where it has that."""
        if self._function not in ("#min", "#max"):
            return [(self._sum, self._where)]
        circuit, is_least = self._circuit, self._function == "#min"
        weights = merged([Atom(terms[:1], gate) for terms, gate in self._elements], self._symbols)
        if len(weights) > _MOST_EXTREMES:
            raise UnfitError(f"it assigns a {self._function} of too many values")
        is_empty = circuit.negation(circuit.some_of(*(gate for _, gate in weights)))
        found: list[Outcome] = [(GREATEST if is_least else LEAST, is_empty)]
        for (weight,), gate in weights:
            is_beaten = self._has("<" if is_least else ">", weight)
            found.append((weight, circuit.all_of(gate, circuit.negation(is_beaten))))
            blank = self._symbols.reads_a_blank(weight)
            self._calculator.doubts_if_shown.append(circuit.all_of(self._where, gate, blank))
        return [(value, circuit.all_of(self._where, gate)) for value, gate in found]

    def reaches(self, relation: str, limit: Value) -> Gate:
        if self._function not in ("#min", "#max"):
            return self._symbols.compare(self._sum, relation, limit)
        circuit, (beyond, within) = self._circuit, "<>" if self._function == "#min" else "><"
        if relation in ("=", "!="):
            is_equal = circuit.all_of(self.reaches("<=", limit), self.reaches(">=", limit))
            return is_equal if relation == "=" else circuit.negation(is_equal)
        if relation[0] == within:
            opposite = beyond + "=" * (relation == within)
            return circuit.negation(self.reaches(opposite, limit))
        empty = GREATEST if self._function == "#min" else LEAST
        is_met_by_none = self._symbols.compare(empty, relation, limit)
        return circuit.some_of(is_met_by_none, self._has(relation, limit))

    def _has(self, relation: str, limit: Value) -> Gate:
        """Returns where some element's weight compares so with the limit."""
        compare, circuit = self._symbols.compare, self._circuit
        tests = (
            circuit.all_of(g, compare(terms[0], relation, limit)) for terms, g in self._elements
        )
        return circuit.some_of(*tests)

    @functools.cached_property
    def _sum(self) -> Value:
        """Tuples that turn out equal count once."""
        symbols, circuit, elements = self._symbols, self._circuit, self._elements
        gates = [gate for _, gate in elements]
        for first, second, is_equal in symbols.overlaps(elements):
            is_repeat = circuit.all_of(elements[first].gate, is_equal)
            gates[second] = circuit.all_of(gates[second], circuit.negation(is_repeat))
        shares = (
            symbols.amounts.multiply(symbols.indicator(gate), self._weight(terms, gate))
            for (terms, _), gate in zip(elements, gates, strict=True)
        )
        value = as_value(total(shares))
        self._calculator.doubt_size(value, self._where)
        return value

    def _weight(self, terms: tuple[Value, ...], gate: Gate) -> Amount:
        if self._function == "#count":
            return number(1)
        if isinstance(terms[0], Text):
            raise UnfitError("it sums a column of text")
        if (weight := as_amount(terms[0])) is None:
            self._calculator.note_oddity(self._where, gate)
            return number(0)
        if self._function == "#sum+":
            is_positive = self._symbols.amounts.compare(weight, ">", number(0))
            weight = self._symbols.amounts.multiply(self._symbols.indicator(is_positive), weight)
        if weight.bottom == ONE:
            return weight
        # A call keeps the quotient whole, or the sum would be over the product of all bottoms.
        # Where the element does not count, its bottom is made 1.
        amounts, counts = self._symbols.amounts, self._symbols.indicator(gate)
        bottom = amounts.multiply(counts, amounts.subtract(Amount(weight.bottom), number(1)))
        quotient = amounts.divide(Amount(weight.top), amounts.add(bottom, number(1)))
        return self._calculator.call("min", quotient, quotient)

"""Knows what the values in a unit's atoms stand for, and builds the gates that compare them."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..analysis.columns import Column
from ..analysis.filled_cells import FilledColumn
from ..core.names import OTHER, OWN_OTHER, Constant
from ..core.numbers import Kind, Number, days_of, moment_text
from ..language import values as ground
from .amounts import Amounts, amount_of, constant_of, greatest_size, number, quantity_of
from .circuit import (
    FALSE,
    ONE,
    TRUE,
    Among,
    Amount,
    Believed,
    Call,
    Cell,
    Circuit,
    Exists,
    Gate,
    Indicator,
    IsBlank,
    Quantity,
    SameText,
    Text,
    Value,
    operands_of,
    quantities_in,
)
from .policy import Atom

_MOST_PAIRS = 20_000
LEAST, GREATEST = Constant("#inf", bare=True), Constant("#sup", bare=True)


class UnfitError(Exception):
    """A rule does something that a circuit cannot. The argument says what."""


def constant(value: Number | str, bare: bool = False) -> Constant:
    """Each value gets one form: 3.0 is 3."""
    return Constant(value, bare, not isinstance(value, int | str))


def as_amount(value: Value) -> Amount | None:
    """Returns what a value is in arithmetic, or None if it is text."""
    if not isinstance(value, Constant):
        return value if isinstance(value, Amount) else None
    if not isinstance(value.value, str):
        return number(value.value)
    days = None if value.bare else days_of(value.value)
    return None if days is None else number(days)._replace(is_moment=True)


def as_value(amount: Amount, is_moment: bool = False) -> Value:
    found = constant_of(amount.top) if amount.bottom == ONE else None
    if found is None:
        return amount._replace(is_moment=is_moment)
    return constant(moment_text(found) if is_moment else found)


class Symbols:
    """Holds a circuit, and the kinds and sizes of the cells and lookups that it reads."""

    def __init__(self) -> None:
        self.circuit = Circuit()
        self.amounts = Amounts(self.circuit)
        self.columns: dict[tuple[str, str], Column] = {}
        self.uncertain_tables: set[str] = set()
        self._kinds: dict[Quantity, tuple[Kind, bool]] = {}
        self._sizes: dict[Quantity, float] = {}
        self._members: dict[Value, tuple[str, int]] = {}
        """The table and the slot of each value that tells a unit's members apart."""
        self._blanks: dict[Quantity, Gate] = {}
        self._firm: list[bool] = []

    def cell(self, table: str, slot: int, column: Column, is_member_key: bool = False) -> Value:
        is_filled = isinstance(column, FilledColumn)
        quantity = self.circuit.add(Cell(table, slot, column.name, is_filled))
        self.columns[table, column.name] = column.siblings[column.name] if is_filled else column
        value = self.value_of(quantity, column.kind, column.bare)
        if is_member_key:
            self._members[value] = table, slot
        return value

    def value_of(self, quantity: Quantity, kind: Kind, bare: bool) -> Value:
        self._kinds[quantity] = kind, bare
        if kind == "text":
            return Text(quantity)
        return amount_of(quantity, kind in ("date", "timestamp"))

    def kind_of(self, value: Value) -> tuple[Kind, bool] | None:
        """Returns the kind of a value that is just a cell or a lookup, and whether it is bare."""
        if isinstance(value, Constant):
            return None
        quantity = value.quantity if isinstance(value, Text) else quantity_of(value)
        found = None if quantity is None else self._kinds.get(quantity)
        is_moment = isinstance(value, Amount) and value.is_moment
        return found if found and is_moment == (found[0] in ("date", "timestamp")) else None

    def indicator(self, gate: Gate) -> Amount:
        if gate in (FALSE, TRUE):
            return number(int(gate == TRUE))
        return amount_of(self.circuit.add(Indicator(gate)))

    def believed(self, modality: str, gate: Gate) -> Gate:
        return gate if self._is_firm(gate) else self.circuit.add(Believed(modality, gate))

    def some_of(self, gates: Iterable[Gate]) -> Gate:
        """As the circuit's own, but tests of one text become one test."""
        texts: dict[Quantity, set[str]] = {}
        others = []
        for gate in gates:
            if isinstance(node := self.circuit.nodes[gate], Among):
                texts.setdefault(node.quantity, set()).update(node.texts)
            else:
                others.append(gate)
        others += (self.circuit.add(Among(q, frozenset(own))) for q, own in texts.items())
        return self.circuit.some_of(*others)

    def are_firm(self, *values: Value) -> bool:
        """Whether no row has a blank that they rest on."""
        return all(map(self._is_firm, quantities_in(*values)))

    def _is_firm(self, position: int) -> bool:
        for node in self.circuit.nodes[len(self._firm) : position + 1]:
            if isinstance(node, Cell):
                column = self.columns[node.table, node.column]
                self._firm.append(node.is_filled or not column.has_unknowns)
            elif isinstance(node, Exists):
                self._firm.append(node.table not in self.uncertain_tables)
            else:
                operands = (self._firm[operand] for operand in operands_of(node))
                self._firm.append(isinstance(node, Believed | IsBlank) or all(operands))
        return self._firm[position]

    def reads_a_blank(self, value: Value) -> Gate:
        """Returns the gate that holds where a blank cell goes into a value."""
        circuit = self.circuit
        if self.are_firm(value):
            return FALSE
        if not isinstance(value, Amount):
            return circuit.some_of(*map(self._reads_a_blank, quantities_in(value)))
        products = []
        for product, _ in value.top + value.bottom:
            gates = (own.gate for q in product if isinstance(own := circuit.nodes[q], Indicator))
            blank = circuit.some_of(*map(self._reads_a_blank, product))
            products.append(circuit.all_of(blank, *gates))
        return circuit.some_of(*products)

    def _reads_a_blank(self, quantity: Quantity) -> Gate:
        if quantity not in self._blanks:
            node, gate = self.circuit.nodes[quantity], FALSE
            if isinstance(node, Call):
                gate = self.circuit.some_of(*map(self.reads_a_blank, node.arguments))
            elif isinstance(node, Cell) and not self._is_firm(quantity):
                gate = self.circuit.add(IsBlank(quantity))
            self._blanks[quantity] = gate
        return self._blanks[quantity]

    def set_size(self, quantity: Quantity, size: float) -> None:
        self._sizes[quantity] = size

    def size_of(self, amount: Amount) -> float:
        """Bounds an amount's absolute value where its cells are filled, or hold a listed value."""
        return greatest_size(amount.top, self._size)

    def _size(self, quantity: Quantity) -> float:
        if quantity not in self._sizes:
            node, size = self.circuit.nodes[quantity], 1.0
            if isinstance(node, Cell):
                column = self.columns[node.table, node.column]
                listed = column.declared if column.has_unknowns else None
                ends = [*(column.ends or ()), *(listed[:1] if listed else ()), *(listed or ())[-1:]]
                size = float(
                    min(max((abs(e) for e in ends if not isinstance(e, str)), default=0), 1e300)
                )
            elif isinstance(node, Call):
                size = 1 + max(map(self.size_of, node.arguments))
                size = math.inf if node.function == "exp" else size
            self._sizes[quantity] = size
        return self._sizes[quantity]

    def are_equal(self, first: Sequence[Value], second: Sequence[Value]) -> Gate:
        """Compares two lists as atoms are matched: a moment is not its number of days."""
        pairs = [pair for pair in zip(first, second, strict=True) if pair[0] != pair[1]]
        if any(self._surely_differ(*pair) for pair in pairs):
            return FALSE
        for left, right in (map(as_amount, pair) for pair in pairs):
            if left is not None and right is not None and left.is_moment != right.is_moment:
                raise UnfitError("it matches a date against a number")
        return self.circuit.all_of(*(self.compare(left, "=", right) for left, right in pairs))

    def distinct(self, atoms: Sequence[Atom], is_shown: bool = False) -> list[Atom]:
        """Where firm arguments make atoms equal, lets the first stand for them all.

        Arguments mean nothing where their atom cannot hold, so they are compared only elsewhere.
        If they are shown, a value that rests on a blank is null, and so equals no other.
        """
        circuit, gates = self.circuit, [[atom.gate] for atom in atoms]
        repeats: list[list[Gate]] = [[] for _ in atoms]
        for first, second, is_equal in self.overlaps(atoms):
            both = (self.believed("m", atoms[at].gate) for at in (first, second))
            pairs = zip(atoms[first].arguments, atoms[second].arguments, strict=True)
            unlike = (value for pair in pairs if is_shown and pair[0] != pair[1] for value in pair)
            is_null = circuit.some_of(*map(self.reads_a_blank, unlike))
            is_repeat = circuit.all_of(is_equal, circuit.negation(is_null), *both)
            gates[first].append(circuit.all_of(atoms[second].gate, is_repeat))
            repeats[second].append(is_repeat)
        is_new = (circuit.negation(circuit.some_of(*own)) for own in repeats)
        return [
            Atom(atom.arguments, circuit.all_of(circuit.some_of(*own), gate))
            for atom, own, gate in zip(atoms, gates, is_new, strict=True)
        ]

    def overlaps(self, atoms: Sequence[Atom]) -> list[tuple[int, int, Gate]]:
        """Returns each pair of atoms that are written differently and may be equal, and where."""
        alike: dict[object, list[int]] = defaultdict(list)
        for length in {len(atom.arguments) for atom in atoms}:
            own = {
                at: atom.arguments for at, atom in enumerate(atoms) if len(atom.arguments) == length
            }
            telling = [n for n in range(length) if self._tell_apart({a[n] for a in own.values()})]
            for at, arguments in own.items():
                alike[length, *(arguments[n] for n in telling)].append(at)
        if sum(len(own) ** 2 for own in alike.values() if len(own) > 1) > _MOST_PAIRS:
            raise UnfitError("too many of its values in one row may be equal")
        pairs = (pair for own in alike.values() for pair in itertools.combinations(own, 2))
        found = ((a, b, self.are_equal(atoms[a].arguments, atoms[b].arguments)) for a, b in pairs)
        return [overlap for overlap in found if overlap[2] != FALSE]

    def _tell_apart(self, values: set[Value]) -> bool:
        """Whether any two of these differ in every unit."""
        tables = {self._members.get(value, (None,))[0] for value in values}
        is_members = len(tables) == 1 and None not in tables
        return is_members or all(isinstance(value, Constant) for value in values)

    def _surely_differ(self, first: Value, second: Value) -> bool:
        """For two values that are not written alike."""
        if isinstance(first, Constant) and isinstance(second, Constant):
            return isinstance(first.value, str) == isinstance(second.value, str)
        left, right = self._members.get(first), self._members.get(second)
        return left is not None and right is not None and left[0] == right[0]

    def compare(self, first: Value, relation: str, second: Value) -> Gate:
        if isinstance(first, Constant) and isinstance(second, Constant):
            holds = ground.test(ground.evaluate(first), relation, ground.evaluate(second))
            return TRUE if holds else FALSE
        if first == second:
            return TRUE if ground.COMPARISONS[relation](0, 0) else FALSE
        if relation == "!=":
            return self.circuit.negation(self.compare(first, "=", second))
        if {first, second} & {LEAST, GREATEST}:
            ranks = ((value == GREATEST) - (value == LEAST) for value in (first, second))
            return TRUE if ground.COMPARISONS[relation](*ranks) else FALSE
        if relation == "=" and self._surely_differ(first, second):
            return FALSE
        left, right = as_amount(first), as_amount(second)
        if left is not None and right is not None:
            return self.amounts.compare(left, relation, right)
        if relation != "=":
            raise UnfitError("it orders text")
        if isinstance(first, Text):
            return self._is_text(first, second)
        return self._is_text(second, first) if isinstance(second, Text) else FALSE

    def _is_text(self, text: Text, other: Value) -> Gate:
        _, bare = self._kinds[text.quantity]
        if isinstance(other, Text):
            pair = sorted((text.quantity, other.quantity))
            is_alike = self._kinds[other.quantity][1] == bare
            return self.circuit.add(SameText(*pair)) if is_alike else FALSE
        if isinstance(other, Amount) or not isinstance(other.value, str):
            raise UnfitError("it compares a column of text with a number or a date")
        if other.bare and other.value.rstrip("'") in (OTHER, OWN_OTHER):
            raise UnfitError("it tests for `other`")
        if other.bare != bare or (bare and other.value == "missing"):
            return FALSE
        return self.circuit.add(Among(text.quantity, frozenset([other.value])))

"""Defines the circuit that a policy becomes: gates and exact numbers over the cells of one unit.

A *unit* is a row, or a group of rows with a *slot* for each member. A node is named by its position
in the circuit, and refers only to nodes before it. Equal nodes are one.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from ..core.names import Constant, Signature
from ..core.numbers import Number

GROUP = ""
"""The name of the table that holds each unit's key."""

Gate = int
Quantity = int
"""A node that is a `Cell`, `LookedUp`, `Indicator` or `Call`."""

Polynomial = tuple[tuple[tuple[Quantity, ...], Number], ...]
"""A sum of products, each with its factor. Both are in order, and no factor is zero."""
ONE: Polynomial = (((), 1),)


class Amount(NamedTuple):
    """An exact number. A moment is its days since 1970-01-01."""

    top: Polynomial
    bottom: Polynomial = ONE
    """It is `ONE` or not constant. Any gate that reads the amount also tests that this is not 0."""
    is_moment: bool = False


class Text(NamedTuple):
    """The text of a `Cell` or a `LookedUp`."""

    quantity: Quantity


Value = Constant | Amount | Text


class Cell(NamedTuple):
    """What a cell holds, in the table's own units. It is anything where it gives no fact."""

    table: str
    slot: int
    column: str
    is_filled: bool = False
    """Whether a blank counts as absent, so that it holds only filled cells."""


class LookedUp(NamedTuple):
    """An argument of the one row that a `Matches` gate found. It is anything if that found none."""

    match: Gate
    position: int


class Indicator(NamedTuple):
    """1 where a gate holds, and 0 where it fails."""

    gate: Gate


class Call(NamedTuple):
    """A function that no polynomial expresses. `trunc` rounds towards zero."""

    function: Literal["min", "max", "abs", "trunc", "sqrt", "ln", "exp"]
    arguments: tuple[Amount, ...]


class Truth(NamedTuple):
    holds: bool


class Not(NamedTuple):
    gate: Gate


class All(NamedTuple):
    gates: tuple[Gate, ...]


class Some(NamedTuple):
    gates: tuple[Gate, ...]


class Sign(NamedTuple):
    """Holds where a polynomial is above zero, or unless `is_strict` at zero too.

    Its last product is not constant and has the factor 1. So a test of one quantity against a
    threshold is `(((), -threshold), ((quantity,), 1))`, less the first part if that is zero.
    """

    polynomial: Polynomial
    is_strict: bool


class Among(NamedTuple):
    """Holds where a text is one of these. A blank that is `other` is none of them."""

    quantity: Quantity
    texts: frozenset[str]


class SameText(NamedTuple):
    first: Quantity
    second: Quantity


class Exists(NamedTuple):
    """Holds where a slot has a row, and that row exists. It is blank for an uncertain row."""

    table: str
    slot: int


class Applies(NamedTuple):
    """Holds where a `Cell` is not absent. It is never blank."""

    cell: Quantity


class IsBlank(NamedTuple):
    """Holds where a `Cell` is blank, whatever it is filled with. It is never blank itself."""

    cell: Quantity


class Matches(NamedTuple):
    """Holds where a large lookup has a row with these arguments. None matches anything.

    Each value is a constant, or is exactly one `Cell` or `LookedUp` of the argument's own kind.
    """

    lookup: Signature
    given: tuple[Value | None, ...]


class Believed(NamedTuple):
    """Holds where a gate is known (`k`), or is known or possible (`m`). It is never blank."""

    modality: str
    gate: Gate


Node = (
    Cell
    | LookedUp
    | Indicator
    | Call
    | Truth
    | Not
    | All
    | Some
    | Sign
    | Among
    | SameText
    | Exists
    | Applies
    | IsBlank
    | Matches
    | Believed
)

FALSE, TRUE = 0, 1


class OverBudgetError(Exception):
    """Building a circuit has taken more steps than it was allowed."""


class Circuit:
    """Holds the nodes, and simplifies gates as they are made."""

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self._positions: dict[tuple[type, Node], int] = {}
        self.steps, self.most_steps = 0, math.inf
        """How often gates have been joined, which measures the time taken, and the limit."""
        self.add(Truth(False))
        self.add(Truth(True))

    def copy(self) -> "Circuit":
        other = Circuit()
        other.nodes, other._positions = list(self.nodes), dict(self._positions)
        return other

    def add(self, node: Node) -> int:
        # Named tuples of two classes can be equal.
        position = self._positions.setdefault((type(node), node), len(self.nodes))
        if position == len(self.nodes):
            self.nodes.append(node)
        return position

    def negation(self, gate: Gate) -> Gate:
        if gate in (FALSE, TRUE):
            return TRUE - gate
        node = self.nodes[gate]
        return node.gate if isinstance(node, Not) else self.add(Not(gate))

    def all_of(self, *gates: Gate) -> Gate:
        return self._joined(All, gates, TRUE)

    def some_of(self, *gates: Gate) -> Gate:
        return self._joined(Some, gates, FALSE)

    def _joined(self, kind: type[All | Some], gates: Iterable[Gate], neutral: Gate) -> Gate:
        self.steps += 1
        if self.steps > self.most_steps:
            raise OverBudgetError
        parts = set[Gate]()
        for gate in gates:
            node = self.nodes[gate]
            parts.update(node.gates if isinstance(node, kind) and len(node.gates) <= 8 else [gate])
        parts.discard(neutral)
        denied = (node.gate for part in parts if isinstance(node := self.nodes[part], Not))
        if TRUE - neutral in parts or not parts.isdisjoint(denied):
            return TRUE - neutral
        if len(parts) < 2:
            return parts.pop() if parts else neutral
        return self.add(kind(tuple(sorted(parts))))

    def below(self, roots: Iterable[int], through_beliefs: bool = True) -> list[int]:
        """Returns these nodes and all that they read, in order."""
        found = set(roots)
        fringe = list(found)
        while fringe:
            node = self.nodes[fringe.pop()]
            if through_beliefs or not isinstance(node, Believed):
                new = set(operands_of(node)) - found
                found |= new
                fringe += new
        return sorted(found)


def quantities_in(*values: Value | None) -> Iterator[Quantity]:
    for value in values:
        if isinstance(value, Text):
            yield value.quantity
        elif isinstance(value, Amount):
            yield from (factor for product, _ in value.top + value.bottom for factor in product)


def operands_of(node: Node) -> Iterable[int]:
    match node:
        case All(gates) | Some(gates):
            return gates
        case Not(gate) | Indicator(gate) | Believed(_, gate) | LookedUp(gate, _):
            return (gate,)
        case Among(quantity, _) | Applies(quantity) | IsBlank(quantity):
            return (quantity,)
        case SameText(first, second):
            return first, second
        case Sign(polynomial, _):
            return quantities_in(Amount(polynomial))
        case Call(_, values) | Matches(_, values):
            return quantities_in(*values)
    return ()

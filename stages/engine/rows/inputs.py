"""Says which variables a circuit reads, and what their blanks may hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa

from ....kernels.rows.program import Variable
from ..analysis.classes import Cut
from ..analysis.columns import Column
from ..core.table_facts import Terms
from .blank_keys import Reach, reach_of
from .circuit import (
    Among,
    Call,
    Cell,
    Gate,
    LookedUp,
    Matches,
    Quantity,
    SameText,
    Sign,
    operands_of,
    quantities_in,
)
from .matches import Indices, Matcher, stored_form
from .number_variables import ColumnVariable, LookupVariable, NumberVariable
from .policy import Policy
from .text_variables import TextVariable

# Two texts are compared class by class where their blanks may hold no more values than this.
_MOST_COMPARED = 64
_FLAG, _UNTRIED_FLAG = Variable(0.0, 1.0, (0.0, 1.0), True), Variable(0.0, 1.0, (), False)

_Source = tuple[str, str] | LookedUp
"""A table's column, of which all slots are read alike, or an argument of a lookup."""


class Input(NamedTuple):
    """A node that is one of the kernels' variables."""

    node: int
    role: Literal["number", "text", "flag"]


class Inputs:
    """Knows how the gates test each column, and so how its cells must be given to the kernels."""

    def __init__(self, policy: Policy, nodes: Sequence[int], guesses_places: bool) -> None:
        self._guesses_places = guesses_places
        self.policy, self._nodes = policy, policy.circuit.nodes
        cuts, texts = defaultdict[_Source, set[Cut]](set), defaultdict[_Source, set](set)
        computed = set[_Source]()
        # Each is made when first asked for. Two threads that both do so make the same.
        self._matchers: dict[Gate, Matcher] = {}
        self._arguments: dict[LookedUp, pa.Array] = {}
        for at in nodes:
            match node := self._nodes[at]:
                case Sign() if found := self.threshold(node):
                    cuts[self._source(found[0])].add(found[1])
                case Sign() | Call():
                    computed.update(map(self._source, filter(self._is_read, operands_of(node))))
                case Among(quantity, named):
                    texts[self._source(quantity)].add(named)
                case SameText() if shared := self.compared(node):
                    for quantity in node:
                        texts[self._source(quantity)].update(frozenset([text]) for text in shared)
        self._texts = {source: self._of_text(source, texts[source]) for source in texts}
        self._numbers = {
            source: self._of_numbers(source, cuts[source], source in computed)
            for source in computed.union(cuts)
        }
        self._flags: dict[Gate, Variable] = {}
        for gate, reach in self._gates_to_try(nodes):
            points = (0.0,) * reach.may_miss + (1.0,) * bool(len(reach.rows))
            self._flags[gate] = Variable(points[0], points[-1], points, True)
            read = (s for s in (*self._numbers, *self._texts) if isinstance(s, LookedUp))
            if first := min((source for source in read if source.match == gate), default=None):
                self._try_rows(first, reach.rows, first in computed, texts[first])

    def _gates_to_try(self, nodes: Sequence[int]) -> Iterator[tuple[Gate, Reach]]:
        """Yields the gates over one blank that is no variable, whose outcomes can be tried instead.

        Points must be a real filling together. So only one gate over each blank gets them, and
        only one argument that it looks up. The others keep their whole ranges.
        """
        variables, taken = {*self._texts, *self._numbers}, set[Quantity]()
        for gate in nodes:
            if isinstance(node := self._nodes[gate], Matches | SameText):
                blanks = [quantity for quantity in operands_of(node) if not self.is_firm(quantity)]
                if len(blanks) != 1 or blanks[0] in taken or self._source(blanks[0]) in variables:
                    continue
                column = self._described(self._source(blanks[0]))
                if isinstance(column, Column) and (reach := self._reach(gate, node, column)):
                    taken.add(blanks[0])
                    yield gate, reach

    def _reach(self, gate: Gate, node: Matches | SameText, column: Column) -> Reach | None:
        if isinstance(node, SameText):
            # The other text is like a lookup of one row.
            return Reach(np.zeros(1, np.int64), True) if column.declared is None else None
        pairs = zip(node.given, self.policy.lookups[node.lookup].columns or (), strict=True)
        keys = [terms for value, terms in pairs for _ in quantities_in(value)]
        return reach_of(column, keys[0], self.matcher(gate).rows) if len(keys) == 1 else None

    def _try_rows(
        self, node: LookedUp, rows: Indices, is_computed: bool, tests: set[frozenset[str]]
    ) -> None:
        if isinstance(numbers := self._numbers.get(node), LookupVariable):
            numbers.try_rows(rows, is_computed)
        else:
            held = self.argument(node).take(rows).unique().to_pylist()
            self._texts[node] = TextVariable(tests, held or None)

    def is_firm(self, quantity: Quantity) -> bool:
        """Whether the analysis saw no blank that a `Cell` or a `LookedUp` rests on."""
        node = self._nodes[quantity]
        if isinstance(node, LookedUp):
            return all(map(self.is_firm, operands_of(self._nodes[node.match])))
        assert isinstance(node, Cell)
        return node.is_filled or not self.policy.columns[node.table, node.column].has_unknowns

    def _is_read(self, quantity: Quantity) -> bool:
        return isinstance(self._nodes[quantity], Cell | LookedUp)

    def _source(self, quantity: Quantity) -> _Source:
        node = self._nodes[quantity]
        assert isinstance(node, Cell | LookedUp)
        return (node.table, node.column) if isinstance(node, Cell) else node

    def _terms(self, node: LookedUp) -> Terms:
        match = self._nodes[node.match]
        assert isinstance(match, Matches)
        return (self.policy.lookups[match.lookup].columns or ())[node.position]

    def matcher(self, gate: Gate) -> Matcher:
        if gate not in self._matchers:
            match = self._nodes[gate]
            assert isinstance(match, Matches)
            columns = self.policy.lookups[match.lookup].columns or ()
            self._matchers[gate] = Matcher(match, columns)
        return self._matchers[gate]

    def argument(self, node: LookedUp) -> pa.Array:
        """Returns that argument of all the lookup's rows."""
        if node not in self._arguments:
            self._arguments[node] = stored_form(self._terms(node))
        return self._arguments[node]

    def _described(self, source: _Source) -> Column | Terms:
        return self._terms(source) if isinstance(source, LookedUp) else self.policy.columns[source]

    def _texts_of_blanks(self, source: _Source) -> list[str] | None:
        """Returns None where a blank may hold any text, or cannot be tried."""
        column = self._described(source)
        if isinstance(column, Terms):
            return None
        declared = column.declared if column.has_unknowns else []
        return None if declared is None else list(map(str, declared))

    def _of_text(self, source: _Source, tests: set[frozenset[str]]) -> TextVariable:
        found = TextVariable(tests, self._texts_of_blanks(source))
        if isinstance(source, LookedUp):
            found.variable = found.variable._replace(points=(), is_listed=False)
        return found

    def _of_numbers(self, source: _Source, cuts: set[Cut], is_computed: bool) -> NumberVariable:
        if isinstance(source, LookedUp):
            return LookupVariable(self.argument(source), self._terms(source).kind, cuts)
        return ColumnVariable(self.policy.columns[source], cuts, is_computed, self._guesses_places)

    def threshold(self, test: Sign) -> tuple[Quantity, Cut] | None:
        """Returns the cell that a test compares with a threshold, if it does nothing else."""
        *rest, (product, factor) = test.polynomial
        if len(product) != 1 or factor != 1 or any(other for other, _ in rest):
            return None
        cut = Cut(-sum(constant for _, constant in rest), test.is_strict)
        return (product[0], cut) if self._is_read(product[0]) else None

    def compared(self, test: SameText) -> list[str] | None:
        """Returns all that a blank on either side may hold, or None if that is not a few texts."""
        first, second = (self._texts_of_blanks(self._source(quantity)) for quantity in test)
        if first is None or second is None or len({*first, *second}) > _MOST_COMPARED:
            return None
        return sorted({*first, *second})

    def numbers(self, quantity: Quantity) -> NumberVariable:
        return self._numbers[self._source(quantity)]

    def texts(self, quantity: Quantity) -> TextVariable:
        return self._texts[self._source(quantity)]

    def is_guessed(self, wanted: Input) -> bool:
        numbers = self.numbers(wanted.node) if wanted.role == "number" else None
        return isinstance(numbers, ColumnVariable) and numbers.is_guessed

    def variable(self, wanted: Input) -> Variable:
        if wanted.role != "flag":
            return (self.numbers if wanted.role == "number" else self.texts)(wanted.node).variable
        is_hidden = isinstance(self._nodes[wanted.node], Matches | SameText)
        return self._flags.get(wanted.node, _UNTRIED_FLAG) if is_hidden else _FLAG

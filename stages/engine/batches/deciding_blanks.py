"""Finds, in a bucket of decided units, which blanks each possible atom depends on.

An atom that is possible depends on some blank. So where only one lies below it, that is the one.
Where several do, the chain is asked about each. The general engine gets the units in which a blank
may act through `&k` or `&m`, or is part of a shown value, and those that the chain cannot tell.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.names import Signature
from ..core.table_facts import Mask
from ..rows.bits import mask_of
from ..rows.circuit import (
    Applies,
    Believed,
    Cell,
    Exists,
    Gate,
    IsBlank,
    operands_of,
    quantities_in,
)
from ..rows.inputs import Input
from ..rows.policy import Asked, Atom, Policy
from ..rows.twins import Twins
from .byproducts import DecidedUnits

Positions = NDArray[np.int64]
PURPOSE = "decisive blanks"
_MOST_COPIED = 2_000_000
"""Twins are made of a circuit only if its nodes times its unknowns are no more than this."""


class Decisive(NamedTuple):
    """The units in which one unknown decides an answer."""

    unknown: Cell | Exists
    units: Positions
    answers: Positions
    examples: Positions
    """One of each unit's answers, as a position in `Dependence.atoms`."""


class Dependence:
    """Knows which unknowns lie below the shown atoms of one policy."""

    def __init__(self, policy: Policy, shown: Sequence[Signature]) -> None:
        self.policy, self._nodes, circuit = policy, policy.circuit.nodes, policy.circuit
        self.atoms: list[tuple[Signature, Atom]] = [
            (signature, atom) for signature in shown for atom in policy.atoms[Asked(signature)]
        ]
        gates = [atom.gate for _, atom in self.atoms]
        self._weights = Counter(gates)
        self._examples = {gate: at for at, gate in reversed(list(enumerate(gates)))}
        values = {value for _, atom in self.atoms for value in atom.arguments}
        nodes = circuit.below([*gates, *quantities_in(*values)])
        below = _unknowns_below(policy, nodes)
        self._below = {gate: below[gate] for gate in self._weights}
        self._in_values = {
            value: frozenset[int]().union(*(below[at] for at in quantities_in(value)))
            for value in values
        }
        believed = ((at, self._nodes[at]) for at in nodes)
        self.braced = {at: node.gate for at, node in believed if isinstance(node, Believed)}
        """For each `Believed` gate, the gate whose status it reads. Its outcomes are needed too."""
        self._unknowns = sorted(set[int]().union(*self._below.values(), *self._in_values.values()))
        self._can_copy = len(nodes) * len(self._unknowns) <= _MOST_COPIED
        self._twins: dict[int, Twins] = {}

    def find(self, bucket: DecidedUnits) -> tuple[list[Decisive], Mask]:
        """Also returns the units for the general engine. Some of them may be among those found."""
        blanks = {at: own for at in self._unknowns if (own := _blank(bucket, at)) is not None}
        for_general = bucket.for_general | self._beyond_gates(bucket, blanks)
        decided: dict[int, dict[Gate, Positions]] = {at: {} for at in blanks}
        shared: dict[int, dict[Gate, Positions]] = {at: {} for at in blanks}
        for gate, below in self._below.items():
            units = np.flatnonzero(_possible(bucket, gate) & ~for_general)
            own = {at: blanks[at][units] for at in below if at in blanks and len(units)}
            is_alone = np.add.reduce(list(own.values()), dtype=np.int32) == 1
            for at, is_blank in own.items():
                decided[at][gate] = units[is_blank & is_alone]
                shared[at][gate] = units[is_blank & ~is_alone]
        found = []
        for at in blanks:
            pairs = [*decided[at].items(), *self._asked(bucket, at, shared[at], for_general)]
            found += self._counted(at, pairs)
        return found, for_general

    def _beyond_gates(self, bucket: DecidedUnits, blanks: dict[int, Mask]) -> Mask:
        """Returns the units in which a blank may do more than turn the gate of a shown atom."""
        found = np.zeros(bucket.units.count, np.bool_)
        for gate in set(self.braced.values()):
            found |= _possible(bucket, gate)
        for _, atom in self.atoms:
            unknowns = {at for value in atom.arguments for at in self._in_values[value]}
            if own := [blanks[at] for at in unknowns if at in blanks]:
                found |= np.logical_or.reduce(own) & bucket.outcomes.of(atom.gate)[0]
        return found

    def _asked(
        self, bucket: DecidedUnits, unknown: int, asked: dict[Gate, Positions], for_general: Mask
    ) -> Iterator[tuple[Gate, Positions]]:
        """Yields those of the units in which the unknown changes each gate."""
        is_asked = np.zeros(bucket.units.count, np.bool_)
        for units in asked.values():
            is_asked[units] = True
        if not self._can_copy:
            for_general |= is_asked
        if not len(chosen := np.flatnonzero(is_asked & ~for_general)):
            return
        twins = self._twins_of(unknown, bucket)
        flags = np.zeros((len(twins.gates) + len(twins.beliefs), len(chosen)), np.bool_)
        for line, gate in enumerate(twins.gates):
            is_asked[:] = False
            is_asked[asked.get(gate, [])] = True
            flags[line] = is_asked[chosen]
        for line, belief in enumerate(twins.beliefs, len(twins.gates)):
            # In the units that are left, what is believed is just what holds.
            flags[line] = bucket.outcomes.of(self.braced[belief])[0][chosen]
        changes, is_untold = twins.changes(
            bucket.units, chosen, flags, lambda job, layer: bucket.decide(job, layer, PURPOSE)
        )
        for_general[chosen[is_untold]] = True
        yield from ((gate, chosen[line]) for gate, line in zip(twins.gates, changes, strict=True))

    def _twins_of(self, unknown: int, bucket: DecidedUnits) -> Twins:
        if unknown not in self._twins:
            node = self._nodes[unknown]
            assert isinstance(node, Cell | Exists)
            gates = [gate for gate, below in self._below.items() if unknown in below]
            width = dict(bucket.units.widths)[node.table]
            self._twins[unknown] = Twins(self.policy, unknown, gates, width)
        return self._twins[unknown]

    def _counted(self, unknown: int, pairs: Sequence[tuple[Gate, Positions]]) -> list[Decisive]:
        node, lengths = self._nodes[unknown], [len(units) for _, units in pairs]
        if not any(lengths):
            return []
        assert isinstance(node, Cell | Exists)
        units, turns = np.unique(np.concatenate([own for _, own in pairs]), return_inverse=True)
        answers, examples = np.zeros(len(units), np.int64), np.full(len(units), len(self.atoms))
        np.add.at(answers, turns, np.repeat([self._weights[gate] for gate, _ in pairs], lengths))
        firsts = np.repeat([self._examples[gate] for gate, _ in pairs], lengths)
        np.minimum.at(examples, turns, firsts)
        return [Decisive(node, units, answers, examples)]


def _unknowns_below(policy: Policy, nodes: Sequence[int]) -> dict[int, frozenset[int]]:
    """Takes nodes in order, and returns for each the unknowns on which its value may depend."""
    below, nothing = dict[int, frozenset[int]](), frozenset[int]()
    for at in nodes:
        match node := policy.circuit.nodes[at]:
            case Cell(table, _, name, is_filled=False):
                below[at] = frozenset([at]) if policy.columns[table, name].has_unknowns else nothing
            case Exists():
                below[at] = frozenset([at])
            case Believed() | Applies() | IsBlank():
                below[at] = nothing
            case _:
                below[at] = nothing.union(*(below[operand] for operand in operands_of(node)))
    return below


def _possible(bucket: DecidedUnits, gate: Gate) -> Mask:
    may_hold, may_fail = bucket.outcomes.words(gate)
    return mask_of(may_hold & may_fail, bucket.units.count)


def _blank(bucket: DecidedUnits, unknown: int) -> Mask | None:
    reader = bucket.prepared.reader
    if isinstance(bucket.policy.circuit.nodes[unknown], Cell):
        return reader.held(unknown).blank
    filled = reader.read(Input(unknown, "flag")).cells.filled
    return None if filled is None else ~mask_of(filled.data, bucket.units.count)

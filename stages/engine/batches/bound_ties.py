"""Finds how the possible atoms of one unit can hold together, where a bound adds them up.

Atoms that share no blank, or never fall in one group, add their own extremes. The others form a
*tie*. The chain is given a few more gates for each tie, which tell the *patterns* that its atoms
can have: the sets of them that hold in some filling.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..answers.bounds.exact_totals import NO_SUMS, Addends, Sums
from ..answers.bounds.extremes import common_bottoms
from ..answers.bounds.ratios import Ratios, size_of, times
from ..core.names import Constant
from ..core.program import Indices
from ..core.table_facts import Mask
from ..joins.relation import row_keys
from ..rows.circuit import FALSE, Believed, Cell, Circuit, Exists, Gate, Value
from ..rows.policy import Atom, Policy
from .readout import Outcomes

# A tie of up to this many atoms gets a gate for every pattern.
MOST_ATOMS_LISTED = 4


class Patterns(NamedTuple):
    """The patterns that a tie can have in some units. Each number is a position among those."""

    counts: Indices
    """For each unit, how many it has."""
    units: Indices
    numbers: Indices
    atoms: Indices
    """Each of these three has an entry for every atom that holds in every pattern."""


class SmallTie(NamedTuple):
    atoms: Sequence[Atom]
    gates: Sequence[Gate]
    """Gate n holds where just the atoms of its set bits do."""

    @classmethod
    def of(cls, atoms: Sequence[Atom], circuit: Circuit) -> "SmallTie":
        sides = [(circuit.negation(atom.gate), atom.gate) for atom in reversed(atoms)]
        return cls(atoms, [circuit.all_of(*pattern) for pattern in itertools.product(*sides)])

    def patterns(self, outcomes: Outcomes, units: Indices, possible: Mask) -> Patterns:
        """`possible` has a line for each atom, which says in which of the units it is."""
        can_be = np.array([outcomes.at(gate, units)[0] for gate in self.gates])
        holds = np.arange(len(self.gates))[:, None] >> np.arange(len(self.atoms)) & 1 > 0
        numbers, atoms, own = np.nonzero(holds[:, :, None] & can_be[:, None] & possible)
        return Patterns(can_be.sum(axis=0), own, numbers, atoms)


class LargeTie(NamedTuple):
    """Its gates speak only of a unit's possible atoms, and fail where those are fewer than two.

    They settle it where the atoms exclude each other, or where all can hold and all can fail.
    """

    atoms: Sequence[Atom]
    all_hold: Gate
    none_holds: Gate
    two_hold: Gate

    @classmethod
    def of(cls, atoms: Sequence[Atom], circuit: Circuit) -> "LargeTie":
        possible, holding, failing = [], [], []
        for gate in (atom.gate for atom in atoms):
            known, may_hold = (circuit.add(Believed(modality, gate)) for modality in "km")
            possible.append(circuit.all_of(may_hold, circuit.negation(known)))
            holding.append(circuit.all_of(gate, circuit.negation(known)))
            failing.append(circuit.all_of(may_hold, circuit.negation(gate)))
        several = _two_of(possible, circuit)
        all_hold, none_holds = (
            circuit.all_of(several, *map(circuit.negation, gates)) for gates in (failing, holding)
        )
        return cls(atoms, all_hold, none_holds, circuit.all_of(several, _two_of(holding, circuit)))

    @property
    def gates(self) -> list[Gate]:
        return [self.all_hold, self.none_holds, self.two_hold]

    def patterns(self, outcomes: Outcomes, units: Indices, possible: Mask) -> Patterns:
        """As for a `SmallTie`, but only of units in which no two of the atoms can hold together."""
        atoms, own = np.nonzero(possible)
        counts = possible.sum(axis=0) + outcomes.at(self.none_holds, units)[0]
        return Patterns(counts, own, atoms, atoms)


Tie = SmallTie | LargeTie


def _two_of(gates: Iterable[Gate], circuit: Circuit) -> Gate:
    one = two = FALSE
    for gate in gates:
        one, two = circuit.some_of(one, gate), circuit.some_of(two, circuit.all_of(one, gate))
    return two


def ties_among(
    atoms: Sequence[Atom], policy: Policy, by: Collection[int], uncertain_tables: Collection[str]
) -> list[Tie]:
    """`by` has the positions of the arguments that the bound groups by. It adds to the circuit."""
    circuit = policy.circuit
    constant = [at for at in by if _are_constants([atom.arguments[at] for atom in atoms])]
    leader = list(range(len(atoms)))

    def leader_of(atom: int) -> int:
        while leader[atom] != atom:
            leader[atom] = atom = leader[leader[atom]]
        return atom

    def can_be_blank(node: object) -> bool:
        if isinstance(node, Cell):
            return not node.is_filled and policy.columns[node.table, node.column].has_unknowns
        return isinstance(node, Exists) and node.table in uncertain_tables

    first_reader = {}
    for number, atom in enumerate(atoms):
        group = tuple(atom.arguments[at].value for at in constant)  # pyright: ignore[reportAttributeAccessIssue]
        for at in circuit.below([atom.gate], through_beliefs=False):
            if can_be_blank(circuit.nodes[at]):
                leader[leader_of(number)] = leader_of(first_reader.setdefault((at, group), number))
    tied = defaultdict[int, list[Atom]](list)
    for number, atom in enumerate(atoms):
        tied[leader_of(number)].append(atom)
    return [
        (SmallTie if len(own) <= MOST_ATOMS_LISTED else LargeTie).of(own, circuit)
        for own in tied.values()
        if len(own) > 1
    ]


def _are_constants(values: Sequence[Value]) -> bool:
    """They must be all text or all numbers, since a result does not tell 1 from "1"."""
    sorts = {isinstance(own.value, str) if isinstance(own, Constant) else None for own in values}
    return sorts in ({True}, {False})


def corrections(patterns: Patterns, rows: Indices, groups: Indices, weights: Ratios) -> Sums:
    """Returns what must be added to totals that took each atom to hold or fail by itself.

    `groups` and `weights` are those of the possible atoms. `rows` has a line for each atom of the
    tie, with its position among those in each unit, or -1.
    """
    if not len(groups):
        return NO_SUMS
    atoms, units = np.nonzero(rows >= 0)
    unit_of_row = np.empty(len(groups), np.int64)
    unit_of_row[rows[atoms, units]] = units
    # A share is what one unit adds to one group. Each gets one denominator.
    order, starts, share_of_row = _runs([unit_of_row, groups])
    bottoms = common_bottoms(weights.bottom[order], starts)
    tops = times(weights.top, bottoms[share_of_row] // weights.bottom)
    tops = tops.astype(object) if size_of(tops) * 2 * len(rows) >= 2**62 else tops
    share_groups, share_units = groups[order[starts]], unit_of_row[order[starts]]

    held = rows[patterns.atoms, patterns.units]
    by_pattern, firsts, _ = _runs([share_of_row[held], patterns.numbers])
    totals = np.add.reduceat(tops[held[by_pattern]], firsts)
    # Every share has a pattern, since each of its atoms is possible.
    counts = np.bincount(share_of_row[held[by_pattern[firsts]]])
    can_be_empty = counts < patterns.counts[share_units]
    ends = []
    for pick, sign in ((np.minimum, 1), (np.maximum, -1)):
        extremes = pick.reduceat(totals, np.cumsum(counts) - counts)
        extremes = np.where(can_be_empty, pick(extremes, 0), extremes)
        taken = np.add.reduceat(pick(tops[order], 0), starts)
        ends.append(Addends(share_groups, Ratios(sign * (extremes - taken), bottoms)))
    return Sums(*ends)


def _runs(columns: list[Indices]) -> tuple[Indices, Indices, Indices]:
    """Sorts some rows. Returns their order, where each run of equals starts, and each row's run."""
    keys = row_keys(columns)
    order = np.argsort(keys, kind="stable")
    is_first = np.ones(len(keys), np.bool_)
    is_first[1:] = keys[order[1:]] != keys[order[:-1]]
    runs = np.empty(len(keys), np.int64)
    runs[order] = np.cumsum(is_first) - 1
    return order, np.flatnonzero(is_first), runs

"""Writes rules under which some atoms hold in exactly the given patterns, each in one belief set.

They follow a decision diagram: given the earlier atoms, each is chosen, derived or left false.
There is no constraint, so any constraint in a ground program is the user's own.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..core.ground_program import Atoms
from ..core.memory import Reserve
from .ground_rules import GroundRules

if TYPE_CHECKING:
    from ..exact.cases import Cases

_NO_NODE = -1


def choose_by_cases(cases: "Cases", atoms: Atoms, ground: GroundRules, reserve: Reserve) -> None:
    """Gives each cut an atom, which says that the blank is above it, and above all before it."""
    counts = np.array(cases.cut_counts)
    cuts = np.concatenate([np.zeros(1, np.int32), ground.new_atoms(int(counts.sum()))])
    before = cuts.copy()
    before[np.cumsum(counts) - counts] = 0
    ground.add(cuts[1:, None], [before[:-1]], reserve, is_choice=True)
    for tests, outcomes, guards in cases.cases:
        literals = np.sign(guards) * cuts[np.abs(guards)]
        choose_among(outcomes, atoms[tests], ground, reserve, list(literals.T))


def choose_among(
    outcomes: NDArray[np.bool_],
    atoms: Atoms,
    ground: GroundRules,
    reserve: Reserve,
    guards: Sequence[Atoms] = (),
) -> None:
    """`atoms` has a row for each cluster, and like `outcomes` a column for each test.

    The rules apply only where the literals in the columns `guards` hold.
    """
    if len(outcomes) == 2 ** atoms.shape[1] and not guards:
        ground.add(atoms.reshape(-1, 1), [], reserve, is_choice=True)
        return
    # For each node of a level, the bodies that reach it. Each is a list of columns of literals.
    ways: list[list[list[Atoms]]] = [[[]]]
    for atom, level in zip(atoms.T, _diagram(outcomes), strict=True):
        onward: list[list[list[Atoms]]] = [[] for _ in range(level.max() + 1)]
        for bodies, (if_false, if_true) in zip(ways, level.tolist(), strict=True):
            here = [*guards] if len(ways) == 1 else _any_of(bodies, ground, reserve)
            is_free = _NO_NODE not in (if_false, if_true)
            if if_true != _NO_NODE:
                ground.add(atom[:, None], here, reserve, is_choice=is_free)
            if is_free and if_false != if_true:
                onward[if_false].append([*here, -atom])
                onward[if_true].append([*here, atom])
            else:
                onward[max(if_false, if_true)].append(here)
        ways = onward


def _any_of(bodies: list[list[Atoms]], ground: GroundRules, reserve: Reserve) -> list[Atoms]:
    if len(bodies) == 1 and len(bodies[0]) <= 2:
        return bodies[0]
    atoms = ground.new_atoms(len(bodies[0][0]))
    for body in bodies:
        ground.add(atoms[:, None], body, reserve)
    return [atoms]


def _diagram(outcomes: NDArray[np.bool_]) -> list[NDArray[np.int64]]:
    """Returns, for each test and each of its nodes, the next node if it fails and if it holds."""
    rows = outcomes[np.lexsort(outcomes.T[::-1])]
    first_difference = np.concatenate([[-1], (rows[1:] != rows[:-1]).argmax(axis=1)])
    nodes, levels = np.zeros(len(rows), np.int64), []
    for test in reversed(range(rows.shape[1])):
        prefixes = np.cumsum(first_difference < test) - 1
        children = np.full((prefixes[-1] + 1, 2), _NO_NODE)
        children[prefixes, rows[:, test].astype(np.int64)] = nodes
        keys = children[:, 0] * (len(rows) + 1) + children[:, 1]
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        nodes = inverse[prefixes]
        levels.append(children[firsts])
    return levels[::-1]

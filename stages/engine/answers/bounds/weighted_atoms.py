"""Defines atoms with firm weights, which is the form that every bound is brought to."""

from typing import NamedTuple

import numpy as np

from ...core.memory import Reserve
from ...core.program import Indices
from ...joins.ground_rules import GroundRules
from .ratios import Ratios


class WeightedAtoms(NamedTuple):
    """Where one of these atoms holds, it adds a weight between two ends to its group."""

    atoms: Indices
    groups: Indices
    least: Ratios
    greatest: Ratios
    falls: Ratios
    rises: Ratios
    """How fast the weight goes on beyond each end. A total is unbounded if these can add up."""

    @classmethod
    def firm(
        cls, atoms: Indices, groups: Indices, least: Ratios, greatest: Ratios
    ) -> "WeightedAtoms":
        still = Ratios.zeros(len(atoms))
        return cls(atoms, groups, least, greatest, still, still)

    @classmethod
    def joined(cls, parts: "list[WeightedAtoms]") -> "WeightedAtoms":
        atoms, groups, *weights = zip(*parts, strict=True)
        return cls(np.concatenate(atoms), np.concatenate(groups), *map(Ratios.joined, weights))


def none_of(
    rules: GroundRules, count: int, owners: Indices, literals: Indices, reserve: Reserve
) -> Indices:
    """Returns for each of `count` owners a literal which says that none of its own holds.

    As in a rule's body, the literal 0 always holds.
    """
    atoms = np.zeros(count, np.int64)
    has_any = np.bincount(owners, minlength=count) > 0
    atoms[has_any] = rules.new_atoms(int(has_any.sum()))
    rules.add(atoms[owners, None], [literals], reserve)
    return -atoms

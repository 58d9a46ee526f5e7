"""Brings rows whose weights may rest on blanks to firm weights, by the cheapest exact way."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...core.ground_program import FACT, UNMENTIONED, Atoms, GroundProgram
from ...core.memory import Reserve
from ...core.program import FALSE, KNOWN, Indices, Statuses
from ...exact.exact_values import NUMBER, Codes, ExactValues
from ...joins.ground_rules import GroundRules
from ..result_rows import statuses_of
from .boxes import box_weights
from .clusters import NO_FORMULA, NO_REPEATS, Clusters, OpenTests, Repeats, Rows, only
from .corners import enclosed
from .extremes import BeliefSets, Effort
from .linear_weights import linear_weights
from .ratios import Ratios
from .solved_weights import SolvedWeights
from .weighted_atoms import WeightedAtoms


class FirmWeights(NamedTuple):
    atoms: WeightedAtoms
    belief_sets: BeliefSets
    """With the new atoms."""
    effort: Effort
    is_rounded: bool
    """Whether some weights stand for numbers that are no fractions."""
    are_boxes: bool
    """Whether `boxes.py` took all the clusters."""


class Weigher:
    """Weighs the rows of one ground program. It poses each problem to the exact solver once."""

    def __init__(self, ground: GroundProgram, progress: Callable[[str], None]) -> None:
        self._ground, self._solved = ground, SolvedWeights(progress)

    def tests(self, view: Statuses) -> OpenTests:
        if (tests := self._ground.tests) is None:
            return OpenTests(*np.empty((2, 0), np.int64))
        return OpenTests(tests.codes, settled(tests.atoms, view))

    def firm(
        self,
        exact: ExactValues,
        rows: Rows,
        belief_sets: BeliefSets,
        reserve: Reserve,
        repeats: Repeats = NO_REPEATS,
        together: Indices | None = None,
    ) -> FirmWeights:
        """`together` is as in `box_weights`, and by default the rows' groups."""
        parts, effort, are_boxes, is_rounded = [], Effort(), True, False
        if len(repeats.rows) or exact.read(rows.formulas, "has_blank")[0].any():
            rules = GroundRules(len(belief_sets.view))
            clusters = Clusters(exact, rows, self.tests(belief_sets.view), repeats)
            together = rows.groups if together is None else together
            boxes, is_done, is_rounded = box_weights(clusters, together, rules, reserve)
            parts, before, rest = [boxes], self._solved.problems, np.empty(0, np.int64)
            if not (are_boxes := bool(is_done.all())):
                linear, is_linear = linear_weights(clusters, ~is_done, rules, reserve)
                rest = np.flatnonzero(~is_done & ~is_linear)
                parts += [linear, self._solved.of(clusters, rest, belief_sets, rules, reserve)]
            effort = Effort(
                linear_clusters=clusters.count - len(rest),
                solver_clusters=len(rest),
                solver_problems=self._solved.problems - before,
            )
            rows, belief_sets = only(rows, clusters.of_row < 0), belief_sets.extended(rules)
        least = greatest = rows.firm
        if (rows.formulas != NO_FORMULA).any():
            is_rounded = True
            least, greatest = (rows.firm + end for end in enclosed(exact, rows.formulas))
        parts.append(WeightedAtoms.firm(rows.atoms, rows.groups, least, greatest))
        return FirmWeights(WeightedAtoms.joined(parts), belief_sets, effort, is_rounded, are_boxes)


def weighed_rows(exact: ExactValues, atoms: Indices, groups: Indices, weights: Codes) -> Rows:
    is_firm = exact.read(weights, "sign")[0] == NUMBER
    firm = Ratios.read(exact, np.where(is_firm, weights, 0))
    return Rows(atoms, groups, firm, np.where(is_firm, NO_FORMULA, weights))


def settled(atoms: Atoms, view: Statuses) -> Indices:
    """Puts FACT for the atoms that are known, and UNMENTIONED for those that never hold."""
    statuses = statuses_of(atoms, view)
    return np.select([statuses == KNOWN, statuses == FALSE], [FACT, UNMENTIONED], atoms).astype(int)

"""Gives firm weights to the rows of any cluster, with the exact solver.

A *case* is one way in which a cluster's tests and rows can hold in a belief set. A new atom holds
in just that case, and weighs between the infimum and the supremum of those rows' sum.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.formulas import Blank, Formula, Quantity, blanks_in, parts_of
from ...core.ground_program import FACT
from ...core.memory import Reserve
from ...core.numbers import Number, simplest
from ...core.program import Indices
from ...exact.solver import extreme, patterns_of
from ...joins.ground_rules import GroundRules
from ...language.enclosures import UnsettledError
from .clusters import Clusters
from .extremes import BeliefSets
from .ratios import Ratios
from .weighted_atoms import WeightedAtoms, none_of

MOST_CASES = 256
_MOST_REPEATS = 8

Ends = tuple[Number | None, Number | None]
Tests = tuple[Formula, ...]


class UnsettledClusterError(Exception):
    """Says why a cluster has no exact extremes, and names one of its blanks."""

    def __init__(self, blank: str, reason: str) -> None:
        self.blank, self.reason = blank, reason


class SolvedWeights:
    """Keeps the solver's answers, so that each problem is posed once, whichever row has it."""

    def __init__(self, progress: Callable[[str], None]) -> None:
        self._progress = progress
        self._ends: dict[tuple[Any, ...], Ends] = {}

    @property
    def problems(self) -> int:
        return len(self._ends)

    def of(
        self,
        clusters: Clusters,
        chosen: Indices,
        belief_sets: BeliefSets,
        rules: GroundRules,
        reserve: Reserve,
    ) -> WeightedAtoms:
        """Adds to the rules, and returns the new atoms of the chosen clusters."""
        owners, misfits, groups, ends = [], [], [], []
        for done, cluster in enumerate(chosen.tolist()):
            self._progress(f"finding the bounds, {done:,} of {len(chosen):,} open rows")
            own = clusters.own_rows.at(cluster)
            try:
                for group in np.unique(clusters.rows.groups[own]).tolist():
                    rows = own[clusters.rows.groups[own] == group]
                    for literals, found in self._cases(clusters, cluster, rows, belief_sets):
                        owners += [len(ends)] * len(literals)
                        misfits += [-literal for literal in literals]
                        groups.append(group)
                        ends.append(found)
            except UnsettledError as error:
                raise UnsettledClusterError(clusters.first_blank(cluster), str(error)) from None
        pairs = np.array([owners, misfits], np.int64)
        fits = none_of(rules, len(ends), pairs[0], pairs[1], reserve)
        atoms = rules.new_atoms(len(ends))
        rules.add(atoms[:, None], [fits], reserve)
        least, greatest = (Ratios.of([pair[side] or 0 for pair in ends]) for side in (0, 1))
        falls, rises = (
            np.array([pair[side] is None for pair in ends], np.int64) for side in (0, 1)
        )
        columns = atoms.astype(np.int64), np.array(groups, np.int64), least, greatest
        return WeightedAtoms(*columns, Ratios.whole(-falls), Ratios.whole(rises))

    def _cases(
        self, clusters: Clusters, cluster: int, rows: Indices, belief_sets: BeliefSets
    ) -> list[tuple[list[int], Ends]]:
        """Returns the literals of each case in which some of the rows hold, and the ends there."""
        value, repeats = clusters.exact.value, clusters.repeats
        own = clusters.own_tests.at(cluster)
        tests = list(map(value, clusters.tests.codes[own].tolist()))
        pairs = clusters.own_repeats.at(cluster)
        pairs = pairs[np.isin(repeats.rows[pairs], rows)]
        atoms = clusters.tests.atoms[own], clusters.rows.atoms[rows], repeats.earlier_atoms[pairs]
        outcomes, held, earlier = (column.tolist() for column in atoms)
        open_atoms = sorted({atom for atom in (*outcomes, *held, *earlier) if atom > FACT})
        if (cases := belief_sets.cases(open_atoms, MOST_CASES)) is None:
            raise UnsettledError(
                f"the rows and tests that share it can hold in over {MOST_CASES} ways"
            )
        found = []
        for case in cases:
            true = {FACT, *case}
            weights = {
                row: (simplest(clusters.rows.firm.at(row)), value(int(clusters.rows.formulas[row])))
                for row, atom in zip(rows.tolist(), held, strict=True)
                if atom in true
            }
            equal = [
                (int(repeats.rows[pair]), value(int(repeats.codes[pair])))
                for pair, atom in zip(pairs.tolist(), earlier, strict=True)
                if atom in true and repeats.rows[pair] in weights
            ]
            if weights:
                holding = [test for test, a in zip(tests, outcomes, strict=True) if a in true]
                failing = [test for test, a in zip(tests, outcomes, strict=True) if a not in true]
                literals = [atom if atom in true else -atom for atom in open_atoms]
                found.append((literals, self._of_case(weights, equal, holding, failing)))
        return found

    def _of_case(
        self,
        weights: dict[int, tuple[Number, Quantity]],
        equal: list[tuple[int, Formula]],
        holding: list[Formula],
        failing: list[Formula],
    ) -> Ends:
        """`equal` has the tests under which a row is the same atom as an earlier one."""
        if len(equal) > _MOST_REPEATS:
            raise UnsettledError(f"over {_MOST_REPEATS} pairs of rows may be the same atom")
        tests, pattern = (
            [test for _, test in equal],
            (True,) * len(holding) + (False,) * len(failing),
        )
        patterns = _patterns(_renamed([*holding, *failing, *tests])) if equal else [pattern]
        found: list[Ends] = []
        for outcomes in (own[len(pattern) :] for own in patterns if own[: len(pattern)] == pattern):
            same = [pair for pair, holds in zip(equal, outcomes, strict=True) if holds]
            counted = [weight for row, weight in weights.items() if row not in dict(same)]
            formulas = [formula for _, formula in counted if formula != 0]
            total = functools.reduce(lambda *two: Formula("+", two), formulas or [0])
            yes = [*holding, *(test for _, test in same)]
            no = [*failing, *(test for test in tests if test not in yes)]
            firm, ends = sum(firm for firm, _ in counted), self._extremes(total, yes, no)
            found.append(tuple(None if end is None else firm + end for end in ends))  # pyright: ignore[reportArgumentType]
        lows, highs = ([pair[side] for pair in found] for side in (0, 1))
        return None if None in lows else min(lows), None if None in highs else max(highs)  # pyright: ignore[reportArgumentType]

    def _extremes(self, total: Quantity, holding: list[Formula], failing: list[Formula]) -> Ends:
        if not isinstance(total, Blank | Formula):
            return total, total
        total, *tests = renamed = _renamed([total, *holding, *failing])
        if (key := (renamed, len(holding))) not in self._ends:
            sides = tests[: len(holding)], tests[len(holding) :]
            least, greatest = (extreme(total, *sides, up, self._progress) for up in (False, True))
            self._ends[key] = least, greatest
        return self._ends[key]


@functools.lru_cache(maxsize=1024)
def _patterns(tests: Tests) -> list[tuple[bool, ...]]:
    return list(patterns_of(tests))


def _renamed(quantities: Sequence[Quantity]) -> tuple[Any, ...]:
    """Numbers the blanks as they occur, so that rows which pose the same problem look the same."""
    new: dict[Any, Any] = {b: replace(b, row=at) for at, b in enumerate(blanks_in(*quantities))}
    for part in parts_of(quantities):
        if isinstance(part, Formula):
            new[part] = Formula(part.sign, tuple(new.get(own, own) for own in part.operands))
    return tuple(new.get(quantity, quantity) for quantity in quantities)

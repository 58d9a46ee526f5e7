"""Finds a bound whose weights are no 64-bit integers, or whose rows rest on blanks."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from .....schemas.errors import InputError
from ...core.formulas import Formula
from ...core.ground_program import FACT, UNCONSTRAINED, UNMENTIONED, Atoms, GroundProgram
from ...core.numbers import PLACES
from ...core.program import FALSE, KNOWN, Indices, Statuses
from ...exact.exact_values import NUMBER, Codes, ExactValues
from ...joins.ground_rules import GroundRules
from ...language.enclosures import Enclosure, narrowing
from ..result_rows import MOST_DIGITS, Relation, statuses_of
from .clusters import NO_FORMULA, Clusters, OpenTests, Rows, only
from .exact_totals import NO_SUMS, Addends, Sums, Totals, as_columns
from .extremes import BeliefSets, Effort
from .groups import Weights
from .linear_weights import linear_weights
from .ratios import Ratios
from .repeats import RepeatsError, repeats_among
from .solved_weights import SolvedWeights, UnsettledClusterError
from .weighted_atoms import WeightedAtoms


class ExactBound:
    """Brings each row to firm weights, with new atoms where it must, and adds up their extremes."""

    def __init__(
        self,
        name: str,
        ground: GroundProgram,
        relation: Relation,
        weights: Weights,
        progress: Callable[[str], None],
    ) -> None:
        self._name, self._ground, self._relation, self._weights = name, ground, relation, weights
        self._solved = SolvedWeights(progress)
        self._totals = [NO_SUMS.totals(0)]

    def add_view(
        self, rows: slice, groups: Indices, count: int, view: Statuses, belief_sets: BeliefSets
    ) -> Effort:
        """Takes the relation's rows in one world view, and for each one of `count` groups."""
        sums, effort = self.sums(rows, groups, view, belief_sets)
        self._totals.append(sums.totals(count))
        return effort

    def sums(
        self, rows: slice, groups: Indices, view: Statuses, belief_sets: BeliefSets
    ) -> tuple[Sums, Effort]:
        try:
            return self._find(rows, groups, view, belief_sets)
        except UnsettledClusterError as error:
            raise _refusal(
                self._name,
                f"it rests on {error.blank}, and {error.reason}.\nFill in that cell, or list its "
                "`domain`. Or make the bound a count of the rows that pass a threshold.",
            ) from None
        except RepeatsError as error:
            raise _refusal(
                self._name,
                f"{error}, which would count once.\nGive the predicate the key of each row as an "
                "argument, as in `cost(P, A)` for `cost(A)`.",
            ) from None

    def columns(self) -> list[pa.Array]:
        return end_columns(self._name, self._totals, self._weights.fewest_places)

    def _find(
        self, chosen: slice, groups: Indices, view: Statuses, belief_sets: BeliefSets
    ) -> tuple[Sums, Effort]:
        source, effort, parts = self._relation.source, Effort(), []
        rows, arguments = self._rows(chosen, groups, view)
        if source and source.unmerged:
            exact, rules = source.values.exact, GroundRules(len(view))
            reserve = source.memory.reserving(f"A bound on `{source.signature}`")
            repeats = repeats_among(source.values, arguments, rows.atoms, belief_sets)
            clusters = Clusters(exact, rows, self._tests(view), repeats)
            linear, is_done = linear_weights(clusters, rules, reserve)
            before, rest = self._solved.problems, np.flatnonzero(~is_done)
            parts = [linear, self._solved.of(clusters, rest, belief_sets, rules, reserve)]
            effort = Effort(
                linear_clusters=int(is_done.sum()),
                solver_clusters=len(rest),
                solver_problems=self._solved.problems - before,
            )
            rows = only(rows, clusters.of_row < 0)
            belief_sets = belief_sets.extended(rules) if clusters.count else belief_sets
        is_rounded = bool((rows.formulas != NO_FORMULA).any())
        least = greatest = rows.firm
        if source and is_rounded:
            least, greatest = (
                rows.firm + end for end in _enclosed(source.values.exact, rows.formulas)
            )
        parts.append(WeightedAtoms.firm(rows.atoms, rows.groups, least, greatest))
        return _ends(WeightedAtoms.joined(parts), belief_sets, is_rounded, effort)

    def _rows(self, chosen: slice, groups: Indices, view: Statuses) -> tuple[Rows, list[Codes]]:
        """Returns the atoms that can hold, as they were ground, and their arguments."""
        relation, source = self._relation, self._relation.source
        own, atoms, arguments = np.arange(len(groups)), relation.atoms[chosen], []
        if source:
            published = np.arange(len(source.atoms))[relation.source_rows][chosen]
            every, ground = source.arguments, published
            if merged := source.unmerged:
                positions = np.zeros(len(source.atoms), np.int64)
                positions[published] = own
                ground = np.flatnonzero(statuses_of(merged.atoms, view) != FALSE)
                every, atoms = merged.arguments, merged.atoms[ground]
                own = positions[merged.rows[ground]]
            arguments = [column[ground].astype(np.int64) for column in every]
        atoms, formulas = _settled(atoms, view), np.full(len(own), NO_FORMULA)
        if self._weights.argument is None:
            return Rows(atoms, groups[own], self._weights.firm[chosen][own], formulas), arguments
        assert source
        exact, codes = source.values.exact, arguments[self._weights.argument]
        is_firm = exact.read(codes, "sign")[0] == NUMBER
        firm = Ratios.read(exact, np.where(is_firm, codes, 0))
        return Rows(atoms, groups[own], firm, np.where(is_firm, formulas, codes)), arguments

    def _tests(self, view: Statuses) -> OpenTests:
        if (tests := self._ground.tests) is None:
            return OpenTests(*np.empty((2, 0), np.int64))
        return OpenTests(tests.codes, _settled(tests.atoms, view))


def end_columns(
    name: str, totals: Sequence[tuple[Totals, Totals]], fewest_places: int
) -> list[pa.Array]:
    """Returns a bound's `min` and `max`, from the totals of each world view in turn."""
    least, negated_greatest = zip(*totals, strict=True)
    if (found := as_columns(least, negated_greatest, fewest_places)) is None:
        raise _refusal(name, f"a total has over {MOST_DIGITS} digits.\nUse a larger unit.")
    return found


def _refusal(name: str, fault: str) -> InputError:
    return InputError(f"The bound `{name}` cannot be settled exactly: {fault}", ("bounds", name))


def _settled(atoms: Atoms, view: Statuses) -> Indices:
    """Puts FACT for the atoms that are known, and UNMENTIONED for those that never hold."""
    statuses = statuses_of(atoms, view)
    return np.select([statuses == KNOWN, statuses == FALSE], [FACT, UNMENTIONED], atoms).astype(int)


def _enclosed(exact: ExactValues, codes: Codes) -> tuple[Ratios, Ratios]:
    """Returns close fractions below and above some irrational numbers, and zero for zero."""
    distinct, positions = np.unique(codes, return_inverse=True)
    ends = [_on_a_fine_grid(exact.value(code)) if code else (0, 0) for code in distinct.tolist()]
    least, greatest = (Ratios.of([pair[side] for pair in ends])[positions] for side in (0, 1))
    return least, greatest


def _on_a_fine_grid(number: Formula) -> Enclosure:
    """The result table has this number too, so it can be enclosed that closely."""
    unit = 10 ** (2 * PLACES)
    low, high = next(ends for ends in narrowing(number) if (ends[1] - ends[0]) * unit < 1)
    return Fraction(math.floor(low * unit), unit), Fraction(math.ceil(high * unit), unit)


def _ends(
    weighted: WeightedAtoms, belief_sets: BeliefSets, is_rounded: bool, effort: Effort
) -> tuple[Sums, Effort]:
    is_free = weighted.atoms == UNCONSTRAINED
    known, free = only(weighted, weighted.atoms == FACT), only(weighted, is_free)
    assert (free.greatest.top >= 0).all()
    chosen = only(weighted, weighted.atoms > FACT)
    lower = upper = belief_sets.shares(chosen.atoms, chosen.groups, chosen.least)
    if (chosen.greatest - chosen.least).top.any():
        upper = belief_sets.shares(chosen.atoms, chosen.groups, chosen.greatest)
    addends = (
        [(known.groups, known.least), (lower.groups, lower.least)],
        [(known.groups, -known.greatest), (free.groups, -free.greatest)],
    )
    addends[1].append((upper.groups, -upper.greatest))
    ends = []
    for parts, growth in zip(addends, (chosen.falls, -chosen.rises), strict=True):
        groups, numbers = zip(*parts, strict=True)
        moves = growth.top != 0
        shares = belief_sets.shares(chosen.atoms[moves], chosen.groups[moves], growth[moves])
        unbounded = shares.groups[shares.least.top < 0]
        ends.append(Addends(np.concatenate(groups), Ratios.joined(numbers), unbounded))
    effort = Effort(*map(sum, zip(effort, lower.effort, Effort(len(free.atoms)), strict=True)))
    return Sums(ends[0], ends[1], is_rounded), effort

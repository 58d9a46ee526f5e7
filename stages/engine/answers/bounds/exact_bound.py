"""Finds a bound whose weights are no 64-bit integers, or whose rows rest on blanks."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from .....schemas.errors import InputError
from ...core.ground_program import FACT, UNCONSTRAINED, GroundProgram
from ...core.program import FALSE, Indices, Statuses
from ...exact.exact_values import Codes
from ..result_rows import MOST_DIGITS, Relation, statuses_of
from .clusters import NO_FORMULA, NO_REPEATS, Rows, only
from .exact_totals import NO_SUMS, Addends, Sums, Totals, as_columns
from .extremes import BeliefSets, Effort
from .firm_weights import Weigher, settled, weighed_rows
from .groups import Weights
from .ratios import Ratios
from .repeats import RepeatsError, repeats_among
from .solved_weights import UnsettledClusterError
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
        self._name, self._relation, self._weights = name, relation, weights
        self._weigher = Weigher(ground, progress)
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
        rows, arguments = self._rows(chosen, groups, view)
        if (source := self._relation.source) is None:
            weighted = WeightedAtoms.firm(rows.atoms, rows.groups, rows.firm, rows.firm)
            return _ends(weighted, belief_sets, False, Effort())
        repeats = NO_REPEATS
        if source.unmerged:
            repeats = repeats_among(source.values, arguments, rows.atoms, belief_sets)
        reserve = source.memory.reserving(f"A bound on `{source.signature}`")
        found = self._weigher.firm(source.values.exact, rows, belief_sets, reserve, repeats)
        return _ends(found.atoms, found.belief_sets, found.is_rounded, found.effort)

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
        atoms, formulas = settled(atoms, view), np.full(len(own), NO_FORMULA)
        if self._weights.argument is None:
            return Rows(atoms, groups[own], self._weights.firm[chosen][own], formulas), arguments
        assert source
        codes = arguments[self._weights.argument]
        return weighed_rows(source.values.exact, atoms, groups[own], codes), arguments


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
    known_growth = known.falls, -known.rises
    for parts, growth, own in zip(
        addends, (chosen.falls, -chosen.rises), known_growth, strict=True
    ):
        groups, numbers = zip(*parts, strict=True)
        moves = growth.top != 0
        shares = belief_sets.shares(chosen.atoms[moves], chosen.groups[moves], growth[moves])
        unbounded = np.concatenate([shares.groups[shares.least.top < 0], known.groups[own.top < 0]])
        ends.append(Addends(np.concatenate(groups), Ratios.joined(numbers), unbounded))
    effort = Effort(*map(sum, zip(effort, lower.effort, Effort(len(free.atoms)), strict=True)))
    return Sums(ends[0], ends[1], is_rounded), effort

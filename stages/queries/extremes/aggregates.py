"""Finds the infimum of a sum, a quotient of sums, a minimum or a maximum, for all groups at once.

Each is over the outcomes in which the group has a value. A supremum is the infimum of the negated
weights, negated. Infinity stands for a group that never has a value.
"""

import functools
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...engine.answers.bounds.clusters import NO_FORMULA, NO_REPEATS, Clusters, Rows, only
from ...engine.answers.bounds.firm_weights import FirmWeights
from ...engine.answers.bounds.ratios import Ratios, times
from ...engine.answers.bounds.weighted_atoms import WeightedAtoms
from ...engine.core.ground_program import FACT
from ...engine.core.program import Indices
from .outcomes import Outcomes
from .totals import Atoms, Totals, infinities, least_by_group, least_rows, on_one_bottom


class UnsuitedError(Exception):
    """These rows lack what makes a method exact, so the rules must work out the whole aggregate."""


class Ends(NamedTuple):
    """Each group's infimum and supremum. They may be infinite."""

    low: Ratios
    high: Ratios


def _negated(atoms: WeightedAtoms) -> WeightedAtoms:
    _, _, least, greatest, falls, rises = atoms
    return atoms._replace(least=-greatest, greatest=-least, falls=-rises, rises=-falls)


def _atoms_of(rows: Rows | WeightedAtoms) -> Atoms:
    return rows.atoms, rows.groups


def _has_known(rows: Rows, count: int) -> np.ndarray:
    return np.bincount(rows.groups[rows.atoms == FACT], minlength=count) > 0


def joined(parts: Sequence[Rows]) -> Rows:
    atoms, groups, firm, formulas = zip(*parts, strict=True)
    whole = np.concatenate
    return Rows(whole(atoms), whole(groups), Ratios.joined(firm), whole(formulas))


def _one_condition(members: Sequence[Rows], count: int) -> Atoms:
    """Returns rows of which a group has one just where it has one from each of these lists."""
    is_open = np.array([~_has_known(rows, count) for rows in members])
    if (is_open.sum(axis=0) > 1).any():
        raise UnsuitedError
    chosen = is_open.argmax(axis=0)
    return _atoms_of(
        joined([only(rows, chosen[rows.groups] == n) for n, rows in enumerate(members)])
    )


def _totals(outcomes: Outcomes, firm: FirmWeights, members: Atoms, count: int) -> Totals:
    return Totals(firm.belief_sets, _atoms_of(firm.atoms), members, count, outcomes.reserve)


def _unless_unbounded(totals: Totals, atoms: WeightedAtoms, least: Ratios) -> Ratios:
    if not atoms.falls.top.any():
        return least
    return least.where(totals.least(atoms.falls).top >= 0, -infinities(len(least)))


def _of_sums(totals: Totals, atoms: WeightedAtoms) -> Ends:
    low, high = (
        _unless_unbounded(totals, own, totals.least(own.least)) for own in (atoms, _negated(atoms))
    )
    return Ends(low, -high)


def always_has(outcomes: Outcomes, rows: Rows) -> np.ndarray:
    """Says which groups have one of these rows in every outcome."""
    found = _has_known(rows, outcomes.group_count)
    rows = only(rows, ~found[rows.groups])
    ones = Ratios.whole(np.ones(len(rows.atoms)))
    shares = outcomes.belief_sets.shares(rows.atoms, rows.groups, ones)
    found[shares.groups[shares.least.top > 0]] = True
    return found


def of_sum(outcomes: Outcomes, rows: Rows, members: Sequence[Rows]) -> Ends:
    """The sum has a value where the group has a row from each of the `members`."""
    count = outcomes.group_count
    firm = outcomes.firm(rows)
    return _of_sums(_totals(outcomes, firm, _one_condition(members, count), count), firm.atoms)


def of_values(outcomes: Outcomes, rows: Rows) -> Ends:
    """Returns the least and the greatest value that any of a group's rows can have."""
    low = high = rows.firm
    if len(pending := np.flatnonzero(rows.formulas != NO_FORMULA)):
        own = only(rows, pending)._replace(groups=np.arange(len(pending)))
        firm = outcomes.firm(own)
        found = _of_sums(_totals(outcomes, firm, _atoms_of(own), len(pending)), firm.atoms)
        low, high = (end.placed(pending, rows.firm) for end in found)
    count = outcomes.group_count
    return Ends(least_by_group(rows.groups, low, count), -least_by_group(rows.groups, -high, count))


def highest_minimum(outcomes: Outcomes, rows: Rows, is_negated: bool) -> Ratios:
    """Returns the supremum of the least weight in each group, or of the least negated one.

    With a group's atoms in order of weight, that is the weight of the last one such that all before
    it can fail while some other holds. A binary search finds it.
    """
    count = outcomes.group_count
    _require_rising_together(outcomes, rows)
    firm = outcomes.firm(rows._replace(groups=np.arange(len(rows.atoms))))
    atoms = _negated(firm.atoms) if is_negated else firm.atoms
    weights = atoms.greatest.where(atoms.rises.top <= 0, infinities(len(atoms.atoms)))
    groups, known = rows.groups[atoms.groups], np.flatnonzero(atoms.atoms == FACT)
    known = known[least_rows(groups[known], weights[known])]
    ceilings = weights[known].placed(groups[known], infinities(count))[groups]
    is_below = (atoms.atoms != FACT) & (weights.lies_below(ceilings) | ceilings.is_infinite)
    kept = np.concatenate([np.flatnonzero(is_below), known])
    kept = kept[np.lexsort([_ranks(weights[kept]), groups[kept]])]

    groups, listed = groups[kept], (atoms.atoms[kept], groups[kept])
    totals = Totals(firm.belief_sets, listed, listed, count, outcomes.reserve)
    low, high = (np.searchsorted(groups, np.arange(count), side) for side in ("left", "right"))
    while (high - low > 1).any():
        middle = (low + high) // 2
        can_fail = totals.least(Ratios.whole(np.arange(len(kept)) < middle[groups])).top == 0
        low, high = np.where(can_fail, middle, low), np.where(can_fail, high, middle)
    found = np.flatnonzero(totals.has_member)
    return weights[kept[low[found]]].placed(found, -infinities(count))


def _ranks(numbers: Ratios) -> Indices:
    pairs = list(zip(numbers.top.tolist(), numbers.bottom.tolist(), strict=True))
    values = {pair: Fraction(*pair) if pair[1] else np.inf for pair in set(pairs)}
    ranks = {pair: rank for rank, pair in enumerate(sorted(values, key=values.__getitem__))}
    return np.array([ranks[pair] for pair in pairs], np.int64)


def _require_rising_together(outcomes: Outcomes, rows: Rows) -> None:
    """All of a group's rows must be able to come near their suprema in one outcome.

    They can, if those that share a cluster have one formula, or exclude each other.
    """
    if not (rows.formulas != NO_FORMULA).any():
        return
    clusters = Clusters(outcomes.exact, rows, outcomes.tests, NO_REPEATS)
    rows, of_row = only(rows, clusters.of_row >= 0), clusters.of_row[clusters.of_row >= 0]
    _, firsts, sets = np.unique(
        rows.groups * clusters.count + of_row, return_index=True, return_inverse=True
    )
    is_mixed = np.isin(sets, sets[rows.formulas != rows.formulas[firsts][sets]])
    mixed = rows.atoms[is_mixed], sets[is_mixed]
    totals = Totals(outcomes.belief_sets, mixed, mixed, len(firsts), outcomes.reserve)
    if (totals.least(-Ratios.whole(np.ones(int(is_mixed.sum())))).top < -1).any():
        raise UnsuitedError


def of_quotient(outcomes: Outcomes, tops: Rows, bottoms: Rows, members: Sequence[Rows]) -> Ends:
    """As `of_sum`, for the sum of the `tops` over that of the `bottoms`."""
    count = outcomes.group_count
    rows = joined([tops, bottoms._replace(groups=bottoms.groups + count)])
    firm = outcomes.firm(rows, rows.groups % count)
    is_bottom, atoms = firm.atoms.groups >= count, firm.atoms
    firm = firm._replace(atoms=(atoms := atoms._replace(groups=atoms.groups % count)))
    is_firm = not (bottoms.formulas != NO_FORMULA).any()
    # Only boxes keep the two sums in step. A divisor that grows without end has no worst case.
    if not is_firm and not (firm.are_boxes and not (atoms.falls.top | atoms.rises.top).any()):
        raise UnsuitedError

    zero = Ratios.zeros(len(is_bottom))
    divisors = Ends(*(end.where(is_bottom, zero) for end in (atoms.least, atoms.greatest)))
    condition = _one_condition(members, count)
    totals = _totals(outcomes, firm, condition, count)
    if (is_unsure := totals.least(divisors.low).top <= 0).any():
        # A divisor of zero gives no value. If none of its parts is negative, one must be positive.
        is_sure = np.all([_has_known(own, count) for own in members], axis=0)
        positive = only(bottoms, is_unsure[bottoms.groups] & (bottoms.firm.top != 0))
        if not is_firm or (positive.firm.top < 0).any() or (is_unsure & ~is_sure).any():
            raise UnsuitedError
        kept = ~is_unsure[condition[1]]
        atoms_of, groups = (
            np.concatenate([own[kept], more])
            for own, more in zip(condition, _atoms_of(positive), strict=True)
        )
        totals = _totals(outcomes, firm, (atoms_of, groups), count)

    least = functools.partial(_least_quotient, totals, atoms.groups, divisors)
    low, high = (
        _unless_unbounded(totals, own, least(zero.where(is_bottom, own.least)))
        for own in (atoms, _negated(atoms))
    )
    return Ends(low, -high)


def _least_quotient(totals: Totals, groups: Indices, bottoms: Ends, tops: Ratios) -> Ratios:
    """Dinkelbach's method: some outcome's quotient is below q if `top - q * bottom` is negative.

    Each round takes the quotient of the outcome in which that is least. The quotients fall, and
    there are finitely many, so it ends. It seldom takes more than five rounds.
    """
    scaled, _ = on_one_bottom(groups, len(totals.has_member), tops, *bottoms)
    (weights, low, high), groups = map(totals.merged, scaled), totals.groups
    top, bottom = totals.least_beside(weights, low)
    while True:
        quotients = Ratios(top, np.where(totals.has_member, bottom, 1)).reduced()
        divisors = np.where(quotients.top[groups] > 0, high, low)
        gaps = times(weights, quotients.bottom[groups]) - times(quotients.top[groups], divisors)
        gap, bottom = totals.least_beside(gaps, divisors)
        if not gap[totals.has_member].any():
            return quotients.where(totals.has_member, infinities(len(quotients)))
        top = (gap + times(quotients.top, bottom)) // quotients.bottom

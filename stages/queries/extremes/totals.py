"""Finds the least total of each group over the outcomes in which that group has a member.

Components choose independently, and a *share* is what one of them adds to one group. So the least
total is the sum of the shares' least, plus the smallest extra cost at which one share has a member.
"""

import math

import numpy as np

from ...engine.answers.bounds.extremes import BeliefSets, common_bottoms
from ...engine.answers.bounds.ratios import Mask, Ratios, Whole, narrowed, size_of, times
from ...engine.answers.result_rows import statuses_of
from ...engine.core.ground_program import FACT, UNMENTIONED
from ...engine.core.memory import Reserve
from ...engine.core.program import UNSOLVED, Indices
from ...engine.joins.ground_rules import GroundRules

Atoms = tuple[Indices, Indices]
"""Some atoms, with FACT for a known one, and the group of each."""


def infinities(count: int) -> Ratios:
    return Ratios(np.ones(count, np.int64), np.zeros(count, np.int64))


def least_by_group(groups: Indices, numbers: Ratios, count: int) -> Ratios:
    """A group with no number gets infinity."""
    rows = least_rows(groups, numbers)
    return numbers[rows].placed(groups[rows], infinities(count))


def least_rows(groups: Indices, numbers: Ratios) -> Indices:
    """Returns a row with each group's least number. Neighbours compete, which halves each group."""
    rows = np.argsort(groups, kind="stable")
    while (has_next := groups[rows[:-1]] == groups[rows[1:]]).any():
        starts = np.flatnonzero(np.append(True, ~has_next))
        positions = np.arange(len(rows)) - np.repeat(starts, np.diff(starts, append=len(rows)))
        is_kept = positions % 2 == 0
        pairs = np.flatnonzero(is_kept[:-1] & has_next)
        beaten = pairs[numbers[rows[pairs + 1]].lies_below(numbers[rows[pairs]])]
        rows[beaten] = rows[beaten + 1]
        rows = rows[is_kept]
    return rows


def on_one_bottom(groups: Indices, count: int, *columns: Ratios) -> tuple[list[Whole], Whole]:
    """Returns the numerators over one denominator for each group, and those denominators."""
    bottoms = np.concatenate([numbers.bottom for numbers in columns])
    if (unit := small_multiple(bottoms, 40)) is not None:
        units = np.full(count, unit)
    else:
        every = np.tile(groups, len(columns))
        order = np.argsort(every, kind="stable")
        starts = np.flatnonzero(np.diff(every[order], prepend=-1))
        found = common_bottoms(bottoms[order], starts)
        units = np.ones(count, found.dtype)
        units[every[order[starts]]] = found
    return [narrowed(times(own.top, units[groups] // own.bottom)) for own in columns], units


def small_multiple(numbers: Whole, most_bits: int) -> int | None:
    """Returns their least common multiple, unless that has more bits."""
    found = 1
    while len(
        numbers := numbers[(found if found < 2**62 else np.array([found], object)) % numbers != 0]
    ):
        if (
            found := math.lcm(found, *numbers[:: max(len(numbers) // 64, 1)].tolist())
        ) >> most_bits:
            return None
    return found


def _sums(groups: Indices, numbers: Whole, count: int) -> Whole:
    is_wide = size_of(numbers) * len(numbers) >= 2**62
    sums = np.zeros(count, object if is_wide else np.int64)
    np.add.at(sums, groups, numbers.astype(sums.dtype))
    return narrowed(sums)


class Totals:
    """Adds up weights of the `terms`, in the outcomes in which one of a group's `members` holds.

    The terms of one atom in one group are merged. So are a group's known terms, which are a share.
    """

    def __init__(
        self, belief_sets: BeliefSets, terms: Atoms, members: Atoms, count: int, reserve: Reserve
    ) -> None:
        self._count, self._groups_of_terms, width = count, terms[1], len(belief_sets.view) + 1
        components, is_known = belief_sets.components_of(terms[0])
        atoms = np.where(components >= 0, terms[0], np.where(is_known, FACT, UNMENTIONED))
        pairs, self._merging = np.unique(terms[1] * (width + 1) + atoms + 1, return_inverse=True)
        self.groups, self._atoms = pairs // (width + 1), pairs % (width + 1) - 1
        """Of the merged terms."""
        self._can_hold = atoms != UNMENTIONED

        own, is_known = belief_sets.components_of(members[0])
        has_known = np.bincount(members[1][is_known], minlength=count) > 0
        needed = np.flatnonzero((own >= 0) & ~has_known[members[1]])
        self.has_member = has_known | (np.bincount(members[1][needed], minlength=count) > 0)
        components = belief_sets.components_of(self._atoms.clip(FACT))[0]
        width = max(components.max(initial=0), own.max(initial=0)) + 2
        keys = self.groups * width + components + 1, (members[1] * width + own + 1)[needed]
        distinct, shares = np.unique(np.concatenate(keys), return_inverse=True)
        self._group_of_share = distinct // width
        self._shares, of_members = np.split(shares, [len(self._atoms)])

        # Each share that can give its group a member gets one atom that says it does.
        self._givers, positions, sizes = np.unique(
            of_members, return_inverse=True, return_counts=True
        )
        self._gives = np.zeros(len(sizes), np.int64)
        self._gives[positions] = bodies = members[0][needed]
        rules, is_several = GroundRules(len(belief_sets.view)), sizes[positions] > 1
        self._gives[sizes > 1] = rules.new_atoms(int((sizes > 1).sum()))
        rules.add(self._gives[positions[is_several], None], [bodies[is_several]], reserve)
        self._belief_sets = belief_sets.extended(rules)

        # A share of one possible atom can hold and can fail, and so needs no solving.
        is_open = self._atoms > FACT
        first = np.zeros(len(distinct), np.int64)
        first[self._shares[is_open]] = self._atoms[is_open]
        first[self._givers] = self._gives
        is_added = statuses_of(self._atoms.astype(np.int32), belief_sets.view) == UNSOLVED
        self._is_tied = np.zeros(len(distinct), np.bool_)
        self._is_tied[self._shares[is_open & (is_added | (self._atoms != first[self._shares]))]] = (
            True
        )

    def merged(self, weights: Whole) -> Whole:
        return _sums(self._merging, weights * self._can_hold, len(self._atoms))

    def least(self, weights: Ratios) -> Ratios:
        """Takes a weight for each term. A group that can have no member gets infinity."""
        (tops,), units = on_one_bottom(self._groups_of_terms, self._count, weights)
        (least,) = self._added([self._least_of_shares(self.merged(tops))])
        return Ratios(least, units).where(self.has_member, infinities(self._count))

    def least_beside(self, weights: Whole, others: Whole) -> list[Whole]:
        """Takes merged weights. Returns their least totals, and the others' in such an outcome."""
        # The others go into digits below the weights' own, where they only break ties.
        is_tied = self._is_tied[self._shares]
        reach = _sums(self._shares[is_tied], np.abs(others[is_tied]), len(self._is_tied))
        base, low = 2 * reach + 1, self._least_of_lone_shares(others, weights < 0)
        found = self._least_of_shares(times(weights, base[self._shares]) + others * is_tied)
        high = []
        for at, own in enumerate((slice(None), self._givers)):
            high.append(narrowed((found[at] + reach[own]) // base[own]))
            low[at] = low[at] + narrowed(found[at] - times(high[at], base[own]))
        return self._added([high, low])

    def _added(self, columns: list[list[Whole]]) -> list[Whole]:
        """Each has the results of `_least_of_shares`. The first chooses who gives the member."""
        extras = [forced - free[self._givers] for free, forced in columns]
        of_givers = self._group_of_share[self._givers]
        best = least_rows(of_givers, Ratios.whole(extras[0]))
        groups = np.concatenate([self._group_of_share, of_givers[best]])
        return [
            _sums(groups, np.concatenate([free, extra[best]]), self._count)
            for (free, _), extra in zip(columns, extras, strict=True)
        ]

    def _least_of_lone_shares(self, weights: Whole, is_wanted: Mask) -> list[Whole]:
        weights, count = weights * ~self._is_tied[self._shares], len(self._is_tied)
        free = _sums(self._shares, weights * (is_wanted | (self._atoms == FACT)), count)
        return [free, _sums(self._shares, weights, count)[self._givers]]

    def _least_of_shares(self, weights: Whole) -> list[Whole]:
        """Returns each share's least, and for each giver its least with a member."""
        free, forced = self._least_of_lone_shares(weights, weights < 0)
        own = self._is_tied[self._shares] & (weights != 0)
        atoms, shares, weights = self._atoms[own], self._shares[own], weights[own]
        count, tied = len(free), np.flatnonzero(self._is_tied[self._givers])
        # A reward above all that a share can weigh makes its least outcome one with a member.
        rewards = _sums(shares, np.abs(weights), count)[self._givers] + self._is_tied[self._givers]
        copies = np.full(count, -1)
        copies[self._givers[tied]] = count + tied
        again = copies[shares] >= 0
        found = self._belief_sets.shares(
            np.concatenate([atoms, atoms[again], self._gives[tied]]),
            np.concatenate([shares, copies[shares[again]], count + tied]),
            Ratios.whole(narrowed(np.concatenate([weights, weights[again], -rewards[tied]]))),
        )
        totals = _sums(found.groups, found.least.top, count + len(forced))
        return [narrowed(free + totals[:count]), narrowed(forced + totals[count:] + rewards)]

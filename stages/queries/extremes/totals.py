"""Finds the least total of each group over the outcomes in which that group has a member.

Components choose independently, and a *share* is what one of them adds to one group. So the least
total is the sum of the shares' least, plus the smallest extra cost at which one share has a member.
"""

import numpy as np

from ...engine.answers.bounds.extremes import BeliefSets, common_bottoms
from ...engine.answers.bounds.ratios import Ratios, narrowed, size_of, times
from ...engine.core.memory import Reserve
from ...engine.core.program import Indices
from ...engine.joins.ground_rules import GroundRules

Atoms = tuple[Indices, Indices]
"""Some atoms, with FACT for a known one, and the group of each."""


def infinities(count: int) -> Ratios:
    return Ratios(np.ones(count, np.int64), np.zeros(count, np.int64))


def placed(numbers: Ratios, rows: Indices, others: Ratios) -> Ratios:
    """Returns the others, with these numbers in these rows."""
    sides = []
    for own, rest in ((numbers.top, others.top), (numbers.bottom, others.bottom)):
        sides.append(rest.astype(np.result_type(own, rest)))
        sides[-1][rows] = own
    return Ratios(*sides)


def sum_by_group(groups: Indices, numbers: Ratios, count: int) -> Ratios:
    tops, units = _on_one_bottom(groups, numbers, count)
    return Ratios(_whole_sums(groups, tops, count), units)


def least_by_group(groups: Indices, numbers: Ratios, count: int) -> Ratios:
    """A group with no number gets infinity."""
    rows = least_rows(groups, numbers)
    return placed(numbers[rows], groups[rows], infinities(count))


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


def _on_one_bottom(groups: Indices, numbers: Ratios, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the numerators over a denominator for each group, and those denominators."""
    if (numbers.bottom == numbers.bottom[:1]).all():
        return numbers.top, np.resize(numbers.bottom[:1] if len(numbers) else 1, count)
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=-1))
    found = common_bottoms(numbers.bottom[order], starts)
    units = np.ones(count, found.dtype)
    units[groups[order[starts]]] = found
    return times(numbers.top, units[groups] // numbers.bottom), units


def _whole_sums(groups: Indices, numbers: np.ndarray, count: int) -> np.ndarray:
    is_wide = size_of(numbers) * len(numbers) >= 2**62
    sums = np.zeros(count, object if is_wide else np.int64)
    np.add.at(sums, groups, numbers.astype(sums.dtype))
    return narrowed(sums)


class Totals:
    """Adds up weights of the `terms`, in the outcomes in which one of a group's `members` holds."""

    def __init__(
        self, belief_sets: BeliefSets, terms: Atoms, members: Atoms, count: int, reserve: Reserve
    ) -> None:
        (atoms, self._groups), self._count = terms, count
        components, self._is_known = belief_sets.components_of(atoms)
        self._open = np.flatnonzero(components >= 0)
        own, is_known = belief_sets.components_of(members[0])
        has_known = np.bincount(members[1][is_known], minlength=count) > 0
        needed = np.flatnonzero((own >= 0) & ~has_known[members[1]])
        self.has_member = has_known | (np.bincount(members[1][needed], minlength=count) > 0)

        width = max(components.max(initial=0), own.max(initial=0)) + 1
        keys = (self._groups * width + components)[self._open], (members[1] * width + own)[needed]
        distinct, shares = np.unique(np.concatenate(keys), return_inverse=True)
        self._atoms, self._group_of_share = atoms[self._open], distinct // width
        self._shares, of_members = np.split(shares, [len(self._open)])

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

    def least(self, weights: Ratios) -> Ratios:
        """A group that can have no member gets infinity."""
        least, _ = self.least_beside(weights, None)
        return least.where(self.has_member, infinities(self._count))

    def least_beside(self, weights: Ratios, others: Ratios | None) -> tuple[Ratios, Ratios]:
        """Also returns the totals of some other weights, in an outcome that has that least."""
        shares, count = self._shares, len(self._group_of_share)
        tops, units = _on_one_bottom(shares, weights[self._open], count)
        if others is None:
            free, forced = self._least_of_shares(tops)
            ends = [(weights, Ratios(free, units), Ratios(forced, units[self._givers]))]
        else:
            # The others go into digits below the weights' own, where they only break ties.
            lower, lower_units = _on_one_bottom(shares, others[self._open], count)
            reach = _whole_sums(shares, np.abs(lower), count)
            base = 2 * reach + 1
            found = self._least_of_shares(times(tops, base[shares]) + lower)
            digits = []
            for totals, own in zip(found, (slice(None), self._givers), strict=True):
                high = (totals + reach[own]) // base[own]
                low = narrowed(totals - times(high, base[own]))
                digits.append((Ratios(narrowed(high), units[own]), Ratios(low, lower_units[own])))
            ends = list(zip((weights, others), *digits, strict=True))

        extras = [forced - free[self._givers] for _, free, forced in ends]
        best = least_rows(self._group_of_share[self._givers], extras[0])
        groups = self._groups[self._is_known], self._group_of_share
        groups = np.concatenate([*groups, self._group_of_share[self._givers[best]]])
        sums = [
            sum_by_group(
                groups, Ratios.joined([own[self._is_known], free, extra[best]]), self._count
            )
            for (own, free, _), extra in zip(ends, extras, strict=True)
        ]
        return sums[0], sums[-1]

    def _least_of_shares(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each share's least, and for each giver its least with a member."""
        count, givers = len(self._group_of_share), self._givers
        # A reward above all that a share can weigh makes its least outcome one with a member.
        rewards = _whole_sums(self._shares, np.abs(weights), count)[givers] + 1
        is_weighed = weights != 0
        atoms, shares, weights = (own[is_weighed] for own in (self._atoms, self._shares, weights))
        copies = np.full(count, -1)
        copies[givers] = count + np.arange(len(givers))
        again = copies[shares] >= 0
        found = self._belief_sets.shares(
            np.concatenate([atoms, atoms[again], self._gives]),
            np.concatenate([shares, copies[shares[again]], copies[givers]]),
            Ratios.whole(narrowed(np.concatenate([weights, weights[again], -rewards]))),
        )
        totals = _whole_sums(found.groups, found.least.top, count + len(givers))
        return totals[:count], narrowed(totals[count:] + rewards)

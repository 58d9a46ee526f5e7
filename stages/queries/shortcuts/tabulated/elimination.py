"""Finds the least total of each group, where a term counts only if some variables go one way each.

This is bucket elimination (Dechter, 1999). A variable's terms are replaced by one term for each way
in which its neighbours can go, which weighs the least that those terms then add up to. Variables
that share no term are eliminated in one round. The order is found once, for any weights.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....engine.answers.bounds.ratios import Mask, Whole, narrowed
from ....engine.core.program import Indices
from ..trees import require

NONE = -1
_MOST_CASES, _MOST_WORK, _MOST_ROUNDS = 4096, 2**24, 200


class Terms(NamedTuple):
    """Each has a row of variables, in which some places may be NONE, and the way that each goes."""

    groups: Indices
    variables: Indices
    ways: Indices

    def only(self, chosen: Indices | Mask) -> "Terms":
        return Terms(*(own[chosen] for own in self))

    def merged(self) -> tuple["Terms", Mask]:
        """Returns those in which no variable goes two ways, with each variable once, and which."""
        order = np.argsort(-self.variables, axis=1)
        variables, ways = (np.take_along_axis(own, order, 1) for own in self[1:])
        is_same = variables[:, 1:] == variables[:, :-1]
        is_torn = is_same & (variables[:, 1:] != NONE) & (ways[:, 1:] != ways[:, :-1])
        variables[:, 1:][is_same] = NONE
        can_count, is_used = ~is_torn.any(axis=1), (variables != NONE).any(axis=0)
        return Terms(self.groups, variables[:, is_used], ways[:, is_used]).only(
            can_count
        ), can_count


class _Round(NamedTuple):
    """Each new term has a slot for each way of its variable. Old terms are added up in those."""

    terms: Indices
    slots: Indices
    owners: Indices
    """The new term of each slot. The first is 0."""


class Elimination:
    """`sizes` says how many ways each variable has. Each group chooses its own."""

    def __init__(self, terms: Terms, sizes: Indices, group_count: int) -> None:
        self._count, self._rounds, self._work = group_count, list[_Round](), 0
        terms, self._sizes = _in_groups(terms, sizes)
        # Scattered ties let a chain lose many of its variables in each round.
        self._ties = np.arange(len(self._sizes)) * 0.6180339887498949 % 1
        self._nodes = len(terms.groups)
        numbers, last = np.arange(self._nodes), list[tuple[Indices, Indices]]()
        while True:
            is_open = (terms.variables != NONE).any(axis=1)
            last.append((numbers[~is_open], terms.groups[~is_open]))
            if not is_open.any():
                break
            require(len(self._rounds) < _MOST_ROUNDS)
            terms, numbers = self._round(terms.only(is_open), numbers[is_open])
        self._last, self._groups = map(np.concatenate, zip(*last, strict=True))

    def _chosen(self, variables: Indices) -> tuple[Indices, Indices]:
        """Returns those whose neighbours have fewer cases than any neighbour's, and those."""
        count, width = len(self._sizes), variables.shape[1]
        pairs = [np.empty(0, np.int64)]
        for at, other in ((i, j) for i in range(width) for j in range(width) if i != j):
            both = (variables[:, at] != NONE) & (variables[:, other] != NONE)
            pairs.append(variables[both, at] * count + variables[both, other])
        own, neighbours = np.divmod(np.unique(np.concatenate(pairs)), count)
        bits = np.bincount(own, np.log2(self._sizes[neighbours]), count)
        costs = bits + self._ties / 1000
        is_chosen = np.bincount(variables[variables != NONE], minlength=count) > 0
        is_chosen[own[costs[own] >= costs[neighbours]]] = False
        is_chosen &= bits <= np.log2(_MOST_CASES)
        require(is_chosen.any())
        own, neighbours = own[is_chosen[own]], neighbours[is_chosen[own]]
        chosen, places = np.flatnonzero(is_chosen), np.arange(len(own)) - np.searchsorted(own, own)
        scopes = np.full((len(chosen), places.max(initial=-1) + 1), NONE)
        scopes[np.searchsorted(chosen, own), places] = neighbours
        return chosen, scopes

    def _round(self, terms: Terms, numbers: Indices) -> tuple[Terms, Indices]:
        chosen, scopes = self._chosen(terms.variables)
        positions = np.full(len(self._sizes) + 1, NONE)
        positions[chosen] = np.arange(len(chosen))
        taken, columns = np.nonzero(positions[terms.variables] != NONE)
        buckets = positions[terms.variables[taken, columns]]
        sizes = np.where(scopes == NONE, 1, self._sizes[scopes])
        cases, strides = sizes.prod(axis=1), sizes.cumprod(axis=1) // sizes
        self._work += int(cases[buckets].sum() + (cases * self._sizes[chosen]).sum())
        require(self._work <= _MOST_WORK)

        of_new, case = spread(cases)
        groups = np.empty(len(chosen), np.int64)
        groups[buckets] = terms.groups[taken]
        ways = case[:, None] // strides[of_new] % sizes[of_new]
        new = Terms(groups[of_new], scopes[of_new], ways)

        # An old term goes into each case that agrees with its other variables.
        wanted = np.full((len(taken), scopes.shape[1]), NONE)
        for variables, own in zip(terms.variables[taken].T, terms.ways[taken].T, strict=True):
            is_it = (scopes[buckets] == variables[:, None]) & (variables[:, None] != NONE)
            wanted = np.where(is_it, own[:, None], wanted)
        old, case = spread(cases[buckets])
        into = (cases.cumsum() - cases)[buckets[old]] + case
        agrees = ((wanted[old] == ways[into]) | (wanted[old] == NONE)).all(axis=1)
        old, into, slots = old[agrees], into[agrees], self._sizes[chosen][of_new]
        own_slots = (slots.cumsum() - slots)[into] + terms.ways[taken, columns][old]
        self._rounds.append(_Round(numbers[taken][old], own_slots, spread(slots)[0]))

        kept = np.ones(len(numbers), np.bool_)
        kept[taken] = False
        added, self._nodes = self._nodes + np.arange(len(of_new)), self._nodes + len(of_new)
        return concatenated(terms.only(kept), new), np.append(numbers[kept], added)

    def least(self, weights: Sequence[Whole], members: Mask | None) -> tuple[list[Whole], Mask]:
        """Returns each group's least total of the first weights, and those of any others there.

        With `members`, it is over the outcomes in which one of those terms counts. The mask says
        which groups have such an outcome.
        """
        reach = max(np.abs(own.astype(np.float64)).sum() for own in weights)
        never = 2 * int(reach) + 2
        # `extra` is what it costs to have a member as well, and `never` if that cannot be.
        free, extra = np.zeros((2, len(weights), self._nodes), object if never >> 61 else np.int64)
        start = len(weights[0])
        free[:, :start] = weights
        if members is not None:
            extra[0, np.flatnonzero(~members)] = never
        for terms, slots, owners in self._rounds:
            count = int(owners[-1]) + 1
            new, start = slice(start, start + count), start + count
            sums = _sums(slots, free[:, terms], len(owners))
            free[:, new] = _least(owners, sums, count, never)
            if members is not None:
                forced = sums + _least(slots, extra[:, terms], len(owners), never)
                extra[:, new] = _least(owners, forced, count, 2 * never) - free[:, new]
        found = _sums(self._groups, free[:, self._last], self._count)
        more = _least(self._groups, extra[:, self._last], self._count, never)
        return list(map(narrowed, found + more)), more[0] < never


def spread(counts: Indices) -> tuple[Indices, Indices]:
    """Returns each position as often as its count says, and numbers those copies from 0."""
    positions = np.repeat(np.arange(len(counts)), counts)
    return positions, np.arange(len(positions)) - (counts.cumsum() - counts)[positions]


def _in_groups(terms: Terms, sizes: Indices) -> tuple[Terms, Indices]:
    """Gives each group variables of its own. The ways that none of its terms has become one."""
    is_there, most = terms.variables != NONE, int(sizes.max(initial=1))
    own = terms.groups[np.nonzero(is_there)[0]] * len(sizes) + terms.variables[is_there]
    distinct, numbers = np.unique(own * most + terms.ways[is_there], return_inverse=True)
    is_first = np.diff(distinct // most, prepend=-1) != 0
    firsts, of_way = np.flatnonzero(is_first), is_first.cumsum() - 1
    variables, ways = terms.variables.copy(), terms.ways.copy()
    variables[is_there], ways[is_there] = of_way[numbers], numbers - firsts[of_way[numbers]]
    given = sizes[distinct[firsts] // most % max(len(sizes), 1)]
    return Terms(terms.groups, variables, ways), np.minimum(np.bincount(of_way) + 1, given)


def concatenated(first: Terms, second: Terms) -> Terms:
    width = max(own.variables.shape[1] for own in (first, second))

    def padded(rows: Indices) -> Indices:
        return np.pad(rows, ((0, 0), (0, width - rows.shape[1])), constant_values=NONE)

    return Terms(
        np.append(first.groups, second.groups),
        np.concatenate([padded(first.variables), padded(second.variables)]),
        np.concatenate([padded(first.ways), padded(second.ways)]),
    )


def _sums(places: Indices, rows: Whole, count: int) -> Whole:
    found = np.zeros((len(rows), count), rows.dtype)
    for own, row in zip(found, rows, strict=True):
        np.add.at(own, places, row)
    return found


def _least(places: Indices, rows: Whole, count: int, otherwise: int) -> Whole:
    """Returns for each place one of its columns that is least in the first row."""
    found = np.zeros((len(rows), count), rows.dtype)
    found[0] = otherwise
    np.minimum.at(found[0], places, rows[0])
    if len(rows) > 1:
        best = np.flatnonzero(rows[0] == found[0][places])
        chosen = np.full(count, NONE)
        chosen[places[best]] = best
        found[1:, chosen != NONE] = rows[1:, chosen[chosen != NONE]]
    return found

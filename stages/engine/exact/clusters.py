"""Lays out the open tests by cluster, so that any of the clusters can be evaluated at once."""

import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.formulas import RELATIONS
from ..core.program import Indices, spans
from ..language.arithmetic import EXACT_POWER
from . import intervals
from .exact_values import BLANK, NUMBER, SIGNS, Codes, ExactValues
from .intervals import JUMPING, Floats

MOST_BITS = 32
"""A pattern of up to so many tests is an integer, with a bit for each."""


class Runs(NamedTuple):
    """Where each cluster's items lie in an array."""

    starts: Indices
    counts: Indices

    @classmethod
    def of(cls, counts: Indices) -> "Runs":
        return cls(np.cumsum(counts) - counts, counts)

    def of_all(self, which: Indices) -> Indices:
        return spans(self.starts[which], self.counts[which])

    def of_one(self, cluster: int) -> slice:
        return slice(self.starts[cluster], self.starts[cluster] + self.counts[cluster])


class Clusters:
    """A *node* is a blank, a formula that rests on one, or one use of anything else: a constant.

    A cluster's nodes lie together, with its constants last, and each formula after its operands.
    """

    def __init__(self, exact: ExactValues, tests: Codes) -> None:
        self.exact, entries = exact, exact.entries
        reached = _reached(exact, tests)
        node_of = np.empty(exact.count, np.int64)
        node_of[reached] = np.arange(len(reached))
        signs = np.where(entries.has_blank[reached], entries.sign[reached], NUMBER)
        parents = np.tile(np.flatnonzero(signs > BLANK), 2)
        operands = np.concatenate([side[reached[signs > BLANK]] for side in entries[1:3]])
        is_shared = _have_blanks(exact, operands)
        children = len(reached) + np.cumsum(~is_shared) - 1
        children[is_shared] = node_of[operands[is_shared] - exact.first]
        owners = components(len(reached), parents[is_shared], children[is_shared])
        owners = np.concatenate([owners, owners[parents[~is_shared]]])
        order = np.argsort(owners, kind="stable")
        moved = np.empty_like(order)
        moved[order] = np.arange(len(order))

        self.nodes = Runs.of(np.bincount(owners))
        self.count, self.owners = len(self.nodes.counts), owners[order]
        self.codes = np.concatenate([reached + exact.first, operands[~is_shared]])[order]
        self.signs = np.concatenate([signs, np.full((~is_shared).sum(), NUMBER, np.int8)])[order]
        self.operands = np.zeros((2, len(order)), np.int64)
        """How far on each operand's node lies."""
        sides = np.repeat([0, 1], len(parents) // 2)
        self.operands[sides, moved[parents]] = moved[children] - moved[parents]
        self.bounds = exact.intervals(self.codes)
        self.depths = np.zeros(len(order), np.int64)
        self.depths[moved[: len(reached)]] = entries.depth[reached]

        self.blank_nodes = np.flatnonzero(self.signs == BLANK)
        self.blanks = Runs.of(np.bincount(self.owners[self.blank_nodes], minlength=self.count))
        test_nodes = moved[node_of[tests - exact.first]]
        self.test_positions = np.argsort(test_nodes, kind="stable")
        """Where each cluster's tests stand among those that were given."""
        self.test_nodes = test_nodes[self.test_positions]
        self.tests = Runs.of(np.bincount(self.owners[self.test_nodes], minlength=self.count))
        turns = np.arange(len(tests)) - np.repeat(*self.tests)
        self.bits = np.zeros(len(order), np.int64)
        """For the node of a test, its bit in a pattern. Tests past `MOST_BITS` are left out."""
        self.bits[self.test_nodes] = (turns < MOST_BITS) << np.minimum(turns, MOST_BITS)

    @functools.cached_property
    def meetings(self) -> Indices:
        """Returns, for each test, the bits of the tests with the same two sides, and of those that
        hold where the sides meet. Both are 0 if the sides may pass each other without meeting.
        """
        nodes, owners = self.test_nodes, self.owners[self.test_nodes]
        sides = np.sort(self.codes[nodes + self.operands[:, nodes]], axis=0)
        pairs = np.unique(sides, axis=1, return_inverse=True)[1].ravel()
        holds = self.have_sign("<=", "=")[nodes]
        alike, holding = (
            np.bincount(pairs, self.bits[nodes] * own).astype(np.int64)[pairs] for own in (1, holds)
        )
        every = np.arange(len(self.codes))
        is_fixed = self.signs[every + self.operands] == NUMBER
        jumps = self.have_sign(*JUMPING) & (self.signs > BLANK)
        is_whole_power = is_fixed[1] & (self.bounds.low[every + self.operands[1]] >= 0)
        jumps &= ~(self.have_sign("**") & is_whole_power)
        has_positive_base = is_fixed[0] & (self.bounds.low[every + self.operands[0]] > 0)
        jumps |= self.have_sign(EXACT_POWER) & ~is_fixed[1] & ~has_positive_base
        is_smooth = np.bincount(self.owners[jumps], minlength=self.count)[owners] == 0
        return np.array([alike, holding]) * (is_smooth & self.have_sign(*RELATIONS)[nodes])

    def have_sign(self, *signs: str) -> NDArray[np.bool_]:
        return np.array([sign in signs for sign, _ in SIGNS])[self.signs]

    def formulas(self, cluster: int) -> list[Any]:
        codes = self.codes[self.test_nodes[self.tests.of_one(cluster)]]
        return list(map(self.exact.value, codes.tolist()))


class Batch:
    """Evaluates the tests of some clusters. One may stand in it many times."""

    def __init__(self, clusters: Clusters, which: Indices) -> None:
        nodes = clusters.nodes.of_all(which)
        signs = clusters.signs[nodes]
        self._bounds, self._bits = clusters.bounds.only(nodes), clusters.bits[nodes]
        self._blanks, self._tests = np.flatnonzero(signs == BLANK), np.flatnonzero(self._bits)
        self._first_tests = Runs.of(np.minimum(clusters.tests.counts[which], MOST_BITS)).starts
        formulas = np.flatnonzero(signs > BLANK)
        left, right = (side[nodes[formulas]] + formulas for side in clusters.operands)
        keys = (clusters.depths[nodes[formulas]] * len(SIGNS) + signs[formulas]) * 2
        keys += left == right
        order = np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")
        cuts = [*np.flatnonzero(np.diff(keys[order], prepend=-1)).tolist(), len(order)]
        steps = (order[start:end] for start, end in itertools.pairwise(cuts))
        self._sides = [side[nodes[self._tests]] + self._tests for side in clusters.operands]
        self._steps = [
            (SIGNS[signs[formulas[at[0]]]], formulas[at], left[at], right[at]) for at in steps
        ]

    def outcomes(self, low: Floats, high: Floats) -> tuple[Indices, Indices]:
        """Takes an interval for each blank. Returns the tests that hold, and the undecided."""
        bounds = self._bounds
        bounds.low[self._blanks], bounds.high[self._blanks] = low, high
        for (sign, count), results, left, right in self._steps:
            first = bounds.only(left)
            operands = first, first if left[0] == right[0] else bounds.only(right)
            for column, found in zip(bounds, intervals.apply(sign, *operands[:count]), strict=True):
                column[results] = found
        holding, possible = (self._as_bits(end[self._tests] > 0) for end in bounds[:2])
        return holding, possible ^ holding

    def orders(self) -> tuple[Indices, Indices, Indices]:
        """Returns the tests whose left side was surely below the right, above it, and defined."""
        left, right = map(self._bounds.only, self._sides)
        found = left.high < right.low, right.high < left.low, ~(left.may_fail | right.may_fail)
        below, above, defined = map(self._as_bits, found)
        return below, above, defined

    def _as_bits(self, marks: NDArray[np.bool_]) -> Indices:
        return np.add.reduceat(self._bits[self._tests] * marks, self._first_tests)

    def readers(self) -> Indices:
        """Returns, for each blank, the tests that rest on it."""
        bits = self._bits.copy()
        for _, results, *sides in reversed(self._steps):
            for side in sides:
                np.bitwise_or.at(bits, side, bits[results])
        return bits[self._blanks]


def components(count: int, left: Indices, right: Indices) -> Indices:
    """Numbers the connected components of a graph, by joining trees and flattening them."""
    roots = np.arange(count)
    while len(left):
        np.minimum.at(roots, np.maximum(left, right), np.minimum(left, right))
        while not np.array_equal(roots, higher := roots[roots]):
            roots = higher
        is_apart = roots[left] != roots[right]
        left, right = roots[left[is_apart]], roots[right[is_apart]]
    return (np.cumsum(roots == np.arange(count)) - 1)[roots]


def _have_blanks(exact: ExactValues, codes: Codes) -> NDArray[np.bool_]:
    holds = exact.holds(codes)
    return holds & exact.entries.has_blank[np.where(holds, codes - exact.first, 0)]


def _reached(exact: ExactValues, tests: Codes) -> Indices:
    """Returns, in order, the entries of the tests and of their parts that rest on blanks."""
    entries, frontier = exact.entries, tests - exact.first
    visit = np.full(exact.count, -1)
    visit[frontier] = 0
    frontier = frontier[entries.has_blank[frontier]]
    while len(frontier := frontier[entries.sign[frontier] > BLANK]):
        operands = np.concatenate([entries.left[frontier], entries.right[frontier]])
        frontier = operands[_have_blanks(exact, operands)] - exact.first
        frontier = frontier[visit[frontier] < 0]
        visit[frontier] = turns = np.arange(len(frontier))
        frontier = frontier[visit[frontier] == turns]  # each one once
    return np.flatnonzero(visit >= 0)

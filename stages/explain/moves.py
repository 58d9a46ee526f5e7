"""Finds how each blank of a cluster can change the cluster's tests, while the other blanks stay.

The patterns alone do not say: `X + 10*Y >= 5` can hold and fail, but for a whole Y and an X in
0..1, no change of X decides it.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..engine.core.alike import equal_rows, groups_of
from ..engine.core.formulas import Blank, Formula, blanks_in, parts_of
from ..engine.core.ground_program import Tests
from ..engine.core.numbers import Number
from ..engine.core.program import Indices
from ..engine.exact.clusters import Clusters
from ..engine.exact.exact_values import BLANK, NUMBER, SIGNS, ExactValues
from ..engine.exact.fillings import Pattern
from ..engine.exact.linear import Thresholds
from ..engine.exact.probes import BlankRanges
from ..engine.exact.problem import Problem
from ..engine.exact.shapes import Shapes
from ..engine.exact.z3_session import Z3Session
from ..engine.language.arithmetic import EXACT_QUOTIENT
from ..engine.language.enclosures import UnsettledError
from .influence import Move, Pair

MOST_QUESTIONS = 1000
"""To the solver, about one cluster."""
_MOST_PATTERNS = 128
_SCALING = [SIGNS.index((sign, 2)) for sign in ("*", EXACT_QUOTIENT)]


class Moves(NamedTuple):
    """Says which blanks each cluster has, and what they can do."""

    cluster_of: Indices
    turn_of: Indices
    """For each test: its cluster, and its position there."""
    kind_of: Indices
    kinds: list[tuple[Move, ...]]
    """Each has a move for each blank of the clusters of that kind."""
    first_blanks: Indices
    blanks: Indices
    """Their entries among the exact values, cluster by cluster."""


def find_moves(tests: Tests, watch: Callable[[], None]) -> Moves:
    clusters = Clusters(tests.exact, tests.codes)
    cluster_of, turn_of = np.empty((2, len(tests.codes)), np.int64)
    cluster_of[clusters.test_positions] = clusters.owners[clusters.test_nodes]
    turn_of[clusters.test_positions] = np.arange(len(turn_of)) - np.repeat(*clusters.tests)
    group_of = np.empty(clusters.count, np.int64)
    for number, patterns in enumerate(tests.patterns):
        group_of[cluster_of[patterns.tests[:, 0]]] = number
    kinds: dict[tuple[Move, ...], int] = {(): 0}
    kind_of = np.zeros(clusters.count, np.int64)
    search = _Search(clusters, lambda at: tests.patterns[group_of[at]].outcomes, watch)
    for members, moves in search.every_kind():
        kind_of[members] = kinds.setdefault(moves, len(kinds))
    blanks = clusters.codes[clusters.blank_nodes] - tests.exact.first
    return Moves(cluster_of, turn_of, kind_of, list(kinds), clusters.blanks.starts, blanks)


def are_firm(exact: ExactValues, blanks: Indices) -> NDArray[np.bool_]:
    """Says which of some entries are of blanks whose range holds only one value."""
    firm = np.zeros(exact.count, np.bool_)
    for column, first in zip(exact.ranges, exact.first_blanks, strict=True):
        own = np.array([low is not None and low == high for low, high, *_ in column.distinct])
        firm[first - exact.first :][: len(column.of_rows)] = own[column.of_rows]
    return firm[blanks]


class _Search:
    """Takes each cluster by the cheapest way: by its size, by its shape, or by itself."""

    def __init__(
        self,
        clusters: Clusters,
        outcomes_of: Callable[[int], NDArray[np.bool_] | None],
        watch: Callable[[], None],
    ) -> None:
        self._clusters, self._outcomes_of, self._watch = clusters, outcomes_of, watch
        self._session = Z3Session(lambda _message: watch())

    def every_kind(self) -> Iterator[tuple[Indices, tuple[Move, ...]]]:
        clusters = self._clusters
        lone = np.flatnonzero(clusters.blanks.counts == 1)
        shared = np.flatnonzero(clusters.blanks.counts > 1)
        for size, members in groups_of(clusters.tests.counts[lone]):
            yield lone[members], (Move(tuple(range(size))),)
        if not len(shared):
            return
        shapes = Shapes(clusters, BlankRanges.of(clusters), shared, self._session)
        is_left = np.ones(clusters.count, np.bool_)
        is_firm = np.zeros(len(clusters.codes), np.bool_)
        entries = clusters.codes[clusters.blank_nodes] - clusters.exact.first
        is_firm[clusters.blank_nodes] = are_firm(clusters.exact, entries)
        for shape, own in groups_of(shapes.shape[shared]):
            for members in self._free_sums(shared[own], is_firm):
                is_left[members] = False
                move = Move(tuple(range(clusters.tests.counts[shape])))
                yield members, (move,) * int(clusters.blanks.counts[shape])
            left, may_ask = shared[own][is_left[shared[own]]], True
            for problem, alike in groups_of(shapes.problem[left]):
                self._watch()
                moves = self._of_one(problem, may_ask)
                may_ask &= all(move.is_exact for move in moves)  # the rest would take as long
                yield left[alike], moves

    def _free_sums(self, members: Indices, is_firm: NDArray[np.bool_]) -> Iterator[Indices]:
        """Yields clusters of one shape in which each blank can turn any pattern into any other.

        They test one sum that has no gaps: against one threshold, or with no blank bounded.
        """
        clusters, first = self._clusters, int(members[0])
        nodes = clusters.nodes.starts[members, None] + np.arange(clusters.nodes.counts[first])
        signs = clusters.signs[nodes[0]]
        scaling = np.flatnonzero(np.isin(signs, _SCALING))
        factors = (scaling + clusters.operands[:, nodes[0, scaling]]).ravel()
        factors, blanks = nodes[:, factors[signs[factors] == NUMBER]], nodes[:, signs == BLANK]
        columns = clusters.exact.entries.left[clusters.codes[blanks] - clusters.exact.first]
        for alike in equal_rows(np.hstack([clusters.codes[factors], columns])):
            self._watch()
            line = Thresholds.of(clusters.formulas(int(members[alike[0]])))
            if not line or not line.sum.has_no_gaps or len(line.sum.weights) < blanks.shape[1]:
                continue
            if len(line.tests) == 1 and [sign[0] for sign, _ in line.tests[0] or ()] in (
                ["<"],
                [">"],
            ):
                is_free = ~is_firm[blanks[alike]]
            else:
                bounds = clusters.bounds.only(blanks[alike])
                is_free = np.isinf(bounds.low) | np.isinf(bounds.high)
            yield members[alike[is_free.all(axis=1)]]

    def _of_one(self, cluster: int, may_ask: bool) -> tuple[Move, ...]:
        clusters, outcomes = self._clusters, self._outcomes_of(cluster)
        codes = clusters.codes[clusters.blank_nodes[clusters.blanks.of_one(cluster)]]
        blanks, tests = map(clusters.exact.value, codes.tolist()), clusters.formulas(cluster)
        readers: dict[Blank, list[int]] = {blank: [] for blank in blanks}
        for at, test in enumerate(tests):
            for blank in blanks_in(test):
                readers[blank].append(at)
        unsure = {blank: Move(tuple(own), None, False) for blank, own in readers.items()}
        if outcomes is None or len(outcomes) > _MOST_PATTERNS:
            return tuple(unsure.values())
        pairs = list(itertools.combinations(sorted(map(tuple, outcomes.tolist())), 2))
        if (line := Thresholds.of(tests)) and line.sum.has_no_gaps:
            cells = list(line.cells())
            return tuple(_move(set(_along(line, cells, blank)), pairs) for blank in readers)
        moves, questions = [], 0
        for blank, own in readers.items():
            asked = [pair for pair in pairs if set(_changed(pair)).issubset(own)]
            questions += len(asked)
            found = (
                self._ask(tests, blank, asked) if may_ask and questions <= MOST_QUESTIONS else None
            )
            moves.append(unsure[blank] if found is None else _move(found, asked))
        return tuple(moves)

    def _ask(self, tests: list[Formula], blank: Blank, pairs: list[Pair]) -> set[Pair] | None:
        """Returns the pairs that a change of the blank gives, or None if the solver gives up."""
        twins: dict[Any, Any] = {blank: Blank(blank.column, -1, blank.range)}
        for part in parts_of(tests):
            if isinstance(part, Formula):
                operands = tuple(twins.get(operand, operand) for operand in part.operands)
                twins[part] = Formula(part.sign, operands, part.is_moment)
        both, problem = [*tests, *map(twins.__getitem__, tests)], Problem(self._session)
        try:
            return {(a, b) for a, b in pairs if problem.filling_for(both, a + b) is not None}
        except UnsettledError:
            return None


def _changed(pair: Pair) -> Iterator[int]:
    return (at for at, (before, after) in enumerate(zip(*pair, strict=True)) if before != after)


def _move(found: set[Pair], conceivable: Sequence[Pair]) -> Move:
    tests = tuple(sorted({at for pair in found for at in _changed(pair)}))
    return Move(tests, None if len(found) in (0, len(conceivable)) else frozenset(found))


def _along(
    line: Thresholds, cells: Sequence[tuple[tuple[Number, bool], Number, Pattern]], blank: Blank
) -> Iterator[Pair]:
    """A blank moves a sum between two stretches if its range is as wide as the gap between them."""
    low, high, *strict = blank.range
    weight = abs(line.sum.weights.get(blank, 0))
    width = math.inf if low is None or high is None else weight * (high - low)
    for lower, upper in itertools.combinations(range(len(cells)), 2) if weight else ():
        (end, is_end_in), (start, is_start_out) = cells[lower + 1][0], cells[upper][0]
        if line.sum.is_whole:
            reaches = start - end + 1 <= width
        else:
            can_touch = is_end_in and not is_start_out and not any(strict)
            reaches = start - end < width or (start - end == width and can_touch)
        if reaches and (before := cells[lower][2]) != (after := cells[upper][2]):
            yield min(before, after), max(before, after)

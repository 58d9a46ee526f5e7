"""Works out which outcomes the open tests can have together, by the cheapest step that can tell.

Probes come first. They finish a cluster once they have found every pattern that is not ruled out,
by intervals or by z3 for its whole shape. Each problem that is left is then solved by itself.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.formulas import Formula
from ..core.ground_program import Patterns
from ..core.memory import Reserve
from ..core.program import Indices
from ..language.arithmetic import IRRATIONAL
from ..language.enclosures import UnsettledError
from .cases import FEW_TESTS, Cases, along_one_sum, around_one_blank
from .clusters import MOST_BITS, Clusters
from .exact_values import Codes, ExactValues
from .fillings import Pattern, pattern_at
from .linear import Thresholds
from .listing import by_values
from .probes import Probes
from .problem import MOST_PATTERNS, Problem, too_many_patterns
from .shapes import Shapes
from .z3_session import Progress, Z3Session

_BYTES_PER_NODE = 400
_NODES_AT_ONCE = 2**21
_MOST_BISECTED_NODES = 500
_FEW_PROBLEMS = 100
_MOST_LISTED_THRESHOLDS = 100
# z3 is quick on polynomials and slow on other functions, so those are worth more boxes.
_MOST_BOXES, _MOST_BOXES_IF_IRRATIONAL = 32, 256
_MOST_TESTS_FOR_Z3 = 2000
_FEW_TO_SAMPLE = 5


class UnsettledTestError(Exception):
    """Says which test could not be settled, by its position, and why."""

    def __init__(self, test: int, reason: str) -> None:
        self.test, self.reason = test, reason


class Settled(NamedTuple):
    """The outcomes of all the tests, and the counts for the `settling` trace."""

    patterns: list[Patterns]
    cases: list[tuple[Indices, Cases]]
    """For each of `patterns` that has no list of outcomes, with its tests."""
    counts: Counter[str]


class _Answer(NamedTuple):
    step: str
    outcomes: tuple[Pattern, ...] | Cases


def settle(exact: ExactValues, tests: Codes, progress: Progress, reserve: Reserve) -> Settled:
    """Raises UnsettledTestError."""
    reserve(_BYTES_PER_NODE * exact.count)
    return _Settling(Clusters(exact, tests), progress).settle()


class _Settling:
    def __init__(self, clusters: Clusters, progress: Progress) -> None:
        self._clusters, self._sizes = clusters, clusters.tests.counts
        self._probes, self._session = Probes(clusters, progress), Z3Session(progress)
        self._settled = Settled([], [], Counter(clusters=clusters.count))
        self._answers: dict[int, _Answer] = {}
        """For each problem."""

    def settle(self) -> Settled:
        clusters, probes = self._clusters, self._probes
        can_probe = (self._sizes <= MOST_BITS) & (clusters.blanks.counts > 0)
        which = np.flatnonzero(can_probe)
        if len(which):
            probes.try_ends(which)
        if len(which := self._without_free(which)):
            probes.try_at_random(which, 4)
        which = np.concatenate([self._without_free(which), np.flatnonzero(~can_probe)])
        if len(which):
            shapes = Shapes(clusters, probes.ranges, which, self._session)
            problems = which[shapes.problem[which] == which]
            for problem in problems.tolist() if len(problems) <= _FEW_PROBLEMS else ():
                self._by_thresholds(problem)
            self._search(self._unanswered(problems[can_probe[problems]]), shapes)
            for problem in self._unanswered(problems).tolist():
                self._solve(problem)
            self._collect(which, shapes.problem[which])
            self._settled.counts["distinct_problems"] += len(shapes.asked)
        self._settled.counts["solver_calls"] = self._session.calls
        return self._settled

    def _without_free(self, which: Indices) -> Indices:
        """Finishes the clusters that have every pattern, and returns the others."""
        is_free = self._probes.counts(which) == 1 << self._sizes[which]
        free = which[is_free]
        for size in np.flatnonzero(np.bincount(self._sizes[free])).tolist():
            outcomes = np.array(list(itertools.product((False, True), repeat=size)))
            self._add(free[self._sizes[free] == size], outcomes, "by_witnesses")
        return which[~is_free]

    def _search(self, problems: Indices, shapes: Shapes) -> None:
        clusters, probes = self._clusters, self._probes
        if not len(problems):
            return
        shapes.ask(problems[self._sizes[problems] > 1])
        most_boxes = np.full(clusters.count, _MOST_BOXES)
        most_boxes[clusters.owners[clusters.have_sign(*IRRATIONAL)]] = _MOST_BOXES_IF_IRRATIONAL
        small = problems[clusters.nodes.counts[problems] <= _MOST_BISECTED_NODES]
        for part in _parts(small, clusters.nodes.counts[small] * most_boxes[small] // 4):
            self._found(part[probes.bisect(part, shapes.count_possible, most_boxes[part])], shapes)
        if len(problems := self._unanswered(problems)):
            shapes.ask(problems)
            probes.sample(problems, MOST_PATTERNS)
            every = (1 << self._sizes[problems]) - 1
            possible = shapes.count_possible(problems, np.zeros_like(every), every)
            self._found(problems[probes.counts(problems) == possible], shapes)
            self._by_groups(self._unanswered(problems), shapes)

    def _by_groups(self, problems: Indices, shapes: Shapes) -> None:
        """Asks z3 about many problems at once, for which the probes found the same patterns."""
        alike: dict[tuple[int, tuple[Pattern, ...]], list[int]] = defaultdict(list)
        for problem in problems.tolist():
            alike[int(shapes.shape[problem]), self._probes.patterns(problem)].append(problem)
        for (_, known), members in alike.items():
            for group in shapes.with_no_others(np.array(members), known):
                self._settled.counts["distinct_problems"] += 1
                self._answers |= dict.fromkeys(group.tolist(), _Answer("by_solver", known))

    def _unanswered(self, problems: Indices) -> Indices:
        return problems[~np.isin(problems, list(self._answers))]

    def _found(self, problems: Indices, shapes: Shapes) -> None:
        """Notes that the probes have found all the patterns of some problems."""
        for problem, shape in zip(problems.tolist(), shapes.shape[problems].tolist(), strict=True):
            step = "by_solver" if shape in shapes.possible else "by_witnesses"
            self._answers[problem] = _Answer(step, self._probes.patterns(problem))

    def _by_thresholds(self, problem: int) -> bool:
        thresholds = Thresholds.of(self._clusters.formulas(problem))
        if not thresholds or not thresholds.is_exact:
            return False
        is_long = len(thresholds.tests) > _MOST_LISTED_THRESHOLDS
        found = along_one_sum(thresholds) if is_long else _in_order(thresholds.patterns())
        self._answers[problem] = _Answer("by_thresholds", found)
        return True

    def _solve(self, problem: int) -> None:
        self._session.report()
        if self._by_thresholds(problem):
            return
        calls = self._session.calls
        try:
            found = self._outcomes(self._clusters.formulas(problem), problem)
        except UnsettledError as error:
            first = self._clusters.test_positions[self._clusters.tests.starts[problem]]
            raise UnsettledTestError(int(first), str(error)) from None
        has_asked = self._session.calls > calls
        self._settled.counts["distinct_problems"] += has_asked
        self._answers[problem] = _Answer("by_solver" if has_asked else "by_thresholds", found)

    def _outcomes(self, tests: list[Formula], problem: int) -> tuple[Pattern, ...] | Cases:
        session = self._session
        if not self._clusters.blanks.counts[problem] and (pattern := pattern_at(tests, {})):
            return (pattern,)
        if len(tests) > FEW_TESTS and (
            cases := around_one_blank(tests, session) or by_values(tests, session)
        ):
            return cases
        if len(tests) > _MOST_TESTS_FOR_Z3:
            raise UnsettledError(f"blanks link it to {len(tests) - 1:,} other tests")
        if len(tests) > _FEW_TO_SAMPLE:
            self._probes.sample(np.array([problem]), MOST_PATTERNS)
        known = self._probes.patterns(problem)
        if len(known) > MOST_PATTERNS:
            raise too_many_patterns(tests)
        known = known if len(tests) <= MOST_BITS else ()
        try:
            return _in_order([*known, *Problem(session).more_patterns(tests, known)])
        except UnsettledError:
            if cases := by_values(tests, session):
                return cases
            raise

    def _collect(self, which: Indices, problems: Indices) -> None:
        """Gives each cluster the answer to its problem."""
        alike: dict[_Answer, list[int]] = defaultdict(list)
        for cluster, problem in zip(which.tolist(), problems.tolist(), strict=True):
            step, outcomes = answer = self._answers[problem]
            if isinstance(outcomes, Cases):
                tests = self._add(np.array([cluster]), None, step)
                self._settled.cases.append((tests[0], outcomes))
            else:
                alike[answer].append(cluster)
        for (step, outcomes), members in alike.items():
            self._add(np.array(members), np.array(outcomes), step)

    def _add(self, members: Indices, outcomes: NDArray[np.bool_] | None, step: str) -> Indices:
        tests = self._clusters.test_positions[self._clusters.tests.of_all(members)]
        self._settled.counts[step] += len(tests)
        self._settled.patterns.append(Patterns(tests.reshape(len(members), -1), outcomes))
        return self._settled.patterns[-1].tests


def _in_order(patterns: Iterable[Pattern]) -> tuple[Pattern, ...]:
    return tuple(sorted(patterns, key=lambda pattern: pattern[::-1]))


def _parts(which: Indices, nodes: Indices) -> Iterator[Indices]:
    cuts = np.flatnonzero(np.diff(np.cumsum(nodes) // _NODES_AT_ONCE)) + 1
    return filter(len, np.split(which, cuts))

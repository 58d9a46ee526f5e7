"""Groups clusters that differ only in their numbers, and asks z3 once what none of them can do."""

import contextlib
import dataclasses
import itertools
import math
from collections import deque
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ..core.formulas import AND, Blank, Formula, blanks_in
from ..core.numbers import Number, Range, simplest
from ..core.program import Indices
from ..language.enclosures import UnsettledError
from ..language.values import quantity_of
from .clusters import Clusters, Runs
from .exact_values import BLANK, NUMBER, SIGNS
from .fillings import Pattern
from .lemmas import magnitude
from .probes import BlankRanges
from .problem import MOST_PATTERNS, Problem
from .z3_session import Z3Session

_FEWEST_PROBLEMS = 8


def _bits_of(pattern: Pattern) -> int:
    return sum(holds << bit for bit, holds in enumerate(pattern))


class Shapes:
    """Clusters have one *shape* if they are built alike, and pose one *problem* if their constants
    and ranges are equal too. Both go by the number of the first such cluster.
    """

    def __init__(
        self, clusters: Clusters, ranges: BlankRanges, which: Indices, session: Z3Session
    ) -> None:
        self._clusters, self._session = clusters, session
        self._numbers = np.where(clusters.signs == NUMBER, clusters.codes, 0)
        self._numbers[clusters.blank_nodes] = ranges.number
        nodes, runs = clusters.nodes.of_all(which), Runs.of(clusters.nodes.counts[which])
        self._twins = np.zeros(len(clusters.codes), np.int64)
        """For a constant, how far back the first equal one of its cluster lies."""
        constants = nodes[clusters.signs[nodes] == NUMBER]
        constants = constants[np.lexsort((clusters.codes[constants], clusters.owners[constants]))]
        is_first = np.diff(clusters.owners[constants], prepend=-1) != 0
        is_first[1:] |= np.diff(clusters.codes[constants]) != 0
        self._twins[constants] = constants - constants[is_first][np.cumsum(is_first) - 1]
        # A truth, or a constant that may have no value, cannot be replaced by a number.
        is_fixed = clusters.bounds.may_fail.copy()
        joins = np.flatnonzero(clusters.have_sign(AND))
        is_fixed[joins + clusters.operands[:, joins]] = is_fixed[clusters.test_nodes] = True
        fixed = self._numbers * is_fixed
        structure = (clusters.signs, *clusters.operands, clusters.bits, self._twins, fixed)
        self.shape, self.problem = np.zeros((2, clusters.count), np.int64)
        self.shape[which] = _firsts(which, runs, [column[nodes] for column in structure])
        shapes = self.shape[clusters.owners[nodes]]
        self.problem[which] = _firsts(which, runs, [shapes, self._numbers[nodes]])
        self.possible: dict[int, Indices] = {}
        """For some shapes, all the patterns that any of their clusters may have."""
        self.asked: set[int] = set()

    def ask(self, which: Indices) -> None:
        """Asks about each shape that enough of these clusters have."""
        which = which[np.argsort(self.shape[which], kind="stable")]
        cuts = np.flatnonzero(np.diff(self.shape[which])) + 1
        for members in np.split(which, cuts):
            if (
                len(members) < _FEWEST_PROBLEMS
                or (shape := int(self.shape[members[0]])) in self.asked
            ):
                continue
            self.asked.add(shape)
            tests, most = self._in_general(members), min(MOST_PATTERNS, 8 * len(members))
            with contextlib.suppress(UnsettledError):  # then each is asked about by itself
                patterns = Problem(self._session).patterns_at_most(tests, most)
                if len(patterns) < 2 ** len(tests):
                    self.possible[shape] = np.array(list(map(_bits_of, patterns)), np.int64)

    def with_no_others(self, members: Indices, known: Sequence[Pattern]) -> Iterator[Indices]:
        """Takes clusters of one shape, and yields groups that have no patterns but the known ones.

        A shape forgets how its constants go together, as a limit does with its tenth. Clusters
        with similar constants forget less, so this halves them, while that seems to pay.
        """
        pending, allowance = deque([members]), _FEWEST_PROBLEMS + len(members) // 16
        while pending and allowance > 0:
            if len(members := pending.popleft()) < 3:
                continue
            try:
                Problem(self._session).patterns_at_most(self._in_general(members), 0, known)
            except UnsettledError:
                nodes = self._nodes_of(members)
                ends = (end[nodes] for end in self._clusters.bounds[:2])
                sizes = np.arcsinh(np.nan_to_num(np.hstack(list(ends))))
                is_input = np.tile(self._clusters.signs[nodes[0]] <= BLANK, 2)
                order = sizes[:, (np.ptp(sizes, axis=0) * is_input).argmax()].argsort(kind="stable")
                pending += np.array_split(members[order], 2)
                allowance -= 1
            else:
                allowance += len(members) // 2
                yield members

    def _nodes_of(self, members: Indices) -> Indices:
        starts, counts = self._clusters.nodes
        return starts[members, None] + np.arange(int(counts[members[0]]))

    def count_possible(self, which: Indices, holding: Indices, undecided: Indices) -> Indices:
        """Bounds how many patterns agree with what is decided."""
        open_tests = np.unpackbits(undecided.view(np.uint8)).reshape(-1, 64).sum(axis=1)
        counts, shapes = 1 << open_tests.astype(np.int64), self.shape[which]
        for shape, patterns in self.possible.items():
            rows = np.flatnonzero(shapes == shape)
            keys = undecided[rows] << 32 | holding[rows]
            _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
            agrees = patterns & ~undecided[rows[firsts], None] == holding[rows[firsts], None]
            counts[rows] = agrees.sum(axis=1)[inverse]
        return counts

    def _in_general(self, members: Indices) -> list[Formula]:
        """Returns a shape's tests, with a blank for each constant in which its clusters differ."""
        clusters, exact = self._clusters, self._clusters.exact
        first = int(members[0])
        nodes = self._nodes_of(members)
        own, signs = nodes[0], clusters.signs[nodes[0]]
        lows, highs = clusters.bounds.low[nodes].min(0), clusters.bounds.high[nodes].max(0)
        are_equal = (self._numbers[nodes] == self._numbers[own]).all(axis=0)
        model = blanks_in(*clusters.formulas(first))[0].column
        column = dataclasses.replace(model, kind="decimal")
        parts: dict[int, Any] = {}
        for at in np.argsort(signs > BLANK, kind="stable").tolist():
            node = own[at]
            if signs[at] > BLANK:
                sign, count = SIGNS[signs[at]]
                operands = (parts[at + int(step)] for step in clusters.operands[:count, node])
                parts[at] = Formula(sign, tuple(operands))
            elif self._twins[node]:
                parts[at] = parts[at - int(self._twins[node])]
            elif not are_equal[at]:
                parts[at] = Blank(column, at, Range(_below(lows[at]), _above(highs[at])))
            elif signs[at] == BLANK:
                parts[at] = Blank(column, at, exact.value(int(clusters.codes[node])).range)
            else:
                parts[at] = quantity_of(exact.value(int(clusters.codes[node])))
        return [parts[at] for at in np.flatnonzero(clusters.bits[own]).tolist()]


def _firsts(which: Indices, runs: Runs, columns: list[Any]) -> list[int]:
    """Returns, for each cluster, the first whose nodes have the same in these columns."""
    data = np.stack(columns, axis=1, dtype=np.int64).tobytes()
    ends = [*(runs.starts * 8 * len(columns)).tolist(), len(data)]
    firsts: dict[bytes, int] = {}
    spans = zip(which.tolist(), itertools.pairwise(ends), strict=True)
    return [firsts.setdefault(data[start:end], cluster) for cluster, (start, end) in spans]


def _below(end: float) -> Number | None:
    """Rounds down to a few digits, which keeps z3 fast."""
    if not math.isfinite(end):
        return None
    unit = Fraction(10) ** max(magnitude(Fraction(end)) - 3, -12)
    return simplest(Fraction(end) // unit * unit)


def _above(end: float) -> Number | None:
    return (below := _below(-end)) and -below

"""Describes a cluster that has too many patterns to list, by cases of its blanks' values.

One blank limit may meet a thousand blank incomes. Given the limit, each income is a small cluster
of its own, and its patterns change at only a few values of the limit.
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.formulas import Blank, Formula, blanks_in
from ..core.numbers import Number
from ..core.program import Indices
from ..language.enclosures import UnsettledError
from ..language.values import filled
from .clusters import components
from .extremes import Region, Rounded
from .fillings import Pattern
from .linear import Cut, Sum, Thresholds, comparisons_in, linear_form
from .problem import Problem
from .z3_session import Z3Session

FEW_TESTS = 12

Piece = tuple[Cut, frozenset[Pattern]]
"""Where a stretch of a blank's range starts, and the patterns that some tests have all along it."""


class Case(NamedTuple):
    """Like `Patterns`, but each row of tests has these outcomes only where its guards hold."""

    tests: Indices
    outcomes: NDArray[np.bool_]
    guards: Indices
    """For each row of tests. n says that a value is above cut n, -n below it, and 0 nothing."""


class Cases(NamedTuple):
    """A test that no case makes true is false."""

    cut_counts: list[int]
    """For each blank that is cut. The cuts are numbered from 1, and a blank's own rise in turn."""
    cases: list[Case]


def along_one_sum(thresholds: Thresholds) -> Cases:
    """Where all the tests compare one sum with numbers."""
    alone = (Thresholds(thresholds.sum, [test]) for test in thresholds.tests)
    return _cases(([at], _pieces_of(own)) for at, own in enumerate(alone))


def around_one_blank(tests: Sequence[Formula], session: Z3Session) -> Cases | None:
    """Returns None unless fixing the blank that most tests have leaves only small clusters."""
    blanks = [blanks_in(test) for test in tests]
    hub = Counter(itertools.chain(*blanks)).most_common(1)[0][0]
    firsts: dict[Blank, int] = {}
    links = [
        (at, firsts.setdefault(b, at)) for at, own in enumerate(blanks) for b in own if b != hub
    ]
    owners = components(len(tests), *np.array(links, np.int64).reshape(-1, 2).T)
    if np.bincount(owners).max() > FEW_TESTS:
        return None
    groups: dict[int, list[int]] = defaultdict(list)
    for at, owner in enumerate(owners.tolist()):
        groups[owner].append(at)
    line = Sum({hub: 1})
    return _cases(
        (group, _pieces([tests[at] for at in group], hub, line, session))
        for group in groups.values()
    )


def _pieces_of(thresholds: Thresholds) -> list[Piece]:
    return [(cut, frozenset([pattern])) for cut, _, pattern in thresholds.cells()]


def _pieces(tests: list[Formula], hub: Blank, line: Sum, session: Z3Session) -> list[Piece]:
    session.report()
    if (own := Thresholds.of(tests)) and own.sum.weights == line.weights:
        return _pieces_of(own)
    if (points := _crossings(tests, hub)) is None:
        points = list(_ends(tests, hub, session))
    pieces = []
    for cut, value in line.cells(points):
        rest = [filled(test, {hub: value}) for test in tests]
        own = Thresholds.of(rest)
        found = own.patterns() if own and own.is_exact else Problem(session).more_patterns(rest)
        pieces.append((cut, frozenset(found)))
    return pieces


def _crossings(tests: list[Formula], hub: Blank) -> list[Number] | None:
    """Returns the hub's values at which the patterns may change, if the rest is just one sum.

    Each comparison is then a line in the plane of the hub and that sum, as are the sum's ends.
    """
    parts = [part for test in tests for part in comparisons_in(test)]
    rest, points, lines = Sum({}), [], []
    for part in parts:
        if not isinstance(part, Formula) or not (form := linear_form(Formula("-", part.operands))):
            return None
        own = form.coefficients.pop(hub, 0)
        rest = rest if rest.weights else Sum(form.coefficients)
        if (share := rest.share_of(form.coefficients)) is None:
            return None
        if share:
            lines.append((Fraction(-own, share), Fraction(-form.constant, share)))
        elif own:
            points.append(Fraction(-form.constant, own))
    lines += [(0, end) for end in rest.range[:2] if end is not None]
    pairs = itertools.combinations(lines, 2)
    points += [Fraction(b[1] - a[1], a[0] - b[0]) for a, b in pairs if a[0] != b[0]]
    is_lone = len(parts) == 1 and parts[0].sign in ("<", "<=")
    if is_lone or not any(blank.is_whole for blank in rest.weights):
        return points
    # Whether a whole number lies between two lines can change only near where they cross.
    if rest.is_whole and hub.is_whole and all(slope.denominator == 1 for slope, _ in lines):
        return [math.floor(point) + step for point in points for step in range(-2, 4)]
    return None


def _ends(tests: list[Formula], hub: Blank, session: Z3Session) -> Iterator[Number]:
    for pattern in Problem(session).more_patterns(tests):
        holding = list(itertools.compress(tests, pattern))
        failing = [test for test in tests if test not in holding]
        for range_ in Region(holding, failing, session).ranges_of(hub):
            if any(isinstance(end, Rounded) for end in range_):
                raise UnsettledError(f"very many tests rest on {hub}, with irrational cut-offs")
            yield from (end for end in range_[:2] if end is not None)


def _cases(groups: Iterable[tuple[list[int], list[Piece]]]) -> Cases:
    """Joins like pieces, and numbers the cuts that are left."""
    stretches: list[tuple[list[int], frozenset[Pattern], Any, Any]] = []
    for tests, pieces in groups:
        runs = [next(run) for _, run in itertools.groupby(pieces, key=lambda piece: piece[1])]
        cuts = [None, *(cut for cut, _ in runs[1:]), None]
        stretches += [(tests, run[1], *cuts[at : at + 2]) for at, run in enumerate(runs)]
    cuts = sorted({start for _, _, start, _ in stretches} - {None})
    numbers = {None: 0} | {cut: number for number, cut in enumerate(cuts, 1)}
    rows: dict[frozenset[Pattern], list[list[int]]] = defaultdict(list)
    for tests, patterns, start, end in stretches:
        rows[patterns].append([numbers[start], -numbers[end], *tests])
    tables = ((np.array(sorted(patterns)), np.array(own)) for patterns, own in rows.items())
    return Cases([len(cuts)], [Case(own[:, 2:], outcomes, own[:, :2]) for outcomes, own in tables])

"""Describes a cluster by a case for each value of each blank, where few values are enough."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.formulas import Blank, Formula, blanks_in
from ..core.numbers import Number, simplest
from ..language.values import filled
from .cases import Case, Cases
from .fillings import intervals_between, intervals_over, may_hold
from .linear import comparisons_in
from .z3_session import Z3Session

_MOST_FILLINGS = 2_000_000

Values = dict[Blank, Sequence[Number]]


def by_values(tests: Sequence[Formula], session: Z3Session) -> Cases | None:
    """Tries each test on every filling of its own blanks. Returns None if those are too many."""
    owned, blanks = [blanks_in(test) for test in tests], blanks_in(*tests)
    options = filter(None, (_every_value(blanks), _for_every_order(tests, blanks)))
    costs = (
        (sum(math.prod(len(values[blank]) for blank in own) for own in owned), values)
        for values in options
    )
    cost, values = min(costs, key=lambda option: option[0], default=(math.inf, {}))
    if cost > _MOST_FILLINGS:
        return None
    cut_counts = [len(own) - 1 for own in values.values()]
    before = dict(zip(values, itertools.accumulate(cut_counts, initial=0), strict=False))
    cases = []
    for at, (test, own) in enumerate(zip(tests, owned, strict=True)):
        holds = _truth_table(test, {blank: values[blank] for blank in own}, session)
        # A run of the last blank's values needs only one rule.
        edges = np.diff(holds.astype(np.int8), prepend=0, append=0)
        firsts, lasts = np.argwhere(edges > 0), np.argwhere(edges < 0)
        lasts[:, -1] -= 1
        starts = np.array([before[blank] for blank in own])
        above = np.where(firsts > 0, starts + firsts, 0)
        below = np.where(lasts + 1 < holds.shape, -(starts + lasts + 1), 0)
        rows = np.full((len(firsts), 1), at)
        cases.append(Case(rows, np.ones((1, 1), bool), np.hstack([above, below])))
    return Cases(cut_counts, cases)


def _every_value(blanks: list[Blank]) -> Values | None:
    values: Values = {}
    for blank in blanks:
        low, high = blank.range[:2]
        if not blank.is_whole or low is None or high is None or high - low > _MOST_FILLINGS:
            return None
        values[blank] = range(int(low), int(high) + 1)
    return values


def _for_every_order(tests: Sequence[Formula], blanks: list[Blank]) -> Values | None:
    """Where n blanks are only compared, n values between each two numbers give them every order."""
    parts = [part for test in tests for part in comparisons_in(test) if isinstance(part, Formula)]
    sides: set[Any] = {side for part in parts for side in part.operands}
    kinds = {blank.is_whole for blank in blanks}
    if len(kinds) != 1 or any(isinstance(side, Formula) for side in sides):
        return None
    sides |= {end for blank in blanks for end in blank.range[:2]}
    marks, count = sorted(sides - {None, *blanks}) or [0], len(blanks)
    if len(marks) * count**2 > _MOST_FILLINGS // 10:
        return None
    steps = range(1, count + 1)
    points = {*marks, *(math.ceil(marks[0]) - step for step in steps)}
    for mark, following in itertools.pairwise([*marks, marks[-1] + count + 1]):
        gap = Fraction(following - mark, count + 1)
        points |= {
            math.floor(mark) + n if True in kinds else simplest(mark + n * gap) for n in steps
        }
    in_order = sorted(points)
    return {blank: [point for point in in_order if may_hold(blank, point)] for blank in blanks}


def _truth_table(test: Formula, values: Values, session: Z3Session) -> NDArray[np.bool_]:
    session.report()
    shape = [len(own) for own in values.values()]
    grid = dict(zip(values, np.indices(shape).reshape(len(shape), -1), strict=True))
    points = {blank: intervals_between(own, own).only(grid[blank]) for blank, own in values.items()}
    found = intervals_over([test], points)[test]
    holds = found.low > 0
    for tie in np.flatnonzero(found.low < found.high):
        session.report()
        holds[tie] = filled(test, {blank: own[grid[blank][tie]] for blank, own in values.items()})
    return holds.reshape(shape)

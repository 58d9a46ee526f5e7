"""Carries thresholds back through arithmetic, to the blanks that go into it.

`Pay * 12 > 30000` divides the values of `Pay` before 2501. Each operand is divided for every value
that the other can have, so any number of them may be replaced by representatives at once.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from .clauses import Clause
from .ranges import MOST_RESULTS, Numbers, Ranges, Rows, united
from .value_flow import Computed, Place, Values

Line = Literal["below", "above", "around"]
"""Where a test divides the numbers: just below its threshold, just above it, or both."""


class Comparison(NamedTuple):
    """A use of a value: it is tested against these."""

    clause: Clause
    others: Values
    line: Line


class Operand(NamedTuple):
    """A use of a value: it goes into a result, beside the values of any other operand."""

    result: Computed
    position: int
    place: Place
    others: Values | None

    @property
    def clause(self) -> Clause:
        return self.result.clause


def starts_of(thresholds: Numbers, line: Line) -> Numbers:
    """The first number of each interval that a test makes."""
    below, above = thresholds, thresholds[thresholds < 2**63 - 1] + 1
    return below if line == "below" else above if line == "above" else np.union1d(below, above)


class Formulas:
    """None stands for "anywhere"."""

    def __init__(self, uses: Mapping[Computed, list[Comparison | Operand]], ranges: Ranges) -> None:
        self._uses = uses
        self._ranges = ranges
        self._starts: dict[Computed, Numbers | None] = {}

    def starts(self, use: Comparison | Operand, rows: Rows | None) -> Numbers | None:
        """Where a use divides a value. `rows` are those it comes from, if this clause knows."""
        others = self._ranges.held(use.clause, use.others or {}, rows)
        if others is None:
            return None
        if isinstance(use, Comparison):
            return starts_of(others, use.line)
        starts = self._of_result(use.result, rows)
        if starts is None or use.result.term is None:
            return None
        operator = use.result.term.operator
        if use.others is None:
            return _before_unary(operator, starts)
        return _before_binary(operator, use.position, starts, others)

    def _of_result(self, result: Computed, rows: Rows | None) -> Numbers | None:
        span = self._ranges.span([result])  # None where it feeds back on itself
        if not (span and span.fits(63)):
            return None
        if rows is None and result in self._starts:
            return self._starts[result]
        own = None if self._ranges.is_stored(result) else rows
        starts = united(
            self.starts(use, own if use.clause is result.clause else None)
            for use in self._uses.get(result, ())
        )
        if starts is not None:
            starts = starts[(span.least < starts) & (starts <= span.greatest)]
        if rows is None:
            self._starts[result] = starts
        return starts


def _before_unary(operator: str, starts: Numbers) -> Numbers | None:
    if operator == "Absolute":
        return np.union1d(starts, 1 - starts)
    return 1 - starts if operator == "Minus" else None


def _before_binary(
    operator: str, position: int, starts: Numbers, others: Numbers
) -> Numbers | None:
    """Where an operand makes the result reach one of `starts`, or fall below it."""
    sizes = [int(np.abs(one.astype(float)).max(initial=0)) + 1 for one in (starts, others)]
    reach = sizes[0] * sizes[1] if operator == "Division" else sum(sizes)
    if len(starts) * len(others) > MOST_RESULTS or reach >= 2**62:
        return None
    if operator in ("Multiplication", "Division"):
        others = others[others != 0]
    start, other = starts[:, None], others[None, :]
    if operator == "Plus":
        return np.unique(start - other)
    if operator == "Minus":
        return np.unique(other - start + 1 if position else start + other)
    if operator == "Multiplication":
        for_size = -(-start // np.abs(other))
    elif operator == "Division" and not position:  # it rounds towards zero
        for_size = np.where(start > 0, start * np.abs(other), (start - 1) * np.abs(other) + 1)
    else:
        return None
    return np.unique(np.where(other > 0, for_size, 1 - for_size))

"""Carries thresholds back through arithmetic, to the blanks that go into it.

`Pay * 12 > 30000` divides the values of `Pay` before 2501. Each operand is divided for every value
that the other can have, so any number of them may be replaced by representatives at once.
"""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

import numpy as np

from .ranges import Numbers, Ranges, Rows, Span, nonzero, paired, united
from .summary import Summary
from .value_flow import Computed, Origin, Place, Values

Line = Literal["below", "above", "around"]
"""Where a test divides the numbers: just below its threshold, just above it, or both."""

_MOST_PERIODS = 20_000


class Comparison(NamedTuple):
    """A use of a value: it is tested against these."""

    summary: Summary
    others: Values
    line: Line


class Operand(NamedTuple):
    """A use of a value: it goes into a result, beside the values of any other operand."""

    result: Computed
    position: int
    place: Place
    origins: frozenset[Origin]
    others: Values | None

    @property
    def summary(self) -> Summary:
        return self.result.summary


def starts_of(thresholds: Numbers, line: Line) -> Numbers:
    """The first number of each interval that a test makes."""
    below, above = thresholds, thresholds + (thresholds < 2**63 - 1)
    return np.hstack([below, above]) if line == "around" else below if line == "below" else above


def within(numbers: Numbers, least: int, greatest: int) -> Numbers:
    if numbers.ndim == 2:
        return numbers.clip(least, greatest)
    return numbers[(least <= numbers) & (numbers <= greatest)]


class Formulas:
    """Finds the numbers at which an operand must be cut, so that no test of a result is affected.

    A result of None means that they cannot be listed: the operand may matter anywhere.
    """

    def __init__(self, uses: Mapping[Computed, list[Comparison | Operand]], ranges: Ranges) -> None:
        self._uses = uses
        self.ranges = ranges
        self._starts: dict[Computed, Numbers | None] = {}

    def starts(self, use: Comparison | Operand, rows: Rows | None) -> Numbers | None:
        """Where a use divides a value. `rows` are those it comes from, if this rule knows."""
        others = self.ranges.held(use.summary, use.others or {}, rows)
        if others is None:
            return None
        if isinstance(use, Comparison):
            return starts_of(others, use.line)
        starts = self._of_result(use.result, rows)
        if starts is None or use.result.term is None:
            return None
        operator = use.result.term.sign
        if use.others is None:
            return _before_unary(operator, starts)
        if operator == "\\" and not use.position:
            return _before_remainder(starts, others, self.ranges.span(use.origins))
        return _before_binary(operator, use.position, starts, others)

    def _of_result(self, result: Computed, rows: Rows | None) -> Numbers | None:
        span = self.ranges.span([result])  # None where it feeds back on itself
        if not (span and span.fits(63)):
            return None
        if rows is None and result in self._starts:
            return self._starts[result]
        own = None if self.ranges.is_stored(result) else rows
        starts = united(
            self.starts(use, own if use.summary is result.summary else None)
            for use in self._uses.get(result, ())
        )
        if starts is not None:
            starts = within(starts, span.least + 1, span.greatest)
        if rows is None:
            self._starts[result] = starts
        return starts


def _before_unary(operator: str, starts: Numbers) -> Numbers | None:
    if operator == "|":
        return np.hstack([starts, 1 - starts])
    return 1 - starts if operator == "-" else None


def _before_binary(
    operator: str, position: int, starts: Numbers, others: Numbers
) -> Numbers | None:
    """Where an operand makes the result reach one of `starts`, or fall below it."""
    sizes = [int(np.abs(side.astype(float)).max(initial=0)) + 1 for side in (starts, others)]
    reach = sizes[0] * sizes[1] if operator == "/" else sum(sizes)
    operation = _BEFORE.get((operator, position))
    if operation is None or reach >= 2**62:
        return None
    return paired(operation, starts, others if operator in ("+", "-") else nonzero(others))


def _before_remainder(starts: Numbers, divisors: Numbers, dividend: Span | None) -> Numbers | None:
    """The same places in every period, and where one period ends and the next begins."""
    if divisors.shape != (1,) or not (dividend and dividend.fits(62)):
        return None
    period = min(abs(int(divisors[0])), 2**61) or 1
    first, last = dividend.least // period - 1, dividend.greatest // period + 1
    places = united([starts, np.array([0, 1])])
    if places is None or last - first > _MOST_PERIODS:
        return None
    return paired(np.add, places, np.arange(first, last + 1) * period)


def _before_product(start: Numbers, factor: Numbers) -> Numbers:
    return _mirrored(-(-start // np.abs(factor)), factor)


def _before_quotient(start: Numbers, divisor: Numbers) -> Numbers:
    size = np.abs(divisor)  # a quotient is rounded towards zero
    return _mirrored(np.where(start > 0, start * size, (start - 1) * size + 1), divisor)


def _mirrored(start: Numbers, sign: Numbers) -> Numbers:
    return np.where(sign > 0, start, 1 - start)


_BEFORE: dict[tuple[str, int], Callable[[Numbers, Numbers], Numbers]] = {
    ("+", 0): np.subtract,
    ("+", 1): np.subtract,
    ("-", 0): np.add,
    ("-", 1): lambda start, left: left - start + 1,
    ("*", 0): _before_product,
    ("*", 1): _before_product,
    ("/", 0): _before_quotient,
}

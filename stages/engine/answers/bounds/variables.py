"""Finds the clusters in which everything depends on one *variable*, and what that may hold.

A variable is a blank, or a sum in which each of several blanks stands once, such as the income of
a household. It may also be a product or a quotient of that kind, such as a body mass index.
"""

from typing import NamedTuple

import numpy as np

from ...core.program import Indices
from ...exact.exact_values import BLANK, NUMBER, SIGNS, Codes, ExactValues
from ...exact.intervals import Mask
from .clusters import Clusters, in_order, only
from .occurrences import MOST_DEPTH, occurrences
from .ratios import Ratios
from .reaches import Reaches, reaches_of

_MOST_PARTS = 256
_TIMES, _OVER, *_POWERS = (SIGNS.index((sign, 2)) for sign in ("*", "/.", "**", "**."))


class Spans(NamedTuple):
    """For each row, the values that a sum of blanks may hold."""

    low: Ratios
    high: Ratios
    has_low: Mask
    has_high: Mask
    """Whether that end is one of the values."""
    is_whole: Mask
    """Whether they are just the whole numbers in between."""
    is_dense: Mask
    """Whether they are all the numbers in between. Some have gaps, like those of `12*X`."""
    blanks: Indices
    """How many stand in it. It is negative for what is no such sum."""


def variables_of(clusters: Clusters) -> tuple[Indices, Codes, Spans]:
    """Returns the clusters that have one variable, its code, and its values."""
    exact, entries, parts = clusters.exact, clusters.exact.entries, clusters.parts
    # A formula's variable is its lowest part that all its blanks go through.
    variable, size = np.full(exact.count + 1, -1), np.ones(exact.count + 1)
    order = parts[np.argsort(entries.depth[parts], kind="stable")]
    for level in np.split(order, np.flatnonzero(np.diff(entries.depth[order])) + 1):
        left, right = (
            np.where(exact.holds(side[level]), side[level] - exact.first, -1)
            for side in (entries.left, entries.right)
        )
        first, second = variable[left], variable[right]
        is_own = (entries.sign[level] == BLANK) | ((first != second) & (first >= 0) & (second >= 0))
        signs = entries.sign[level]
        is_own |= (signs == _TIMES) & (first >= 0) & (second >= 0)
        is_own |= ((signs == _OVER) & (second >= 0)) | np.isin(signs, _POWERS)
        variable[level] = np.where(is_own, level, np.maximum(first, second))
        size[level] = np.minimum(1 + size[left] + size[right], _MOST_PARTS)

    roots = np.concatenate([clusters.rows.formulas, clusters.tests.codes, clusters.repeats.codes])
    roots = roots[exact.holds(roots)] - exact.first
    roots = roots[clusters.of_entry[roots] >= 0]
    owners, chosen = clusters.of_entry[roots], np.zeros(clusters.count, np.int64)
    chosen[owners] = variable[roots]
    is_unfit = (variable[roots] != chosen[owners]) | (size[roots] >= _MOST_PARTS)
    fit = np.flatnonzero(np.bincount(owners[is_unfit], minlength=clusters.count) == 0)
    found = _spans(exact, exact.first + chosen[fit])
    is_curved = (found.blanks < 0) & (entries.depth[chosen[fit]] <= MOST_DEPTH)
    if len(curved := np.flatnonzero(is_curved)):
        others = np.flatnonzero(~is_curved), only(found, ~is_curved)
        own = curved, _of_curves(exact, exact.first + chosen[fit[curved]])
        found = Spans(*in_order([others, own]))
    owners = clusters.of_entry[parts[clusters.are_blanks()]]
    is_sum = found.blanks == np.bincount(owners[owners >= 0], minlength=clusters.count)[fit]
    return fit[is_sum], exact.first + chosen[fit[is_sum]], only(found, is_sum)


def _spans(exact: ExactValues, codes: Codes) -> Spans:
    """Interval arithmetic, which is exact where no blank stands twice."""
    (signs,) = exact.read(codes, "sign")
    parts = [(np.empty(0, np.int64), _of_numbers(Ratios.zeros(0)))]
    for sign in np.unique(signs).tolist():
        own = codes[rows := np.flatnonzero(signs == sign)]
        if sign == NUMBER:
            found = _of_numbers(Ratios.read(exact, own))
        elif sign == BLANK:
            found = spans_of_blanks(exact, own)
        elif SIGNS[sign][0] in ("+", "-", "*", "/."):
            sides = exact.read(own, "left", "right")[: SIGNS[sign][1]]
            found = _combined(SIGNS[sign][0], *(_spans(exact, side) for side in sides))
        else:
            found = _of_numbers(Ratios.zeros(len(own)))
            found = found._replace(blanks=found.blanks - _MOST_PARTS)
        parts.append((rows, found))
    return Spans(*in_order(parts))


def _of_curves(exact: ExactValues, codes: Codes) -> Spans:
    """Takes only those that are always defined, and that reach both their ends."""

    def of_blanks(own: Codes, _rows: Indices) -> Reaches:
        spans = spans_of_blanks(exact, own)
        is_closed = spans.has_low & spans.has_high
        return Reaches.of_blanks(spans.low, spans.high, is_closed, spans.is_whole)

    pairs, found = occurrences(exact, codes), reaches_of(exact, codes, codes, of_blanks)
    is_fit = found.is_exact & found.is_closed & ~exact.read(codes, "may_fail")[0]
    is_fit[pairs.rows[pairs.is_repeated]] = False
    blanks = np.where(is_fit, np.bincount(pairs.rows, minlength=len(codes)), -1)
    return Spans(found.low, found.high, is_fit, is_fit, found.is_whole, found.is_dense, blanks)


def _of_numbers(numbers: Ratios) -> Spans:
    yes = np.ones(len(numbers), np.bool_)
    is_whole = numbers.top % numbers.bottom == 0
    return Spans(numbers, numbers, yes, yes, is_whole, yes, np.zeros(len(yes), np.int64))


def spans_of_blanks(exact: ExactValues, codes: Codes) -> Spans:
    (columns,) = exact.read(codes, "left")
    parts = [(np.empty(0, np.int64), _of_numbers(Ratios.zeros(0)))]
    for number in np.unique(columns).tolist():
        rows, ranges = np.flatnonzero(columns == number), exact.ranges[number]
        low, high, is_low_strict, is_high_strict = zip(*ranges.distinct, strict=True)
        low, high = Ratios.of(low, -1), Ratios.of(high, 1)
        is_whole = np.full(len(low), ranges.column.kind in ("integer", "date"))
        has_low = ~np.array(is_low_strict) & ~low.is_infinite
        has_high = ~np.array(is_high_strict) & ~high.is_infinite
        every = Spans(
            low, high, has_low, has_high, is_whole, ~is_whole, np.ones(len(low), np.int64)
        )
        parts.append((rows, only(every, ranges.of_rows[codes[rows] - exact.first_blanks[number]])))
    return Spans(*in_order(parts))


def _combined(sign: str, *operands: Spans) -> Spans:
    left, right = operands[0], operands[-1]
    if sign == "-":
        right = _scaled(right, -Ratios.whole(np.ones(len(right.low))))
        return right if len(operands) == 1 else _combined("+", left, right)
    if sign == "+":
        return Spans(
            left.low + right.low,
            left.high + right.high,
            left.has_low & right.has_low,
            left.has_high & right.has_high,
            left.is_whole & right.is_whole,
            left.is_dense & right.is_dense,
            left.blanks + right.blanks,
        )
    is_swapped = (left.blanks == 0) & (sign == "*")
    swapped, kept = np.flatnonzero(is_swapped), np.flatnonzero(~is_swapped)
    scaled, factor = (
        Spans(*in_order([(kept, only(first, kept)), (swapped, only(second, swapped))]))
        for first, second in ((left, right), (right, left))
    )
    is_unfit = (factor.blanks != 0) | (factor.low.top == 0)
    number = factor.low.where(~is_unfit, Ratios.whole(np.ones(len(is_unfit))))
    found = _scaled(scaled, number if sign == "*" else number.inverse())
    return found._replace(blanks=np.where(is_unfit, -_MOST_PARTS, found.blanks))


def _scaled(spans: Spans, factor: Ratios) -> Spans:
    rises, low, high = factor.signs > 0, spans.low * factor, spans.high * factor
    return spans._replace(
        low=low.where(rises, high),
        high=high.where(rises, low),
        has_low=np.where(rises, spans.has_low, spans.has_high),
        has_high=np.where(rises, spans.has_high, spans.has_low),
        is_whole=spans.is_whole & (np.abs(factor.top) == factor.bottom),
    )

"""Cuts the values of each cluster's variable into segments, on which everything is linear.

On a segment each test has one outcome, and each weight is a straight line. So the extremes of any
total lie at the ends of segments. All clusters are cut at once, with no solver.
"""

from typing import NamedTuple

import numpy as np

from ...core.formulas import AND, RELATIONS
from ...core.program import Indices
from ...exact.exact_values import NUMBER, SIGNS, Codes, ExactValues
from ...exact.intervals import Mask
from ...language.values import COMPARISONS
from .clusters import Clusters, Members, in_order, only
from .ratios import Ratios
from .roundings import Roundings
from .variables import Spans, variables_of

_LINEAR = ("+", "-", "*", "/.", "|", "@min", "@max", *RELATIONS, AND)
_MOST_EVALUATIONS = 2**20


class Segments(NamedTuple):
    """Each is a single value, or all that lie strictly between two."""

    clusters: Indices
    variables: Codes
    low: Ratios
    high: Ratios
    is_point: Mask

    def inside(self) -> Ratios:
        """Returns a value in each."""
        low, high, one = self.low, self.high, Ratios.whole(np.ones(len(self.low)))
        near = (high - one).where(low.is_infinite, low + one)
        is_finite = ~low.is_infinite & ~high.is_infinite
        middle = low.where(is_finite, one) + high.where(is_finite, one)
        return (middle * Ratios(one.top, 2 * one.top)).where(is_finite, near)


class Lines(NamedTuple):
    """What some formulas are on some segments. A test is 1 or 0."""

    slope: Ratios
    offset: Ratios


class Evaluation:
    """Works out formulas on segments, and notes where that depends on the value within one."""

    def __init__(self, exact: ExactValues, segments: Segments) -> None:
        self._exact, self._segments, self._inside = exact, segments, segments.inside()
        self.is_unfit = np.zeros(len(segments.clusters), np.bool_)
        """For each segment, whether a formula is not linear on it."""
        self.has_turn = self.is_unfit.copy()
        """Whether it has a test or a kink that depends on the variable."""
        self.cuts: list[tuple[Indices, Ratios]] = []

    def lines(self, codes: Codes, segments: Indices) -> Lines:
        (signs,) = self._exact.read(codes, "sign")
        signs = np.where(codes == self._segments.variables[segments], -1, signs)
        parts = [(np.empty(0, np.int64), Lines(Ratios.zeros(0), Ratios.zeros(0)))]
        for sign in np.unique(signs).tolist():
            rows = np.flatnonzero(signs == sign)
            own, where, zero = codes[rows], segments[rows], Ratios.zeros(len(rows))
            if sign < 0:
                found = Lines(Ratios.whole(np.ones(len(rows))), zero)
            elif sign == NUMBER:
                found = Lines(zero, Ratios.read(self._exact, own))
            elif SIGNS[sign][0] in _LINEAR:
                sides = self._exact.read(own, "left", "right")[: SIGNS[sign][1]]
                found = self._apply(SIGNS[sign][0], where, *(self.lines(s, where) for s in sides))
            else:
                found, self.is_unfit[where] = Lines(zero, zero), True
            parts.append((rows, found))
        return parts[1][1] if len(parts) == 2 else Lines(*in_order(parts))

    def _apply(self, sign: str, where: Indices, *operands: Lines) -> Lines:
        left, right, zero = operands[0], operands[-1], Ratios.zeros(len(where))
        if sign == "/.":
            self.is_unfit[where[(right.slope.top != 0) | (right.offset.top == 0)]] = True
            right = Lines(zero, right.offset.inverse())
        if sign in ("*", "/.", AND):
            self.is_unfit[where[(left.slope.top != 0) & (right.slope.top != 0)]] = True
            slope = left.slope * right.offset + right.slope * left.offset
            return Lines(slope, left.offset * right.offset)
        if sign == "+":
            return Lines(left.slope + right.slope, left.offset + right.offset)
        if len(operands) == 1:
            negated = Lines(-left.slope, -left.offset)
            return negated if sign == "-" else self._apply("@max", where, left, negated)
        gap = Lines(left.slope - right.slope, left.offset - right.offset)
        if sign == "-":
            return gap
        signs = self._signs_of(gap, where)
        if sign in RELATIONS:
            return Lines(zero, Ratios.whole(np.asarray(COMPARISONS[sign](signs, 0))))
        is_left = (signs < 0) == (sign == "@min")
        return Lines(*(own.where(is_left, other) for own, other in zip(left, right, strict=True)))

    def _signs_of(self, line: Lines, where: Indices) -> Indices:
        moves = np.flatnonzero(line.slope.top != 0)
        own, roots = where[moves], -line.offset[moves] * line.slope[moves].inverse()
        is_inside = (self._segments.low[own] < roots) & (roots < self._segments.high[own])
        self.has_turn[own] = True
        self.cuts.append((own[is_inside], roots[is_inside]))
        return (line.slope * self._inside[where] + line.offset).signs


def segments_of(clusters: Clusters, roundings: Roundings, among: Mask) -> tuple[Segments, Mask]:
    """Returns the segments of the clusters that can be cut so, and whose values are whole."""
    fit, variables, spans = variables_of(clusters)
    lists = clusters.own_rows, clusters.own_tests, clusters.own_repeats
    every = roundings.inside, clusters.tests.codes, clusters.repeats.codes
    is_fit, is_whole, has_gaps = np.zeros((3, clusters.count), np.bool_)
    sizes = sum(members.counts for members in lists) * (1 + lists[1].counts + lists[2].counts)
    is_fit[fit], is_whole[fit] = sizes[fit] < _MOST_EVALUATIONS, spans.is_whole
    is_fit &= among
    has_gaps[fit] = ~spans.is_whole & ~spans.is_dense
    pending, done = _whole_spans(fit, variables, spans), []
    while len((pending := only(pending, is_fit[pending.clusters])).clusters) or not done:
        evaluation = Evaluation(clusters.exact, pending)
        (owners, rows, weights), *_ = [
            evaluated(evaluation, members, codes, pending.clusters)
            for members, codes in zip(lists, every, strict=True)
        ]
        # A sum with rounded parts has its extremes at the ends only if all parts move one way.
        marks = roundings.is_rounded[rows], weights.slope.top > 0, weights.slope.top < 0
        counts = [np.bincount(owners[mark], minlength=len(pending.clusters)) for mark in marks]
        evaluation.is_unfit |= np.all(counts, axis=0)
        is_unfit = evaluation.is_unfit | (evaluation.has_turn & has_gaps[pending.clusters])
        is_fit[pending.clusters[is_unfit]] = False
        cut = np.concatenate([np.empty(0, np.int64), *(own for own, _ in evaluation.cuts)])
        # Any cut will do, and that in the middle of the list keeps the rounds few.
        _, firsts, counts = np.unique(np.sort(cut), return_index=True, return_counts=True)
        chosen = np.argsort(cut, kind="stable")[firsts + counts // 2]
        roots = Ratios.joined([roots for _, roots in evaluation.cuts])[chosen]
        done.append(only(pending, np.bincount(cut, minlength=len(is_unfit)) == 0))
        pending = _cut(only(pending, cut[chosen]), roots)
    found = _joined(done)
    return only(found, is_fit[found.clusters]), is_whole


def evaluated(
    evaluation: Evaluation, members: Members, codes: Codes, clusters: Indices
) -> tuple[Indices, Indices, Lines]:
    """Returns pairs of a segment and each of its cluster's members, and that one's line on it."""
    segments, items = members.of_each(clusters)
    return segments, items, evaluation.lines(codes[items], segments)


def _whole_spans(clusters: Indices, variables: Codes, spans: Spans) -> Segments:
    """Returns each span's inside, and its ends. Each segment has a finite end."""
    low, high = spans.low, spans.high
    every = Segments(clusters, variables, low, high, np.zeros(len(clusters), np.bool_))
    is_endless = low.is_infinite & high.is_infinite
    is_wide = ~is_endless & (low < high)
    return _joined(
        [
            only(every, is_wide),
            _cut(only(every, is_endless), Ratios.zeros(int(is_endless.sum()))),
            only(_points(every, low), spans.has_low),
            only(_points(every, high), spans.has_high & is_wide),
        ]
    )


def _points(segments: Segments, values: Ratios) -> Segments:
    return segments._replace(low=values, high=values, is_point=np.ones(len(values), np.bool_))


def _cut(segments: Segments, roots: Ratios) -> Segments:
    below, above = segments._replace(high=roots), segments._replace(low=roots)
    return _joined([below, _points(segments, roots), above])


def _joined(parts: list[Segments]) -> Segments:
    """Each cluster's segments keep their order, and come together."""
    return Segments(*in_order([(part.clusters, part) for part in parts]))

"""Chooses the values that are tried for a blank number.

A blank that is only compared with thresholds needs one value from each class between them. One that
is computed with gets values that are likely to turn a test either way, unless it has few in all.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..analysis.blank_ranges import intersection, is_empty
from ..analysis.classes import Cut, classes_of_list
from ..core.numbers import Number, Range
from .axes import Axis

_MOST_LISTED = 32
"""A blank that is computed with has all its values tried, if they are no more than this."""
_FAR = 2**20
"""How many times greater than every cell a value is, that stands for an open end."""


class Points(NamedTuple):
    values: tuple[float, ...]
    is_listed: bool


class Span(NamedTuple):
    """The numbers that a blank may hold, and those among them that may be tried."""

    axis: Axis
    numbers: Range
    limits: Range
    """Values beyond these, such as a day after the year 9999, are never tried."""
    tries_fractions: bool

    def inside(self, members: Range) -> tuple[float, float]:
        return self.axis.inside(intersection(members, self.limits))


def points_of_list(
    axis: Axis, listed: Sequence[Number], cuts: Sequence[Cut], is_computed: bool
) -> Points:
    is_listed = not is_computed or len(listed) <= _MOST_LISTED
    chosen = [found.representatives[0] for found in classes_of_list(listed, cuts, 1)]
    if is_computed:
        stride = 1 if is_listed else len(listed) // 4
        chosen += [*listed[:2], *listed[::stride], *listed[-2:]]
    pairs = [axis.inside(Range(number, number)) for number in chosen]
    exact = {low for low, high in pairs if low == high}
    return Points(tuple(sorted(exact)), is_listed and all(low == high for low, high in pairs))


def points_of_lookup(held: NDArray[np.float64], cuts: Sequence[float], is_computed: bool) -> Points:
    """Chooses among distinct doubles, which are in order."""
    is_listed = not is_computed or len(held) <= _MOST_LISTED
    chosen = [0, *np.searchsorted(held, cuts).tolist()]
    if is_computed:
        chosen += [*range(0, len(held), 1 if is_listed else len(held) // 4), len(held) - 1]
    return Points(tuple(held[sorted(set(chosen) - {len(held)})].tolist()), is_listed)


def points_of_classes(span: Span, cuts: Sequence[Cut]) -> Points:
    """Returns one value from each class that the cuts, which are in order, divide the span into."""
    found = [_member(span, members) for members in _classes(span.numbers, cuts)]
    return Points(tuple(point for point in found if point is not None), None not in found)


def points_to_compute_with(
    span: Span, cuts: Sequence[Cut], is_whole: bool, sample: Sequence[float]
) -> Points:
    """`sample` has some of the column's cells, in order."""
    low, high = span.inside(span.numbers)
    is_bounded = (low, high) == span.axis.around(span.numbers) and max(-low, high) < 2**53
    if is_whole and is_bounded and high - low < _MOST_LISTED:
        return Points(tuple(map(float, range(int(low), int(high) + 1))), True)
    ends = [abs(end) for end in span.axis.around(span.numbers) if math.isfinite(end)]
    size = max(span.axis.scale, *ends, *map(abs, [0, *sample[:1], *sample[-1:]]))
    far = 2.0 ** min(math.frexp(size)[1], 900) * _FAR
    first, last = max(low, -far), min(high, far)
    step = min(1.0, (last - first) / 1024) if span.tries_fractions else 1.0
    found = {first, last, *(end for end in (low + step, high - step) if abs(end) < far)}
    if first < 0 < last:
        found |= {0.0, float(span.axis.scale)}
    typical = [sample[len(sample) * tenths // 10] for tenths in (1, 5, 9)] if sample else []
    for value in typical or [first / 2 + last / 2]:
        is_fine = span.tries_fractions and (last - first < 16 or abs(value) < 16)
        found.add(value if is_fine else float(round(value)))
    found = {value for value in found if span.tries_fractions or value.is_integer()}
    found = {value for value in found if low <= value <= high and math.isfinite(value)}
    classes = points_of_classes(span, cuts).values if cuts or not found else ()
    return Points(tuple(sorted(found.union(classes))), False)


def _classes(numbers: Range, cuts: Sequence[Cut]) -> Iterator[Range]:
    for (low, past), (high, upto) in itertools.pairwise([(None, False), *cuts, (None, True)]):
        if not is_empty(members := intersection(numbers, Range(low, high, past, not upto))):
            yield members


def _member(span: Span, members: Range) -> float | None:
    """Returns a double in a class: the whole one nearest to zero, if there is any."""
    low, high = span.inside(members)
    if low > high or low == math.inf or high == -math.inf:
        return None
    whole = float(math.ceil(low) if low > 0 else math.floor(high) if high < 0 else 0)
    if low <= whole <= high:
        return whole
    return min(max(low / 2 + high / 2, low), high) if span.tries_fractions else None

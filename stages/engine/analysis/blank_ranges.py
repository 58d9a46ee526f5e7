"""Works out the range of each blank in a column of numbers or moments.

A blank lies in its column's domain, between the cells that the domain names in its own row, and
in the range that was written in its place, such as `<0.5`.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.numbers import Number, Range

_MOST_KEPT = 10_000


class RowRanges(NamedTuple):
    """A range for each of some rows."""

    distinct: list[Range]
    of_rows: NDArray[np.int64]
    """For each row in turn, the position of its range in `distinct`."""


def intersection(first: Range, second: Range) -> Range:
    lows = [(r.low, r.is_low_strict) for r in (first, second) if r.low is not None]
    highs = [(r.high, not r.is_high_strict) for r in (first, second) if r.high is not None]
    low, is_low_strict = max(lows, default=(None, False))
    high, is_high_included = min(highs, default=(None, True))
    return Range(low, high, is_low_strict, not is_high_included)


def whole_part(numbers: Range) -> Range:
    """Returns the least range with the same whole numbers. Its ends are whole, and included."""
    low, high, is_low_strict, is_high_strict = numbers
    if low is not None:
        low = math.floor(low) + 1 if is_low_strict else math.ceil(low)
    if high is not None:
        high = math.ceil(high) - 1 if is_high_strict else math.floor(high)
    return Range(low, high)


def is_empty(numbers: Range) -> bool:
    low, high, *strict = numbers
    return low is not None and high is not None and (low > high or (low == high and any(strict)))


def lies_in(number: Number, numbers: Range) -> bool:
    low, high, is_low_strict, is_high_strict = numbers
    is_above = low is None or number > low or (number == low and not is_low_strict)
    return is_above and (high is None or number < high or (number == high and not is_high_strict))


def narrowed(shared: Range, rows: int, limits: Sequence[RowRanges], is_whole: bool) -> RowRanges:
    """Intersects, for each row, a range that all rows share with the row's own limits."""
    distinct, of_rows = [shared], np.zeros(rows, np.int64)
    for own, of_own in limits:
        pairs, of_rows = np.unique(of_rows * len(own) + of_own, return_inverse=True)
        distinct = [
            intersection(distinct[pair // len(own)], own[pair % len(own)])
            for pair in pairs.tolist()
        ]
    positions: dict[Range, int] = {}
    final = map(whole_part, distinct) if is_whole else distinct
    moved = np.array([positions.setdefault(found, len(positions)) for found in final], np.int64)
    return RowRanges(list(positions), moved[of_rows])


def telling_ranges(pieces: Iterable[RowRanges | None]) -> RowRanges:
    """Gathers the distinct ranges of a table's pieces, and none of their rows.

    Of very many it keeps those that the analysis would look for.
    """
    found: list[Range] = []
    for piece in pieces:
        found = list(dict.fromkeys([*found, *(piece.distinct if piece else ())]))
        if len(found) > _MOST_KEPT:
            telling = [
                min(found, key=lambda own: -math.inf if own.low is None else own.low),
                max(found, key=lambda own: math.inf if own.high is None else own.high),
                max(found, key=lambda own: own.is_low_strict or own.is_high_strict),
                max(found, key=lambda own: own.low is not None and own.low == own.high),
                min(found, key=lambda own: not lies_in(0, own)),
            ]
            found = list(dict.fromkeys([*found[:2], *telling]))
    return RowRanges(found, np.zeros(0, np.int64))

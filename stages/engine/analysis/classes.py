"""Cuts a range of numbers or moments into equivalence classes, and picks values to stand for each.

If the rules only ask `A > 65`, then 65 stands for all ages up to it, and 66 for all above. Moments
are days here.
"""

import bisect
import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from ..core.numbers import Kind, Number, Range, decimal_text, moment_text, places_of, simplest
from .blank_ranges import intersection, is_empty, lies_in

INTEGERS = Range(-(2**63), 2**63 - 1)
# From 0001-01-01 to the last microsecond of 9999.
CALENDAR = Range(-719_162, 2_932_897, is_high_strict=True)
_CLOCK = [Fraction(1, parts) for parts in (1, 24, 1440, 86_400, 86_400 * 10**3, 86_400 * 10**6)]


class Cut(NamedTuple):
    """Divides the numbers just below a threshold, or just above it."""

    threshold: Number
    is_above: bool


class Class(NamedTuple):
    """Values that pass the same tests."""

    members: Range
    representatives: Sequence[Number]


def classes_of_list(listed: Sequence[Number], cuts: Collection[Cut], count: int) -> Iterator[Class]:
    """`count` is how many representatives each class gets, if it has that many members."""
    starts = {(bisect.bisect if above else bisect.bisect_left)(listed, at) for at, above in cuts}
    for start, stop in itertools.pairwise(sorted({0, len(listed), *starts})):
        yield Class(Range(listed[start], listed[stop - 1]), listed[start:stop][:count])


def classes_of_range(
    whole: Range, kind: Kind, cuts: Collection[Cut], count: int
) -> Iterator[Class]:
    is_whole, thresholds = kind in ("integer", "date"), {math.floor(at) for at, _ in cuts}
    if is_whole:
        starts = sorted({math.floor(at) + 1 if above else math.ceil(at) for at, above in cuts})
        parts = map(Range, [None, *starts], [*(start - 1 for start in starts), None])
    else:
        ends = itertools.pairwise([(None, False), *sorted(cuts), (None, True)])
        parts = (Range(low, high, past, not upto) for (low, past), (high, upto) in ends)
    limits = {"integer": INTEGERS, "decimal": Range()}.get(kind, CALENDAR)
    for members in (intersection(whole, part) for part in parts):
        if not is_empty(usable := intersection(members, limits)):
            chosen = (
                _whole_members(usable, thresholds, count)
                if is_whole
                else _real_members(members, usable, kind, count)
            )
            yield Class(members, chosen)


def _whole_members(members: Range, thresholds: Collection[Number], count: int) -> range:
    """Near a threshold or near zero, since they are shown in explanations and must stay small."""
    low, high = int(members.low or 0), int(members.high or 0) - members.is_high_strict
    every = range(low, high + 1)
    if low in thresholds or (low - 1 in thresholds and high not in thresholds):
        return every[:count]
    if high in thresholds or high + 1 in thresholds or high < count:
        return every[-count:]
    return range(count) if low < 0 else every[:count]


def _real_members(members: Range, usable: Range, kind: Kind, count: int) -> list[Number]:
    """The roundest that there are, next to one of its ends."""
    low, high = members[:2]
    if low is not None and low == high:
        return [low]
    found = []
    tenths = (Fraction(1, 10**places) if places else 1 for places in itertools.count())
    for step in tenths if kind == "decimal" else _CLOCK:
        middle = (high or 0 if low is None else low) // step
        near = (simplest(times * step) for times in range(middle - count, middle + count + 1))
        found = [n for n in near if lies_in(n, usable)]
        if len(found) >= count:
            break
    return found[-count:] if low is None and high is not None else found[:count]


def range_text(numbers: Range, kind: Kind) -> str:
    """Spells a range for the `domains` trace: `41..64`, `..17`, or without its end `2.5<..`."""

    def end(number: Number | None) -> str:
        if number is None:
            return ""
        if kind in ("date", "timestamp"):
            return moment_text(number)
        return str(number) if places_of(number) is None else decimal_text(number)

    low, high, is_low_strict, is_high_strict = numbers
    if low is not None and low == high:
        return f'"{end(low)}"' if kind in ("date", "timestamp") else end(low)
    return f"{end(low)}{'<' * is_low_strict}..{'<' * is_high_strict}{end(high)}"

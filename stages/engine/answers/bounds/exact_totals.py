"""Adds up fractions by group, and writes the totals as a bound's `min` and `max`."""

import math
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...core.numbers import PLACES
from ...core.program import Indices
from ...exact.exact_values import Integers
from ...exact.intervals import Mask
from ...exact.spelling import places_of_all, powers_of_ten
from ..result_rows import MOST_DIGITS
from ..typed_columns import decimal_words
from .clusters import only
from .ratios import Ratios, narrowed, size_of

_SPARE_PLACES = 18


class Totals(NamedTuple):
    """One end of some groups' totals. Each is `scaled`, with so many of its digits as places."""

    scaled: Integers
    places: Indices
    is_unbounded: Mask


class Addends(NamedTuple):
    """What one end of some groups' totals is the exact sum of."""

    groups: Indices
    numbers: Ratios
    unbounded: Indices = np.zeros(0, np.int64)
    """The groups whose total has no lower limit."""

    @classmethod
    def joined(cls, parts: "Sequence[Addends]") -> "Addends":
        groups, numbers, unbounded = zip(*parts, strict=True)
        return cls(np.concatenate(groups), Ratios.joined(numbers), np.concatenate(unbounded))

    def regrouped(self, new: Indices) -> "Addends":
        """Takes the new number of each group."""
        return Addends(new[self.groups], self.numbers, new[self.unbounded])

    def added(self) -> "Addends":
        """Returns the same sums, with one addend for each group and denominator."""
        groups, numbers = self.groups, self.numbers
        if not len(groups):
            return self
        is_wide = size_of(numbers.top) * len(groups) >= 2**62
        tops = numbers.top.astype(object) if is_wide else numbers.top
        if (numbers.bottom == numbers.bottom[0]).all():
            totals = np.zeros(groups.max() + 1, tops.dtype)
            np.add.at(totals, groups, tops)
            groups = np.flatnonzero(totals)
            numbers = Ratios(narrowed(totals[groups]), numbers.bottom[:1].repeat(len(groups)))
        elif numbers.bottom.dtype != object:
            order = np.lexsort([numbers.bottom, groups])
            groups, bottoms = groups[order], numbers.bottom[order]
            is_new = (np.diff(groups, prepend=-1) != 0) | (np.diff(bottoms, prepend=0) != 0)
            starts = np.flatnonzero(is_new)
            totals = narrowed(np.add.reduceat(tops[order], starts))
            groups, numbers = groups[starts], Ratios(totals, bottoms[starts])
        return Addends(groups, numbers, self.unbounded)


class Sums(NamedTuple):
    """Both ends of some groups' totals. Those of rows that share no blank add up."""

    least: Addends
    negated_greatest: Addends
    is_rounded: bool = False
    """Whether some addends stand for numbers that are no fractions."""

    @classmethod
    def joined(cls, parts: "Sequence[Sums]") -> "Sums":
        least, negated_greatest, is_rounded = zip(*parts, strict=True)
        return cls(Addends.joined(least), Addends.joined(negated_greatest), any(is_rounded))

    def regrouped(self, new: Indices) -> "Sums":
        least, negated_greatest = (end.regrouped(new) for end in self[:2])
        return Sums(least, negated_greatest, self.is_rounded)

    def added(self) -> "Sums":
        return Sums(self.least.added(), self.negated_greatest.added(), self.is_rounded)

    def totals(self, count: int) -> tuple[Totals, Totals]:
        least, negated_greatest = (lower_totals(end, count, self.is_rounded) for end in self[:2])
        return least, negated_greatest


NO_ADDENDS = Addends(np.zeros(0, np.int64), Ratios.zeros(0))
NO_SUMS = Sums(NO_ADDENDS, NO_ADDENDS)


def lower_totals(addends: Addends, count: int, is_rounded: bool) -> Totals:
    """Returns each group's sum with no spare zero, or rounded down to `PLACES` if it has no end.

    The result rests only on the sum, and not on how that was cut into addends.
    """
    groups, numbers, unbounded = addends.added()
    common = np.gcd(numbers.top, numbers.bottom)
    tops, bottoms = ((side // common).astype(object) for side in (numbers.top, numbers.bottom))
    own = places_of_all(bottoms)
    lost = np.bincount(groups[own < 0], minlength=count)
    # If a sum ends at all, it does within the places of its addends' twos and fives.
    endless = bottoms[own < 0]
    tens = np.array([10 ** size_of(endless).bit_length()], object)
    own[own < 0] = np.maximum(places_of_all(np.gcd(endless, tens)), PLACES)
    places = np.zeros(count, np.int64)
    np.maximum.at(places, groups, own + _SPARE_PLACES * (lost[groups] > 0))
    scaled = np.zeros(count, object)
    np.add.at(scaled, groups, tops * powers_of_ten(places[groups]) // bottoms)

    # Each addend with no end lost less than one in the last place. That rarely matters.
    has_end, unit = lost == 0, 10**_SPARE_PLACES
    rounded = np.flatnonzero(~has_end)
    is_close = (scaled[rounded] + lost[rounded]) // unit != scaled[rounded] // unit
    sums = Counter[int]()
    for at in np.flatnonzero(np.isin(groups, rounded[is_close])).tolist():
        sums[groups[at]] += Fraction(tops[at], bottoms[at])  # pyright: ignore[reportArgumentType]
    for group, total in sums.items():
        total *= 10 ** int(places[group])
        scaled[group], has_end[group] = math.floor(total), total.denominator == 1

    totals = Totals(scaled, places, np.zeros(count, np.bool_))
    rounded = np.flatnonzero(~has_end | is_rounded)
    scaled[rounded], places[rounded] = _at(only(totals, rounded), PLACES), PLACES
    spare = np.flatnonzero(has_end & (places > 0) & (not is_rounded))
    while len(spare := spare[(places[spare] > 0) & (scaled[spare] % 10 == 0)]):
        scaled[spare] //= 10
        places[spare] -= 1
    totals.is_unbounded[unbounded] = True
    return totals


def as_columns(
    least: Sequence[Totals], negated_greatest: Sequence[Totals], fewest_places: int
) -> list[pa.Array] | None:
    """Returns `min` and `max`, or None if no column can hold them. Each is rounded outward."""
    ends = [
        Totals(*map(np.concatenate, zip(*parts, strict=True)))
        for parts in (least, negated_greatest)
    ]
    most = max(fewest_places, *(end.places[~end.is_unbounded].max(initial=0) for end in ends))
    for places in (int(most), *[PLACES] * int(most > PLACES)):
        columns = [sign * _at(end, places) for sign, end in zip((1, -1), ends, strict=True)]
        if (size := max(map(size_of, columns))) >= 10**MOST_DIGITS or places > MOST_DIGITS:
            continue
        is_plain = not places and (size < 2**63 or all(map(_fits_64_bits, columns)))
        return [
            pa.Array.from_buffers(
                pa.int64() if is_plain else pa.decimal128(MOST_DIGITS, places),
                len(column),
                [
                    pa.py_buffer(np.packbits(~end.is_unbounded, bitorder="little")),
                    pa.py_buffer(column.astype(np.int64) if is_plain else decimal_words(column)),
                ],
            )
            for column, end in zip(columns, ends, strict=True)
        ]
    return None


def _fits_64_bits(numbers: Integers) -> bool:
    return numbers.min(initial=0) >= -(2**63) and numbers.max(initial=0) < 2**63


def _at(totals: Totals, places: int) -> Integers:
    more = places - totals.places
    scaled = totals.scaled * powers_of_ten(more.clip(0)) // powers_of_ten((-more).clip(0))
    return np.where(totals.is_unbounded, 0, scaled)

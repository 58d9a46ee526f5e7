"""Finds the patterns of many clusters at once, by evaluating their tests on parts of the ranges.

A *box* gives each blank of a cluster an interval with some value of its range in it. A box that
decides every test proves a pattern. And if the patterns that a box leaves open are all proved
already, or are impossible, then there is nothing more in it to find.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.program import Indices, spans
from .clusters import MOST_BITS, Batch, Clusters, Runs
from .exact_values import NUMBER
from .fillings import Pattern
from .intervals import EXACT_FLOATS, Floats, Mask
from .z3_session import Progress

_FAR = 1e15
_MOST_ROUNDS = 48
_MOST_SAMPLINGS, _MOST_NODES = 40, 2**19
_FEW_NODES = 2**13
"""Evaluating so many a few times takes about as long as one question to z3."""
_PATTERN = 2**MOST_BITS - 1

CountPossible = Callable[[Indices, Indices, Indices], Indices]
"""Takes clusters, and the tests that hold and are undecided. Bounds how many patterns fit those."""


class BlankRanges(NamedTuple):
    """For each blank of the clusters: floats outside and inside the ends of its range."""

    low: Floats
    high: Floats
    least: Floats
    """Far out if the range is open. Above `greatest` if it is too narrow to hold a float."""
    greatest: Floats
    is_whole: Mask
    number: Indices
    """Blanks with the same number have the same range."""

    @classmethod
    def of(cls, clusters: Clusters) -> "BlankRanges":
        exact, nodes = clusters.exact, clusters.blank_nodes
        columns = exact.ranges
        counts = np.array([len(column.distinct) for column in columns], np.int64)
        numbers = np.zeros(exact.count, np.int64)
        firsts = zip(columns, exact.first_blanks, Runs.of(counts).starts, strict=True)
        for column, code, start in firsts:
            numbers[code - exact.first :][: len(column.of_rows)] = start + column.of_rows
        number = numbers[clusters.codes[nodes] - exact.first]
        are_whole = [column.column.kind in ("integer", "date") for column in columns]
        ranges = [range_ for column in columns for range_ in column.distinct]
        low, high, _ = clusters.bounds.only(nodes)
        inner = []
        for side, (end, other, way) in enumerate(((low, high, 1), (high, low, -1))):
            floats = np.zeros(len(ranges))
            floats[number] = end
            pairs = zip(ranges, floats.tolist(), strict=True)
            is_member = np.array(
                [own[side] == near and not own[side + 2] for own, near in pairs], bool
            )
            with np.errstate(all="ignore"):
                inside = np.where(is_member[number], end, end + way * 4 * np.abs(np.spacing(end)))
                far = np.maximum(_FAR, 2 * np.where(np.isinf(other), 0, np.abs(other)))
            inner.append(np.where(np.isinf(end), -way * far, inside))
        is_finite = np.isfinite(inner[0]) & np.isfinite(inner[1])
        least, greatest = np.where(is_finite, inner[0], 1), np.where(is_finite, inner[1], 0)
        return cls(
            low, high, least, greatest, np.repeat(np.array(are_whole, bool), counts)[number], number
        )

    def only(self, chosen: Indices) -> "BlankRanges":
        return BlankRanges._make(column[chosen] for column in self)

    def around(self, points: Floats) -> tuple[Floats, Floats]:
        """Returns a tiny interval for each blank, as near to a point as its range allows."""
        points = np.clip(np.where(self.is_whole, np.floor(points), points), *self[2:4])
        is_narrow = self.least > self.greatest
        return np.where(is_narrow, self.low, points), np.where(is_narrow, self.high, points)


class Probes:
    """Keeps the patterns that have been proved, for clusters of up to `MOST_BITS` tests."""

    def __init__(self, clusters: Clusters, progress: Progress) -> None:
        self._clusters, self._progress = clusters, progress
        self.ranges = BlankRanges.of(clusters)
        self._found = np.empty(0, np.int64)
        """Sorted. Each is a cluster's number, followed by the bits of a pattern."""
        self._constants = np.bincount(
            clusters.owners[clusters.signs == NUMBER], minlength=clusters.count
        )
        self._random = np.random.default_rng(0)

    def counts(self, which: Indices) -> Indices:
        return self._runs(which).counts

    def patterns(self, cluster: int) -> tuple[Pattern, ...]:
        start, end = self._found.searchsorted((cluster << MOST_BITS, cluster + 1 << MOST_BITS))
        size = int(self._clusters.tests.counts[cluster])
        return tuple(_spelt(key & _PATTERN, size) for key in self._found[start:end].tolist())

    def try_ends(self, which: Indices) -> None:
        batch, ranges = Batch(self._clusters, which), self._ranges_of(which)
        for points in (ranges.least, ranges.greatest):
            self._note(which, *batch.outcomes(*ranges.around(points)))

    def try_at_random(self, which: Indices, times: int) -> None:
        """Tries corners, points of all sizes, and points about as large as some constant."""
        clusters, random = self._clusters, self._random.random
        batch, ranges = Batch(clusters, which), self._ranges_of(which)
        least, greatest, counts = ranges.least, ranges.greatest, clusters.blanks.counts[which]
        start, ends = np.clip(0, least, greatest), np.cumsum(clusters.nodes.counts)[which]
        for turn in range(times):
            self._progress(f"trying fillings of {len(which):,} rows")
            choice, share = random((2, len(start)))
            picked = ends - 1 - (random(len(which)) * self._constants[which]).astype(np.int64)
            scale = np.abs(np.nan_to_num(clusters.bounds.high[picked]).clip(-_FAR, _FAR))
            scale = np.maximum(scale, 1) * np.exp(4 * random(len(which)) ** 2)
            size = np.sinh(14 * share) if turn % 4 == 1 else np.repeat(scale, counts) * share
            points = start + np.where((choice < 0.3) & (start - size > least), -size, size)
            points = np.where(start < greatest, points, start - size)
            even = least * (1 - share) + greatest * share
            is_inside = (least < points) & (points < greatest) | (np.abs(even) > 1e9)
            points = np.where(is_inside, points, even)
            corner = np.where(share < 0.5, least, greatest)
            points = corner if turn == 0 else np.where(choice > 0.93, start, points)
            self._note(which, *batch.outcomes(*ranges.around(points)))

    def sample(self, which: Indices, most_patterns: int) -> None:
        """Tries ever more fillings, for as long as that finds patterns sooner than z3 would."""
        nodes, copies = int(self._clusters.nodes.counts[which].sum()), 2
        for _ in range(_MOST_SAMPLINGS):
            copies = max(1, min(max(2 * copies, _FEW_NODES // nodes), _MOST_NODES // nodes))
            before = self.counts(which).sum()
            self.try_at_random(np.tile(which, copies), 4)
            counts = self.counts(which)
            if (
                counts.max() > most_patterns
                or (counts.sum() - before) * _FEW_NODES < nodes * copies
            ):
                return

    def bisect(self, which: Indices, possible: CountPossible, most_boxes: Indices) -> Mask:
        """Halves boxes until none is left. Says for which clusters that was done in time."""
        clusters = self._clusters
        own, readers = self._ranges_of(which), Batch(clusters, which).readers()
        own_runs = Runs.of(clusters.blanks.counts[which])
        is_done, owners = np.ones(len(which), bool), np.arange(len(which))
        low, high = own.low, own.high
        alike = clusters.meetings[0, clusters.tests.of_all(which)]
        may_meet = (alike & (alike - 1)).any() or clusters.have_sign("=", "!=").any()
        for _ in range(_MOST_ROUNDS):
            self._progress(f"narrowing the ranges of {len(owners):,} rows")
            at, blanks = which[owners], own_runs.of_all(owners)
            batch, ranges = Batch(clusters, at), own.only(blanks)
            middle = _middle(low, high, ranges)
            self._note(at, *batch.outcomes(*ranges.around(middle)))
            holding, undecided = batch.outcomes(low, high)
            self._note(at, holding, undecided)
            if may_meet:
                self._try_meetings(batch, at, holding, undecided, ranges, (low, high))
            is_open = self._count(at, holding, undecided) < possible(at, holding, undecided)

            runs = Runs.of(own_runs.counts[owners])
            matters = readers[blanks] & np.repeat(undecided, runs.counts) != 0
            widths = np.where(matters, _widths(low, high, middle, ranges), 0)
            widest = np.maximum.reduceat(widths, runs.starts)
            is_done[owners[is_open & (widest == 0)]] = False
            is_done &= 2 * np.bincount(owners[is_open], minlength=len(which)) <= most_boxes
            is_open &= is_done[owners]
            if not is_open.any():
                return is_done
            is_widest = widths == np.repeat(widest, runs.counts)
            cuts = np.maximum.reduceat(np.arange(len(widths)) * is_widest, runs.starts)
            upper_low, lower_high = low.copy(), high.copy()
            upper_low[cuts], lower_high[cuts] = middle[cuts] + ranges.is_whole[cuts], middle[cuts]
            kept = np.repeat(is_open, runs.counts)
            low = np.concatenate([low[kept], upper_low[kept]])
            high = np.concatenate([lower_high[kept], high[kept]])
            owners = np.tile(owners[is_open], 2)
        is_done[owners] = False
        return is_done

    def _try_meetings(
        self,
        batch: Batch,
        which: Indices,
        holding: Indices,
        undecided: Indices,
        ranges: BlankRanges,
        ends: tuple[Floats, Floats],
    ) -> None:
        """Two sides that change places between two corners of a box are equal somewhere in it.

        That proves a pattern, if the box decides all the tests that compare other things.
        """
        first = np.maximum(undecided & -undecided, 1)
        test = self._clusters.tests.starts[which] + np.log2(first).astype(np.int64)
        alike, at_meeting = self._clusters.meetings[:, test]
        is_alone = (undecided & ~alike == 0) & (batch.orders()[2] & first != 0)
        orders = []
        for corner in (ends[0], np.where(ranges.is_whole, *ends)):
            batch.outcomes(*ranges.around(corner))
            orders.append(batch.orders())
        (was_below, was_above, _), (is_below, is_above, _) = orders
        do_meet = is_alone & (
            (was_below & is_above | was_above & is_below) & first & undecided != 0
        )
        self._note(which, holding & ~alike | at_meeting, ~do_meet)

    def _ranges_of(self, which: Indices) -> BlankRanges:
        return self.ranges.only(self._clusters.blanks.of_all(which))

    def _runs(self, which: Indices) -> Runs:
        counts = np.bincount(self._found >> MOST_BITS, minlength=self._clusters.count)
        return Runs(Runs.of(counts).starts[which], counts[which])

    def _note(self, which: Indices, holding: Indices, undecided: Indices | Mask) -> None:
        new = np.sort((which << MOST_BITS | holding)[undecided == 0])
        found = np.sort(np.concatenate([self._found, new]), kind="stable")
        self._found = found[np.diff(found, prepend=-1) != 0]

    def _count(self, which: Indices, holding: Indices, undecided: Indices) -> Indices:
        """Returns how many of the proved patterns agree with each box."""
        runs = self._runs(which)
        boxes = np.repeat(np.arange(len(which)), runs.counts)
        agrees = self._found[spans(*runs)] & (_PATTERN ^ undecided)[boxes] == holding[boxes]
        return np.bincount(boxes[agrees], minlength=len(which))


@functools.lru_cache(maxsize=2**12)
def _spelt(bits: int, size: int) -> Pattern:
    return tuple(bool(bits >> bit & 1) for bit in range(size))


def _middle(low: Floats, high: Floats, ranges: BlankRanges) -> Floats:
    """Halves by size, and looks only so far from zero, so that a wider range takes no longer."""
    way = np.where(high <= 0, -1, 1)
    near, far = np.minimum(way * low, way * high), np.maximum(way * low, way * high)
    with np.errstate(all="ignore"):
        by_size = np.sinh((np.arcsinh(near) + np.arcsinh(far)) / 2)
    middle = np.minimum(by_size, 32 * np.clip(near, 1, 1e100) ** 2)
    middle = np.where((low < 0) & (high > 0), 0, way * middle)
    middle = np.where(ranges.is_whole, np.minimum(np.floor(middle), high - 1), middle)
    return np.clip(middle, low, high)


def _widths(low: Floats, high: Floats, middle: Floats, ranges: BlankRanges) -> NDArray[np.float64]:
    """Returns each interval's width by size, or 0 if its halves might not both hold a value."""
    can_halve = np.where(ranges.is_whole, np.abs(middle) < EXACT_FLOATS, low < middle)
    can_halve &= (middle < high) & (ranges.least <= middle) & (middle < ranges.greatest)
    ends = np.arcsinh(np.clip([low, high], -1e30, 1e30))
    return np.where(can_halve, ends[1] - ends[0], 0)

"""Forms the rows of a part into units, and sorts those into a few buckets by their size."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...tables.parts import part_of
from .circuit import GROUP
from .policy import Grouping, Units
from .unit_keys import Numbers, described_keys, keys_alike, ranks_of

Members = Mapping[str, Numbers]
"""For each table, the rows that belong to some units, in any order."""

WIDTHS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
"""The numbers of slots that a policy is compiled for."""

# Each bucket costs a compilation and a round of the chain. One with fewer units than this is
# cheaper as padding in a wider one, if that is at most twice as wide or is narrow itself.
_FEW_UNITS, _NARROW = 2048, 4
_STEP_OF_SIZE = np.searchsorted(WIDTHS, np.arange(WIDTHS[-1] + 2))


class Buckets(NamedTuple):
    """All the units of a part."""

    count: int  # pyright: ignore[reportIncompatibleMethodOverride]
    sized: list[Units]
    """None is empty. Each has its units in the order of their keys, or of one table's rows."""
    too_large: Members
    """The rows of the units that have more in one table than the widest policy has slots."""
    too_large_count: int


class _Membership(NamedTuple):
    """Says which rows of one table belong to each unit."""

    sizes: Numbers
    starts: Numbers
    """Where each unit's rows begin, once the rows are in the order of their units."""
    order: Numbers | None
    """That order. None if they are in it already."""

    @classmethod
    def of(cls, unit_of_row: Numbers, count: int) -> "_Membership":
        sizes = np.bincount(unit_of_row, minlength=count)
        order = None
        if (unit_of_row[1:] < unit_of_row[:-1]).any():
            # Sorting numbers that hold their own row is several times as fast as a stable argsort.
            bits = len(unit_of_row).bit_length()
            order = np.sort(unit_of_row << bits | np.arange(len(unit_of_row))) & (1 << bits) - 1
        return cls(sizes, np.cumsum(sizes) - sizes, order)

    def slots(self, units: Numbers, width: int) -> Numbers:
        """Returns a line for each slot with each unit's row, or -1."""
        slots = np.arange(width)[:, None]
        rows = self.starts[units] + slots
        if self.order is not None:
            rows = self.order.take(rows, mode="clip")
        rows[slots >= self.sizes[units]] = -1
        return rows


def units_of(tables: Mapping[str, pa.Table], grouping: Grouping) -> Buckets:
    """There is a unit for each key that any table has. `tables` holds all the rows of each."""
    first, nobody = grouping[0], {link.table: np.zeros(0, np.int64) for link in grouping}
    linked = {link.table: tables[link.table] for link in grouping}
    schema = linked[first.table].schema
    if len(grouping) == 1 and first.is_key:
        keys = described_keys(linked[first.table].select(first.columns), schema, first)
        rows = dict.fromkeys([first.table, GROUP])
        only = Units(len(keys), ((first.table, 1),), linked | {GROUP: keys}, rows)
        return Buckets(len(keys), [only] if len(keys) else [], nobody, 0)

    columns = keys_alike(list(linked.values()), grouping)
    ranks, count = ranks_of(columns)
    memberships = [_Membership.of(unit_of_row, count) for unit_of_row in ranks]
    keys = described_keys(_distinct(columns, ranks, count, first.columns), schema, first)
    steps = [_STEP_OF_SIZE.take(membership.sizes, mode="clip") for membership in memberships]
    is_too_large = np.logical_or.reduce([step == len(WIDTHS) for step in steps])
    sized = []
    for widths, units in _buckets(steps, is_too_large):
        is_all = len(units) == count
        rows: dict[str, Numbers | None] = {GROUP: None if is_all else units[None, :]}
        for name, membership, width in zip(linked, memberships, widths, strict=True):
            is_plain = is_all and membership.order is None and (membership.sizes == 1).all()
            rows[name] = None if is_plain and width == 1 else membership.slots(units, width)
        named = tuple(zip(linked, widths, strict=True))
        sized.append(Units(len(units), named, linked | {GROUP: keys}, rows))
    if not is_too_large.any():
        return Buckets(count, sized, nobody, 0)
    too_large = {
        name: np.flatnonzero(is_too_large[unit_of_row])
        for name, unit_of_row in zip(linked, ranks, strict=True)
    }
    return Buckets(count, sized, too_large, int(np.count_nonzero(is_too_large)))


def _distinct(
    columns: Sequence[Sequence[pa.Array]],
    ranks: Sequence[Numbers],
    count: int,
    names: Sequence[str],
) -> pa.Table:
    """Returns each unit's key."""
    every = np.concatenate(ranks)
    example = np.empty(count, np.int64)
    example[every] = np.arange(len(every))
    keys = [pa.concat_arrays(arrays).take(example) for arrays in zip(*columns, strict=True)]
    return pa.table(keys, list(names))


def _buckets(
    steps: Sequence[Numbers], is_too_large: NDArray[np.bool_]
) -> list[tuple[tuple[int, ...], Numbers]]:
    """Takes each unit's position in WIDTHS for each table. Returns some widths with their units."""
    fitting = np.flatnonzero(~is_too_large)
    (size_of_unit,), count = ranks_of([[pa.array(step[fitting]) for step in steps]])
    example = np.empty(count, np.int64)
    example[size_of_unit] = fitting
    sizes = [tuple(WIDTHS[step[unit]] for step in steps) for unit in example]
    counts = np.bincount(size_of_unit, minlength=count)
    kept: dict[tuple[int, ...], list[int]] = {}
    for size in sorted(range(count), key=lambda size: -sum(sizes[size])):
        wider = [other for other in kept if counts[size] < _FEW_UNITS and _pads(sizes[size], other)]
        kept.setdefault(min(wider, key=sum, default=sizes[size]), []).append(size)
    buckets = []
    for widths, merged in sorted(kept.items()):
        is_merged = np.zeros(count, np.bool_)
        is_merged[merged] = True
        buckets.append((widths, fitting[is_merged[size_of_unit]]))
    return buckets


def _pads(narrow: Sequence[int], wide: Sequence[int]) -> bool:
    return all(
        own <= other <= max(2 * own, _NARROW) for own, other in zip(narrow, wide, strict=True)
    )


def members_of(units: Units, chosen: NDArray[np.bool_] | Numbers | None = None) -> Members:
    """Returns the rows of some units, given as a mask or by position, or else of them all."""
    members = {}
    for name, _ in units.widths:
        rows = units.rows[name]
        rows = np.arange(units.count)[None, :] if rows is None else rows
        rows = rows if chosen is None else rows[:, chosen]
        members[name] = rows[rows >= 0]
    return members


def tables_of(tables: Mapping[str, pa.Table], members: Iterable[Members]) -> dict[str, pa.Table]:
    """Returns just these rows of each table, in its own order and with their marks and origins."""
    rows = defaultdict[str, list[Numbers]](list)
    for some in members:
        for name, own in some.items():
            rows[name].append(own)
    return {name: part_of(tables[name], np.sort(np.concatenate(own))) for name, own in rows.items()}

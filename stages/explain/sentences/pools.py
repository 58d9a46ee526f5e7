"""Adds up a total over a large table for all its groups at once.

The table's own rows are the batch, so each is followed as a member once. Only the members that are
open are followed again for a sentence, and only where a group has few of them.
"""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...engine.analysis.columns import Column
from ...engine.batches import arithmetic
from ...engine.batches.arithmetic import Fractions
from .batch import Batch, Group
from .comparing import Span, span_of
from .expressions import (
    SUM,
    Cell,
    OfGroup,
    Opaque,
    Operation,
    Phrase,
    Row,
    Value,
    blanks_of,
    is_firm,
    source_of,
)
from .tables import Positions, Tables
from .units import unit_of
from .vectors import NotRationalError

FEWEST_ROWS = 2000
"""A smaller table is followed group by group, which gives more detail."""
_MOST_LISTED = 6
_SURE, _OPEN, _WIDEST = range(3)

ShareOf = Callable[[Batch, Row], tuple[Value, Sequence[Value]]]
"""Gives what a member adds to the total, and the groups that it adds that to."""


class Pool(NamedTuple):
    """The totals of all groups. Each array has an entry for each group of the index."""

    columns: tuple[Column, ...]
    """The one that holds each member's group."""
    role: Column
    """Says of each member whether it is sure, open, or the open one that can change most."""
    sure: Fractions
    open_count: Positions
    ends: Sequence[Fractions]
    """The least and the greatest total."""
    endless: Sequence[Positions]
    """How many members take away each of those ends."""
    unit: str


def pool_of(tables: Tables, key: Column, share_of: ShareOf) -> Pool | None:
    """Returns None unless a filled cell of each member is its group, and its share is rational."""
    count, member = len(key.stored), Row(key.table)
    waiting, columns, pieces = [Group(np.arange(count), {})], set[Column](), []
    is_open, endless = np.zeros(count, np.bool_), np.zeros((2, count), np.bool_)
    unit = ""
    while waiting:
        batch = Batch(tables, waiting.pop(), waiting)
        share, groups = share_of(batch, member)
        unit = unit or unit_of(share)
        for group in map(source_of, groups):
            if not isinstance(group, Cell) or group.row != member:
                return None
            columns.add(group.column)
        ends = (span_of(batch, share) if not is_firm(share) else Span(share, share))[:2]
        try:
            pieces.append((batch.rows, [batch.numbers(0 if end is None else end) for end in ends]))
        except NotRationalError:
            return None
        is_open[batch.rows] = not is_firm(share)
        endless[:, batch.rows] = [[end is None] for end in ends]
    bottoms: Any = [own.bottom for _, ends in pieces for own in ends]
    if len(columns) > 1 or not all(isinstance(bottom, int) for bottom in bottoms):
        return None
    bottom = math.lcm(*bottoms)
    tops = np.zeros((2, count), np.int64)
    for rows, ends in pieces:
        for side, (top, own, _) in enumerate(ends):
            scaled = arithmetic.times(top, bottom // int(own))
            if arithmetic.size_of(scaled) * count >= 2**62:
                return None
            tops[side, rows] = scaled

    def made_up(name: str, values: Any) -> Column:
        stored = pa.chunked_array([values.astype(np.int64)])
        return dataclasses.replace(key, name=f" {name}", stored=stored, settled_kind="integer")

    column = columns.pop() if columns else made_up("group", np.zeros(count))
    groups = tables.cells(column).coded[0] + 1

    def totals(values: Any) -> Positions:
        found = np.zeros(int(groups.max()) + 1, np.int64)
        np.add.at(found, groups, values.astype(np.int64))
        found[0] = 0
        return found

    roles, opened = is_open.astype(np.int64), np.flatnonzero(is_open)
    widths = np.where(endless.any(0), np.inf, tops[1] - tops[0])[opened]
    opened = opened[np.argsort(-widths, kind="stable")]
    roles[opened[np.unique(groups[opened], return_index=True)[1]]] = _WIDEST
    sure, ends = totals(tops[0] * ~is_open), [Fractions(totals(own), bottom) for own in tops]
    found = made_up("role", roles), Fractions(sure, bottom), totals(is_open), ends
    return Pool((column,), *found, list(map(totals, endless)), unit)


def pooled_total(
    batch: Batch, pool: Pool, group: Value, phrase: Phrase, share_of: ShareOf
) -> Value:
    """`group` is a cell or a constant. It is 0 for a total over the whole table."""

    def entry(counts: Positions, most: int) -> int:
        def of_rows() -> Positions:
            return np.minimum(counts.take(batch.groups(pool.columns, (group,))), most)

        return batch.decide((id(counts), group), of_rows)

    def shares(role: int) -> list[Value]:
        rows = batch.search((*pool.columns, pool.role), (group, role))
        return [share_of(batch, row)[0] for row in rows]

    sure, count = OfGroup(pool.sure, pool.columns, group), entry(pool.open_count, _MOST_LISTED + 1)
    sure.unit = pool.unit
    if count <= _MOST_LISTED:
        return Operation(SUM, sure, *shares(_WIDEST), *shares(_OPEN)) if count else sure
    total = Opaque(phrase, blanks_of(*shares(_WIDEST)))
    total.ends = tuple(
        None if entry(endless, 1) else OfGroup(ends, pool.columns, group)
        for ends, endless in zip(pool.ends, pool.endless, strict=True)
    )
    total.varies, total.unit = sure.varies, pool.unit
    return total

"""Says which rows of a lookup a blank key can find."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...tables.cells import pc
from ..analysis.blank_ranges import intersection, whole_part
from ..analysis.classes import CALENDAR, INTEGERS
from ..analysis.columns import Column
from ..core.table_facts import Terms
from .matches import Indices, stored_form


class Reach(NamedTuple):
    rows: Indices
    may_miss: bool
    """Whether the blank may hold a value that finds none of them."""


def reach_of(column: Column, keys: Terms, rows: Indices) -> Reach | None:
    """Returns those of these rows that a blank can find, or None if that is not plain."""
    if any(column.row_ends) or column.name in column.description.cell_ranges:
        return None
    if column.is_text and column.declared is None:
        # The constant `other` stands for an open blank's own value, so a lookup's is not plain.
        return None if column.bare else Reach(rows, True)
    if not column.is_text and not column.is_whole:
        return None
    held = stored_form(keys).take(rows)
    held = held.cast(pa.int32()).cast(pa.int64()) if column.is_moment else held
    if isinstance(column.declared, list):
        size = len(column.declared)
        is_inside = pc.is_in(held, pa.array(column.declared, held.type))
    else:
        limits = CALENDAR if column.is_moment else INTEGERS
        low, high = whole_part(intersection(column.shared_range, limits))[:2]
        assert low is not None
        assert high is not None
        size = high - low + 1
        if size < 1:
            return None
        is_inside = pc.and_(pc.greater_equal(held, low), pc.less_equal(held, high))
    found = pc.count_distinct(held.filter(is_inside)).as_py()
    return Reach(rows[np.asarray(is_inside)], found < size) if size else None

"""Lets an audit see that a bound has no limit. In SQL its null would pass `max > 50000`."""

import math
from collections.abc import Mapping

import pyarrow as pa

from ...stages.tables.stored import AnyTable, in_memory


def with_infinite_ends(bounds: Mapping[str, AnyTable]) -> dict[str, pa.Table]:
    """Returns the bounds that have a null end, with an infinity in its place."""
    found = {}
    for name, stored in bounds.items():
        table = in_memory(stored)
        # A bound's last columns are `min`, `max` and `world_view`.
        for at, end in ((table.num_columns - 3, -math.inf), (table.num_columns - 2, math.inf)):
            if table[at].null_count:
                ends = table[at].cast(pa.float64(), safe=False).fill_null(end)
                table = found[name] = table.set_column(at, table.column_names[at], ends)
    return found

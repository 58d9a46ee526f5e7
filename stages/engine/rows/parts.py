"""Cuts the tables of a grouping into parts, each of which holds whole units and fits in memory."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...tables.stored import AnyTable
from .policy import Grouping
from .shares import Share, adjacent_shares, all_rows


class Part(NamedTuple):
    """Some units, with all their rows. It can be sent to another process, and read there."""

    shares: Mapping[str, Share]

    @property
    def rows(self) -> int:
        return sum(self.rows_by_table.values())

    @property
    def rows_by_table(self) -> dict[str, int]:
        return {name: share.rows for name, share in self.shares.items()}

    @property
    def paths(self) -> list[Path]:
        """The files that `read` opens."""
        return [share.path for share in self.shares.values() if share.path is not None]

    def read(self) -> dict[str, pa.Table]:
        """Each table has its rows in the source's order, and a description that speaks of them."""
        return {name: share.read() for name, share in self.shares.items()}


def parts(
    tables: Mapping[str, AnyTable],
    grouping: Grouping,
    columns: Mapping[str, Sequence[str]],
    rows: int,
    scratch: Callable[[], Path],
    progress: Callable[[str], None] = lambda _message: None,
) -> list[Part]:
    """Returns at least one part. Each has about `rows` rows in all, unless a unit has more.

    A table that is grouped by its own key is cut as it stands. Otherwise each part is a range of
    keys, and the lowest comes first. A part holds the `columns` and those of the links. `scratch`
    gives a folder that outlives the parts, and is called only for a stored table out of order.
    """
    held = {}
    for link in grouping:
        wanted = {*link.columns, *columns.get(link.table, ())}
        held[link.table] = [name for name in tables[link.table].column_names if name in wanted]
    if sum(len(tables[name]) for name in held) <= rows:
        return [Part({name: all_rows(tables[name], own) for name, own in held.items()})]
    if len(grouping) == 1 and grouping[0].is_key:
        ((name, own),) = held.items()
        return [Part({name: share}) for share in adjacent_shares(tables[name], own, rows)]

    from .key_ranges import shares_by_key  # most tables need none of this

    by_table = shares_by_key(tables, grouping, held, rows, scratch, progress)
    found = [Part(dict(zip(held, shares, strict=True))) for shares in zip(*by_table, strict=True)]
    return [part for part in found if part.rows]

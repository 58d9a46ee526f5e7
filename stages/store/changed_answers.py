"""Finds the answers and bounds that differ between two solves, for `kenflow diff`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from ..tables.database import connect, quote_name, quote_path
from .reader import Connection, table_of
from .solves import StoredFile

# World views come in no order, so an atom is compared by how many of them give it each status.
_STATUS = """
create macro status(known, possible, views) as
    case when known + possible = 0 then 'false'
         when known >= views and possible = 0 then 'known'
         when possible >= views and known = 0 then 'possible'
         else concat_ws(', ', if(known > 0, 'known in ' || known, null),
                        if(possible > 0, 'possible in ' || possible, null))
              || ' of ' || views || ' world views' end
"""
_OF_AN_ATOM = """
status(count(*) filter (side = {side} and status = 'known'),
       count(*) filter (side = {side} and status = 'possible'), {views})
"""
_COUNTS_DIFFER = """
sum(if(status = 'known', 1 - 2 * side, 0)) <> 0
or sum(if(status = 'possible', 1 - 2 * side, 0)) <> 0
"""
_OF_A_BOUND = """
coalesce(list(distinct min || ' to ' || max) filter (side = {side}), ['none'])
    .list_sort().array_to_string(', ')
"""


class ChangedTable(NamedTuple):
    stage: str
    name: str
    columns: list[str]
    rows: pa.Table
    """The arguments, then `before` and `after`."""


def changed_answers(
    stage: str, results: Sequence[Mapping[str, StoredFile]], world_views: Sequence[int | None]
) -> Iterator[ChangedTable]:
    """Both sequences have the earlier solve's, then the later one's."""
    tables: dict[tuple[str, bool, int], dict[int, StoredFile]] = {}
    columns = {}
    for side, named in enumerate(results):
        for name, file in named.items():
            headers = file.headers()
            is_bound = headers[-3:-1] == ["min", "max"]
            if not is_bound and "status" not in headers:
                continue  # the decisive blanks, which are no answers
            arguments = headers[: -3 if is_bound else -2]
            tables.setdefault(key := (name, is_bound, len(arguments)), {})[side] = file
            columns[key] = arguments
    views = [count or 1 for count in world_views]
    with connect() as connection:
        connection.execute(_STATUS)
        for key, files in sorted(tables.items()):
            is_same = len(files) == 2 and files[0].digest == files[1].digest
            if is_same and views[0] == views[1]:
                continue
            # An empty table's types say nothing, and must not turn the other's numbers into text.
            filled = {side: file for side, file in files.items() if file.rows}
            if filled and len(rows := _compared(connection, filled, *key[1:], views)):
                yield ChangedTable(stage, key[0], columns[key], rows)


def _compared(
    connection: Connection,
    files: dict[int, StoredFile],
    is_bound: bool,
    arity: int,
    views: list[int],
) -> pa.Table:
    arguments = [quote_name(f"arg{number}") for number in range(1, arity + 1)]
    names = ", ".join([*arguments, *(["min", "max"] if is_bound else ["status"])])
    both = " union all ".join(
        f"select {side} as side, {names} "
        f"from read_parquet({quote_path(file.path)}, hive_partitioning = false) as t({names})"
        for side, file in files.items()
    )
    before, after = (
        (_OF_A_BOUND if is_bound else _OF_AN_ATOM).format(side=side, views=views[side])
        for side in (0, 1)
    )
    selected = ", ".join([*arguments, f"{before} as before", f"{after} as after"])
    # Most atoms are as they were, which is quicker to see by counting than by naming statuses.
    differs = "true" if is_bound or views[0] != views[1] else _COUNTS_DIFFER
    grouped = f"select {selected} from ({both}) group by all having {differs}"
    return table_of(connection, f"from ({grouped}) where before <> after order by all")

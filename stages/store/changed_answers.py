"""Finds the answers and bounds that differ between two solves, for `kenflow diff`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import duckdb
import pyarrow as pa

from ...schemas.errors import KenflowError
from ..base.scratch import temporary_scratch
from ..tables.database import connect_spilling, quote_name, quote_path
from ..tables.spool import Spool
from ..tables.stored import ROWS_AT_ONCE, AnyTable
from .common_types import MACROS, in_one_type
from .reader import Connection, blaming_the_store
from .stored_files import StoredFile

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
_AN_END = "create macro an_end(total) as coalesce(shortest(total), 'unbounded')"
_OF_AN_ATOM = """
status(count(*) filter (side = {side} and status = 'known'),
       count(*) filter (side = {side} and status = 'possible'), {views})
"""
_COUNTS_DIFFER = """
sum(if(status = 'known', 1 - 2 * side, 0)) <> 0
or sum(if(status = 'possible', 1 - 2 * side, 0)) <> 0
"""
_OF_A_BOUND = """
coalesce(list(distinct an_end(min) || ' to ' || an_end(max)) filter (side = {side}), ['none'])
    .list_sort().array_to_string(', ')
"""


class ChangedTable(NamedTuple):
    stage: str
    name: str
    columns: list[str]
    rows: AnyTable
    """The arguments, then `before` and `after`. Many stay on disk until the process ends."""


def changed_answers(
    stage: str, results: Sequence[Mapping[str, StoredFile]], world_views: Sequence[int | None]
) -> Iterator[ChangedTable]:
    """Both sequences have the earlier solve's, then the later one's."""
    tables: dict[tuple[str, bool, int], dict[int, StoredFile]] = {}
    columns = {}
    for side, named in enumerate(results):
        for name, file in named.items():
            headers = file.without_sheet().headers()
            is_bound = headers[-3:-1] == ["min", "max"]
            if not is_bound and "status" not in headers:
                continue  # the decisive blanks, which are no answers
            arguments = headers[: -3 if is_bound else -2]
            tables.setdefault(key := (name, is_bound, len(arguments)), {})[side] = file
            columns[key] = arguments
    views = [count or 1 for count in world_views]
    with connect_spilling(temporary_scratch()) as connection:
        connection.execute(f"{MACROS} {_AN_END}; {_STATUS}")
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
) -> AnyTable:
    arguments = [quote_name(f"arg{number}") for number in range(1, arity + 1)]
    names = ", ".join([*arguments, *(["min", "max"] if is_bound else ["status"])])
    sources = [f"({_answers_in(file)}) as t({names})" for file in files.values()]
    types = zip(*(file.without_sheet().schema().types for file in files.values()), strict=True)
    columns = [
        [f"{value} as {name}" for value in in_one_type(connection, name, sources, own)]
        for name, own in zip(arguments, types, strict=False)
    ]
    findings = "min::varchar as min, max::varchar as max" if is_bound else "status"
    both = " union all ".join(
        f"select {side} as side, {', '.join([*values, findings])} from {source}"
        for side, source, *values in zip(files, sources, *columns, strict=True)
    )
    before, after = (
        (_OF_A_BOUND if is_bound else _OF_AN_ATOM).format(side=side, views=views[side])
        for side in (0, 1)
    )
    selected = ", ".join([*arguments, f"{before} as before", f"{after} as after"])
    # Most atoms are as they were, which is quicker to see by counting than by naming statuses.
    differs = "true" if is_bound or views[0] != views[1] else _COUNTS_DIFFER
    grouped = f"select {selected} from ({both}) group by all having {differs}"
    return _spooled(connection, f"from ({grouped}) where before <> after order by all")


def _answers_in(file: StoredFile) -> str:
    """It goes by position, since DuckDB would rename columns that differ only in case."""
    own = file.without_sheet().headers()
    kept = ", ".join(f"#{at}" for at, name in enumerate(file.headers(), 1) if name in own)
    return f"select {kept} from read_parquet({quote_path(file.path)}, hive_partitioning = false)"


def _spooled(connection: Connection, sql: str) -> AnyTable:
    with blaming_the_store(), Spool(folder := temporary_scratch()) as spool:
        try:
            batches = connection.sql(sql).to_arrow_reader(ROWS_AT_ONCE)
        except duckdb.OutOfMemoryException as failure:
            raise KenflowError(
                f"The results could not be compared in {folder}: {failure}\n"
                "Make room there, or set TMPDIR to another folder."
            ) from None
        spool.add(batches.schema.empty_table())
        for batch in batches:
            spool.add(pa.table(batch))
        return spool.finish()

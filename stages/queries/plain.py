"""Counts the rows of each view that plain SQL would have missed, or returned though not known.

Plain SQL is the user's own text, run by DuckDB on the tables as they are: a blank is NULL, and an
uncertain row is there.
"""

import functools
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from decimal import Decimal

import duckdb
import numpy as np
import pyarrow as pa

from ...schemas.settings.stage import Scalar
from ...schemas.traces.plain_sql import PlainSqlRow
from ..base.waiting import interruptibly
from ..engine.core.observer import Observer
from ..engine.language.source import Source
from ..engine.solving.views import Deadline, OutOfTimeError
from ..tables.cells import pc
from ..tables.database import connect_to_tables, quote_name, quote_text
from ..tables.description import Description, snake_case
from ..tables.stored import ROWS_AT_ONCE, AnyTable, StoredTable, pieces_of
from .table_columns import spelt_booleans

Parameters = Mapping[str, Scalar | Decimal]
Counts = Sequence[int]
"""The rows that plain SQL returns, the known among them, and the known and possible it misses."""

_MEMORY = "1GB"
_FEWEST_IDS, _MOST_BYTES_A_ROW, _MOST_BYTES = 1000, 64, 2**28

_TOKEN = re.compile(
    r"""'\$\{(?P<quoted>[^}']*)\}'(?!')|\$\{(?P<bare>[^}]*)\}|'(?:[^']|'')*'|--[^\n]*|/\*.*?\*/"""
    r"""|"(?P<name>(?:[^"]|"")*)"|(?P<word>\w+)""",
    re.DOTALL,
)
_COUNTS = """
with plain as materialized (select distinct * from {view} as t({columns}))
select (select count(*) from plain),
       count(*) filter (status = 'known' and is_returned),
       count(*) filter (status = 'known' and not is_returned),
       count(*) filter (status = 'possible' and not is_returned)
from (select status, {is_returned} as is_returned
      from {published} as own({columns}, status, world_view) where world_view = 1)
"""


def compare_with_plain_sql(
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    parameters: Parameters,
    published: Mapping[str, AnyTable],
    observer: Observer,
    deadline: Deadline,
) -> None:
    """Traces a row for each of the `published` views, or warns that it cannot."""

    def tick(_seconds: float) -> None:
        deadline.check()
        observer.progress("comparing with plain SQL")

    read = {name for source in sources if source.sql for name in source.sql.tables}
    tables = {name: table for name, table in tables.items() if name.lower() in read}
    inputs = {f"given {number}": table for number, table in enumerate(tables.values())}
    inputs |= {f"published {number}": table for number, table in enumerate(published.values())}
    on_disk = any(isinstance(table, StoredTable) for table in inputs.values())
    limits = (observer.scratch / "plain", _MEMORY) if on_disk else (None, None)
    with connect_to_tables(inputs, *limits) as connection:
        faults = _create_views(connection, sources, tables, parameters)
        for number, (name, table) in enumerate(published.items()):
            pair = _view_name(name, tables), f"published {number}"
            compare = functools.partial(_compared, connection, name, table, *pair)
            try:
                if not (fault := faults.get(name)):
                    observer.trace(interruptibly(compare, tick, connection.interrupt))
            except (duckdb.Error, pa.ArrowException, OSError) as error:
                fault = _fault(error)
            except OutOfTimeError:
                fault = "That takes too long"
            if fault:
                observer.warn(
                    f"`{name}` is solved, but is not compared with plain SQL. {fault}.\n"
                    "`plain_sql: false`, or --no-plain-sql, leaves the comparison out."
                )


def _fault(error: Exception) -> str:
    return f"DuckDB says: {str(error).splitlines()[0].rstrip('.!')}"


def _view_name(name: str, tables: Collection[str]) -> str:
    """A view may be named as the table that it reads, and then no other can read it."""
    return f"view {name}" if name.lower() in map(str.lower, tables) else name


def _cells(table: AnyTable, name: str, named: Collection[str]) -> Iterator[str]:
    """Yields each column with the type that queries take it for. One that is all blank has any."""
    booleans = spelt_booleans(table, Description.of(table.schema, name))
    for header, kind in zip(table.column_names, table.schema.types, strict=True):
        pieces = (piece[0].null_count == len(piece) for piece in pieces_of(table, [header]))
        is_named = header.lower() in named or snake_case(header) in named
        is_blank = kind == pa.string() and is_named and all(pieces)
        yield "null" if is_blank else quote_name(header) + "::boolean" * (header in booleans)


def _create_views(
    connection: duckdb.DuckDBPyConnection,
    sources: Sequence[Source],
    tables: Mapping[str, AnyTable],
    parameters: Parameters,
) -> dict[str, str]:
    """Returns why DuckDB refused any, by name."""
    # A query may spell a header in snake case, so here every header and every query does.
    renamed: dict[str, str] = {}
    waiting: dict[str, str] = {}
    named = {name for source in sources if source.sql for name in source.sql.columns}
    for number, (name, table) in enumerate(tables.items()):
        headers = table.column_names
        names = [snake_case(header) or header for header in headers]
        names = names if len(set(names)) == len(names) else headers
        renamed |= {h.lower(): n for h, n in zip(headers, names, strict=True) if h.lower() != n}
        cells = _cells(table, name, named)
        columns = ", ".join(map("{} as {}".format, cells, map(quote_name, names)))
        waiting[f"table {name}"] = (
            f'create view {quote_name(name)} as select {columns} from "given {number}"'
        )

    def spelt(token: re.Match[str]) -> str:
        if (name := token["quoted"] or token["bare"]) in parameters:
            value = parameters[name]
            return quote_text(str(value)) if token["quoted"] or type(value) is str else f"({value})"
        new = renamed.get((token["word"] or token["name"] or "").replace('""', '"').lower())
        return quote_name(new) if new else token[0]

    for view in (view for source in sources if source.sql for view in source.sql.definitions):
        place, name = view.place, quote_name(_view_name(view.name, tables))
        text = place.file.text[place.start : place.end]
        if text.lower().startswith("create"):  # Its place then points at its name.
            text = _TOKEN.sub("", place.file.text[place.offset : place.end], count=1)
        else:
            text = f"as {text}"
        waiting[view.name] = f"create view {name} {_TOKEN.sub(spelt, text)}"
    # Views read each other in any order, and DuckDB wants each after those that it reads.
    while True:
        faults = {}
        for name, statement in waiting.items():
            try:
                connection.execute(statement)
            except duckdb.Error as error:
                faults[name] = _fault(error)
        if len(faults) in (0, len(waiting)):
            return faults
        waiting = {name: waiting[name] for name in faults}


def _compared(
    connection: duckdb.DuckDBPyConnection,
    name: str,
    table: AnyTable,
    view: str,
    published: str,
) -> PlainSqlRow:
    """`view` and `published` are what DuckDB calls the plain view, and the `table`."""
    plain = connection.sql(f"from {quote_name(view)}")
    counts = _counts_of_ids(plain, table) or _counts(connection, view, plain.types, published)
    returned, known, missed_known, missed_possible = counts
    return PlainSqlRow(
        view_name=name,
        returned=returned,
        not_known=max(0, returned - known),
        missed_known=missed_known,
        missed_possible=missed_possible,
    )


def _counts_of_ids(plain: duckdb.DuckDBPyRelation, table: AnyTable) -> Counts | None:
    """Most views list one id. Where those lie close together, a byte for each spares a join."""
    if list(map(str, plain.types)) not in (["BIGINT"], ["INTEGER"]):
        return None
    if table.schema.types[0] != pa.int64() or len(table) < _FEWEST_IDS:
        return None
    ids_ends, views_ends = _ends(table, 0), _ends(table, table.column_names.index("world_view", 1))
    if ids_ends is None or views_ends is None or views_ends[1] > 1:
        return None
    least, greatest = ids_ends
    if greatest - least > min(_MOST_BYTES_A_ROW * len(table), _MOST_BYTES):
        return None
    is_returned, others = np.zeros(greatest - least + 1, np.bool_), set[int | None]()
    for batch in plain.to_arrow_reader(ROWS_AT_ONCE):
        ids = batch[0].drop_null().cast(pa.int64()).to_numpy()
        others.update([None] * bool(batch[0].null_count))
        if len(ids) and not least <= ids.min() <= ids.max() <= greatest:
            is_inside = (ids >= least) & (ids <= greatest)
            others.update(ids[~is_inside].tolist())
            ids = ids[is_inside]
        is_returned[ids - least] = True
    known = returned = both = 0
    for ids, is_known in _ids_and_statuses(table):
        found = is_returned[ids - least]
        known += int(np.count_nonzero(is_known))
        returned += int(np.count_nonzero(found))
        both += int(np.count_nonzero(found & is_known))
    missed = known - both, len(table) - known - (returned - both)
    return int(np.count_nonzero(is_returned)) + len(others), both, *missed


def _ends(table: AnyTable, position: int) -> tuple[int, int] | None:
    """Returns the least and the greatest of a result's integers, or None if one is null."""
    if not isinstance(table, StoredTable):
        ends = pc.min_max(table[position]).as_py()
        return None if table[position].null_count else (ends["min"], ends["max"])
    # A result's statistics are true, since we wrote them.
    metadata = table.metadata
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    found = [group.column(position).statistics for group in groups]
    if not all(own and own.has_min_max and own.null_count == 0 for own in found):
        return None
    return min(own.min for own in found), max(own.max for own in found)


def _ids_and_statuses(table: AnyTable) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields a stretch of the first column at a time, and which of those rows are known."""
    names = table.column_names[:2]
    if isinstance(table, StoredTable):
        pieces = (table.read_groups([n], names) for n in range(len(table.group_rows)))
    else:
        pieces = pieces_of(table, names)
    for ids, statuses in (batch.columns for piece in pieces for batch in piece.to_batches()):
        is_coded = isinstance(statuses, pa.DictionaryArray)
        is_known = pc.equal(statuses.dictionary if is_coded else statuses, "known")
        is_known = is_known.to_numpy(zero_copy_only=False)
        yield ids.to_numpy(), is_known.take(statuses.indices.to_numpy()) if is_coded else is_known


def _counts(
    connection: duckdb.DuckDBPyConnection,
    view: str,
    types: Sequence[object],
    published: str,
) -> Counts:
    columns = [f"c{at}" for at in range(len(types))]
    floats = {c for c, kind in zip(columns, types, strict=True) if str(kind) in ("DOUBLE", "FLOAT")}

    def is_in_plain(shift: float) -> str:
        """DuckDB's floats are a little off. Two close numbers share a cell of one of two grids."""
        cells = (
            f"floor(asinh(@.{c}::double) * 1e9 + {shift})" if c in floats else f"@.{c}"
            for c in columns
        )
        tests = (
            f"{c.replace('@', 'plain')} is not distinct from {c.replace('@', 'own')}" for c in cells
        )
        return f"exists (from plain where {' and '.join(tests)})"

    text = _COUNTS.format(
        view=quote_name(view),
        published=quote_name(published),
        columns=", ".join(columns),
        is_returned=" or ".join(map(is_in_plain, (0.25, 0.75) if floats else (0,))),
    )
    return connection.execute(text).fetchall()[0]

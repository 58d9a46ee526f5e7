"""The `sql` stage runs one SELECT over other stages' tables."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import InputError
from ...schemas.settings.tables import SqlSettings
from ..base.context import MAIN_OUTPUT, StageContext, StageResult
from ..base.kinds import StageKind
from ..tables.carrying import Carrier, needs_row_numbers
from ..tables.database import Query, connect_to_tables
from ..tables.description import Description
from ..tables.doubts import Doubts
from ..tables.encoding import is_result
from ..tables.inheritance import inherited
from ..tables.lineage import lineage_of
from ..tables.misreading import require_sure_reading
from ..tables.numbering import NumberedQuery, SourceRows
from ..tables.preparation import prepare
from ..tables.reading import Reading
from ..tables.sql_tree import may_repeat_rows
from ..tables.stored import AnyTable, StoredTable


def run(
    settings: SqlSettings, inputs: Mapping[str, AnyTable], context: StageContext
) -> StageResult:
    query = Query.parse(settings.query, context.params, ("query",))
    read = {name.lower() for name in query.tables}
    tables = {name: table for name, table in inputs.items() if name.lower() in read}
    require_sure_reading(list(tables.values()), query.text, query.values.values(), query.setting)
    carries = context.feeds_a_solve and settings.blanks == "unknown"
    doubts = {name: Doubts(name, table) for name, table in tables.items() if carries}
    may_repeat = may_repeat_rows(query.tree)
    numbered = [n for n, given in doubts.items() if needs_row_numbers(given, may_repeat, settings)]
    on_disk = any(isinstance(table, StoredTable) for table in tables.values())
    with connect_to_tables(inputs, context.scratch / "sql" if on_disk else None) as connection:
        table, rows = _selected(query, numbered, connection, context)
    _require_storable(table.schema)
    schemas = {name: given.schema for name, given in tables.items()}
    lineage = lineage_of(query.tree, schemas, table.column_names)
    description = inherited(f"stage `{context.stage}`", table, lineage, tables, settings)
    reading = Reading(table, description, typed=True, keeps_text=True)
    table = prepare(reading, settings, context.warn, inputs, context.params)
    if carries:
        table = Carrier(table, lineage, doubts, rows, settings).description().attach(table)
    elif context.feeds_a_solve and is_result(table):
        table = replace(Description.of(table.schema, ""), statuses={}).attach(table)
    elif not context.feeds_a_solve:
        for name, column in lineage.deciding.union(*(own.used for own in lineage.origins)):
            if column in (given := Description.of(schemas[name], name)).cell_ranges:
                context.warn(
                    f"`{column}` of {given.source} has ranges such as <0.5, and SQL sees each as "
                    "NULL. To test them, put the query in a `solve` stage's program."
                )
    return StageResult({MAIN_OUTPUT: table})


def _selected(
    query: Query,
    numbered: Sequence[str],
    connection: duckdb.DuckDBPyConnection,
    context: StageContext,
) -> tuple[pa.Table, Mapping[str, SourceRows]]:
    """Returns the query's result, and where its rows are in the `numbered` tables, if it can."""

    def tick(took: float) -> None:
        context.progress(f"running SQL, {took:.0f} s")

    # With an aggregate, say, the numbers do not bind. No unknown is then carried by row.
    with contextlib.suppress(duckdb.Error, InputError, RecursionError):
        if numbered and (rewritten := NumberedQuery(query, numbered)).numbers:
            return rewritten.split(rewritten.prepared(connection).run(connection, tick))
    return query.run(connection, tick), {}


def _require_storable(schema: pa.Schema) -> None:
    for column in schema:
        try:
            pq.write_table(pa.Table.from_batches([], pa.schema([column])), pa.BufferOutputStream())
        except pa.ArrowNotImplementedError:
            raise InputError(
                f"Column `{column.name}` is of a type that Parquet cannot store ({column.type}). "
                "Cast it to text or a number; `epoch(...)` gives an interval's seconds.",
                ("query",),
            ) from None


KIND = StageKind(
    SqlSettings,
    run,
    check=lambda _settings: [MAIN_OUTPUT],
    library="duckdb",
    runs_in_check=True,
    streams=True,
)

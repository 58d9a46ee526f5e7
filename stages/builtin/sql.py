"""The `sql` stage runs one SELECT over other stages' tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from ...schemas.errors import InputError
from ...schemas.settings.tables import SqlSettings
from ..base.context import MAIN_OUTPUT, StageContext, StageResult
from ..base.kinds import StageKind
from ..tables.database import Query, connect_to_tables
from ..tables.description import Description, snake_case
from ..tables.inheritance import inherited
from ..tables.misreading import require_sure_reading
from ..tables.preparation import prepare
from ..tables.reading import Reading
from ..tables.stored import AnyTable, StoredTable


def run(
    settings: SqlSettings, inputs: Mapping[str, AnyTable], context: StageContext
) -> StageResult:
    query = Query.parse(settings.query, context.params, ("query",))
    read = {name.lower() for name in query.tables}
    tables = {name: table for name, table in inputs.items() if name.lower() in read}
    require_sure_reading(list(tables.values()), query.strings, query.setting)
    on_disk = any(isinstance(table, StoredTable) for table in tables.values())
    with connect_to_tables(inputs, context.scratch / "sql" if on_disk else None) as connection:
        table = query.run(connection, lambda took: context.progress(f"running SQL, {took:.0f} s"))
    for column in table.schema:
        try:
            pq.write_table(pa.Table.from_batches([], pa.schema([column])), pa.BufferOutputStream())
        except pa.ArrowNotImplementedError:
            raise InputError(
                f"Column `{column.name}` is of a type that Parquet cannot store ({column.type}). "
                "Cast it to text or a number; `epoch(...)` gives an interval's seconds.",
                ("query",),
            ) from None
    sources = [Description.of(source.schema, name) for name, source in tables.items()]
    description = _description(settings, context.stage, sources)
    if any(source.untold for source in sources):
        untold = [name for name in table.column_names if table[name].null_count]
        description = replace(description, untold=untold)
    description = inherited(description, table, query, tables, settings, context.warn)
    reading = Reading(table, description, typed=True, keeps_text=True)
    prepared = prepare(reading, settings, context.warn, inputs, context.params)
    return StageResult({MAIN_OUTPUT: prepared})


def _description(settings: SqlSettings, stage: str, sources: Sequence[Description]) -> Description:
    """Notes the marks that the query has dropped, and that the settings do not make again."""
    uncertain = [source.source for source in sources if source.uncertain]
    uncertain += [name for source in sources for name in source.taken_as_certain]
    absent = {snake_case(name): source.source for source in sources for name in source.absent}
    absent |= {name: origin for source in sources for name, origin in source.taken_to_apply.items()}
    said = {
        snake_case(name)
        for name, column in settings.columns.items()
        if column.blank or column.absent_if
    }
    return Description(
        f"stage `{stage}`",
        taken_as_certain=[] if settings.uncertain_if else uncertain,
        taken_to_apply={name: source for name, source in absent.items() if name not in said},
        guessed_encodings=dict(pair for s in sources for pair in s.guessed_encodings.items()),
    )


KIND = StageKind(
    SqlSettings,
    run,
    check=lambda _settings: [MAIN_OUTPUT],
    library="duckdb",
    runs_in_check=True,
    streams=True,
)

"""The `sql` stage: one SELECT over other stages' tables."""

from collections.abc import Collection, Mapping

import pyarrow as pa
import pyarrow.parquet as pq

from ..schemas.errors import InputError
from ..schemas.table_settings import SqlSettings
from .context import MAIN_OUTPUT, StageContext, StageResult
from .database import Query, connect_to_tables
from .kinds import StageKind
from .tables.description import Description
from .tables.preparation import prepare
from .tables.reading import Reading


def check(_settings: SqlSettings) -> Collection[str]:
    return [MAIN_OUTPUT]


def run(
    settings: SqlSettings, inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    query = Query.parse(settings.query, context.params, ("query",))
    with connect_to_tables(inputs) as connection:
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
    read = {name.lower() for name in query.tables}
    sources = [Description.of(inputs[name].schema, name) for name in inputs if name.lower() in read]
    lost = [one.source for one in sources if one.uncertain]
    lost += [name for one in sources for name in one.taken_as_certain]
    description = Description(
        f"stage `{context.stage}`", taken_as_certain=[] if settings.uncertain_if else lost
    )
    reading = Reading(table, description, typed=True)
    prepared = prepare(reading, settings, context.warn, inputs, context.params)
    return StageResult({MAIN_OUTPUT: prepared})


KIND = StageKind(SqlSettings, run, check=check)

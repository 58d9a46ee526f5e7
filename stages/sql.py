"""The `sql` stage: one SELECT over other stages' tables."""

from collections.abc import Collection, Mapping

import pyarrow as pa

from ..schemas.pipeline import SqlSettings
from .context import MAIN_OUTPUT, StageContext, StageResult
from .database import Query, connect_to_tables
from .tables.description import Description
from .tables.preparation import prepare
from .tables.reading import Reading


def check(_settings: SqlSettings) -> Collection[str]:
    return [MAIN_OUTPUT]


def run(
    settings: SqlSettings, inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    context.progress("running SQL")
    query = Query.parse(settings.query, context.params, ("query",))
    context.input_digest.update(repr(query.values).encode())
    with connect_to_tables(inputs) as connection:
        table = query.run(connection)
    reading = Reading(table, Description(f"stage `{context.stage}`"), typed=True)
    return StageResult({MAIN_OUTPUT: prepare(reading, settings, context.warn)})

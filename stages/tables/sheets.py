"""Tells a result's own columns from those that make it a sheet: the carried ones, `why` and `ask`.

A sheet has its own columns, the carried ones, `status`, `why`, `ask` and `world_view`.
"""

from dataclasses import replace
from pathlib import Path

import pyarrow as pa

from ...schemas.settings.outputs import REASON_COLUMNS
from .description import Description
from .spool import Spool
from .stored import AnyTable, StoredTable, pieces_of


def sheet_columns(schema: pa.Schema) -> list[str]:
    """Returns the columns that are no part of the answer. A plain result has none."""
    carried = [name for name in Description.of(schema, "").carried if name in schema.names]
    has_reasons = schema.names[-4:] == ["status", *REASON_COLUMNS, "world_view"]
    return list(dict.fromkeys(carried + [*REASON_COLUMNS] * has_reasons))


def plain_schema(schema: pa.Schema) -> pa.Schema:
    """Returns the schema that the result would have with no `carry` and no `why`."""
    if not (added := sheet_columns(schema)):
        return schema
    plain = pa.schema([field for field in schema if field.name not in added])
    if not schema.metadata:
        return plain
    own = Description.of(schema, "")
    rests_on, sql_types, units = (
        {name: said for name, said in by_column.items() if name not in added}
        for by_column in (own.rests_on, own.sql_types, own.units)
    )
    own = replace(own, carried=[], rests_on=rests_on, sql_types=sql_types, units=units)
    return own.attach(plain.empty_table()).schema


def plain_result(table: AnyTable, scratch: Path) -> AnyTable:
    """Returns the result as it would be with no `carry` and no `why`."""
    schema = plain_schema(table.schema)
    if len(schema) == len(table.schema):
        return table
    if not isinstance(table, StoredTable):
        return table.select(schema.names).replace_schema_metadata(schema.metadata)
    with Spool(scratch, schema) as spool:
        for piece in pieces_of(table, schema.names):
            spool.add(piece)
        return spool.finish()

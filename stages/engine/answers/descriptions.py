"""Tells later stages the units of a result's numbers and what its nulls are."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, TypeVar

import pyarrow as pa

from ....schemas.settings.solve import SolveOptions
from ...tables.description import Description
from ..core.ground_program import Units
from .answer import Answer

if TYPE_CHECKING:
    from ...tables.stored import AnyTable

Table = TypeVar("Table", bound="AnyTable")


def with_units(
    tables: Mapping[str, Table], answer: Answer, options: SolveOptions
) -> dict[str, Table]:
    """Describes each result, and each sum of one of its arguments, that has units or a null.

    A table on disk was described as it was written.
    """
    units: dict[str, dict[int, Units]] = {name: {} for name in tables}
    for (signature, at), own in answer.units.items():
        if name := answer.table_names.get(signature):
            units[name][at] = own
    for name, bound in options.bounds.items():
        from .bounds.keys import position_of  # most stages have no bound

        headers = tables[bound.table].column_names
        at = position_of(bound.column, headers) if bound.column else None
        if at in units[bound.table]:
            units[name] = dict.fromkeys([len(bound.by), len(bound.by) + 1], units[bound.table][at])
    described = dict(tables)
    for name, table in tables.items():
        untold = answer.results[name].untold if name in answer.results and len(table) else []
        description = description_of(name, table.schema, units[name], untold)
        if description and isinstance(table, pa.Table):
            described[name] = description.attach(table)  # pyright: ignore[reportArgumentType]
    return described


def description_of(
    name: str, schema: pa.Schema, units: Mapping[int, Units], untold: Sequence[int]
) -> Description | None:
    """Takes columns by position. Returns None if there is nothing to say."""
    fields = [(schema.field(at), own) for at, own in units.items()]
    scales = {field.name: own.scale for field, own in fields if own.scale}
    inferred = [
        field.name
        for field, own in fields
        if own.is_inferred_decimal and pa.types.is_decimal(field.type)
    ]
    types = {
        field.name: "date"
        for field, own in fields
        if own.has_day_numbers and pa.types.is_date(field.type)
    }
    description = Description(
        f"the result `{name}`",
        types=types,
        scales=scales,
        inferred_decimals=inferred,
        untold=[schema.names[at] for at in untold],
    )
    return description if scales or inferred or types or untold else None

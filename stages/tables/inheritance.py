"""Says what the result of a `sql` stage keeps of its inputs' scales and types."""

from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.settings.tables import TableSettings
from .description import Description
from .lineage import Lineage
from .origins import Origin
from .preparation import resolve_columns
from .stored import AnyTable


def inherited(
    source: str,
    result: pa.Table,
    lineage: Lineage,
    inputs: Mapping[str, AnyTable],
    settings: TableSettings,
) -> Description:
    """Returns the result's description, with what can be told of its columns."""
    given = {name: Description.of(table.schema, f"`{name}`") for name, table in inputs.items()}
    encodings = dict(pair for own in given.values() for pair in own.guessed_encodings.items())
    description, names = Description(source, guessed_encodings=encodings), result.column_names
    origins = dict(zip(names, lineage.origins, strict=True))
    if len(origins) < len(names):
        return description  # a repeated name is refused next
    _, columns = resolve_columns(settings, names, source)
    scales, types, inferred, units = {}, {}, [], {}
    for name, origin in origins.items():
        kind, sources = result[name].type, sorted(origin.sources)
        said = columns[name].scale if name in columns else None
        if scale := _scale(name, origin, said, given, _is_number(kind)):
            scales[name] = scale
        signs = {given[table].units.get(column) for table, column in origin.cells}
        if not origin.reads and origin.scale == 1 and len(signs) == 1 and None not in signs:
            units[name] = signs.pop()
        manners = {_is_declared(given[t], inputs[t].schema.field(column)) for t, column in sources}
        if pa.types.is_floating(kind) and True in manners:
            types[name] = "decimal"
        elif _has_places(kind) and manners - {None} == {False} and not origin.is_cast_to_decimal:
            inferred.append(name)
    has_untold = any(own.untold for own in given.values())
    return replace(
        description,
        scales=scales,
        types=types,
        units=units,
        inferred_decimals=inferred,
        guessed_integers=[
            name
            for name, origin in origins.items()
            if result[name].null_count == len(result)
            and any(column in given[table].guessed_integers for table, column in origin.sources)
        ],
        untold=[name for name in names if has_untold and result[name].null_count],
    )


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _has_places(kind: pa.DataType) -> bool:
    return pa.types.is_decimal(kind) and kind.scale > 0


def _is_declared(description: Description, field: pa.Field) -> bool | None:
    """Says whether a column of decimals is one on every batch. None for any other column."""
    name = field.name
    if description.types.get(name) == "decimal":
        return True
    if name in description.inferred_decimals or name in description.sql_types:
        return False
    return True if _has_places(field.type) else None


def _scale(
    name: str, origin: Origin, said: int | None, given: Mapping[str, Description], is_number: bool
) -> int | None:
    """Returns the scale that a column has already. `said` is the stage's own for it."""
    scaled = sorted(s for s in origin.sources if s.name in given[s.table].scales)
    if not scaled or said == 1 or (origin.scale == 1 and (said or bool(origin.reads))):
        return None
    if said is None or said == origin.scale:
        return origin.scale if is_number or said else None
    table, column = scaled[0]
    raise InputError(
        f"`{name}` is made from `{column}` of {given[table].source}, which `scale: "
        f"{given[table].scales[column]}` has multiplied already. Remove one of the two. Rules "
        "take decimals as they are.",
        ("columns", name, "scale"),
    )

"""Says what the result of a `sql` stage keeps of its inputs' scales, types and ranges."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError
from ...schemas.settings.tables import TableSettings
from .cells import plain
from .database import Query
from .description import Description, packed
from .lineage import Origin, Source, origins_of
from .preparation import resolve_columns
from .stored import AnyTable, StoredTable


def inherited(
    description: Description,
    result: pa.Table,
    query: Query,
    inputs: Mapping[str, AnyTable],
    settings: TableSettings,
    warn: Callable[[str], None],
) -> Description:
    """Returns the result's `description`, with what can be told of its columns."""
    given = {name: Description.of(table.schema, f"`{name}`") for name, table in inputs.items()}
    schemas = {name: table.schema for name, table in inputs.items()}
    names = result.column_names
    origins = dict(zip(names, origins_of(query.tree, schemas, names), strict=True))
    if len(origins) < len(names):
        return description  # a repeated name is refused next
    key, columns = resolve_columns(settings, names, description.source)
    scales, types, inferred, opened, cell_ranges, ranged_rows = {}, {}, [], {}, {}, {}
    for name, origin in origins.items():
        kind, sources = result[name].type, sorted(origin.sources)
        said = columns[name].scale if name in columns else None
        if scale := _scale(name, origin, said, given, _is_number(kind)):
            scales[name] = scale
        manners = {_is_declared(given[t], schemas[t].field(column)) for t, column in sources}
        if pa.types.is_floating(kind) and True in manners:
            types[name] = "decimal"
        elif _has_places(kind) and manners - {None} == {False} and not origin.is_cast_to_decimal:
            inferred.append(name)
        for table, column in sources:
            own = given[table]
            if isinstance(own.domains.get(column), dict) or column in own.cell_ranges:
                opened[name] = f"`{column}` of {own.source}"
            elif column in own.taken_as_open:
                opened[name] = own.taken_as_open[column]
        if key and name not in key and len(sources) == 1 and said in (None, scale):
            table, column = sources[0]
            if column in given[table].cell_ranges:
                positions = _ranges_by_key(result, name, origins, inputs[table], sources[0])
                if positions is not None:
                    cell_ranges[name] = given[table].cell_ranges[column]
                    ranged_rows[name] = packed(positions)
    used = {source for n, o in origins.items() if n not in cell_ranges for source in o.sources}
    for table, own in given.items():
        for column in own.cell_ranges:
            if Source(table, column) in used or column.lower() in query.columns_in_use:
                warn(
                    f"`{column}` of {own.source} has ranges such as <0.5, and SQL sees each as "
                    "NULL. To keep them for the rules, select the column as it stands, with its "
                    "table's key, and give this stage a `key`."
                )
    return replace(
        description,
        scales=scales,
        types=types,
        inferred_decimals=inferred,
        guessed_integers=[
            name
            for name, origin in origins.items()
            if result[name].null_count == len(result)
            and any(column in given[table].guessed_integers for table, column in origin.sources)
        ],
        cell_ranges=cell_ranges,
        ranged_rows=ranged_rows,
        taken_as_open={
            name: origin
            for name, origin in opened.items()
            if (name not in columns or columns[name].domain is None)
            and (name not in cell_ranges or _has_a_domain(origins[name], given))
        },
    )


def _has_a_domain(origin: Origin, given: Mapping[str, Description]) -> bool:
    return any(name in given[t].domains | given[t].taken_as_open for t, name in origin.sources)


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
    if not scaled or said == 1 or (origin.scale == 1 and (said or origin.row is None)):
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


def _ranges_by_key(
    result: pa.Table, name: str, origins: Mapping[str, Origin], given: AnyTable, source: Source
) -> NDArray[np.int32] | None:
    """Finds each cell's range, in a column that has come through as it stood, beside its key."""
    description, row = Description.of(given.schema, source.table), origins[name].row
    beside = {s.name: own for own, o in origins.items() if o.row is row for s in o.sources}
    if row is None or not description.key or not beside.keys() >= set(description.key):
        return None
    keys = given.read(description.key) if isinstance(given, StoredTable) else given
    parts = [str(n) for n in range(len(description.key))]
    try:
        sought = [plain(result[beside[part]]) for part in description.key]
        held = [
            plain(keys[part]).cast(s.type) for part, s in zip(description.key, sought, strict=True)
        ]
    except pa.ArrowException:
        return None
    positions = description.range_positions(source.name, len(given))
    found = pa.table([*sought, pa.arange(0, len(result))], [*parts, "row"]).join(
        pa.table([*held, positions], [*parts, "position"]), parts
    )
    if len(found) != len(result):
        return None
    return found.sort_by("row")["position"].fill_null(0).to_numpy()

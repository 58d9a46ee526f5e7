"""Renames a result's columns as `outputs` asks, and adds a `no` row for each key that has none."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .....schemas.errors import InputError
from .....schemas.settings.outputs import OutputSettings
from ....tables.cells import first_index, pc
from ..result_rows import Relation
from .keys import Link, key_of_over


class Output(NamedTuple):
    """Holds a result with its columns' names, and the input table that it is `over`, if any."""

    name: str
    relation: Relation
    columns: Sequence[str]
    over: Link | None


def describe_output(
    name: str, relation: Relation, settings: OutputSettings, inputs: Mapping[str, pa.Table]
) -> Output:
    columns = settings.columns or [f"arg{at + 1}" for at in range(len(relation.arguments))]
    if settings.over is None:
        return Output(name, relation, columns, None)
    table, setting = inputs[settings.over], ("outputs", name, "over")
    key = key_of_over(settings.over, table, settings.columns, len(columns), setting)
    over = Link(settings.over, table, key, relation.arguments)
    for column in (over.columns[header] for header in key.values()):
        if (row := first_index(column.values.is_null())) is not None:
            raise InputError(
                f"{column.description.place(row)}: `{column.name}` is blank, and so is no key. "
                f"Give `{settings.over}` a `key`.",
                setting,
            )
    return Output(name, relation, columns, over)


def output_table(
    output: Output, table: pa.Table, view_count: int, warn: Callable[[str], None]
) -> pa.Table:
    """`table` has the relation's rows."""
    names, over = [*output.columns, "status", "world_view"], output.over
    if over is None:
        return table.rename_columns(names)
    if stray := over.stray_key():
        warn(
            f"`{output.name}` has rows whose key is not in `{over.name}`, such as {stray}. They "
            "are kept. If the key is another argument, name that one after it under `columns`."
        )
    lacking = np.zeros((view_count, len(over.table)), np.bool_)
    lacking[:, over.keys] = True
    found = over.rows >= 0
    lacking[output.relation.world_view[found] - 1, over.rows[found]] = False
    views, rows = np.nonzero(lacking)

    columns = []
    for at, argument in enumerate(output.relation.arguments):
        own, key = over.pairs.get(at, (argument, None))
        added = pa.nulls(len(rows), own.type) if key is None else key.take(rows)
        columns.append(pa.chunked_array([own, added]))
    for name, added in (
        ("status", pa.repeat("no", len(rows))),
        ("world_view", pa.array(views + 1)),
    ):
        columns.append(pa.chunked_array([*table[name].chunks, added.cast(table[name].type)]))
    whole = pa.table(columns, names).combine_chunks()
    order = [(len(names) - 1, "ascending"), *((at, "ascending") for at in sorted(over.key))]
    return whole.take(pc.sort_indices(whole, order))

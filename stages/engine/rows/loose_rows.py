"""Turns a table's marks and origins into columns and back, so that its rows can be moved about."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ...tables.description import Description, packed

# No header holds a zero character.
_ORIGIN, _UNCERTAIN, _ABSENT, _RANGED = "\0origin", "\0uncertain", "\0absent ", "\0ranged "


def without_marks(description: Description) -> Description:
    return replace(
        description, absent={}, uncertain=None, ranged_rows={}, skipped_rows=0, origins=None
    )


def loosened(part: pa.Table, whole: Description) -> pa.Table:
    """Returns a part of a table with no description, and a column for each of the whole's marks."""
    own, count = Description.of(part.schema, whole.source), len(part)

    def flags(marks: str | None) -> pa.Array:
        return pa.array(own.unpacked(marks, count) if marks else np.zeros(count, np.bool_))

    columns = {_ORIGIN: pa.array(own.whole_positions(count))}
    columns |= {_UNCERTAIN: flags(own.uncertain)} if whole.uncertain else {}
    for name in part.column_names:
        if name in whole.absent:
            columns[_ABSENT + name] = flags(own.absent.get(name))
        if name in whole.ranged_rows:
            columns[_RANGED + name] = pa.array(own.range_positions(name, count))
    return pa.table([*part.columns, *columns.values()], [*part.column_names, *columns])


def fastened(loose: pa.Table, whole: Description) -> pa.Table:
    """Undoes `loosened`. The marks of `whole` are not read, and need not be there."""
    marks = {name: loose[name].to_numpy() for name in loose.column_names if name[:1] == "\0"}
    origins, uncertain = marks[_ORIGIN], marks.get(_UNCERTAIN)
    is_stretch = bool((origins[1:] - origins[:-1] == 1).all())
    description = replace(
        whole,
        absent={
            name.removeprefix(_ABSENT): packed(rows)
            for name, rows in marks.items()
            if name.startswith(_ABSENT) and rows.any()
        },
        uncertain=packed(uncertain) if uncertain is not None and uncertain.any() else None,
        ranged_rows={
            name.removeprefix(_RANGED): packed(rows)
            for name, rows in marks.items()
            if name.startswith(_RANGED)
        },
        skipped_rows=int(origins[0]) if is_stretch and len(origins) else 0,
        origins=None if is_stretch else packed(origins),
    )
    return description.attach(loose.drop_columns(list(marks)))


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    """Joins tables, of which some may hold a column as a dictionary and some as plain text."""
    for position, name in enumerate(tables[0].column_names):
        if len({table.field(position).type for table in tables}) > 1:
            tables = [
                table.set_column(position, name, decoded(table[position])) for table in tables
            ]
    return pa.concat_tables(tables)


def decoded(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def to_bytes(table: pa.Table) -> pa.Buffer:
    """Writes only a slice's own rows, which a pickle does not."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue()


def from_bytes(content: pa.Buffer | bytes) -> pa.Table:
    options = pa.ipc.IpcReadOptions(use_threads=False)
    return pa.ipc.open_stream(content, options=options).read_all()

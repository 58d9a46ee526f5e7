"""Turns a view's published rows back into the atoms that the plain rules must show."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from ...queries.lowering.other_types import spelt
from ...queries.lowering.rows import filler
from ...queries.results import PublishedView
from ...store.stored_files import StoredFile
from ...tables.cells import plain
from ..claims import texts_of


def encoded(view: PublishedView, published: StoredFile, folder: Path) -> StoredFile:
    """Returns a result with a column for each argument of the view's predicate."""
    assert view.signature
    path = folder / f"{view.signature.name}.parquet"
    with pq.ParquetWriter(path, _atoms(view, published.schema().empty_table()).schema) as writer:
        for piece in published.pieces():
            writer.write_table(_atoms(view, piece))
    return StoredFile(view.signature.name, path, "", published.rows)


def _atoms(view: PublishedView, rows: pa.Table) -> pa.Table:
    arguments = {}
    for field, slot, cells in zip(view.fields, view.slots, rows.columns, strict=False):
        is_decimal, spare = pa.types.is_decimal(cells.type), filler(field.type.kind).value
        cells = pa.chunked_array([spelt(plain(cells))]) if slot.spellings else cells
        cells = cells if is_decimal else texts_of(cells)
        if slot.flag is not None:
            arguments[slot.flag] = cells.is_null().cast(pa.int64())
            cells = cells.fill_null(pa.scalar(spare if is_decimal else str(spare), cells.type))
        arguments[slot.value] = cells
    columns = {f"arg{at + 1}": arguments[at] for at in sorted(arguments)}
    return pa.table(columns | {name: rows[name] for name in rows.column_names[-2:]})

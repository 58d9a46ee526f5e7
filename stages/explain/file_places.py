"""Gives each decisive blank of a folder or a glob its own file, and its row's number there."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from ..tables.cells import pc
from ..tables.description import Description
from ..tables.stored import AnyTable, in_memory


def in_their_files(blanks: AnyTable, tables: Mapping[str, AnyTable]) -> AnyTable:
    """Until here the rows are numbered through all the files, which tells them apart."""
    for name, table in tables.items():
        description = Description.of(table.schema, name)
        if description.file_rows:
            blanks = _placed(in_memory(blanks), name, description)
    return blanks


def _placed(blanks: pa.Table, name: str, description: Description) -> pa.Table:
    is_own = pc.and_(
        pc.equal(pc.utf8_lower(blanks["table_name"]), name.lower()),
        pc.equal(blanks["source"], description.source),
    ).combine_chunks()
    files, counts = zip(*description.files(), strict=True)
    starts = np.cumsum([0, *counts[:-1]])
    positions = blanks["source_row"].filter(is_own).to_numpy() - 1
    file = np.searchsorted(starts, positions, "right") - 1
    numbers = positions - starts[file] + np.array([own.first_row for own in files])[file]
    for at in (at for at, own in enumerate(files) if own.empty_rows):
        rows = file == at
        numbers[rows] = files[at].row_numbers(positions[rows] - starts[at])
    sources = pa.array([own.source for own in files]).take(file)
    for column, cells in (("source", sources), ("source_row", pa.array(numbers))):
        replaced = pc.replace_with_mask(blanks[column].combine_chunks(), is_own, cells)
        blanks = blanks.set_column(blanks.column_names.index(column), column, replaced)
    return blanks

"""Checks that a table's key is never blank, and that no two rows share it."""

import numpy as np
import pyarrow as pa

from ...schemas.errors import InputError
from . import cells
from .cells import pc
from .description import Description


def require_key(table: pa.Table, key: list[str], description: Description) -> None:
    if not key or (len(key) == 1 and is_plainly_unique(table[key[0]])):
        return
    codes = pa.repeat(0, table.num_rows)
    for name in key:
        column = cells.plain(table[name])
        if (row := cells.first_index(column.is_null())) is not None:
            raise InputError(
                f"{description.place(row)}: the key `{name}` is blank. "
                "Fill it in, or choose another key."
            )
        if cells.has_several_values(column.type):
            raise InputError(f"Column `{name}` holds {column.type}, which is no key.", ("key",))
        encoded = column.dictionary_encode()
        combined = pc.add(pc.multiply(codes, len(encoded.dictionary)), encoded.indices)
        codes = combined.dictionary_encode().indices.cast(pa.int64())
    # Codes count up in order of appearance, so the first that lags its row is a repeat.
    row = cells.first_index(pc.not_equal(codes, pa.arange(0, table.num_rows)))
    if row is not None:
        values = ", ".join(f"`{name}` = {table[name][row].as_py()!r}" for name in key)
        first = description.place(codes[row].as_py(), beside=row)
        raise InputError(
            f"{description.place(row)}: the key {values} is repeated from {first}. "
            "Remove one of the two rows, or add a column to the key."
        )


def is_plainly_unique(column: pa.ChunkedArray) -> bool:
    """Sorting integers takes a tenth of the time of hashing them, and most come sorted."""
    if column.null_count or not len(column):
        return False
    if not pa.types.is_integer(column.type):
        return cells.is_text(column) and (
            pc.all(pc.less(column[:-1], column[1:])).as_py()
            or len(pc.unique(column)) == len(column)
        )
    numbers = column.to_numpy()
    if not (numbers[:-1] < numbers[1:]).all():
        numbers = np.sort(numbers)
    return bool((numbers[:-1] < numbers[1:]).all())

"""Moves flags between masks, Arrow's bitmaps and the kernels' bits."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....kernels.rows.program import Bits, Words
from ..core.table_facts import Mask


def bits_of(mask: Mask) -> Bits:
    return Bits(np.packbits(mask, bitorder="little"))


def constant_bits(holds: bool, rows: int) -> Bits:
    return Bits(np.full((rows + 7) // 8, 255 * holds, np.uint8))


def words_of(mask: Mask) -> Words:
    words = np.zeros((len(mask) + 63) // 64, np.uint64)
    words.view(np.uint8)[: (len(mask) + 7) // 8] = bits_of(mask).data
    return words


def mask_of(packed: NDArray[Any], rows: int) -> Mask:
    """Unpacks a line of bytes or words, or each of several."""
    data = np.ascontiguousarray(packed).view(np.uint8)
    return np.unpackbits(data, axis=-1, count=rows, bitorder="little").view(np.bool_)


def bitmap(array: pa.Array, buffer: int) -> Bits:
    """Returns an array's validity (buffer 0) or booleans (1). Only an odd offset makes a copy."""
    first, shift = divmod(array.offset, 8)
    data = np.frombuffer(array.buffers()[buffer], np.uint8)[first:]
    if shift:
        return bits_of(mask_of(data, shift + len(array))[shift:])
    return Bits(data[: (len(array) + 7) // 8])


def fixed_width(array: pa.Array, dtype: Any, each: int = 1) -> NDArray[Any]:
    """Returns a view of an array's values, as `each` numbers for a row. Nulls hold anything."""
    data = np.frombuffer(array.buffers()[1], dtype, (array.offset + len(array)) * each)
    return data[array.offset * each :]


def nulls_of(array: pa.Array) -> Mask:
    if array.null_count in (0, len(array)):
        return np.full(len(array), bool(array.null_count))
    return ~mask_of(bitmap(array, 0).data, len(array))


def either(*masks: Mask | None) -> Mask | None:
    """Joins masks, where None marks no row."""
    given = [mask for mask in masks if mask is not None]
    return np.logical_or.reduce(given) if len(given) > 1 else next(iter(given), None)

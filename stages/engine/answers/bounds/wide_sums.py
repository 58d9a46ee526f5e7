"""Adds 64-bit integers without overflow, by keeping each sum as 2^32 * high + low."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...core.program import Indices

Wide = NDArray[np.int64]
"""The last axis is high, low. Neither overflows in a sum of up to 2^31 numbers."""

_LOW = 2**32 - 1


def widened(numbers: Indices) -> Wide:
    return np.stack([numbers >> 32, numbers & _LOW], axis=-1)


def halves(number: int) -> tuple[int, int]:
    return number >> 32, number & _LOW


def add_by_group(totals: Wide, groups: Indices, addends: Wide) -> None:
    for half in range(2):
        np.add.at(totals[:, half], groups, addends[:, half])


def as_columns(*sums: Wide) -> list[pa.Array]:
    """Of 64-bit integers if all the sums fit, and otherwise of decimals with no places."""
    highs = [wide[:, 0] + (wide[:, 1] >> 32) for wide in sums]
    words = [high << 32 | wide[:, 1] & _LOW for high, wide in zip(highs, sums, strict=True)]
    if all(((high >= -(2**31)) & (high < 2**31)).all() for high in highs):
        return [pa.array(word) for word in words]
    return [
        pa.Array.from_buffers(
            pa.decimal128(38, 0), len(word), [None, pa.py_buffer(np.stack([word, high >> 32], 1))]
        )
        for word, high in zip(words, highs, strict=True)
    ]

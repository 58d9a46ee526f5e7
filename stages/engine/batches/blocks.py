"""Holds some atoms of one predicate as columns, with their exact values.

Every argument of a *block* is of one sort: numbers, moments, strings, names, or nulls.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...tables import cells, spelling
from ...tables.cells import pc
from ..core.names import Constant
from ..core.numbers import MICROSECONDS_A_DAY, Kind
from ..core.table_facts import Mask
from .arithmetic import Fractions, microseconds, narrowed

# A decimal of up to 15 digits is the shortest spelling of the double that is nearest to it.
_DIGITS_OF_A_DOUBLE = 15


class Strings(NamedTuple):
    """A column of text. If it is a dictionary, that is in order and has no text twice."""

    array: pa.Array
    is_bare: bool = False
    """Whether it stands for constants."""

    def take(self, rows: NDArray[Any]) -> "Strings":
        """`rows` are positions, or a mask."""
        is_mask = rows.dtype == np.bool_
        return Strings(self.array.filter(rows) if is_mask else self.array.take(rows), self.is_bare)


Values = Fractions | Strings | None
"""None is a column of values that rest on blanks, which a result has as nulls."""


class Block(NamedTuple):
    arguments: list[Values]
    known: Mask
    """The others are possible."""
    units: NDArray[np.int64] | None = None
    """Each atom's unit within its bucket. None for those of the general engine."""

    @property
    def unit_of_rows(self) -> NDArray[np.int64]:
        assert self.units is not None
        return self.units

    def take(self, rows: NDArray[Any]) -> "Block":
        arguments = [None if own is None else own.take(rows) for own in self.arguments]
        return Block(arguments, self.known[rows], None if self.units is None else self.units[rows])


def values_of_constants(constants: Sequence[Constant]) -> Fractions | Strings:
    """They must be all numbers, all strings, or all names."""
    values: list[Any] = [constant.value for constant in constants]
    if not isinstance(values[0], str):
        return Fractions.of(values)
    places = {text: at for at, text in enumerate(sorted(set(values)))}
    codes = pa.array(np.array([places[text] for text in values], np.int32))
    texts = pa.DictionaryArray.from_arrays(codes, pa.array(list(places), pa.string()))
    return Strings(texts, constants[0].bare)


def values_of_cells(stored: pa.Array, kind: Kind, is_bare: bool) -> Fractions | Strings:
    """Reads cells as rules see them, from their own type or from text. A null becomes anything."""
    stored = cells.plain(stored)
    if kind == "text":
        return Strings(stored.cast(pa.string()), is_bare)
    if stored.null_count == len(stored):
        return Fractions(np.zeros(len(stored), np.int64), 1, kind in ("date", "timestamp"))
    if kind == "integer":
        return Fractions(_integers(stored))
    if kind == "date":
        return Fractions(_integers(stored.cast(pa.date32(), safe=False).view(pa.int32())), 1, True)
    if kind == "timestamp":
        ticks = stored.cast(pa.timestamp("us", getattr(stored.type, "tz", None)))
        return Fractions(_integers(ticks), MICROSECONDS_A_DAY, True)
    found = None
    if pa.types.is_decimal128(stored.type) and stored.type.scale >= 0:
        found = _of_short_decimals(stored)
    elif pa.types.is_float64(stored.type):
        found = _of_short_floats(stored.fill_null(0).to_numpy())
    return _of_numerals(spelling.decimal_texts(stored)) if found is None else found


def moments_as_text(days: Fractions) -> Strings:
    """Takes moments of whole microseconds."""
    return Strings(spelling.moment_texts(pa.array(microseconds(days), pa.timestamp("us"))))


def _integers(stored: pa.Array) -> NDArray[np.int64]:
    stored = stored.cast(pa.int64())
    return (stored.fill_null(0) if stored.null_count else stored).to_numpy()


def _of_short_decimals(stored: Any) -> Fractions | None:
    """Returns None if one needs more than 64 bits."""
    words = np.frombuffer(stored.buffers()[1], np.int64, 2 * len(stored), 16 * stored.offset)
    low, high = words[::2], words[1::2]
    if stored.null_count:
        is_filled = stored.is_valid().to_numpy(zero_copy_only=False)
        low, high = low * is_filled, high * is_filled
    fits = (high == low >> 63).all()
    return Fractions(np.ascontiguousarray(low), 10**stored.type.scale) if fits else None


def _of_short_floats(floats: NDArray[np.float64]) -> Fractions | None:
    """Returns None unless 15 digits spell them all, with the point in one place."""
    size = float(np.abs(floats).max())
    for scale in (10**places for places in range(_DIGITS_OF_A_DOUBLE)):
        if not size * scale < 10**_DIGITS_OF_A_DOUBLE:
            break
        if all((np.rint(own * scale) / scale == own).all() for own in (floats[:64], floats)):
            return Fractions(np.rint(floats * scale).astype(np.int64), scale)
    return None


def _of_numerals(texts: pa.Array) -> Fractions:
    """Takes what `decimal_texts` gives."""
    texts = texts.fill_null("0")
    point, length = pc.find_substring(texts, ".").to_numpy(), pc.binary_length(texts).to_numpy()
    places = np.where(point < 0, 0, length - point - 1)
    most = int(places.max())
    zeros = pc.binary_repeat("0", pa.array(most - places))
    digits = pc.binary_join_element_wise(pc.replace_substring(texts, ".", ""), zeros, "")
    try:
        return Fractions(digits.cast(pa.int64()).to_numpy(), 10**most)
    except pa.ArrowInvalid:
        return Fractions(narrowed(np.array(list(map(int, digits.to_pylist())), object)), 10**most)

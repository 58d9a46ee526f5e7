"""Turns a column of codes into Arrow's decimals, dates or timestamps, with nulls among them."""

import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..core.ground_program import Codebook
from ..core.numbers import PLACES, Kind, days_of
from ..core.program import Indices
from ..exact.exact_values import Integers
from ..exact.intervals import Mask
from ..exact.spelling import Digits, are_unwritten, digits_of
from ..joins.values import Codes, Texts
from .result_rows import MOST_DIGITS, arrow_type, string_array

_DIGIT = re.compile(r"\d")


class TypedColumn(NamedTuple):
    """Holds a column of a result by its distinct values."""

    type: pa.DataType
    distinct: NDArray[Any] | None
    """As Arrow stores them. None for text, which is spelt from the codes."""
    ranks: Indices
    """Each value's place in the order of the column. Nulls come last."""
    is_null: Mask
    codes: Codes
    loss: str | None = None
    """What had to be done to fit the numbers into a column."""

    def array(self, values: Codebook, positions: Indices) -> pa.Array:
        is_null = self.is_null[positions]
        valid = pa.py_buffer(np.packbits(~is_null, bitorder="little")) if is_null.any() else None
        if self.distinct is None:
            text = string_array(*values.cells(self.codes[positions]))
            return pa.Array.from_buffers(text.type, len(text), [valid, *text.buffers()[1:]])
        data = pa.py_buffer(self.distinct[positions])
        return pa.Array.from_buffers(self.type, len(positions), [valid, data])


def typed_column(values: Codebook, codes: Codes, kind: Kind | None) -> TypedColumn:
    """`codes` are distinct. `kind` is what the rules say of the column, if anything."""
    exact, codes = values.exact, codes.astype(np.int64)
    is_null = are_unwritten(exact, codes)
    own, found, loss = codes[~is_null], None, None
    is_exact = exact.holds(own)
    is_moment = np.zeros(len(own), np.bool_)
    is_moment[is_exact] = exact.read(own[is_exact], "is_moment")[0]
    if kind in ("date", "timestamp") or is_moment.any():
        found = _moments(values.cells(own), kind == "timestamp")
    if found is None and not (is_moment | (values.is_symbol(own) & ~is_exact)).any():
        found, loss = _numbers(digits_of(exact, own), kind == "decimal")
    if found is None or (kind == "text" and not len(own)):
        ranks = values.cells(codes).dictionary(in_order=True)[1]
        return TypedColumn(pa.string(), None, ranks + len(codes) * is_null, is_null, codes, loss)
    type_, stored = found
    distinct = np.zeros((len(codes), *stored.shape[1:]), stored.dtype)
    ranks = np.full(len(codes), len(codes))
    distinct[~is_null], ranks[~is_null] = stored, _ranks(stored)
    return TypedColumn(type_, distinct, ranks, is_null, codes, loss)


Stored = tuple[pa.DataType, NDArray[Any]]


def _moments(cells: Texts, has_times: bool) -> Stored | None:
    """Returns None unless every cell is a date or a timestamp."""
    texts = cells.strings()
    # One text of each form is checked in full, and NumPy checks the calendar for the others.
    forms = {_DIGIT.sub("0", text): text for text in texts}
    if any(days_of(text) is None for text in forms.values()):
        return None
    try:
        moments = np.array(texts, "datetime64[us]")
    except ValueError:
        return None
    if has_times or any(" " in form for form in forms):
        return arrow_type("timestamp"), moments.view(np.int64)
    return arrow_type("date"), moments.astype("datetime64[D]").view(np.int64).astype(np.int32)


def _numbers(digits: Digits, is_decimal: bool) -> tuple[Stored | None, str | None]:
    """Returns None for numbers that only text can hold, and says what did not fit."""
    most = max(int(digits.places.max(initial=0)), is_decimal)
    for places in (most, *[PLACES] * (most > PLACES)):
        scaled = digits.at(places)
        size = max(scaled.max(initial=0), -1 - scaled.min(initial=0))
        if not places and size < 2**63:
            return (pa.int64(), scaled.astype(np.int64)), None
        if size + 1 < 10**MOST_DIGITS and places <= MOST_DIGITS:
            loss = None if places == most else f"it is rounded to {PLACES} places"
            return (pa.decimal128(MOST_DIGITS, places), decimal_words(scaled)), loss
    return None, "it is written as text"


def decimal_words(scaled: Integers) -> NDArray[np.int64]:
    """Returns integers as Arrow's decimals hold them: a row for each, with the low word first."""
    try:
        low = scaled.astype(np.int64)
        return np.stack([low, low >> 63], axis=1)
    except OverflowError:
        low = (scaled & (2**64 - 1)).astype(np.uint64).view(np.int64)
        return np.stack([low, (scaled >> 64).astype(np.int64)], axis=1)


def _ranks(stored: NDArray[Any]) -> Indices:
    """Equal values get the same rank, so that the next column orders them."""
    if stored.ndim > 1 and (stored[:, 1] != stored[:, 0] >> 63).any():
        low = np.unique(stored[:, 0].view(np.uint64), return_inverse=True)[1]
        stored = np.unique(stored[:, 1], return_inverse=True)[1] * len(stored) + low
    return np.unique(stored if stored.ndim == 1 else stored[:, 0], return_inverse=True)[1]

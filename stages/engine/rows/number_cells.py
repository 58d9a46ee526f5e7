"""Turns an Arrow array of numbers or moments into the integers or doubles of an `Axis`."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...tables import cells, spelling
from ...tables.cells import pc
from ..core.numbers import MICROSECONDS_A_DAY, Kind, Number
from ..core.table_facts import Mask
from .axes import EXACT, Axis
from .bits import either, fixed_width, nulls_of
from .cells import one_array

_TICKS_A_DAY = {"s": 86_400, "ms": 86_400_000, "us": MICROSECONDS_A_DAY, "ns": 86_400 * 10**9}
# A double gives back every decimal of 15 digits.
_SHORT = 10**15
_SAMPLE = 1024


class Numbers(NamedTuple):
    values: NDArray[Any]
    """Anything where the array is null."""
    inexact: Mask | None = None
    """The rows whose number the axis cannot hold."""


def axis_for(
    kind: Kind,
    arrays: Sequence[pa.ChunkedArray],
    named: Iterable[Number] = (),
    guesses_places: bool = False,
) -> Axis:
    """Returns an axis on which these cells and numbers are whole, or else one of doubles.

    If it `guesses_places`, floats whose first cells are short, as amounts of money are, become
    integers too. Arithmetic on those is exact, so that a tie between them is seen.
    """
    if kind != "decimal":
        return Axis(MICROSECONDS_A_DAY if kind == "timestamp" else 1)
    scale, greatest = math.lcm(*(number.denominator for number in named)), 1
    for array in arrays:
        if pa.types.is_dictionary(array.type):
            array = array.cast(array.type.value_type)
        if pa.types.is_decimal(array.type):
            scale = math.lcm(scale, 10 ** max(array.type.scale, 0))
        elif pa.types.is_floating(array.type) and guesses_places and (own := _scale_of(array)):
            scale = math.lcm(scale, own)
        elif not pa.types.is_integer(array.type):
            if pa.types.is_floating(array.type) or array.null_count < len(array):
                return Axis(has_floats=True)
            continue
        ends = pc.min_max(array).as_py().values()
        greatest = max(greatest, *(int(min(abs(end or 0), EXACT)) + 1 for end in ends))
    # A power of ten keeps every other decimal short.
    scale = next(10**places for places in range(20) if places == 19 or 10**places % scale == 0)
    return Axis(scale) if greatest * scale < _SHORT else Axis(has_floats=True)


def first_cells(column: pa.ChunkedArray) -> pa.Array:
    """Returns a few cells that are not blank."""
    return pc.drop_null(one_array(column[: 8 * _SAMPLE]))[:_SAMPLE]


def _scale_of(floats: pa.ChunkedArray) -> int | None:
    """Guesses what makes them whole, with a place to spare. None if they are long, or are whole."""
    first = first_cells(floats)
    places = next((n for n in range(7) if numbers_on(Axis(10**n), first).inexact is None), 0)
    return 10 ** (places + 1) if places else None


def numbers_on(axis: Axis, array: pa.Array, rounding: int = 0) -> Numbers:
    """Where integers are wanted, `rounding` says what a part of one does: 1 is up and -1 down."""
    if array.null_count == len(array):
        return Numbers(np.zeros(len(array), np.float64 if axis.has_floats else np.int8))
    array = cells.plain(array)
    if (counted := _ticks(array)) is None:
        doubles, inexact = _doubles(array)
        if not axis.has_floats:
            doubles, inexact = _whole(Numbers(doubles, inexact), axis.scale, rounding)
    elif axis.has_floats:
        doubles, inexact = _divided(array, *counted)
    else:
        doubles, inexact = _rescaled(*counted, axis.scale, rounding)
    if inexact is not None and array.null_count:
        inexact = inexact & ~nulls_of(array)
    return Numbers(doubles, inexact if inexact is not None and inexact.any() else None)


def _ticks(array: pa.Array) -> tuple[Numbers, int] | None:
    """Returns the integers that an array stores, and how many of them make 1, or a day."""
    kind = array.type
    if pa.types.is_uint64(kind):
        values = fixed_width(array, np.int64)
        return Numbers(values, values < 0), 1
    if pa.types.is_integer(kind):
        sign = "i" if pa.types.is_signed_integer(kind) else "u"
        return Numbers(fixed_width(array, f"{sign}{kind.byte_width}")), 1
    if pa.types.is_date32(kind):
        return Numbers(fixed_width(array, np.int32)), 1
    if pa.types.is_date64(kind):
        return _ticks(array.cast(pa.date32(), safe=False))
    if pa.types.is_timestamp(kind):
        return Numbers(fixed_width(array, np.int64)), _TICKS_A_DAY[kind.unit]
    if not pa.types.is_decimal(kind) or not 0 <= kind.scale <= 18:
        return None
    if kind.byte_width <= 8:
        return Numbers(fixed_width(array, f"i{kind.byte_width}")), 10**kind.scale
    words = fixed_width(array, np.int64, kind.byte_width // 8).reshape(len(array), -1)
    values = np.ascontiguousarray(words[:, 0])
    if kind.precision <= 18:
        return Numbers(values), 10**kind.scale
    signs = values >> 63
    is_wide = either(*(words[:, word] != signs for word in range(1, words.shape[1])))
    return Numbers(values, is_wide), 10**kind.scale


def _rescaled(ticks: Numbers, old: int, new: int, rounding: int) -> Numbers:
    values, inexact = ticks
    shared = math.gcd(old, new)
    if (divisor := old // shared) > 1:
        values, rest = np.divmod(values.astype(np.int64, copy=False), divisor)
        if rounding > 0:
            values += rest != 0
        elif not rounding:
            inexact = either(inexact, rest != 0)
    if (factor := new // shared) > 1:
        values, most = values.astype(np.int64, copy=False), (2**63 - 1) // factor
        if values.min() < -most or values.max() > most:
            inexact = either(inexact, (values < -most) | (values > most))
        values = values * factor
    return Numbers(values, inexact)


def _divided(array: pa.Array, ticks: Numbers, scale: int) -> Numbers:
    """Returns the doubles of an array of integers or decimals. Only the long ones are spelt."""
    values, most = ticks.values.astype(np.int64, copy=False), EXACT if scale == 1 else _SHORT
    doubles, is_long = values / float(scale), (values <= -most) | (values >= most)
    rows = np.flatnonzero(is_long if ticks.inexact is None else is_long | ticks.inexact)
    if not len(rows):
        return Numbers(doubles)
    doubles[rows], is_long[rows] = _spelt(array.take(rows))
    return Numbers(doubles, is_long)


def _doubles(array: pa.Array) -> Numbers:
    if pa.types.is_float64(array.type):
        values = fixed_width(array, np.float64)
        is_finite = np.isfinite(values.min()) and np.isfinite(values.max())
        return Numbers(values, None if is_finite else ~np.isfinite(values))
    if pa.types.is_floating(array.type):
        # A narrow float means its own shortest decimal, which its widened value does not.
        return _doubles(array.cast(pa.string()).cast(pa.float64()))
    return Numbers(*_spelt(array))


def _spelt(array: pa.Array) -> tuple[NDArray[np.float64], Mask]:
    """Returns the nearest doubles, and which of them stand for another number."""
    texts = spelling.decimal_texts(array).fill_null("0")
    doubles = texts.cast(pa.float64()).to_numpy()
    finite = pa.array(np.where(np.isfinite(doubles), doubles, 0.0))
    differs = pc.not_equal(spelling.decimal_texts(finite), texts)
    return finite.to_numpy(), differs.to_numpy(zero_copy_only=False)


def _whole(doubles: Numbers, scale: int, rounding: int) -> Numbers:
    """Returns the integers that stand for floats. An axis that rounds them has no scale."""
    with np.errstate(invalid="ignore", over="ignore"):
        whole = (np.rint, np.ceil, np.floor)[rounding](doubles.values * float(scale))
        is_unfit = ~(np.abs(whole) < (EXACT if scale == 1 else _SHORT))
        if not rounding:
            is_unfit |= whole / float(scale) != doubles.values
        return Numbers(whole.astype(np.int64), either(doubles.inexact, is_unfit))

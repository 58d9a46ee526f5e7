"""Spells the cells that Arrow or Python would write as something other than their values."""

from typing import Any

import pyarrow as pa

from ...schemas.errors import InputError
from .cells import first_index, pc, plain
from .description import Description, WrittenRange
from .spelling import decimal_texts, first_beyond_the_calendar, is_moment

_BYTES = ("is_binary", "is_large_binary", "is_fixed_size_binary", "is_binary_view")
_OUT_OF_RANGE = "<value out of range"


def without_infinities(moments: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    ticks = _ticks(moments)
    is_finite = pc.less(pc.abs(ticks), 2 ** (ticks.type.bit_width - 1) - 1)
    return pc.if_else(is_finite, moments, None)


def _ticks(moments: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return moments.cast(pa.int32() if moments.type.bit_width == 32 else pa.int64())


def odd_texts(column: pa.Array | pa.ChunkedArray, name: str) -> pa.Array | None:
    """Returns a column as text if it has blobs, durations or far moments, and otherwise None."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if any(getattr(pa.types, test)(kind) for test in _BYTES):
        try:
            return plain(column).cast(pa.large_binary()).cast(pa.string())
        except pa.ArrowInvalid:
            raise _unwritable(name, "bytes that are no text", f'hex("{name}")') from None
    if pa.types.is_duration(kind):
        spans = plain(column).to_pylist()
        return pa.array([None if span is None else str(span) for span in spans], pa.string())
    if pa.types.is_time(kind):
        # SQL's day may end with 24:00:00, and Arrow's may not.
        texts = plain(column).cast(pa.string())
        is_end = pc.starts_with(texts, _OUT_OF_RANGE)
        return None if first_index(is_end) is None else pc.if_else(is_end, "24:00:00", texts)
    if not is_moment(kind):
        return None
    moments = plain(column)
    finite = without_infinities(moments)
    if finite.null_count == moments.null_count and first_beyond_the_calendar(moments) is None:
        return None
    endless = pc.if_else(pc.less(_ticks(moments), 0), "-infinity", "infinity")
    try:
        texts = finite.cast(pa.string())
    except pa.ArrowInvalid:
        texts = None
    if texts is None or pc.any(pc.starts_with(texts, _OUT_OF_RANGE)).as_py():
        raise _unwritable(name, "a year of over 32767", f'"{name}"::varchar')
    return pc.coalesce(texts, endless)


def _unwritable(name: str, what: str, cast: str) -> InputError:
    return InputError(
        f"Column `{name}` has {what}, which cannot be written out. "
        f"Select `{cast}` in SQL, or export .parquet."
    )


def with_short_floats(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Widens narrow floats by their digits. Widened as it stands, 19.99 is 19.98999977."""
    is_narrow = column.type in (pa.float16(), pa.float32())
    return column.cast(pa.string()).cast(pa.float64()) if is_narrow else column


def python_values(column: pa.Array | pa.ChunkedArray, name: str) -> list[Any]:
    """Returns the cells, with text for each that Python cannot hold."""
    if (texts := odd_texts(column, name)) is None:
        try:
            return with_short_floats(column).to_pylist()
        except ValueError:  # nanoseconds
            return column.cast(pa.string()).to_pylist()
    return texts.to_pylist()


def with_ranges(table: pa.Table) -> pa.Table:
    """Gives back as text the columns that had cells such as `<0.5`, which are stored as blanks."""
    description = Description.of(table.schema, "")
    for position, name in enumerate(table.column_names):
        if ranges := description.cell_ranges.get(name):
            spelt = pa.array([None, *map(_spelt, ranges)], pa.string())
            places = pa.array(description.range_positions(name, len(table)))
            column = pc.coalesce(spelt.take(places), decimal_texts(plain(table[name])))
            table = table.set_column(position, name, column)
    return table


def _spelt(ends: WrittenRange) -> str:
    low, high, leaves_out_low, leaves_out_high = ends
    if low is None:
        return f"{'<' if leaves_out_high else '<='}{high}"
    return f"{low} to {high}" if high is not None else f"{'>' if leaves_out_low else '>='}{low}"

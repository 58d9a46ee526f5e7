"""Blanks and numbers in a column. A conversion that could lose something is never made."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute

from ...schemas.errors import InputError

# Its functions are generated at import, so a type checker sees none of them.
pc: Any = pyarrow.compute

INTEGER = r"^(0|-?[1-9][0-9]*)$"
DECIMAL = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
_BLANKS = pa.array(["", "?"])
NUMERIC_BLANKS = ("na", "n/a", "nan", "null")
_NO_TEXT = pa.scalar(None, pa.string())


def is_text(column: pa.Array) -> bool:
    return pa.types.is_string(column.type)


def has_several_values(kind: pa.DataType) -> bool:
    """True for lists, structs and tensors."""
    return pa.types.is_nested(getattr(kind, "storage_type", kind))


def first_index(mask: pa.Array) -> int | None:
    index = pc.index(mask, True).as_py()
    return None if index < 0 else index


def matches(column: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(column, pattern)


def plain(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One chunk, no dictionary, and text as `string` whatever its storage."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if column.type in (pa.large_string(), pa.string_view(), pa.null()):
        column = column.cast(pa.string())
    return column


def with_blanks(column: pa.Array) -> pa.Array:
    """Every spelling of a blank, as null."""
    if pa.types.is_floating(column.type):
        return pc.if_else(pc.is_nan(column), pa.scalar(None, column.type), column)
    if not is_text(column):
        return column
    return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(column), _BLANKS), _NO_TEXT, column)


def _as_numerals(texts: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.utf8_lower(trimmed), pa.array(NUMERIC_BLANKS)), _NO_TEXT, trimmed)


def inferred(texts: pa.Array, numeric: bool = False) -> pa.Array:
    """Integers if every cell is one, as clingo would write it. Otherwise the text itself.

    `numeric` is for a column that is known to hold numbers even if all its cells are blank.
    """
    distinct = pc.unique(texts)
    numerals = _as_numerals(distinct).drop_null()
    if not pc.all(matches(numerals, DECIMAL), min_count=0 if numeric else 1).as_py():
        return texts
    cleaned = texts if numerals.equals(distinct.drop_null()) else _as_numerals(texts)
    if pc.all(matches(numerals, INTEGER), min_count=0).as_py():
        try:
            return cleaned.cast(pa.int64())
        except pa.ArrowInvalid:
            pass  # past 64 bits: such numbers stay text, digit for digit
    return cleaned


def sql_type(column: pa.Array) -> str | None:
    """For a text column of decimals, the type that lets SQL compare and add them as numbers."""
    distinct = pc.unique(column).drop_null() if is_text(column) else None
    decimal = r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,20})?([eE][-+][0-9]{1,2})?$"
    if distinct is None or not pc.all(matches(distinct, decimal)).as_py():
        return None
    places = len(distinct[0].as_py().partition(".")[2])
    is_uniform = pc.all(matches(distinct, rf"\.[0-9]{{{places}}}$")).as_py()
    return f"DECIMAL(38, {places})" if is_uniform else "DOUBLE"


def scaled(column: pa.Array, scale: int, name: str, place: Callable[[int], str]) -> pa.Array:
    """Decimals as exact multiples of 1 / scale."""
    from decimal import Context, Decimal

    texts = _as_numerals(column.cast(pa.string())).dictionary_encode()
    well_formed = matches(texts.dictionary, DECIMAL).to_pylist()
    numbers = []
    for position, text in enumerate(texts.dictionary.to_pylist()):
        exact = Context(prec=len(text) + 20, traps=[])
        number = exact.multiply(Decimal(text, exact), scale)
        if not well_formed[position]:
            fault = "is not a number. Write it with a decimal point and no other marks"
        elif not number.is_finite() or abs(number) >= 2**63:
            fault = f"does not fit 64 bits at scale {scale}. Use a smaller `scale`"
        elif number != number.to_integral_value():
            fault = f"has more decimals than scale {scale} keeps. Use a larger `scale`"
        else:
            numbers.append(int(number))
            continue
        row = first_index(pc.equal(texts.indices, position)) or 0
        raise InputError(f'{place(row)}: "{text}" in column `{name}` {fault}.')
    return pa.array(numbers, pa.int64()).take(texts.indices)

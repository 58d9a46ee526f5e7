"""Answers small questions about an Arrow column: its kind, its blanks, where a pattern matches."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray

# Its functions are generated at import, so a type checker sees none of them.
pc: Any = pyarrow.compute

INTEGER = r"^(0|-?[1-9][0-9]*)$"
DECIMAL = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
RANGE_END = r"[-\x{2212}]?\p{Sc}?[.,]?\d(?:[\d.,]*\d)?(?:\s?[%\p{Sc}])?"
RANGE = rf"^\s*([<>≤≥]=?\s*{RANGE_END}|{RANGE_END}\s*(\+|(-|\x{{2013}}|to)\s*{RANGE_END}))\s*$"
"""A cell that `ranges: true` reads."""
_BLANKS = pa.array(["", "?"])
BLANK_WORDS = (
    *("NA", "N/A", "n/a", "#N/A", "<NA>", "NULL", "null", "(null)", "NaN", "nan", "NaT", "\\N"),
)
"""What programs write for a blank. Among text the case matters, since Nan and Null are names."""
NUMERIC_BLANKS = (
    *dict.fromkeys(map(str.lower, BLANK_WORDS)),
    *("n.a.", ".", *(f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz")),
)
"""Blanks among numbers, dates and booleans, in any case. Stata and SAS write `.` and `.a`."""
NUMERIC_BLANK = f"(?i:{'|'.join(map(re.escape, NUMERIC_BLANKS))})"
_NO_TEXT = pa.scalar(None, pa.string())


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return pa.types.is_string(column.type)


def has_several_values(kind: pa.DataType) -> bool:
    """True for lists, structs and tensors."""
    return pa.types.is_nested(getattr(kind, "storage_type", kind))


def first_index(mask: pa.Array) -> int | None:
    index = pc.index(mask, True).as_py()
    return None if index < 0 else index


def first_rows(coded: pa.DictionaryArray) -> NDArray[np.int64]:
    """Returns in order the first row with each entry of the dictionary, and with a null."""
    entries = len(coded.dictionary)
    codes = coded.indices.cast(pa.int32()).fill_null(entries).to_numpy()
    firsts = np.full(entries + 1, len(codes))
    np.minimum.at(firsts, codes, np.arange(len(codes)))
    return np.sort(firsts[firsts < len(codes)])


def rows_where(mask: pa.Array | pa.ChunkedArray) -> list[int]:
    return pc.indices_nonzero(mask).to_pylist() if len(mask) else []


def matches(column: pa.Array | pa.ChunkedArray, pattern: str) -> pa.Array:
    return pc.match_substring_regex(column, pattern)


def all_match(column: pa.Array | pa.ChunkedArray, pattern: str) -> bool:
    """Of the cells that are not null. Most columns fail early, so the first few go first."""
    parts = [column[:64], column[64:]] if len(column) > 64 else [column]
    return all(pc.all(matches(part, pattern), min_count=0).as_py() for part in parts)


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


def as_numerals(texts: pa.Array) -> pa.Array:
    trimmed = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(pc.utf8_lower(trimmed), pa.array(NUMERIC_BLANKS)), _NO_TEXT, trimmed)

"""Keeps a spreadsheet that opens a CSV file from running a cell as a formula."""

import re

import pyarrow as pa

from .cells import first_index, is_text, matches, pc, plain
from .intake import shown

_FORMULA = r"^[\t\r]|^\s*[=@]|^\s*[-+]\s*\S"
_HARMLESS = r"^[-+][0-9.,]+([eE][-+]?[0-9]+)?$"


def escaped(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) and not re.match(_HARMLESS, text) else text


def escaped_column(column: pa.ChunkedArray) -> tuple[pa.Array | pa.ChunkedArray, str | None]:
    """Returns the column with a quote before each formula, and the first of those."""
    kind = getattr(column.type, "value_type", column.type)
    if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
        return column, None
    if pa.types.is_dictionary(column.type) and kind == pa.string():
        words = (chunk.dictionary for chunk in column.chunks)
        if all(first_index(_is_formula(distinct)) is None for distinct in words):
            return column, None
    try:
        texts = column if is_text(column) else plain(column).cast(pa.string())
    except pa.ArrowException:
        return column, None  # and it cannot be written either
    distinct = pc.unique(texts)
    risky = _is_formula(distinct)
    if (first := first_index(risky)) is None:
        return column, None
    marked = pc.binary_join_element_wise("'", texts, "")
    safe = pc.if_else(pc.is_in(texts, distinct.filter(risky)), marked, texts)
    return safe, distinct[first].as_py()


def _is_formula(texts: pa.Array) -> pa.Array:
    return pc.and_not(matches(texts, _FORMULA), matches(texts, _HARMLESS))


def warning_of(formula: str) -> str:
    return (
        f"a spreadsheet would run text such as {shown(formula)} as a formula, so it gets a ' "
        "in front. To write it as it is, export .xlsx or .parquet, or set `escape_formulas: false`."
    )

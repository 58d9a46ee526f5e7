"""Keeps a spreadsheet that opens a CSV file from running a cell as a formula."""

import re
from collections.abc import Callable

import pyarrow as pa

from .cells import first_index, is_text, matches, pc, plain
from .intake import shown

_FORMULA = r"^[\t\r]|^\s*[=@]|^\s*[-+]\s*\S"
_HARMLESS = r"^[-+][0-9.,]+([eE][-+]?[0-9]+)?$"


def escaped(text: str) -> str:
    return f"'{text}" if re.match(_FORMULA, text) and not re.match(_HARMLESS, text) else text


def without_formulas(table: pa.Table, warn: Callable[[str], None]) -> pa.Table:
    names, columns = table.column_names, table.columns
    examples = [name for name in names if escaped(name) != name]
    for position, column in enumerate(columns):
        kind = getattr(column.type, "value_type", column.type)
        if pa.types.is_primitive(kind) or pa.types.is_decimal(kind):
            continue
        try:
            texts = column if is_text(column) else plain(column).cast(pa.string())
        except pa.ArrowException:
            continue  # and it cannot be written either
        distinct = pc.unique(texts)
        risky = pc.and_not(matches(distinct, _FORMULA), matches(distinct, _HARMLESS))
        if (first := first_index(risky)) is not None:
            examples.append(distinct[first].as_py())
            marked = pc.binary_join_element_wise("'", texts, "")
            columns[position] = pc.if_else(pc.is_in(texts, distinct.filter(risky)), marked, texts)
    if not examples:
        return table
    warn(
        f"a spreadsheet would run text such as {shown(examples[0])} as a formula, so it gets a ' "
        "in front. To write it as it is, export .xlsx or .parquet, or set `escape_formulas: false`."
    )
    return pa.table(columns, list(map(escaped, names)))

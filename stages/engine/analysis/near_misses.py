"""Warns where a rule was probably meant to match a text column's cells, and does not."""

import re
from collections.abc import Collection, Iterator

from ...tables import cells
from ..core.names import MISSING, OTHER, Constant, quoted
from .columns import Column
from .value_flow import Origin, is_number

_BOOLEAN_OTHERWISE = "^(True|TRUE|False|FALSE)$"


def near_misses(column: Column, others: Collection[Origin]) -> Iterator[str]:
    """`others` is all that one test in a rule can hold the column against."""
    texts = sorted(o.value for o in others if isinstance(o, Constant) and isinstance(o.value, str))
    if {"true", "false"} & set(texts) and (
        column.holds_only("(?i)^(yes|no|y|n|t|f)$") or column.ends in ((0, 0), (0, 1), (1, 1))
    ):
        yield (
            f'`{column.name}` holds {column.distinct[0].as_py()!r}, which never equals "true" or '
            '"false". Give the column `type: boolean`.'
        )
    if column.description.key and others == {MISSING}:
        yield (
            f"`{column.name}` is never `missing`: in a table with a key, a blank is unknown. "
            "To find such rows, ask for a value that is possible (&m) and not known (not &k)."
        )
    if not column.holds_text:
        return
    dates = [text for text in texts if re.fullmatch(r"\d\d?[-./]\d\d?[-./]\d{4}", text)]
    if dates and column.holds_only(r"^\d{4}-\d\d-\d\d"):
        yield (
            f"`{column.name}` holds dates as in {quoted(column.distinct[0].as_py())}, which never "
            f"equal {quoted(dates[0])}. Write the year first."
        )
    if others and all(map(is_number, others)):
        yield (
            f"`{column.name}` holds text ({column.first_text()}), and so never equals the numbers "
            "that this rule matches it against."
        )
    for other in others:
        if isinstance(other, Column) and column.bare and other.holds_text and not other.bare:
            yield (
                f"`{column.name}` holds constants, which never equal the text in {other}"
                f". Give both columns `type: symbol`, or neither."
            )
        if isinstance(other, Column) and column.holds_booleans and other.has(_BOOLEAN_OTHERWISE):
            yield (
                f'`{column.name}` is read as "true" and "false", which `{other.name}` of '
                f"{other.description.source} spells otherwise. Give both columns `type: text`."
            )
    constants = [other for other in others if isinstance(other, Constant)]
    named = [name for name in constants if isinstance(name.value, str)]
    alike = {str(name.value) for name in named if name.bare == column.bare}
    for text in sorted(alike):
        for cell in sorted(column.look_alikes(text) - alike):
            yield (
                f"`{column.name}` holds {_spelt(cell, column.bare)}, which does not equal this "
                f"rule's {_spelt(text, column.bare)}. If they mean the same, mend the cells."
            )
    unlike = {str(name.value) for name in named if name.bare != column.bare}
    for name in sorted(unlike - (set() if column.bare else {MISSING.value, OTHER})):
        words = "[^a-z0-9]*".join(re.findall("[a-z0-9]+", name.lower()))
        row = cells.first_index(cells.matches(column.texts, f"(?i)^{words}$"))
        if row is not None or len(unlike) == len(others):
            meant = name if row is None else column.texts[row].as_py()
            yield (
                f"{quoted(name)} never equals a cell of `{column.name}`, which has `type: symbol`. "
                f"Did you mean `{meant}`, without quotes?"
                if column.bare
                else f"`{name}` never equals a cell of `{column.name}`, which holds text. "
                f"Did you mean {quoted(meant)}, in quotes?"
            )


def _spelt(text: str, bare: bool) -> str:
    return f"`{text}`" if bare else quoted(text)

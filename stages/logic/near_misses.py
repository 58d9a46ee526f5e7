"""Warns where a rule was probably meant to match a text column's cells, and does not."""

import re
from collections.abc import Collection, Iterator

from ..tables import cells
from .clauses import MISSING, Constant
from .columns import Column
from .names import OTHER, quoted
from .value_flow import Origin, is_number


def near_misses(column: Column, others: Collection[Origin]) -> Iterator[str]:
    """`others` is all that one test in a rule can hold the column against."""
    if not others or not (len(column.texts) or column.is_open):
        return
    if column.is_text and all(map(is_number, others)):
        yield (
            f"`{column.name}` holds text ({column.first_text()}), and so never equals the numbers "
            "that this rule matches it against."
        )
    constants = [other for other in others if isinstance(other, Constant)]
    strings = {c.value for c in constants if isinstance(c.value, str) and not c.bare}
    for text in sorted(strings):
        for cell in sorted(column.look_alikes(text) - strings):
            yield (
                f"`{column.name}` holds {quoted(cell)}, which does not equal this rule's "
                f"{quoted(text)}. If they mean the same, mend the cells."
            )
    bare = {str(constant.value) for constant in constants if constant.bare}
    for name in sorted(bare - {MISSING.value, OTHER}):
        words = "[^a-z0-9]*".join(re.findall("[a-z0-9]+", name.lower()))
        row = cells.first_index(cells.matches(column.texts, f"(?i)^{words}$"))
        if row is not None or len(bare) == len(others):
            meant = name if row is None else column.texts[row].as_py()
            yield (
                f"`{name}` never equals a cell of `{column.name}`, which holds text. "
                f"Did you mean {quoted(meant)}, in quotes?"
            )

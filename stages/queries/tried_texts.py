"""Lists texts for open blanks that a LIKE reads and that are also compared with each other.

All that matters of such a blank is which patterns it matches, and which named texts and other
blanks it equals. So it is enough to have the named texts, and for each way of matching the patterns
as many others as there are blanks.
"""

from collections.abc import Collection, Sequence

from ..engine.analysis.open_texts import MOST_COMPARED
from .patterns import Test, witnesses
from .table_columns import TableColumn
from .text_flow import Origin, TextFlow, is_open, orders, texts_of


def linked_to(start: Collection[Origin], flow: TextFlow) -> set[Origin] | None:
    """Returns these, and all that a chain of equations leads to from their open blanks.

    Returns None if one of those is ordered, or meets a text that is computed.
    """
    found, waiting = set(start), list(start)
    while waiting:
        if isinstance(column := waiting.pop(), TableColumn) and is_open(column):
            for node, others in flow.meetings(column):
                if orders(node):
                    return None
                waiting += others - found
                found |= others
    return None if None in found else found


def texts_to_try(linked: set[Origin], tests: Sequence[Test]) -> list[str] | None:
    """Returns None if they would be too many."""
    columns = (own for own in linked if isinstance(own, TableColumn) and is_open(own))
    if (blanks := sum(column.seen.blank_count for column in columns)) > MOST_COMPARED:
        return None
    texts = set(texts_of(linked).to_pylist())
    for _ in range(blanks):
        if (more := witnesses(tests, texts, are_new=True)) is None:
            return None
        texts.update(more.values())
    return sorted(texts)

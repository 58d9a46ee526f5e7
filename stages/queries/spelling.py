"""Writes values and rows as SQL does, for messages."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction

from ..engine.core.numbers import decimal_text
from .results import PublishedView


def value_text(value: object) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    if isinstance(value, int | float | Decimal | Fraction):
        return decimal_text(value) if isinstance(value, Fraction) else str(value)
    return "'" + str(value).replace("'", "''") + "'"


def row_text(view: str, values: Iterable[object]) -> str:
    """`kenflow explain` takes a row in this form."""
    return f"{view}({', '.join(map(value_text, values))})"


def arguments_as_row(view: PublishedView, arguments: Sequence[str | None]) -> str:
    """Writes the row that an atom of the view's predicate stands for. Its text has no quotes."""
    texts = []
    for field, slot in zip(view.fields, view.slots, strict=True):
        cell = (
            None if slot.flag is not None and arguments[slot.flag] == "1" else arguments[slot.value]
        )
        is_bare = cell is not None and field.type.kind in ("integer", "decimal", "boolean")
        texts.append(cell if is_bare else value_text(cell))
    return f"{view.name}({', '.join(texts)})"

"""Writes values and rows as SQL does, for messages."""

from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

from ..engine.core.numbers import decimal_text


def value_text(value: object) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    if isinstance(value, int | float | Decimal | Fraction):
        return decimal_text(value) if isinstance(value, Fraction) else str(value)
    return "'" + str(value).replace("'", "''") + "'"


def row_text(view: str, values: Iterable[object]) -> str:
    """`kenflow explain` takes a row in this form."""
    return f"{view}({', '.join(map(value_text, values))})"

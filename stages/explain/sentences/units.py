"""Finds the currency or the percent sign of a value, and writes numbers with it."""

import pyarrow as pa

from ...tables.cells import pc
from .expressions import SUM, Blank, Cell, Counted, Named, OfGroup, Opaque, Operation, Value

_UNGROUPED = r"^(\D*\d+)(\d{3})"


def unit_of(value: Value, scale: int = 1) -> str:
    """Returns the sign that its cells were written with, once it is divided by `scale`, or ""."""
    if isinstance(value, Cell | Blank):
        column = value.column
        is_in_scale = column and (column.scale or 1) == scale
        return column.description.units.get(column.name, "") if column and is_in_scale else ""
    if isinstance(value, Named | Counted):
        return unit_of(value.value if isinstance(value, Named) else value.weight, scale)
    if not isinstance(value, Operation):
        return value.unit if isinstance(value, OfGroup | Opaque) else ""
    units = [unit_of(operand, scale) for operand in value.operands]
    if value.sign in ("+", "-", SUM, "|", "@min", "@max"):
        found = set(filter(None, units))
        return found.pop() if len(found) == 1 else ""
    # A share of an amount is an amount, but a multiple of a share is a plain number.
    money = [at for at, unit in enumerate(units) if unit not in ("", "%")]
    keeps_it = len(money) == 1 if value.sign == "*" else money == [0] and value.sign in ("/", "/.")
    return units[money[0]] if keeps_it else ""


def with_unit(numerals: pa.Array, unit: str) -> pa.Array:
    """Writes -1234.5 as -£1,234.50. A percentage has been multiplied by 100 already."""
    if unit == "%":
        return pc.binary_join_element_wise(numerals, unit, "")
    coded = numerals.dictionary_encode()
    texts = pc.replace_substring_regex(coded.dictionary, r"\.(\d)$", r".\10")
    # Many who count in euros would take a comma for the decimal mark.
    while unit != "€" and pc.any(pc.match_substring_regex(texts, _UNGROUPED)).as_py():
        texts = pc.replace_substring_regex(texts, _UNGROUPED, r"\1,\2")
    return pc.replace_substring_regex(texts, r"^(\D*)(.*)$", rf"\1{unit}\2").take(coded.indices)

"""Takes the signs off amounts of money and percentages, so that they can be read as numbers."""

from typing import NamedTuple

import pyarrow as pa

from .cells import NUMERIC_BLANK, all_match, first_index, matches, pc

_GAP = r"[\s\x{a0}\x{202f}]*"
_UNIT = r"[%\p{Sc}]"
_DIGITS = r"[.,]?\d[\d.,'\s\x{a0}\x{202f}\x{2009}\x{2019}]*"
_SIGN = r"[-+\x{2212}]?"
_UNSIGNED = rf"(\p{{Sc}}{_GAP}{_DIGITS}|{_DIGITS}{_UNIT})"
# Accountants put a negative amount in brackets.
AMOUNT = (
    rf"^\s*({_SIGN}({_UNSIGNED}|{_DIGITS})|\p{{Sc}}{_GAP}{_SIGN}{_DIGITS}|\({_UNSIGNED}\)"
    rf"|{NUMERIC_BLANK})\s*$"
)


class Amounts(NamedTuple):
    """A column's cells without their unit."""

    texts: pa.Array
    unit: str
    """A currency sign, or `%`."""
    odd: int | None
    """A cell with another unit, or a number other than 0 with none among percentages."""


def without_unit(texts: pa.Array) -> Amounts | None:
    """Returns None unless some cell has a unit, and all are amounts or numbers."""
    if not all_match(texts, AMOUNT) or (first := first_index(matches(texts, _UNIT))) is None:
        return None
    unit = pc.extract_regex(texts[first], f"(?P<unit>{_UNIT})")["unit"].as_py()
    lacks_it = pc.invert(pc.match_substring(texts, unit))
    odd = first_index(pc.and_(lacks_it, matches(texts, "[1-9]" if unit == "%" else _UNIT)))
    bare = pc.replace_substring_regex(texts, rf"{_GAP}{_UNIT}{_GAP}|\)", "")
    return Amounts(pc.replace_substring(bare, "(", "-"), unit, odd)

"""Reads numbers as people write them, and gives numerals: one point, no other mark, no unit."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, NoReturn

import numpy as np
import pyarrow as pa

from ...schemas.errors import InputError
from .amounts import AMOUNT, without_unit
from .cells import (
    INTEGER,
    NUMERIC_BLANK,
    RANGE,
    all_match,
    as_numerals,
    first_index,
    matches,
    pc,
)
from .intake import setting
from .missing import ANY_NUMERAL
from .text_column import TextColumn

DecimalMark = Literal[".", ","] | None
"""What a file's numbers have before their decimals, or None if that cannot be told."""

_GAP = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"
_OF_A_NUMBER = rf"^\s*([-+{_MINUS}]?[.,]?\d[\d.,{_GAP}]*([eE][-+]?\d+)?|{NUMERIC_BLANK})\s*$"
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_OTHER_MARK = {".": ",", ",": "."}
_NO_NUMBER = "is not a number like the others. Write it as 1234.5, or list it under `missing:`."
# Where these are the money, a comma stands between thousands.
_WITH_DECIMAL_POINTS = "£$¥₹₩"


class Marks(NamedTuple):
    """What stands before decimals, by a setting and by the rest of the file."""

    declared: DecimalMark
    customary: DecimalMark


class Numerals(NamedTuple):
    texts: pa.Array
    unit: str | None = None
    """The currency sign that the cells had, or `%`."""


def _grammar(mark: str) -> str:
    other = _OTHER_MARK[mark]
    grouped = rf"[1-9]\d{{0,2}}(([{other}]\d{{3}})+|([{_GAP}]\d{{3}})+)"
    lakhs = r"|[1-9]\d?(,\d\d)+,\d{3}" if mark == "." else ""
    return rf"^[-+]?((\d+|{grouped}{lakhs})([{mark}]\d+)?|\.\d+|\d+\.)([eE][-+]?\d+)?$"


def customary_mark(rows: Sequence[Sequence[str]], separator: str) -> DecimalMark:
    """What some rows of a file say about a cell such as `1.234` in another column."""
    seen = set()
    for mark in ".,":
        fits = re.compile(_grammar(mark)).fullmatch
        for column in zip(*(row for row in rows if len(row) == len(rows[0])), strict=True):
            marked = [cell for cell in column if mark in cell]
            if all(map(fits, marked)) and not all(re.match(_EITHER_WAY, cell) for cell in marked):
                seen.add(mark)
    if separator == ";":
        return "." if seen == {"."} else "," if seen == {","} else None
    return None if seen == {","} else "."


def plain_integers(column: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """The quick way, for a column whose cells are all written as clingo would write them."""
    if column.null_count == len(column) or not all_match(column[:16], INTEGER):
        return None
    try:
        integers = column.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    # Arrow also takes 007, -0 and 0x1F.
    for chunk in column.chunks:
        if chunk.null_count < len(chunk):
            _, offsets, content = chunk.buffers()
            ends = np.frombuffer(offsets, np.int32)[chunk.offset : chunk.offset + len(chunk) + 1]
            digits = np.frombuffer(content, np.uint8)
            long = ends[:-1][np.diff(ends) > 1]
            first = digits.take(long)
            if (first == ord("0")).any() or (digits[long[first == ord("-")] + 1] == ord("0")).any():
                return None
    return integers


def numerals_if_all(column: TextColumn, texts: pa.Array, marks: Marks) -> Numerals | None:
    """For a column that no setting calls numbers. Returns None if a cell is no number."""
    if all_match(texts, _OF_A_NUMBER):
        numerals = _without_marks(column, as_numerals(texts), *marks)
        return (
            _recorded(column, texts, Numerals(numerals))
            if all_match(numerals, ANY_NUMERAL)
            else None
        )
    amounts = without_unit(texts)
    if amounts is None or amounts.odd is not None:
        return None
    try:
        return numerals_of(column, texts, marks)
    except InputError as error:
        column.warnings.append(f"{error} Until then the column is text.")
        return None


def numerals_of(column: TextColumn, texts: pa.Array, marks: Marks) -> Numerals:
    """For a column that must hold numbers. Raises an error at a cell that is none."""
    bare, unit = texts, None
    if not all_match(texts, _OF_A_NUMBER):
        if (amounts := without_unit(texts)) is None:
            _refuse_stranger(column, texts)
        bare, unit, odd = amounts
        if odd is not None:
            raise InputError(
                f"{column.cell(odd)} lacks the {unit} that other cells have. "
                "Write the whole column in one unit."
            )
    has_points = unit is not None and unit in _WITH_DECIMAL_POINTS and marks.customary == "."
    if unit == "€" and marks.customary == ".":
        marks = marks._replace(customary=None)  # 1.234 € is mostly over a thousand
    numerals = _without_marks(column, as_numerals(bare), *marks, has_points or unit == "£")
    column.refuse_any(pc.invert(matches(numerals, ANY_NUMERAL)), _NO_NUMBER)
    if unit == "%":
        numerals = pc.binary_join_element_wise(numerals, "e-2", "")
    return _recorded(column, texts, Numerals(numerals, unit))


def _refuse_stranger(column: TextColumn, texts: pa.Array) -> NoReturn:
    patterns = (f"{_OF_A_NUMBER}|{AMOUNT}", AMOUNT)
    strangers = (first_index(pc.invert(matches(texts, pattern))) for pattern in patterns)
    position = next((found for found in strangers if found is not None), 0)
    is_range = matches(texts[position], RANGE).as_py()
    cure = f"is a range. To take it as a blank that lies in it, {setting('`ranges: true`')}."
    raise InputError(f"{column.cell(position)} {cure if is_range else _NO_NUMBER}")


def _recorded(column: TextColumn, texts: pa.Array, numerals: Numerals) -> Numerals:
    filled = pc.if_else(numerals.texts.is_valid(), texts, None)
    column.decide("missing", "blank", texts, filled)
    if unit := numerals.unit:
        marked = pc.if_else(pc.match_substring(texts, unit), texts, None)
        column.decide("percent" if unit == "%" else "currency", unit, marked, numerals.texts)
    return numerals


def _without_marks(
    column: TextColumn,
    numerals: pa.Array,
    declared: DecimalMark,
    customary: DecimalMark,
    has_points: bool = False,
) -> pa.Array:
    """With a decimal point, and nothing between the thousands. Unchanged if they fit no one way."""
    if (declared or customary) == "." and all_match(numerals, ANY_NUMERAL):
        return numerals
    signed = pc.replace_substring(numerals, _MINUS, "-")
    marks = [mark for mark in declared or ".," if all_match(signed, _grammar(mark))]
    if declared and not marks and all_match(signed, _grammar(_OTHER_MARK[declared])):
        column.refuse_any(
            pc.invert(matches(signed, _grammar(declared))),
            f'does not fit `decimal: "{declared}"`. Give the column its own `decimal` or `type`.',
        )
    if len(marks) == 2 and has_points:
        marks = ["."]
    elif len(marks) == 2:
        for mark in ".,":
            either = pc.and_(matches(signed, _EITHER_WAY), pc.match_substring(signed, mark))
            if customary not in (mark, ","):
                column.refuse_any(
                    either,
                    "could have a decimal mark or a thousands mark. Write it without, or "
                    + setting('`decimal: "."` or `decimal: ","`, for the mark before decimals,'),
                )
        marks = [customary or "."]
    # 192.168.100.200 is a number only where decimal commas are to be expected.
    is_foreign = marks == [","] and not declared and customary == "."
    if not marks or (is_foreign and not pc.any(pc.match_substring(signed, ",")).as_py()):
        return numerals
    (mark,) = marks
    bare = pc.replace_substring_regex(signed, f"[{_OTHER_MARK[mark]}{_GAP}]", "")
    bare = pc.replace_substring(bare, ",", ".")
    column.decide("decimal", mark, numerals, bare, declared is not None)
    return bare

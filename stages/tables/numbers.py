"""Reads numbers as people write them. A conversion that could lose something is never made."""

import re
from collections.abc import Sequence
from decimal import Context, Decimal
from typing import Literal

import numpy as np
import pyarrow as pa

from ...schemas.errors import InputError
from .cells import (
    DECIMAL,
    INTEGER,
    NUMERIC_BLANKS,
    all_match,
    as_numerals,
    first_index,
    matches,
    pc,
)
from .intake import setting
from .text_column import TextColumn

DecimalMark = Literal[".", ","] | None
"""What a file's numbers have before their decimals, or None if that cannot be told."""

_GAP = " \u00a0\u202f\u2009'\u2019"
_MINUS = "\u2212"
_OF_A_NUMBER = (
    rf"^\s*([-+{_MINUS}]?[.,]?\d[\d.,{_GAP}]*([eE][-+]?\d+)?|(?i:{'|'.join(NUMERIC_BLANKS)}))\s*$"
)
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_OTHER_MARK = {".": ",", ",": "."}
# A spreadsheet shows a long id like this, and saves only what it shows.
_ROUNDED = r"^\d\.\d{1,5}E\+(1[1-9]|[2-9]\d)$"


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


def as_numbers(
    column: TextColumn, texts: pa.Array, declared: DecimalMark, customary: DecimalMark
) -> pa.Array | None:
    """Integers if every cell is whole, or else decimals as text. None if one is no number."""
    if not all_match(texts, _OF_A_NUMBER):
        return None
    numerals = _without_marks(column, as_numerals(texts), declared, customary)
    if not all_match(numerals, DECIMAL):
        return None
    whole = _whole(column, numerals)
    column.decide("missing", "blank", texts, pc.if_else(numerals.is_valid(), texts, numerals))
    return numerals if whole is None else whole


def _without_marks(
    column: TextColumn, numerals: pa.Array, declared: DecimalMark, customary: DecimalMark
) -> pa.Array:
    """With a decimal point, and nothing between the thousands. Unchanged if they fit no one way."""
    if (declared or customary) == "." and all_match(numerals, DECIMAL):
        return numerals
    signed = pc.replace_substring(numerals, _MINUS, "-")
    marks = [mark for mark in declared or ".," if all_match(signed, _grammar(mark))]
    if declared and not marks and all_match(signed, _grammar(_OTHER_MARK[declared])):
        column.refuse_any(
            pc.invert(matches(signed, _grammar(declared))),
            f'does not fit `decimal: "{declared}"`. Give the column its own `decimal` or `type`.',
        )
    if len(marks) == 2:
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


def _whole(column: TextColumn, numerals: pa.Array) -> pa.Array | None:
    digits = numerals
    if not all_match(numerals, INTEGER):
        # 12E3 may be a code, so an exponent counts only as a program would write it.
        exponent = r"-?\d(\.\d{1,20}[eE][-+]?|[eE][-+])\d{1,2}"
        if not all_match(numerals, rf"^((0|-?[1-9]\d*)(\.0+)?|-0\.0+|{exponent})$"):
            return None
        if (position := first_index(matches(numerals, _ROUNDED))) is not None:
            column.warnings.append(
                f"{column.cell(position)} may be a longer number that a spreadsheet rounded, so "
                "the column stays text. Save it with all its digits."
            )
            return None
        if pc.any(matches(numerals, "[eE]")).as_py():
            exact = [text and Decimal(text) for text in numerals.to_pylist()]
            if any(number and number != int(number) for number in exact):
                return None
            digits = pa.array([None if n is None else str(int(n)) for n in exact], pa.string())
        else:
            digits = pc.replace_substring_regex(numerals, r"\.0+$", "")
    try:
        integers = digits.cast(pa.int64())
    except pa.ArrowInvalid:
        return None  # past 64 bits: such numbers stay text, digit for digit
    if digits is not numerals:
        column.decide("whole numbers", "integers", numerals, integers)
    return integers


def scaled(
    column: TextColumn, texts: pa.Array, scale: int, declared: DecimalMark, customary: DecimalMark
) -> pa.Array:
    """Decimals as exact multiples of 1 / scale."""
    cure = "is not a number like the others. Write it as 1234.5, or list it under `missing:`."
    column.refuse_any(pc.invert(matches(texts, _OF_A_NUMBER)), cure)
    numerals = _without_marks(column, as_numerals(texts), declared, customary)
    column.refuse_any(pc.invert(matches(numerals, DECIMAL)), cure)
    places = len(str(scale)) - 1
    if places < 18 and all_match(numerals, rf"^-?\d{{1,{18 - places}}}(\.\d{{0,{places}}})?$"):
        return numerals.cast(pa.decimal128(38, places)).view(pa.decimal128(38, 0)).cast(pa.int64())
    numbers = []
    for position, text in enumerate(numerals.to_pylist()):
        exact = Context(prec=len(text or "") + 20, traps=[])
        number = exact.multiply(Decimal(text or 0, exact), scale)
        if not number.is_finite() or number.copy_abs() >= 2**63:
            fault = f"does not fit 64 bits at scale {scale}. Use a smaller `scale`"
        elif number != number.to_integral_value():
            fault = f"has more decimals than scale {scale} keeps. Use a larger `scale`"
        else:
            numbers.append(None if text is None else int(number))
            continue
        raise InputError(f"{column.cell(position)} {fault}.")
    return pa.array(numbers, pa.int64())


def sql_type(numerals: pa.Array) -> str | None:
    """For decimals as text, the type that lets SQL compare and add them as numbers."""
    if numerals.null_count == len(numerals):
        return None
    if not all_match(numerals, r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,20})?([eE][-+][0-9]{1,2})?$"):
        return None
    places = len(numerals.drop_null()[0].as_py().partition(".")[2])
    return f"DECIMAL(38, {places})" if all_match(numerals, rf"\.[0-9]{{{places}}}$") else "DOUBLE"

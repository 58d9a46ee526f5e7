"""Stores a column of numerals as integers or as decimals. No digit is ever lost."""

from decimal import Context, Decimal

import pyarrow as pa

from ...schemas.errors import InputError
from .cells import INTEGER, all_match, matches, pc
from .intake import setting
from .spelling import are_whole, decimal_texts
from .text_column import TextColumn

# 007 and 12E3 may be codes, so zeros and exponents count only as a program would write them.
_EXPONENT = r"-?\d(\.\d{1,25}[eE][-+]?|[eE][-+])\d{1,3}"
_NO_CODE = rf"^([-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)|{_EXPONENT})$"
# A spreadsheet shows a long id like this, and saves only what it shows.
_ROUNDED = r"^\d\.\d{1,5}E\+(1[1-9]|[2-9]\d)$"
# As in +49.30123456, which registrars and address books write.
_TELEPHONE = r"^\+[1-9]\d{0,2}\.[1-9]\d{6,13}$"
_MOST_DIGITS = 38
_FEW_PLACES = 6
"""SQL adds up the places in a product, so a column with more, and uneven ones, is floats."""


def inferred(
    column: TextColumn, numerals: pa.Array, is_key: bool, may_be_codes: bool
) -> pa.Array | None:
    """Returns integers or decimals, by how the cells are spelt. None if they stay text."""
    if all_match(numerals, INTEGER):
        return _integers(numerals)
    # Codes such as 12E3 do not stand beside decimals.
    has_point = pc.any(matches(numerals, r"^[-+]?\d*\.\d+$")).as_py()
    no_code = rf"{_NO_CODE}|^-?\d[eE]\d\d?$" if has_point else _NO_CODE
    if not all_match(numerals, no_code) or not pc.any(matches(numerals, r"\.\d|[eE]")).as_py():
        return None
    if may_be_codes and all_match(numerals, _TELEPHONE):
        return None
    texts = decimal_texts(numerals)
    if are_whole(texts):
        column.refuse_any(
            matches(numerals, _ROUNDED),
            "may be an id that a spreadsheet rounded, and so made equal to others. Save it with "
            f"all its digits. If it is an amount, {setting('`type: integer` for the column')}; "
            "`type: text` keeps it as it is written.",
        )
        if is_key or not pc.any(matches(numerals, r"\.\d*$")).as_py():
            if (integers := _integers(texts)) is not None:
                column.decide("whole numbers", "integers", numerals, integers)
            return integers
    if is_key or (may_be_codes and _has_codes(column, numerals, texts)):
        return None
    return _decimals(numerals, texts, is_declared=False)


def _integers(digits: pa.Array) -> pa.Array | None:
    try:
        return digits.cast(pa.int64())
    except pa.ArrowInvalid:
        return None  # past 64 bits: such numbers stay text, digit for digit


def _has_codes(column: TextColumn, numerals: pa.Array, texts: pa.Array) -> bool:
    """Says whether it has both 3.1 and 3.10, as sections and versions do, and amounts do not."""
    is_padded = matches(numerals, r"^\d+\.\d*[1-9]0+$")
    if not pc.any(is_padded).as_py() or not all_match(numerals, r"^[\d.]+$"):
        return False
    has_twin = pc.and_(is_padded, pc.is_in(texts, numerals))
    column.decide("codes", "text", numerals, pc.if_else(has_twin, texts, numerals))
    return bool(pc.any(has_twin).as_py())


def decimals(numerals: pa.Array, is_declared: bool) -> pa.Array:
    return _decimals(numerals, decimal_texts(numerals), is_declared)


def _decimals(numerals: pa.Array, texts: pa.Array, is_declared: bool) -> pa.Array:
    """Returns Arrow's decimals, or floats that give the same `texts` back, or those texts."""
    written = pc.if_else(pc.match_substring(pc.ascii_lower(numerals), "e"), texts, numerals)
    lengths, points = pc.binary_length(written), pc.find_substring(written, ".")
    wholes = pc.if_else(pc.less(points, 0), lengths, points)
    after_point = pc.min_max(pc.subtract(pc.subtract(lengths, wholes), 1)).as_py()
    # With no place at all, a decimal passes for one of SQL's wide integers.
    places = max(after_point["max"] or 0, 1)
    fits = (pc.max(wholes).as_py() or 0) + places <= _MOST_DIGITS
    if not (fits and (is_declared or places <= _FEW_PLACES or after_point["min"] == places)):
        floats = texts.cast(pa.float64())
        if not pc.any(pc.is_inf(floats)).as_py() and decimal_texts(floats).equals(texts):
            return floats
    return texts.cast(pa.decimal128(_MOST_DIGITS, places)) if fits else texts


def scaled(column: TextColumn, numerals: pa.Array, scale: int | None) -> pa.Array:
    """Returns exact multiples of 1 / scale as integers. None stands for `type: integer`."""
    places = len(str(scale or 1)) - 1
    if places < 18 and all_match(numerals, rf"^-?\d{{1,{18 - places}}}(\.\d{{0,{places}}})?$"):
        return numerals.cast(pa.decimal128(38, places)).view(pa.decimal128(38, 0)).cast(pa.int64())
    if scale is None and all_match(numerals, r"^-?\d{1,18}(\.0*)?$"):
        return decimal_texts(numerals).cast(pa.int64())
    numbers = []
    for position, text in enumerate(numerals.to_pylist()):
        exact = Context(prec=len(text or "") + 20, traps=[])
        number = exact.multiply(Decimal(text or 0, exact), scale or 1)
        if not number.is_finite() or number.copy_abs() >= 2**63:
            fault = f"does not fit 64 bits at scale {scale}" if scale else "does not fit 64 bits"
        elif number != number.to_integral_value():
            fault = f"has more decimals than scale {scale} keeps" if scale else "is no integer"
        else:
            numbers.append(None if text is None else int(number))
            continue
        raise InputError(
            f"{column.cell(position)} {fault}. Mend it, or give the column `type: decimal` in "
            f"place of `{'scale' if scale else 'type: integer'}`."
        )
    return pa.array(numbers, pa.int64())


def sql_type(numerals: pa.Array) -> str | None:
    """For a key of decimals, which stays text, the type that lets SQL compare it with numbers."""
    if numerals.null_count == len(numerals):
        return None
    if not all_match(numerals, r"^-?(0|[1-9][0-9]{0,14})(\.[0-9]{1,20})?([eE][-+][0-9]{1,2})?$"):
        return None
    places = len(numerals.drop_null()[0].as_py().partition(".")[2])
    return f"DECIMAL(38, {places})" if all_match(numerals, rf"\.[0-9]{{{places}}}$") else "DOUBLE"

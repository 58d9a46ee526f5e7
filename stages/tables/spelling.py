"""Spells whole columns of decimals and moments as rules see them: each value in one way only."""

import numpy as np
import pyarrow as pa

from .cells import all_match, first_index, is_text, pc

_PARTS = r"^(?P<sign>-?)\+?(?P<whole>\d*)\.?(?P<part>\d*)(?:[eE]\+?(?P<power>-?\d+))?$"
_TIDY = r"^-?(0|[1-9]\d*)(\.\d+)?$"
# The days of the years 1 to 9999, counted from 1970-01-01.
_FIRST_DAY, _DAY_AFTER_LAST = -719_162, 2_932_897
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def decimal_texts(numbers: pa.Array) -> pa.Array:
    """Spells finite numbers, or numerals, with no exponent and no spare zero: 3.50 is "3.5".

    A float is taken as the shortest decimal that gives it back.
    """
    texts = numbers.cast(pa.string())
    if pa.types.is_integer(numbers.type):
        return texts
    if is_text(numbers):
        is_odd = pc.invert(pc.match_substring_regex(texts, _TIDY))
    else:
        is_odd = pc.match_substring(texts, "e" if pa.types.is_floating(numbers.type) else "E")
    if pc.any(is_odd).as_py():
        is_odd = is_odd.fill_null(False)
        texts = pc.replace_with_mask(texts, is_odd, _written_out(texts.filter(is_odd)))
    texts = _without_last_zeros(texts)
    return pc.if_else(pc.equal(texts, "-0"), "0", texts)


def _without_last_zeros(texts: pa.Array) -> pa.Array:
    trimmed = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    return pc.if_else(pc.match_substring(texts, "."), trimmed, texts)


def _written_out(numerals: pa.Array) -> pa.Array:
    """Moves each numeral's point by its exponent. Those whose point lands alike go together."""
    sign, whole, part, power = pc.extract_regex(numerals, _PARTS).flatten()
    power = pc.if_else(pc.equal(power, ""), "0", power).cast(pa.int64())
    digits = pc.binary_join_element_wise(whole, part, "")
    points = pc.add(power, pc.binary_length(whole)).to_numpy()
    order = np.argsort(points, kind="stable")
    distinct, starts = np.unique(points[order], return_index=True)
    groups = []
    for point, rows in zip(distinct.tolist(), np.split(order, starts[1:]), strict=True):
        # Zeros go in front and behind, until there is a digit on each side of the point.
        padded = pc.binary_join_element_wise("0" * max(1 - point, 0), digits.take(rows), "")
        place = max(point, 1)
        padded = pc.ascii_rpad(padded, place + 1, "0")
        groups.append(pc.binary_replace_slice(padded, place, place, "."))
    moved = pa.concat_arrays(groups).take(np.argsort(order))
    moved = pc.replace_substring_regex(moved, r"^0+(\d)", r"\1")
    return pc.binary_join_element_wise(sign, moved, "")


def is_moment(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def _ticks(moments: pa.Array) -> tuple[pa.Array, int]:
    """Returns the moments as integers, and how many of those make a day."""
    if pa.types.is_date32(moments.type):
        return moments.cast(pa.int32()), 1
    unit = "ms" if pa.types.is_date64(moments.type) else moments.type.unit
    return moments.cast(pa.int64()), 86_400 * _TICKS_A_SECOND[unit]


def first_beyond_the_calendar(moments: pa.Array) -> int | None:
    """Finds a moment before the year 1 or after 9999, such as a database's `infinity`."""
    ticks, a_day = _ticks(moments)
    low, high = max(_FIRST_DAY * a_day, -(2**63)), min(_DAY_AFTER_LAST * a_day, 2**63) - 1
    return first_index(pc.or_(pc.less(ticks, low), pc.greater(ticks, high)))


def has_nanoseconds(moments: pa.Array | pa.ChunkedArray) -> bool:
    if getattr(moments.type, "unit", None) != "ns":
        return False
    return bool((moments.cast(pa.int64()).fill_null(0).to_numpy() % 1000).any())


def moment_texts(moments: pa.Array) -> pa.Array:
    """Spells them as "2026-01-31" or "2026-01-31 08:30:00", in UTC, with no time for midnight."""
    if pa.types.is_date(moments.type):
        return moments.cast(pa.date32(), safe=False).cast(pa.string())
    in_utc = moments.cast(pa.timestamp(moments.type.unit))
    texts = _without_last_zeros(in_utc.cast(pa.string()))
    return pc.replace_substring_regex(texts, " 00:00:00$", "")


def are_whole(decimals: pa.Array) -> bool:
    """Takes what `decimal_texts` gives."""
    return all_match(decimals, r"^-?\d+$")

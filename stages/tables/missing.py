"""Blanks the cells that a `missing` setting lists, however a number or a date is spelt."""

from collections.abc import Sequence

import pyarrow as pa

from .cells import is_text, matches, pc, plain
from .spelling import decimal_texts, is_moment, moment_texts

NUMERAL = r"^-?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]\d{1,3})?$"
"""It leaves out 007, +1 and 1E3, which may be codes."""
ANY_NUMERAL = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?0*\d{1,3})?$"


def without_missing(
    values: pa.Array | pa.ChunkedArray, missing: Sequence[str], numeral: str = NUMERAL
) -> pa.Array:
    """With nulls for the cells that `missing` lists. A listed -1.5 is also -1.50."""
    kind = values.type
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    if not missing or not (is_number or pa.types.is_temporal(kind) or is_text(values)):
        return values
    texts = pc.utf8_trim_whitespace(values.cast(pa.string()))
    listed = pa.array([text.strip() for text in missing])
    is_listed = pc.is_in(texts, listed)
    if is_moment(kind):
        is_listed = pc.or_(is_listed, pc.is_in(moment_texts(plain(values)), listed))
    elif len(numbers := listed.filter(matches(listed, numeral))):
        numerals = pc.if_else(matches(texts, ANY_NUMERAL if is_number else numeral), texts, None)
        spelt = decimal_texts(plain(numerals))
        is_listed = pc.or_(is_listed, pc.is_in(spelt, decimal_texts(numbers)))
    return pc.if_else(is_listed, pa.scalar(None, kind), values)

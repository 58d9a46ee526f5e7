"""Reads cells such as `<0.5`, `90+` and `20-29`. Each is a blank that lies in that range."""

from decimal import Context, Decimal

import numpy as np
import pyarrow as pa

from ...schemas.errors import InputError
from .cells import RANGE_END, matches, pc
from .description import WrittenRange
from .spelling import decimal_texts
from .text_column import CellRanges, TextColumn

_ONE_END = rf"^\s*(?P<sign>[<>]=?|≤|≥)\s*(?P<end>{RANGE_END})\s*$"
_OR_MORE = rf"^\s*(?P<low>{RANGE_END})\s*\+\s*$"
_TWO_ENDS = rf"^\s*(?P<low>{RANGE_END})\s*(?:-|\x{{2013}}|to)\s*(?P<high>{RANGE_END})\s*$"


def numbers_and_ends(texts: pa.Array) -> pa.Array:
    """Returns three runs as long as `texts`: the cells that are no range, low ends, high ends.

    In one array, they are all read with the same decimal mark and the same unit.
    """
    sign, end = pc.extract_regex(texts, _ONE_END).flatten()
    (least,) = pc.extract_regex(texts, _OR_MORE).flatten()
    low, high = pc.extract_regex(texts, _TWO_ENDS).flatten()
    # In 10-20%, the sign is of both ends.
    lacks_sign = pc.and_not(pc.ends_with(high, "%"), pc.ends_with(low, "%"))
    low = pc.if_else(lacks_sign, pc.binary_join_element_wise(low, "%", ""), low)
    is_above = matches(sign, "[>≥]")
    low = pc.coalesce(pc.if_else(is_above, end, None), least, low)
    high = pc.coalesce(pc.if_else(is_above, None, end), high)
    is_range = pc.or_(low.is_valid(), high.is_valid())
    return pa.concat_arrays([pc.if_else(is_range, None, texts), low, high])


def ranges_of(column: TextColumn, numerals: pa.Array, scale: int) -> CellRanges | None:
    """Takes the numerals of what `numbers_and_ends` gave. Returns None if no cell is a range."""
    count = len(column.written)
    lows, highs = numerals[count : 2 * count], numerals[2 * count :]
    is_range = pc.or_(lows.is_valid(), highs.is_valid())
    column.decide(
        "ranges", "blank", column.written, pc.if_else(is_range, None, column.written), True
    )
    ranged = pc.indices_nonzero(is_range)
    if not len(ranged):
        return None
    is_strict = matches(column.written.take(ranged), r"[<>][^=]").to_pylist()
    ends = (_scaled(side.take(ranged), scale) for side in (lows, highs))
    distinct: dict[WrittenRange, int] = {}
    positions = np.zeros(count, np.int32)
    for at, low, high, strict in zip(ranged.to_pylist(), *ends, is_strict, strict=True):
        if low and high and Decimal(low) > Decimal(high):
            raise InputError(f"{column.cell(at)} is an empty range. Put the least first.")
        written = (low, high, strict and low is not None, strict and high is not None)
        positions[at] = distinct.setdefault(written, len(distinct) + 1)
    return CellRanges(list(distinct), column.spread(pa.array(positions)).to_numpy())


def _scaled(numerals: pa.Array, scale: int) -> list[str | None]:
    texts = [
        text and str(Context(prec=len(text) + 20).multiply(Decimal(text), scale))
        for text in numerals.to_pylist()
    ]
    return decimal_texts(pa.array(texts, pa.string())).to_pylist()

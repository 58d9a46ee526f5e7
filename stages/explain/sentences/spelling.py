"""Fills the holes of a phrase, for all the rows of a batch."""

import functools
import re
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.batches import arithmetic
from ...engine.batches.arithmetic import Fractions
from ...engine.batches.draft_columns import draft_column, places_of_bottoms
from ...engine.core.formulas import Formula
from ...engine.core.numbers import decimal_text, places_of
from ...engine.language.enclosures import rounded
from ...tables import spelling
from ...tables.cells import pc
from ..formula_text import number_text
from .batch import Batch
from .expressions import Cell, Hole, Phrase, is_moment, is_text, unnamed, varies
from .units import with_unit
from .vectors import NotRationalError

_ONE_WORD = r"^[A-Za-z0-9_][A-Za-z0-9_.+/-]*$"
_PLACES = 4
"""Of a number that has no last one."""
_FEW_ROWS = 4


def spelt(batch: Batch, phrase: Phrase) -> list[str] | pa.Array:
    """Returns each row's text, or a list of just one if they all have the same."""
    pieces: list[Any] = []
    for piece in phrase:
        if isinstance(piece, Hole) and not varies(piece.value):
            piece = _in_row(batch, piece, 0)
        if isinstance(piece, str) and pieces and isinstance(pieces[-1], str):
            pieces[-1] += piece
        else:
            pieces.append(piece)
    if all(isinstance(piece, str) for piece in pieces):
        return ["".join(pieces)]
    if len(batch.rows) <= _FEW_ROWS:
        return [
            "".join(own if isinstance(own, str) else _in_row(batch, own, turn) for own in pieces)
            for turn in range(len(batch.rows))
        ]
    columns = [own if isinstance(own, str) else _in_all_rows(batch, own) for own in pieces]
    return pc.binary_join_element_wise(*columns, "")


def _in_row(batch: Batch, hole: Hole, turn: int) -> str:
    is_date = hole.is_moment or is_moment(hole.value)
    text = _text(batch.scalar(hole.value, turn), is_date, hole.is_quoted)
    return _with_unit(text, hole.unit) if hole.unit else text


@functools.lru_cache(1024)
def _with_unit(numeral: str, unit: str) -> str:
    return with_unit(pa.array([numeral]), unit)[0].as_py()


def _text(value: Any, is_date: bool, is_quoted: bool) -> str:
    if isinstance(value, str):
        return (
            f'"{value}"'
            if is_quoted and not is_date and not re.fullmatch(_ONE_WORD, value)
            else value
        )
    if isinstance(value, tuple):
        inside = ", ".join(_text(own, False, is_quoted) for own in value[1:])
        return f"{value[0]}({inside})" if value[1:] else value[0]
    if is_date and not isinstance(value, Formula):
        return number_text(value, "timestamp")
    if isinstance(value, Formula) or places_of(value) is None:
        near = rounded(value) if isinstance(value, Formula) else value
        return f"about {decimal_text(round(Fraction(near), _PLACES))}"
    return decimal_text(value)


def _in_all_rows(batch: Batch, hole: Hole) -> pa.Array:
    value, is_date = unnamed(hole.value), hole.is_moment or is_moment(hole.value)
    if isinstance(value, Cell) and value.is_text:
        if not hole.is_quoted:
            return batch.texts(value)
        coded = batch.texts(value).dictionary_encode()
        quoted = pc.binary_join_element_wise('"', coded.dictionary, '"', "")
        is_bare = pc.match_substring_regex(coded.dictionary, _ONE_WORD)
        return pc.if_else(is_bare, coded.dictionary, quoted).take(coded.indices)
    try:
        numbers = None if is_text(value) else batch.numbers(value)
    except NotRationalError:
        numbers = None
    if numbers is not None and not is_date:
        return with_unit(_numbers(numbers), hole.unit) if hole.unit else _numbers(numbers)
    turns, places = range(len(batch.rows)), None
    if numbers is not None and isinstance(numbers.bottom, int):
        _, firsts, places = np.unique(numbers.top, return_index=True, return_inverse=True)
        turns = firsts.tolist()
    texts = pa.array([_in_row(batch, hole, turn) for turn in turns], pa.string())
    return texts if places is None else texts.take(places)


def _numbers(numbers: Fractions) -> pa.Array:
    top, bottom, _ = numbers
    if isinstance(bottom, int) and bottom == 1 and top.dtype != object:
        return pa.array(top).cast(pa.string())
    if isinstance(bottom, int) and places_of(Fraction(1, bottom)) is not None:
        return spelling.decimal_texts(
            draft_column(Fractions(top, bottom), len(top), "decimal").plain
        )
    top, bottom = arithmetic.in_lowest_terms(numbers)
    is_rough, unit = places_of_bottoms(bottom) < 0, 10**_PLACES
    near = arithmetic.nearest(arithmetic.times(top, unit), bottom)
    written = Fractions(np.where(is_rough, near, top), np.where(is_rough, unit, bottom))
    texts = spelling.decimal_texts(draft_column(written, len(top), "decimal").plain)
    return pc.binary_join_element_wise(pc.if_else(is_rough, "about ", ""), texts, "")

"""Turns the general engine's answer for some units into blocks, like those of the row engine."""

import enum
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..answers.answer import Answer
from ..answers.result_rows import statuses_of, string_array
from ..core.alike import groups_of
from ..core.ground_program import Codebook, ShownColumns
from ..core.memory import Memory
from ..core.names import Signature
from ..core.program import FALSE, KNOWN, Statuses
from .arithmetic import Fractions, narrowed
from .blocks import Block, Strings, Values


class _Sort(enum.IntEnum):
    NUMBER, NAME, STRING, MOMENT, NULL = range(5)


def blocks_in(answer: Answer, wanted: Collection[Signature]) -> dict[Signature, list[Block]]:
    """Takes an answer with one world view. An irrational number comes as it is published."""
    ground, (view,) = answer.ground, answer.world_views
    if len(ground.named.atoms):
        from ..answers.coded_terms import with_coded_terms  # clingo seldom grounds such rules

        ground = with_coded_terms(ground, wanted, Memory(None))
    found = {signature: list[Block]() for signature in wanted}
    for shown in (shown for shown in ground.columns if shown.signature in found):
        found[shown.signature] += _blocks(shown, view)
    return found


def _blocks(shown: ShownColumns, view: Statuses) -> Iterator[Block]:
    statuses = statuses_of(shown.atoms, view)
    rows = np.flatnonzero(statuses != FALSE)
    if not len(rows):
        return
    columns = [column[rows].astype(np.int64) for column in shown.arguments]
    sorts = [_sorts(shown.values, column) for column in columns]
    forms = np.zeros(len(rows), np.int64)
    for own in (own for own in sorts if (own != own[0]).any()):
        forms = np.unique(forms * len(_Sort) + own, return_inverse=True)[1]
    for _, alike in groups_of(forms):
        pairs = zip(columns, sorts, strict=True)
        arguments = [_values(shown.values, codes[alike], own[alike[0]]) for codes, own in pairs]
        yield Block(arguments, statuses[rows[alike]] == KNOWN)


def _sorts(values: Codebook, codes: NDArray[np.int64]) -> NDArray[np.int64]:
    sorts = np.where(values.is_symbol(codes), _Sort.NAME, _Sort.NUMBER)
    sorts[values.is_string(codes)] = _Sort.STRING
    if values.has_exact(codes):
        from ..exact.spelling import are_unwritten

        is_exact = values.exact.holds(codes)
        (is_moment,) = values.exact.read(codes[is_exact], "is_moment")
        sorts[is_exact] = np.where(is_moment, _Sort.MOMENT, _Sort.NUMBER)
        sorts[are_unwritten(values.exact, codes)] = _Sort.NULL
    return sorts


def _values(values: Codebook, codes: NDArray[np.int64], sort: Any) -> Values:
    if sort == _Sort.NULL:
        return None
    if sort in (_Sort.NAME, _Sort.STRING):
        return Strings(string_array(*values.cells(codes)), is_bare=bool(sort == _Sort.NAME))
    if not values.has_exact(codes):
        return Fractions(codes)
    from ..exact.spelling import digits_of, powers_of_ten

    top, bottom = values.exact.read(codes, "numerator", "denominator")
    if (is_irrational := values.exact.are_pending(codes)).any():
        digits = digits_of(values.exact, codes[is_irrational])
        top[is_irrational], bottom[is_irrational] = digits.scaled, powers_of_ten(digits.places)
    return Fractions(narrowed(top), narrowed(bottom), bool(sort == _Sort.MOMENT))

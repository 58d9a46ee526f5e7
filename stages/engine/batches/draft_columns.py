"""Turns exact values into a result's Arrow column, and such a column into one of a wider type."""

from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from ...tables import cells, spelling
from ...tables.cells import pc
from ..answers.result_rows import MOST_DIGITS, integer_array
from ..answers.row_results import terms_of_cells
from ..core.numbers import PLACES, Kind, days_of, places_of
from . import arithmetic
from .arithmetic import Fractions, Whole
from .blocks import Strings, Values, values_of_cells
from .column_types import Census, Layout


class DraftColumn(NamedTuple):
    """One argument of some atoms, in the type that these alone would have."""

    cells: pa.Array
    census: Census
    layout: Layout
    terms: pa.Array | None = None
    """How an atom spells each value, where its cell does not tell. Null elsewhere."""

    @property
    def plain(self) -> pa.Array:
        """Its cells with no dictionary."""
        return cells.plain(self.cells)


def draft_column(values: Values, count: int, kind: Kind | None) -> DraftColumn:
    if values is None:
        census = Census(frozenset(["null"]))
        return DraftColumn(pa.nulls(count, census.layout(kind).type), census, census.layout(kind))
    if isinstance(values, Strings):
        if kind in ("date", "timestamp") and not values.is_bare and _are_moments(values.array):
            return _moments(values_of_cells(values.array, "timestamp", False), kind)  # pyright: ignore[reportArgumentType]
        census = Census(frozenset(["name" if values.is_bare else "string"]))
        return DraftColumn(values.array, census, census.layout(kind))
    return _moments(values, kind) if values.is_moment else _numbers(values, kind)


def _are_moments(texts: pa.Array) -> bool:
    return all(days_of(text) is not None for text in cells.plain(texts).unique().to_pylist())


def _moments(days: Fractions, kind: Kind | None) -> DraftColumn:
    top, bottom = arithmetic.with_room(0, days.top, days.bottom)
    has_times = not (isinstance(bottom, int) and bottom == 1) and bool((top % bottom).any())
    census = Census(frozenset(["timestamp" if has_times else "date"]))
    layout = census.layout(kind)
    if pa.types.is_date(layout.type):
        ticks = (top // bottom).astype(np.int32)
    else:
        ticks = arithmetic.microseconds(days)
    array = pa.Array.from_buffers(layout.type, len(ticks), [None, pa.py_buffer(ticks)])
    return DraftColumn(array, census, layout)


def _numbers(numbers: Fractions, kind: Kind | None) -> DraftColumn:
    scaled, places, terms = _digits(numbers)
    ends = (
        Fraction(int(end), 10**places) for end in (scaled.min(initial=0), scaled.max(initial=0))
    )
    census = Census(frozenset(["number"]), places, *ends)
    layout = census.layout(kind)
    if layout.type == pa.int64():
        return DraftColumn(integer_array(np.ascontiguousarray(scaled, np.int64)), census, layout)
    if not layout.loss:
        scaled = arithmetic.times(scaled, 10 ** (layout.type.scale - places))
        return DraftColumn(_decimals(scaled, layout.type), census, layout, terms)
    texts = spelling.decimal_texts(_texts(scaled, places))
    texts = texts if terms is None else pc.coalesce(terms, texts)
    return converted(DraftColumn(texts, census, Layout(pa.string(), is_bare=True)), layout)


def _digits(numbers: Fractions) -> tuple[Whole, int, pa.Array | None]:
    """Returns the numbers as they are written, times ten for each place that one of them needs.

    Then come those places, and the spelling of each rounded number that ends in a zero.
    """
    top, bottom = arithmetic.narrowed(numbers.top), numbers.bottom
    if isinstance(bottom, int) and (places := places_of(Fraction(1, bottom))) is not None:
        scaled = arithmetic.times(top, 10**places // bottom)
        while places and not (scaled[:64] % 10).any() and not (scaled % 10).any():
            scaled, places = scaled // 10, places - 1
        return scaled, places, None
    top, bottom = arithmetic.in_lowest_terms(numbers)
    own = places_of_bottoms(bottom)
    is_rounded = own < 0
    own[is_rounded] = PLACES
    most = int(own.max(initial=0))
    powers = arithmetic.narrowed(np.array([10**n for n in range(most + 1)], object))
    written = arithmetic.nearest(arithmetic.times(top, powers[own]), bottom)
    terms, keeps_zeros = None, is_rounded & (written % 10 == 0)
    if keeps_zeros.any():
        texts = _texts(written[keeps_zeros], PLACES)
        terms = pc.replace_with_mask(pa.nulls(len(top), pa.string()), keeps_zeros, texts)
    return arithmetic.times(written, powers[most - own]), most, terms


def places_of_bottoms(bottoms: Whole) -> Whole:
    """Returns how many places the fractions with these bottoms have, or -1 for no end."""
    odd = bottoms // (bottoms & -bottoms)
    may_end = (5**27 % odd == 0) | (odd > 5**27)
    distinct, positions = np.unique(bottoms[may_end], return_inverse=True)
    found = (places_of(Fraction(1, bottom)) for bottom in distinct.tolist())
    places = np.full(len(bottoms), -1)
    places[may_end] = np.array([-1 if own is None else own for own in found], np.int64)[positions]
    return places


def _texts(scaled: Whole, places: int) -> pa.Array:
    """Spells them with all these places."""
    sizes = arithmetic.absolute(Fractions(scaled)).top
    digits = pa.array(list(map(str, sizes)) if sizes.dtype == object else sizes).cast(pa.string())
    digits = pc.ascii_lpad(digits, places + 1, "0")
    digits = pc.binary_replace_slice(digits, -places, -places, ".") if places else digits
    return pc.binary_join_element_wise(pc.if_else(scaled < 0, "-", ""), digits, "")


def _decimals(scaled: Whole, type_: pa.DataType) -> pa.Array:
    words = np.empty((len(scaled), 2), np.int64)
    if scaled.dtype == object:
        words[:, 0] = (scaled & (2**64 - 1)).astype(np.uint64).view(np.int64)
        words[:, 1] = scaled >> 64
    else:
        words[:, 0], words[:, 1] = scaled, scaled >> 63
    return pa.Array.from_buffers(type_, len(scaled), [None, pa.py_buffer(words)])


def converted(column: DraftColumn, layout: Layout) -> DraftColumn:
    """Returns the column as it stands among others, with which it has this layout."""
    array, census, old, terms = column
    if old == layout:
        return column
    if array.null_count == len(array):
        return DraftColumn(pa.nulls(len(array), layout.type), census, layout)
    if layout.type != pa.string() and not layout.loss:
        if array.type == pa.int64():
            array = array.cast(pa.decimal128(MOST_DIGITS, 0))
        return DraftColumn(array.cast(layout.type), census, layout, terms)
    is_quoted = spelling.is_moment(old.type) or (old.type == pa.string() and not old.is_bare)
    if is_quoted:
        array = spelling.moment_texts(array) if spelling.is_moment(old.type) else array
        return DraftColumn(array, census, layout, terms)
    texts = terms_of_cells(array, terms, is_bare=True)
    if layout.type == pa.string():
        return DraftColumn(texts, census, layout, None if layout.is_bare else texts)
    exact = values_of_cells(texts, "decimal", False)
    assert isinstance(exact, Fractions)
    scaled = arithmetic.nearest(arithmetic.times(exact.top, 10**PLACES), exact.bottom)
    array = pc.if_else(texts.is_valid(), _decimals(scaled, layout.type), None)
    return DraftColumn(array, census, layout, texts)

"""Finds each unit's row in a large lookup, by the values that a `Matches` gate gives."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...tables import cells, spelling
from ...tables.cells import pc
from ..core.names import Constant
from ..core.numbers import Kind, decimal_text, places_of
from ..core.table_facts import Mask, Terms
from .cells import Held
from .circuit import Matches, Quantity, quantities_in

Indices = NDArray[np.int64]
_NUMBERS = ("integer", "decimal")
# Hashing all of a lookup for each part is quickest, until it is this many times the larger.
_LOPSIDED = 8


class Found(NamedTuple):
    rows: Indices
    """For each unit, a row of the lookup that matches, or -1."""
    blank: Mask | None
    """The units in which that rests on a blank. Their row is -1."""


class _Index:
    """Finds values among some that are distinct."""

    def __init__(self, distinct: pa.Array) -> None:
        self._distinct = distinct
        self._known: dict[int | str, int] | None = None

    def __len__(self) -> int:
        return len(self._distinct)

    def positions(self, values: pa.Array) -> Indices:
        """Returns -1 for a null, and for a value that is not there."""
        if len(self._distinct) <= _LOPSIDED * max(len(values), 1024):
            found = pc.index_in(values, self._distinct)
            return found.fill_null(-1).to_numpy().astype(np.int64)
        if self._known is None:
            self._known = {value: at for at, value in enumerate(self._distinct.to_pylist())}
        return np.array([self._known.get(value, -1) for value in values.to_pylist()], np.int64)


class Matcher:
    """Indexes a lookup once, by the arguments that one gate gives."""

    def __init__(self, gate: Matches, columns: Sequence[Terms]) -> None:
        rows = np.arange(len(columns[0].values) if columns else 0)
        given = list(zip(gate.given, columns, strict=True))
        for value, terms in given:
            if isinstance(value, Constant):
                rows = rows[_equal_to(value, terms)[rows]]
        self.rows = rows
        """Those that have the gate's constants."""
        self._arguments: list[tuple[Quantity, Kind, _Index, _Index | None]] = []
        keys = np.zeros(len(rows), np.int64)
        for value, terms in given:
            for quantity in () if isinstance(value, Constant) else quantities_in(value):
                own, codes = _numbered(terms.values.take(rows))
                pairs = None
                if self._arguments:
                    pairs, codes = _numbered(pa.array(keys * len(own) + codes))
                self._arguments.append((quantity, terms.kind, own, pairs))
                keys = codes
        # The entry at the end is the one that a failed search reads.
        self._row_of = np.full(keys.max(initial=0) + 2, -1)
        self._row_of[keys] = rows

    def find(self, held: Callable[[Quantity], Held], count: int) -> Found:
        keys = np.zeros(count, np.int64)
        blank, is_missed = np.zeros(count, np.bool_), np.full(count, self._row_of[0] < 0)
        for quantity, kind, own, pairs in self._arguments:
            values, idle = given = held(quantity)
            is_coded = pa.types.is_dictionary(values.type)
            codes = own.positions(spelt(values.dictionary if is_coded else values, kind))
            if is_coded:
                codes = np.append(codes, -1)[values.indices.cast(pa.int64()).fill_null(-1)]
            if idle is not None:
                codes[idle] = -1
            is_blank = given.blank
            is_missed |= codes < 0 if is_blank is None else (codes < 0) & ~is_blank
            blank |= False if is_blank is None else is_blank
            if pairs is not None:
                joined = np.where((keys < 0) | (codes < 0), -1, keys * len(own) + codes)
                codes = pairs.positions(pa.array(joined))
            keys = codes
        blank &= ~is_missed
        return Found(self._row_of[keys], blank if blank.any() else None)


def _numbered(values: pa.Array) -> tuple[_Index, Indices]:
    coded = values.dictionary_encode()
    return _Index(coded.dictionary), coded.indices.to_numpy().astype(np.int64)


def _equal_to(constant: Constant, terms: Terms) -> Mask:
    value, nothing = constant.value, np.zeros(len(terms.values), np.bool_)
    if isinstance(value, str):
        if terms.kind in _NUMBERS or constant.bare != terms.bare:
            return nothing
    elif terms.kind == "integer":
        if not isinstance(value, int) or not -(2**63) <= value < 2**63:
            return nothing
    elif terms.kind == "decimal" and places_of(value) is not None:
        value = decimal_text(value)
    else:
        return nothing
    return pc.equal(terms.values, value).to_numpy(zero_copy_only=False)


def spelt(values: pa.Array, kind: Kind) -> pa.Array:
    """Returns cells of this kind in the form of `Terms`."""
    wanted, values = pa.int64() if kind == "integer" else pa.string(), cells.plain(values)
    if values.null_count == len(values):
        return pa.nulls(len(values), wanted)
    if kind in ("integer", "text"):
        return values.cast(wanted)
    return spelling.decimal_texts(values) if kind == "decimal" else spelling.moment_texts(values)


def stored_form(terms: Terms) -> pa.Array:
    """Returns a lookup's argument as a table would hold it. Long decimals stay numerals."""
    values = terms.values
    if terms.kind in ("date", "timestamp"):
        return values.cast(pa.date32() if terms.kind == "date" else pa.timestamp("us"))
    if terms.kind != "decimal" or not len(values):
        return values
    places = pc.max(pc.binary_length(pc.replace_substring_regex(values, r"^[^.]*\.?", ""))).as_py()
    is_short = places + pc.max(pc.binary_length(values)).as_py() <= 38
    return values.cast(pa.decimal128(38, places)) if is_short else values

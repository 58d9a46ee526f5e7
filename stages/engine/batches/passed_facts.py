"""Passes the atoms that the row engine found to the rest of the program, with exact values."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pyarrow as pa

from ...tables import cells, spelling
from ..core.names import Constant
from ..core.numbers import Kind, moment_text, places_of, simplest
from ..core.table_facts import Terms
from ..lookups import ColumnLookup, RowLookup
from ..rows.policy import Lookup
from .arithmetic import Fractions, in_lowest_terms
from .blocks import Block, Strings, Values, moments_as_text
from .draft_columns import draft_column

_WIDER: dict[frozenset[Kind], Kind] = {
    frozenset(["integer", "decimal"]): "decimal",
    frozenset(["date", "timestamp"]): "timestamp",
}


def lookup_of(blocks: Sequence[Block], arity: int) -> Lookup:
    """No value of the blocks may rest on a blank."""
    blocks = [block for block in blocks if len(block.known)]
    columns = [_joined([_terms(own.arguments[at]) for own in blocks]) for at in range(arity)]
    if all(terms is not None for terms in columns):
        return ColumnLookup([terms for terms in columns if terms is not None])
    rows = (zip(*map(_constants, block.arguments), strict=True) for block in blocks)
    return RowLookup((row for some in rows for row in some), arity)


def _terms(values: Values) -> Terms | None:
    """Returns None if a number has no last place."""
    assert values is not None, "a value that rests on a blank is no fact"
    if isinstance(values, Strings):
        return Terms(cells.plain(values.array), values.is_bare)
    if not values.is_moment and not _all_end(values):
        return None
    array, census, layout, terms = draft_column(values, len(values.top), None)
    if values.is_moment:
        kind = "timestamp" if "timestamp" in census.sorts else "date"
        return Terms(moments_as_text(values).array, kind=kind)
    if layout.type == pa.int64():
        return Terms(array, kind="integer")
    return Terms(terms or spelling.decimal_texts(array), kind="decimal")


def _all_end(numbers: Fractions) -> bool:
    def ends(bottom: int) -> bool:
        return places_of(Fraction(1, bottom)) is not None

    if isinstance(numbers.bottom, int) and ends(numbers.bottom):
        return True
    return all(map(ends, np.unique(in_lowest_terms(numbers)[1]).tolist()))


def _joined(parts: Sequence[Terms | None]) -> Terms | None:
    given = [terms for terms in parts if terms is not None]
    if len(given) < len(parts) or len({terms.bare for terms in given}) != 1:
        return None
    kinds = frozenset[Kind](terms.kind for terms in given)
    if (kind := given[0].kind if len(kinds) == 1 else _WIDER.get(kinds)) is None:
        return None
    stored = pa.int64() if kind == "integer" else pa.string()
    return Terms(pa.concat_arrays([own.values.cast(stored) for own in given]), given[0].bare, kind)


def _constants(values: Values) -> list[Constant]:
    assert values is not None
    if isinstance(values, Strings):
        return [Constant(text, values.is_bare) for text in cells.plain(values.array).to_pylist()]
    top, bottom = in_lowest_terms(values)
    numbers = map(simplest, map(Fraction, top.tolist(), bottom.tolist()))
    if values.is_moment:
        return [Constant(moment_text(days)) for days in numbers]
    return [Constant(number, is_decimal=isinstance(number, Fraction)) for number in numbers]

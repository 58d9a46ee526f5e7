"""Holds one part's rows of a result, typed and sorted as if there were no other part."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...tables import cells
from ...tables.cells import pc
from ..core.numbers import Kind
from ..core.table_facts import Mask
from .blocks import Block
from .column_types import Census
from .draft_columns import DraftColumn, converted, draft_column

Kinds = Sequence[Kind | None]
"""What the rules let each argument hold, where that is one kind."""


class Draft(NamedTuple):
    columns: list[DraftColumn]
    known: Mask

    def take(self, rows: Any) -> "Draft":
        columns = [
            own._replace(cells=own.cells.take(rows), terms=own.terms and own.terms.take(rows))
            for own in self.columns
        ]
        return Draft(columns, self.known[rows])


def draft_of(blocks: Sequence[Block], kinds: Kinds, others: Sequence[Draft] = ()) -> Draft | None:
    """Puts the rows of some blocks and other drafts in order. Returns None if there are none."""
    drafts = [*others, *(unsorted(block, kinds) for block in blocks if len(block.known))]
    if not drafts:
        return None
    whole = drafts[0] if len(drafts) == 1 else joined(drafts, kinds)
    # A name or a number comes before a string that is spelt alike.
    arrays = [column.cells for column in whole.columns]
    arrays += [column.terms for column in whole.columns if column.terms]
    return whole if is_in_order(arrays) else whole.take(order_of(arrays))


def unsorted(block: Block, kinds: Kinds) -> Draft:
    pairs = zip(block.arguments, kinds, strict=True)
    return Draft([draft_column(own, len(block.known), kind) for own, kind in pairs], block.known)


def joined(drafts: Sequence[Draft], kinds: Kinds) -> Draft:
    """Puts them end to end."""
    columns = []
    for at, kind in enumerate(kinds):
        census = functools.reduce(Census.joined, (draft.columns[at].census for draft in drafts))
        layout = census.layout(kind)
        parts = [converted(draft.columns[at], layout) for draft in drafts]
        terms = None
        if any(part.terms for part in parts):
            each = [part.terms or pa.nulls(len(part.cells), pa.string()) for part in parts]
            terms = pa.concat_arrays(each)
        columns.append(
            DraftColumn(_end_to_end([part.cells for part in parts]), census, layout, terms)
        )
    return Draft(columns, np.concatenate([draft.known for draft in drafts]))


def _end_to_end(arrays: list[Any]) -> pa.Array:
    """Keeps a dictionary, in order, if each of them has one."""
    if not all(pa.types.is_dictionary(array.type) for array in arrays):
        return pa.concat_arrays(list(map(cells.plain, arrays)))
    texts = pa.concat_arrays([array.dictionary for array in arrays]).unique().sort()
    codes = [pc.index_in(array.dictionary, texts).take(array.indices) for array in arrays]
    return pa.DictionaryArray.from_arrays(pa.concat_arrays(codes), texts)


def _comparable(array: Any) -> pa.Array:
    return array.indices if pa.types.is_dictionary(array.type) else array


def is_in_order(arrays: Sequence[pa.Array]) -> bool:
    """Whether each row is at most the next, by one column after another. Nulls come last."""
    ties = None
    for array in map(_comparable, arrays):
        before, after = array[:-1], array[1:]
        if ties is not None:
            before, after = before.filter(ties), after.filter(ties)
        rises = pc.less(before, after)
        if array.null_count:
            rises = pc.coalesce(rises, before.is_valid())
        if rises.true_count == len(rises):
            return True
        same = pc.equal(before, after)
        if array.null_count:
            same = pc.coalesce(same, pc.and_(before.is_null(), after.is_null()))
        if rises.true_count + same.true_count < len(rises):
            return False
        ties = same if ties is None else pc.replace_with_mask(ties, ties, same)
    return True


def order_of(arrays: Sequence[pa.Array]) -> Any:
    """Returns the positions of the rows in order. Blocks are mostly in order, and are merged."""
    if cells.is_text(arrays[0]):
        table = pa.table(list(map(_comparable, arrays)), list(map(str, range(len(arrays)))))
        return pc.sort_indices(
            table, [(name, "ascending") for name in table.column_names]
        ).to_numpy()
    first = _ranks(arrays[0])
    order = np.argsort(first, kind="stable")
    if len(arrays) == 1 or np.diff(first[order]).all():
        return order
    from ..joins.relation import row_keys

    return np.argsort(row_keys([first, *map(_ranks, arrays[1:])]), kind="stable")


def _ranks(array: pa.Array) -> Any:
    """Returns integers that are in the order of the values."""
    array = _comparable(array)
    if not array.null_count and (
        pa.types.is_integer(array.type) or pa.types.is_temporal(array.type)
    ):
        return array.view(pa.int64() if array.type.bit_width == 64 else pa.int32()).to_numpy()
    coded = pc.dictionary_encode(array, null_encoding="encode")
    ranks = np.empty(len(coded.dictionary), np.int64)
    ranks[pc.sort_indices(coded.dictionary).to_numpy()] = np.arange(len(ranks))
    return ranks[coded.indices.to_numpy()]


def sort_key(cell: pa.Scalar) -> tuple[bool, Any]:
    """Returns what puts cells in the same order in Python. Nulls come last."""
    if cell.is_valid and pa.types.is_date(cell.type):
        cell = cell.cast(pa.timestamp("us"))
    return not cell.is_valid, cell.as_py() if cell.is_valid else 0

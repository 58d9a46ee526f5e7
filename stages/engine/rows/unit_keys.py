"""Compares the keys of units across tables, which may store one kind of value in several ways."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...tables import cells, spelling
from ...tables.cells import pc
from ...tables.description import Description
from ..analysis.column_cells import ColumnCells
from .policy import Link

Numbers = NDArray[np.int64]

_COMMON_TYPES = {"integer": pa.int64(), "date": pa.date32(), "timestamp": pa.timestamp("us")}
# Counting takes a pass over the span of some integers, and sorting takes several over their number.
_MOST_SPAN_PER_KEY = 8


def described_keys(keys: pa.Table, first: pa.Schema, link: Link) -> pa.Table:
    """Gives the units' keys the description of the first link's columns, less any marks."""
    old = Description.of(first, link.table)
    new = Description(
        old.source,
        key=[name for name in old.key if name in link.columns],
        sql_types=old.sql_types,
        types=old.types,
        scales=old.scales,
        inferred_decimals=old.inferred_decimals,
    )
    for name in link.columns:
        if cells.is_text(keys[name]) and _is_numeric(first.field(name).type):
            new = replace(
                new,
                sql_types=new.sql_types | {name: "DOUBLE"},
                types=new.types | {name: "decimal"},
            )
    return new.attach(keys)


def keys_alike(tables: Sequence[pa.Table], links: Sequence[Link]) -> list[list[pa.Array]]:
    """Returns each table's key columns, in types in which equal keys have equal cells."""
    by_table = []
    for table, link in zip(tables, links, strict=True):
        description = Description.of(table.schema, link.table)
        siblings: dict[str, ColumnCells] = {}
        for name in table.column_names:
            siblings[name] = ColumnCells(
                link.table, name, description, table[name], False, siblings
            )
        by_table.append([siblings[name] for name in link.columns])
    by_position = [_alike(columns) for columns in zip(*by_table, strict=True)]
    return [list(columns) for columns in zip(*by_position, strict=True)]


def _alike(columns: Sequence[ColumnCells]) -> list[pa.Array]:
    arrays = [cells.plain(column.stored) for column in columns]
    filled = [column for column in columns if len(column.stored)] or columns[:1]
    types = {array.type for array in arrays if len(array)} or {arrays[0].type}
    is_numeral = any(_holds_numerals(column.description, column.name) for column in filled)
    if len(types) == 1 and not is_numeral:
        (common,) = types
        return [_without_minus_zero(a) if len(a) else pa.nulls(0, common) for a in arrays]
    kinds = {column.kind for column in filled}
    common = _COMMON_TYPES.get(next(iter(kinds)), pa.string()) if len(kinds) == 1 else pa.string()
    spell = spelling.decimal_texts if "decimal" in kinds else lambda array: array.cast(common)
    return [spell(array) if len(array) else pa.nulls(0, common) for array in arrays]


def _holds_numerals(description: Description, name: str) -> bool:
    """Whether a column is stored as text and read as decimals, so that 3.50 is 3.5."""
    is_decimal = description.types.get(name) == "decimal" or name in description.inferred_decimals
    return is_decimal and name in description.sql_types


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _without_minus_zero(array: pa.Array) -> pa.Array:
    return pc.add(array, pa.scalar(0.0, array.type)) if pa.types.is_floating(array.type) else array


def ordering_types(schemas: Sequence[pa.Schema], links: Sequence[Link]) -> list[pa.DataType]:
    """Chooses, for each column of the key, the type that `ordered_by` gives it in every table.

    The choice rests on no cell, so all pieces of all tables are put in one order.
    """
    chosen = []
    for names in zip(*(link.columns for link in links), strict=True):
        types = [
            pa.float64()
            if _holds_numerals(Description.of(schema, name), name)
            else cells.plain(pa.nulls(0, schema.field(name).type)).type
            for schema, name in zip(schemas, names, strict=True)
        ]
        if all(pa.types.is_integer(kind) and kind != pa.uint64() for kind in types):
            chosen.append(pa.int64())
        elif all(map(_is_numeric, types)):
            chosen.append(pa.float64())
        else:
            chosen.append(pa.int64() if all(map(spelling.is_moment, types)) else pa.string())
    return chosen


def ordered_by(table: pa.Table, link: Link, types: Sequence[pa.DataType]) -> list[pa.Array]:
    """Returns columns that order the rows by key. Keys that are very close may come out equal."""
    columns = []
    for name, kind in zip(link.columns, types, strict=True):
        array = cells.plain(table[name])
        if kind == pa.int64() and spelling.is_moment(array.type):
            array = array.cast(pa.timestamp("us", getattr(array.type, "tz", None)), safe=False)
        elif kind == pa.float64() and array.type != kind and not pa.types.is_integer(array.type):
            array = array.cast(pa.string())  # only from text is a decimal rounded to the nearest
        columns.append(_without_minus_zero(array.cast(kind, safe=False)))
    return columns


def is_in_order(columns: Sequence[pa.Array]) -> bool:
    """Whether no row's key is less than the one before it."""
    if len(columns[0]) < 2:
        return True
    holds = pc.less_equal(columns[-1][:-1], columns[-1][1:])
    for column in columns[-2::-1]:
        is_tied = pc.and_(pc.equal(column[:-1], column[1:]), holds)
        holds = pc.or_(pc.less(column[:-1], column[1:]), is_tied)
    return bool(pc.all(holds).as_py())


def ranks_of(keys: Sequence[Sequence[pa.Array]]) -> tuple[list[Numbers], int]:
    """Numbers the distinct keys of some tables from 0, in order.

    Returns the number of each table's rows, and how many distinct keys there are.
    """
    ranks, count = np.zeros(0, np.int64), 0
    for position, columns in enumerate(zip(*keys, strict=True)):
        own, own_count = _column_ranks(pa.concat_arrays(columns))
        ranks, count = _integer_ranks(ranks * own_count + own) if position else (own, own_count)
    return np.split(ranks, np.cumsum([len(columns[0]) for columns in keys])[:-1]), count


def _column_ranks(column: pa.Array) -> tuple[Numbers, int]:
    if spelling.is_moment(column.type):
        column = column.view(pa.int32() if column.type.bit_width == 32 else pa.int64())
    if pa.types.is_integer(column.type) and column.type != pa.uint64():
        return _integer_ranks(column.to_numpy().astype(np.int64, copy=False))
    encoded = column.dictionary_encode()
    count = len(encoded.dictionary)
    ranks = np.empty(count, np.int64)
    ranks[pc.sort_indices(encoded.dictionary).to_numpy()] = np.arange(count)
    return ranks[encoded.indices.to_numpy()], count


def _integer_ranks(numbers: NDArray[Any]) -> tuple[Numbers, int]:
    if not len(numbers):
        return numbers, 0
    least = int(numbers.min())
    span = int(numbers.max()) - least + 1
    if span <= _MOST_SPAN_PER_KEY * len(numbers):
        offsets, is_present = numbers - least, np.zeros(span, np.bool_)
        is_present[offsets] = True
        if is_present.all():
            return offsets, span
        counts = np.cumsum(is_present)
        return counts[offsets] - 1, int(counts[-1])
    order = np.argsort(numbers, kind="stable" if _is_in_few_runs(numbers) else None)
    in_order, ranks = numbers[order], np.zeros(len(numbers), np.int64)
    ranks[order[1:]] = np.cumsum(in_order[1:] != in_order[:-1])
    return ranks, int(ranks[order[-1]]) + 1


def _is_in_few_runs(numbers: NDArray[Any]) -> bool:
    """NumPy's stable sort only merges such runs. Its other sort is the faster on all else."""
    return int(np.count_nonzero(numbers[1:] < numbers[:-1])) < 16

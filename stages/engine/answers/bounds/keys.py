"""Finds the row of an input table that each row of a result is about."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .....schemas.errors import InputError, Setting
from ....tables import spelling
from ....tables.cells import pc
from ....tables.description import Description, snake_case
from ....tables.stored import AnyTable, pieces_of
from ...analysis.columns import Column, feeds_of
from ...core.program import Indices
from ..result_rows import MOST_DIGITS, arrow_type


class Distinct(NamedTuple):
    numbers: Indices
    """For each row. Equal rows have the same, and they count up in order of appearance."""
    firsts: Indices
    """For each number, its first row."""


def distinct_rows(columns: Sequence[pa.Array]) -> Distinct:
    numbers = _numbered(columns[0])
    for column in columns[1:]:
        numbers = _numbered(pa.array(numbers * len(column) + _numbered(column)))
    return Distinct(numbers, np.flatnonzero(np.diff(np.maximum.accumulate(numbers), prepend=-1)))


def _numbered(column: pa.Array) -> Indices:
    return pc.dictionary_encode(column, null_encoding="encode").indices.to_numpy().astype(np.int64)


def _compact(column: pa.Array) -> Indices | None:
    """Integers that lie close together, as ids do, need no hashing."""
    if not pa.types.is_integer(column.type) or column.null_count or not len(column):
        return None
    numbers = column.to_numpy()
    least = int(numbers.min())
    return numbers - least if int(numbers.max()) - least < 4 * len(numbers) else None


def of_one_type(argument: pa.Array, key: pa.Array) -> tuple[pa.Array, pa.Array]:
    """A result's column is text as soon as one value is, and an empty one has any type."""
    if argument.type == key.type:
        return argument, key
    if not len(argument) or not len(key):
        return (key[:0], key) if len(key) else (argument, argument[:0])
    types = argument.type, key.type
    if all(map(spelling.is_moment, types)):
        return argument.cast(arrow_type("timestamp")), key.cast(arrow_type("timestamp"))
    if all(pa.types.is_integer(own) or pa.types.is_decimal(own) for own in types):
        common = pa.decimal128(MOST_DIGITS, max(getattr(own, "scale", 0) for own in types))
        with contextlib.suppress(pa.ArrowInvalid):
            return argument.cast(common), key.cast(common)
    text = next(filter(pa.types.is_large_string, types), pa.string())
    return _as_text(argument).cast(text), _as_text(key).cast(text)


def _as_text(column: pa.Array) -> pa.Array:
    if spelling.is_moment(column.type):
        return spelling.moment_texts(column)
    return spelling.decimal_texts(column) if pa.types.is_decimal(column.type) else column


def as_in_results(column: Column) -> pa.Array:
    """Returns a column's values in the type that a result would have for them."""
    if column.kind != "decimal":
        return column.values.cast(arrow_type(column.kind)) if column.is_moment else column.values
    places = pc.binary_length(pc.replace_substring_regex(column.values, r"^[^.]*\.?", ""))
    with contextlib.suppress(pa.ArrowInvalid):
        return column.values.cast(pa.decimal128(MOST_DIGITS, pc.max(places).as_py() or 1))
    return column.values


def position_of(name: str, names: Sequence[str]) -> int | None:
    """A name may be spelt as in the file, or as in the rules."""
    if name in names:
        return names.index(name)
    alike = [at for at, other in enumerate(names) if snake_case(other) == snake_case(name) != ""]
    return alike[0] if len(alike) == 1 else None


def has_negative_cell(table: AnyTable, name: str) -> bool:
    """False if there is no such column."""
    at = position_of(name, table.column_names)
    if at is None or pa.types.is_nested(table.schema.types[at]):
        return False
    pieces = pieces_of(table, [table.column_names[at]])
    return any(pc.any(pc.starts_with(own[0].cast(pa.string()), "-")).as_py() for own in pieces)


@dataclass(eq=False)
class Link:
    """Ties a result to an input table, through the arguments that hold the table's key."""

    name: str
    table: pa.Table
    key: dict[int, str]
    """The table's column for each of those arguments."""
    _arguments: Sequence[pa.Array]

    @functools.cached_property
    def columns(self) -> dict[str, Column]:
        feeds = feeds_of({self.name: self.table})
        return {column.name: column for feed in feeds for column in feed.columns}

    @functools.cached_property
    def pairs(self) -> dict[int, tuple[pa.Array, pa.Array]]:
        return {
            at: of_one_type(self._arguments[at], as_in_results(self.columns[header]))
            for at, header in self.key.items()
        }

    @functools.cached_property
    def _first_rows(self) -> Indices:
        """For each row of the table and then of the result, the table's first with its key."""
        keys = [pa.concat_arrays([key, own]) for own, key in self.pairs.values()]
        numbers, count = _compact(keys[0]) if len(keys) == 1 else None, len(self.table)
        if numbers is None:
            numbers = distinct_rows(keys).numbers
        firsts = np.full(numbers.max(initial=0) + 1, count)
        np.minimum.at(firsts, numbers[:count], np.arange(count))
        firsts[firsts == count] = -1
        return firsts[numbers]

    @functools.cached_property
    def keys(self) -> Indices:
        """The table's first row with each key."""
        return np.flatnonzero(self._first_rows[: len(self.table)] == np.arange(len(self.table)))

    @property
    def rows(self) -> Indices:
        """For each row of the result, the table's; -1 if it has none with that key."""
        return self._first_rows[len(self.table) :]

    def stray_key(self) -> str | None:
        """One that the result has and the table lacks."""
        if not len(strays := np.flatnonzero(self.rows < 0)):
            return None
        values = {header: self._arguments[at][strays[0]].as_py() for at, header in self.key.items()}
        spelt = (
            repr(v) if isinstance(v, str) else "_" if v is None else v for v in values.values()
        )
        return ", ".join(f"`{header}` = {text}" for header, text in zip(values, spelt, strict=True))


def key_of(table: pa.Table) -> list[str]:
    return Description.of(table.schema, "").key


def key_by_name(key: Sequence[str], names: Sequence[str]) -> dict[int, str]:
    """Those of the key's columns that an argument is named after."""
    return {at: header for header in key if (at := position_of(header, names)) is not None}


def key_of_over(
    over: str, table: pa.Table, names: Sequence[str], arity: int, setting: Setting
) -> dict[int, str]:
    """By name, or else the first arguments. A table with no key needs the names."""
    if not (key := key_of(table)):
        if named := key_by_name(table.column_names, names):
            return named
        raise InputError(
            f"`{over}` has no key, and no column that is among these `columns`. Give it a `key`.",
            setting,
        )
    named, leading = key_by_name(key, names), dict(enumerate(key))
    if len(named) == len(key):
        return named
    if len(key) <= arity and named.items() <= leading.items():
        return leading
    raise InputError(
        f"The key of `{over}` is {', '.join(f'`{header}`' for header in key)}, so the predicate "
        "needs an argument for each. Give them those names under `columns`.",
        setting,
    )

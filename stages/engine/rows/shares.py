"""Defines the ways in which a part holds its share of one table's rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...tables.description import Description, packed
from ...tables.parts import Rows, part_of
from ...tables.stored import AnyTable, StoredTable
from .loose_rows import concatenated, fastened, from_bytes, to_bytes, without_marks


@dataclass(frozen=True)
class HeldRows:
    """Some rows of a table that is in memory."""

    table: pa.Table
    chosen: Rows
    path = None

    @property
    def rows(self) -> int:
        chosen = self.chosen
        return len(range(len(self.table))[chosen] if isinstance(chosen, slice) else chosen)

    def read(self) -> pa.Table:
        is_all = isinstance(self.chosen, slice) and self.rows == len(self.table)
        return self.table if is_all else part_of(self.table, self.chosen)

    def __reduce__(self) -> tuple[Any, ...]:
        return _held_rows, (to_bytes(self.read()).to_pybytes(),)


def _held_rows(content: bytes) -> HeldRows:
    return HeldRows(from_bytes(content), slice(None))


@dataclass(frozen=True)
class Stretch:
    """Some adjacent rows of a stored table, at least one."""

    table: StoredTable
    columns: Sequence[str]
    start: int
    rows: int

    @property
    def path(self) -> Path:
        return self.table.path

    def read(self) -> pa.Table:
        return self.table.read_rows(slice(self.start, self.start + self.rows), self.columns)


@dataclass(frozen=True)
class Fragments:
    """Rows that were picked out of a stored table, and lie in several places of a draft file."""

    path: Path
    places: Sequence[tuple[int, int]]
    """The offset and the size of each fragment. There is at least one."""
    description: Description
    rows: int

    def read(self) -> pa.Table:
        with pa.OSFile(str(self.path)) as file:
            found = [from_bytes(file.read_at(size, offset)) for offset, size in self.places]
        return fastened(concatenated(found).combine_chunks(), self.description)


Share = HeldRows | Stretch | Fragments


def adjacent_shares(table: AnyTable, columns: Sequence[str], rows: int) -> list[Share]:
    """Cuts a table as it stands into shares of about this many rows."""
    if isinstance(table, StoredTable):
        pieces = (piece for piece in table.pieces(rows) if piece.rows)
        return [Stretch(table, columns, piece.first_row, piece.rows) for piece in pieces]
    narrowed = table.select(columns)
    return [HeldRows(narrowed, slice(start, start + rows)) for start in range(0, len(table), rows)]


def shares_between(table: AnyTable, columns: Sequence[str], cuts: Sequence[int]) -> list[Share]:
    """Returns the rows from each cut to the next."""
    spans = list(itertools.pairwise(cuts))
    if not isinstance(table, StoredTable):
        narrowed = table.select(columns)
        return [HeldRows(narrowed, slice(*span)) for span in spans]
    return [
        Stretch(table, columns, start, stop - start) if start < stop else no_rows(table, columns)
        for start, stop in spans
    ]


def all_rows(table: AnyTable, columns: Sequence[str]) -> Share:
    return shares_between(table, columns, [0, len(table)])[0]


def no_rows(table: AnyTable, columns: Sequence[str]) -> HeldRows:
    whole = Description.of(table.schema, "the table")
    empty = pa.schema([table.schema.field(name) for name in columns]).empty_table()
    ranged = dict.fromkeys(whole.ranged_rows, packed(np.zeros(0, np.int32)))
    return HeldRows(replace(without_marks(whole), ranged_rows=ranged).attach(empty), slice(None))

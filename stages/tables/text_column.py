"""Holds a column of text while it is converted, so that each distinct cell is looked at once."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError
from ...schemas.traces.load import LoadRow
from .cells import first_index, pc, plain
from .description import Description, WrittenRange
from .intake import shown

PROBE_ROWS = 4096


class CellRanges(NamedTuple):
    """A column's cells that are ranges, as in a description's `cell_ranges` and `ranged_rows`."""

    distinct: list[WrittenRange]
    positions: NDArray[np.int32]


class Typed(NamedTuple):
    """A column once it has its type, and what was found on the way."""

    values: pa.Array | pa.ChunkedArray
    sql_type: str | None = None
    is_inferred_decimal: bool = False
    ranges: CellRanges | None = None
    is_guessed_integer: bool = False
    decisions: Sequence[LoadRow] = ()
    warnings: Sequence[str] = ()
    is_plain_integers: bool = False
    """Whether its cells were integers as clingo writes them, and no setting had a say."""


@dataclass
class TextColumn:
    """A column's distinct cells, as `written`. Conversions take and give arrays in that order."""

    name: str
    cells: pa.ChunkedArray
    description: Description
    decisions: list[LoadRow] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        # Where hardly a cell repeats, as with names or ids, finding the repeats costs too much.
        self.is_condensed = len(pc.unique(self.cells[:PROBE_ROWS])) < PROBE_ROWS * 0.98
        self.written: pa.Array = pc.unique(self.cells) if self.is_condensed else plain(self.cells)

    def spread(self, values: pa.Array) -> pa.Array | pa.ChunkedArray:
        """The whole column, with `values` in place of what is written."""
        if values.equals(self.written):
            return self.cells
        if not self.is_condensed:
            return values
        return pc.take(values, pc.index_in(self.cells, self.written))

    def repeated(self, times: int) -> "TextColumn":
        """Returns a view for arrays that hold several runs, each with an entry for each cell."""
        view = copy.copy(self)
        view.written, view.is_condensed = pa.concat_arrays([self.written] * times), True
        return view

    def place(self, position: int, beside: int | None = None) -> str:
        return self.description.place(
            self._row(position), beside if beside is None else self._row(beside)
        )

    def _row(self, position: int) -> int:
        if self.is_condensed:
            return pc.index(self.cells, self.written[position]).as_py()
        return position

    def cell(self, position: int) -> str:
        text = shown(self.written[position].as_py())
        return f"{self.place(position)}: {text} in column `{self.name}`"

    def refuse_any(self, among: pa.Array, fault: str) -> None:
        if (position := first_index(among)) is not None:
            raise InputError(f"{self.cell(position)} {fault}")

    def decide(
        self, decision: str, value: str, before: pa.Array, after: pa.Array, declared: bool = False
    ) -> None:
        """Records a conversion, if it changed a cell."""
        changed = pc.not_equal(before, after.cast(pa.string()))
        position = first_index(pc.coalesce(changed, before.is_valid()))
        if position is not None:
            self.decisions.append(
                LoadRow(
                    source=self.description.source,
                    column_name=self.name,
                    decision=decision,
                    value=value,
                    declared=declared,
                    example=self.written[position].as_py()[:200],
                )
            )

"""Holds a column of text while it is converted, so that each distinct cell is looked at once."""

from dataclasses import dataclass, field

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.traces.load import LoadRow
from .cells import first_index, pc, plain
from .description import Description
from .intake import shown

_PROBE_ROWS = 4096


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
        self.is_condensed = len(pc.unique(self.cells[:_PROBE_ROWS])) < _PROBE_ROWS * 0.98
        self.written: pa.Array = pc.unique(self.cells) if self.is_condensed else plain(self.cells)

    def spread(self, values: pa.Array) -> pa.Array | pa.ChunkedArray:
        """The whole column, with `values` in place of what is written."""
        if values.equals(self.written):
            return self.cells
        if not self.is_condensed:
            return values
        return pc.take(values, pc.index_in(self.cells, self.written))

    def place(self, position: int) -> str:
        if self.is_condensed:
            position = pc.index(self.cells, self.written[position]).as_py()
        return self.description.place(position)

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

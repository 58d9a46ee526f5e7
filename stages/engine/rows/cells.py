"""Gathers what a column holds in one slot of each unit, with the marks of its table."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....kernels.rows.program import Bits, Cells
from ...tables import cells
from ...tables.description import Description, WrittenRange
from ..core.table_facts import Mask
from .bits import bitmap, bits_of, constant_bits, either, fixed_width, nulls_of
from .circuit import Cell, Exists
from .policy import Units


class Held(NamedTuple):
    """What a quantity holds in each unit."""

    values: pa.Array
    """Null where it is blank. Only text may be a dictionary, and that has no null entry."""
    idle: Mask | None = None
    """The units in which it gives no fact. It may hold anything there, and is not blank."""

    @property
    def filled(self) -> Bits | None:
        values = self.values
        if not values.null_count:
            return None
        is_empty = values.null_count == len(values)
        valid = constant_bits(False, len(values)) if is_empty else bitmap(values, 0)
        return valid if self.idle is None else Bits(valid.data | bits_of(self.idle).data)

    @property
    def blank(self) -> Mask | None:
        if not self.values.null_count:
            return None
        return nulls_of(self.values) if self.idle is None else nulls_of(self.values) & ~self.idle


class Read(NamedTuple):
    """A variable's cells, and the units that they do not describe exactly."""

    cells: Cells
    doubtful: Mask | None = None


class UnitCells:
    """Reads the tables of some units. Each column is joined up, and each mark unpacked, once."""

    def __init__(self, units: Units) -> None:
        self._units, self.count = units, units.count
        self._descriptions = {
            name: Description.of(table.schema, f"`{name}`") for name, table in units.tables.items()
        }
        self._columns: dict[tuple[str, str], pa.Array] = {}
        self._marks: dict[str, Mask] = {}

    def held(self, cell: Cell) -> Held:
        name = cell.table, cell.column
        if name not in self._columns:
            self._columns[name] = one_array(self._units.tables[cell.table][cell.column])
        values, rows = self._columns[name], self._rows(cell.table, cell.slot)
        values = values[: self.count] if rows is None else values.take(positions(rows))
        return Held(values, nulls_of(values) if cell.is_filled else self._idle(cell))

    def applies(self, cell: Cell) -> Cells:
        idle = self.held(cell).idle if cell.is_filled else self._idle(cell)
        return Cells(constant_bits(True, self.count) if idle is None else bits_of(~idle))

    def exists(self, row: Exists) -> Cells:
        padding = self._padding(*row)
        optional = self._marked(*row, self._descriptions[row.table].uncertain)
        holds = constant_bits(True, self.count) if padding is None else bits_of(~padding)
        return Cells(holds, None if optional is None else bits_of(~optional))

    def written_ranges(self, cell: Cell) -> tuple[list[WrittenRange], NDArray[np.int32]] | None:
        """Returns the cells such as `<0.5`, and each unit's position among them from 1, or 0."""
        description, table = self._descriptions[cell.table], self._units.tables[cell.table]
        if cell.column not in description.ranged_rows:
            return None
        own = description.range_positions(cell.column, len(table))
        rows = self._rows(cell.table, cell.slot)
        return description.cell_ranges[cell.column], own if rows is None else np.append(own, 0)[
            rows
        ]

    def _rows(self, table: str, slot: int) -> NDArray[np.int64] | None:
        rows = self._units.rows.get(table)
        return None if rows is None else rows[slot]

    def _padding(self, table: str, slot: int) -> Mask | None:
        rows = self._rows(table, slot)
        return None if rows is None or rows.min(initial=0) >= 0 else rows < 0

    def _idle(self, cell: Cell) -> Mask | None:
        marks = self._descriptions[cell.table].absent.get(cell.column)
        absent = self._marked(cell.table, cell.slot, marks)
        return either(absent, self._padding(cell.table, cell.slot))

    def _marked(self, table: str, slot: int, marks: str | None) -> Mask | None:
        if not marks:
            return None
        if marks not in self._marks:
            unpacked = self._descriptions[table].unpacked(marks, len(self._units.tables[table]))
            # The entry at the end is the one that padding reads.
            self._marks[marks] = np.append(unpacked, False)
        rows = self._rows(table, slot)
        return self._marks[marks][: self.count] if rows is None else self._marks[marks][rows]


def positions(rows: NDArray[np.int64]) -> pa.Array:
    """Returns these rows for Arrow's `take`, which gives a null for each that is negative."""
    valid = pa.py_buffer(bits_of(rows >= 0).data) if rows.min(initial=0) < 0 else None
    data = pa.py_buffer(np.ascontiguousarray(rows, np.int64))
    return pa.Array.from_buffers(pa.int64(), len(rows), [valid, data])


def one_array(column: pa.ChunkedArray) -> pa.Array:
    """Returns a column in the form that `Held` asks for. A float that is no number is blank."""
    values = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_dictionary(values.type):
        entries = values.dictionary
        if cells.is_text(entries) and len(entries) and not entries.null_count:
            return values
    values = cells.plain(values)
    if not pa.types.is_floating(values.type) or not len(values):
        return values
    has_nan = np.isnan(fixed_width(values, f"f{values.type.byte_width}").min())
    return cells.with_blanks(values) if has_nan else values

"""Packs a round's cells for one upload. It mirrors the structs of cuda_batch.h."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..device.uploads import Parcel
from .cuda_code import Usage
from .program import Bits, Cells, RowJob, Variable

BATCH_FIELDS = (
    *("upload", "ranks", "ends", "lines", "verdicts", "tally"),
    *("rows", "variable_count", "output_count", "line_count", "most_turns", "workers"),
)
RANK_BYTES, ENDS_BYTES = 4, 32

_BITS = 0
_CELL_TYPES = {
    np.dtype(name): code
    for code, name in enumerate(("i1", "i2", "i4", "i8", "u1", "u2", "u4", "f8"), _BITS + 1)
}


class Column(NamedTuple):
    low: float
    high: float
    cuts: int
    cut_count: int
    points: int
    point_ranks: int
    point_count: int
    is_listed: bool
    is_sliced: bool
    is_computed: bool
    ends_line: int
    type: int = _BITS
    values: int = 0
    filled: int = 0
    codes: int = 0
    lows: int = 0
    highs: int = 0


_COLUMN = np.dtype([(name, "f8" if name in ("low", "high") else "u8") for name in Column._fields])


class Packer:
    """Makes the parcels of one program. Each has the columns, the cuts and points, and cells."""

    def __init__(self, variables: Sequence[Variable], usages: Sequence[Usage]) -> None:
        self._columns: list[Column] = []

        tables = Parcel()
        tables.add(np.zeros(max(1, len(variables)), _COLUMN))
        for variable, usage in zip(variables, usages, strict=True):
            column = Column(
                low=variable.low,
                high=variable.high,
                cuts=tables.add(np.array(usage.cuts, np.float64)),
                cut_count=len(usage.cuts),
                points=tables.add(np.array([(-math.inf, math.inf), *map(_widened, usage.points)])),
                point_ranks=tables.add(np.array(usage.point_ranks, np.uint32)),
                point_count=len(usage.points),
                is_listed=variable.is_listed,
                is_sliced=usage.is_sliced,
                is_computed=usage.ends_line is not None,
                ends_line=usage.ends_line or 0,
            )
            self._columns.append(column)
        self._head = np.zeros(tables.size, np.uint8)
        tables.copy_to(self._head)

    def parcel(self, job: RowJob) -> Parcel:
        parcel, head = Parcel(), self._head.copy()
        parcel.add(head)
        columns = head[: len(self._columns) * _COLUMN.itemsize].view(_COLUMN)
        for number, (column, cells) in enumerate(zip(self._columns, job.cells, strict=True)):
            columns[number] = _with_cells(column, cells, parcel)
        return parcel


def _widened(point: float) -> tuple[float, float]:
    if point % 1 == 0 and abs(point) <= 2**53:
        return point, point
    return math.nextafter(point, -math.inf), math.nextafter(point, math.inf)


def _with_cells(column: Column, cells: Cells, parcel: Parcel) -> Column:
    def place(array: NDArray[Any] | Bits | None) -> int:
        if array is None:
            return 0
        return parcel.add(array.data if isinstance(array, Bits) else array)

    return column._replace(
        type=_BITS if isinstance(cells.values, Bits) else _CELL_TYPES[cells.values.dtype],
        values=place(cells.values),
        filled=place(cells.filled),
        codes=place(cells.codes),
        lows=place(cells.low),
        highs=place(cells.high),
    )

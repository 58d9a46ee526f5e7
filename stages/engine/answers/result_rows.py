"""Holds the rows of one result table, and turns them into Arrow columns."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..core.ground_program import Atoms, ShownColumns
from ..core.numbers import Kind
from ..core.program import FALSE, KNOWN, POSSIBLE, Indices, Statuses

MOST_DIGITS = 38
"""Of a decimal column. DuckDB reads no wider one."""

_CHUNK_ROWS = 2**17
_FACT, _LAST = np.array([KNOWN], np.uint8), np.array([POSSIBLE, FALSE], np.uint8)


class Relation(NamedTuple):
    """Holds a shown predicate's rows, sorted by world view and then by their arguments."""

    arguments: list[pa.Array]
    atoms: Atoms
    known: NDArray[np.bool_]
    world_view: Indices
    names: Callable[[Indices], list[str]]
    """Of some rows, as clingo spells them."""
    source: ShownColumns | None = None
    source_rows: Indices | slice = slice(None)
    """Where the rows are in `source`, which has their exact values."""
    warnings: Sequence[str] = ()

    @classmethod
    def empty(cls, kinds: Sequence[Kind | None]) -> "Relation":
        rows = np.empty(0, np.int64)
        columns = [pa.nulls(0, arrow_type(kind)) for kind in kinds]
        return cls(columns, rows.astype(np.int32), rows.astype(np.bool_), rows, lambda _rows: [])

    @property
    def arity(self) -> int:
        return len(self.arguments)

    @property
    def untold(self) -> list[int]:
        """The positions of the arguments that hold a null."""
        return [at for at, cells in enumerate(self.arguments) if cells.null_count]

    def first_names(self, world_view: int, known: bool, most: int) -> tuple[int, list[str]]:
        """How many rows have this status there, and the names of the first."""
        total, rows = 0, []
        for chunk in _chunks(len(self.known)):
            found = (self.world_view[chunk] == world_view) & (self.known[chunk] == known)
            if total < most:
                rows += (chunk.start + np.flatnonzero(found)[: most - total]).tolist()
            total += int(np.count_nonzero(found))
        return total, self.names(np.array(rows, np.int64))

    def table(self) -> pa.Table:
        columns = {f"arg{number}": column for number, column in enumerate(self.arguments, 1)}
        status = _in_chunks(self.known, _status_array)
        return pa.table(
            columns | {"status": status, "world_view": _in_chunks(self.world_view, integer_array)}
        )


def arrow_type(kind: Kind | None) -> pa.DataType:
    """Returns the type of a column that has no values to tell more."""
    match kind:
        case "integer":
            return pa.int64()
        case "decimal":
            return pa.decimal128(MOST_DIGITS, 1)
        case "date":
            return pa.date32()
        case "timestamp":
            return pa.timestamp("us")
    return pa.string()


def statuses_of(atoms: Atoms, view: Statuses) -> Statuses:
    return np.concatenate([_FACT, view, _LAST])[atoms]


def selected_rows(
    atoms: Atoms, views: Sequence[Statuses]
) -> tuple[Indices, NDArray[np.bool_], Indices]:
    """The atoms that hold in each world view in turn, whether each is known, and which view."""
    rows, known, counts = [np.empty(0, np.int64)], [np.empty(0, np.bool_)], [0]
    for view in views:
        statuses = statuses_of(atoms, view)
        rows.append(np.flatnonzero(statuses != FALSE))
        known.append(statuses[rows[-1]] == KNOWN)
        counts.append(len(rows[-1]))
    return np.concatenate(rows), np.concatenate(known), np.repeat(np.arange(len(counts)), counts)


def _chunks(rows: int) -> list[slice]:
    return [slice(start, start + _CHUNK_ROWS) for start in range(0, max(rows, 1), _CHUNK_ROWS)]


def _in_chunks(values: NDArray[Any], convert: Callable[[Any], pa.Array]) -> pa.ChunkedArray:
    """Where one value stands for all rows, one chunk does too."""
    chunks = _chunks(len(values))
    if values.strides != (0,):
        return pa.chunked_array([convert(values[chunk]) for chunk in chunks])
    first = convert(values[chunks[0]].copy())
    return pa.chunked_array([first[: len(values[chunk])] for chunk in chunks])


# Arrays are made from buffers: `pa.array` would import numpy.ma, a twentieth of a small run.
def integer_array(numbers: Indices) -> pa.Array:
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def string_array(text: NDArray[np.uint8], offsets: Indices) -> pa.Array:
    small = len(text) < 2**31
    buffers = [
        None,
        pa.py_buffer(offsets.astype(np.int32) if small else offsets),
        pa.py_buffer(text),
    ]
    return pa.Array.from_buffers(
        pa.string() if small else pa.large_string(), len(offsets) - 1, buffers
    )


def _status_array(known: NDArray[np.bool_]) -> pa.Array:
    if known.all():
        text = np.frombuffer(b"known" * len(known), np.uint8)
        return string_array(text, np.arange(0, len(text) + 1, len("known")))
    padded = np.where(known, b"known", b"possible").view(np.uint8)
    lengths = np.where(known, len("known"), len("possible"))
    return string_array(padded[padded != 0], np.concatenate([[0], np.cumsum(lengths)]))

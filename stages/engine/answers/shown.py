"""Names the atoms that a ground program holds only as codes, and makes tables of them."""

import functools
import mmap
import tempfile
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..core.ground_program import ShownColumns
from ..core.names import Signature
from ..core.numbers import Kind
from ..core.program import Indices, Statuses
from . import result_rows
from .result_rows import MOST_DIGITS, Relation

Codes = NDArray[Any]

TYPED = ("decimal", "date", "timestamp")
"""The kinds of column that their values alone do not tell."""

_SPILLED_BLOCK_ROWS = 2**22
_BYTES_PER_TEXT, _BYTES_PER_NUMBER = 48, 200


def loss_warning(signature: Signature, argument: int, loss: str) -> str:
    return (
        f"Argument {argument} of `{signature}` needs over {MOST_DIGITS} digits, which no "
        f"table of numbers holds, so {loss}. The rules have the exact values. To choose the "
        "places yourself, show `@round(X, PLACES)`."
    )


class _Plan(NamedTuple):
    """Says how one column is sorted and decoded."""

    cells: Codes
    key: Codes
    """What to sort by. It is the column itself where its codes are in order."""
    array: Callable[[Codes], pa.Array]
    """Decodes the cells."""
    loss: str | None = None


class NamedColumns:
    """Decodes the columns of one predicate, as names of atoms or as the rows of a table."""

    def __init__(self, shown: ShownColumns) -> None:
        self._shown = shown
        self.signature, self.arguments, self.atoms, self.values, self.memory, *_ = shown

    def at(self, rows: Indices) -> list[str]:
        if self._shown.names is not None:
            return self._shown.names[rows].tolist()
        self._reserve(len(rows) * (128 + _BYTES_PER_TEXT * self.signature.arity))
        columns = [column[rows] for column in self.arguments]
        return self.values.atoms(self.signature.name, columns, len(rows))

    def rows_in(self, views: Sequence[Statuses], kinds: Sequence[Kind | None]) -> Relation:
        count, columns = len(self.atoms), self.arguments
        if self.atoms.strides == (0,) and len(views) == 1:
            rows, known = None, np.broadcast_to(True, count)
            world_view = np.broadcast_to(np.int64(1), count)
        else:
            self._reserve(count * len(views) * (32 + 8 * len(columns)))
            rows, known, world_view = result_rows.selected_rows(self.atoms, views)
            columns = [column[rows] for column in columns]
        # An empty table takes its types from the atoms that it might have held.
        typical = columns if len(known) else self.arguments
        plans = list(map(self._plan, columns, typical, kinds))
        if any(plan.key is not column for plan, column in zip(plans, columns, strict=True)):
            from ..joins.relation import row_keys  # a run without joins is spared their import

            order = np.argsort(row_keys([world_view, *(plan.key for plan in plans)]), kind="stable")
            rows, known = order if rows is None else rows[order], known[order]
            plans = [plan._replace(cells=plan.cells[order]) for plan in plans]
        return Relation(
            [plan.array(plan.cells) for plan in plans],
            self.atoms if rows is None else self.atoms[rows],
            known,
            world_view,
            lambda some: self.at(some if rows is None else rows[some]),
            self._shown,
            slice(None) if rows is None else rows,
            [loss_warning(self.signature, at, p.loss) for at, p in enumerate(plans, 1) if p.loss],
        )

    def _plan(self, column: Codes, typical: Codes, kind: Kind | None) -> _Plan:
        values = self.values
        if kind in TYPED or values.has_exact(typical):
            from .typed_columns import typed_column  # most programs have no exact value

            self._reserve(_BYTES_PER_NUMBER * len(typical))
            distinct, positions = np.unique(typical, return_inverse=True)
            typed, positions = typed_column(values, distinct, kind), positions[: len(column)]
            array = functools.partial(typed.array, values)
            return _Plan(positions, typed.ranks[positions], array, typed.loss)
        if not values.is_symbol(typical).any() and (len(typical) or kind == "integer"):
            return _Plan(column, column, self._integers)
        # Where a column mixes kinds of value, its codes do not sort as its text does.
        if len(column) and not values.are_one_kind((int(column.min()), int(column.max()))):
            return _Plan(column, values.cells(column).dictionary(in_order=True)[1], self._text)
        return _Plan(column, column, self._text)

    def _text(self, column: Codes) -> pa.Array:
        self._reserve(_BYTES_PER_TEXT * len(column))
        return result_rows.string_array(*self.values.cells(column))

    def _integers(self, column: Codes) -> pa.Array:
        """A table too large for memory lies in a file, from which it streams to Parquet."""
        size = 8 * len(column)
        if (
            column.itemsize == 8
            or size < 2**24
            or 2 * size * self.signature.arity < self.memory.left()
        ):
            return result_rows.integer_array(np.ascontiguousarray(column, np.int64))
        try:
            with tempfile.TemporaryFile() as file:
                for start in range(0, len(column), _SPILLED_BLOCK_ROWS):
                    file.write(column[start : start + _SPILLED_BLOCK_ROWS].astype(np.int64).data)
                file.flush()
                mapped = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_READ)
        except OSError:
            fault = "does not fit the temporary folder, and needs more"
            raise self.memory.refusal(f"The result `{self.signature}`", fault) from None
        return result_rows.integer_array(np.frombuffer(mapped, np.int64))

    def _reserve(self, size: int) -> None:
        self.memory.reserve(size, f"The result `{self.signature}`")

"""Names the atoms that the join engine ground, which a ground program holds only as codes."""

import mmap
import tempfile
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ..core.ground_program import ShownColumns
from ..core.program import Indices, Statuses
from ..joins.relation import ends_of, row_keys
from ..joins.values import Codes
from . import result_rows

_SPILLED_BLOCK_ROWS = 2**22
_BYTES_PER_TEXT = 48


class NamedColumns:
    """Decodes the columns of one predicate, as names of atoms or as the rows of a table."""

    def __init__(self, shown: ShownColumns) -> None:
        self.signature, self.arguments, self.atoms, self.values, self.memory = shown

    def at(self, rows: Indices) -> list[str]:
        self._reserve(len(rows) * (128 + _BYTES_PER_TEXT * self.signature.arity))
        columns = [column[rows] for column in self.arguments]
        return self.values.atoms(self.signature.name, columns, len(rows))

    def rows_in(self, views: Sequence[Statuses]) -> result_rows.Relation:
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
        are_text = [not len(codes) or bool(self.values.is_symbol(codes).any()) for codes in typical]
        if (order := self._order_as_text(columns, are_text, world_view)) is not None:
            rows, known = order if rows is None else rows[order], known[order]
            columns = [column[order] for column in columns]
        arguments = [
            self._text(column) if is_text else self._integers(column)
            for column, is_text in zip(columns, are_text, strict=True)
        ]
        atoms = self.atoms if rows is None else self.atoms[rows]
        return result_rows.Relation(
            arguments,
            atoms,
            known,
            world_view,
            lambda some: self.at(some if rows is None else rows[some]),
        )

    def _order_as_text(
        self, columns: Sequence[Codes], are_text: Sequence[bool], world_view: Indices
    ) -> Indices | None:
        """None unless a column mixes kinds of value, whose codes do not sort as their text does."""
        keys = [
            self.values.cells(column).dictionary(in_order=True)[1]
            if is_text and len(column) and not self.values.are_one_kind(ends_of(column))
            else column
            for column, is_text in zip(columns, are_text, strict=True)
        ]
        if all(key is column for key, column in zip(keys, columns, strict=True)):
            return None
        return np.argsort(row_keys([world_view, *keys]), kind="stable")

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

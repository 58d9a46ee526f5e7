"""Says what is not certain in a table, for the stages that pass it on to a `solve`."""

import functools
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .cells import pc
from .description import ROWS, Description
from .encoding import is_result
from .stored import AnyTable, StoredTable, pieces_of

_STATUSES = {"known", "possible", "no"}


class Doubts:
    """One table's unknown cells, uncertain rows and statuses. `name` is how stages name it."""

    def __init__(self, name: str, table: AnyTable) -> None:
        self.name, self.table = name, table
        self.description = Description.of(table.schema, f"`{name}`")
        self._unknown: dict[str, NDArray[np.bool_] | None] = {}

    @functools.cached_property
    def statuses(self) -> Mapping[str, str]:
        """The columns that hold a result's `status` and `world_view`, each with which it holds."""
        if self.description.statuses is not None:
            statuses = self.description.statuses.items()
            return {name: holds for name, holds in statuses if name in self.table.column_names}
        if not is_result(self.table) or not self._held("status") <= _STATUSES:
            return {}
        return {"status": "status", "world_view": "world_view"}

    @property
    def status_columns(self) -> list[str]:
        return [name for name, holds in self.statuses.items() if holds == "status"]

    @property
    def data_columns(self) -> list[str]:
        return [name for name in self.table.column_names if name not in self.statuses]

    @functools.cached_property
    def other_statuses(self) -> set[str]:
        """Which of `possible` and `no` its rows have."""
        return set().union(*map(self._held, self.status_columns)) - {"known"}

    @functools.cached_property
    def untold(self) -> list[str]:
        """The columns that have a null which may stand for a value that rests on a blank."""
        listed = (name for name in self.description.untold if name in self.table.column_names)
        return [name for name in listed if self.blanks(name).any()]

    @property
    def has_other_rows(self) -> bool:
        """Whether its rows, taken without their status, are not those of every filling."""
        return bool(self.description.rests_on_status or self.other_statuses)

    def _held(self, column: str) -> set[str]:
        table = self.table
        if isinstance(table, StoredTable) and table.statuses is not None and column == "status":
            return {status for status, count in table.statuses.items() if count}
        return {
            cell for part in pieces_of(table, [column]) for cell in part[0].unique().to_pylist()
        }

    def marked(self, marks: str | None) -> NDArray[np.bool_]:
        rows = len(self.table)
        return self.description.unpacked(marks, rows) if marks else np.zeros(rows, np.bool_)

    def unknown(self, column: str) -> NDArray[np.bool_] | None:
        """Returns which of a column's cells are unknown, or for ROWS which rows are uncertain."""
        if column not in self._unknown:
            found = self._find_unknown(column)
            self._unknown[column] = found if found is not None and found.any() else None
        return self._unknown[column]

    def _find_unknown(self, column: str) -> NDArray[np.bool_] | None:
        description = self.description
        if column == ROWS:
            return self.marked(description.uncertain) if description.uncertain else None
        if column in description.key:
            return None
        if description.statuses is None and self.statuses and column not in description.untold:
            return None  # any other null in a result is SQL's NULL
        return self.blanks(column) & ~self.marked(description.absent.get(column))

    def blanks(self, column: str) -> NDArray[np.bool_]:
        parts = (blanks_in(part[0]) for part in pieces_of(self.table, [column]))
        return np.concatenate([np.zeros(0, np.bool_), *parts])

    def roots(self, column: str) -> set[str]:
        """Names the unknowns of a column, or of ROWS, by the table that had them first."""
        if self.unknown(column) is None:
            return set()
        return set(self.description.copies.get(column, [f"{self.name}.{column}"]))

    @property
    def is_tied(self) -> bool:
        """Whether it takes the stage that made it to know what the table is in each filling."""
        description = self.description
        is_open = bool(self.statuses and (self.has_other_rows or self.untold))
        return is_open or bool(description.rests_on)


def blanks_in(cells: pa.ChunkedArray) -> NDArray[np.bool_]:
    return pc.is_null(cells, nan_is_null=True).to_numpy(zero_copy_only=False)


def described(table: AnyTable, description: Description) -> AnyTable:
    """Returns a table, which may be on disk, under another description."""
    if not isinstance(table, StoredTable):
        return description.attach(table)
    is_in_order = table.in_key_order and description.key == Description.of(table.schema, "").key
    return table.with_schema(description.attach(table.schema.empty_table()).schema, is_in_order)

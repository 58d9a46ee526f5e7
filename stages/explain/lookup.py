"""Finds the rows that hold a value: by scanning a column, and by an index if asked often."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ..engine.language.values import COMPARISONS
from ..tables.cells import pc, rows_where

# Indexing a column in Python costs about as much as this many passes of Arrow over it.
_MOST_SCANS = 100
_FEW_ROWS = 64


class Cells:
    """A column of 64-bit integers or of text, in which None stands for a null."""

    def __init__(self, values: pa.Array | pa.ChunkedArray) -> None:
        self.values = values
        self.is_text = not pa.types.is_integer(values.type)
        self._scans = 0
        self._index: dict[Any, list[int]] | None = None
        self._listed: list[Any] = []

    def rows_with(self, value: Any) -> Sequence[int]:
        self._scans += 1
        if self._index is None and self._scans > _MOST_SCANS:
            self._index = defaultdict(list)
            for row, held in enumerate(self._all()):
                self._index[held].append(row)
        if self._index is not None:
            return self._index.get(value, ())
        if value is None:
            return rows_where(self.values.is_null())
        if isinstance(value, str) != self.is_text or not (self.is_text or abs(value) < 2**63):
            return ()
        return rows_where(pc.equal(self.values, pa.scalar(value, self.values.type)))

    def rows_within(self, relation: str, limit: int) -> Sequence[int]:
        """Returns the rows whose integer compares so with the limit, and those with a null."""
        numbers = self.values.fill_null(0).to_numpy()
        nulls = self.values.is_null().to_numpy(zero_copy_only=False)
        return np.flatnonzero(COMPARISONS[relation](numbers, limit) | nulls).tolist()

    def at(self, rows: Sequence[int]) -> list[Any]:
        self._scans += 1
        if not self._listed and self._scans <= _MOST_SCANS * 10:
            if len(rows) <= _FEW_ROWS:
                return [self.values[row].as_py() for row in rows]
            return self.values.take(np.asarray(rows)).to_pylist()
        listed = self._all()
        return [listed[row] for row in rows]

    def _all(self) -> list[Any]:
        self._listed = self._listed or self.values.to_pylist()
        return self._listed

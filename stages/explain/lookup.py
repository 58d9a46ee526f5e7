"""Finds the rows that hold a value: by scanning a column, and by an index if asked often."""

from collections import defaultdict
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from ..engine.core.numbers import decimal_text, places_of, simplest
from ..engine.language.values import COMPARISONS
from ..tables.cells import pc, rows_where

# Indexing a column in Python costs about as much as this many passes of Arrow over it.
_MOST_SCANS = 100
_FEW_ROWS = 64


class Cells:
    """A column of 64-bit integers or of text, in which None stands for a null.

    Decimals are kept as text, in their one spelling, and are asked for and given as numbers.
    """

    def __init__(self, values: pa.Array | pa.ChunkedArray, are_decimals: bool = False) -> None:
        self.values, self.are_decimals = values, are_decimals
        self.is_text = not pa.types.is_integer(values.type)
        self._takes = 0
        self._found: dict[Any, Sequence[int]] = {}
        self._index: dict[Any, list[int]] | None = None
        self._listed: list[Any] = []

    def rows_with(self, value: Any) -> Sequence[int]:
        if self._index is None and len(self._found) >= _MOST_SCANS:
            self._index = defaultdict(list)
            for row, held in enumerate(self._all()):
                self._index[held].append(row)
        if self._index is not None:
            return self._index.get(value, ())
        if value not in self._found:
            self._found[value] = self._scan(value)
        return self._found[value]

    def _scan(self, value: Any) -> Sequence[int]:
        if value is None:
            return rows_where(self.values.is_null())
        if self.are_decimals:
            if not isinstance(value, int | Fraction) or places_of(value) is None:
                return ()
            value = decimal_text(value)
        is_integer = isinstance(value, int) and abs(value) < 2**63
        if not (isinstance(value, str) if self.is_text else is_integer):
            return ()
        return rows_where(pc.equal(self.values, pa.scalar(value, self.values.type)))

    def rows_within(self, relation: str, limit: int) -> Sequence[int]:
        """Returns the rows whose integer compares so with the limit, and those with a null."""
        numbers = self.values.fill_null(0).to_numpy()
        nulls = self.values.is_null().to_numpy(zero_copy_only=False)
        return np.flatnonzero(COMPARISONS[relation](numbers, limit) | nulls).tolist()

    def at(self, rows: Sequence[int]) -> list[Any]:
        self._takes += 1
        if not self._listed and self._takes <= _MOST_SCANS * 10:
            if len(rows) <= _FEW_ROWS:
                return self._read([self.values[row].as_py() for row in rows])
            return self._read(self.values.take(np.asarray(rows)).to_pylist())
        listed = self._all()
        return [listed[row] for row in rows]

    def _all(self) -> list[Any]:
        self._listed = self._listed or self._read(self.values.to_pylist())
        return self._listed

    def _read(self, cells: list[Any]) -> list[Any]:
        if not self.are_decimals:
            return cells
        return [None if cell is None else simplest(Fraction(cell)) for cell in cells]

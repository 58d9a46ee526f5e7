"""Reads a run's stored table a piece at a time, with the meaning that the run gave it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ..engine.analysis.column_cells import without_nan
from ..engine.analysis.columns import Column, feeds_of
from ..engine.analysis.filled_cells import FilledColumn
from ..engine.analysis.surveys import Surveyed
from ..engine.core.names import MISSING
from ..engine.core.numbers import Range
from ..engine.core.table_facts import Mask
from ..engine.language.values import Value
from ..store.solves import StoredSolve
from ..tables import stored
from ..tables.description import Description
from ..tables.parts import TableMarks
from ..tables.released import as_released
from ..tables.survey import survey
from .lookup import Cells
from .pieces import Layout, Pieces

BLANK_CELL = (MISSING.value,)


class ColumnPiece(Cells):
    """Some rows of a column, with their marks. They are numbered from its own first row."""

    def __init__(self, column: Column) -> None:
        is_plain = column.stored.type in (pa.int64(), pa.string()) and column.kind != "decimal"
        super().__init__(column.stored if is_plain else column.values, column.kind == "decimal")
        self.column, self.filled = column, FilledColumn.of(column)

    @functools.cached_property
    def optional(self) -> Mask | None:
        description = self.column.description
        marks = description.uncertain
        return description.unpacked(marks, len(self.values)) if marks else None

    @functools.cached_property
    def _blank_rows(self) -> np.ndarray:
        return np.flatnonzero(self.column.blanks)  # pyright: ignore[reportArgumentType]

    def range_at(self, row: int) -> Range | None:
        """That of a blank cell, if the column's blanks have ranges."""
        if (ranges := self.column.blank_ranges) is None:
            return None
        return ranges.distinct[ranges.of_rows[np.searchsorted(self._blank_rows, row)]]

    def terms(self, rows: Sequence[int]) -> list[Value]:
        values, is_bare = self.at(rows), self.column.bare
        return [BLANK_CELL if cell is None else (cell,) if is_bare else cell for cell in values]


class StoredTable:
    """One stored table. Each piece of a column is read when it is asked for.

    A large table with a key has many pieces, and its survey tells what a whole column holds.
    """

    def __init__(self, name: str, solve: StoredSolve, quoting: bool) -> None:
        self.name, self.is_old = name, solve.saw_decimals_as_text
        self._file = file = solve.inputs[name]
        self.feeds = list(feeds_of({name: file.schema().empty_table()}, quoting))
        self._empty = {column.name: column for feed in self.feeds for column in feed.columns}
        has_key = bool(self.feeds[0].columns[0].description.key)
        self.layout = Layout(file, has_key and not self.is_old and file.is_large())
        self.row_count = self.layout.starts[-1]
        self.column = functools.cache(self._column)
        self.pieces = functools.cache(self._pieces)

    def _column(self, header: str) -> Column:
        """Returns the whole of it, or its survey."""
        headers = self._with_ends(header)
        if self.layout.is_cut:
            table = self._file.table()
            assert isinstance(table, stored.StoredTable)
            whole = Surveyed(table, survey(table, headers))
            return self._column_in(whole.survey.rows, header, whole)
        table = self._file.read(headers)
        return self._column_in(as_released(table, self.name) if self.is_old else table, header)

    def _pieces(self, header: str) -> Pieces[ColumnPiece]:
        column, layout = self.column(header), self.layout
        if not layout.is_cut:
            return Pieces(layout, lambda _: ColumnPiece(column))
        # Other columns' marks would take longer to cut than its own cells take to read.
        whole = self._empty[header].description
        absent, ranged = (
            {name: rows for name, rows in marked.items() if name == header}
            for marked in (whole.absent, whole.ranged_rows)
        )
        marks = TableMarks(replace(whole, absent=absent, ranged_rows=ranged), self.row_count)
        settled = {**column.siblings, header: column}

        def read(number: int) -> ColumnPiece:
            description = marks.description_of(slice(*layout.starts[number : number + 2]))
            part = description.attach(layout.read(number, self._with_ends(header)))
            return ColumnPiece(self._column_in(part, header, settled=settled))

        return Pieces(layout, read)

    def _with_ends(self, header: str) -> list[str]:
        """Adds the columns that hold the ends of its blanks' ranges."""
        domain = self._empty[header].description.domains.get(header)
        ends = domain.values() if isinstance(domain, dict) else ()
        return [name for name in self._empty if name == header or name in ends]

    def _column_in(
        self,
        table: pa.Table,
        header: str,
        whole: Surveyed | None = None,
        settled: Mapping[str, Column] = {},
    ) -> Column:
        """A piece's columns keep the kinds of the whole ones, which are in `settled`."""
        given = {"description": Description.of(table.schema, f"`{self.name}`"), "whole": whole}
        siblings = {
            name: replace(
                self._empty[name],
                stored=without_nan(table[name]),
                settled_kind=settled[name].kind if settled else None,
                **given,
            )
            for name in self._with_ends(header)
        }
        return replace(siblings[header], siblings=siblings)

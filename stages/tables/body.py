"""Makes a table of the rows below the header: without empty rows, a footer or an index."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError
from .cells import all_match, first_index, pc
from .description import Description
from .foreign_rows import RowCheck
from .header import Header
from .intake import Intake, setting

Columns = Mapping[int, pa.ChunkedArray]
"""Text by position, and null where a cell is empty."""

PANDAS_INDEX = "Unnamed: 0"


def empty_rows(columns: Columns) -> NDArray[np.int64]:
    first, *others = columns.values()
    rows = np.flatnonzero(_is_empty(first).to_numpy())
    for column in others:
        if len(rows):
            rows = rows[_is_empty(column.take(rows)).to_numpy()]
    return rows


def _is_empty(column: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.utf8_is_space(column).fill_null(True)


def tabulate(
    columns: Columns,
    header: Header,
    intake: Intake,
    ragged: Mapping[int, InputError] = {},
    wanted: Collection[int] | None = None,
) -> tuple[pa.Table, Description]:
    """`ragged` has the refusal for each row that must not stay. `wanted` columns are judged."""
    body = Body(header, intake)
    (columns,) = *body.add(columns, ragged), *body.finish()
    judged, check = row_check(header, columns if wanted is None else wanted, intake)
    if cells := [columns[position] for position in judged]:
        check.see(cells)
        check.require_only_data(body.description, lambda: [cells])
    named = {header.names[at]: column for at, column in columns.items() if body.is_data(at)}
    return pa.table(named), body.description


def row_check(
    header: Header, wanted: Collection[int], intake: Intake
) -> tuple[list[int], RowCheck]:
    """Returns the columns by which rows are judged, and the check that does so."""
    named = [at for at, name in enumerate(header.names) if name and (at or name != PANDAS_INDEX)]
    judged = [position for position in named if position in wanted]
    return judged, RowCheck([header.names[at] for at in judged], intake, judged != named)


class _Held(NamedTuple):
    """Some rows, of which the last may yet turn out to be a footer."""

    columns: Columns
    first: int
    kept: NDArray[np.bool_]
    ragged: Mapping[int, InputError]

    def spelt(self, index: int) -> str:
        return " ".join(column[index].as_py() or "" for column in self.columns.values()).strip()


class Body:
    """Takes the rows below a header in stretches, and gives back those that are data."""

    def __init__(self, header: Header, intake: Intake) -> None:
        self._header, self._intake, self._first_row = header, intake, header.row + 1
        self.description = Description(
            intake.source, self._first_row, has_unsure_header=header.is_unsure
        )
        """Its `empty_rows` grow as rows are given back."""
        self.rows_taken = self.rows_given = 0
        self._held: list[_Held] = []
        self._skipped: dict[int, str] = {}
        self._empty: list[NDArray[np.int64]] = []
        self._first_filled: dict[int, int] = {}
        """For each column with no name, the first row in which it has a value."""
        self._may_be_index, self._last_index = header.names[0] in ("", PANDAS_INDEX), None

    def add(self, columns: Columns, ragged: Mapping[int, InputError] = {}) -> list[Columns]:
        """Returns the earlier stretches that are now sure to be no footer.

        The keys of `ragged` count from the first row of the whole body.
        """
        kept = np.ones(len(next(iter(columns.values()))), np.bool_)
        kept[empty := empty_rows(columns)] = False
        self._empty.append(empty + self.rows_taken)
        self._held.append(held := _Held(columns, self.rows_taken, kept, ragged))
        for number in self._intake.settings.skip_rows:
            if 0 <= (index := number - self._first_row - held.first) < len(kept):
                kept[index], self._skipped[number] = False, held.spelt(index)
        self.rows_taken += len(kept)
        released, footer = [], self._intake.settings.footer or 0
        while sum(np.count_nonzero(later.kept) for later in self._held[1:]) > footer:
            released.append(self._released(self._held.pop(0), self.rows_taken))
        return released

    def finish(self) -> list[Columns]:
        """Returns the last stretches, and records what was left out."""
        intake, settings, first_row = self._intake, self._intake.settings, self._first_row
        for number in settings.skip_rows:
            if number not in self._skipped:
                raise InputError(
                    f"{intake.source} has no row {number} below its header. Remove it here.",
                    ("skip_rows",),
                )
            intake.decide("skip_rows", f"row {number}", self._skipped[number])
        surplus = sum(np.count_nonzero(held.kept) for held in self._held) - (settings.footer or 0)
        end = 0
        for held in self._held:
            rows = np.flatnonzero(held.kept)
            staying = rows[: max(surplus, 0)]
            for index in rows[len(staying) :].tolist():
                held.kept[index] = False
                intake.decide("footer", f"row {held.first + index + first_row}", held.spelt(index))
            surplus -= len(rows)
            end = held.first + int(staying[-1]) + 1 if len(staying) else end
        released = [self._released(held, end) for held in self._held]
        empty = np.concatenate(self._empty)
        if len(inner := empty[empty < end]):
            intake.decide("empty rows", len(inner), f"row {inner[0] + first_row}")
            self._require_no_lost_blank(np.setdiff1d(inner + first_row, settings.skip_rows))
        return released

    def _require_no_lost_blank(self, empty: NDArray[np.int64]) -> None:
        """A lone column's blank is an empty row, unless it is a key or the file is spaced out."""
        intake, has_key = self._intake, getattr(self._intake.settings, "key", None)
        if len(self._header.names) == 1 and not has_key and 0 < len(empty) < self.rows_given:
            skipped = sorted([*intake.settings.skip_rows, *empty[:200].tolist()])
            raise InputError(
                f"{intake.source} row {empty[0]} is empty, which could be a blank cell or no row. "
                f"For a blank, write `?`. Or remove it, or {setting(f'`skip_rows: {skipped}`')}."
            )

    def _released(self, held: _Held, end: int) -> Columns:
        """No row from `end` on is kept, so those are no gaps."""
        for index, refusal in held.ragged.items():
            if held.kept[index - held.first]:
                raise refusal
        count = min(max(end - held.first, 0), len(held.kept))
        gaps = np.flatnonzero(~held.kept[:count]) + held.first + self._first_row
        self.description.empty_rows.extend(gaps.tolist())
        columns = {
            position: column.filter(held.kept) if len(gaps) else column[:count]
            for position, column in held.columns.items()
        }
        if count > len(gaps):
            self._look_at_unnamed(columns)
            self.rows_given += count - len(gaps)
        return columns

    def _look_at_unnamed(self, columns: Columns) -> None:
        if self._may_be_index:
            cells = columns[0]
            self._may_be_index = not cells.null_count and all_match(cells, r"^(0|[1-9]\d*)$")
            self._last_index = cells[-1].as_py()
        for position, column in columns.items():
            if not self._header.names[position] and position not in self._first_filled:
                row = first_index(pc.invert(_is_empty(column)))
                self._first_filled |= {} if row is None else {position: self.rows_given + row}

    @property
    def has_index(self) -> bool:
        """Whether the first column is a dataframe's index, by the rows so far."""
        return self._may_be_index and self.rows_given > 0

    def is_data(self, position: int) -> bool:
        """Once all rows are in. It refuses a column that has values and no name."""
        header, intake, name = self._header, self._intake, self._header.names[position]
        if position == 0 and self.has_index:
            intake.decide("index", "column 1 left out", name or None)
            if self._last_index not in (str(self.rows_given - 1), str(self.rows_given)):
                intake.warn(
                    f"{intake.source}:{header.row}: column 1 has no name, and is left out as a "
                    "dataframe's index. If it holds ids, name it."
                )
            return False
        if (row := self._first_filled.get(position)) is not None:
            raise InputError(
                f"{intake.source}:{header.row}: column {position + 1} has no name, but row "
                f"{self.description.row_number(row)} has a value there. Name the column, or "
                f"{setting('`header: [name, ...]`')}, with `skip_rows` for the file's own header."
            )
        return bool(name)

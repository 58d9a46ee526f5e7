"""Makes a table of the rows below the header: without empty rows, a footer or an index."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError
from .cells import all_match, first_index, pc
from .description import Description
from .foreign_rows import require_only_data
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
    columns: Columns, header: Header, intake: Intake, ragged: Mapping[int, InputError] = {}
) -> tuple[pa.Table, Description]:
    """`ragged` has the refusal for each row that must not stay."""
    settings, first_row = intake.settings, header.row + 1
    kept = np.ones(len(next(iter(columns.values()))), np.bool_)
    kept[empty := empty_rows(columns)] = False

    def leave_out(decision: str, index: int) -> None:
        kept[index] = False
        row = " ".join(column[index].as_py() or "" for column in columns.values())
        intake.decide(decision, f"row {index + first_row}", row.strip())

    for number in settings.skip_rows:
        if not 0 <= number - first_row < len(kept):
            raise InputError(
                f"{intake.source} has no row {number} below its header. Remove it here.",
                ("skip_rows",),
            )
        leave_out("skip_rows", number - first_row)
    for index in np.flatnonzero(kept)[-settings.footer :] if settings.footer else ():
        leave_out("footer", int(index))
    for index, refusal in ragged.items():
        if kept[index]:
            raise refusal

    end = len(kept) - int(np.argmax(kept[::-1])) if kept.any() else 0
    gaps = (np.flatnonzero(~kept[:end]) + first_row).tolist()
    description = Description(intake.source, first_row, gaps)
    columns = {
        position: column.filter(kept) if gaps else column[:end]
        for position, column in columns.items()
    }
    if len(inner := empty[empty < end]):
        intake.decide("empty rows", len(inner), f"row {inner[0] + first_row}")
        if len(header.names) == 1:
            intake.warn(
                f"{intake.source} row {inner[0] + first_row} is empty, and no row. "
                "For a blank cell, write `?`."
            )
    names = [header.names[position] for position in columns]
    require_only_data(list(columns.values()), names, description, intake)
    named = {
        header.names[position]: column
        for position, column in columns.items()
        if _is_data(position, column, header, description, intake)
    }
    return pa.table(named), description


def _is_data(
    position: int, column: pa.ChunkedArray, header: Header, description: Description, intake: Intake
) -> bool:
    name = header.names[position]
    if position == 0 and name in ("", PANDAS_INDEX) and _is_index(column):
        intake.decide("index", "column 1 left out", name or None)
        if column[-1].as_py() not in (str(len(column) - 1), str(len(column))):
            intake.warn(
                f"{intake.source}:{header.row}: column 1 has no name, and is left out as a "
                "dataframe's index. If it holds ids, name it."
            )
        return False
    if name:
        return True
    if (row := first_index(pc.invert(_is_empty(column)))) is not None:
        raise InputError(
            f"{intake.source}:{header.row}: column {position + 1} has no name, but row "
            f"{description.row_number(row)} has a value there. Name the column, or "
            f"{setting('`header:` to the number of the row that names the columns')}."
        )
    return False


def _is_index(column: pa.ChunkedArray) -> bool:
    return len(column) > 0 and not column.null_count and all_match(column, r"^(0|[1-9]\d*)$")

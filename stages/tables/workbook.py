"""Reads one sheet of an .xlsx workbook. Its cells come out as text, as from a CSV file."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook

from ...schemas.errors import InputError, suggest
from .body import tabulate
from .description import Description
from .header import SAMPLE_ROWS, find_header
from .intake import Intake, setting
from .workbook_survey import Merged, Package


def read_workbook(content: bytes, intake: Intake) -> tuple[pa.Table, Description]:
    intake.settle_format("a workbook", "sheet", "header", "skip_rows", "footer")
    try:
        package = Package(content, intake.source)
        name = _chosen_sheet(package, intake)
        errors, padded = package.survey(name), package.zero_padded(name)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            rows: list[list[Any]] = workbook.get_sheet_by_name(name).to_python(
                skip_empty_area=False
            )
        # The library gives an error as an empty cell, which would pass for a blank.
        for (row, column), text in errors.items():
            rows[row][column] = text
        merged = package.merged_down(name)
    except (
        CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
        EOFError,
        LookupError,
        RuntimeError,
        ValueError,
    ) as error:
        raise InputError(
            f"{intake.source} is not readable as an .xlsx workbook ({error}). "
            "Save it as one again, or as CSV."
        ) from None
    intake.decide("sheet", name)
    for (row, column), digits in padded.items():
        cell = rows[row][column] if row < len(rows) and column < len(rows[row]) else None
        if isinstance(cell, float) and cell.is_integer():
            rows[row][column] = f"{int(cell):0{digits}}"

    given = intake.settings.header
    sample = rows[: SAMPLE_ROWS + (given if isinstance(given, int) else 0)]
    header = find_header([[(_text(cell) or "").strip() for cell in row] for row in sample], intake)
    if rows and len(header.names) != len(rows[0]):
        raise InputError(
            f"{intake.source} has {len(rows[0])} columns. Give as many names.", ("header",)
        )
    _fill_merged(rows, [cell for cell in merged if cell.row >= header.row], intake)
    columns = list(zip(*rows[header.row :], strict=True)) or [()] * len(header.names)
    return tabulate(dict(enumerate(map(_texts, columns))), header, intake)


def _fill_merged(rows: list[list[Any]], merged: Sequence[Merged], intake: Intake) -> None:
    """Its other rows would pass for blanks."""
    filled, taken_until = [], {}
    for first, end, column, name in merged:
        if first < taken_until.get(column, 0):
            raise InputError(f"{intake.source}: the merged cell {name} overlaps another. Split it.")
        taken_until[column] = end
        value = rows[first][column] if first < len(rows) and column < len(rows[first]) else ""
        below = [row for row in rows[first + 1 : end] if any(cell != "" for cell in row)]
        if value != "" and below:
            filled.append(name)
            for row in below:
                row[column] = value
    if filled:
        intake.decide("merged cells", len(filled), filled[0])
        intake.warn(
            f"{intake.source}: cell {filled[0]} is merged over several rows, and each of them is "
            "given its value. If it is an amount that they share, split it."
        )


def _chosen_sheet(package: Package, intake: Intake) -> str:
    given = intake.settings.sheet
    if given is not None:
        if given not in package.sheets:
            hint = suggest(given, package.sheets, "sheets")
            raise InputError(f"{intake.source} has no sheet `{given}`. {hint}", ("sheet",))
        return given
    filled = [name for name in package.visible if package.has_values(name)]
    if len(filled) > 1:
        tables = [name for name in filled if package.has_several_columns(name)]
        if len(tables) == 1:
            intake.warn(
                f"{intake.source}: the sheet `{tables[0]}` is read, since the others look like "
                f"notes. To say which to read, {setting(f'`sheet: {tables[0]}`')}."
            )
            return tables[0]
        raise InputError(
            f"{intake.source} has the sheets {', '.join(f'`{name}`' for name in filled[:20])}. "
            f"Keep one, or {setting(f'`sheet: {filled[0]}`')}."
        )
    return (filled or list(package.sheets))[0]


def _texts(cells: Sequence[Any]) -> pa.ChunkedArray:
    if datetime in map(type, cells):  # the library drops the time from those at midnight
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return pa.chunked_array([pa.array(map(_text, cells), pa.string(), size=len(cells))])


def _text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell or None
    if isinstance(cell, float):
        # A spreadsheet shows 15 digits, and 0.1 + 0.2 as 0.3.
        return str(int(cell)) if cell.is_integer() and abs(cell) <= 2**53 else f"{cell:.15G}"
    return str(cell).lower() if isinstance(cell, bool) else str(cell)

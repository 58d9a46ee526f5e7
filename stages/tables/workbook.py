"""Reads one sheet of an .xlsx, .xls or .ods workbook. Its cells come out as text, as from CSV."""

import io
import zipfile
import zlib
from collections.abc import Sequence
from datetime import date, datetime, time
from typing import Any
from xml.etree import ElementTree

import pyarrow as pa
from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from ...schemas.errors import InputError, suggest
from .body import tabulate
from .description import Description
from .header import SAMPLE_ROWS, find_header
from .intake import Intake, setting
from .ods_survey import OdsSurvey
from .workbook_survey import Merged, Survey, cell_name, unpacked
from .xlsx_survey import XlsxSurvey

_FAILURES = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError),
    *(EOFError, LookupError, OverflowError, RuntimeError, ValueError),
)


def read_workbook(content: bytes, intake: Intake) -> tuple[pa.Table, Description]:
    intake.settle_format("a workbook", "sheet", "header", "skip_rows", "footer", "merged_cells")
    try:
        survey = _survey(content, intake.source)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            sheet = _chosen_sheet(workbook, survey, intake)
        texts, merged = survey.findings(sheet.name)
        rows: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    except BaseException as error:
        # A panic in Rust has a class that cannot be imported.
        if not isinstance(error, _FAILURES) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{intake.source} is not readable as an .xlsx, .xls or .ods workbook ({error}). "
            "Save it as one again, or as CSV."
        ) from None
    intake.decide("sheet", sheet.name)
    if texts:
        height, width = (max(ends) + 1 for ends in zip(*texts, strict=True))
        width = max(width, len(rows[0]) if rows else 0)
        rows = [row + [""] * (width - len(row)) for row in rows + [[]] * (height - len(rows))]
        for (row, column), text in texts.items():
            rows[row][column] = text

    given = intake.settings.header
    sample = rows[: SAMPLE_ROWS + (given if isinstance(given, int) else 0)]
    header = find_header([[(_text(cell) or "").strip() for cell in row] for row in sample], intake)
    if rows and len(header.names) != len(rows[0]):
        raise InputError(
            f"{intake.source} has {len(rows[0])} columns. Give as many names.", ("header",)
        )
    _fill_merged(rows, [m for m in merged if header.row <= m.row < m.end_row - 1], intake)
    columns = list(zip(*rows[header.row :], strict=True)) or [()] * len(header.names)
    return tabulate(dict(enumerate(map(_texts, columns))), header, intake)


def _survey(content: bytes, source: str) -> Survey:
    if not content.startswith(b"PK"):
        from .xls_survey import XlsSurvey

        return XlsSurvey(content, source)
    archive = unpacked(content, source)
    names = [name.replace("\\", "/") for name in archive.namelist()]
    if "content.xml" in names:
        return OdsSurvey(archive, len(content), source)
    if not {"_rels/.rels", "xl/workbook.xml"} & set(names) or "xl/workbook.bin" in names:
        raise InputError(
            f"{source} is an archive, and not an .xlsx workbook. "
            "Unpack it, or save the table as .xlsx or CSV."
        )
    return XlsxSurvey(archive, len(content), source)


def _fill_merged(rows: list[list[Any]], merged: Sequence[Merged], intake: Intake) -> None:
    """Its other rows would pass for blanks."""
    filled, taken_until = [], {}
    for first, end, column in sorted(merged):
        name = cell_name(first, column)
        if first < taken_until.get(column, 0):
            raise InputError(f"{intake.source}: the merged cell {name} overlaps another. Split it.")
        taken_until[column] = end
        value = rows[first][column] if first < len(rows) and column < len(rows[first]) else ""
        below = [row for row in rows[first + 1 : end] if any(cell != "" for cell in row)]
        if value == "" or not below:
            continue
        if type(value) in (int, float) and not intake.settings.merged_cells:
            raise InputError(
                f"{intake.source}: cell {name} is merged over several rows, and holds "
                f"{_text(value)}. If that is an amount which they share, split the cell. If each "
                f"of them has it, {setting('`merged_cells: repeat`')}."
            )
        filled.append(name)
        for row in below:
            row[column] = value
    if filled:
        intake.decide("merged cells", len(filled), filled[0])
    if filled and not intake.settings.merged_cells:
        intake.warn(
            f"{intake.source}: cell {filled[0]} is merged over several rows, and each of them is "
            f"given its value. To say so, {setting('`merged_cells: repeat`')}."
        )


def _chosen_sheet(workbook: CalamineWorkbook, survey: Survey, intake: Intake) -> CalamineSheet:
    def loaded(name: str) -> CalamineSheet:
        survey.require_modest(name)
        return workbook.get_sheet_by_name(name, load_merged_cells=False)

    given = intake.settings.sheet
    if given is not None:
        if given not in workbook.sheet_names:
            hint = suggest(given, workbook.sheet_names, "sheets")
            raise InputError(f"{intake.source} has no sheet `{given}`. {hint}", ("sheet",))
        return loaded(given)
    visible = [
        sheet.name
        for sheet in workbook.sheets_metadata
        if (sheet.visible, sheet.typ) == (SheetVisibleEnum.Visible, SheetTypeEnum.WorkSheet)
    ]
    filled, tables = [], []
    for sheet in map(loaded, visible):
        if sheet.height:
            filled.append(sheet.name)
            if len(visible) == 1 or (len(tables) < 2 and not _is_prose(sheet)):
                tables.append(sheet)
    if len(filled) > 1 and len(tables) != 1:
        raise InputError(
            f"{intake.source} has the sheets {', '.join(f'`{name}`' for name in filled[:20])}. "
            f"Keep one, or {setting(f'`sheet: {filled[0]}`')}."
        )
    if len(filled) > 1:
        intake.warn(
            f"{intake.source}: the sheet `{tables[0].name}` is read, since the others look like "
            f"notes. To say which to read, {setting(f'`sheet: {tables[0].name}`')}."
        )
    return tables[0] if tables else loaded((filled or workbook.sheet_names)[0])


def _is_prose(sheet: CalamineSheet) -> bool:
    """A single column is a list, and so a table, unless half its cells have several words."""
    if sheet.width > 1:
        return False
    cells = [cell for (cell,) in sheet.to_python() if cell != ""]
    phrases = sum(isinstance(cell, str) and " " in cell.strip() for cell in cells)
    return len(cells) == 1 or 2 * phrases >= len(cells)


def _texts(cells: Sequence[Any]) -> pa.ChunkedArray:
    kinds = set(map(type, cells))
    # Among numbers an error makes the column text, which shows. Among labels it would pass for one.
    if CellError in kinds and kinds <= {CellError, str, bool}:
        cells = ["?" if isinstance(cell, CellError) else cell for cell in cells]
    if datetime in kinds:  # the library drops the time from those at midnight
        cells = [datetime.combine(cell, time()) if type(cell) is date else cell for cell in cells]
    return pa.chunked_array([pa.array(map(_text, cells), pa.string(), size=len(cells))])


def _text(cell: Any) -> str | None:
    if isinstance(cell, str):
        return cell or None
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):
        # A spreadsheet shows 15 digits, and 0.1 + 0.2 as 0.3.
        return str(int(cell)) if cell.is_integer() and abs(cell) <= 2**53 else f"{cell:.15G}"
    return str(cell).lower() if isinstance(cell, bool) else str(cell)

"""Writes a table as an .xlsx workbook. Text is stored as text, and never as a formula or a link."""

import math
import re
import tempfile
import unicodedata
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import xlsxwriter
from xlsxwriter.exceptions import XlsxFileError

from ...schemas.errors import InputError
from .cells import DECIMAL
from .description import Description
from .written_cells import python_values

# A spreadsheet's own limits.
MOST_ROWS, MOST_COLUMNS, MOST_CHARACTERS, MOST_DIGITS = 2**20 - 1, 2**14, 2**15 - 1, 15
_FIRST_DAY = date(1900, 3, 1)
# In characters. Longer text is wrapped.
_WIDEST_COLUMN, _FILTER_BUTTON = 90, 3
_OTHER_FORMAT = "Write .csv or .parquet."


def require_room_in_a_sheet(rows: int, columns: int) -> None:
    if rows > MOST_ROWS or columns > MOST_COLUMNS:
        raise InputError(
            f"A sheet holds {MOST_ROWS:,} rows of {MOST_COLUMNS:,} columns, and this table has "
            f"{rows:,} of {columns:,}. {_OTHER_FORMAT}",
            ("path",),
        )


def write_workbook(table: pa.Table, file: Path, progress: Callable[[int], None]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        try:
            with xlsxwriter.Workbook(str(file), options) as workbook:
                _write_sheet(table, workbook, progress)
        except XlsxFileError as error:
            raise OSError(str(error)) from None


def _write_sheet(table: pa.Table, workbook: Any, progress: Callable[[int], None]) -> None:
    sheet, names = workbook.add_worksheet(), table.column_names
    day, moment = (
        workbook.add_format({"num_format": form}) for form in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss")
    )
    heading, wrapped = (workbook.add_format({style: True}) for style in ("bold", "text_wrap"))
    widths = [_width(name) + _FILTER_BUTTON for name in names]
    description = Description.of(table.schema, "")
    decimals = {*description.sql_types, *description.cell_ranges}
    forms = (_number_format(field, description) for field in table.schema)
    amounts = [form and workbook.add_format({"num_format": form}) for form in forms]

    def write(row: int, column: int, cell: Any) -> None:
        text = f"{cell:f}" if isinstance(cell, Decimal) else str(cell)
        widths[column] = max(widths[column], width := _width(text))
        style = heading if not row else wrapped if width > _WIDEST_COLUMN else None
        if isinstance(cell, bool):
            sheet.write_boolean(row, column, cell)
        elif _is_number(cell):
            sheet.write_number(row, column, cell, amounts[column])
            if amounts[column]:  # A sign, commas and a last 0 need room too.
                widths[column] = max(widths[column], width + width // 3 + 2)
        elif _is_date(cell):
            sheet.write_datetime(row, column, cell, moment if isinstance(cell, datetime) else day)
        elif len(text) > MOST_CHARACTERS:
            raise InputError(
                f"Row {row} of column `{names[column][:60]}` has {len(text):,} characters, and a "
                f"workbook's cell holds {MOST_CHARACTERS:,}. {_OTHER_FORMAT}",
                ("path",),
            )
        elif text.startswith("<r>") and text.endswith("</r>"):
            # The library would take this for its own markup, and write it out unescaped.
            sheet.write_rich_string(
                row, column, text[:1], text[1:2], text[2:], *filter(None, [style])
            )
        else:
            sheet.write_string(row, column, text, style)

    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), max(len(names) - 1, 0))
    for column, name in enumerate(names):
        write(0, column, name)
    row = 0
    for batch in table.to_batches(2**12):
        progress(row)
        for cells in zip(*map(python_values, batch.columns, names), strict=True):
            row += 1
            for column, cell in enumerate(cells):
                if cell is not None:
                    is_numeral = names[column] in decimals and re.match(DECIMAL, cell)
                    is_decimal = is_numeral and _is_number(Decimal(cell))
                    write(row, column, Decimal(cell) if is_decimal else cell)
    for column, width in enumerate(widths):
        # A column is measured in digits, and capital letters are wider than those.
        sheet.set_column(column, column, min(width, _WIDEST_COLUMN) * 1.15 + 2)


def _number_format(field: pa.Field, description: Description) -> str | None:
    """Shows a column with the sign that it was written with, and with all its places."""
    unit = None if field.name in description.scales else description.units.get(field.name)
    if not unit or not (pa.types.is_integer(field.type) or pa.types.is_decimal(field.type)):
        return None
    places = getattr(field.type, "scale", 0)
    if unit == "%":
        return f"0.{'0' * (places - 2)}".rstrip(".") + "%"
    return f'"{unit}"#,##0' + f".{'0' * max(places, 2)}" * (places > 0)


def _width(text: str) -> int:
    """Chinese, Japanese and Korean characters take two places each."""
    if text.isascii():
        return len(text)
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)


def _is_number(cell: Any) -> bool:
    """One with more digits than a spreadsheet keeps is written as text."""
    if isinstance(cell, float):
        return math.isfinite(cell)
    if isinstance(cell, Decimal):
        return (
            abs(cell) < 10**MOST_DIGITS
            and len("".join(map(str, cell.as_tuple().digits)).rstrip("0")) <= MOST_DIGITS
        )
    return isinstance(cell, int) and abs(cell) < 10**MOST_DIGITS


def _is_date(cell: Any) -> bool:
    """A spreadsheet has no zones or microseconds, and a wrong calendar before March 1900."""
    if isinstance(cell, datetime):
        finer = cell.microsecond % 1000 or getattr(cell, "nanosecond", 0)
        return cell.tzinfo is None and not finer and cell.date() >= _FIRST_DAY
    return isinstance(cell, date) and cell >= _FIRST_DAY

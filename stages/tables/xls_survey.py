"""Looks inside an .xls workbook with xlrd, which shows the formats of its cells."""

import io
from typing import Any

import xlrd

from ...schemas.errors import InputError
from .limits import require_modest_table
from .workbook_survey import (
    BYTES_PER_CELL,
    DURATION,
    ZEROS,
    Findings,
    Merged,
    cell_name,
    require_a_day,
    zero_padded,
)

_NUMBERS = (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE)


class XlsSurvey:
    def __init__(self, content: bytes, source: str) -> None:
        self._source = source
        try:
            self._book: Any = xlrd.open_workbook(
                file_contents=content, formatting_info=True, ragged_rows=True, logfile=io.StringIO()
            )
        except Exception as error:  # on a damaged file it fails in many ways, asserts among them
            raise InputError(
                f"{source} is no .xls workbook, or is damaged or encrypted ({error}). "
                "Save it as .xlsx with no password, or as CSV."
            ) from None
        # The reader loads all sheets at once, and copies a shared text into each of its cells.
        size = 0
        for sheet in self._book.sheets():
            size += sheet.nrows * sheet.ncols * BYTES_PER_CELL
            rows = map(sheet.row_values, range(sheet.nrows))
            size += sum(len(cell) for row in rows for cell in row if isinstance(cell, str))
        require_modest_table(size, len(content), source)

    def require_modest(self, sheet: str) -> None:
        """All sheets were measured at the start."""

    def findings(self, sheet: str) -> Findings:
        book, texts = self._book, {}
        found = book.sheet_by_name(sheet)
        formats = [book.format_map[style.format_key].format_str or "" for style in book.xf_list]
        for row, cells in enumerate(found.get_rows()):
            for column, cell in enumerate(cells):
                form = formats[cell.xf_index]
                is_duration = cell.ctype in _NUMBERS and bool(DURATION.search(form))
                if cell.ctype == xlrd.XL_CELL_DATE or is_duration:
                    require_a_day(cell.value, is_duration, self._source, cell_name(row, column))
                elif cell.ctype == xlrd.XL_CELL_NUMBER and ZEROS.fullmatch(form):
                    texts[row, column] = zero_padded(cell.value, len(form))
        merged = [Merged(top, end, column) for top, end, column, _ in found.merged_cells]
        return Findings({place: text for place, text in texts.items() if text}, merged)

"""Looks inside an .ods workbook, whose cells hold both a value and the text that they show."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from xml.etree import ElementTree

from ...schemas.errors import InputError
from .limits import require_modest_table
from .workbook_survey import BYTES_PER_CELL, Findings, Merged, cell_name, never_computed


class OdsSurvey:
    def __init__(self, archive: zipfile.ZipFile, size: int, source: str) -> None:
        self._source, self._uncomputed = source, dict[str, str]()
        self._sheets = defaultdict[str, Findings](lambda: Findings({}, []))
        if b"encryption-data" in archive.read("META-INF/manifest.xml"):
            raise InputError(f"{source} is encrypted. Save it with no password.")
        # The reader loads all sheets at once, and writes out each cell that is repeated.
        widths, heights, text_bytes = defaultdict[str, int](int), dict[str, int](), 0
        for sheet, rows, columns, cell, lines in _filled_cells(archive):
            text = "\n".join(lines)
            widths[sheet], heights[sheet] = max(widths[sheet], columns.stop), rows.stop
            text_bytes += len(rows) * len(columns) * len(text)
            room = BYTES_PER_CELL * sum(widths[name] * heights[name] for name in widths)
            require_modest_table(room + text_bytes, size, source)
            found, has_value = self._sheets[sheet], "value-type" in cell
            if "formula" in cell and not has_value and not lines:
                self._uncomputed.setdefault(sheet, cell_name(rows.start, columns.start))
            elif text and (not has_value or _is_zero_padded(text, cell.get("value"))):
                found.texts.update(dict.fromkeys(product(rows, columns), text))
            span = int(cell.get("number-rows-spanned", 1))
            found.merged.extend(
                Merged(rows.start, rows.start + span, n) for n in columns if span > 1
            )

    def require_modest(self, sheet: str) -> None:
        """All sheets were measured at the start."""

    def findings(self, sheet: str) -> Findings:
        if sheet in self._uncomputed:
            raise never_computed(self._source, self._uncomputed[sheet])
        return self._sheets[sheet]


def _is_zero_padded(text: str, value: str | None) -> bool:
    return bool(re.fullmatch(r"0\d+", text)) and value == (text.lstrip("0") or "0")


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    return {name.rpartition("}")[2]: value for name, value in element.items()}


def _filled_cells(
    archive: zipfile.ZipFile,
) -> Iterator[tuple[str, range, range, dict[str, str], list[str]]]:
    """Yields each with its sheet, the rows and columns that repeat it, its attributes and lines."""
    sheet, row = "", 0
    with archive.open("content.xml") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            if event == "start" and element.tag.endswith("}table"):
                sheet, row = _attributes(element).get("name", ""), 0
            elif event == "end" and element.tag.endswith("}table-row"):
                rows = range(row, row := row + _repeats(_attributes(element), "rows"))
                column = 0
                for child in element:
                    cell = _attributes(child)
                    columns = range(column, column := column + _repeats(cell, "columns"))
                    lines = ["".join(line.itertext()) for line in child.iterfind("{*}p")]
                    if any(lines) or "value-type" in cell or "formula" in cell:
                        yield sheet, rows, columns, cell, lines
                element.clear()


def _repeats(attributes: dict[str, str], what: str) -> int:
    return int(attributes.get(f"number-{what}-repeated", 1))

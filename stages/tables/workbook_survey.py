"""Looks inside a workbook for what its reader would lose, or would run out of memory on."""

import io
import posixpath
import re
import zipfile
from typing import NamedTuple
from xml.etree import ElementTree

from ...schemas.errors import InputError
from .limits import MIB, require_few_columns, require_modest_table, require_modest_unpacking

_BYTES_PER_CELL = 40
_TAG = rb"<(?:\w+:)?"
_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)\d+["'][^>]*+(?<!/)>""")
_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]+(\d+)["'][^>]*+(?<!/)>""")
_UNPLACED = re.compile(rb"%sc(?=[\s>/])(?![^>]*\sr\s*=)" % _TAG)
_SHARED = re.compile(rb"""t\s*=\s*["']s["'][^>]*>\s*%sv>(\d+)""" % _TAG)
_ERROR = re.compile(rb"""%sc\s([^>]*t="e"[^>]*+)(?<!/)>.*?v>([^<]*)<""" % _TAG, re.DOTALL)
_UNCOMPUTED = re.compile(
    rb"""<c\s((?:(?!t="str")[^>])*+)><f(?:\s[^>]*)?(?:/>|>[^<]*</f>)(?:<v\s*/>|<v></v>)?</c>"""
)
_STYLED = re.compile(rb"""r="([A-Z]+)(\d+)" s="(\d+)"[^>]*+(?<!/)>""")
_MERGED = re.compile(rb"""%smergeCell\s+ref\s*=\s*["']([A-Z]+)(\d+):[A-Z]+(\d+)""" % _TAG)
_REFERENCE = re.compile(rb"""r="([A-Z]+)(\d+)\"""")


class Merged(NamedTuple):
    """A cell that spans several rows. Only the first of them stores its value."""

    row: int
    end_row: int
    column: int
    name: str


class Package:
    """The zip archive of a workbook, whose XML is searched without being parsed whole."""

    def __init__(self, content: bytes, source: str) -> None:
        self._source, self._size = source, len(content)
        self._zip = zipfile.ZipFile(io.BytesIO(content))
        parts = self._zip.infolist()
        require_modest_unpacking(sum(part.file_size for part in parts), len(content), source)
        for part in parts:
            require_modest_unpacking(part.file_size, part.compress_size, source)
        if "xl/workbook.xml" not in self._zip.namelist():
            raise InputError(
                f"{source} is an archive, and not an .xlsx workbook. "
                "Unpack it, or save the table as .xlsx or CSV."
            )
        for part in parts:
            with self._zip.open(part) as file:  # fails where a part is longer than it says
                while file.read(MIB):
                    pass
        targets = {
            link.get("Id"): posixpath.join("xl", link.get("Target", "")).lstrip("/")
            for link in self._tree("xl/_rels/workbook.xml.rels")
        }
        self.sheets: dict[str, str] = {}
        self.visible: list[str] = []
        for sheet in self._tree("xl/workbook.xml").iterfind(".//{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            self.sheets[name := sheet.attrib["name"]] = targets[link]
            if sheet.get("state", "visible") == "visible":
                self.visible.append(name)

    def _tree(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._zip.read(part))

    def has_values(self, sheet: str) -> bool:
        return bool(re.search(rb"%s(?:v|is)>" % _TAG, self._zip.read(self.sheets[sheet])))

    def has_several_columns(self, sheet: str) -> bool:
        return len(set(_COLUMN.findall(self._zip.read(self.sheets[sheet])[:MIB]))) != 1

    def survey(self, sheet: str) -> dict[tuple[int, int], str]:
        """Gives the cells that hold an error, such as #DIV/0!, by row and column."""
        xml = self._zip.read(self.sheets[sheet])
        # The reader makes room for every cell up to the last row and column that hold one.
        width = max(map(_column_number, set(_COLUMN.findall(xml))), default=0)
        height = max(map(int, set(_ROW.findall(xml))), default=0)
        if _UNPLACED.search(xml):
            rows = re.split(rb"%srow\b" % _TAG, xml)
            width += max(len(_UNPLACED.findall(row)) for row in rows)
            numbers = re.findall(rb"""\sr\s*=\s*["'](\d+)""", xml)
            height = max([height, *map(int, numbers)]) + len(rows)
        require_few_columns(width, self._source)
        size = width * height * _BYTES_PER_CELL + self._shared_bytes(xml)
        require_modest_table(size, self._size, self._source)
        if b"<f" in xml and (formula := _UNCOMPUTED.search(xml)):
            cell = _REFERENCE.search(formula[1])
            raise InputError(
                f"{self._source}: cell {b''.join(cell.groups()).decode() if cell else ''} has a "
                "formula and no value. Open the workbook in a spreadsheet program, and save it."
            )
        errors = {}
        for attributes, text in _ERROR.findall(xml) if b't="e"' in xml else ():
            ((column, row),) = _REFERENCE.findall(attributes)
            errors[int(row) - 1, _column_number(column) - 1] = text.decode()
        return errors

    def zero_padded(self, sheet: str) -> dict[tuple[int, int], int]:
        """The cells with a format such as 00000, as for postcodes, and how many digits it shows."""
        if "xl/styles.xml" not in self._zip.namelist():
            return {}
        styles = self._tree("xl/styles.xml")
        formats = {
            form.get("numFmtId"): len(form.attrib["formatCode"])
            for form in styles.iterfind("{*}numFmts/{*}numFmt")
            if re.fullmatch("0{2,30}", form.attrib["formatCode"])
        }
        digits = [formats.get(xf.get("numFmtId")) for xf in styles.iterfind("{*}cellXfs/{*}xf")]
        cells = _STYLED.findall(self._zip.read(self.sheets[sheet])) if any(digits) else ()
        return {
            (int(row) - 1, _column_number(column) - 1): width
            for column, row, style in cells
            if (width := digits[int(style)])
        }

    def merged_down(self, sheet: str) -> list[Merged]:
        xml = self._zip.read(self.sheets[sheet])
        return sorted(
            Merged(int(top) - 1, int(bottom), _column_number(column) - 1, (column + top).decode())
            for column, top, bottom in (_MERGED.findall(xml) if b"mergeCell" in xml else ())
            if int(bottom) > int(top)
        )

    def _shared_bytes(self, xml: bytes) -> int:
        """A text is stored once, and copied into each cell that holds it."""
        names = [
            name for name in self._zip.namelist() if name.lower().endswith("sharedstrings.xml")
        ]
        texts = re.split(rb"%ssi\b" % _TAG, b"".join(map(self._zip.read, names)))[1:]
        lengths = list(map(len, texts))
        if max(lengths, default=0) < 200:
            return 0
        return sum(lengths[int(index)] for index in _SHARED.findall(xml))


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper()[:8]:
        number = 26 * number + letter - ord("A") + 1
    return number

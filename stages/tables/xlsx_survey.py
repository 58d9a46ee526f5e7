"""Looks inside an .xlsx workbook. The XML of its sheets is searched without being parsed whole."""

import posixpath
import re
import zipfile
from xml.etree import ElementTree

from .limits import require_few_columns, require_modest_table
from .workbook_survey import (
    BYTES_PER_CELL,
    DURATION,
    ZEROS,
    Findings,
    Merged,
    never_computed,
    require_a_day,
    zero_padded,
)

_TAG, _END = rb"<(?:\w+:)?", rb"</(?:\w+:)?"
_COLUMN = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)\d+["'][^>]*+(?<!/)>""")
_ROW = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]+(\d+)["'][^>]*+(?<!/)>""")
_UNPLACED = re.compile(rb"%sc(?=[\s>/])(?![^>]*\sr\s*=)" % _TAG)
_SHARED = re.compile(rb"""t\s*=\s*["']s["'][^>]*>\s*%sv>(\d+)""" % _TAG)
_CELL = rb"%sc\b([^>]*+)(?<!/)>\s*" % _TAG
_FORMULA = rb"%sf\b[^>]*+(?:(?<=/)>|>[^<]*+%sf>)\s*" % (_TAG, _END)
_WITHOUT_RESULT = re.compile(
    rb"%s%s(?:%sv\s*/>|%sv>(0?)%sv>)?\s*%sc>" % (_CELL, _FORMULA, _TAG, _TAG, _END, _END)
)
_NUMBER = rb"%s(?:%s)?%sv>(%%s)<" % (_CELL, _FORMULA, _TAG)
_ANY_NUMBER = re.compile(_NUMBER % rb"-?[\d.]+(?:[eE][-+]?\d+)?")
_NO_DAY = re.compile(_NUMBER % rb"(?:-[\d.]+|\d{7}[\d.]*|[\d.]+(?=[eE]))(?:[eE][-+]?\d+)?")
_MERGED = re.compile(rb"""%smergeCell\s+ref\s*=\s*["']([A-Z]+)(\d+):[A-Z]+(\d+)""" % _TAG)
_ATTRIBUTE = re.compile(r"""(\w+)\s*=\s*["']([^"']*)""")
_BUILT_IN_FORMATS = {str(number): "d" for number in (*range(14, 23), 45, 47)} | {"46": "[h]"}
_LITERAL = r'"[^"]*"|[\\_*].|\[[^\]]*\]'


class XlsxSurvey:
    def __init__(self, archive: zipfile.ZipFile, size: int, source: str) -> None:
        self._zip, self._size, self._source = archive, size, source
        self._names = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        main = self._links("").get("officeDocument", "xl/workbook.xml")
        self._parts, book = self._links(main), self._tree(main)
        self._sheets = {
            sheet.attrib["name"]: next((v for k, v in sheet.items() if k.endswith("}id")), "")
            for sheet in book.iterfind(".//{*}sheet")
        }
        # A program that cannot compute formulas saves 0 for each, and asks for this.
        self._is_uncomputed = any(
            asked.get("fullCalcOnLoad") in ("1", "true")
            or asked.get("calcOnSave") in ("0", "false")
            for asked in book.iterfind("{*}calcPr")
        )

    def _read(self, part: str) -> bytes:
        return self._zip.read(self._names[part.lower()])

    def _tree(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self._read(part))

    def _links(self, part: str) -> dict[str, str]:
        """Returns the parts that one refers to, both by their ids and by their types."""
        folder, name = posixpath.split(part)
        listing = posixpath.join(folder, "_rels", f"{name}.rels")
        return {
            key: posixpath.normpath(posixpath.join(folder, link.get("Target", ""))).lstrip("/")
            for link in (self._tree(listing) if listing.lower() in self._names else ())
            for key in (link.get("Id", ""), posixpath.basename(link.get("Type", "")))
        }

    def require_modest(self, sheet: str) -> None:
        xml = self._read(self._parts[self._sheets[sheet]])
        # The reader makes room for every cell up to the last row and column that hold one.
        width = max(map(_column_number, set(_COLUMN.findall(xml))), default=0)
        height = max(map(int, set(_ROW.findall(xml))), default=0)
        if _UNPLACED.search(xml):
            rows = re.split(rb"%srow\b" % _TAG, xml)
            width += max(len(_UNPLACED.findall(row)) for row in rows)
            numbers = re.findall(rb"""\sr\s*=\s*["'](\d+)""", xml)
            height = max([height, *map(int, numbers)]) + len(rows)
        require_few_columns(width, self._source)
        size = width * height * BYTES_PER_CELL + self._shared_bytes(xml)
        require_modest_table(size, self._size, self._source)

    def findings(self, sheet: str) -> Findings:
        xml, formats, texts = self._read(self._parts[self._sheets[sheet]]), self._formats(), {}
        has_formulas = b"<f" in xml or b":f" in xml
        for attributes, zero in _WITHOUT_RESULT.findall(xml) if has_formulas else ():
            cell = dict(_ATTRIBUTE.findall(attributes.decode()))
            if self._is_uncomputed or not (zero or cell.get("t") == "str"):
                raise never_computed(self._source, cell.get("r", ""))
        padded = {style: len(form) for style, form in formats.items() if ZEROS.fullmatch(form)}
        durations = {s for s, form in formats.items() if DURATION.search(form)}
        dates = durations | {
            s for s, form in formats.items() if re.search("(?i)[dmyhs]", re.sub(_LITERAL, "", form))
        }
        sought = _ANY_NUMBER if padded else _NO_DAY
        for attributes, number in sought.findall(xml) if padded or dates else ():
            cell = dict(_ATTRIBUTE.findall(attributes.decode()))
            style, place = cell.get("s", "0"), re.fullmatch(r"([A-Z]+)(\d+)", cell.get("r", ""))
            if cell.get("t", "n") != "n":
                continue
            if style in dates:
                require_a_day(float(number), style in durations, self._source, cell.get("r", ""))
            elif place and style in padded and (text := zero_padded(float(number), padded[style])):
                texts[int(place[2]) - 1, _column_number(place[1].encode()) - 1] = text
        merged = [
            Merged(int(top) - 1, int(bottom), _column_number(column) - 1)
            for column, top, bottom in (_MERGED.findall(xml) if b"mergeCell" in xml else ())
        ]
        return Findings(texts, merged)

    def _formats(self) -> dict[str, str]:
        """Returns the number format of each style."""
        part = self._parts.get("styles", "xl/styles.xml")
        if part.lower() not in self._names:
            return {}
        styles = self._tree(part)
        codes = _BUILT_IN_FORMATS | {
            form.get("numFmtId", ""): form.attrib["formatCode"]
            for form in styles.iterfind("{*}numFmts/{*}numFmt")
        }
        return {
            str(number): codes.get(style.get("numFmtId", ""), "")
            for number, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        }

    def _shared_bytes(self, xml: bytes) -> int:
        """A text is stored once, and copied into each cell that holds it."""
        own = self._parts.get("sharedStrings", "").lower()
        names = [name for name in self._names if name == own or name.endswith("sharedstrings.xml")]
        texts = re.split(rb"%ssi\b" % _TAG, b"".join(map(self._read, names)))[1:]
        lengths = list(map(len, texts))
        if max(lengths, default=0) < 200:
            return 0
        return sum(lengths[int(index)] for index in _SHARED.findall(xml))


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters.upper()[:8]:
        number = 26 * number + letter - ord("A") + 1
    return number

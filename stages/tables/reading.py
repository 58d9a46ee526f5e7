"""Tells a file's format by its content, and hands it to the reader for that."""

import gzip
import io
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from ...schemas.errors import InputError
from ...schemas.traces.load import LoadRow
from ..base.files import Decoded, from_first_accent, to_utf8
from . import parquet
from .description import Description
from .intake import Intake, setting, shown
from .limits import MIB, require_modest_unpacking
from .numbers import DecimalMark

HEAD_BYTES = 2 * MIB
# chardet finds Spanish names up to this much likelier to be Polish.
_CLEAR_ODDS = 3

GZIP = b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# How each format of a statistics program starts, and pyreadstat's function for it.
_STATISTICS = {
    rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01[\x00\x01]": ("Stata", "read_dta"),
    rb"\$FL[23]@\(#\)": ("SPSS", "read_sav"),
    rb"(?s).{0,200}ASCII SPSS PORT FILE": ("SPSS", "read_por"),
    rb"\x00{12}\xc2\xea\x81\x60": ("SAS", "read_sas7bdat"),
    rb"HEADER RECORD\*{7}LIB": ("SAS", "read_xport"),
}
_REFUSED = {
    b"\xfd7zXZ\0": "is packed with xz. Unpack it, or use gzip",
    b"\x28\xb5\x2f\xfd": "is packed with zstd. Unpack it, or use gzip",
    b"BZh91AY": "is packed with bzip2. Unpack it, or use gzip",
    b"ARROW1\0": "is an Arrow file. Save it as Parquet",
    **dict.fromkeys(
        (b"<html", b"<HTML", b"<!DOCTYPE", b"<!doctype", b"<table", b"<TABLE", b"<?xml"),
        "is HTML or XML, whatever its name. Open it in a spreadsheet program, and save it as .xlsx",
    ),
    b"%PDF-": "is a PDF file. Save the table as CSV",
}


@dataclass(frozen=True)
class Reading:
    """A table as its source has it, before its columns get their types."""

    table: pa.Table
    description: Description
    typed: bool
    """Whether the source has types of its own. If not, every cell is text."""
    decimal: DecimalMark = "."
    decisions: list[LoadRow] = field(default_factory=list)
    keeps_text: bool = False
    """Whether its text stays text even if it spells ISO dates, as where SQL has cast them."""
    commonest: Mapping[str, str] | None = None
    """Where `table` is only some cells of one column, what `labels.commonest` gives for all."""


def read_file(path: Path, content: bytes, intake: Intake) -> Reading:
    if content.startswith(GZIP):
        content = _unpacked(content, intake)
        intake.decide("compression", "gzip")
    for mark, refusal in _REFUSED.items():
        if content.startswith(mark):
            raise InputError(f"{path} {refusal}.")
    if is_parquet(path, content):
        table = parquet.read_file(content, intake)
        return Reading(table, Description(intake.source), True, decisions=intake.decisions)
    if written_by := _statistics_format(content):
        from .statistics_files import read_statistics

        table, description = read_statistics(content, *written_by, intake)
        return Reading(table, description, True, decisions=intake.decisions)
    if content.startswith(_WORKBOOKS):
        from .workbook import read_workbook

        return Reading(*read_workbook(content, intake), False, decisions=intake.decisions)
    decoded = to_utf8(content, path, intake.settings.encoding)
    intake.decide("encoding", decoded.encoding, report_guess(decoded, intake))
    reading = _read_text(path, decoded.content, intake)
    guesses = {intake.source: decoded.encoding} if decoded.rival else {}
    return replace(reading, description=replace(reading.description, guessed_encodings=guesses))


def _read_text(path: Path, content: bytes, intake: Intake) -> Reading:
    if is_json(path, content):
        from .json_lines import read_json_lines

        return Reading(*read_json_lines(content, intake), False, decisions=intake.decisions)
    from . import delimited  # other formats are spared its import
    from .csv_layout import find_layout

    intake.settle_format("CSV", *delimited.SETTINGS)
    layout = find_layout(content, intake)
    table, description = delimited.read_delimited(content, layout, intake)
    return Reading(table, description, False, layout.decimal, intake.decisions)


def read_headers(path: Path, head: bytes, intake: Intake) -> list[str] | None:
    """From the first `HEAD_BYTES` of a file. None if only all of a larger file can tell."""
    is_whole = len(head) < HEAD_BYTES
    if is_parquet(path, head):
        return parquet.read_headers(path)
    if head.startswith(GZIP):
        head = _unpacked(head, intake, HEAD_BYTES // 2)
        is_whole = is_whole and len(head) < HEAD_BYTES // 2
    if not is_whole:
        # A cut could fall inside a character of UTF-16.
        if _is_binary(head) or b"\0" in head[:4]:
            return None
        head = head[: max(map(head.rfind, b"\r\n")) + 1] or head
    elif _is_binary(head):
        return read_file(path, head, intake).table.column_names
    text = to_utf8(head, path, intake.settings.encoding).content
    if is_json(path, text):
        return read_file(path, head, intake).table.column_names if is_whole else None
    from . import delimited
    from .body import PANDAS_INDEX
    from .csv_layout import find_layout

    intake.settle_format("CSV", *delimited.SETTINGS)
    header = find_layout(text, intake).header
    return [name for name in header.names if name not in ("", PANDAS_INDEX)]


def report_guess(decoded: Decoded, intake: Intake) -> str | None:
    """Warns of a guessed encoding and returns the cell that shows it, or refuses a poor guess."""
    content, encoding, rival, odds = decoded
    if rival is None:
        return None
    sample = from_first_accent(content).decode(errors="ignore")
    # A long cell is shown from just before its accent.
    cells = re.findall(r'[^,;|"\t\r\n]{0,30}[^\x00-\x7f][^,;|"\t\r\n]{0,29}', sample) or [""]
    readings = {c: c.encode(encoding, "replace").decode(rival, "replace") for c in cells}
    # `Kraków` is the same in two code pages, and only `Łódź` tells them apart.
    telling = [cell for cell, other in readings.items() if cell != other]
    garbled = [cell for cell in telling if _is_garbled(cell, readings[cell], odds)]
    cell = (garbled or telling or cells)[0]
    other = f", which in {rival} would be {shown(readings[cell])}" if telling else ""
    message = (
        f"{intake.source} is not UTF-8, so its encoding is guessed. In {encoding} it has the cell "
        f"{shown(cell)}{other}. Save it as UTF-8, or "
        f"{setting(f'`encoding: {rival if garbled else encoding}`, or the right one,')}."
    )
    if garbled:
        raise InputError(message)
    intake.warn(message)
    return cell


def _is_garbled(cell: str, other: str, odds: float) -> bool:
    """Says whether a likelier encoding has a word that the guess breaks up, or misspells."""
    words = [word for word in re.findall(r"\w{4,}", other) if word.isalpha() and word not in cell]
    is_broken = sum(map(str.isalpha, other)) > sum(map(str.isalpha, cell))
    return bool(words) and odds > (1 if is_broken else _CLEAR_ODDS)


def _unpacked(content: bytes, intake: Intake, most: int | None = None) -> bytes:
    packed, unpacked = io.BytesIO(content), io.BytesIO()
    try:
        with gzip.GzipFile(fileobj=packed) as file:
            while unpacked.write(file.read(most or MIB)) and not most:
                require_modest_unpacking(unpacked.tell(), packed.tell(), intake.source)
    except (OSError, EOFError, zlib.error) as error:
        raise damaged_gzip(intake.source, error) from None
    return unpacked.getvalue()


def damaged_gzip(source: str, error: Exception) -> InputError:
    return InputError(f"{source} is damaged ({error}). Compress or fetch it again.")


def is_delimited(path: Path, head: bytes) -> bool:
    """Says from the first bytes, once unpacked, whether a file is read as CSV."""
    return not (_is_binary(head) or is_parquet(path, head) or is_json(path, head))


def _is_binary(head: bytes) -> bool:
    return head.startswith((*_WORKBOOKS, b"PAR1\x15", *_REFUSED)) or bool(_statistics_format(head))


def _statistics_format(head: bytes) -> tuple[str, str] | None:
    return next((found for start, found in _STATISTICS.items() if re.match(start, head)), None)


def is_parquet(path: Path, content: bytes) -> bool:
    return path.suffix.lower() == ".parquet" or content.startswith(b"PAR1\x15")


def is_json(path: Path, content: bytes) -> bool:
    named = path.name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson", ".json"))
    return named or content[:64].lstrip().startswith(b'{"')

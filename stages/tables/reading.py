"""Reads CSV, gzipped CSV and Parquet files. A CSV file's cells all come out as text."""

import csv
import gzip
import io
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from ...schemas.errors import InputError
from ..files import to_utf8
from .cells import first_index, pc, plain
from .description import Description

arrow_csv: Any = pyarrow.csv

SEPARATORS = ",;\t|"
SAMPLE_BYTES = 2**20


@dataclass(frozen=True)
class Reading:
    table: pa.Table
    description: Description
    typed: bool
    """Whether the file has types of its own."""


@dataclass(frozen=True)
class _Layout:
    separator: str
    headers: list[str]
    header_row: int
    header_bytes: int
    padded: bool
    """Whether the file sets its cells off with spaces, as in `a, b`."""


def read_headers(path: Path, stored: bytes) -> list[str]:
    content = _unpacked(path, stored)
    if _is_parquet(path, content):
        return _from_parquet(path, lambda: pq.read_schema(pa.BufferReader(content))).names
    return [header for header in _layout(path, to_utf8(content, path)).headers if header]


def read_table(path: Path, stored: bytes, warn: Callable[[str], None]) -> Reading:
    content = _unpacked(path, stored)
    if _is_parquet(path, content):
        table = _from_parquet(path, lambda: pq.ParquetFile(pa.BufferReader(content)).read())
        return Reading(table, Description(str(path)), typed=True)
    return _read_csv(path, to_utf8(content, path), warn)


def _unpacked(path: Path, content: bytes) -> bytes:
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save the table as CSV or Parquet.")
    try:
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Compress or fetch it again.") from None


def _is_parquet(path: Path, content: bytes) -> bool:
    return path.suffix.lower() == ".parquet" or content[:4] == content[-4:] == b"PAR1"


def _from_parquet(path: Path, read: Callable[[], Any]) -> Any:
    try:
        return read()
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not readable as Parquet. Write it again.\n{error}") from None


def _rows(text: str, separator: str, padded: bool = True) -> Iterator[list[str]]:
    csv.field_size_limit(2**31 - 1)
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=padded)


def _layout(path: Path, content: bytes) -> _Layout:
    sample = content[:SAMPLE_BYTES].decode(errors="ignore")
    announced = re.match(r"sep=(.)(\r\n|\r|\n)", sample)
    lead = re.match(r"(?:[ ,;\t|]*(?:\r\n|\r|\n))*", sample[announced.end() if announced else 0 :])
    start = (announced.end() if announced else 0) + (lead.end() if lead else 0)
    header = re.match(r'(?:(?<![^,;\t|]) *"(?:[^"]|"")*"|[^\r\n])+(?:\r\n|\r|\n|$)', sample[start:])
    if header is None or not header[0].strip():
        raise InputError(f"{path}:1: the file is empty. Its first line must name the columns.")

    def fit(separator: str) -> tuple[bool, float, int]:
        rows = _rows(sample[start : start + 2**16], separator)
        widths = [len(row) for row in rows if row]
        return widths[0] > 1, widths.count(widths[0]) / len(widths), widths[0]

    separator = announced[1] if announced else max(SEPARATORS, key=fit)
    headers = [name.strip() for name in next(_rows(header[0], separator))]
    header_row = 1 + len(sample[:start].splitlines())
    for name, count in Counter(headers).items():
        if name and count > 1:
            raise InputError(
                f"{path}:{header_row}: {count} columns are named `{name}`. Rename one."
            )
    unquoted = re.sub(r'"[^"]*"', '""', header[0])
    padded = len(headers) > 1 and unquoted.count(f"{separator} ") == len(headers) - 1
    size = len(sample[: start + header.end()].encode())
    return _Layout(separator, headers, header_row, size, padded)


def _read_csv(path: Path, content: bytes, warn: Callable[[str], None]) -> Reading:
    layout = _layout(path, content)
    columns = _parse(path, content, layout)
    trimmed = [pc.utf8_trim_whitespace(column) for column in columns]
    empty = [pc.equal(column, "") for column in trimmed]
    empty_rows = empty[0]
    for cells in empty[1:]:
        empty_rows = pc.and_(empty_rows, cells)

    first_row = layout.header_row + 1
    kept = {}
    for position, name in enumerate(layout.headers):
        if name:
            kept[name] = (trimmed if layout.padded else columns)[position]
        elif (row := first_index(pc.invert(empty[position]))) is not None:
            raise InputError(
                f"{path}:{layout.header_row}: column {position + 1} has no name, but row "
                f"{first_row + row} has a value there. Name the column, or remove any title rows."
            )
    table = pa.table(kept)
    skipped = pc.indices_nonzero(empty_rows).to_pylist()
    if skipped:
        table = table.filter(pc.invert(empty_rows))
    inner = [row + first_row for count, row in enumerate(skipped) if row - count < table.num_rows]
    if inner and len(layout.headers) == 1:
        warn(f"{path} row {inner[0]} is empty, and no row. For a blank cell, write `?`.")
    return Reading(table, Description(str(path), first_row, inner), typed=False)


def _remove_outside_quotes(pattern: bytes, content: bytes) -> bytes:
    return re.sub(rb'("(?:[^"]|"")*")|' + pattern, lambda found: found[1] or b"", content)


def _parse(path: Path, content: bytes, layout: _Layout) -> list[pa.Array]:
    names = [str(position) for position in range(len(layout.headers))]
    if layout.header_bytes == len(content):
        return [pa.array([], pa.string()) for _ in names]
    if b'"' in content:
        _require_closed_quotes(path, content, layout)
    if layout.padded:
        # Arrow sees a quote only right after the separator.
        gap = rb'(?<=%s) +(?=")' % re.escape(layout.separator.encode())
        body = _remove_outside_quotes(gap, content[layout.header_bytes :])
    else:
        body = memoryview(content)[layout.header_bytes :]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(column_names=names, block_size=2**24),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=True, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        spaces_only = rb"(?<=[\r\n])[ \t]+(?=[\r\n]|\Z)"
        head, rest = content[: layout.header_bytes - 1], content[layout.header_bytes - 1 :]
        if (emptied := _remove_outside_quotes(spaces_only, rest)) != rest:
            return _parse(path, head + emptied, layout)
        raise _ragged_row(path, content, layout) or InputError(
            f"{path} is not readable as CSV. Save it again.\n{error}"
        ) from None
    return [plain(column) for column in table.columns]


def _require_closed_quotes(path: Path, content: bytes, layout: _Layout) -> None:
    """A quote that opens a cell and never closes it would swallow the rows that follow."""
    separator = re.escape(layout.separator.encode())
    cell = rb'(?:"(?:[^"]++|"")*+" *+|[^"%s\r\n][^%s\r\n]*+|)' % (separator, separator)
    sound = re.compile(rb"(?:%s(?:[%s\r\n]|\Z))*+" % (cell, separator)).match(content)
    if sound and sound.end() < len(content):
        line = len(content[: sound.end() + 1].splitlines())
        raise InputError(
            f"{path}:{line}: a cell starts with a quote and does not end with one. "
            'Put the whole cell in quotes, and write each quote inside it as "".'
        )


def _ragged_row(path: Path, content: bytes, layout: _Layout) -> InputError | None:
    rows: Any = _rows(content[layout.header_bytes :].decode(), layout.separator, layout.padded)
    for row in rows:
        if row and len(row) != len(layout.headers):
            return InputError(
                f"{path}:{layout.header_row + rows.line_num}: this row has {len(row)} cells, and "
                f"the header on line {layout.header_row} has {len(layout.headers)}. Quote any cell "
                "that holds a separator, write out empty cells, and remove title and total rows."
            )
    return None

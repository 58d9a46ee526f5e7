"""Reads CSV, whatever separates its cells. They all come out as text."""

import csv
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.csv

from ...schemas.errors import InputError
from . import quoting
from .body import PANDAS_INDEX, Columns, empty_rows, tabulate
from .cells import pc
from .description import Description
from .foreign_rows import TOTAL
from .header import SAMPLE_ROWS, Header, find_header, likely_header
from .intake import Intake, setting, shown
from .limits import (
    MIB,
    MOST_CELL_BYTES,
    MOST_HEADER_BYTES,
    cell_too_large,
    require_few_columns,
    require_modest_table,
)
from .numbers import DecimalMark, customary_mark

arrow_csv: Any = pyarrow.csv

SEPARATORS = ",;\t|"
SETTINGS = ("encoding", "separator", "header", "skip_rows", "footer", "short_rows")

_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_BLANKS = ["", "?"]
_BATCH_ROWS = 2**15
_MOST_LINE = 4 * MOST_CELL_BYTES


class Layout(NamedTuple):
    """What the start of a CSV file shows about how to read the rest."""

    separator: str
    header: Header
    start: int
    """Of the first row below the header, in bytes."""
    padded: bool
    """Whether the file sets its cells off with spaces, as in `a, b`."""
    decimal: DecimalMark


class _Sample(NamedTuple):
    separator: str
    rows: list[list[str]]
    starts: list[int]
    """Of each row, and then of the next."""


def find_layout(content: bytes, intake: Intake) -> Layout:
    csv.field_size_limit(MOST_CELL_BYTES)
    announced = re.match(rb'"?sep=([^\r\n"\x80-\xff])"?(?=[\r\n])', content)
    given = intake.settings.separator or (announced and announced[1].decode())
    present = [
        mark for mark in SEPARATORS if content.find(mark.encode(), 0, MOST_HEADER_BYTES) >= 0
    ]
    # One that is absent stands for a file of a single column.
    candidates = given or [*present, *[mark for mark in SEPARATORS if mark not in present][:1]]
    samples = [_sample(content, mark, bool(announced), intake) for mark in candidates]
    separator, rows, starts = max(samples, key=lambda sample: _fit(sample.rows, intake))
    intake.decide("separator", separator)
    header = find_header(rows, intake)
    names, below = header.names, [row for row in rows[header.row :] if any(row)]
    at = max(header.row - 1, 0)
    line = content[starts[at] : starts[at + 1]] if rows else b""
    if header.row and starts[at + 1] >= MOST_HEADER_BYTES:
        raise InputError(
            f"{intake.source}:{header.row}: the header ends past the limit of "
            f"{MOST_HEADER_BYTES // MIB} MiB. Close its quotes, or shorten it."
        )
    unquoted = re.sub(rb'"[^"]*"', b'""', line)
    padded = len(names) > 1 and unquoted.count(f"{separator} ".encode()) == len(names) - 1
    if header.row:
        _require_closed_quotes(content, starts[at], starts[at + 1], separator, True, intake)
    # Some programs end each row with a separator, but not the header.
    extra = below[0][len(names) :] if len(below) > 1 else []
    if extra and not any(extra) and all(row[len(names) :] == extra for row in below):
        header = header._replace(names=[*names, *extra])
    if len(names) == 1 and not given and intake.settings.header is None:
        _require_one_column(content[starts[header.row] : starts[-1]], header, intake)
    return Layout(separator, header, starts[header.row], padded, customary_mark(below, separator))


def _require_one_column(below: bytes, header: Header, intake: Intake) -> None:
    """A title over a table of nothing but text would pass for the name of its only column."""
    lines = [line for line in below.splitlines() if line]
    commas = {len(re.findall(rb",(?! )", re.sub(rb'"[^"]*"', b"", line))) for line in lines}
    if (
        len(lines) > 1
        and len(commas) == 1
        and 0 not in commas
        and re.search(rb"[A-Za-z]", lines[0])
    ):
        raise InputError(
            f"{intake.source}:{header.row}: {shown(header.names[0])} is one name, and the rows "
            "below have several cells. If it is a title, remove it, or "
            f"{setting(f'`header: {header.row + 1}`')}. "
            f"If it names the only column, set `header: {header.row}` there."
        )


def _sample(content: bytes, separator: str, announced: bool, intake: Intake) -> _Sample:
    starts, end = [0], 0

    def lines() -> Iterator[str]:
        nonlocal end
        for line in _LINE.finditer(content, 0, MOST_HEADER_BYTES):
            end = line.end()
            yield line[0].decode(errors="ignore")

    header, rows = intake.settings.header, []
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=separator != " ")
    for row in itertools.islice(reader, SAMPLE_ROWS + (header if isinstance(header, int) else 0)):
        if not rows:
            require_few_columns(len(row), intake.source)
        rows.append([] if announced and not rows else [cell.strip() for cell in row])
        starts.append(end)
    if announced:
        starts[0] = starts[1]
    return _Sample(separator, rows, starts)


def _fit(rows: Sequence[Sequence[str]], intake: Intake) -> tuple[bool, float, bool, int, int]:
    """Best is a header of several columns, with as many in each row below."""
    given = intake.settings.header
    index = given - 1 if isinstance(given, int) else 0 if given else likely_header(rows) or 0
    widths = [len(row) for row in rows[index:] if any(row)] or [0]
    width = len(given) if isinstance(given, list) else widths[0]
    # A name may well hold a comma, but hardly a semicolon or a tab.
    is_split = not any(re.search("[;\t]", name) for row in rows[index : index + 1] for name in row)
    return width > 1, widths.count(width) / len(widths), is_split, width, -index


def read_delimited(content: bytes, layout: Layout, intake: Intake) -> tuple[pa.Table, Description]:
    end = len(content)
    while end > layout.start and content[end - 1] in b"\r\n":
        end -= 1
    body, names = memoryview(content)[layout.start : end], layout.header.names
    _require_few_empty_lines(content, end, len(names), intake)
    everything = list(range(len(names)))
    wanted = [
        position
        for position, name in enumerate(names)
        if position == 0 or name in ("", PANDAS_INDEX) or intake.wants(name)
    ]
    tail = bytes(body[-MOST_HEADER_BYTES // 16 :]).rstrip(b"\r\n ,;\t|")
    if re.search(TOTAL.encode(), tail[max(map(tail.rfind, b"\r\n")) + 1 :]):
        wanted = everything
    ragged, spans_lines = {}, False
    has_quotes = content.find(b'"', layout.start) >= 0
    with ThreadPoolExecutor(1) as beside:
        survey = has_quotes and beside.submit(quoting.survey, body, layout.separator)
        columns = _parse(body, layout, wanted, spans_lines, _BLANKS) if body else None
    if survey:
        is_regular, spans_lines = survey.result()
        if not is_regular:
            _require_closed_quotes(
                content, layout.start, end, layout.separator, layout.padded, intake
            )
        if layout.padded and not is_regular:
            columns = None  # Arrow sees a quote only right after the separator
        elif spans_lines:
            columns = _parse(body, layout, wanted, spans_lines, _BLANKS)
    # Only all of its cells, as written, can show that a row is empty or that it holds totals.
    if columns and (len(empty_rows(columns)) or not columns[0][-1].is_valid):
        columns = _parse(body, layout, everything, spans_lines, [""])
    if columns is None:
        columns, ragged = _parse_irregular(content, layout, intake)
    if layout.padded:
        intake.decide("spaces after separators", "removed")
        columns = {position: pc.utf8_trim_whitespace(cells) for position, cells in columns.items()}
    return tabulate(columns, layout.header, intake, ragged)


def _require_few_empty_lines(content: bytes, end: int, width: int, intake: Intake) -> None:
    """Each costs a byte in the file, and a whole row in memory. A sample gives the estimate."""
    step = 251
    sample = content[:end:step]
    breaks = sample.count(b"\n") + sample.count(b"\r")
    size, stored = step * breaks * (4 * width + 64), step * (len(sample) - breaks)
    require_modest_table(size, stored, intake.source)


def _line_at(content: bytes, offset: int) -> int:
    feeds, returns, both = (content.count(end, 0, offset) for end in (b"\n", b"\r", b"\r\n"))
    return 1 + feeds + returns - both


def _require_closed_quotes(
    content: bytes, start: int, end: int, separator: str, padded: bool, intake: Intake
) -> None:
    offset = quoting.first_unclosed(memoryview(content)[start:end], separator, padded)
    if offset is not None:
        raise InputError(
            f"{intake.source}:{_line_at(content, start + offset)}: a cell starts with a quote and "
            "does not end with one. Put the whole cell in quotes, "
            'and write each quote inside it as "".'
        )


def _parse(
    body: memoryview, layout: Layout, wanted: Sequence[int], spans_lines: bool, nulls: list[str]
) -> Columns | None:
    """None if a row is ragged, or longer than a block."""
    names = [str(position) for position in range(len(layout.header.names))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(column_names=names, block_size=4 * MIB),
            arrow_csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=spans_lines, ignore_empty_lines=False
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=[names[position] for position in wanted],
                null_values=nulls,
                strings_can_be_null=True,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    return dict(zip(wanted, table.columns, strict=True))


def _parse_irregular(
    content: bytes, layout: Layout, intake: Intake
) -> tuple[Columns, dict[int, InputError]]:
    """Row by row. It also gives the refusal for each ragged row that a setting may leave out."""
    names, settings, source = layout.header.names, intake.settings, intake.source
    width, first_line = len(names), _line_at(content, layout.start)
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")
    text.buffer.seek(layout.start)

    def lines() -> Iterator[str]:
        while line := text.readline(_MOST_LINE):
            if len(line) == _MOST_LINE:
                raise cell_too_large(f"{source}:{first_line + reader.line_num}")
            yield line

    reader: Any = csv.reader(lines(), delimiter=layout.separator, skipinitialspace=layout.padded)
    ragged: dict[int, InputError] = {}
    short: list[int] = []

    def rows() -> Iterator[list[str]]:
        for index, row in enumerate(reader):
            if (
                len(row) != width
                and "".join(row).strip()
                and (len(row) > width or any(names[len(row) :]))
            ):
                number = index + layout.header.row + 1
                if len(row) < width and settings.short_rows:
                    short.append(number)
                elif number not in settings.skip_rows:
                    line = first_line + reader.line_num - 1
                    ragged[index] = _ragged(f"{source}:{line}", number, len(row), layout.header)
                    if len(ragged) > (settings.footer or 0):
                        raise next(iter(ragged.values()))
            yield row if len(row) == width else (row + [""] * width)[:width]

    chunks: list[list[pa.Array]] = [[] for _ in names]
    remaining, batch_rows = rows(), max(1, min(_BATCH_ROWS, 32 * _BATCH_ROWS // width))
    try:
        while batch := list(itertools.islice(remaining, batch_rows)):
            for column, cells in zip(chunks, zip(*batch, strict=True), strict=True):
                column.append(pa.array([cell or None for cell in cells], pa.string()))
    except csv.Error:
        raise cell_too_large(f"{source}:{first_line + reader.line_num - 1}") from None
    if short:
        intake.decide("short_rows", f"{len(short)} filled with blanks", f"row {short[0]}")
    return {n: pa.chunked_array(column, pa.string()) for n, column in enumerate(chunks)}, ragged


def _ragged(place: str, number: int, cells: int, header: Header) -> InputError:
    where = f" on row {header.row}" if header.row else ""
    mend, other = "Quote any cell that holds a separator", ""
    if cells < len(header.names):
        mend, other = "Write out its empty cells", "`short_rows: blank` to fill it with blanks, "
    return InputError(
        f"{place}: this row has {cells} cells, and the header{where} has {len(header.names)}. "
        f"{mend}, or {setting(f'`skip_rows: [{number}]`')} to leave it out. There you can also set "
        f"{other}`footer: N` to leave out the last N rows, "
        "or `header: N` if row N names the columns."
    )

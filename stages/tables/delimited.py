"""Reads CSV, whatever separates its cells. They all come out as text."""

import csv
import functools
import io
import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.csv

from ...schemas.errors import InputError
from . import quoting
from .body import PANDAS_INDEX, Columns, empty_rows, tabulate
from .cells import matches, pc
from .csv_layout import Layout
from .description import Description
from .header import Header
from .intake import Intake, setting, shown
from .limits import (
    MIB,
    MOST_CELL_BYTES,
    cell_too_large,
    require_modest_table,
)
from .stretch import Stretch, require_closed_quotes

arrow_csv: Any = pyarrow.csv

SETTINGS = ("encoding", "separator", "header", "skip_rows", "footer", "short_rows", "multiline")

BLANKS = ["", "?"]
_BATCH_ROWS = 2**15
_MOST_LINE = 4 * MOST_CELL_BYTES


@dataclass
class OddRows:
    """The rows of a file, so far, that have more or fewer cells than its header."""

    ragged: dict[int, InputError] = field(default_factory=dict)
    """The refusal for each that a setting may yet leave out, by its position below the header."""
    first_short: int | None = None
    short_count: int = 0


def read_delimited(content: bytes, layout: Layout, intake: Intake) -> tuple[pa.Table, Description]:
    whole, odd = Stretch(content, layout.start, len(content)), OddRows()
    rows = whole.without_last_breaks()
    require_modest_table(*weigh_empty_lines(rows, layout), intake.source)
    wanted = wanted_positions(layout, intake)
    columns = parse_regular(rows, layout, wanted, intake)
    if columns is None:
        columns = parse_irregular(whole, layout, intake, odd, 0)
    record_repairs(layout, odd, intake)
    return tabulate(unpadded(columns, layout), layout.header, intake, odd.ragged, wanted)


def wanted_positions(layout: Layout, intake: Intake) -> list[int]:
    """All the columns of a small file are parsed, since any may show that a row is no data."""
    return [
        position
        for position, name in enumerate(layout.header.names)
        if position == 0 or name in ("", PANDAS_INDEX) or intake.wants(name) or layout.is_small
    ]


def parse_regular(
    rows: Stretch, layout: Layout, wanted: Sequence[int], intake: Intake
) -> Columns | None:
    """Returns at least the wanted columns, or None if the rows must be read one by one."""
    columns = _parse_quoted(rows, layout, wanted, intake, BLANKS)
    if columns and len(empty_rows(columns)):  # only all of its cells, as written, can show that
        return _parse_quoted(rows, layout, range(len(layout.header.names)), intake, [""])
    return columns


def _parse_quoted(
    rows: Stretch, layout: Layout, wanted: Sequence[int], intake: Intake, nulls: list[str]
) -> Columns | None:
    """Parses the rows while their quotes are checked, and again if a cell spans lines."""
    body, has_quotes = rows.body, rows.content.find(b'"', rows.start, rows.end) >= 0
    with ThreadPoolExecutor(1) as beside:
        is_needed = has_quotes and not rows.quotes
        survey = beside.submit(quoting.survey, body, layout.separator) if is_needed else None
        columns = _parse(body, layout, wanted, False, nulls) if body else None
    if quotes := survey.result() if survey else rows.quotes:
        is_regular, spans_lines = quotes
        if not is_regular:
            require_closed_quotes(rows, layout.separator, layout.padded, intake)
        if layout.padded and not is_regular:
            return None  # Arrow sees a quote only right after the separator
        if spans_lines:
            columns = _parse(body, layout, range(len(layout.header.names)), True, nulls)
            _require_no_swallowed_row(columns or {}, rows, layout, intake)
    return columns


def _require_no_swallowed_row(
    columns: Columns, rows: Stretch, layout: Layout, intake: Intake
) -> None:
    """Two stray quotes, such as ditto marks, make one cell of all that lies between them."""
    width, found = len(columns), []
    if intake.settings.multiline or not 1 < width <= 1000:
        return
    for position, cells in columns.items():
        pattern = quoting.swallowing(layout.separator, position, width, layout.padded)
        cells = cells.filter(matches(cells, pattern))
        if len(cells):
            written = cells[0].as_py().replace('"', '""').encode()
            found.append((rows.content.find(b'"' + written, rows.start), cells[0].as_py()))
    for offset, cell in sorted(found):
        raise InputError(
            f"{intake.source}:{rows.line_at(offset)}: the cell {shown(repr(cell)[1:-1])} swallows "
            'what looks like a row. If its quotes are part of the text, write each as "" inside '
            f"quotes. If it is one cell, {setting('`multiline: true`')}."
        )


def unpadded(columns: Columns, layout: Layout) -> Columns:
    if not layout.padded:
        return columns
    return {position: pc.utf8_trim_whitespace(cells) for position, cells in columns.items()}


def record_repairs(layout: Layout, odd: OddRows, intake: Intake) -> None:
    if odd.short_count:
        intake.decide(
            "short_rows", f"{odd.short_count} filled with blanks", f"row {odd.first_short}"
        )
    if layout.padded:
        intake.decide("spaces after separators", "removed")


def weigh_empty_lines(rows: Stretch, layout: Layout) -> tuple[int, int]:
    """Estimates from a sample the memory that the lines take, and their bytes but for the breaks.

    An empty line costs a byte in the file, and a whole row in memory.
    """
    step, width = 251, len(layout.header.names)
    sample = rows.content[: rows.end : step]
    breaks = sample.count(b"\n") + sample.count(b"\r")
    return step * breaks * (4 * width + 64), step * (len(sample) - breaks)


def _parse(
    body: memoryview, layout: Layout, wanted: Sequence[int], spans_lines: bool, nulls: list[str]
) -> Columns | None:
    """None if a row is ragged, or longer than a block."""
    names = [str(position) for position in range(len(layout.header.names))]
    try:
        table = arrow_csv.read_csv(
            pa.BufferReader(body),
            arrow_csv.ReadOptions(column_names=names, block_size=MIB),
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


def parse_irregular(
    stretch: Stretch, layout: Layout, intake: Intake, odd: OddRows, rows_before: int
) -> Columns:
    """Reads row by row, and adds to `odd`."""
    names, settings, source = layout.header.names, intake.settings, intake.source
    width, ragged = len(names), odd.ragged
    text = io.TextIOWrapper(io.BytesIO(stretch.content[: stretch.end]), "utf-8", newline="")
    text.buffer.seek(stretch.start)

    first_line = functools.cache(lambda: stretch.line_at(stretch.start))

    def place(lines_read: int) -> str:
        return f"{source}:{first_line() + lines_read}"

    def lines() -> Iterator[str]:
        while line := text.readline(_MOST_LINE):
            if len(line) == _MOST_LINE:
                raise cell_too_large(place(reader.line_num))
            yield line

    reader: Any = csv.reader(lines(), delimiter=layout.separator, skipinitialspace=layout.padded)

    def rows() -> Iterator[list[str]]:
        for index, row in enumerate(reader, rows_before):
            if (
                len(row) != width
                and "".join(row).strip()
                and (len(row) > width or any(names[len(row) :]))
            ):
                number = index + layout.header.row + 1
                if len(row) < width and settings.short_rows:
                    odd.first_short, odd.short_count = (
                        odd.first_short or number,
                        odd.short_count + 1,
                    )
                elif number not in settings.skip_rows:
                    ragged[index] = _ragged(
                        place(reader.line_num - 1), number, len(row), layout.header
                    )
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
        raise cell_too_large(place(reader.line_num - 1)) from None
    columns = {n: pa.chunked_array(column, pa.string()) for n, column in enumerate(chunks)}
    if reader.line_num > len(columns[0]):
        _require_no_swallowed_row(columns, stretch, layout, intake)
    return columns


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

"""Finds from the start of a CSV file its separator, its header, and how it writes numbers."""

import csv
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...schemas.errors import InputError
from .cells import DECIMAL
from .header import SAMPLE_ROWS, Header, Rows, find_header, likely_header
from .intake import Intake, setting, shown
from .limits import (
    MIB,
    MOST_CELL_BYTES,
    MOST_HEADER_BYTES,
    require_few_columns,
)
from .numbers import DecimalMark, customary_mark
from .stretch import Stretch, require_closed_quotes

SEPARATORS = ",;\t|"
_RARE_SEPARATORS = {" ": "space", ":": '":"', "~": '"~"', "^": '"^"'}

_COMMENT = re.compile(rb'"?#')
_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


class Layout(NamedTuple):
    """What the start of a CSV file shows about how to read the rest."""

    separator: str
    header: Header
    start: int
    """Of the first row below the header, in bytes."""
    padded: bool
    """Whether the file sets its cells off with spaces, as in `a, b`."""
    decimal: DecimalMark
    is_small: bool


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
    if not given and intake.settings.header is None:
        _require_one_column(rows, content, starts, intake)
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
        require_closed_quotes(Stretch(content, starts[at], starts[at + 1]), separator, True, intake)
    # Some programs end each row with a separator, but not the header.
    extra = below[0][len(names) :] if len(below) > 1 else []
    if extra and not any(extra) and all(row[len(names) :] == extra for row in below):
        header = header._replace(names=[*names, *extra])
    mark, is_small = customary_mark(below, separator), len(content) <= MOST_HEADER_BYTES
    return Layout(separator, header, starts[header.row], padded, mark, is_small)


def _require_one_column(rows: Rows, content: bytes, starts: Sequence[int], intake: Intake) -> None:
    """A table under a title, or with another separator, would pass for a single column."""
    top = likely_header(rows)
    if top is None or len(rows[top]) > 1:
        return
    lines = {
        index: re.sub(
            r'"[^"]*"', "", content[starts[index] : starts[index + 1]].decode(errors="ignore")
        )
        for index in range(top, len(rows))
        if any(rows[index])
    }
    for mark in SEPARATORS:
        counts = {i: len(re.findall(rf"[{mark}](?!(?<=,) )", line)) for i, line in lines.items()}
        first = next((index for index, count in counts.items() if count), top)
        rest = [count for index, count in counts.items() if index >= first]
        alike = rest.count(counts[first])
        # Two lines such as `a;b` are as likely to be lists.
        is_table = alike > (1 if mark == "," else 2) and 4 * alike >= 3 * len(rest)
        if (
            first > top
            and is_table
            and 2 * alike >= len(counts)
            and (mark != "," or any(re.search("[A-Za-z]", lines[i]) for i in lines if i >= first))
        ):
            raise InputError(
                f"{intake.source}:{top + 1}: {shown(rows[top][0])} is one name, and the rows below "
                f"have several cells. If it is a title, remove it, or "
                f"{setting(f'`header: {first + 1}`')}. "
                f"If it names the only column, set `header: {top + 1}` there."
            )
    for mark, name in _RARE_SEPARATORS.items():
        split = [list(filter(None, line.strip().split(mark))) for line in lines.values()]
        if (
            len(split) > 1
            and len(split[0]) > 1
            and len(set(map(len, split))) == 1
            and any(
                all(re.fullmatch(DECIMAL, cell) for cell in cells)
                for cells in zip(*split[1:], strict=True)
            )
        ):
            raise InputError(
                f"{intake.source}:{top + 1}: {shown(rows[top][0])} could be one name or several "
                f"cells. For several, {setting(f'`separator: {name}`')}, with "
                "`header: [name, ...]` if they are data. "
                f"If it names the only column, set `header: {top + 1}` there."
            )


def _sample(content: bytes, separator: str, announced: bool, intake: Intake) -> _Sample:
    starts, end = [0], 0

    all_lines = functools.partial(_LINE.finditer, content, 0, MOST_HEADER_BYTES)

    def lines() -> Iterator[str]:
        nonlocal end
        for line in all_lines():
            end = line.end()
            is_open = len(rows) < comments and line[0][:1] == b"#" and line[0].count(b'"') % 2
            # A lone quote in a comment would swallow the lines below it.
            yield line[0].decode(errors="ignore").replace('"', "" if is_open else '"')

    header, rows = intake.settings.header, []
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=separator != " ")
    comments = len(list(itertools.takewhile(_COMMENT.match, map(re.Match.group, all_lines()))))
    above = header if isinstance(header, int) else comments
    for row in itertools.islice(reader, SAMPLE_ROWS + above):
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

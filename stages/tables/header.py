"""Finds the row that names the columns, among the first rows of a CSV file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...schemas.errors import InputError
from .cells import NUMERIC_BLANKS
from .intake import Intake, setting, shown
from .limits import require_few_columns

Rows = Sequence[Sequence[str]]
"""Their cells have no spaces around them."""

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 50

_FIGURE = re.compile(r"[-+]?\.?\d[\d.,/:-]*(?:[eE][-+]?\d+)?")
"""A number, a date or a time."""
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d{1,4}){0,2}")
_CODE = re.compile(r"([A-Za-z]+[-_]?)\d+")
"""An id such as E017."""
_ADDRESS = re.compile(r"[^@\s]+@[\w-]+\.\S+|https?://\S+")
_FLAGS = {"y", "n", "yes", "no", "true", "false"}
_NO_VALUE = {"", "?", *NUMERIC_BLANKS}


class Header(NamedTuple):
    names: list[str]
    """Empty for a column without one."""
    row: int
    """Counted from 1. It is 0 where a setting gives the names."""


def find_header(rows: Rows, intake: Intake) -> Header:
    given = intake.settings.header
    if isinstance(given, list):
        header = Header(given, 0)
    else:
        index = likely_header(rows) if given is None else given - 1
        if index is None:
            raise InputError(
                f"{intake.source}:1: the file is empty. Its first line must name the columns."
            )
        if index >= len(rows) or not any(rows[index]):
            raise InputError(
                f"{intake.source} row {given} is empty. Give the row that names the columns.",
                ("header",),
            )
        header = Header(list(rows[index]), index + 1)
    require_few_columns(len(header.names), intake.source)
    titles = [" ".join(row).strip() for row in rows[: max(header.row - 1, 0)] if any(row)]
    if given is None:
        skipped = intake.settings.skip_rows
        below = [
            (number, row)
            for number, row in enumerate(rows[header.row :], header.row + 1)
            if any(row) and number not in skipped
        ]
        _require_names(header, [row for _, row in below], rows, intake)
        _require_no_units(header, below, intake)
        if titles:
            intake.warn(
                f"{intake.source}:{header.row}: this row is taken for the header, and "
                f"{shown(titles[0])} above it for a title. To say which row names the columns, "
                f"{setting(f'`header: {header.row}`')}."
            )
    for name, count in Counter(header.names).items():
        if name and count > 1:
            raise InputError(
                f"{intake.source}:{header.row or 1}: {count} columns are named `{name}`. "
                f"Rename one, or {setting('`header: [name, ...]`')}."
            )
    intake.decide(
        "header", f"row {header.row}" if header.row else "none", " / ".join(titles) or None
    )
    return header


def likely_header(rows: Rows) -> int | None:
    """The first row that is not empty, unless it is plainly a title."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        return None
    ((width, _),) = Counter(len(rows[index]) for index in reversed(filled)).most_common(1)
    # The first column may be an index, which has no name.
    fullest = max(
        (index for index in filled if len(rows[index]) == width),
        key=lambda index: _count(rows[index][1:]),
    )
    above = [rows[index] for index in filled if index < fullest]
    below = [rows[index] for index in filled if index > fullest]
    names, notes = rows[fullest], [row for row in above if not row[0].startswith("#")]
    if (
        not above
        or len(above) > MOST_TITLE_ROWS
        or any(map(_FIGURE.fullmatch, _unlike_years(names)))
    ):
        return filled[0]
    widest = max(map(_count, notes), default=0)
    if not any(rows[fullest - 1]):
        is_title = widest <= 2 and widest < _count(names)
    else:
        is_padded = widest == 1 and width > 2 and all(len(row) == width for row in above)
        over_figures = any(names[column] for column in _columns_of_figures(below, width))
        is_title = 2 * widest <= _count(names) and (not notes or is_padded or over_figures)
        is_title |= over_figures and widest == 2 and _count(names) == 3
    return fullest if is_title and below else filled[0]


def _count(cells: Sequence[str]) -> int:
    return sum(map(bool, cells))


def _unlike_years(names: Sequence[str]) -> list[str]:
    """A table may have a column for each year."""
    has_a_word = any(name and not _FIGURE.fullmatch(name) for name in names)
    return [name for name in names if not (has_a_word and _YEAR.fullmatch(name))]


def _values(rows: Rows, column: int) -> list[str]:
    return [
        row[column] for row in rows if column < len(row) and row[column].lower() not in _NO_VALUE
    ]


def _columns_of_figures(rows: Rows, width: int) -> list[int]:
    return [
        column
        for column in range(width)
        if (values := _values(rows, column)) and all(map(_FIGURE.fullmatch, values))
    ]


def _require_names(header: Header, below: Rows, rows: Rows, intake: Intake) -> None:
    """A first row of data that was taken for the header would be lost."""
    names, place = header.names, f"{intake.source}:{header.row}"
    cure = (
        f"Add a row of names, or {setting('`header: [name, ...]`')}. "
        f"If these are the names, set `header: {header.row}` there."
    )
    if names[0].endswith(":") and not all(map(any, rows[header.row : header.row + 10][:-1])):
        raise InputError(
            f"{place}: {shown(names[0])} looks like a note above the table. Remove it, or "
            f"{setting('`header:` to the number of the row that names the columns')}."
        )
    figures = _columns_of_figures(below or [names], len(names))
    if any(names[c].lower() not in _NO_VALUE and not _FIGURE.fullmatch(names[c]) for c in figures):
        return
    has_a_word = any(name and not _FIGURE.fullmatch(name) for name in names)
    is_numbered = len(names) > 1 and names == ["", *map(str, range(len(names) - 1))]
    for column in figures if not is_numbered else ():
        name, values = names[column], _values(below, column)
        is_period = has_a_word and _YEAR.fullmatch(name) and not all(map(_YEAR.fullmatch, values))
        if _FIGURE.fullmatch(name) and not is_period:
            raise InputError(f"{place}: {shown(name)} looks like data, and not a header. {cure}")
    for column, name in enumerate(names):
        code, values = _CODE.fullmatch(name), _values(below, column)
        stems = {found and found[1] for found in map(_CODE.fullmatch, values)}
        is_alike = values and all(map(_ADDRESS.fullmatch, [name, *values]))
        if name == "?" or is_alike or (code and len(values) > 1 and stems == {code[1]}):
            raise InputError(f"{place}: {shown(name)} looks like data, and not a header. {cure}")
    # In another column, one name alone says little: a `role` may be "manager".
    again = {cell for row in below for cell in row}.intersection(names)
    again = again if 2 * len(again) >= len(names) else set()
    for column, name in enumerate(names):
        values = _values(below, column)
        is_flag = values and all(cell.lower() in _FLAGS for cell in [name, *values])
        if is_flag or (len(name) > 2 and (name in values or name in again)):
            intake.warn(f"{place}: the header {shown(name)} is like the cells below it. {cure}")
            return


def _require_no_units(
    header: Header, below: Sequence[tuple[int, Sequence[str]]], intake: Intake
) -> None:
    """A second row of the header would pass for data, and turn every number into text."""
    if len(below) < 3 or len(below[0][1]) != len(header.names):
        return
    number, row = below[0]
    figures = _columns_of_figures([row for _, row in below[1:]], len(row))
    words = [row[column] for column in figures if row[column].lower() not in _NO_VALUE]
    if any(re.match(r"[-+.]?\d|\w+\d\d", word) for word in words):
        return
    is_set_off = (
        number > header.row + 1 and below[1][0] == number + 1 and not intake.settings.skip_rows
    )
    if len(words) > 1 or (words and (words[0][0] in "([" or not row[0] or is_set_off)):
        raise InputError(
            f"{intake.source} row {number}: {shown(words[0])} stands above a column of numbers, "
            f"like a unit or a second header. Remove the row, or "
            f"{setting(f'`skip_rows: [{number}]`')}. "
            f"If it names the columns, set `header: {number}` there, "
            f"and if it is data, `header: {header.row}`."
        )

"""Finds the row that names the columns, among the first rows of a CSV file or a sheet."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ...schemas.errors import InputError
from .cells import BLANK_WORDS, NUMERIC_BLANKS
from .description import snake_case
from .intake import Intake, setting, shown
from .limits import require_few_columns
from .row_sample import skeleton

Rows = Sequence[Sequence[str]]
"""Their cells have no spaces around them."""

SAMPLE_ROWS = 200
MOST_TITLE_ROWS = 50

_FIGURE = re.compile(r"[-+]?[$£€¥]?\.?\d[\d.,/:-]*(?:[eE][-+]?\d+|[%€])?")
"""A number, an amount, a date or a time."""
_YEAR = re.compile(r"(?:19|20)\d\d(?:[-/]\d{1,4}){0,2}")
_ADDRESS = re.compile(r"[^@\s]+@[\w-]+\.\S+|https?://\S+")
_FLAGS = {"y", "n", "yes", "no", "true", "false"}
_NO_VALUE = {"", "?", *NUMERIC_BLANKS}


class Header(NamedTuple):
    names: list[str]
    """Empty for a column without one."""
    row: int
    """Counted from 1. It is 0 where a setting gives the names."""
    is_unsure: bool = False
    """Whether it could as well be a row of data, since the file has nothing but words."""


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
        _require_names(header, [row for _, row in below if row != header.names], rows, intake)
        _require_no_second_header(header, below, intake)
        is_shown = _stands_over_figures(header.names, [row for _, row in below])
        header = header._replace(is_unsure=not (is_shown or getattr(intake.settings, "key", None)))
        if titles:
            intake.warn(
                f"{intake.source}:{header.row}: this row is taken for the header, and "
                f"{shown(titles[0])} above it for a title. To say which row names the columns, "
                f"{setting(f'`header: {header.row}`')}."
            )
    header = header._replace(names=_all_named(header, rows, intake))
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


def _all_named(header: Header, rows: Rows, intake: Intake) -> list[str]:
    """Names each column that has values, but for an index, if the row is surely the header."""
    skipped, names = intake.settings.skip_rows, list(header.names)
    if all(names):
        return names
    below = [
        row for n, row in enumerate(rows, 1) if n > header.row and n not in skipped and any(row)
    ]
    below = below[: len(below) - (intake.settings.footer or 0)]
    if intake.settings.header or _stands_over_figures(names, below):
        for column, name in enumerate(header.names):
            cells = [row[column] for row in below if column < len(row)]
            is_index = column == 0 and all(map(str.isdecimal, cells))
            if not name and any(cells) and not is_index:
                names[column] = f"column_{column + 1}"
                intake.decide("name", f"column {column + 1} had none", column=names[column])
    return names


def _stands_over_figures(names: Sequence[str], below: Rows) -> bool:
    """A word above a column of figures is no cell of it."""
    return any(
        name.lower() not in _NO_VALUE
        and not _FIGURE.fullmatch(name)
        and _has_figures(below, column)
        for column, name in enumerate(names)
    )


def _without_comments(rows: Rows, filled: list[int]) -> list[int]:
    """Leaves out the first lines that start with `#`, but for one that names the columns."""
    plain = list(itertools.dropwhile(lambda index: rows[index][0].startswith("#"), filled))
    if not plain or plain == filled:
        return filled
    first, comments = rows[plain[0]], filled[: -len(plain)]
    if _stands_over_figures(first, [rows[index] for index in plain[1:]]):
        return plain
    has_no_names = any(map(_FIGURE.fullmatch, _unlike_years(first)))

    def is_row(index: int) -> bool:
        is_spaced = re.match(r"#+(\s|#|$)", rows[index][0]) and len(rows[index][0]) > 1
        return _count(rows[index]) == len(first) and (has_no_names or not is_spaced)

    kept = list(itertools.takewhile(is_row, reversed(comments)))[::-1]
    if has_no_names and kept and not _FIGURE.search("".join(rows[kept[-1]])):
        kept = kept[-1:]
    return [*kept, *plain]


def likely_header(rows: Rows) -> int | None:
    """The first row that is not empty, unless it is plainly a title."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    if not filled:
        return None
    filled = _without_comments(rows, filled)
    ((width, _),) = Counter(len(rows[index]) for index in reversed(filled)).most_common(1)
    # The first column may be an index, which has no name.
    fullest = max(
        (index for index in filled if len(rows[index]) == width),
        key=lambda index: _count(rows[index][1:]),
    )
    # A row that names only some columns may stand over one that names them all.
    if not rows[fullest][0] and len(lower := [rows[i] for i in filled if i > fullest]) > 1:
        is_full = all(lower[0]) and len(lower[0]) == width and all(rows[fullest + 1] or [""])
        fullest += is_full and fullest > filled[0] and _stands_over_figures(lower[0], lower[1:])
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


def _has_figures(rows: Rows, column: int) -> bool:
    cells = {row[column] for row in rows if column < len(row)}
    values = [cell for cell in cells if cell.lower() not in _NO_VALUE]
    return bool(values) and all(map(_FIGURE.fullmatch, values))


def _columns_of_figures(rows: Rows, width: int) -> list[int]:
    return [column for column in range(width) if _has_figures(rows, column)]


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
    if _stands_over_figures(names, below):
        return
    plain = (
        n for n, row in enumerate(rows, 1) if n > header.row and any(row) and row[0][:1] != "#"
    )
    if below and names[0][:1] == below[0][0][:1] == "#" and (number := next(plain, None)):
        raise InputError(
            f"{place}: {shown(names[0])} and the next line could be comments. If so, "
            f"{setting(f'`header: {number}`')}. If they are rows, set `header: {header.row}` there."
        )
    figures = _columns_of_figures(below or [names], len(names))
    has_a_word = any(name and not _FIGURE.fullmatch(name) for name in names)
    is_numbered = len(names) > 1 and names == ["", *map(str, range(len(names) - 1))]
    for column in figures if not is_numbered else ():
        name, values = names[column], _values(below, column)
        is_period = has_a_word and _YEAR.fullmatch(name) and not all(map(_YEAR.fullmatch, values))
        if _FIGURE.fullmatch(name) and not is_period:
            raise InputError(f"{place}: {shown(name)} looks like data, and not a header. {cure}")
    # In another column, one name alone says little: a `role` may be "manager".
    again = {cell for row in below for cell in row}.intersection(names)
    again = again if 2 * len(again) >= len(names) else set()
    for column, name in enumerate(names):
        values = _values(below, column)
        is_cell = len(name) > 2 and (name in values or name in again)
        if is_cell or name in ("?", *BLANK_WORDS[1:]) or (values and _is_alike(name, values)):
            raise InputError(f"{place}: {shown(name)} looks like data, and not a header. {cure}")


def _is_alike(name: str, values: Sequence[str]) -> bool:
    """Says whether it has a form that all the values have: of an id, an address or a flag."""
    cells = [name, *values]
    is_id = len(values) > 1 and "9" in skeleton(name) and not _FIGURE.fullmatch(name)
    is_hexadecimal = all(re.fullmatch("[0-9a-fA-F-]{8,}", cell) for cell in cells)
    return (
        (is_id and (is_hexadecimal or len(set(map(skeleton, cells))) == 1))
        or all(map(_ADDRESS.fullmatch, cells))
        or (
            all(cell.lower() in _FLAGS for cell in cells)
            and (len(name) == 1) == (len(values[0]) == 1)
        )
    )


def _require_no_second_header(
    header: Header, below: Sequence[tuple[int, Sequence[str]]], intake: Intake
) -> None:
    """A row of units or of a survey's questions would pass for data, and turn numbers into text."""
    names = header.names
    if len(below) < 2 or len(below[0][1]) != len(names) or below[0][1] == names:
        return
    # A third row may belong to the header too.
    (number, row), rest = below[0], [row for _, row in below[1 + (len(below) > 3) :]]
    listed = {*_NO_VALUE, *map(str.lower, getattr(intake.settings, "missing", ()))}
    figures = _columns_of_figures(rest, len(row))
    is_set_off = header.row + 1 < number == below[1][0] - 1 and not intake.settings.skip_rows
    misfits, is_plain = [], False
    for column, (name, cell) in enumerate(zip(names, row, strict=True)):
        is_mere_sign = row[0] and not re.search(r"[^\W\d]|^[%$£€(\[]\W*$", cell)
        if cell.lower() in listed or is_mere_sign:
            continue
        values = set(_values(rest, column))
        is_question = cell.endswith("?") and " " in cell and not any("?" in v for v in values)
        is_word = column in figures and not re.match(r"[^(\[{]*\d[^\s?]*$", cell)
        is_word &= len(rest) > 1 or is_question
        echo = re.compile(re.escape(name), re.IGNORECASE).search
        is_name = len(name) > 2 and bool(echo(cell) or snake_case(cell) == snake_case(name) != "")
        is_name = is_name and not any(map(echo, values))
        is_prose = len(cell.split()) > max([2, *(2 * len(value.split()) for value in values)])
        is_no_id = not re.search(r"\d", cell) and all(re.match(r"\S*\d", v) for v in values)
        if (
            is_question
            or is_word
            or is_name
            or ((is_prose or is_no_id) and values and len(rest) > 1)
        ):
            misfits.append(cell)
            is_odd = is_name or " " in cell or cell[0] in "([{" or not row[0] or is_set_off
            is_plain |= is_word and is_odd
    if is_plain or (len(misfits) > 1 and (figures or 2 * len(misfits) > len(names))):
        skipped = sorted([*intake.settings.skip_rows, number])
        raise InputError(
            f"{intake.source} row {number}: {shown(misfits[0])} is unlike the cells below it, as a "
            f"unit or a second header is. Remove the row, or {setting(f'`skip_rows: {skipped}`')}. "
            f"If it names the columns, set `header: {number}` there, "
            f"and if it is data, `header: {header.row}`."
        )

"""Finds the rows that are not data: totals, subtotals, a closing note, a repeated header."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pyarrow as pa

from ...schemas.errors import InputError
from .cells import DECIMAL, all_match, matches, pc, rows_where
from .description import Description
from .intake import Intake, setting, shown

TOTAL = r"(?i)(grand |sub[- ]?|zwischen)?(totals?|totale|totaal|sum|summe|(ins)?gesamt(summe)?)\b"
_SUBTOTAL = rf"{TOTAL}|.* totals?\W*$"
_PARTS_OF_A_TOTAL = (b"tota", b"sum", b"gesamt")
_SUMMARY = r"(?i)(all|overall|average|avg|mean|count)\W*"
_MOST_SUBTOTALS = 200

Cells = Sequence[pa.ChunkedArray]


def require_only_data(
    columns: Cells, names: Sequence[str], description: Description, intake: Intake
) -> None:
    settings = intake.settings
    if len(columns) == 1 or len(columns[0]) < 2:
        return
    first = _letters(columns[0])
    if settings.header is None and names[0].lower().encode() in first:
        _require_one_header(columns, names, description)
    if settings.footer is None:
        _require_no_footer(columns, description)
    if settings.footer == 0:
        return
    # A subtotal's label stands in the first column, or beside it where that is left empty.
    second = _letters(columns[1]) if columns[0].null_count else b""
    for labels, letters in zip(columns, (first, second), strict=False):
        if any(part in letters for part in _PARTS_OF_A_TOTAL) and (
            rows := _subtotals(labels, columns)
        ):
            numbers = [description.row_number(row) for row in rows]
            message = (
                f"{description.place(rows[0])}: {shown(labels[rows[0]].as_py())} looks like a row "
                f"of totals. Remove such rows, or {setting(f'`skip_rows: {numbers}`')}."
            )
            if settings.footer is None:
                raise InputError(f"{message} If it is data, set `footer: 0` there.")
            intake.warn(message)


class Suspicion:
    """Sees a long file's rows in stretches, and says whether `require_only_data` may object.

    That needs whole columns, and most files give it no cause.
    """

    def __init__(self, names: Sequence[str], intake: Intake) -> None:
        self._settings = intake.settings
        self._first_name = names[0] if max(map(len, names)) >= 3 else None
        self._has_sign = self._has_label_beside = self._has_skipped = False
        self._blanks, self._last_row = 0, list[str]()

    def see(self, columns: Cells, beside: Cells) -> None:
        """`beside` has the columns that may count as the second. None may be empty."""
        first = columns[0]
        self._blanks += columns[0].null_count + (pc.any(pc.equal(first, "?")).as_py() is True)
        name = self._first_name
        if self._settings.header is None and name and name.lower().encode() in _letters(first):
            same = pc.equal(pc.utf8_trim(first, "\ufeff "), self._first_name)
            self._has_sign |= pc.any(same).as_py() is True
        if self._settings.footer != 0:
            self._has_sign |= _has_subtotal(first)
            # Such a label matters only beside a blank, which few first columns have.
            if self._blanks and not self._has_label_beside:
                self._has_label_beside = self._has_skipped or any(map(_has_subtotal, beside))
            self._has_skipped |= not self._blanks
        cells = (column[-1].as_py() for column in columns)
        self._last_row = ["" if cell in (None, "?") else cell.strip() for cell in cells]

    def is_roused(self, has_unseen_beside: bool) -> bool:
        if self._has_sign or (self._blanks and (self._has_label_beside or has_unseen_beside)):
            return True
        filled = list(filter(None, self._last_row))
        if self._settings.footer is not None or not self._last_row:
            return False
        is_label = re.match(TOTAL, self._last_row[0]) or re.fullmatch(_SUMMARY, self._last_row[0])
        return bool(is_label) or len(filled) == 1 or not self._last_row[0]


def _has_subtotal(labels: pa.ChunkedArray) -> bool:
    letters = _letters(labels)
    has_part = any(part in letters for part in _PARTS_OF_A_TOTAL)
    return has_part and pc.any(matches(labels, rf"^\s*({_SUBTOTAL})")).as_py() is True


def _letters(column: pa.ChunkedArray) -> bytes:
    """Its chunks that have letters, in lower case. Far quicker to search than cell by cell."""
    buffers = (chunk.buffers()[2] for chunk in column.chunks)
    return b"".join(
        content.to_pybytes().lower()
        for content in buffers
        if content and content.size and np.frombuffer(content, np.uint8).max() >= ord("A")
    )


def _require_one_header(columns: Cells, names: Sequence[str], description: Description) -> None:
    """As where two files were joined. Short names, such as `a,b`, may well be cells too."""
    same = pc.equal(pc.utf8_trim(columns[0], "\ufeff "), names[0])
    if max(map(len, names)) < 3 or not pc.any(same).as_py():
        return
    for column, name in zip(columns[1:], names[1:], strict=True):
        same = pc.and_(same, pc.equal(pc.utf8_trim_whitespace(column.fill_null("")), name))
    if rows := rows_where(same):
        numbers = [description.row_number(row) for row in rows[:_MOST_SUBTOTALS]]
        raise InputError(
            f"{description.place(rows[0])} repeats the header. Remove it, or "
            f"{setting(f'`skip_rows: {numbers}`')}. "
            f"If it is data, set `header: {description.first_row - 1}` there."
        )


def _require_no_footer(columns: Cells, description: Description) -> None:
    last = len(columns[0]) - 1
    filled = [
        (column, cell.strip())
        for column in columns
        if (cell := column[last].as_py()) and cell.strip()
    ]
    if not filled:
        return
    (labels, label), *others = filled

    def ends_ids() -> bool:
        return labels is columns[0] and last > 1 and all_match(labels[:last], DECIMAL)

    has_sum = (_is_sum(column[last], column[:last]) for column, _ in others)
    what = "a row of totals"
    if re.match(TOTAL, label):
        is_bare = re.fullmatch(rf"{TOTAL}\W*", label)
        is_footer = not pc.any(matches(labels[:last], f"^{TOTAL}")).as_py() and (
            all_match(labels[:last], DECIMAL)
            or any(has_sum)
            or (is_bare and any(re.match(r"[-+]?\d", cell) for _, cell in others))
        )
    elif re.fullmatch(_SUMMARY, label):
        is_footer = ends_ids() or (last > 2 and any(has_sum))
    elif labels is columns[0]:
        is_footer, what = not others and re.search(r"[A-Za-z]:? \S", label) and ends_ids(), "a note"
    else:
        is_unlabelled = last > 2 and columns[0].null_count == 1
        is_footer = is_unlabelled and _is_sum(labels[last], labels[:last]) and all(has_sum)
    if is_footer:
        raise InputError(
            f"{description.place(last)}: {shown(label)} looks like {what}. Remove it, or "
            f"{setting('`footer: 1`')}. If it is data, set `footer: 0` there."
        )


def _subtotals(labels: pa.ChunkedArray, columns: Cells) -> list[int]:
    """The rows labelled as totals, if most add up those above or below, or stand among ids."""
    rows = rows_where(matches(labels, rf"^\s*({_SUBTOTAL})"))
    bounds, rows, fitting = [-1, *rows, len(labels)], rows[:_MOST_SUBTOTALS], 0
    for before, row, after in zip(bounds, rows, bounds[2:], strict=False):
        above, below = slice(before + 1, row), slice(row + 1, after)
        ends_ids = row - before > 2 and labels is columns[0] and all_match(labels[above], DECIMAL)
        fitting += ends_ids or any(
            _is_sum(column[row], column[part]) for column in columns for part in (above, below)
        )
    return rows if 2 * fitting >= len(rows) else []


def _is_sum(cell: pa.Scalar, parts: pa.ChunkedArray) -> bool:
    """With either mark before the decimals."""
    for marks, point in ((r"[, ']", "."), (r"[. ']", ",")):
        total = re.sub(marks, "", cell.as_py() or "").replace(point, ".")
        if not re.fullmatch(r"-?\d+(\.\d+)?", total) or not Decimal(total):
            continue
        bare = pc.replace_substring(pc.replace_substring_regex(parts, marks, ""), point, ".")
        numerals = bare.filter(matches(bare, r"^-?\d{1,18}(\.\d{1,12})?$"))
        if len(numerals) > 1 and (
            pc.sum(numerals.cast(pa.decimal128(38, 12))).as_py() == Decimal(total)
        ):
            return True
    return False

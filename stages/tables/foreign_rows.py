"""Refuses the rows that are not data: totals, subtotals, notes, a repeated header.

A row is judged by how it differs from the first and last rows, and by whether it is a sum of
others. Only a table that gives cause is read a second time, to add up its columns.
"""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...schemas.errors import InputError
from .cells import matches, pc, rows_where
from .description import Description
from .intake import Intake, setting, shown
from .row_sample import BARE, FIGURE, Row, RowSample, spare_marks, tidy

_TOTAL = r"(grand |sub[- ]?|zwischen)?(totals?|totale|totaal|sum|summe|(ins)?gesamt(summe)?)\b"
_SUBTOTAL = rf"(?i)^\s*{_TOTAL}| totals?\W*$"
_PARTS_OF_A_TOTAL = (b"tota", b"sum", b"gesamt")
_SUMMARY = rf"{_SUBTOTAL}|^(all|overall|average|avg|mean|count)\b"
_FIRST_ROWS, _LAST_ROWS, _MOST_COLUMNS, _MOST_LISTED = 100, 10, 64, 200

Cells = Sequence[pa.ChunkedArray]
Sums = NDArray[np.float64]
"""For each column, the sum of some rows, and below that how many of them are not zero."""


class _Fit(NamedTuple):
    """How well a row's amounts are the sums of some other rows."""

    columns: list[int]
    is_most: bool
    """Whether those are at least half of its amounts."""
    parts: int
    digits: int
    """The most significant digits that one of them has."""


class RowCheck:
    """Sees a table's rows in stretches, and then refuses those that do not belong to it."""

    def __init__(self, names: Sequence[str], intake: Intake, has_unread: bool = False) -> None:
        self._names, self._settings = names[:_MOST_COLUMNS], intake.settings
        self._has_unread, self._has_label = has_unread, False
        self._rows, self._count, self._headers = dict[int, Row](), 0, list[int]()

    def see(self, columns: Cells) -> None:
        columns, first = columns[:_MOST_COLUMNS], self._count
        size, letters = len(columns[0]), _letters(columns[0])
        self._count += size
        self._rows = {
            index: row
            for index, row in self._rows.items()
            if not _FIRST_ROWS <= index < self._count - _LAST_ROWS
        }
        head = min(max(_FIRST_ROWS - first, 0), size)
        for start, stop in (0, head), (max(size - _LAST_ROWS, head), size):
            cells = (map(tidy, column[start:stop].to_pylist()) for column in columns)
            self._rows |= enumerate(zip(*cells, strict=True), first + start)
        if self._settings.header is None and self._names[0].encode().lower() in letters:
            self._headers += [first + row for row in _repeats(columns, self._names)[:_MOST_LISTED]]
        if not self._has_label and self._settings.footer != 0:
            has_part = any(part in letters for part in _PARTS_OF_A_TOTAL)
            self._has_label = has_part and bool(rows_where(matches(columns[0], _SUBTOTAL)))

    def require_only_data(
        self, description: Description, again: Callable[[], Iterable[Cells]]
    ) -> None:
        """`again` gives the same stretches once more."""
        if self._headers:
            raise InputError(
                f"{description.place(self._headers[0])} repeats the header. Remove it, or "
                f"{setting(self._skipping(self._headers[:_MOST_LISTED], description))}. "
                f"If it is data, set `header: {description.first_row - 1}` there."
            )
        if self._count < 2 or self._settings.footer == 0:
            return
        sample, apart = RowSample(self._rows), self._first_set_off(description)
        notes = [index for index in self._rows if sample.is_note(index, index >= apart)]
        sample = RowSample({i: row for i, row in self._rows.items() if i not in notes})
        has_cells = len(sample.rows) > 1 and (len(self._names) > 1 or self._has_unread)
        totals = self._totals(sample, apart, again) if has_cells else {}
        if not (odd := sorted({*notes, *totals})):
            return
        first = odd[0]
        label = sample.label(totals[first]) if first in totals else self._rows[first][0]
        footer = f"`footer: {len(odd) + (self._settings.footer or 0)}`"
        cure = footer if first + len(odd) == self._count else self._skipping(odd, description)
        raise InputError(
            f"{description.place(first)}: {shown(label)} looks like "
            f"{'a row of totals' if first in totals else 'a note'}. Remove such rows, or "
            f"{setting(cure)}. If it is data, set `footer: 0` there"
            f"{', and leave out the last rows by `skip_rows`' if self._settings.footer else ''}."
        )

    def _skipping(self, rows: Iterable[int], description: Description) -> str:
        numbers = [*self._settings.skip_rows, *map(description.row_number, rows)]
        return f"`skip_rows: {sorted(numbers)}`"

    def _first_set_off(self, description: Description) -> int:
        """Returns where the last few rows start, if only they have an empty row above them."""
        skipped = set(self._settings.skip_rows)
        gaps = enumerate(description.empty_rows)
        starts = {row - description.first_row - n for n, row in gaps if row not in skipped}
        start = min(starts - {0}, default=0)
        return start if start >= max(self._count - _LAST_ROWS, 2) else self._count

    def _totals(
        self, sample: RowSample, apart: int, again: Callable[[], Iterable[Cells]]
    ) -> dict[int, Row]:
        rows = sample.rows
        ends = [min(rows), max(rows)]
        totals = {
            index: row
            for index, row in rows.items()
            if _is_summary_among_ids(sample, index, index in ends)
            or (index in ends and self._is_called_total(sample, index))
        }
        totals |= _unlabelled_subtotals(sample, self._count > _FIRST_ROWS)
        ends = [index for index in ends if _may_be_total(sample, index)]
        labels = {at for row in rows.values() for at, cell in enumerate(row) if _is_label(cell)}
        labels |= {0} if self._has_label else set()
        if not (labels or ends):
            return totals
        labelled, before = _add_up(again(), sample, labels, ends)
        for index in ends:
            own = before[index + 1] - before[index]
            fit = _fit(sample, rows[index], before[self._count] - own)
            if _is_total(sample, index, fit, index >= apart):
                totals[index] = rows[index]
        # A label proves little, so most such rows must add up those above them, or below.
        bounds, fitting = [-1, *labelled, self._count], 0
        for above, (index, row), below in zip(bounds, labelled.items(), bounds[2:], strict=False):
            groups = before[index] - before[above + 1], before[below] - before[index + 1]
            is_sum = any(_fit(sample, row, group).columns for group in groups)
            fitting += is_sum or sample.is_word_among_ids(row)
        return totals | (labelled if 2 * fitting >= len(labelled) else {})

    def _is_called_total(self, sample: RowSample, index: int) -> bool:
        """Such a total need not add up: it may be rounded, or of more than the table lists."""
        row = sample.rows[index]
        return (
            bool(re.fullmatch(rf"(?i){_TOTAL}\W*", sample.label(row)))
            and (self._has_unread or any(re.match(FIGURE, cell) for cell in row))
            and not any(_is_label(cell) for other in sample.others(index) for cell in other)
            and not sample.is_like_the_others(index)
        )


def _is_label(cell: str) -> bool:
    return len(cell) > 2 and bool(re.search(_SUBTOTAL, cell))


def _is_summary_among_ids(sample: RowSample, index: int, is_at_an_end: bool) -> bool:
    row = sample.rows[index]
    if not sample.is_word_among_ids(row):
        return False
    return bool(re.search(_SUMMARY, row[0])) or (is_at_an_end and sample.has_a_hole(index))


def _may_be_total(sample: RowSample, index: int) -> bool:
    """Says whether it has amounts that are no less than the sample's other rows together."""
    row, others = sample.rows[index], sample.others(index)
    amounts = sample.amounts(row)
    large = [
        at
        for at, amount in amounts.items()
        if 1.01 * abs(amount) >= sum(abs(sample.number(other, at)) for other in others)
    ]
    is_short = max(sample.rows) < _FIRST_ROWS + _LAST_ROWS
    is_odd = re.search(_SUMMARY, sample.label(row)) or sample.is_word_among_ids(row) or not row[0]
    if sample.is_like_the_others(index):
        return 0 in large and len(large) > 1
    return bool(large or (amounts and (is_odd or is_short)))


def _is_total(sample: RowSample, index: int, fit: _Fit, is_set_off: bool) -> bool:
    """Small numbers add up by chance, so the less a row stands out, the better its sums must be."""
    row, label = sample.rows[index], sample.label(sample.rows[index])
    if sample.is_like_the_others(index):
        return len(fit.columns) == len(row) and fit.parts > 2
    if is_set_off or not row[0] or sample.is_word_among_ids(row) or re.search(_SUMMARY, label):
        return bool(fit.columns)
    is_long = all(len(label) > 2 * len(sample.label(other)) for other in sample.others(index))
    is_large = any(abs(sample.number(row, at)) >= 10 for at in fit.columns) or fit.digits > 1
    signs = (
        fit.is_most,
        is_long or sample.has_a_hole(index),
        index > 0 and fit.parts > 2,
        len(fit.columns) > 1,
        fit.digits > 2,
        fit.digits > 3,
    )
    return sum(signs) > (1 if is_large else 2) and bool(fit.columns)


def _unlabelled_subtotals(sample: RowSample, has_more_rows: bool) -> dict[int, Row]:
    """Returns the rows that each add up those since the last, if they so divide the first rows."""
    found, left = {}, 0
    sums = np.zeros((2, len(next(iter(sample.rows.values())))))
    for index, row in sample.rows.items():
        if index >= _FIRST_ROWS:
            break
        amounts = sample.amounts(row)
        is_near = any(x >= 10 and math.isclose(x, sums[0, at]) for at, x in amounts.items())
        if is_near and _fit(sample, row, sums).is_most and not sample.is_like_the_others(index):
            found[index], sums, left = row, 0 * sums, 0
            continue
        left += 1
        for at, amount in amounts.items():
            sums[0, at], sums[1, at] = sums[0, at] + amount, sums[1, at] + 1
    return found if len(found) > 3 or (len(found) > 1 and left <= 1 and not has_more_rows) else {}


def _fit(sample: RowSample, row: Row, sums: Sums) -> _Fit:
    amounts, columns = sample.amounts(row), list[int]()
    for at, amount in amounts.items():
        places = len(re.sub(r"\D", "", row[at].partition(sample.marks[at] or "\0")[2]))
        # Each part may have been rounded.
        slack = min(sums[1, at] / 2 * 10.0**-places, abs(amount) / 500)
        if sums[1, at] > 1 and math.isclose(amount, sums[0, at], abs_tol=slack):
            columns.append(at)
    digits = (len(re.sub(r"\D", "", row[at]).strip("0")) for at in columns)
    is_most = bool(columns) and 2 * len(columns) >= len(amounts.keys() - {0})
    parts = int(sums[1, columns].max(initial=0))
    return _Fit(columns, is_most, parts, max(digits, default=0))


def _add_up(
    stretches: Iterable[Cells], sample: RowSample, labels: Iterable[int], ends: Sequence[int]
) -> tuple[dict[int, Row], dict[int, Sums]]:
    """Returns the rows labelled as totals, and the sums before and after each, and the `ends`."""
    labelled, first = dict[int, Row](), 0
    before = {0: np.zeros((2, len(next(iter(sample.rows.values())))))}
    for columns in stretches:
        columns, size = columns[:_MOST_COLUMNS], len(columns[0])
        found = {row for at in labels for row in rows_where(matches(columns[at], _SUBTOTAL))}
        for row in sorted(found)[: _MOST_LISTED - len(labelled)]:
            labelled[first + row] = [tidy(column[row].as_py()) for column in columns]
        cuts = {cut for index in (*labelled, *ends) for cut in (index, index + 1)}
        cuts = sorted(cut for cut in cuts | {first + size} if first < cut <= first + size)
        sums = np.zeros((len(cuts), *before[0].shape))
        for at, mark in sample.marks.items():
            numbers = _numbers(columns[at], mark)
            running = np.cumsum([numbers, numbers != 0], axis=1)
            sums[:, :, at] = running[:, np.array(cuts, int) - first - 1].T
        before |= zip(cuts, sums + before[first], strict=True)
        first += size
    return labelled, before


def _numbers(column: pa.ChunkedArray, mark: str) -> NDArray[np.float64]:
    """As `RowSample.number`, for a whole column."""
    cells = pc.utf8_trim_whitespace(column)
    bare = pc.replace_substring(pc.replace_substring_regex(cells, spare_marks(mark), ""), ",", ".")
    is_number = pc.and_(matches(cells, FIGURE), matches(bare, BARE)).fill_null(False)
    return pc.if_else(is_number, bare, "0").cast(pa.float64()).to_numpy()


def _letters(column: pa.ChunkedArray) -> bytes:
    """Its chunks that have letters, in lower case. Far quicker to search than cell by cell."""
    buffers = (chunk.buffers()[2] for chunk in column.chunks)
    return b"".join(
        content.to_pybytes().lower()
        for content in buffers
        if content and content.size and np.frombuffer(content, np.uint8).max() >= ord("A")
    )


def _repeats(columns: Cells, names: Sequence[str]) -> list[int]:
    """Finds the header again, as where two files were joined. Names such as `a,b` may be cells."""
    same = pc.equal(pc.utf8_trim(columns[0], "\ufeff "), names[0])
    if max(map(len, names)) < 3 or not pc.any(same).as_py():
        return []
    for column, name in zip(columns[1:], names[1:], strict=True):
        same = pc.and_(same, pc.equal(pc.utf8_trim_whitespace(column.fill_null("")), name))
    return rows_where(same)

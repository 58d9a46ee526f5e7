"""Keeps the first and last rows of a table, and says how one of them differs from the others."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .cells import NUMERIC_BLANKS

Row = Sequence[str]
"""Its cells have no spaces around them, and a blank is empty."""

FIGURE = "^[-+]?[$£€¥]? ?-?[.]?[0-9][0-9.,' \u00a0\u202f]*[%€]?$"
BARE = r"^-?[0-9]{0,18}\.?[0-9]{1,18}$"
"""A figure without its spare marks."""
_NO_VALUE = {"?", *NUMERIC_BLANKS} - {"na"}
_MARK_OF_A_NOTE = r"^[#*†‡©(\[]|:( |$)| \S+ \S+\.$"


def tidy(cell: str | None) -> str:
    text = (cell or "").strip()
    return "" if text.lower() in _NO_VALUE else text


def skeleton(cell: str) -> str:
    """Returns what E017 has in common with E4, and one date with another."""
    return re.sub(r"\d+", "9", cell)


def spare_marks(decimal: str) -> str:
    """Returns a pattern for all that a figure has but its sign, its digits and this mark."""
    return f"[^-0-9{decimal}]"


@functools.lru_cache(2**12)
def _number(cell: str, mark: str) -> float:
    bare = re.sub(spare_marks(mark), "", cell).replace(",", ".")
    return float(bare) if re.match(FIGURE, cell) and re.match(BARE, bare) else 0


@dataclass
class RowSample:
    """Some rows of a table, by their position in it."""

    rows: Mapping[int, Row]

    @functools.cached_property
    def _columns(self) -> list[Row]:
        return list(zip(*self.rows.values(), strict=True))

    @functools.cached_property
    def marks(self) -> dict[int, str]:
        """For each column of figures, the mark before its decimals, or "" if it has none."""
        marks = {}
        for position, cells in enumerate(self._columns):
            figures = list(filter(re.compile(FIGURE).match, cells))
            if figures and 2 * len(figures) >= sum(cell not in ("", "NA") for cell in cells):
                found = re.search(r"(?m)[.,](?=(\d\d?|\d{4,})\D*$)", "\n".join(figures))
                marks[position] = found[0] if found else ""
        return marks

    def number(self, row: Row, position: int) -> float:
        """Returns 0 for a cell that is no number, since that adds nothing to a sum."""
        return _number(row[position], self.marks[position])

    def amounts(self, row: Row) -> dict[int, float]:
        return {at: number for at in self.marks if (number := self.number(row, at))}

    def label(self, row: Row) -> str:
        """Returns its first cell that is no figure, or else its first."""
        filled = list(filter(None, row))
        return next((cell for cell in filled if not re.match(FIGURE, cell)), "".join(filled[:1]))

    def others(self, index: int) -> list[Row]:
        return [row for other, row in self.rows.items() if other != index]

    def is_like_the_others(self, index: int) -> bool:
        """Says whether it starts with an id of its own, or has only labels that others have."""
        row, others = self.rows[index], self.others(index)
        firsts = [other[0] for other in others]
        is_id = len(row[0]) == 1 and all(len(first) == 1 for first in firsts)
        is_id |= "9" in skeleton(row[0]) and skeleton(row[0]) in map(skeleton, firsts)
        labels = [at for at in range(len(row)) if at == 0 or at not in self.marks]
        is_new = any(all(other[at] != row[at] for other in others) for at in labels)
        return (is_id and row[0] not in firsts) or not is_new

    def has_a_hole(self, index: int) -> bool:
        """Says whether it lacks its first cell or a label, where most rows have one."""
        return any(
            not cell and (at == 0 or at not in self.marks) and 2 * cells.count("") < len(cells)
            for at, (cell, cells) in enumerate(zip(self.rows[index], self._columns, strict=True))
        )

    @functools.cached_property
    def has_ids(self) -> bool:
        """Whether most rows start with a number, a date or a code, and few with a word."""
        words = [row for row in self.rows.values() if not re.match(r"\S*\d", row[0])]
        is_most = len(self.rows) - len(words) >= max(2, len(words))
        return is_most and sum(map(all, words)) <= 1

    def is_word_among_ids(self, row: Row) -> bool:
        return bool(re.match(r"\W*[^\W\d]{3,}(\W|$)(?!\d)", row[0])) and self.has_ids

    def is_note(self, index: int, is_set_off: bool) -> bool:
        """It takes two signs, since a row of data may well have one."""
        first, *rest = self.rows[index]
        if not re.search(r"[^\W\d]{2}", first) or not (is_set_off or re.search("[ :]", first)):
            return False
        # It has nothing else, or nothing that fits where the others have figures.
        has_figures = any(re.match(FIGURE, cell) for cell in rest)
        misfits = is_set_off and not has_figures and any(rest[at - 1] for at in self.marks if at)
        is_bare = (bool(rest) and not any(rest)) or misfits
        signs = [is_bare, is_set_off, self.is_word_among_ids([first])]
        if sum(signs) != 1 and not first.endswith(":"):
            return sum(signs) > 1
        labels = [row[0] for row in self.others(index) if any(row[1:]) or not rest]
        if re.search(_MARK_OF_A_NOTE, first):
            return bool(labels) and not any(re.search(_MARK_OF_A_NOTE, text) for text in labels)
        return len(first.split()) > max([4, *(2 * len(text.split()) for text in labels)])

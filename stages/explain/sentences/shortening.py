"""Says several statements as one, the way that a person would."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...engine.analysis.columns import Column
from .claims import Statement
from .expressions import Blank, Cell, Hole, Named, Operation, Phrase, Row, Value
from .words import Words, joined

_LOWER = (" is at least ", " is above ", " is after ", " is on or after ")
_UPPER = (" is at most ", " is below ", " is before ", " is on or before ")
_MOST_NAMED_ROWS = 3


class Search(NamedTuple):
    """What a table was searched for, and the rows that were found."""

    table: str
    sought: tuple[tuple[Column, Value], ...]
    rows: tuple[Row, ...]
    is_complete: bool
    """Whether no blank could match too."""

    @property
    def said(self) -> Phrase:
        return joined(((f"{column.name} ", Hole(key)) for column, key in self.sought), " with ")


class NoOtherRows(Named):
    """Says that a search has found all that there is."""

    def __init__(self, search: Search) -> None:
        other = "other " * bool(search.rows or not search.is_complete)
        super().__init__((f"no {other}{search.table} has ", *search.said), 0)
        self.search = search


def with_searches_folded(words: Words, statements: Sequence[Statement]) -> list[Statement]:
    """Says what all the rows of a search have in common, or else which rows it found."""
    kept = dict.fromkeys(statements)
    ends = {own: own.left.search for own in kept if isinstance(own.left, NoOtherRows)}
    if not ends:
        return list(kept)
    about = {own: set(_rows_in(own.left, own.right)) for own in kept}
    mentions = Counter(row for rows in about.values() for row in rows)
    folded: dict[Statement, Phrase] = {}
    for end, search in ends.items():
        if not search.is_complete or any(mentions[row] > 1 for row in search.rows):
            continue
        tests = [own for own in kept if not about[own].isdisjoint(search.rows)]
        label = set(words.program.tables.label_of(search.sought[0][0].table))
        sought, rows = {column for column, _ in search.sought}, search.rows
        if not tests and len(rows) <= _MOST_NAMED_ROWS:
            if rows:
                verb = " have " if rows[1:] else " has "
                folded[end] = ("only ", *joined(map(words.row, rows), ", "), verb, *search.said)
            for other, narrower in ends.items():
                is_told = not rows or {column for column, _ in narrower.sought} <= label
                if is_told and not narrower.rows and set(narrower.sought) > set(search.sought):
                    kept.pop(other, None)
        elif len(tests) == len(rows) and not sought <= label:
            # Each row has one test, and nothing else in the reason needs the row to be there.
            lacked = {_lacked(words, own, rows) for own in tests}
            if len(lacked) == 1 and (what := lacked.pop()):
                folded[end] = (f"no {search.table} with ", *search.said, " has ", *what)
                kept = {own: None for own in kept if own not in tests}
    return [Statement(Named(folded[own], 0), "") if own in folded else own for own in kept]


def _rows_in(*values: Value | None) -> Iterator[Row]:
    for value in values:
        if isinstance(value, Cell | Blank):
            yield from _rows_in(value.row)
        elif isinstance(value, Row):
            yield from (value, *_rows_in(*value.keys))
        elif isinstance(value, Named):
            yield from _rows_in(value.value)
        elif isinstance(value, Operation):
            yield from _rows_in(*value.operands)


def _lacked(words: Words, test: Statement, rows: Sequence[Row]) -> Phrase:
    """Turns `age of member 4 is at least 18` into `age below 18`. It may return nothing."""
    cell = test.left
    if test.is_link or test.is_detail or test.right is None or not isinstance(cell, Cell | Blank):
        return ()
    name, phrase = words.of(cell), words.statement(test.denied)
    verb, *rest = phrase[len(name) :] or ("",)
    if not cell.column or phrase[: len(name)] != name or not str(verb).startswith(" is "):
        return ()
    if cell.row not in rows or cell.column.absent is not None or any(_rows_in(test.right)):
        return ()
    return (cell.column.name + str(verb).removeprefix(" is").replace("not", "other than"), *rest)


def conjoined(phrases: Iterable[Phrase]) -> Phrase:
    """Joins them with `and`. Two limits on one thing become `age is at least 18 and below 67`."""
    parts: list[Phrase] = []
    halves: dict[Phrase, int] = {}
    for phrase in phrases:
        at = next((at for at, own in enumerate(phrase) if own in _LOWER + _UPPER), 0)
        # A longer phrase may be a whole condition, with an `or` or a bracket of its own.
        is_limit = at and len(phrase) == at + 2 and not {" or ", " and ", "("} & set(phrase)
        if is_limit and (place := halves.pop(phrase[:at], None)) is not None:
            low, high = (phrase, parts[place]) if phrase[at] in _LOWER else (parts[place], phrase)
            parts[place] = (*low, " and" + str(high[at]).removeprefix(" is"), high[-1])
            continue
        if is_limit:
            halves[phrase[:at]] = len(parts)
        parts.append(phrase)
    return joined(parts, " and ")

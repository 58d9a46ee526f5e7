"""Answers questions about a batch of rows, and splits the batch where its rows disagree.

The batch goes on with the rows that give the commonest answer. The others wait, each group with the
answers so far. They are followed again from the start, and those answers are not worked out again.
"""

import itertools
from collections.abc import Callable, Collection, Hashable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...engine.analysis.columns import Column
from ...engine.core.numbers import moment_text
from .expressions import (
    Cell,
    Compound,
    Expression,
    Row,
    Value,
    is_asked,
    unnamed,
    varies,
)
from .tables import Positions, Tables
from .vectors import Vectors

_MOST_COMPARED_ROWS = 16


class Group(NamedTuple):
    """Some rows of a result, and the answers that they are known to share."""

    rows: Positions
    answers: dict[Hashable, int]


class Batch(Vectors):
    def __init__(self, tables: Tables, group: Group, waiting: list[Group]) -> None:
        super().__init__(tables, group.rows)
        self._waiting, self._answers = waiting, group.answers
        self._found: dict[str, dict[Row, None]] = {}
        self._same: dict[Row, Row] = {}
        self._own: dict[str, set[Row]] = {}
        self.by_key: dict[Any, Row] = {}
        """The rows that the explained row's arguments have found, by table and arguments."""
        self._is_fixed = False
        self.is_open = False
        """Whether its rows are possible ones, whose sentences have no statements."""
        self.questions = 0
        """How many it has been asked. What was found without one holds for every batch."""

    def decide(self, question: Hashable, of_rows: Callable[[], NDArray[Any] | int]) -> int:
        """Returns the answer of the rows that stay. `of_rows` gives each row's, from 0 up."""
        self.questions += 1
        if (answer := self._answers.get(question)) is None:
            answer = self._answers[question] = self._split(question, of_rows())
        return answer

    def _split(self, question: Hashable, answers: NDArray[Any] | int) -> int:
        if isinstance(answers, int):
            return answers
        if len(answers) == 1 or (least := answers.min()) == (most := answers.max()):
            return int(answers[0])
        if int(most) - int(least) < 4:
            choices = range(int(least), int(most) + 1)
            groups = [own for answer in choices if len(own := np.flatnonzero(answers == answer))]
        else:
            order = np.argsort(answers.astype(np.min_scalar_type(most)), kind="stable")
            groups = np.split(order, np.flatnonzero(np.diff(answers[order])) + 1)
        kept = max(groups, key=len)
        self._waiting += (
            Group(self.rows.take(own), self._answers | {question: int(answers[own[0]])})
            for own in reversed(groups)
            if own is not kept
        )
        self.keep(kept)
        return int(answers[kept[0]])

    def holds(self, left: Value, relation: str, right: Value) -> bool:
        """Compares two firm values."""
        if not varies(left) and not varies(right):
            return self.holds_in(0, left, relation, right)

        def of_rows() -> NDArray[Any] | int:
            if len(self.rows) == 1:
                return self.holds_in(0, left, relation, right)
            return self.compared(left, relation, right)

        return bool(self.decide((left, relation, right), of_rows))

    def entry(self, array: NDArray[Any] | None, row: Row) -> int:
        """Returns what a lasting array, with an entry for each row of a table, says of one."""
        if array is None:
            return 0
        if row.at is not None:
            return int(array[row.at])
        return self.decide((id(array), row), lambda: array.take(self.positions(row)))

    def is_among(self, value: Value, constants: Collection[Any]) -> bool:
        if isinstance(cell := unnamed(value), Cell) and cell.varies:
            return bool(self.entry(self.tables.cells(cell.column).among(constants), cell.row))
        return self.fixed(value) in constants

    def fixed(self, value: Value) -> Any:
        """Returns a firm value as a constant. Only the rows that share it stay in the batch."""
        if not isinstance(value, Expression):
            return value
        if isinstance(inner := unnamed(value), Compound):
            return Compound(inner.name, *map(self.fixed, inner.operands))
        if value.varies:
            self._is_fixed |= is_asked(inner)
            self.decide((inner,), lambda: self._codes(inner))
        found = self.scalar(value)
        return (
            moment_text(found) if value.is_moment and isinstance(found, int | Fraction) else found
        )

    def _codes(self, value: Value) -> Positions:
        if isinstance(value, Cell):
            return self.tables.cells(value.column).coded[0].take(self.positions(value.row))
        codes: dict[Any, int] = {}
        each = (self.scalar(value, turn) for turn in range(len(self.rows)))
        return np.array([codes.setdefault(own, len(codes)) for own in each])

    def search(self, columns: tuple[Column, ...], keys: tuple[Value, ...]) -> Iterator[Row]:
        """Yields the rows whose columns hold these keys, which are constants or cells."""
        index, table = self.tables.index(columns), columns[0].table
        if not any(map(varies, keys)):
            start = index.starts[group := self.groups(columns, keys)[0]]
            yield from (Row(table, int(at)) for at in index.order[start:][: index.counts[group]])
            return

        def has_row(nth: int) -> int:
            return self.decide(
                (columns, keys, nth), lambda: index.counts.take(self.groups(columns, keys)) > nth
            )

        for nth in itertools.takewhile(has_row, range(1 if index.is_unique else len(index.order))):
            row = self._as_found(Row(table, None, columns, keys, nth))
            if index.is_unique and all(is_asked(key) or not varies(key) for key in keys):
                self._own.setdefault(table, set()).add(row)
            yield row

    def _as_found(self, row: Row) -> Row:
        """Gives a row that two searches find one identity, since its blanks are the same."""
        if row not in self._same:
            earlier = self._found.setdefault(row.table, {})
            first = itertools.islice(earlier, _MOST_COMPARED_ROWS)
            others = (own for own in first if (own.columns, own.keys) != (row.columns, row.keys))
            self._same[row] = next((own for own in others if self._is_same(own, row)), row)
            earlier[self._same[row]] = None
        return self._same[row]

    def _is_same(self, first: Row, second: Row) -> bool:
        def of_rows() -> NDArray[Any]:
            counts = self.tables.index(first.columns).counts
            exists = counts.take(self.groups(first.columns, first.keys)) > first.nth
            return exists & (self.positions(first) == self.positions(second))

        return bool(self.decide((first, second), of_rows))

    @property
    def has_only_own_rows(self) -> bool:
        """Whether each row that it has read is the one that its table has for the explained row."""
        found = (row for rows in self._found.values() for row in rows)
        return not self._is_fixed and all(map(self.is_own, found))

    def take_over(self, other: "Batch") -> None:
        """Knows the own rows of a batch whose claim it uses."""
        for table, rows in other._own.items():
            self._own.setdefault(table, set()).update(rows)
            self._found.setdefault(table, {}).update(dict.fromkeys(rows))

    def is_own(self, row: Row) -> bool:
        """Says whether it is the one row of its table that the explained row names."""
        return self._own.get(row.table) == {row}

    def needs_no_name(self, row: Row) -> bool:
        """Says whether it is an own row, of a table that has one for every row of the result."""
        pairs, cells = zip(row.columns, row.keys, strict=True), self.tables.cells
        return self.is_own(row) and all(
            cells(column).has_all(cells(key.column))
            for column, key in pairs
            if isinstance(key, Cell)
        )

    def is_main(self, row: Row) -> bool:
        """Says whether it is such a row, of the largest such table."""
        return self.needs_no_name(row) and row.table == max(self._own, key=self.tables.size_of)

"""Turns the rows of a run's stored tables into atoms, but only those that a rule asks for."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ..engine.analysis.columns import Feed, feeds_of
from ..engine.core.names import HIDDEN, MISSING, OTHER, Signature
from ..engine.core.table_facts import Mask
from ..engine.language.constants import read_value
from ..engine.language.rules import Rules
from ..engine.language.values import Atom, Value
from ..store.solves import StoredFile, StoredSolve
from .errors import CannotExplainError
from .lookup import Cells
from .matching import fits
from .meanings import ends_of, in_steps, with_own_meaning

Limit = tuple[int, str, Value]
"""An argument's position, and how it must compare with a value."""
_Tried = dict[Signature, tuple[np.ndarray, np.ndarray]]
"""For a column: the rows that are blank, and for each the rising numbers that the run tried."""

FILLING = f"{HIDDEN}filling"
"""The name of the atoms that say what a blank holds, or that an optional row exists."""
_MISSING = (MISSING.value,)
_FEW_VALUES = 100


@dataclass(eq=False)
class Unknown:
    """A blank cell, or with no column, whether a row exists."""

    predicate: "Predicate"
    row: int
    key: tuple[Value, ...]
    column: str | None
    values: Mapping[Value, str]

    @functools.cached_property
    def atoms(self) -> list[Atom]:
        """Of a cell, exactly one holds."""
        return [self.atom(value) for value in (self.values if self.column else [0])]

    def atom(self, value: Value) -> Atom:
        return (FILLING, self, value)


class TableFact(NamedTuple):
    """An atom that a row gives, with the unknowns that it rests on."""

    atom: Atom
    predicate: "Predicate"
    row: int
    blank: Unknown | None
    optional: Unknown | None


class Predicate:
    """Gives the atoms of one predicate from one table."""

    def __init__(self, feed: Feed, table: "_Table", domain: dict[str, Any]) -> None:
        self.signature = feed.signature
        self.description = feed.columns[0].description
        self.table = table
        self.headers = [column.name for column in feed.columns]
        self.is_cell = bool(self.description.key) and len(self.headers) > len(self.description.key)
        self.unlisted: set[Value] = set()
        """Text that the run left to `other`."""
        self._meanings: list[str] = domain.get("stands_for") or []
        self._texts: list[str] = domain.get("domain", [])
        self._asked: list[Value] = []
        self._blanks: dict[int, Unknown] = {}

    @functools.cached_property
    def _values(self) -> dict[Value, str]:
        """What a blank may hold, each with what it stands for."""
        values = (value for value in map(read_value, self._texts) if value is not None)
        pairs = zip(values, self._meanings or self._texts, strict=True)
        return {value: meaning or OTHER for value, meaning in pairs}

    def represent(self, asked: Value) -> None:
        """Lets a blank hold this very value, where another stood for it."""
        if isinstance(asked, str) and asked not in self._values:
            self.unlisted.add(asked)
        self._values = with_own_meaning(self._values, asked)
        self._asked.append(asked)

    def _values_of(self, row: int) -> dict[Value, str]:
        """Where each row has thresholds of its own, those of the others do not matter to it."""
        # Finding out means reading the tables, and only numbers have thresholds.
        has_many = len(self._meanings) > _FEW_VALUES and ends_of(self._meanings[0])
        if not has_many or self.signature not in self.table.tried():
            return self._values
        rows, numbers = self.table.tried()[self.signature]
        ends = [self._meanings[0], self._meanings[-1]]
        own = in_steps(numbers[np.searchsorted(rows, row)].tolist(), ends)
        return functools.reduce(with_own_meaning, self._asked, own)

    @functools.cached_property
    def _absent(self) -> Mask | None:
        return self.table.column(self.headers[-1]).absent if self.description.absent else None

    def facts(self, call: Atom, limits: Sequence[Limit] = ()) -> Iterator[TableFact]:
        """Yields the facts that match, where an argument of None stands for any."""
        rows = self._candidates(call, limits)
        for start in range(0, len(rows), 4096):
            yield from self._facts_of(rows[start : start + 4096], call)

    def facts_of_row(self, row: int) -> Iterator[TableFact]:
        return self._facts_of([row], (self.signature.name, *[None] * self.signature.arity))

    def _candidates(self, call: Atom, limits: Sequence[Limit]) -> Sequence[int]:
        for position, wanted in enumerate(call[1:]):
            if wanted is None:
                continue
            cells = self.table.cells(self.headers[position])
            if self.is_cell and position == len(self.headers) - 1:
                finds_blanks = wanted in self._values
            else:
                finds_blanks = wanted == _MISSING
            held = wanted[0] if isinstance(wanted, tuple) else wanted
            return [*cells.rows_with(held), *(cells.rows_with(None) if finds_blanks else ())]
        for position, relation, limit in limits:
            cells = self.table.cells(self.headers[position])
            if not cells.is_text and isinstance(limit, int) and abs(limit) < 2**63:
                return cells.rows_within(relation, limit)
        return range(self.table.row_count)

    def _facts_of(self, rows: Sequence[int], call: Atom) -> Iterator[TableFact]:
        is_open = call.count(None) == len(self.headers)
        columns = [self.table.terms(header, rows) for header in self.headers]
        for row, *values in zip(rows, *columns, strict=True):
            if self._absent is not None and self._absent[row]:
                continue
            options, blank = values[-1:], None
            if self.is_cell and values[-1] is _MISSING:
                blank = self._blank(row, values[:-1])
                options = blank.values if call[-1] is None else blank.values.keys() & {call[-1]}
            for value in options:
                atom = (call[0], *values[:-1], value)
                if is_open or fits(atom, call):
                    yield TableFact(atom, self, row, blank, self.table.existence(row, values))

    def _blank(self, row: int, key: Sequence[Value]) -> Unknown:
        if not self._values:
            place = self.description.place(row)
            raise CannotExplainError(f"{place} is blank in a column that no rule uses")
        if row not in self._blanks:
            values = self._values_of(row)
            self._blanks[row] = Unknown(self, row, tuple(key), self.headers[-1], values)
        return self._blanks[row]


class _Table:
    """One stored table. Each column is read when it is first asked for."""

    def __init__(
        self, name: str, file: StoredFile, quoting: bool, tried: Callable[[], _Tried]
    ) -> None:
        self.name, self.tried = name, tried
        with file.open() as opened:
            self.row_count = opened.metadata.num_rows
            self.feeds = list(feeds_of({name: opened.schema_arrow.empty_table()}, quoting))
        self.predicates: list[Predicate] = []
        self._empty = {column.name: column for feed in self.feeds for column in feed.columns}
        self.column = functools.cache(
            lambda header: replace(self._empty[header], stored=file.read([header])[0])
        )
        self.cells = functools.cache(self._cells)
        self._existences: dict[int, Unknown] = {}
        description = self.feeds[0].columns[0].description
        marks = description.uncertain
        self._optional = description.unpacked(marks, self.row_count) if marks else None

    def existence(self, row: int, values: Sequence[Value]) -> Unknown | None:
        if self._optional is None or not self._optional[row]:
            return None
        if row not in self._existences:
            self._existences[row] = Unknown(self.predicates[0], row, tuple(values), None, {})
        return self._existences[row]

    def _cells(self, header: str) -> Cells:
        column = self.column(header)
        is_plain = column.stored.type in (pa.int64(), pa.string())
        return Cells(column.stored if is_plain else column.values)

    def terms(self, header: str, rows: Sequence[int]) -> list[Value]:
        values, is_bare = self.cells(header).at(rows), self._empty[header].bare
        return [_MISSING if cell is None else (cell,) if is_bare else cell for cell in values]


def table_predicates(solve: StoredSolve) -> dict[Signature, Predicate]:
    domains = {row["predicate"]: row for row in solve.domains}
    predicates, quoting = {}, any(source.xlog for source in solve.sources())
    tried = functools.cache(lambda: _tried(solve))
    for name, file in solve.inputs.items():
        table = _Table(name, file, quoting, tried)
        for feed in table.feeds:
            predicate = Predicate(feed, table, domains.get(str(feed.signature), {}))
            table.predicates.append(predicates.setdefault(feed.signature, predicate))
    return predicates


def _tried(solve: StoredSolve) -> _Tried:
    """Analyses rules and tables as the run did, whose record has only a whole column's values."""
    from ..engine.analysis.analysis import Analysis, feeds_for

    rules = Rules(solve.sources(), solve.settings.constants, solve.semantics(), over_tables=True)
    analysis = Analysis(rules, feeds_for(rules.sources, solve.tables()))
    return {
        feed.signature: (np.flatnonzero(feed.unknown), np.array(domain.numbers)[domain.tried])
        for feed in analysis.feeds
        if (domain := analysis.domains.get(feed.columns[-1]))
        and domain.tried is not None
        and feed.unknown is not None
    }

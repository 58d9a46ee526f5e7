"""The atoms that a run's stored tables give, read a column at a time when they are asked for."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from ..engine.analysis.columns import Column, Feed, feeds_of
from ..engine.core.names import MISSING, OTHER, Signature
from ..engine.language.constants import read_value
from ..engine.language.values import Atom, Value
from ..store.solves import StoredFile, StoredSolve
from .errors import CannotExplainError
from .ground import Limit, TableFact, Unknown
from .lookup import Cells
from .meanings import ends_of, in_steps, with_own_meaning
from .tried import Tried

if TYPE_CHECKING:
    from ..engine.core.table_facts import Mask

_MISSING = (MISSING.value,)
_FEW_VALUES = 100


class Predicate:
    """What one table gives one predicate."""

    def __init__(self, feed: Feed, table: "_Table", domain: dict[str, Any] | None) -> None:
        self.signature = feed.signature
        self.description = feed.columns[0].description
        self.table = table
        self.headers = [column.name for column in feed.columns]
        self.is_cell = bool(self.description.key) and len(self.headers) > len(self.description.key)
        self.unlisted: set[Value] = set()
        """Text that the run left to `other`."""
        self._domain = domain
        self._asked: list[Value] = []
        self._blanks: dict[int, Unknown] = {}

    @functools.cached_property
    def _values(self) -> dict[Value, str]:
        """What a blank may hold, each with what it stands for."""
        texts = self._domain["domain"] if self._domain else []
        meanings = (self._domain or {}).get("stands_for") or texts
        values = (value for value in map(read_value, texts) if value is not None)
        return {value: meaning or OTHER for value, meaning in zip(values, meanings, strict=True)}

    def represent(self, asked: Value) -> None:
        """Lets a blank hold this very value, where another stood for it."""
        if isinstance(asked, str) and asked not in self._values:
            self.unlisted.add(asked)
        self._values = with_own_meaning(self._values, asked)
        self._asked.append(asked)

    def _values_of(self, row: int) -> dict[Value, str]:
        """Where each row has thresholds of its own, those of the others do not matter to it."""
        meanings = (self._domain or {}).get("stands_for") or []
        # Finding out means reading the tables, and only numbers have thresholds.
        if len(meanings) <= _FEW_VALUES or not ends_of(meanings[0]):
            return self._values
        if (numbers := self.table.tried.of(self.signature, row)) is None:
            return self._values
        own = in_steps(numbers, [meanings[0], meanings[-1]])
        return functools.reduce(with_own_meaning, self._asked, own)

    @functools.cached_property
    def _absent(self) -> "Mask | None":
        return self.table.column(self.headers[-1]).absent if self.description.absent else None

    def facts(self, call: Atom, limits: Sequence[Limit] = ()) -> Iterator[TableFact]:
        """Those that match, where an argument of None stands for any."""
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
        name, wanted = call[0], [(n, one) for n, one in enumerate(call) if n and one is not None]
        columns = [self.table.terms(header, rows) for header in self.headers]
        for row, *values in zip(rows, *columns, strict=True):
            if self._absent is not None and self._absent[row]:
                continue
            options, blank = values[-1:], None
            if self.is_cell and values[-1] is _MISSING:
                blank = self._blank(row, values[:-1])
                options = blank.values if call[-1] is None else blank.values.keys() & {call[-1]}
            for value in options:
                atom = (name, *values[:-1], value)
                if all(atom[position] == one for position, one in wanted):
                    yield TableFact(atom, self, row, blank, self.table.existence(row, values))

    def _blank(self, row: int, key: Sequence[Value]) -> Unknown:
        if not self._values:
            place = self.description.place(row)
            raise CannotExplainError(f"{place} is blank in a column that no rule uses")
        if row not in self._blanks:
            self._blanks[row] = Unknown(
                self, row, tuple(key), self.headers[-1], self._values_of(row)
            )
        return self._blanks[row]


class _Table:
    def __init__(self, name: str, file: StoredFile, quoting: bool, tried: Tried) -> None:
        self.name = name
        self.tried = tried
        self._file = file
        with file.open() as opened:
            self.row_count = opened.metadata.num_rows
            self.feeds = list(feeds_of({name: opened.schema_arrow.empty_table()}, quoting))
        self.predicates: list[Predicate] = []
        self._empty = {column.name: column for feed in self.feeds for column in feed.columns}
        self._columns: dict[str, Column] = {}
        self._cells: dict[str, Cells] = {}
        self._existences: dict[int, Unknown] = {}
        description = self.feeds[0].columns[0].description
        marks = description.uncertain
        self._optional = description.unpacked(marks, self.row_count) if marks else None

    def column(self, header: str) -> Column:
        if header not in self._columns:
            stored = self._file.read([header])[0]
            self._columns[header] = dataclasses.replace(self._empty[header], stored=stored)
        return self._columns[header]

    def existence(self, row: int, values: Sequence[Value]) -> Unknown | None:
        if self._optional is None or not self._optional[row]:
            return None
        if row not in self._existences:
            self._existences[row] = Unknown(self.predicates[0], row, tuple(values), None, {})
        return self._existences[row]

    def cells(self, header: str) -> Cells:
        if header not in self._cells:
            column = self.column(header)
            is_plain = column.stored.type in (pa.int64(), pa.string())
            self._cells[header] = Cells(column.stored if is_plain else column.values)
        return self._cells[header]

    def terms(self, header: str, rows: Sequence[int]) -> list[Value]:
        values, is_bare = self.cells(header).at(rows), self._empty[header].bare
        return [_MISSING if one is None else (one,) if is_bare else one for one in values]


def table_predicates(solve: StoredSolve) -> dict[Signature, Predicate]:
    domains = {row["predicate"]: row for row in solve.domains}
    predicates, quoting = {}, any(source.xlog for source in solve.sources())
    tried = Tried(solve)
    for name, file in solve.inputs.items():
        table = _Table(name, file, quoting, tried)
        for feed in table.feeds:
            predicate = Predicate(feed, table, domains.get(str(feed.signature)))
            table.predicates.append(predicates.setdefault(feed.signature, predicate))
    return predicates

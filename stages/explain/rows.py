"""Turns the rows of a run's stored tables into atoms, but only those that a rule asks for."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

from ..engine.analysis.columns import Feed
from ..engine.analysis.filled_cells import filled_feeds
from ..engine.analysis.surveys import seen_by
from ..engine.core.formulas import Blank, BlankColumn
from ..engine.core.names import FILLED, HIDDEN, OTHER, Signature
from ..engine.core.numbers import Kind, Range, simplest
from ..engine.language.constants import read_value
from ..engine.language.rules import Rules
from ..engine.language.source import Source
from ..engine.language.values import Atom, Value, spell
from ..store.solves import StoredSolve
from .errors import CannotExplainError
from .matching import fits
from .meanings import range_of, value_of, with_own_meaning
from .stored_tables import BLANK_CELL, ColumnPiece, StoredTable

Limit = tuple[int, str, Value]
"""An argument's position, and how it must compare with a value."""
_Kinds = Callable[[], Mapping[Signature, Kind]]

FILLING = f"{HIDDEN}filling"
"""The name of the atoms that say what a blank holds, or that a row exists, or that a test holds."""
_FEW_VALUES = 100
_ANY = Range()


@dataclass(eq=False)
class Unknown:
    """A blank cell, or with no column, whether a row exists."""

    predicate: "Predicate"
    row: int
    key: tuple[Value, ...]
    column: str | None
    values: Mapping[Value, str]
    """Empty for a blank that is a range."""
    range: Range = _ANY
    """That of a blank that is one."""

    @functools.cached_property
    def atoms(self) -> list[Atom]:
        """Of a cell, exactly one holds."""
        return [self.atom(value) for value in (self.values if self.column else [0])]

    def atom(self, value: Value) -> Atom:
        return (FILLING, self, value)


@dataclass(frozen=True)
class _RangedColumn(BlankColumn):
    predicate: "Predicate"


def cell_of(blank: Blank) -> Unknown:
    assert isinstance(blank.column, _RangedColumn)
    return blank.column.predicate.cell(blank.row)


class TableFact(NamedTuple):
    """An atom that a row gives, with the unknowns that it rests on."""

    atom: Atom
    predicate: "Predicate"
    row: int
    blank: Unknown | None
    optional: Unknown | None

    @property
    def is_blank(self) -> bool:
        return bool(self.blank) or isinstance(self.atom[-1], Blank)


class _Table(StoredTable):
    """A stored table with its predicates, which share what is unknown of its rows."""

    def __init__(self, name: str, solve: StoredSolve, sources: Sequence[Source]) -> None:
        super().__init__(name, solve, any(source.xlog for source in sources))
        self.predicates: list[Predicate] = []
        self._existences: dict[int, Unknown] = {}

    def existence(self, row: int, values: Sequence[Value]) -> Unknown:
        if row not in self._existences:
            self._existences[row] = Unknown(self.predicates[0], row, tuple(values), None, {})
        return self._existences[row]


class Predicate:
    """Gives the atoms of one predicate from one table."""

    def __init__(self, feed: Feed, table: _Table, domain: dict[str, Any], kinds: _Kinds) -> None:
        self._kinds = kinds
        self.signature = feed.signature
        self.description = feed.columns[0].description
        self.table = table
        self.headers = [column.name for column in feed.columns]
        self.is_cell = bool(self.description.key) and len(self.headers) > len(self.description.key)
        self.unlisted: set[Value] = set()
        """Text that the run left to `other`."""
        self.column_name = self.headers[-1]
        self.term_in_words: Callable[[str], str] = str
        """Where queries read the table, these two say a blank and its values as they would."""
        self.is_asked_last = False
        """Whether its table was worked out from others, which say better why a row is lacking."""
        self._meanings: list[str] = domain.get("stands_for") or []
        self._texts: list[str] = domain.get("domain", [])
        self._blanks: dict[int, Unknown] = {}
        self._learns_texts = bool(domain.get("learns_texts"))
        """Whether its blanks get each text that they are asked to hold, until `merge_untried`."""
        self._tried: set[Value | None] = set()
        """The values that its listed blanks were asked to hold. None stands for all."""
        self.has_classes = any(".." in text and text[0] != '"' for text in self._meanings)
        # Many classes of numbers are quicker to follow as one range.
        has_many = self.has_classes and len(self._texts) > _FEW_VALUES
        self.is_ranged = bool(domain) and (not self._texts or (has_many and self._has_ranges))

    @property
    def _has_ranges(self) -> bool:
        return self.table.column(self.headers[-1]).blank_ranges is not None

    @property
    def is_compared(self) -> bool:
        """Whether its cells can equal values that are not the same: a date, its day number."""
        return self.is_ranged or (self.is_cell and self._is_typed_date and not self.table.is_old)

    @property
    def _is_typed_date(self) -> bool:
        return self.description.types.get(self.headers[-1]) == "date"

    @functools.cached_property
    def kind(self) -> Kind:
        """That of its last argument. A column with no cell has the kind that the rules expect."""
        column = self.table.column(self.headers[-1])
        if column.is_guessed_whole or (column.is_text and column.is_untyped):
            return self._kinds().get(self.signature, column.kind)
        return column.kind

    @property
    def kind_in_words(self) -> Kind:
        """The rules of an earlier release saw a date as an integer."""
        return "date" if self._is_typed_date else self.kind

    @functools.cached_property
    def _values(self) -> dict[Value, str]:
        """What a listed blank may hold, each with what it stands for."""
        pairs = zip(map(self._read, self._texts), self._meanings or self._texts, strict=True)
        return {value: meaning or OTHER for value, meaning in pairs}

    def _read(self, text: str) -> Value:
        if (value := read_value(text)) is None:  # a quotient with no last place, as in `1.0/3`
            numerator, denominator = map(Fraction, text.split("/"))
            return simplest(numerator / denominator)
        return value_of(value, self.kind) if isinstance(value, int) else value

    def represent(self, asked: Value) -> None:
        """Lets a listed blank hold this very value, where another stood for it."""
        if self._texts and not self.is_ranged:
            if isinstance(asked, str) and asked not in self._values:
                self.unlisted.add(asked)
            self._values = with_own_meaning(self._values, asked, self.kind)

    def _try(self, value: Value | None, row: int) -> None:
        self._tried.add(value)
        if self._learns_texts and value is None:
            raise CannotExplainError(
                f"it rests on all the texts that `{self.column_name}` of "
                f"{self.description.place(row)} could hold, and that column has no `domain`"
            )
        if self._learns_texts and isinstance(value, str):
            self._values.setdefault(value, spell(value))

    def merge_untried(self) -> None:
        """Lets one value stand for all of a long list that grounding has not asked about."""
        self._learns_texts = False
        if self._tried and None not in self._tried and len(values := self._values) > _FEW_VALUES:
            untried = [value for value in values if value not in self._tried]
            spare = max(untried, key=lambda value: values[value] == OTHER, default=None)
            for value in untried:
                del values[value]
            values |= {} if spare is None else {spare: OTHER}

    @functools.cached_property
    def _ranged_column(self) -> BlankColumn:
        named = self.signature, self.table.name, self.headers[-1], self.kind, self.description
        return _RangedColumn(*named, self)

    @functools.cached_property
    def _recorded_range(self) -> Range:
        """For a column that has no ranges of its own."""
        return range_of(self._meanings[0], self.kind) or Range()

    def may_be_negative(self, position: int) -> bool:
        """Whether a cell or a blank can give this argument a negative number."""
        column = self.table.column(self.headers[position])
        least = [column.ends[0]] if column.ends else []
        if column.has_unknowns and self.is_ranged:
            ranges = column.blank_ranges.distinct if column.blank_ranges else [self._recorded_range]
            least += [numbers.low for numbers in ranges]
        elif column.has_unknowns:
            least += [value for value in self._values if isinstance(value, int | Fraction)]
        return any(end is None or end < 0 for end in least)

    @property
    def least_facts(self) -> int:
        """At least how many facts it has."""
        has_gaps = self.description.absent or self.signature.name.startswith(FILLED)
        return 0 if has_gaps else self.table.row_count

    def cell(self, row: int) -> Unknown:
        """Returns a blank cell that has been read."""
        return self._blanks[row]

    def facts(self, call: Atom, limits: Sequence[Limit] = ()) -> Iterator[TableFact]:
        """Yields the facts that match, where an argument of None stands for any."""
        sought = self._sought(call)
        for piece in self.pieces_for(call):
            rows = self._candidates(piece, sought, limits)
            for start in range(0, len(rows), 4096):
                yield from self._facts_of(piece, rows[start : start + 4096], call)

    def facts_of_row(self, row: int) -> Iterator[TableFact]:
        piece, own = self.table.layout.place(row)
        return self._facts_of(piece, [own], (self.signature.name, *[None] * self.signature.arity))

    def _sought(self, call: Atom) -> list[tuple[str, list[Any]]]:
        """Returns the columns to search by, each with the cells that match: the key's, or one."""
        sought = []
        for position, wanted in enumerate(call[1:]):
            if wanted is None or (sought and position >= len(self.description.key)):
                continue
            if self.is_cell and position == len(self.headers) - 1:
                finds_blanks = self.is_ranged or self._learns_texts or wanted in self._values
            else:
                finds_blanks = wanted == BLANK_CELL
            held = wanted[0] if isinstance(wanted, tuple) else wanted
            sought.append((self.headers[position], [held, *[None] * finds_blanks]))
        return sought

    def pieces_for(self, call: Atom) -> Sequence[int]:
        """Returns the pieces of the table in which a row may match."""
        pieces = self.table.layout.numbers
        for header, cells in self._sought(call) if self.table.layout.is_cut else ():
            held = {piece for cell in cells for piece in self.table.pieces(header).holding(cell)}
            pieces = [piece for piece in pieces if piece in held]
        return pieces

    def _candidates(
        self, piece: int, sought: Sequence[tuple[str, list[Any]]], limits: Sequence[Limit]
    ) -> Sequence[int]:
        if sought:
            found = (list(map(self.table.pieces(h)[piece].rows_with, cells)) for h, cells in sought)
            return [row for rows in min(found, key=lambda own: sum(map(len, own))) for row in rows]
        for position, relation, limit in limits:
            cells = self.table.pieces(self.headers[position])[piece]
            if not cells.is_text and isinstance(limit, int) and abs(limit) < 2**63:
                return cells.rows_within(relation, limit)
        start, stop = self.table.layout.starts[piece : piece + 2]
        return range(stop - start)

    def _facts_of(self, piece: int, rows: Sequence[int], call: Atom) -> Iterator[TableFact]:
        is_open, start = call.count(None) == len(self.headers), self.table.layout.starts[piece]
        columns = [self.table.pieces(header)[piece] for header in self.headers]
        last, optional = columns[-1], columns[0].optional
        absent = (last.filled if self.signature.name.startswith(FILLED) else last.column).absent
        cells = zip(*(column.terms(rows) for column in columns), strict=True)
        for own, values in zip(rows, cells, strict=True):
            if absent is not None and absent[own]:
                continue
            row, options, blank = start + own, values[-1:], None
            if self.is_ranged and values[-1] is BLANK_CELL:
                numbers = self._blank(row, values[:-1], last, own).range
                options = [Blank(self._ranged_column, row, numbers)]
            elif self.is_cell and values[-1] is BLANK_CELL:
                blank = self._blank(row, values[:-1], last, own)
                self._try(call[-1], row)
                options = blank.values if call[-1] is None else blank.values.keys() & {call[-1]}
            may_not_exist = optional is not None and optional[own]
            for value in options:
                atom = (call[0], *values[:-1], value)
                if is_open or fits(atom, call):
                    existence = self.table.existence(row, values) if may_not_exist else None
                    yield TableFact(atom, self, row, blank, existence)

    def _blank(self, row: int, key: Sequence[Value], piece: ColumnPiece, place: int) -> Unknown:
        if not self.is_ranged and not self._values:
            where = self.description.place(row)
            raise CannotExplainError(f"{where} is blank in a column that no rule uses")
        if row not in self._blanks:
            if self.is_ranged:
                values, own = {}, piece.range_at(place) or self._recorded_range
            else:
                values, own = self._values, _ANY
            self._blanks[row] = Unknown(self, row, tuple(key), self.column_name, values, own)
        return self._blanks[row]


def table_predicates(solve: StoredSolve, sources: Sequence[Source]) -> dict[Signature, Predicate]:
    domains = {row["predicate"]: row for row in solve.domains}
    predicates, kinds = {}, functools.cache(lambda: _kinds_expected(solve, sources))
    for name in solve.inputs:
        table = _Table(name, solve, sources)
        for feed in (*table.feeds, *filled_feeds(table.feeds)):
            predicate = Predicate(feed, table, domains.get(str(feed.signature), {}), kinds)
            table.predicates.append(predicates.setdefault(feed.signature, predicate))
    return predicates


def _kinds_expected(solve: StoredSolve, sources: Sequence[Source]) -> dict[Signature, Kind]:
    """Analyses rules and tables as the run did, whose record does not have these."""
    if solve.saw_decimals_as_text:
        return {}
    from ..engine.analysis.analysis import Analysis, feeds_for

    rules = Rules(sources, solve.settings.constants, solve.semantics(), over_tables=True)
    analysis = Analysis(rules, feeds_for(sources, seen_by(sources, solve.any_tables())))
    domains = ((feed, analysis.domains.get(feed.columns[-1])) for feed in analysis.feeds)
    return {feed.signature: domain.kind for feed, domain in domains if domain}

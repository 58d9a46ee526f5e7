"""Puts what the engine says of made-up rules in the words of the queries that they came from."""

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...schemas.errors import InputError, KenflowError
from ...schemas.traces.joins import JoinRow
from ...schemas.traces.record import Record
from ...schemas.traces.rows import RowBatchRow, RowTotalRow
from ...schemas.traces.solver import DomainRow, PlacementRow
from ..engine.core.observer import Observer
from ..engine.language.places import Place
from ..engine.language.source import Source
from ..engine.solving.views import Deadline
from ..tables.description import Description, snake_case
from ..tables.stored import AnyTable
from .keyed_tables import PRIVATE
from .program import Program
from .table_columns import TableColumn

_MADE_UP = re.compile(rf"\b\w*?({PRIVATE}\w+)(?:/\d+)?")
_ABOUT_RULES = re.compile(
    rf"{PRIVATE}|:\d+:\d+|\b(atom|rule|predicate|variable|unit|tuple|head)s?\b"
)
_TEXT_FOR_NUMBERS = re.compile(
    r"`(?P<first>[^`]*)` is text, (so it|but .* is a number)"
    r"|is a number, but `(?P<second>[^`]*)` is text"
)
_LONGEST_NAME = 60
_IN_A_QUERY = re.compile(r".*?\.sql:\d+:\d+: ", re.IGNORECASE)
# What the engine says to those who write rules, and what that means to those who write SQL.
_PHRASES = {
    r"operation undefined in `.*": "this can be undefined, as 1 / 0 is, and is then NULL.",
    r"then an instance of this rule is dropped\. Guard.*": "then the quotient is NULL.",
    r'"(.*)"(, which does not equal the) "(.*)"': r"'\1'\2 '\3'",
    r"For a total across many rows.*": "Select lowest(...) and highest(...) of it instead.",
    r" in \S+\(\S*\), so that row could": " in a row, so that row could",
    r"Group by a band that the rules .*`, or": "Select a band with CASE and group by that, or",
    r"partial totals of uncertain elements": "values that it may take",
    r"Or `#show` only predicates that do not hold the value": "Or do not select it",
    r"Show what follows from it instead, or leave it out with #show": "Select round(x, 6) instead",
    r"The rules have the exact values\. (To choose the places yourself,) show": r"\1 select",
    r"=a,b,c\.": r"\g<0> The domain `seen` has the values that the column holds elsewhere.",
    r"Argument \d+ of `": "A column of `",
    r"count in place of listing, or": "give its blanks smaller domains, or",
    r"in the rule, as in `N < 100`": "in the query, as in `where n < 100`",
    r"Add the key of their row to the tuple": "Move the aggregate out of the recursion",
    r"`@round\(X, ?(\w+)\)`": r"round(x, \1)",
    r"`@round`": "round(...)",
    r"\b([Tt]his|[Tt]he) rule\b(?: for `[^`]*`)?": r"\1 query",
    r"\b([Tt]he) rules\b": r"\1 queries",
    r"\b(which|so) rules cannot": r"\1 a query over blanks cannot",
}


class Wording:
    """An observer that rewords warnings and trace rows, and passes all else on to another."""

    def __init__(
        self, observer: Observer, sources: Sequence[Source], deadline: Deadline | None = None
    ) -> None:
        vars(self).update(_observer=observer, _sources=sources, _deadline=deadline or Deadline())
        vars(self).update(_names={}, _views={}, _said=set())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._observer, name)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._observer, name, value)

    def learn(self, program: Program) -> None:
        """Until then, as in the solves behind `lowest`, a name is known only by its spelling."""
        self._names.update(_names(program))
        for signature, gloss in program.glossary.items():
            self._views[str(signature)] = self._view_at(gloss.place)

    def _view_at(self, place: Place) -> str | None:
        views = (view for source in self._sources if source.sql for view in source.sql.definitions)
        around = (
            view.name
            for view in views
            if view.place.file is place.file and view.place.start <= place.offset <= view.place.end
        )
        return next(around, None)

    def reworded(self, text: str) -> str:
        """The lines that it quotes, which are indented, stay as the user wrote them."""
        is_all_sql = all(source.sql for source in self._sources)
        if is_all_sql or _IN_A_QUERY.match(text):
            lines = text.split("\n")
            text = "\n".join(line if line.startswith("    ") else _in_sql(line) for line in lines)
        return self._renamed(text)

    def _renamed(self, text: str) -> str:
        return _MADE_UP.sub(lambda found: self._names.get(found[1]) or _hint(found[1]), text)

    def progress(self, message: str) -> None:
        """The time limit holds here too, since compiling a query may run DuckDB, or solve."""
        self._deadline.check()
        self._observer.progress(self._renamed(message))

    def warn(self, message: str) -> None:
        if self._is_new(message := self.reworded(message)):
            self._observer.warn(message)

    def trace(self, row: Record, round_: int | None = None) -> None:
        if isinstance(row, PlacementRow) and PRIVATE in row.predicate:
            if not (view := self._views.get(row.predicate)):
                return
            row = row.model_copy(update={"predicate": view, "reason": _reason(row)})
        if isinstance(row, PlacementRow | DomainRow | JoinRow | RowBatchRow | RowTotalRow):
            texts = {name: self._renamed(text) for name, text in row if isinstance(text, str)}
            row = row.model_copy(update=texts)
        if not isinstance(row, PlacementRow | DomainRow) or self._is_new(repr(row)):
            self._observer.trace(row, round_)

    def _is_new(self, text: str) -> bool:
        """Many rules come from one view, and a view may take several solves."""
        is_new = text not in self._said
        self._said.add(text)
        return is_new

    @contextlib.contextmanager
    def rewording_errors(self) -> Iterator[Any]:
        """Yields itself, to be given to the engine as its observer."""
        try:
            yield self
        except KenflowError as error:
            error.args = (self.reworded(str(error)),)
            raise


@contextlib.contextmanager
def naming_the_cell(tables: Mapping[str, AnyTable]) -> Iterator[None]:
    """Where a query takes a column of text for numbers, says which cell made it text."""
    try:
        yield
    except InputError as error:
        if not (found := _TEXT_FOR_NUMBERS.search(str(error).partition("\n")[0])):
            raise
        name = snake_case((found["first"] or found["second"]).rpartition(".")[2])
        columns = [
            TableColumn(header, "", table, header, Description.of(table.schema, own)).seen
            for own, table in tables.items()
            for header in table.column_names
            if snake_case(header) == name
        ]
        if len(texts := [column for column in columns if column.is_text]) == 1:
            cell, cure = texts[0].first_text(), texts[0].cure_for_text
            error.args = (f"{error}\n`{texts[0].name}` is text because of {cell}. {cure}",)
        raise


def _in_sql(line: str) -> str:
    for pattern, phrase in _PHRASES.items():
        line = re.sub(pattern, phrase, line)
    return line


def _reason(row: PlacementRow) -> str:
    """The engine's reasons against its row engine are about the shape of the made-up rules."""
    if row.engine == "rows" or not _ABOUT_RULES.search(row.reason):
        return row.reason
    return "it is not local to one row, or to a small group of rows"


def _names(program: Program) -> Mapping[str, str]:
    """Returns what a user would call each made-up predicate."""
    names = {}
    for signature, gloss in program.glossary.items():
        text = gloss.name or gloss.place.text
        names[signature.name] = text if len(text) <= _LONGEST_NAME else f"{text[:_LONGEST_NAME]}…"
    for name, table in program.data.items():
        own = name if name in program.data.given else table.description.source.strip("`")
        names[table.predicate] = own
        for header in table.column_names:
            names[table.column(header).predicate] = f"{own}.{header}"
    return names


def _hint(name: str) -> str:
    """Returns the words of the query that went into a made-up name."""
    if not name.startswith(PRIVATE):
        return name
    return re.sub(r"_\d+_", ".", re.sub(rf"^{PRIVATE}(\d+_)?|__\d+$", "", name))

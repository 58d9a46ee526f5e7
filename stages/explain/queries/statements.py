"""Says what an atom of a query's rules means, in the query's own columns and conditions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...engine.core.formulas import Blank, Formula
from ...engine.core.names import FILLED, OTHER, Signature
from ...engine.language.constants import read_value
from ...engine.language.places import Place
from ...engine.language.sql.expressions import (
    Compare,
    Connect,
    Exists,
    Expression,
    IsNull,
    Like,
    Read,
)
from ...engine.language.sql.expressions import Value as Constant
from ...engine.language.sql.relations import Measured
from ...engine.language.sql.walking import walk
from ...engine.language.tree import MIRRORED, OPPOSITES, Comparison, Function, Rule
from ...engine.language.values import Atom, Value, signature_of, spell
from ...queries.glossary import NULL_FLAG, Argument, Gloss
from ...queries.keyed_tables import PRIVATE, KeyedTable
from ...queries.program import Program
from ...queries.spelling import value_text
from ...queries.table_columns import TableColumn
from ..formula_text import column_names, quantity_text
from ..rows import Predicate
from ..wording import Reason, Worded, reason
from .asked_rows import QUESTION

UNNAMED = "\1"
"""It ends the texts that stand for blanks which a query compares with each other."""
_LONGEST_QUOTED = 90
_FILLERS = (0, "", "1970-01-01")
_FUNCTIONS = {"@min(": "least(", "@max(": "greatest(", " \\ ": " % "}


def in_sql(text: str) -> str:
    """Gives the functions in a formula the names that SQL has for them."""
    signs = r"@(min|max)\(| \\ |@(?=(round|sqrt|ln|exp)\()"
    return re.sub(signs, lambda found: _FUNCTIONS.get(found[0], ""), text)


def _is_written(place: Place) -> bool:
    """Whether it is in a user's file, and not in the question or in what links two stages."""
    return not place.file.path.name.startswith("<")


def placed(kind: str, text: str, place: Place, below: Iterable[Reason] = ()) -> Reason:
    """Returns a node about a part of a query."""
    if not _is_written(place):
        return reason(kind, text, below)
    fields = {"file": str(place.file.path), "line": place.line, "place": str(place)}
    return reason(kind, text, below, **fields, sql=place.text)


def values_text(*values: Any) -> list[str]:
    """A value that rests on blanks is written as its formula."""
    name = column_names(*values)

    def text(value: Value) -> str:
        if isinstance(value, Blank | Formula):
            return quantity_text(value, name)
        if isinstance(value, tuple):
            return "some other text" if value[0].startswith(OTHER) else spell(value)
        if isinstance(value, str) and (number := len(value) - len(value.rstrip(UNNAMED))):
            after = f" after {value_text(value[:-number])}" * (number < len(value))
            return f"unnamed text {number}{after}"
        return str(value) if value in ("true", "false") else value_text(value)

    return list(map(text, values))


def _term_text(term: str) -> str:
    return values_text(text)[0] if isinstance(text := read_value(term), str) else term


def stands_in(column: TableColumn) -> bool:
    """Whether it has one text for each way in which another column can match its LIKEs."""
    return not column.is_as_it_is and column.name.rstrip("'") == column.origin


def column_name(column: TableColumn) -> str:
    return str(column.origin) if column.is_as_it_is or stands_in(column) else column.name


def _joins_likes(condition: Connect) -> bool:
    return sum(isinstance(node, Like) for node in walk(condition)) > (condition.word != "not")


class Statements:
    """Words for the atoms of one program. An argument of None stands for any value."""

    def __init__(self, program: Program, asks_a_condition: bool) -> None:
        self._program, self.glossary = program, program.glossary
        self.asks_a_condition = asks_a_condition
        self.asked: dict[Atom, str] = {}
        """The atom that answers the question, with the question."""
        self._predicates: Mapping[Signature, Predicate] = {}
        self.feeds: dict[Signature, tuple[KeyedTable, TableColumn | None]] = {}
        for table in (own for own in program.data.values() if own.predicate in program.tables):
            arity = len(table.key)
            self.feeds[Signature(table.predicate, arity)] = table, None
            self.feeds |= {Signature(c.predicate, arity + 1): (table, c) for c in table.columns}
        self._written = defaultdict[Place, set[Expression]](set)
        """A construct such as BETWEEN has become several expressions, all at its place."""
        self.measures = set[Place]()
        """Where a table of `lowest` and `highest` is joined to the rows."""
        self.likes = set[Place]()
        """Over a blank, a LIKE or several that are joined have become other tests."""
        for node in walk(*(view.relation for view in program.plans)):
            if isinstance(node, Like) or (isinstance(node, Connect) and _joins_likes(node)):
                self.likes.add(node.place)
            if isinstance(node, Measured):
                self.measures |= {node.place, *(measure.place for measure in node.measures)}
            if isinstance(node, Expression) and not isinstance(node, Read | Constant):
                self._written[node.place].add(node)
        self._views = {view.place[:3]: view.name for view in program.plans}

    def name_atoms(self, rules: Sequence[Rule]) -> None:
        """Lets each made-up name say what its atoms mean, wherever one is spelt."""
        for term in (term for rule in rules for term in rule.terms()):
            if isinstance(term, Function) and term.name.removeprefix(FILLED).startswith(PRIVATE):
                term.name = self.worded(term.name)

    def worded(self, name: str) -> Worded:
        (worded := Worded(name)).words = self.said
        return worded

    def name_columns(self, predicates: Mapping[Signature, Predicate]) -> None:
        self._predicates = predicates
        for signature in self.feeds.keys() & predicates.keys():
            (table, column), predicate = self.feeds[signature], predicates[signature]
            predicate.is_asked_last = not self.is_given(table)
            if column:
                before = "a text such as " * stands_in(column)
                predicate.column_name = column_name(column)
                predicate.term_in_words = lambda term, before=before: before + _term_text(term)

    def predicate_of(self, table: KeyedTable, column: str | None = None) -> Predicate:
        """Returns that of a column, or of the rows."""
        if column is None:
            return self._predicates[Signature(table.predicate, len(table.key))]
        return self._predicates[Signature(table.column(column).predicate, len(table.key) + 1)]

    def quoted(self, place: Place) -> str:
        text = self._views.get(place[:3]) or place.text
        if place.file.path == QUESTION:
            text = re.sub(r'"(\w+)"', r"\1", text)
        return f"`{text}`" if len(text) <= _LONGEST_QUOTED else f"`{text[:_LONGEST_QUOTED]}…`"

    def truth_of(self, comparison: Comparison) -> bool | None:
        """Says whether its condition is true where it holds. None if it is only a part of that."""
        match list(self._written[comparison.place]) if comparison.place else []:
            case [Compare(relation)]:
                return comparison.relations[0] in (relation, MIRRORED[relation])
        return None

    def is_turned_round(self, comparison: Comparison) -> bool:
        """Whether its sides stand in the other order in the query."""
        written = self._written[comparison.place] if comparison.place else ()
        relations = [own.relation for own in written if isinstance(own, Compare)]
        (sign,) = comparison.relations
        return len(relations) == 1 and relations[0] not in (sign, OPPOSITES[sign])

    def is_step(self, gloss: Gloss) -> bool:
        """Whether nothing in the query says what its atoms do."""
        is_a_part = gloss.kind in ("holds", "fails") and len(self._written[gloss.place]) > 1
        is_a_part |= not _is_written(gloss.place) and gloss.place.file.path != QUESTION
        return is_a_part or gloss.kind in ("step", "result") or gloss.place in self.likes

    def is_given(self, table: KeyedTable) -> bool:
        return table.name in self._program.data.given

    def said(self, atom: Atom, holds: bool = True) -> str:
        """Returns a sentence that says that the atom holds, or that it does not."""
        if atom in self.asked:
            return self.asked[atom]
        if feed := self.feeds.get(signature_of(atom)):
            return self._of_table(*feed, atom[1:], holds)
        gloss, is_ = self.glossary[signature_of(atom)], "is" if holds else "is not"
        subject, arguments = self.quoted(gloss.place), gloss.arguments
        has_value = gloss.kind == "value" or (
            gloss.kind == "total" and arguments[-1:] == (Argument("value", gloss.place.text),)
        )
        value = values_text(atom[-1])[0] if has_value and atom[-1] is not None else ""
        pairs = list(zip(arguments[: len(arguments) - has_value], atom[1:], strict=False))
        row = self._row(pairs)
        in_row = f" for {row}" * bool(row)
        match "step" if self.is_step(gloss) else gloss.kind:
            case "row":
                subject = f"`{gloss.name}`" if gloss.name else subject
                return f"{subject} has {'a' if holds else 'no'} row{in_row}"
            case "matches":
                return f"{subject} finds {'a' if holds else 'no'} match{in_row}"
            case "value":
                subject = subject if gloss.name in ("", "known", "possible") else f"`{gloss.name}`"
                return f"{subject} {f'{is_} {value}' if value else 'is null'}{in_row}"
            case "total" if holds:
                member = self._row([pair for pair in pairs if pair[0].kind != "value"]) or row
                value = "the blank" if isinstance(atom[-1], Blank) and has_value else value
                taken = f"takes {value} from" if value else "counts"
                return f"{subject} {taken} {member or 'a row'}"
            case "total":
                return f"{subject} takes nothing{in_row}"
            case "holds" | "fails":
                truth = gloss.kind == "holds"
                if any(isinstance(own, IsNull | Exists) for own in self._written[gloss.place]):
                    is_, truth = "is", truth == holds  # These are never null.
                return f"{subject} {is_} {str(truth).lower()}{in_row}"
        if gloss.place.file.path == QUESTION:
            return f"the values that were asked about {'fit' if holds else 'do not fit'}{in_row}"
        return f"a part of {subject} {'holds' if holds else 'fails'}{in_row}"

    def _of_table(
        self, table: KeyedTable, column: TableColumn | None, values: Sequence[Any], holds: bool
    ) -> str:
        row = self._row_of(table, dict(zip(table.key, values, strict=False)))
        source = table.description.source
        if not column:
            if not row:
                return f"{source} has {'a' if holds else 'no such'} row"
            return f"{row} {'exists' if holds else 'does not exist'}"
        name = column_name(column)
        if values[-1] is None:
            gap = "is not filled" if column.is_as_it_is else "is null"
            where = row or f"every row of {source}"
            return f"`{name}` {gap}" + f" in {where}" * self.is_given(table)
        value = "a text such as " * stands_in(column) + values_text(values[-1])[0]
        if not self.is_given(table) and None not in values:
            return f"`{name}` {'is' if holds else 'is not'} {value}"
        if not row:
            return f"{'some' if holds else 'no'} row of {source} has {name} = {value}"
        return f"`{name}` {'is' if holds else 'is not'} {value} in {row}"

    def _row(self, pairs: Sequence[tuple[Argument, Any]]) -> str:
        """Names a row by the rows of tables that it comes from, and by the keys of its group."""
        return " and ".join(dict.fromkeys(filter(None, self._parts_of_row(pairs))))

    def _parts_of_row(self, pairs: Sequence[tuple[Argument, Any]]) -> Iterator[str]:
        key: dict[str, Any] = {}
        may_be_filler = is_null = False
        for at, (argument, value) in enumerate(pairs):
            # The missing side of an outer join, or the other branch of a union, has fillers.
            is_void = value is None or (may_be_filler and value in _FILLERS)
            if argument.kind == "value" and (is_null or not is_void):
                yield f"{argument.name} = {'null' if is_null else values_text(value)[0]}"
            elif argument.kind == "key":
                key[argument.name] = None if is_void else value
                following = pairs[at + 1][0] if at + 1 < len(pairs) else None
                if not following or following.table != argument.table or following.name in key:
                    yield self._row_of(self._program.data[argument.table], key)
                    key = {}
            is_null = argument == NULL_FLAG and value == 1
            may_be_filler |= argument.kind == "internal" and argument != NULL_FLAG

    def _row_of(self, table: KeyedTable, key: Mapping[str, Any]) -> str:
        """Names a table's row by its number, or if there is no such row, by its key."""
        given = {name: value for name, value in key.items() if value is not None}
        if self.is_given(table) and len(given) == len(table.key):
            predicate = self.predicate_of(table)
            call = (table.predicate, *(given[name] for name in table.key))
            if fact := next(predicate.facts(call), None):
                return predicate.description.place(fact.row)
        shown = [
            f"{name} = {values_text(value)[0]}"
            for name, value in given.items()
            if name in table.column_names and self.is_given(table)
        ]
        return f"the row of {table.description.source} with {' and '.join(shown)}" if shown else ""

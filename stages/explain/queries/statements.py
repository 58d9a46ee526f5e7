"""Says what an atom of a query's rules means, in the query's own columns and conditions."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...engine.core.formulas import Blank, Formula
from ...engine.core.names import FILLED, OTHER, Signature
from ...engine.language.places import Place
from ...engine.language.sql.expressions import Compare, Connect
from ...engine.language.sql.walking import walk
from ...engine.language.tree import MIRRORED, Comparison, Function, Rule
from ...engine.language.values import Atom, Value, signature_of, spell
from ...queries.glossary import NULL_FLAG, Argument, Gloss
from ...queries.keyed_tables import PRIVATE, KeyedTable
from ...queries.program import Program
from ...queries.spelling import value_text
from ...queries.table_columns import TableColumn
from ..formula_text import column_names, quantity_text
from ..rows import Predicate
from ..wording import Worded
from .asked_rows import QUESTION

_LONGEST_QUOTED = 90
_FILLERS = (0, "", "1970-01-01")
_FUNCTIONS = {"@min(": "least(", "@max(": "greatest(", " \\ ": " % "}


def in_sql(text: str) -> str:
    """Gives the functions in a formula the names that SQL has for them."""
    signs = r"@(min|max)\(| \\ |@(?=(round|sqrt|ln|exp)\()"
    return re.sub(signs, lambda found: _FUNCTIONS.get(found[0], ""), text)


def quoted(place: Place) -> str:
    text = place.text
    if place.file.path == QUESTION:
        text = re.sub(r'"(\w+)"', r"\1", text)
    return f"`{text}`" if len(text) <= _LONGEST_QUOTED else f"`{text[:_LONGEST_QUOTED]}…`"


def values_text(*values: Value) -> list[str]:
    """A value that rests on blanks is written as its formula."""
    name = column_names(*values)

    def text(value: Value) -> str:
        if isinstance(value, Blank | Formula):
            return quantity_text(value, name)
        if isinstance(value, tuple):
            return "some other text" if value[0].startswith(OTHER) else spell(value)
        return value if value in ("true", "false") else value_text(value)  # pyright: ignore

    return list(map(text, values))


class Statements:
    """Words for the atoms of one program. An argument of None stands for any value."""

    def __init__(self, program: Program) -> None:
        self._program, self.glossary = program, program.glossary
        self.predicates: Mapping[Signature, Predicate] = {}
        """Those that the tables feed, once they have been opened."""
        self.feeds: dict[Signature, tuple[KeyedTable, TableColumn | None]] = {}
        for table in (own for own in program.data.values() if own.predicate in program.tables):
            arity = len(table.key)
            self.feeds[Signature(table.predicate, arity)] = table, None
            for column in sorted(table.columns, key=lambda column: column.is_as_it_is):
                self.feeds[Signature(column.predicate, arity + 1)] = table, column
        nodes = list(walk(*(view.relation for view in program.plans)))
        shared = {node.place for node in nodes if isinstance(node, Connect) and node.word != "not"}
        self._relations = {
            node.place: node.relation
            for node in nodes
            if isinstance(node, Compare) and node.place not in shared
        }
        self.asked: dict[Atom, str] = {}

    def name_atoms(self, rules: Sequence[Rule]) -> None:
        """Lets each made-up name say what its atoms mean, wherever one is spelt."""
        for term in (term for rule in rules for term in rule.terms()):
            if isinstance(term, Function) and term.name.removeprefix(FILLED).startswith(PRIVATE):
                term.name = self.worded(term.name)

    def worded(self, name: str) -> Worded:
        (worded := Worded(name)).words = self.said
        return worded

    def truth_of(self, comparison: Comparison) -> bool | None:
        """Says whether its condition is true where it holds. None if it is only a part of that."""
        written = comparison.place and self._relations.get(comparison.place)
        return comparison.relations[0] in (written, MIRRORED[written]) if written else None

    def is_given(self, table: KeyedTable) -> bool:
        return table.name in self._program.data.given

    def said(self, atom: Atom, holds: bool = True) -> str:
        """Returns a sentence that says that the atom holds, or that it does not."""
        if atom in self.asked:
            return self.asked[atom]
        if feed := self.feeds.get(signature_of(atom)):
            return self._of_table(*feed, atom[1:], holds)
        gloss, is_ = self.glossary[signature_of(atom)], "is" if holds else "is not"
        has_value = gloss.kind == "value" or (
            gloss.kind == "total" and gloss.arguments[-1:] == (Argument("value", gloss.place.text),)
        )
        row = self.row(gloss.arguments[: len(gloss.arguments) - has_value], atom[1:])
        subject, in_row = quoted(gloss.place), f" for {row}" * bool(row)
        value = values_text(atom[-1])[0] if has_value and atom[-1] is not None else ""
        match gloss.kind:
            case "row" | "result":
                subject = f"`{gloss.name}`" if gloss.name else subject
                return f"{subject} has {'a' if holds else 'no'} row{in_row}"
            case "value":
                subject = f"`{gloss.name}`" if _is_alias(gloss) else subject
                return f"{subject} {f'{is_} {value}' if value else 'has no value'}{in_row}"
            case "total" if holds:
                return f"{subject} {f'takes in {value}' if value else 'counts 1'}{in_row}"
            case "total":
                return f"{subject} takes in nothing{in_row}"
            case "holds" | "fails":
                return f"{subject} {is_} {'true' if gloss.kind == 'holds' else 'false'}{in_row}"
        return f"{subject} {is_} met{in_row}"

    def _of_table(
        self, table: KeyedTable, column: TableColumn | None, values: Sequence[Any], holds: bool
    ) -> str:
        row = self.row_of(table, dict(zip(table.key, values, strict=False)))
        source = table.description.source
        if not column:
            return (
                f"{row} {'exists' if holds else 'does not exist'}"
                if row
                else f"{source} has {'a' if holds else 'no'} row"
            )
        name = self.column_name(column)
        if values[-1] is None:
            return f"`{name}` is null in {row or f'every row of {source}'}"
        (value,) = values_text(values[-1])
        if not row:
            return f"{'some' if holds else 'no'} row of {source} has {name} = {value}"
        return f"`{name}` {'is' if holds else 'is not'} {value} in {row}"

    @staticmethod
    def column_name(column: TableColumn) -> str:
        return str(column.origin) if column.is_as_it_is else column.name.rstrip("'")

    def row(self, arguments: Sequence[Argument], values: Sequence[Any]) -> str:
        """Names a row by the rows of tables that it comes from, and by the keys of its group."""
        return " and ".join(dict.fromkeys(filter(None, self._parts_of_row(arguments, values))))

    def _parts_of_row(self, arguments: Sequence[Argument], values: Sequence[Any]) -> Iterator[str]:
        key: dict[str, Any] = {}
        may_be_filler = is_null = False
        for at, (argument, value) in enumerate(zip(arguments, values, strict=False)):
            if argument.kind == "internal":
                is_null = argument == NULL_FLAG and value == 1
                may_be_filler |= argument != NULL_FLAG
                continue
            is_void = value is None or (may_be_filler and value in _FILLERS)
            if argument.kind == "value" and (is_null or not is_void):
                yield f"{argument.name} = {'null' if is_null else values_text(value)[0]}"
            elif argument.kind == "key":
                key[argument.name] = None if is_void else value
                following = arguments[at + 1] if at + 1 < len(arguments) else None
                if not following or following.table != argument.table or following.name in key:
                    yield self.row_of(self._program.data[argument.table], key)
                    key = {}
            is_null = False

    def row_of(self, table: KeyedTable, key: Mapping[str, Any]) -> str:
        """Names a table's row by its number, or if there is no such row, by its key."""
        given = {name: value for name, value in key.items() if value is not None}
        signature = Signature(table.predicate, len(table.key))
        if self.is_given(table) and len(given) == len(table.key) and signature in self.predicates:
            call = (table.predicate, *(given[name] for name in table.key))
            if fact := next(self.predicates[signature].facts(call), None):
                return fact.predicate.description.place(fact.row)
        shown = [
            f"{name} = {values_text(value)[0]}"
            for name, value in given.items()
            if name in table.column_names
        ]
        return f"the row of {table.description.source} with {' and '.join(shown)}" if shown else ""


def _is_alias(gloss: Gloss) -> bool:
    return bool(gloss.name) and gloss.name not in ("known", "possible")

"""Writes the tree in clingo's language, and finds the way back from a place in that text."""

import bisect
import functools
import itertools
from collections.abc import Iterable, Sequence

from ..core.names import Constant, integer_term, quoted
from .places import NOWHERE, Place
from .tree import (
    MIRRORED,
    NOTS,
    Aggregate,
    Comparison,
    Declaration,
    Element,
    Function,
    Literal,
    Operation,
    Part,
    PlainFacts,
    Pool,
    Rule,
    Statement,
    Term,
    Unread,
    Variable,
)

# No file has this character: see `to_text`.
_MARK = "\0"


class Printer:
    """Writes statements that have no subjective literal: `bridges.py` has replaced those.

    If `marked`, each term comes after its offset in the user's file, between two marks.
    """

    def __init__(self, marked: bool = False) -> None:
        self._marked = marked

    def statement(self, statement: Statement) -> str:
        if isinstance(statement, PlainFacts | Unread):
            file, start, end, *_ = statement.place
            return file.text[start:end]
        if isinstance(statement, Declaration):
            return self._declaration(statement)
        body = ";".join(map(self._part, statement.body))
        if statement.directive:
            return self._directive(statement, f" : {body}." if body else ".")
        if isinstance(statement.head, Aggregate):
            head = self._aggregate(statement.head)
        else:
            head = ";".join(map(self._element, statement.head))
        return f"{head} :- {body}." if body or not head else f"{head}."

    def term(self, term: Term) -> str:
        if isinstance(term, Constant):
            if isinstance(term.value, int):
                return integer_term(term.value)
            return term.value if term.bare else quoted(term.value)
        if isinstance(term, Pool):
            return f"({self._arguments([term])})"
        mark = f"{_MARK}{term.offset}{_MARK}" if self._marked and term.offset >= 0 else ""
        if isinstance(term, Variable):
            return mark + term.name
        if isinstance(term, Operation):
            first, *rest = map(self.term, term.arguments)
            if rest:
                return f"({mark}{first}{term.sign}{rest[0]})"
            return f"{mark}|{first}|" if term.sign == "|" else f"{mark}{term.sign}{first}"
        if term.name in ("", "-"):
            comma = "," * (len(term.arguments) == 1)
            return f"{mark}{term.name}({self._terms(term.arguments)}{comma})"
        return mark + term.name + (f"({self._arguments(term.arguments)})" if term.arguments else "")

    def _terms(self, terms: Iterable[Term]) -> str:
        return ",".join(map(self.term, terms))

    def _arguments(self, terms: Sequence[Term]) -> str:
        if len(terms) == 1 and isinstance(terms[0], Pool):
            return ";".join(map(self._terms, terms[0].alternatives))
        return self._terms(terms)

    def _part(self, part: Part) -> str:
        if isinstance(part, Literal):
            return NOTS[part.nots] + self.term(part.atom)
        if isinstance(part, Comparison):
            if not part.terms:
                return "#false" if part.negated else "#true"
            links = zip(["", *part.relations], map(self.term, part.terms), strict=True)
            return NOTS[part.negated] + " ".join(itertools.chain(*links)).lstrip()
        if part.function:
            return NOTS[part.nots] + self._aggregate(part)
        return self._element(part.elements[0]) + ":" * (not part.elements[0].condition)

    def _element(self, element: Element, has_terms: bool = False) -> str:
        if element.consequence and not (element.condition or has_terms):
            return self._part(element.consequence)
        pieces = [self._terms(element.terms)] if has_terms else []
        pieces += [self._part(element.consequence)] if element.consequence else []
        if element.condition or pieces == [""]:
            pieces.append(",".join(map(self._part, element.condition)))
        return " : ".join(pieces)

    def _aggregate(self, aggregate: Aggregate) -> str:
        has_terms = not aggregate.of_atoms
        inside = ";".join(self._element(element, has_terms) for element in aggregate.elements)
        guards = [(relation, self.term(term)) for relation, term in aggregate.guards]
        left = "".join(f"{term} {MIRRORED[relation]} " for relation, term in guards[:1])
        right = "".join(f" {relation} {term}" for relation, term in guards[1:])
        return f"{left}{aggregate.function * has_terms}{{{inside}}}{right}"

    def _directive(self, rule: Rule, ending: str) -> str:
        atom = rule.heads[0].atom
        if rule.directive == "#show":
            return f"#show {self.term(atom.arguments[0])}{ending}"
        written = self.term(
            Function("#edge", atom.arguments) if rule.directive == "#edge" else atom
        )
        value = f" [{self.term(rule.value)}]" if rule.value else ""
        return f"{rule.directive} {written.removeprefix('#edge')}{ending}{value}"

    def _declaration(self, declaration: Declaration) -> str:
        directive, _, signature, name, value, overrides = declaration
        if value is not None:
            return f"#const {name} = {self.term(value)}.{' [override]' * overrides}"
        return f"{directive} {signature or ''}." if directive in ("#show", "#defined") else ""


term_text, statement_text = Printer().term, Printer().statement


class Printed:
    """Statements as text for clingo, each from the start of a line, with a source map."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        self._statements = list(statements)
        self._texts = list(map(statement_text, self._statements))
        self.text = "\n".join(self._texts)

    @functools.cached_property
    def _first_lines(self) -> list[int]:
        return [*itertools.accumulate((text.count("\n") + 1 for text in self._texts), initial=1)]

    def place(self, line: int, byte_column: int) -> Place:
        """Where in the user's files a position in the text came from. Both count from 1."""
        if not self._texts:
            return NOWHERE
        number = min(bisect.bisect(self._first_lines, line), len(self._texts)) - 1
        statement, lines_above = self._statements[number], line - self._first_lines[number]
        *above, rest = self._texts[number].split("\n", lines_above)
        column = len(rest[:byte_column].encode()[: byte_column - 1].decode(errors="ignore"))
        place = statement.place
        if isinstance(statement, PlainFacts | Unread):
            return place.at(place.start + sum(map(len, above)) + len(above) + column)
        # Few statements ever get a message, so only those are printed again with their offsets.
        first, *pieces = Printer(marked=True).statement(statement).split(_MARK)
        for offset, piece in zip(pieces[::2], pieces[1::2], strict=True):
            if (column := column - len(first)) < 0:
                break
            place, first = place.at(int(offset)), piece
        return place

"""Writes the tree in clingo's language, and finds the way back from a place in that text."""

import bisect
import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from ..core.names import Constant, integer_term, is_wide, quoted
from ..core.numbers import days_of
from .arithmetic import EXACT_POWER, EXACT_QUOTIENT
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
# clingo can check the safety of a call without making it.
_CALLS = {EXACT_QUOTIENT: "@quotient", EXACT_POWER: "@power"}

Fold = Callable[[Term], Term]


class Printer:
    """Writes statements that have no subjective literal: `bridges.py` has replaced those.

    If `marked`, each term comes after its offset in the user's file, between two marks.

    With `fold`, which works out a constant term, the text is only to be checked for safety. Even
    then clingo divides what constants it can, and crashes on `-2147483648 / -1`.
    """

    def __init__(self, marked: bool = False, fold: Fold | None = None) -> None:
        self._marked, self._fold = marked, fold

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
            if not isinstance(term.value, str):
                return f'@fraction("{term.value}")'
            return term.value if term.bare else quoted(term.value)
        if isinstance(term, Pool):
            return f"({self._arguments([term])})"
        mark = f"{_MARK}{term.offset}{_MARK}" if self._marked and term.offset >= 0 else ""
        if isinstance(term, Variable):
            return mark + term.name
        if isinstance(term, Operation):
            if (call := _CALLS.get(term.sign, term.sign)).startswith("@"):
                return f"{mark}{call}({self._terms(term.arguments)})"
            if self._fold and term.sign in ("/", "\\") and not _is_positive(term.arguments[1]):
                if isinstance(value := self._fold(term), Constant):
                    return self._operand(value)
                return f"{mark}@quotient({self._terms(term.arguments)})"
            first, *rest = map(self._operand, term.arguments)
            if rest:
                return f"({mark}{first}{term.sign}{rest[0]})"
            return f"{mark}|{first}|" if term.sign == "|" else f"{mark}{term.sign}{first}"
        if term.name in ("", "-"):
            comma = "," * (len(term.arguments) == 1)
            return f"{mark}{term.name}({self._terms(term.arguments)}{comma})"
        return mark + term.name + (f"({self._arguments(term.arguments)})" if term.arguments else "")

    def _operand(self, term: Term) -> str:
        """clingo would drop a rule that computes with a date or a wide integer, unchecked."""
        if self._fold and isinstance(term, Constant):
            value = getattr(self._fold(term), "value", None)
            if is_wide(value):
                return "1"
            if isinstance(value, str) and days_of(value) is not None:
                return "@date()"
        return self.term(term)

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


def _is_positive(term: Term) -> bool:
    return isinstance(term, Constant) and isinstance(term.value, int) and term.value > 0


term_text, statement_text = Printer().term, Printer().statement


class Printed:
    """Statements as text for clingo, each from the start of a line, with a source map."""

    def __init__(self, statements: Iterable[Statement], fold: Fold | None = None) -> None:
        self._statements, self._fold = list(statements), fold
        self._texts = list(map(Printer(fold=fold).statement, self._statements))
        self.text = "\n".join(self._texts)

    @functools.cached_property
    def _first_lines(self) -> list[int]:
        return [*itertools.accumulate((text.count("\n") + 1 for text in self._texts), initial=1)]

    @functools.cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(found.end() for found in re.finditer("\n", self.text))]

    def place(self, line: int, byte_column: int) -> Place:
        """Where in the user's files a position in the text came from. Both count from 1."""
        if not self._texts:
            return NOWHERE
        number = min(bisect.bisect(self._first_lines, line), len(self._texts)) - 1
        statement, starts = self._statements[number], self._line_starts
        start = starts[min(line, len(starts)) - 1]
        before = self.text[start : start + byte_column].encode()[: byte_column - 1]
        column = len(before.decode(errors="ignore"))
        place = statement.place
        if isinstance(statement, PlainFacts | Unread):
            return place.at(place.start + start - starts[self._first_lines[number] - 1] + column)
        # Few statements ever get a message, so only those are printed again with their offsets.
        first, *pieces = Printer(True, self._fold).statement(statement).split(_MARK)
        for offset, piece in zip(pieces[::2], pieces[1::2], strict=True):
            if (column := column - len(first)) < 0:
                break
            place, first = place.at(int(offset)), piece
        return place

"""A program's rules in the few forms that explaining needs, each with its place in a file."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...schemas.errors import KenflowError
from ..engine.core.names import HIDDEN
from ..engine.language.source import Source
from ..engine.language.subjective import Span
from .terms import Function, Term, variables_in

SHOWN = f"{HIDDEN}shown"
"""Of the terms that `#show t : body.` shows."""

_XLOG_STATEMENT = re.compile(r'(?:"[^"]*"|//.*|[^.])*\.?')


class CannotExplainError(KenflowError):
    pass


class Projection(str):
    """The name of an atom that holds if any instance of a pattern with `_` in it does."""

    pattern: Function
    variables: list[str]
    """Those of the pattern that are the atom's arguments."""


class Literal(NamedTuple):
    atom: Function
    nots: int = 0
    modality: str = ""
    """`k` or `m`, with any `not` inside the braces moved before them."""
    written: tuple[str, Function, str] | None = None
    """The user's atom and what stands around it, where `nots` and `atom` do not say that."""


class Comparison(NamedTuple):
    terms: tuple[Term, ...]
    relations: tuple[str, ...]
    negated: bool = False


class Range(NamedTuple):
    """Stands in for an interval, as in clingo."""

    variable: Term
    low: Term
    high: Term


class Element(NamedTuple):
    terms: tuple[Term, ...]
    condition: "tuple[Part, ...]"
    consequence: Literal | Comparison | None = None
    """Of a conditional literal."""


class Aggregate(NamedTuple):
    function: str
    """`#count` and the like, or nothing for a conditional literal."""
    elements: tuple[Element, ...]
    guards: tuple[tuple[str, Term], ...] = ()
    nots: int = 0
    shared: tuple[str, ...] = ()
    """The rule's variables that occur in the elements."""
    of_atoms: bool = False
    """Whether it counts literals, as `{ a; b } = 1` does."""


Part = Literal | Comparison | Range | Aggregate


class Head(NamedTuple):
    atom: Function
    condition: tuple[Part, ...] = ()


class Origin(NamedTuple):
    source: Source
    span: Span

    def place(self) -> tuple[str, int]:
        file, line, _ = self.source.place(self.span[0]).rsplit(":", 2)
        return file, int(line)

    def text(self) -> str:
        source, (start, end) = self.source, self.span
        if not (translation := source.translation):
            return re.sub(r"\s*\n\s*", " ", source.code[start:end])
        # Each of xlog's statements starts a line of the translation.
        first = source.text.rfind("\n", 0, start + 1)
        begin = translation.origins[translation.starts.index(first)]
        found = _XLOG_STATEMENT.match(translation.original, begin)
        written = re.sub(r"\s*(?://.*)?\n\s*", " ", found[0] if found else "")
        return f":- {written}" if source.text.startswith(":-", first + 1) else written


class Rule:
    """A constraint, a disjunction, or one atom that is derived or chosen."""

    def __init__(
        self,
        heads: Iterable[Head],
        body: Iterable[Part],
        origin: Origin | None,
        is_choice: bool = False,
    ) -> None:
        self.heads = tuple(heads)
        self.body = tuple(body)
        self.origin = origin
        """None for what the language adds: that `a` and `-a` exclude each other."""
        self.is_choice = is_choice
        self.is_definite = len(self.heads) == 1 and not is_choice and not self.heads[0].condition
        self.variables = sorted(set().union(*map(variables_of, self.body)))

    def literals(self) -> Iterator[Literal]:
        yield from literals_in(self.body)
        for head in self.heads:
            yield from literals_in(head.condition)


def variables_of(part: Part) -> set[str]:
    if isinstance(part, Literal):
        return variables_in(part.atom)
    if isinstance(part, Aggregate):
        return variables_in(*(term for _, term in part.guards)) | set(part.shared)
    return variables_in(*(part.terms if isinstance(part, Comparison) else part))


def literals_in(parts: Iterable[Part | None]) -> Iterator[Literal]:
    for part in parts:
        if isinstance(part, Literal):
            yield part
        elif isinstance(part, Aggregate):
            for element in part.elements:
                yield from literals_in((*element.condition, element.consequence))

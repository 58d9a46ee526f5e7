"""Defines what the top-down grounder makes: instances of rules, and their ground parts."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from ..engine.core.formulas import Formula
from ..engine.language.tree import Rule
from ..engine.language.values import Atom, Binding, Value
from .rows import FILLING, TableFact

Terms = tuple[Value, ...]


class GroundLiteral(NamedTuple):
    """The tree's `Literal` with values for its variables. Elements and aggregates follow suit."""

    atom: Atom
    nots: int = 0
    modality: str = ""


def outcome_of(test: Formula, nots: int = 0) -> GroundLiteral:
    """Returns the literal that says whether a test on blank numbers holds."""
    return GroundLiteral((FILLING, test), nots)


def test_of(atom: Atom) -> Formula | None:
    return atom[1] if atom[0] == FILLING and isinstance(atom[1], Formula) else None


class GroundElement(NamedTuple):
    terms: Terms
    condition: tuple[GroundLiteral, ...]
    consequence: GroundLiteral | bool | None = None


@dataclass(eq=False)
class Tally:
    """An aggregate's ground elements, shared by all instances that have the same."""

    function: str
    is_recursive: bool
    elements: list[GroundElement] = field(default_factory=list)
    value: Value | None = None
    """Where it was worked out from columns. Then only the first elements are listed."""
    unlisted: int = 0


class GroundAggregate(NamedTuple):
    tally: Tally
    guards: tuple[tuple[str, Value], ...]
    nots: int
    counted: frozenset[Terms] | None = None
    """Where it assigns a pending value: the tuples which, and which alone, count for that."""


GroundPart = GroundLiteral | GroundAggregate


@dataclass(eq=False, slots=True)
class Instance:
    """A rule with values for its variables, or a table's fact under the unknowns that it needs."""

    source: Rule | TableFact
    binding: Binding
    parts: Mapping[int, GroundPart]
    """By their positions in the rule's body. Comparisons that surely hold are left out."""
    heads: list[tuple[Atom, tuple[GroundLiteral, ...]]]
    """Each with its condition."""
    doubts: int = 0
    """How many parts are not yet certain."""

    @classmethod
    def of_row(cls, fact: TableFact) -> "Instance":
        unknowns = [(fact.blank, fact.atom[-1]), (fact.optional, 0)]
        body = [GroundLiteral(unknown.atom(value)) for unknown, value in unknowns if unknown]
        return cls(fact, {}, dict(enumerate(body)), [(fact.atom, ())])

    @property
    def is_definite(self) -> bool:
        return not isinstance(self.source, Rule) or self.source.is_definite

    @property
    def is_constraint(self) -> bool:
        return isinstance(self.source, Rule) and not self.source.heads

    def literals(self) -> Iterator[GroundLiteral]:
        for part in self.parts.values():
            yield from literals_of(part)
        for _, condition in self.heads:
            yield from condition


def literals_of(part: GroundPart) -> Iterator[GroundLiteral]:
    if isinstance(part, GroundLiteral):
        yield part
        return
    for element in part.tally.elements:
        yield from element.condition
        if isinstance(element.consequence, GroundLiteral):
            yield element.consequence

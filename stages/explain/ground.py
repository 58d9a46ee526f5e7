"""Ground rule instances, and the facts and unknowns of tables."""

import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ..engine.core.names import HIDDEN
from ..engine.language.tree import Rule
from ..engine.language.values import Atom, Binding, Value

if TYPE_CHECKING:
    from .rows import Predicate

Limit = tuple[int, str, Value]
"""An argument's position, and how it must compare with a value."""

FILLING = f"{HIDDEN}filling"
"""Of the atoms that say what a blank holds, or that an optional row exists."""


class Unknown:
    """A blank cell, or with no column, whether a row exists."""

    def __init__(
        self,
        predicate: "Predicate",
        row: int,
        key: tuple[Value, ...],
        column: str | None,
        values: Mapping[Value, str],
    ) -> None:
        self.predicate = predicate
        self.row = row
        self.key = key
        self.column = column
        self.values = values

    @functools.cached_property
    def atoms(self) -> list[Atom]:
        """Of a cell, exactly one holds."""
        return [self.atom(value) for value in (self.values if self.column else [0])]

    def atom(self, value: Value) -> Atom:
        return (FILLING, self, value)


class TableFact(NamedTuple):
    atom: Atom
    predicate: "Predicate"
    row: int
    blank: Unknown | None
    optional: Unknown | None


class GroundLiteral(NamedTuple):
    atom: Atom
    nots: int = 0
    modality: str = ""


class GroundElement(NamedTuple):
    terms: tuple[Value, ...]
    condition: tuple[GroundLiteral, ...]
    consequence: GroundLiteral | bool | None = None


class Tally:
    """An aggregate's ground elements, shared by all instances that have the same."""

    def __init__(self, function: str, is_recursive: bool) -> None:
        self.function = function
        self.is_recursive = is_recursive
        self.elements: list[GroundElement] = []
        self.value: int | None = None
        """Where it was worked out from columns. Then only the first elements are listed."""
        self.unlisted = 0


class GroundAggregate(NamedTuple):
    tally: Tally
    guards: tuple[tuple[str, Value], ...]
    nots: int


GroundPart = GroundLiteral | GroundAggregate


class Instance:
    """Of a rule, or of a table's row."""

    __slots__ = ("binding", "doubts", "heads", "parts", "source")

    def __init__(
        self, source: Rule | TableFact, binding: Binding, parts: Mapping[int, GroundPart]
    ) -> None:
        self.source = source
        self.binding = binding
        self.parts = parts
        """By their positions in the rule's body. Comparisons, which all hold, are left out."""
        self.heads: list[tuple[Atom, tuple[GroundLiteral, ...]]] = []
        """Each with its condition."""
        self.doubts = 0
        """How many parts are not yet certain."""

    @classmethod
    def of_row(cls, fact: TableFact) -> "Instance":
        unknowns = [(fact.blank, fact.atom[-1]), (fact.optional, 0)]
        body = [GroundLiteral(unknown.atom(value)) for unknown, value in unknowns if unknown]
        instance = cls(fact, {}, dict(enumerate(body)))
        instance.heads.append((fact.atom, ()))
        return instance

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

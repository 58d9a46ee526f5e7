"""Defines what a relation and a value are, once they are pieces of rules.

A relation is a conjunction over its rows' identity, so equal rows stay apart, as in a bag. A value
is a term with the conjunction that binds it, and NULL is where that conjunction fails.
"""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime
from fractions import Fraction
from typing import Any, NamedTuple, TypeVar

from ...engine.core.names import Constant
from ...engine.core.numbers import simplest
from ...engine.language.places import Place
from ...engine.language.sql.expressions import Field, Kind
from ...engine.language.tree import (
    Aggregate,
    Comparison,
    Element,
    Function,
    Operation,
    Part,
    Term,
    Variable,
    subterms,
    terms_in,
)
from ..glossary import Argument

Parts = tuple[Part, ...]
"""A conjunction."""
Ways = list[Parts]
"""A disjunction of conjunctions."""
T = TypeVar("T")

ZERO, ONE = Constant(0), Constant(1)
TRUE, FALSE = Constant("true"), Constant("false")
NEVER = Comparison((ZERO, ONE), ("=",))
"""A rule that has this in its body is left out."""

_EPOCH = Constant("1970-01-01")
_FILLERS = {
    "decimal": Constant(0, is_decimal=True),
    "date": _EPOCH,
    "timestamp": _EPOCH,
    "text": Constant(""),
    "other": Constant(""),
    "boolean": FALSE,
}


def filler(kind: Kind) -> Constant:
    """Returns what an argument holds in place of NULL. A flag beside it says that it does."""
    return _FILLERS.get(kind, ZERO)


def constant(value: bool | int | Fraction | date | datetime | str, kind: Kind) -> Constant:
    if isinstance(value, bool):
        return TRUE if value else FALSE
    if isinstance(value, datetime):
        text = value.isoformat(" ")
        return Constant(text.rstrip("0") if value.microsecond else text.removesuffix(" 00:00:00"))
    if isinstance(value, date | str):
        return Constant(str(value))
    return Constant(simplest(value), is_decimal=kind == "decimal" or value.denominator != 1)


def compared(left: Term, relation: str, right: Term, place: Place | None = None) -> Comparison:
    return Comparison((left, right), (relation,), place=place)


def element(terms: tuple[Term, ...], condition: Parts) -> Element:
    """The condition must have no aggregate in it."""
    return Element(terms, tuple(part for part in condition if not isinstance(part, Aggregate)))


class Link(Comparison):
    """An equation of two variables that a rule may write as one. Engines then see a join."""


class Key(NamedTuple):
    """One part of a row's identity."""

    variable: Variable
    kind: Kind
    meaning: Argument
    source: Variable
    """The keys of one table, group or union share this."""
    is_told: bool = True
    """False if it may rest on a range or an open domain."""


class Members(NamedTuple):
    """What an aggregate runs over, in one group."""

    function: str
    weight: Term
    identity: tuple[Term, ...]
    """What tells the elements apart."""
    condition: Parts
    has_some: Parts
    place: Place


class Cell(NamedTuple):
    """A value in a row that exists. Its parts share only the row's keys with the rest of a rule."""

    term: Term
    parts: Parts = ()
    may_be_null: bool = False
    told: "Cell | None" = None
    """The same, but NULL where it rests on a range or an open domain. None if it never does."""
    members: Members | None = None
    """Set if it is an aggregate, which can often be compared without being worked out."""

    @property
    def published(self) -> "Cell":
        return self.told or self

    def given(self, parts: Parts) -> "Cell":
        """Returns a value that is NULL unless these parts hold."""
        return Cell(self.term, parts + self.parts, True, self.told and self.told.given(parts))

    @property
    def exists(self) -> Parts:
        """Holds where it is not NULL."""
        if not self.may_be_null:
            return ()
        if self.members:
            return self.members.has_some
        is_computed = isinstance(self.term, Operation)
        return self.parts + (compared(Variable("_"), "=", self.term),) * is_computed


def null(kind: Kind) -> Cell:
    return Cell(filler(kind), (NEVER,), True)


class Rows(NamedTuple):
    """A relation. Each variable among its keys is bound by a plain atom of `body`."""

    keys: tuple[Key, ...] = ()
    body: Parts = ()
    cells: Mapping[Field, Cell] = {}
    """Its own, and those of the queries around it."""
    outer_keys: tuple[Key, ...] = ()
    outer_body: Parts = ()
    """It holds wherever a subquery matters, and so may be added to any of its rules."""

    @property
    def inside(self) -> "Rows":
        """What a subquery starts from."""
        return Rows((), (), self.cells, self.outer_keys + self.keys, self.outer_body + self.body)

    def where(self, parts: Parts) -> "Rows":
        return self._replace(body=self.body + parts)

    def with_cells(self, fields: Iterable[Field], cells: Iterable[Cell]) -> "Rows":
        return self._replace(cells={**self.cells, **dict(zip(fields, cells, strict=True))})

    def joined(self, other: "Rows") -> "Rows":
        cells = {**self.cells, **other.cells}
        return self._replace(keys=self.keys + other.keys, body=self.body + other.body, cells=cells)

    def keys_in(self, parts: Iterable[Part], terms: Iterable[Term] = ()) -> tuple[Key, ...]:
        """Returns those of its keys, and of the queries around it, that these mention."""
        found = variables(parts, terms)
        return tuple(key for key in self.outer_keys + self.keys if key.variable in found)


def variables(parts: Iterable[Part], terms: Iterable[Term] = ()) -> set[Variable]:
    return {term for term in subterms([*terms_in(parts), *terms]) if isinstance(term, Variable)}


def terms_of(keys: Iterable[Key]) -> tuple[Term, ...]:
    return tuple(key.variable for key in keys)


def meanings_of(keys: Iterable[Key]) -> tuple[Argument, ...]:
    return tuple(key.meaning for key in keys)


def substituted(shape: T, change: Callable[[Variable], Term]) -> T:
    """Applies `change` to each variable in a term, a part, a cell, or a tuple of such."""

    def new(old: Any) -> Any:
        if isinstance(old, Variable):
            return old if old.name == "_" else change(old)
        if isinstance(old, Function):
            return Function(old.name, new(old.arguments), old.offset)
        if isinstance(old, Operation):
            return Operation(old.sign, new(old.arguments), old.offset)
        if not isinstance(old, tuple) or isinstance(old, Place | Argument):
            return old
        return getattr(old, "_make", tuple)(map(new, old))

    return new(shape)

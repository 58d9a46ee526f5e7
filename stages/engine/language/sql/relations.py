"""The relations of a plan: what a query does, with every name resolved.

Each is a bag of rows. A field is made by one relation, and read by those above it. A subquery may
also read the fields of the queries around it. A relation that is named, as a view or by WITH, is
one object, which each `Use` gives fields of its own.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from ...core.names import Signature
from ..places import Place
from .expressions import Expression
from .expressions import Relation as Relation

if TYPE_CHECKING:
    from sqlglot import exp


@dataclass(frozen=True, eq=False)
class Scan(Relation):
    """A table. Its fields are named as the columns are, and may be only some of them."""

    table: str


@dataclass(frozen=True, eq=False)
class Derived(Relation):
    """The atoms of a predicate that an `.lp` or `.xlog` file of the program derives."""

    signature: Signature
    texts: Sequence[Sequence[str] | None] = ()
    """For each field of text, all that it can hold, where that is known."""


@dataclass(frozen=True, eq=False)
class Use(Relation):
    """The rows of a view or a WITH query, under new fields."""

    name: str
    input: Relation


@dataclass(frozen=True, eq=False)
class OneRow(Relation):
    """What a SELECT with no FROM reads."""


@dataclass(frozen=True, eq=False)
class Filter(Relation):
    """The rows whose condition is true. It has its input's fields."""

    input: Relation
    condition: Expression


@dataclass(frozen=True, eq=False)
class Project(Relation):
    """A value for each field. One that only passes a field on may keep that field."""

    input: Relation
    values: tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Join(Relation):
    """It has the fields of both sides. A RIGHT JOIN is a left one, turned round."""

    kind: Literal["inner", "left", "full"]
    left: Relation
    right: Relation
    condition: Expression | None


class Total(NamedTuple):
    """An aggregate. `count(*)` has no argument. FILTER is a `Case` in the argument."""

    function: Literal["count", "sum", "min", "max", "avg"]
    argument: Expression | None
    is_distinct: bool
    place: Place


@dataclass(frozen=True, eq=False)
class Group(Relation):
    """A field for each key, and then one for each total. With no keys it has exactly one row.

    DISTINCT is a group with no totals, and UNION is one over `UnionAll`.
    """

    input: Relation
    keys: tuple[Expression, ...]
    totals: tuple[Total, ...]


@dataclass(frozen=True, eq=False)
class UnionAll(Relation):
    """The rows of all inputs, whose fields match its own by position and by kind."""

    inputs: tuple[Relation, ...]


@dataclass(frozen=True, eq=False)
class Compared(Relation):
    """EXCEPT or INTERSECT, in which NULL equals NULL. Fields match as in `UnionAll`."""

    word: Literal["except", "intersect"]
    left: Relation
    right: Relation
    keeps_copies: bool
    """Whether it says ALL."""


@dataclass(frozen=True, eq=False)
class Recursion(Relation):
    """WITH RECURSIVE. `step` reads the rows so far through a `Recurrence` of the same name."""

    name: str
    start: Relation
    step: Relation
    keeps_copies: bool
    """Whether it says UNION ALL."""


@dataclass(frozen=True, eq=False)
class Recurrence(Relation):
    name: str


class Measure(NamedTuple):
    """`known`, `possible`, `lowest` or `highest`, over the outcomes that have the row."""

    function: Literal["known", "possible", "lowest", "highest"]
    argument: Expression
    place: Place


@dataclass(frozen=True, eq=False)
class Measured(Relation):
    """Its input's fields, and then one for each measure, which is the same in every outcome.

    The input is a query's FROM before its WHERE, or its `Group` before its HAVING.
    """

    input: Relation
    measures: tuple[Measure, ...]


@dataclass(frozen=True, eq=False)
class ForeignQuery(Relation):
    """Any other query of DuckDB's, such as one with a window or LIMIT.

    It is refused, by `name`, if an unknown reaches it.
    """

    name: str
    template: "exp.Expr"
    """It reads the inputs as the tables `input_1`, `input_2`…, with the columns `c1`, `c2`…"""
    inputs: tuple[Relation, ...]


class View(NamedTuple):
    """A result table: a CREATE VIEW, or a file's bare SELECT. Its fields name its columns."""

    name: str
    relation: Relation
    place: Place
    """It spans the statement, and points at the name."""

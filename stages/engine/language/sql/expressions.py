"""The values and conditions of a plan. Each knows its type, and where it stands in the query.

They mean what they do in DuckDB, with its three truth values, but arithmetic is exact and an
undefined operation is NULL. Nothing here knows which cells are blank.
"""

from dataclasses import dataclass, field
from datetime import date, datetime
from fractions import Fraction
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..places import NOWHERE, Place

if TYPE_CHECKING:
    from sqlglot import exp

Kind = Literal["integer", "decimal", "date", "timestamp", "text", "boolean", "null", "other"]


class Type(NamedTuple):
    """What a value is to the rules, and DuckDB's name for it. A float is of the kind `decimal`."""

    kind: Kind
    name: str


BOOLEAN, INTEGER = Type("boolean", "BOOLEAN"), Type("integer", "BIGINT")
TEXT, NULL = Type("text", "VARCHAR"), Type("null", "NULL")
QUOTIENT = Type("decimal", "DOUBLE")
"""The type of a number that may have no last place, such as a quotient or an average."""


@dataclass(frozen=True, eq=False)
class Field:
    """A column of a relation. Two fields are the same only if they are one object."""

    name: str
    type: Type


@dataclass(frozen=True, eq=False)
class Relation:
    """A bag of rows; `relations.py` has its kinds.

    `fields` are its columns, in order. `place` spans the clause that it comes from.
    """

    fields: tuple[Field, ...]
    place: Place = field(default=NOWHERE, kw_only=True)


@dataclass(frozen=True)
class Expression:
    """Two are equal if they are written alike, wherever they stand. `place` spans the text."""

    type: Type = field(default=BOOLEAN, kw_only=True)
    place: Place = field(default=NOWHERE, kw_only=True, compare=False)


@dataclass(frozen=True)
class Read(Expression):
    """A field of the input, or of a query around this one."""

    field: Field


@dataclass(frozen=True)
class Value(Expression):
    """A literal or a parameter. None is NULL."""

    value: bool | int | Fraction | date | datetime | str | None


@dataclass(frozen=True)
class Compute(Expression):
    """Exact arithmetic, which is NULL if an argument is.

    `sign` is one of `+ - * / // % **`, or `abs`, `round`, `sqrt`, `ln`, `exp`, `least` and
    `greatest`. `-` may have one argument. `/` is exact, and `//` of integers truncates. A date or
    timestamp plus a number adds days, and a difference of two is days. `least` and `greatest` pass
    over NULL. The sign `cast` widens: an integer to a decimal, or a date to a timestamp.
    """

    sign: str
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class Compare(Expression):
    """One of `= != < <= > >=`, between two numbers, two moments, two texts or two booleans."""

    relation: str
    left: Expression
    right: Expression


@dataclass(frozen=True)
class Connect(Expression):
    """`and`, `or` or `not`. BETWEEN, and IN with a list, are written with these."""

    word: Literal["and", "or", "not"]
    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class IsNull(Expression):
    """A test for NULL. COALESCE and IFNULL are a `Case` over it.

    If the user wrote it, its argument decides what it means: see `queries/null_tests.py`, which
    leaves only tests that are not `as_written`. Those hold of SQL's NULL, and not of a blank.
    """

    argument: Expression
    as_written: bool = False


@dataclass(frozen=True)
class Case(Expression):
    """The value of the first branch whose condition is true."""

    branches: tuple[tuple[Expression, Expression], ...]
    otherwise: Expression


@dataclass(frozen=True)
class Like(Expression):
    """LIKE or ILIKE with a constant pattern."""

    argument: Expression
    pattern: str
    escape: str | None = None
    ignores_case: bool = False


@dataclass(frozen=True)
class Exists(Expression):
    relation: Relation


@dataclass(frozen=True)
class In(Expression):
    """IN with a subquery that has a field for each argument. It is NULL where SQL says so."""

    arguments: tuple[Expression, ...]
    relation: Relation


@dataclass(frozen=True)
class Scalar(Expression):
    """A subquery of one field and at most one row. With no row it is NULL."""

    relation: Relation


@dataclass(frozen=True)
class Foreign(Expression):
    """Any other expression of DuckDB's. It is refused, by `name`, if an unknown reaches it."""

    name: str
    template: "exp.Expr"
    """The placeholders `$1`, `$2`… in it stand for the arguments."""
    arguments: tuple[Expression, ...]


def read(column: Field, place: Place = NOWHERE) -> Read:
    return Read(column, type=column.type, place=place)

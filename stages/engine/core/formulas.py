"""Defines the values that are no one number: blanks, and what is computed from them.

A blank number is never listed. It goes through the rules as a `Blank`, arithmetic on it gives a
`Formula`, and a comparison gives a formula that is true or false: a *test*. An irrational number,
such as `@sqrt(2)`, is a formula too, with no blank in it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from .names import Signature
from .numbers import Kind, Number, Range

if TYPE_CHECKING:
    from ...tables.description import Description

RELATIONS = ("<", "<=", "=", "!=")
"""The signs of tests, with AND. None holds of a value that is undefined, so `x = x` asks that."""
AND = "and"


@dataclass(frozen=True)
class BlankColumn:
    """A column whose blanks are ranges."""

    signature: Signature
    """Of the predicate that it feeds."""
    table: str
    name: str
    kind: Kind
    description: "Description" = field(compare=False)


@dataclass(frozen=True)
class Blank:
    """One unknown cell. That of a date or a timestamp holds its days since 1970-01-01."""

    column: BlankColumn
    row: int
    range: Range

    @property
    def is_whole(self) -> bool:
        return self.column.kind in ("integer", "date")

    @property
    def is_moment(self) -> bool:
        return self.column.kind in ("date", "timestamp")

    def __str__(self) -> str:
        return f"`{self.column.name}` at {self.column.description.place(self.row)}"


@dataclass(frozen=True, slots=True)
class Formula:
    """An operation that cannot be done yet. Its sign is as in the tree of rules, or a test's."""

    sign: str
    operands: "tuple[Quantity, ...]"
    is_moment: bool = False
    """Whether its value is a date or a timestamp. Its operands have those as days."""
    _hash: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        # Formulas share their parts, so hashing a whole one each time could take very long.
        object.__setattr__(self, "_hash", hash((self.sign, self.operands)))

    def __hash__(self) -> int:
        return self._hash


Quantity = Number | Blank | Formula


def parts_of(quantities: Iterable[Quantity]) -> Iterator[Blank | Formula]:
    """Yields each blank and formula in them once, and each after its own operands."""
    seen: set[Blank | Formula] = set()
    pending = [(quantity, False) for quantity in reversed(list(quantities))]
    while pending:
        part, is_ready = pending.pop()
        if not isinstance(part, Blank | Formula) or part in seen:
            continue
        if is_ready or isinstance(part, Blank):
            seen.add(part)
            yield part
        else:
            pending += [(part, True), *((operand, False) for operand in reversed(part.operands))]


def blanks_in(*quantities: Quantity) -> list[Blank]:
    return [part for part in parts_of(quantities) if isinstance(part, Blank)]

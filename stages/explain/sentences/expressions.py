"""Defines what a variable can stand for while the rules are followed for a batch of rows.

An expression says where its value comes from, so it can be both worked out and put into words. It
*varies* if it differs between the rows of a batch, and is *firm* if it rests on no unknown. A name
such as `north` is the same as the text "north" here.
"""

from collections.abc import Collection, Hashable, Iterable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple, TypeAlias

from ...engine.analysis.columns import Column
from ...engine.batches.arithmetic import Fractions
from ...engine.core.formulas import Formula
from ...engine.core.names import PRIVATE
from ...engine.core.numbers import days_of
from ...engine.language.values import compute, gives_moment

MISSING = ("missing",)
SUM, FLOOR = "sum", "floor"
"""The signs of two operations that rules do not have. The first takes any number of operands."""


class Expression:
    """Anything but a constant. Two are equal if they were made of the same parts."""

    varies = is_moment = is_text = is_whole = False
    is_firm = True
    blanks: "tuple[Blank, ...]" = ()

    def __init__(self, *parts: Hashable) -> None:
        self._parts = (type(self), *parts)
        self._hash = hash(self._parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Expression) and self._parts == other._parts)

    def _rest_on(self, operands: Iterable["Value"]) -> None:
        inner = [operand for operand in operands if isinstance(operand, Expression)]
        self.varies = any(operand.varies for operand in inner)
        if not all(operand.is_firm for operand in inner):
            self.is_firm = False
            self.blanks = tuple(dict.fromkeys(b for operand in inner for b in operand.blanks))


Value: TypeAlias = Expression | int | Fraction | Formula | str | tuple[str]
"""A formula is an irrational constant, and a tuple is `missing`, `#inf` or `#sup`."""


class Hole(NamedTuple):
    """A place in a sentence for each row's own value."""

    value: Value
    is_moment: bool = False
    is_quoted: bool = True
    """Whether text that is more than one word gets quotes."""
    unit: str = ""
    """A currency sign, or `%`, for a number."""


Phrase = tuple[str | Hole, ...]


class Row(Expression):
    """A row of a table: the one `at` a position, or the `nth` whose `columns` hold the `keys`.

    If a key is blank, so is all the row. With neither, it is the batch's own row.
    """

    def __init__(
        self,
        table: str,
        at: int | None = None,
        columns: tuple[Column, ...] = (),
        keys: tuple[Value, ...] = (),
        nth: int = 0,
    ) -> None:
        super().__init__(table, at, columns, keys, nth)
        self.table, self.at, self.columns, self.keys, self.nth = table, at, columns, keys, nth
        self._rest_on(keys)
        self.varies |= at is None and self.is_firm


ASKED = Row("")


class Cell(Expression):
    """A filled cell."""

    def __init__(self, row: Row, column: Column) -> None:
        super().__init__(row, column)
        self.row, self.column, self.varies = row, column, row.varies
        self.is_moment, self.is_text = column.is_moment, column.is_text
        self.is_whole = column.is_whole


class Blank(Expression):
    """A blank cell, or with no column, whether a row exists."""

    is_firm = False

    def __init__(self, row: Row, column: Column | None) -> None:
        super().__init__(row, column)
        self.row, self.column, self.varies = row, column, row.varies
        self.blanks = row.blanks or (self,)
        if column:
            self.is_moment, self.is_text = column.is_moment, column.is_text
            self.is_whole = column.is_whole


class End(Expression):
    """The low or the high end of a blank's range, where each row has its own."""

    def __init__(self, row: Row, column: Column, side: int) -> None:
        super().__init__(row, column, side)
        self.row, self.column, self.side, self.varies = row, column, side, row.varies


class OfGroup(Expression):
    """A number that has been worked out for each group of rows whose column holds one value."""

    unit = ""

    def __init__(self, numbers: Fractions, columns: tuple[Column, ...], group: Value) -> None:
        super().__init__(id(numbers), group)
        self.numbers, self.columns, self.group, self.varies = numbers, columns, group, varies(group)
        self.is_whole = numbers.bottom == 1


class Operation(Expression):
    """Arithmetic, by its sign in the tree of rules."""

    def __init__(self, sign: str, *operands: Value) -> None:
        super().__init__(sign, operands)
        self.sign, self.operands = sign, operands
        self._rest_on(operands)
        self.is_moment = bool(gives_moment(sign, *map(is_moment, operands)))
        keeps_whole = sign in ("+", "-", "*", SUM) and all(map(is_whole, operands))
        self.is_whole = keeps_whole or sign == FLOOR


class Compound(Expression):
    """A compound term, or with no name a tuple."""

    is_text = True

    def __init__(self, name: str, *operands: Value) -> None:
        super().__init__(name, operands)
        self.name, self.operands = name, operands
        self._rest_on(operands)


class Named(Expression):
    """A value with words of its own, such as `bmi` or `total income`."""

    def __init__(self, phrase: Phrase, value: Value) -> None:
        super().__init__(phrase, value)
        self.phrase, self.value = phrase, value
        self._rest_on([value])
        self.is_moment, self.is_text = is_moment(value), is_text(value)
        self.is_whole = is_whole(value)


class Said(Named):
    """A firm value that a sentence gives as it is, and not by its name."""

    def __init__(self, value: Value) -> None:
        super().__init__((Hole(value),), value)


class Total(Named):
    """An aggregate's value. It is plain if it adds up one column, with no condition."""

    tables: Collection[str] = ()
    """Those whose rows it goes through."""

    def __init__(self, phrase: Phrase, value: Value) -> None:
        super().__init__(phrase, value)
        self.is_plain = len(phrase) == 2 and phrase[0] == "total "


class Counted(Expression):
    """An element of a total that may or may not count: its weight where a claim holds, else 0."""

    is_firm = False

    def __init__(self, claim: Any, weight: Value, blanks: Iterable[Blank]) -> None:
        super().__init__(claim, weight)
        self.claim, self.weight, self.varies = claim, weight, varies(weight)
        self.blanks = tuple(dict.fromkeys([*blanks, *blanks_of(weight)]))


class Opaque(Expression):
    """Something open that is not followed further. It holds any number, or one of the `labels`."""

    is_firm, unit = False, ""
    ends: tuple[Value | None, ...] = (None, None)
    """Those of its range, if it has one."""

    def __init__(
        self, phrase: Phrase, blanks: Iterable[Blank] = (), labels: Sequence[str] = ()
    ) -> None:
        super().__init__(phrase)
        self.phrase, self.blanks, self.labels = phrase, tuple(blanks), labels
        self.is_text = bool(labels)
        holes = (piece.value for piece in phrase if isinstance(piece, Hole))
        self.varies = any(map(varies, (*holes, *self.blanks)))


class Conceivable(Opaque):
    """Some value of the same sort as `real`, such as one that `&m` finds for a blank."""

    def __init__(self, phrase: Phrase, real: Value) -> None:
        super().__init__(phrase)
        self.real, self.is_text, self.is_moment = real, is_text(real), is_moment(real)


def varies(value: Value) -> bool:
    return isinstance(value, Expression) and value.varies


def is_firm(value: Value) -> bool:
    return not isinstance(value, Expression) or value.is_firm


def blanks_of(value: Value) -> tuple[Blank, ...]:
    return value.blanks if isinstance(value, Expression) else ()


def is_moment(value: Value) -> bool:
    if isinstance(value, str):
        return days_of(value) is not None
    return isinstance(value, Expression) and value.is_moment


def is_text(value: Value) -> bool:
    """Says whether it is neither a number nor a moment."""
    if isinstance(value, Expression):
        return value.is_text
    return isinstance(value, tuple) or (isinstance(value, str) and days_of(value) is None)


def is_whole(value: Value) -> bool:
    return value.is_whole if isinstance(value, Expression) else isinstance(value, int)


def unnamed(value: Value) -> Value:
    while isinstance(value, Named):
        value = value.value
    return value


def source_of(value: Value) -> Value:
    """Returns, for a cell by which its row was found, the value that was looked for."""
    while isinstance(value := unnamed(value), Cell) and value.column in value.row.columns:
        value = value.row.keys[value.row.columns.index(value.column)]
    return value


def is_asked(value: Value) -> bool:
    """Says whether it is an argument of the row that is being explained."""
    source = source_of(value)
    return isinstance(source, Cell) and source.row is ASKED


def is_identity(value: Value) -> bool:
    """Says whether it only tells which row is meant."""
    if not isinstance(value, Cell):
        return False
    return (
        value.column.name in value.column.description.key
        or is_asked(value)
        or is_made_up_key(value)
    )


def is_made_up_key(value: Value) -> bool:
    """Says whether it joins a table that a query has worked out to the rows that it is about."""
    if not isinstance(value, Cell) or not value.row.table.startswith(PRIVATE):
        return False
    return value.column.name.partition(" ")[0] in ("key", "row")


def operation(sign: str, *operands: Value) -> Value:
    """Works out what has only constants. Raises UndefinedError."""
    if any(isinstance(operand, Expression) for operand in operands):
        return Operation(sign, *operands)
    return compute(sign, *operands)  # pyright: ignore[reportReturnType]

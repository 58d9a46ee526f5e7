"""Puts values and statements into the tables' own words and units."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.analysis.columns import Column
from ...engine.core.names import PRIVATE, Signature
from ...engine.language.arithmetic import FUNCTIONS
from ...engine.language.tree import MIRRORED
from .batch import Batch
from .claims import Statement
from .expressions import (
    ASKED,
    SUM,
    Blank,
    Cell,
    Compound,
    Counted,
    Expression,
    Hole,
    Named,
    Opaque,
    Operation,
    Phrase,
    Row,
    Value,
    is_firm,
    is_moment,
    is_text,
    operation,
    unnamed,
)
from .program import Program
from .sums import divided, is_negative, times
from .units import unit_of

_RELATIONS = {"<": "below", "<=": "at most", ">": "above", ">=": "at least", "=": "", "!=": "not"}
_TIMES = _RELATIONS | {"<": "before", "<=": "on or before", ">": "after", ">=": "on or after"}
_RANKS = {"+": 1, "-": 1, SUM: 1, "*": 2, "/": 2, "/.": 2, "\\": 2, "**": 3, "**.": 3}
_LETTERS_OF_A_HOLE = 6
_LIKE = re.compile(r"""(?:\w+\.)?("[^"]+"|\w+) (not )?(i?like '[^']*')""")


class Several(Expression):
    """The values on the right of `is one of`."""

    def __init__(self, values: Sequence[Value]) -> None:
        super().__init__(*values)
        self.values = values


def joined(phrases: Iterable[Sequence[str | Hole]], between: str) -> Phrase:
    return tuple(piece for phrase in phrases for piece in (between, *phrase))[1:]


def length_of(phrase: Phrase) -> int:
    return sum(len(own) if isinstance(own, str) else _LETTERS_OF_A_HOLE for own in phrase)


class Words:
    def __init__(self, program: Program, batch: Batch) -> None:
        self.program, self.batch = program, batch

    def table(self, table: str) -> str | None:
        return self.program.name_of(Signature(table, len(self.program.tables.label_of(table)))) or (
            None if table.startswith(PRIVATE) else table
        )

    def row(self, row: Row) -> Phrase:
        name = self.table(row.table) or "row"
        if not row.is_firm:
            return (f"the {name} with that ", *joined(map(self.of, row.keys), ", "))
        label = self.program.tables.label_of(row.table)
        if numbers := _row_numbers(label[0]):
            return (f"{name} row ", Hole(Cell(row, numbers)))
        key = joined(([Hole(Cell(row, column), is_quoted=False)] for column in label), ", ")
        return (f"{name} ", *_bracketed(key, len(label) > 1))

    def atom(self, signature: Signature, values: Sequence[Value | None]) -> Phrase:
        each = (("_",) if v is None else (Hole(v),) if is_firm(v) else self.of(v) for v in values)
        name = self.program.name_of(signature)
        if name is None:
            return ("a condition",)
        return (f"{name}(", *joined(each, ", "), ")") if values else (name,)

    def question(self, blank: Blank) -> Phrase:
        return self.of(blank) if blank.column else ("whether ", *self.row(blank.row), " exists")

    def of(self, value: Value, nested: bool | int = 0, is_scaled: bool = False) -> Phrase:
        """`nested` is the rank of the operation around it.

        With `is_scaled`, it stands for what the rules see of a column that has a `scale`.
        """
        if is_scaled and (scale := _scale_of(value)) != 1:
            return _bracketed((f"{scale} * ", *self.of(value, 2)), nested > 1)
        if isinstance(value, Named | Opaque):
            return value.phrase
        if isinstance(value, Row):
            return self.row(value)
        if isinstance(value, Cell | Blank):
            if not value.column:
                return self.row(value.row)
            is_own = value.row is ASKED or self.batch.needs_no_name(value.row)
            name = value.column.name
            return (name,) if is_own else (f"{name} of ", *self.row(value.row))
        if isinstance(value, Compound):
            return (f"{value.name}(", *joined(map(self.of, value.operands), ", "), ")")
        if isinstance(value, Operation):
            return self._formula(value, 2 if nested is True else nested, is_scaled)
        return (Hole(value),)

    def _formula(self, value: Operation, nested: int, is_scaled: bool) -> Phrase:
        of = functools.partial(self.of, is_scaled=is_scaled)
        sign, (first, *rest) = value.sign, value.operands
        if sign in FUNCTIONS or sign in ("|", "floor"):
            name = "abs" if sign == "|" else sign.removeprefix("@")
            return (f"{name}(", *joined(map(of, value.operands), ", "), ")")
        if sign == "*" and first == 1:
            return of(rest[0], nested)
        if not rest:
            return of(first, nested) if sign == SUM else (sign, *of(first, 4))
        rank = _RANKS.get(sign, 0)
        phrase = of(first, rank + (rank == 3) if rank else 4)
        for operand in rest:
            between = "+" if sign == SUM else "mod" if sign == "\\" else sign.rstrip(".")
            if sign == SUM and isinstance(operand, Operation) and is_negative(operand.operands[0]):
                factor: Any = operand.operands[0]
                if operand.sign == "*":
                    between, operand = "-", times(operand.operands[1], -factor)
            phrase += (f" {between} ", *of(operand, rank + (between != "+") if rank else 4))
        return _bracketed(phrase, rank < nested)

    def is_plain_value(self, value: Value | None, beside: Value) -> bool:
        """Says whether a sentence gives it as a number or a text, and not by its name."""
        if isinstance(value, Named):
            return len(value.phrase) == 1 and isinstance(value.phrase[0], Hole)
        if not isinstance(value, Cell):
            return not isinstance(value, Expression) or isinstance(value, Several)
        if not isinstance(beside, Expression):
            return False
        is_of_same_table = isinstance(beside, Cell | Blank) and beside.row.table == value.row.table
        return value.row is ASKED or not (self.batch.is_own(value.row) or is_of_same_table)

    def turned(self, statement: Statement) -> Statement:
        """Puts a plain value on the right."""
        left, relation, right = statement[:3]
        if isinstance(left, Operation) and left.sign == "-" and isinstance(right, int):
            # The days between a cell and a fixed date are said as a date.
            first, last = left.operands[0], left.operands[-1]
            if isinstance(first, str) and is_moment(last):
                left, relation, right = last, MIRRORED[relation], operation("-", first, right)
            elif isinstance(last, str) and is_moment(first):
                left, right = first, operation("+", last, right)
            return statement._replace(left=left, relation=relation, right=right)
        if (
            right is None
            or self.is_plain_value(right, left)
            or not self.is_plain_value(left, right)
        ):
            return statement
        return statement._replace(left=right, relation=MIRRORED[relation], right=left)

    def statement(self, statement: Statement) -> Phrase:
        left, relation, right = self.turned(statement)[:3]
        if right is None:
            return (*self.of(left), f" {relation}" * bool(relation))
        if isinstance(left, Cell | Blank) and (like := self._likeness(left, relation, right)):
            return like
        words = (_TIMES if is_moment(left) or is_moment(right) else _RELATIONS)[relation]
        scale, values = _scale_of(left), right.values if isinstance(right, Several) else [right]
        if not self.is_plain_value(right, left):
            is_scaled = scale == 1 or scale != _scale_of(right)
            sides = self.of(left, 0, is_scaled), self.of(right, 0, is_scaled)
        else:
            unit = unit_of(left, scale)
            said = joined((self._plain(own, scale, unit) for own in values), ", ")
            sides = self.of(left, 0, scale == 1), _bracketed(said, len(values) > 1)
        words = ("one of" if relation == "=" else "none of") if values[1:] else words
        return (*sides[0], f" is {words}".rstrip() + " ", *sides[1])

    def _likeness(self, cell: Cell | Blank, relation: str, right: Value) -> Phrase:
        """Words a test of the column that a query has added for a LIKE, as in `name like 'A%'`."""
        name, *whose = self.of(cell)
        found = _LIKE.fullmatch(cell.column.name) if cell.column else None
        if not found or relation not in "!=" or unnamed(right) not in ("true", "false"):
            return ()
        denials = (unnamed(right) == "false") + (relation == "!=") + bool(found[2])
        verb = " is not " if denials % 2 else " is "
        return (found[1].strip('"') + str(name)[len(found[0]) :], *whose, verb + found[3])

    def _plain(self, value: Value, scale: int, unit: str) -> Phrase:
        hole: Any = value.phrase[0] if isinstance(value, Named) else Hole(value)
        hole = hole if scale == 1 else hole._replace(value=divided(hole.value, scale))
        if unit and not is_text(hole.value):
            hole = hole._replace(value=times(hole.value, 100 if unit == "%" else 1), unit=unit)
        return (hole, " (", *self.of(value), ")") if self.is_cited(value) else (hole,)

    def is_cited(self, value: Value | None) -> bool:
        """Says whether a plain value is followed by the name of the cell that it comes from."""
        key = value.column.description.key if isinstance(value, Cell) else []
        return bool(key) and isinstance(value, Cell) and value.column.name not in key


def _bracketed(phrase: Phrase, is_needed: bool) -> Phrase:
    return ("(", *phrase, ")") if is_needed else phrase


def _scale_of(value: Value) -> int:
    """Returns what `scale` has multiplied it by, if it is in the units of such columns."""
    if isinstance(value, Cell | Blank):
        return (value.column and value.column.scale) or 1
    if isinstance(value, Named | Counted):
        return _scale_of(value.value if isinstance(value, Named) else value.weight)
    if not isinstance(value, Operation) or value.sign not in ("+", "-", "*", SUM, "@min", "@max"):
        return 1
    operands = value.operands
    if value.sign == "*":
        operands = [own for own in operands if not isinstance(own, int | Fraction)]
    scales = set(map(_scale_of, operands))
    return scales.pop() if len(scales) == 1 and (value.sign != "*" or len(operands) == 1) else 1


@functools.lru_cache(8)
def _row_numbers(key: Column) -> Column | None:
    """Returns the rows' numbers in their file, if a query has made up a key of their positions."""
    count = len(key.stored)
    if key.name.rstrip("'") != "row" or not key.values.equals(pa.array(np.arange(count))):
        return None
    numbers = pa.chunked_array([list(map(key.description.row_number, range(count)))], pa.int64())
    return dataclasses.replace(key, stored=numbers)

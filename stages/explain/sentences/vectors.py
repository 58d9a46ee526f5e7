"""Works out firm expressions: for one row exactly, or for many rows a column at a time."""

import functools
import math
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pyarrow as pa

from ...engine.analysis.columns import Column
from ...engine.batches import arithmetic
from ...engine.batches.arithmetic import Fractions
from ...engine.core.formulas import Formula
from ...engine.core.table_facts import Mask
from ...engine.exact import intervals
from ...engine.exact.intervals import Intervals
from ...engine.language.arithmetic import EXACT_POWER, EXACT_QUOTIENT
from ...engine.language.enclosures import rounded
from ...engine.language.tree import MIRRORED
from ...engine.language.values import COMPARISONS, compute, quantity_of, test
from ...tables.cells import pc
from ..linear import enclosure
from .expressions import (
    FLOOR,
    SUM,
    Cell,
    Compound,
    End,
    Expression,
    Named,
    OfGroup,
    Operation,
    Row,
    Value,
    is_moment,
    is_text,
    unnamed,
    varies,
)
from .tables import Positions, Tables, number_at

_OF_TEXT = {"=": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal"}
_MOST_FACTORS = 8


class NotRationalError(Exception):
    """An expression has an operation that columns of fractions do not."""


class Vectors:
    """Evaluates expressions for some rows of a result."""

    def __init__(self, tables: Tables, rows: Positions) -> None:
        self.tables, self.rows = tables, rows
        self._positions: dict[Row, Positions] = {}
        self._first: dict[Value, Any] = {}

    def keep(self, chosen: Positions) -> None:
        """Goes on with only some of the rows."""
        self.rows, self._first = self.rows.take(chosen), {}
        self._positions = {}

    def positions(self, row: Row) -> Positions:
        """Returns where a row lies in its table, for each of the batch."""
        if row.at is not None:
            return np.full(len(self.rows), row.at)
        if not row.columns:
            return self.rows
        if row not in self._positions:
            index = self.tables.index(row.columns)
            starts = index.starts.take(self.groups(row.columns, row.keys))
            self._positions[row] = index.order.take(starts + row.nth, mode="clip")
        return self._positions[row]

    def groups(self, columns: tuple[Column, ...], keys: tuple[Value, ...]) -> Positions:
        """Returns each row's group in the index on these columns. A key is a constant or a cell."""
        cells, codes = self.tables.cells, []
        count = len(self.rows) if any(map(varies, keys)) else 1
        for column, key in zip(columns, keys, strict=True):
            if isinstance(key, Cell) and key.varies:
                all_codes = cells(column).codes_of(cells(key.column))
                codes.append(all_codes.take(self.positions(key.row)))
            else:
                codes.append(np.full(count, cells(column).code_of(self.scalar(key))))
        return self.tables.index(columns).groups(codes)

    def scalar(self, value: Value, turn: int = 0) -> Any:
        """Returns its value in one row of the batch. A moment may be its days."""
        if not isinstance(value, Expression):
            return value
        if turn and value.varies:
            return self._scalar(value, turn)
        if value not in self._first:
            self._first[value] = self._scalar(value, 0)
        return self._first[value]

    def position(self, row: Row, turn: int = 0) -> int:
        return int(self.positions(row)[turn]) if row.at is None else row.at

    def _scalar(self, value: Expression, turn: int) -> Any:
        if isinstance(value, Cell):
            return self.tables.cells(value.column).at(self.position(value.row, turn))
        if isinstance(value, Named):
            return self.scalar(value.value, turn)
        if isinstance(value, End):
            cells = self.tables.cells(value.column)
            own = cells.range_of_rows[self.position(value.row, turn)]
            return number_at(cells.range_ends[value.side], own)
        if isinstance(value, OfGroup):
            return number_at(value.numbers, self.groups(value.columns, (value.group,))[turn])
        assert isinstance(value, Operation | Compound)
        operands = [self.scalar(operand, turn) for operand in value.operands]
        if isinstance(value, Compound):
            return (value.name, *operands)
        operands: list[Any] = list(map(quantity_of, operands))
        if value.sign == SUM:
            return functools.reduce(functools.partial(compute, "+"), operands, 0)
        if value.sign == FLOOR:
            near = round(rounded(own) if isinstance(own := operands[0], Formula) else own)
            return near - bool(test(near, ">", operands[0]))
        return compute(value.sign, *operands)

    def numbers(self, value: Value) -> Fractions:
        """Raises NotRationalError."""
        value = unnamed(value)
        if not varies(value):
            number = quantity_of(self.scalar(value))
            if not isinstance(number, int | Fraction):
                raise NotRationalError
            return Fractions.repeating(number, 1)
        if isinstance(value, Cell):
            return self.tables.cells(value.column).numbers.take(self.positions(value.row))
        if isinstance(value, End):
            cells = self.tables.cells(value.column)
            return cells.range_ends[value.side].take(cells.range_of_rows[self.positions(value.row)])
        if isinstance(value, OfGroup):
            return value.numbers.take(self.groups(value.columns, (value.group,)))
        assert isinstance(value, Operation)
        return _calculated(value.sign, list(map(self.numbers, value.operands)), value.operands[-1])

    def texts(self, cell: Cell) -> pa.Array:
        return cell.column.values.take(self.positions(cell.row))

    def enclosed(self, value: Value, unknowns: Mapping[Value, Intervals] = {}) -> Intervals:
        """Returns floats around its values, given those around each unknown in it."""
        value = unnamed(value)
        if isinstance(value, Operation):
            operands = [self.enclosed(operand, unknowns) for operand in value.operands]
            if value.sign == FLOOR:
                return operands[0]._replace(low=operands[0].low - 1)
            if value.sign == SUM:
                return functools.reduce(functools.partial(intervals.apply, "+"), operands)
            return intervals.apply(value.sign, *operands)
        if value in unknowns:
            found = unknowns[value]
        elif isinstance(value, Formula):
            found = enclosure(value)
        else:
            top, bottom, _ = self.numbers(value)
            found = intervals.apply(EXACT_QUOTIENT, _around(top), _around(bottom))
        sides: Any = (np.broadcast_to(side, len(self.rows)) for side in found)
        return Intervals(*sides)

    def compared(self, left: Value, relation: str, right: Value) -> Mask:
        """Compares two firm values in each row."""
        if relation in (">", ">="):
            left, relation, right = right, MIRRORED[relation], left
        sides = unnamed(left), unnamed(right)
        if not any(map(is_text, sides)):
            return self._compared_numbers(left, relation, right)
        if all(
            isinstance(side, str) or (isinstance(side, Cell) and side.is_text) for side in sides
        ):
            texts = [self.texts(side) if isinstance(side, Cell) else side for side in sides]
            return pc.call_function(_OF_TEXT[relation], texts).to_numpy(zero_copy_only=False)
        # Values of two sorts, such as a number and `missing`, compare alike in all rows.
        may_differ = any(isinstance(side, Compound) or is_moment(side) for side in sides)
        count = len(self.rows) if may_differ else 1
        return np.array([self.holds_in(turn, left, relation, right) for turn in range(count)])

    def holds_in(self, turn: int, left: Value, relation: str, right: Value) -> bool:
        return bool(test(self.scalar(left, turn), relation, self.scalar(right, turn)))

    def _compared_numbers(self, left: Value, relation: str, right: Value) -> Mask:
        try:
            first, second = self.numbers(left), self.numbers(right)
        except NotRationalError:
            surely, maybe, _ = intervals.apply(relation, self.enclosed(left), self.enclosed(right))
            found = surely > 0
            for turn in np.flatnonzero(surely != maybe).tolist():
                found[turn] = self.holds_in(turn, left, relation, right)
            return found
        sides = (
            arithmetic.times(first.top, second.bottom),
            arithmetic.times(second.top, first.bottom),
        )
        return np.asarray(COMPARISONS[relation](*sides), np.bool_)


def _around(numbers: Any) -> Intervals:
    floats = np.atleast_1d(np.asarray(numbers, np.float64))
    return Intervals.around(floats, np.abs(floats) < intervals.EXACT_FLOATS)


def _minus(numbers: Fractions) -> Fractions:
    return arithmetic.multiplied(numbers, Fractions.repeating(-1, 1))


def _calculated(sign: str, operands: list[Fractions], written: Value) -> Fractions:
    """`written` is the last operand, which for a power or a rounding must be a constant."""
    first, last = operands[0], operands[-1]
    match sign:
        case "+" | "sum":
            return functools.reduce(arithmetic.added, operands)
        case "-":
            return arithmetic.added(first, _minus(last)) if operands[1:] else _minus(first)
        case "*":
            return arithmetic.multiplied(first, last)
        case "|":
            return arithmetic.absolute(first)
        case "@min" | "@max":
            return arithmetic.extreme(first, last, sign == "@min")
        case "floor":
            return Fractions(np.floor_divide(*arithmetic.with_room(0, first.top, first.bottom)))
        case "/." if len(last.top) == 1 and isinstance(last.bottom, int):
            return arithmetic.multiplied(first, Fractions.of([1 / Fraction(number_at(last, 0))]))
        case "/.":
            return arithmetic.divided(first, last)
        case "/":
            return arithmetic.truncated(_calculated(EXACT_QUOTIENT, operands, written))
        case "\\":
            whole = arithmetic.multiplied(_calculated("/", operands, written), last)
            return arithmetic.added(first, _minus(whole))
    if isinstance(written, int) and 0 <= written <= _MOST_FACTORS:
        if sign == "@round":
            scaled = arithmetic.times(first.top, unit := int(math.pow(10, written)))
            return Fractions(arithmetic.nearest(scaled, first.bottom), unit)
        if sign in ("**", EXACT_POWER) and written:
            return functools.reduce(arithmetic.multiplied, [first] * written)
    raise NotRationalError

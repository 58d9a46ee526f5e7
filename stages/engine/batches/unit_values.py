"""Works out the arguments of a policy's atoms for some units, a column at a time."""

import functools
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..core.numbers import MICROSECONDS_A_DAY, Kind
from ..core.table_facts import Mask
from ..rows.bits import either, nulls_of
from ..rows.cells import Held
from ..rows.circuit import (
    ONE,
    Amount,
    Call,
    Cell,
    Gate,
    Indicator,
    LookedUp,
    Polynomial,
    Quantity,
    Text,
    quantities_in,
)
from ..rows.policy import Policy
from . import arithmetic
from .arithmetic import Fractions
from .blocks import Strings, values_of_cells

Chosen = NDArray[np.int64]
# The days of the years 1 to 9999, counted from 1970-01-01.
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896


class Found(NamedTuple):
    """One value for each of the chosen units. It means nothing where either mask is set."""

    values: Fractions | Strings
    is_open: Mask | None = None
    """Where it surely rests on a blank that is a range, and so is published as null."""
    is_unfit: Mask | None = None
    """Where only the general engine can say what it is."""


class UnitValues:
    """Evaluates values for the units of one bucket, once those have been decided."""

    def __init__(
        self,
        policy: Policy,
        ranged: Collection[tuple[str, str]],
        outcomes: Callable[[Gate], tuple[Mask, Mask]],
        held: Callable[[Quantity], Held],
    ) -> None:
        """`ranged` has the columns whose blanks are ranges, by table and name.

        `outcomes` says for each unit whether a gate may hold, and whether it may fail.
        """
        self._policy, self._ranged = policy, ranged
        self._outcomes, self._held = functools.cache(outcomes), functools.cache(held)

    def of(self, value: Amount | Text, chosen: Chosen) -> Found:
        """`chosen` are positions among the units."""
        known: dict[Quantity, Found] = {}
        if isinstance(value, Text):
            return self._quantity(value.quantity, chosen, known)
        found = self._amount(value, chosen, known)
        numbers = _numbers(found)._replace(is_moment=value.is_moment)
        is_odd = _are_no_moments(numbers) if value.is_moment else None
        is_unfit = either(found.is_unfit, is_odd)
        # A value that surely rests on a range is null, whatever else may go into it.
        if is_unfit is not None and found.is_open is not None:
            is_unfit = is_unfit & ~found.is_open
        return Found(numbers, found.is_open, is_unfit)

    def is_one_cell(self, amount: Amount) -> bool:
        """Says whether it is just what a table or a lookup holds."""
        match amount:
            case Amount((((quantity,), 1),), bottom) if bottom == ONE:
                return isinstance(self._policy.circuit.nodes[quantity], Cell | LookedUp)
        return False

    def _amount(self, amount: Amount, chosen: Chosen, known: dict[Quantity, Found]) -> Found:
        top = self._polynomial(amount.top, chosen, known)
        if amount.bottom == ONE:
            return top
        return _joined(arithmetic.divided, top, self._polynomial(amount.bottom, chosen, known))

    def _polynomial(self, terms: Polynomial, chosen: Chosen, known: dict[Quantity, Found]) -> Found:
        nodes, products = self._policy.circuit.nodes, []
        for quantities, factor in terms:
            factors = [self._quantity(quantity, chosen, known) for quantity in quantities]
            if factor != 1 or not factors:
                factors.append(Found(Fractions.repeating(factor, len(chosen))))
            product = functools.reduce(functools.partial(_joined, arithmetic.multiplied), factors)
            # A product does not read its cells in a unit where one of its gates surely fails.
            for node in (nodes[quantity] for quantity in quantities):
                if isinstance(node, Indicator):
                    may_hold, may_fail = (side[chosen] for side in self._outcomes(node.gate))
                    product = _only(product, ~may_fail & may_hold, may_hold)
            products.append(product)
        if not products:
            return Found(Fractions.repeating(0, len(chosen)))
        return functools.reduce(functools.partial(_joined, arithmetic.added), products)

    def _quantity(self, quantity: Quantity, chosen: Chosen, known: dict[Quantity, Found]) -> Found:
        if quantity not in known:
            match self._policy.circuit.nodes[quantity]:
                case Cell(table, _, name, is_filled):
                    column = self._policy.columns[table, name]
                    found = self._read(quantity, chosen, column.kind, column.bare)
                    if (table, name) in self._ranged and not is_filled:
                        found = self._as_ranged(quantity, found, chosen)
                    known[quantity] = found
                case LookedUp(match, position):
                    lookup: Any = self._policy.lookups[self._policy.circuit.nodes[match][0]]  # pyright: ignore[reportArgumentType]
                    terms = lookup.columns[position]
                    known[quantity] = self._read(quantity, chosen, terms.kind, terms.bare)
                case Indicator(gate):
                    may_hold, may_fail = (side[chosen] for side in self._outcomes(gate))
                    ones = Fractions(may_hold.astype(np.int64))
                    known[quantity] = Found(ones, None, may_hold == may_fail)
                case Call(function, arguments):
                    operands = [self._amount(own, chosen, known) for own in arguments]
                    known[quantity] = _called(function, operands, len(chosen))
                case node:
                    raise AssertionError(f"{node} is no quantity")
        return known[quantity]

    def _read(self, quantity: Quantity, chosen: Chosen, kind: Kind, is_bare: bool) -> Found:
        stored = self._held(quantity).values
        if stored.type == pa.int64() and not stored.null_count and kind == "integer":
            # As most keys are. NumPy takes them several times as fast as Arrow does.
            return Found(Fractions(stored.to_numpy().take(chosen, mode="clip")))
        stored = stored.take(chosen)
        is_null = nulls_of(stored) if stored.null_count else None
        return Found(values_of_cells(stored, kind, is_bare), None, is_null)

    def _as_ranged(self, quantity: Quantity, found: Found, chosen: Chosen) -> Found:
        values, _, is_null = found
        if is_null is None or (idle := self._held(quantity).idle) is None:
            return Found(values, is_null)
        return Found(values, is_null & ~idle[chosen], is_null & idle[chosen])


def quantities_under(policy: Policy, value: Amount | Text) -> Mapping[Quantity, object]:
    """Returns the nodes that go into a value, without looking below a gate."""
    found, fringe = {}, list(quantities_in(value))
    while fringe:
        if (quantity := fringe.pop()) not in found:
            found[quantity] = node = policy.circuit.nodes[quantity]
            fringe += quantities_in(*node.arguments) if isinstance(node, Call) else ()
    return found


def _numbers(found: Found) -> Fractions:
    """Only a column that is all blank is stored as text and computed with."""
    values = found.values
    return values if isinstance(values, Fractions) else Fractions.repeating(0, len(values.array))


def _only(found: Found, is_surely_read: Mask, may_be_read: Mask) -> Found:
    values, is_open, is_unfit = found
    is_open = None if is_open is None else is_open & is_surely_read
    return Found(values, is_open, None if is_unfit is None else is_unfit & may_be_read)


def _joined(operation: Callable[[Fractions, Fractions], Fractions], a: Found, b: Found) -> Found:
    masks = either(a.is_open, b.is_open), either(a.is_unfit, b.is_unfit)
    return Found(operation(_numbers(a), _numbers(b)), *masks)


def _called(function: str, operands: list[Found], count: int) -> Found:
    first = operands[0]
    if function in ("min", "max"):
        extreme = functools.partial(arithmetic.extreme, is_least=function == "min")
        return functools.reduce(functools.partial(_joined, extreme), operands)
    if function in ("abs", "trunc"):
        operation = arithmetic.absolute if function == "abs" else arithmetic.truncated
        return first._replace(values=operation(_numbers(first)))
    # The result may be irrational.
    return first._replace(is_unfit=np.ones(count, np.bool_))


def _are_no_moments(days: Fractions) -> Mask | None:
    """Says which lie between two microseconds, or outside the calendar."""
    top, bottom = arithmetic.with_room(0, days.top, days.bottom)
    whole = top // bottom
    is_odd = (whole < _FIRST_DAY) | (whole > _LAST_DAY)
    if not isinstance(bottom, int) or MICROSECONDS_A_DAY % bottom:
        is_odd |= arithmetic.times(top, MICROSECONDS_A_DAY) % bottom != 0
    return is_odd if is_odd.any() else None

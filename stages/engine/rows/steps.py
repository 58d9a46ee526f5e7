"""Writes one layer of a circuit as straight-line code for the kernels.

Fractions are cleared, so that whole cells give whole results, and a tie is seen to be one.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import NamedTuple

from ....kernels.rows.program import Operation, RowProgram, Step
from ..core.numbers import Number
from .axes import enclosure
from .circuit import (
    ONE,
    All,
    Among,
    Amount,
    Call,
    Cell,
    Gate,
    Indicator,
    LookedUp,
    Not,
    Polynomial,
    Quantity,
    SameText,
    Sign,
    Some,
    Truth,
)
from .inputs import Input, Inputs

_CALLS = {
    **{"min": Operation.MIN, "max": Operation.MAX, "abs": Operation.ABS},
    **{"sqrt": Operation.SQRT, "ln": Operation.LN, "exp": Operation.EXP},
}
# Factors are not made whole if one would then pass this, since products could overflow.
_GREATEST_FACTOR = 10**60
_Terms = Sequence[tuple[tuple[Quantity, ...], Number]]


class _Scaled(NamedTuple):
    """A number that is the value of a step times a positive unit."""

    step: int
    unit: Fraction = Fraction(1)


def write_program(
    inputs: Inputs, outputs: Sequence[Gate], watches: Sequence[Gate]
) -> tuple[RowProgram, list[Input]]:
    """Returns the program for these gates, and what each of its variables is."""
    writer = _Writer(inputs)
    for node in inputs.policy.circuit.below([*outputs, *watches], through_beliefs=False):
        writer.write(node)
    exact, watched = (tuple(writer.gates[gate] for gate in own) for own in (outputs, watches))
    variables = tuple(map(inputs.variable, writer.variables))
    # Two cuts may be one step, but every unit that is blank there is set aside.
    program = RowProgram(variables, tuple(writer.steps), exact, watched, is_faithful=True)
    return program, list(writer.variables)


class _Writer:
    """Takes nodes in order. Equal steps are one."""

    def __init__(self, inputs: Inputs) -> None:
        self._inputs, self._nodes = inputs, inputs.policy.circuit.nodes
        self.steps: list[Step] = []
        self._positions: dict[tuple[Step, Number], int] = {}
        self.variables: dict[Input, int] = {}
        self.gates: dict[Gate, int] = {}
        self._quantities: dict[Quantity, _Scaled] = {}

    def write(self, at: int) -> None:
        match node := self._nodes[at]:
            case Cell() | LookedUp():
                pass  # Whether it is read as a number is for the nodes above it to say.
            case Indicator(gate):
                self._quantities[at] = _Scaled(self._step(Operation.INDICATOR, self.gates[gate]))
            case Call():
                self._quantities[at] = self._call(node)
            case _:
                self.gates[at] = self._gate(at)

    def _add(self, step: Step, constant: Number = 0) -> int:
        # Constants that differ can lie between the same doubles, and must not pass for one.
        position = self._positions.setdefault((step, constant), len(self.steps))
        if position == len(self.steps):
            self.steps.append(step)
        return position

    def _step(self, operation: Operation, first: int = 0, second: int = 0) -> int:
        return self._add(Step(operation, first, second))

    def _variable(self, wanted: Input) -> int:
        return self.variables.setdefault(wanted, len(self.variables))

    def _at_least(self, wanted: Input, least: float) -> int:
        return self._add(Step(Operation.AT_LEAST, self._variable(wanted), low=float(least)))

    def _folded(self, operation: Operation, steps: Iterable[int]) -> int:
        return functools.reduce(functools.partial(self._step, operation), steps)

    def _truth(self, holds: bool) -> int:
        false = self._step(Operation.FALSE)
        return self._step(Operation.NOT, false) if holds else false

    def _gate(self, at: Gate) -> int:
        match node := self._nodes[at]:
            case Truth(holds):
                return self._truth(holds)
            case Not(gate):
                return self._step(Operation.NOT, self.gates[gate])
            case All(gates):
                return self._folded(Operation.AND, [self.gates[gate] for gate in gates])
            case Some(gates):
                return self._folded(Operation.OR, [self.gates[gate] for gate in gates])
            case Sign():
                return self._sign(node)
            case Among(quantity, texts):
                return self._among(quantity, texts)
        ways = [self._at_least(Input(at, "flag"), 1)]
        if isinstance(node, SameText):
            for text in self._inputs.compared(node) or ():
                ways.append(self._step(Operation.AND, *(self._among(q, {text}) for q in node)))
        return self._folded(Operation.OR, ways)

    def _among(self, quantity: Quantity, texts: frozenset[str] | set[str]) -> int:
        wanted, runs = Input(quantity, "text"), []
        for first, after in self._inputs.texts(quantity).runs(texts):
            ends = [] if first is None else [self._at_least(wanted, first)]
            if after is not None:
                ends.append(self._step(Operation.NOT, self._at_least(wanted, after)))
            runs.append(self._folded(Operation.AND, ends or [self._truth(True)]))
        return self._folded(Operation.OR, runs or [self._truth(False)])

    def _sign(self, test: Sign) -> int:
        if found := self._inputs.threshold(test):
            least = self._inputs.numbers(found[0]).least_above(found[1])
            return self._at_least(Input(found[0], "number"), least)
        operation = Operation.POSITIVE if test.is_strict else Operation.NOT_NEGATIVE
        return self._step(operation, self._polynomial(test.polynomial).step)

    def _constant(self, number: Number) -> int:
        return self._add(Step(Operation.CONSTANT, 0, 0, *enclosure(number)), number)

    def _times(self, step: int, factor: Number) -> int:
        return step if factor == 1 else self._step(Operation.MULTIPLY, step, self._constant(factor))

    def _quantity(self, quantity: Quantity) -> _Scaled:
        if quantity not in self._quantities:
            step = self._step(Operation.VALUE, self._variable(Input(quantity, "number")))
            scale = self._inputs.numbers(quantity).axis.scale
            self._quantities[quantity] = _Scaled(step, Fraction(1, scale))
        return self._quantities[quantity]

    def _polynomial(self, polynomial: Polynomial) -> _Scaled:
        if not polynomial:
            return _Scaled(self._constant(0))
        factors = [
            math.prod(
                (self._quantity(quantity).unit for quantity in product), start=Fraction(factor)
            )
            for product, factor in polynomial
        ]
        unit = _common_unit(factors)
        terms = [(term[0], factor / unit) for term, factor in zip(polynomial, factors, strict=True)]
        return _Scaled(self._sum(terms), unit)

    def _sum(self, terms: _Terms) -> int:
        """Takes shared factors out, since an interval is tighter the less often a blank is read."""
        total: int | None = None
        while terms:
            counts = Counter(quantity for product, _ in terms for quantity in set(product))
            shared, count = max(counts.items(), key=lambda pair: pair[::-1], default=(0, 0))
            if count < 2:
                break
            inner = [(_without(product, shared), n) for product, n in terms if shared in product]
            terms = [term for term in terms if shared not in term[0]]
            part = self._step(Operation.MULTIPLY, self._quantity(shared).step, self._sum(inner))
            total = part if total is None else self._step(Operation.ADD, total, part)
        for product, factor in terms:
            part = (
                self._times(self._product(product), factor) if product else self._constant(factor)
            )
            total = part if total is None else self._step(Operation.ADD, total, part)
        assert total is not None
        return total

    def _product(self, product: Sequence[Quantity]) -> int:
        factors = []
        for quantity, power in Counter(product).items():
            step = self._quantity(quantity).step
            # A square is never negative, which the product of two intervals does not know.
            sizes = [self._step(Operation.ABS, step)] * (power - power % 2) if power > 1 else []
            factors += [*sizes, *[step] * (power % 2)]
        return self._folded(Operation.MULTIPLY, factors)

    def _ratio(self, operation: Operation, amount: Amount) -> int:
        """Divides the two sides of an amount, in the table's own units."""
        top, bottom = self._polynomial(amount.top), self._polynomial(amount.bottom)
        unit = top.unit / bottom.unit
        dividend = self._times(top.step, unit.numerator)
        if amount.bottom != ONE:
            return self._step(operation, dividend, self._times(bottom.step, unit.denominator))
        if unit.denominator == 1 and operation == Operation.DIVIDE:
            return dividend
        return self._step(operation, dividend, self._constant(unit.denominator))

    def _call(self, call: Call) -> _Scaled:
        if call.function == "trunc":
            return _Scaled(self._ratio(Operation.QUOTIENT, call.arguments[0]))
        operation = _CALLS[call.function]
        if call.function in ("sqrt", "ln", "exp"):
            return _Scaled(self._step(operation, self._ratio(Operation.DIVIDE, call.arguments[0])))
        arguments = [
            self._polynomial(amount.top)
            if amount.bottom == ONE
            else _Scaled(self._ratio(Operation.DIVIDE, amount))
            for amount in call.arguments
        ]
        if call.function == "abs":
            return _Scaled(self._step(operation, arguments[0].step), arguments[0].unit)
        unit = _common_unit([argument.unit for argument in arguments])
        steps = [self._times(argument.step, argument.unit / unit) for argument in arguments]
        return _Scaled(self._folded(operation, steps), unit)


def _common_unit(numbers: Sequence[Fraction]) -> Fraction:
    """Returns the greatest number of which each is a whole multiple, unless that is tiny."""
    numerators, denominators = zip(*map(Fraction.as_integer_ratio, numbers), strict=True)
    unit, greatest = (
        Fraction(math.gcd(*numerators), math.lcm(*denominators)),
        max(map(abs, numbers)),
    )
    return unit if greatest / unit <= _GREATEST_FACTOR else greatest


def _without(product: tuple[Quantity, ...], quantity: Quantity) -> tuple[Quantity, ...]:
    at = product.index(quantity)
    return product[:at] + product[at + 1 :]

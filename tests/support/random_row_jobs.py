"""Draws small row jobs that use every operation, and every form in which cells can come."""

import math
import random

import numpy as np

from kenflow.kernels.rows.program import Cells, RowJob, RowProgram, Variable

from .row_policies import Steps
from .row_reference import bits

FAMILIES = ("tests", "counts", "whole", "real")
"""In the first two, every blank is listed and no number is rounded: no row may be set aside."""
_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "i8", "f8")


def random_job(seed, rows=70):
    """Returns a job of the family that the seed's remainder picks."""
    draw, family = random.Random(seed), FAMILIES[seed % len(FAMILIES)]
    variables = [_variable(draw, family) for _ in range(draw.randint(1, 5))]
    steps, gates = _steps(draw, family, variables)
    outputs = (gates[-1], *draw.choices(gates, k=draw.randint(0, 2)))
    watches = tuple(draw.choices(gates, k=draw.randint(0, 2)))
    program = RowProgram(tuple(variables), tuple(steps), outputs, watches, draw.random() < 0.7)
    return RowJob(program, [_cells(draw, family, variable, rows) for variable in variables], rows)


def _variable(draw, family):
    if family == "real" and draw.random() < 0.7:
        points = sorted(draw.sample([-7.5, -1, 0, 0.1, 1, 2.25, 4, 1e6], draw.randint(0, 3)))
        low, high = draw.choice([-math.inf, -2, 0, 0.1]), draw.choice([3, 5.5, math.inf])
        return Variable(low, high, tuple(points), False)
    low = draw.choice([0, 0, 0, -2, 1])
    values = range(low, low + draw.choice([2, 2, 3, 5]))
    points = values if draw.random() < 0.7 else sorted(draw.sample(values, 2))
    return Variable(values[0], values[-1], tuple(points), True)


def _steps(draw, family, variables):
    steps, numbers = Steps(), []

    def test():
        number = draw.randrange(len(variables))
        cut = draw.choice(variables[number].points or [1]) + draw.choice([0, 0, 0, 0.5, 1])
        return steps.test(number, cut, draw.random() < 0.5)

    def recent(made):
        return made.pop() if len(made) > 3 and draw.random() < 0.5 else draw.choice(made[-6:])

    def operand():
        if numbers and draw.random() < 0.4:
            return recent(numbers)
        if draw.random() < 0.3:
            return steps.constant(draw.choice([-3, -1, 0, 1, 2]))
        if family == "real" and draw.random() < 0.2:
            return steps("CONSTANT", low=math.nextafter(0.3, 0), high=math.nextafter(0.3, 1))
        if draw.random() < (0.7 if family == "counts" else 0.2):
            return steps("INDICATOR", draw.choice(gates))
        return steps("VALUE", draw.randrange(len(variables)))

    def comparison():
        names = ["ADD", "ADD", "MULTIPLY", "MIN", "MAX", "ABS"]
        names += {"whole": ["QUOTIENT"], "real": ["DIVIDE", "SQRT", "LN", "EXP"]}.get(family, [])
        for name in draw.choices(names, k=draw.randint(1, 3)):
            count = 1 if name in ("ABS", "SQRT", "LN", "EXP") else 2
            numbers.append(steps(name, *(operand() for _ in range(count))))
        shifted = steps("ADD", numbers[-1], steps.constant(draw.randint(-2, 1)))
        return steps(draw.choice(["POSITIVE", "NOT_NEGATIVE"]), shifted)

    gates = [test(), test(), test()] + [steps("FALSE")] * (draw.random() < 0.1)
    for _ in range(draw.randint(3, 24)):
        new = comparison() if family != "tests" and draw.random() < 0.15 else test()
        other = new if draw.random() < 0.6 else draw.choice(gates)
        gate = steps(draw.choice(["AND", "OR"]), recent(gates), other)
        gates += [new, steps("NOT", gate) if draw.random() < 0.3 else gate]
    return steps, gates


def _cells(draw, family, variable, rows):
    values = [*range(-2, 6)] if draw.random() < 0.3 else variable.points or [1]
    values = np.array(draw.choices(values, k=rows), float)
    blank = np.array([draw.random() for _ in range(rows)]) < draw.choice([0, 0.2, 0.5, 0.9])
    filled = bits(~blank) if blank.any() else None
    ends = _own_ends(draw, family, variable, rows)
    if (values % 1).any() or values.max() > 99:
        return Cells(np.where(blank, math.nan, values), filled, None, *ends)
    codes = None
    if draw.random() < 0.3:
        codes, values = np.unique(values.astype(np.int32), return_inverse=True)
    if set(values.tolist()) <= {0, 1} and draw.random() < 0.7:
        return Cells(bits(values), filled, codes, *ends)
    types = [name for name in _TYPES if name[0] != "u" or values.min() >= 0]
    dtype = draw.choice(types if codes is None else types[:-1])
    rubbish = np.array(draw.choices([-128, 127, 100], k=rows)).astype(dtype)
    return Cells(np.where(blank, rubbish, values.astype(dtype)), filled, codes, *ends)


def _own_ends(draw, family, variable, rows):
    if draw.random() < 0.75 or family == "counts":
        return None, None
    inside = [end for end in range(-2, 6) if variable.low <= end <= variable.high]
    pairs = np.array([sorted(draw.choices(inside, k=2)) for _ in range(rows)], float)
    pairs[::3, 0], pairs[::4, 1] = -math.inf, math.inf
    low, high = np.ascontiguousarray(pairs.T)
    return draw.choice([(low, high), (low, None), (None, high)])

"""Synthetic row jobs of the shapes that matter for speed, and a way to write small programs."""

import functools
import math

import numpy as np

from kenflow.kernels.rows.program import Cells, Operation, RowJob, RowProgram, Step, Variable

from .row_reference import bits

YES_OR_NO = Variable(0, 1, (0, 1), True)


class Steps(list):
    """Writes steps, and gives equal ones one number."""

    def __init__(self):
        self._numbers = {}

    def __call__(self, name, *operands, **ends):
        step = Step(Operation[name], *operands, **ends)
        if self._numbers.setdefault(step, len(self)) == len(self):
            self.append(step)
        return self._numbers[step]

    def test(self, variable, cut=1, holds=True):
        gate = self("AT_LEAST", variable, low=cut)
        return gate if holds else self("NOT", gate)

    def constant(self, number):
        return self("CONSTANT", low=number, high=number)

    def fold(self, name, operands):
        return functools.reduce(functools.partial(self, name), operands)


def yes_or_no_cells(random, items, rows, blank_share):
    flags = random.random((items, 2, rows))
    return [Cells(bits(values < 0.5), bits(filled >= blank_share)) for values, filled in flags]


def questionnaire(rows, items=24, blank_share=0.5):
    """Sixty rules of three yes/no items each raise six flags, which one formula joins."""
    random, steps = np.random.default_rng(0), Steps()

    def rule():
        chosen = random.choice(items, 3, replace=False).tolist()
        return steps.fold("AND", [steps.test(item, 1, random.integers(2)) for item in chosen])

    flags = [steps.fold("OR", [rule() for _ in range(10)]) for _ in range(6)]
    halves = [*flags[:2], steps("NOT", flags[2])], flags[3:]
    output = steps.fold("OR", [steps.fold("AND", half) for half in halves])
    program = RowProgram((YES_OR_NO,) * items, tuple(steps), (output,))
    return RowJob(program, yes_or_no_cells(random, items, rows, blank_share), rows)


def threshold_rules(rows, columns=10, rules=400, blank_share=0.1):
    """Each rule holds above a high threshold of one column, and below a low one of another."""
    random, steps = np.random.default_rng(0), Steps()
    bodies = []
    for _ in range(rules):
        high, low = random.choice(columns, 2, replace=False).tolist()
        above, below = random.integers([900, 1], [1000, 100]).tolist()
        bodies.append(steps("AND", steps.test(high, above), steps.test(low, below, False)))
    output = steps.fold("OR", bodies)
    tests = [step for step in steps if step.operation == Operation.AT_LEAST]
    variables = [
        Variable(0, 999, (0, *sorted(test.low for test in tests if test.first == column)), True)
        for column in range(columns)
    ]
    cells = [
        Cells(random.integers(1000, size=rows), bits(random.random(rows) >= blank_share))
        for _ in variables
    ]
    return RowJob(RowProgram(tuple(variables), tuple(steps), (output,)), cells, rows)


def loans(rows, blank_share=0.1):
    """Debt and payments are under 0.4 of income, and the root of the savings is at least 30."""
    random, steps = np.random.default_rng(0), Steps()
    income, debt, amount, months, savings = (steps("VALUE", number) for number in range(5))
    owed = steps("ADD", debt, steps("DIVIDE", amount, months))
    tenths = steps("MULTIPLY", income, steps.constant(4))
    left = steps("ADD", tenths, steps("MULTIPLY", owed, steps.constant(-10)))
    reserve = steps("ADD", steps("SQRT", savings), steps.constant(-30))
    output = steps("AND", steps("POSITIVE", left), steps("NOT_NEGATIVE", reserve))
    variables = (Variable(1, math.inf, (1, 100, 10**4, 10**9), False),) * 5
    cells = [
        Cells(random.uniform(1, most, rows).round(2), bits(random.random(rows) >= blank_share))
        for most in (9000, 2000, 50000, 60, 5000)
    ]
    return RowJob(RowProgram(variables, tuple(steps), (output,)), cells, rows)

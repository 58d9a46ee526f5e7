"""The host's intervals hold the exact ones, and are the narrowest in doubles that do.

An interval shows only through signs. So each end is held against a double by subtracting that.
"""

import itertools
import math
import sys
from fractions import Fraction

import numpy as np
import pytest

from kenflow.kernels.rows.program import Cells, RowJob, RowProgram, Variable
from support.cuda_rows import decide
from support.row_policies import Steps
from support.row_reference import ANY, unpacked, values_of

LARGEST = sys.float_info.max
INTERVALS = [
    *((end, end) for end in (0, 1, -3, 0.1, 9, 2**53 - 1, 1e200, -1e-200)),
    *((0, 2), (-0.7, 0), (-7, 0.3), (2, math.inf), (-math.inf, -0.1), (0, math.inf), ANY),
]


def rounded(number, towards):
    """Returns the nearest finite double on one side of a number, or on it."""
    near = float(min(max(number, -LARGEST), LARGEST))
    is_beyond = number in ANY or (near >= number if towards > 0 else near <= number)
    return near if is_beyond else min(max(math.nextafter(near, towards), -LARGEST), LARGEST)


def assert_ends(steps, numbers, cells=(), slack=0):
    """Each of the steps `numbers` must reach its exact ends, and pass them by `slack` at most."""
    variables = (Variable(*ANY, (), False),) * len(cells)
    box = [(own.values.item(),) * 2 for own in cells]
    exact = values_of(RowProgram(variables, tuple(steps), ()), box)
    claims = []

    def claim(number, name, bound, side, expected):
        gate = steps(name, steps("ADD", number, steps.constant(-bound)))
        claims.append((gate, side, expected, (number, exact[number], bound)))

    for number in numbers:
        low, high = exact[number]
        claim(number, "POSITIVE", rounded(low, -math.inf), 1, True)
        claim(number, "NOT_NEGATIVE", rounded(high, math.inf), 0, True)
        if low >= -LARGEST:
            low = min(low, Fraction(LARGEST))
            least = low - abs(low) * slack - (Fraction(1, 10**300) if slack else 0)
            claim(number, "NOT_NEGATIVE", rounded(least, -math.inf), 1, False)
        if high <= LARGEST:
            most = high + abs(high) * slack + (Fraction(1, 10**300) if slack else 0)
            claim(number, "POSITIVE", rounded(most, math.inf), 0, False)
    program = RowProgram(variables, tuple(steps), (), tuple(gate for gate, *_ in claims))
    decided, _ = decide(RowJob(program, cells, 1), "cpu")
    found = [unpacked(words, 1)[:, 0] for words in decided[:2]]
    wrong = [own for at, (_, side, bit, own) in enumerate(claims) if found[side][at] != bit]
    assert wrong == []


def constants(steps):
    return [steps("CONSTANT", low=low, high=high) for low, high in INTERVALS]


@pytest.mark.parametrize("name", ["ADD", "MULTIPLY", "DIVIDE", "MIN", "MAX"])
def test_operations_on_two_numbers(name, instruction_set):
    steps = Steps()
    operands = constants(steps)
    # A sum or a product with a constant has code of its own.
    computed = [steps("MAX", operand, operand) for operand in operands]
    seconds = computed + operands * (name in ("ADD", "MULTIPLY"))
    assert_ends(steps, [steps(name, *pair) for pair in itertools.product(computed, seconds)])


def test_quotients_of_whole_numbers(instruction_set):
    steps = Steps()
    wholes = [(0, 0), (7, 7), (-7, -7), (2, 2), (-9, 4), (2, 5), (3, math.inf), (2**50 + 1,) * 2]
    operands = [steps("CONSTANT", low=low, high=high) for low, high in wholes]
    assert_ends(steps, [steps("QUOTIENT", *pair) for pair in itertools.product(operands, repeat=2)])


@pytest.mark.parametrize(("name", "slack"), [("ABS", 0), ("SQRT", 0), ("LN", 1), ("EXP", 1)])
def test_functions(name, slack, instruction_set):
    steps = Steps()
    numbers = [steps(name, operand) for operand in constants(steps)]
    assert_ends(steps, numbers, slack=Fraction(slack, 2**48))


def test_the_logarithm_of_one_and_the_exponential_of_zero_are_exact(instruction_set):
    steps = Steps()
    assert_ends(steps, [steps("LN", steps.constant(1)), steps("EXP", steps.constant(0))])


def test_a_cell_is_widened_unless_it_is_surely_whole(instruction_set):
    exact = [0, -7, 2**52 + 1, 1 - 2**53, 0.0, 3.0, -(2.0**53) + 1, 0.1, -2.5, 2.0**51 + 0.5, 1e300]
    large = [2**53 + 1, -(2**53) - 1, 2**63 - 1, -(2**63), 5e-324]
    for values, slack in (exact, 0), (large, Fraction(1, 2**50)):
        steps = Steps()
        numbers = [steps("VALUE", number) for number in range(len(values))]
        assert_ends(steps, numbers, [Cells(np.array([value])) for value in values], slack)


def test_the_caller_rounds_to_nearest_again():
    steps = Steps()
    assert_ends(steps, [steps.constant(1)])
    assert np.array([1.0]) + np.array([1e-30]) == 1

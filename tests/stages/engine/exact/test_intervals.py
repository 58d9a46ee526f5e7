"""Float intervals hold every exact result, also at zero, at ties and beyond the floats."""

import itertools
import math
import random
from fractions import Fraction

import numpy as np
import pytest

from kenflow.stages.engine.core.formulas import RELATIONS, Formula
from kenflow.stages.engine.core.numbers import simplest
from kenflow.stages.engine.exact import intervals
from kenflow.stages.engine.exact.exact_values import BLANK, SIGNS
from kenflow.stages.engine.exact.intervals import Intervals, outward
from kenflow.stages.engine.language.enclosures import narrowing
from kenflow.stages.engine.language.values import filled
from support.seeds import PROGRAMS

SIZES = [0, 1, 2, 3, 10, 64, 65, 199, 250, 1000, 2**52 + 1, 2**53 - 1, 2**53 + 1, 10**20]
SIZES += [10**308, 10**400, *map(Fraction, ["1/2", "5/2", "1/10", "1/3", "0.25", "0.15", "1e-200"])]
SIZES += [Fraction(1, 10**400), Fraction(5e-324), Fraction(math.nextafter(0.5, 0))]
NUMBERS = sorted({*SIZES, *(-size for size in SIZES)})


def random_operand(rng):
    """Returns two floats, and some numbers between them."""
    if rng.random() < 0.2:
        numbers = [simplest(Fraction(rng.uniform(-9, 9))) for _ in range(rng.randint(1, 2))]
    else:
        start = rng.randrange(len(NUMBERS))
        numbers = NUMBERS[start : start + rng.choice([1, 1, 2, 5, 30])]
    low = -math.inf if rng.random() < 0.1 else outward(min(numbers), -1)
    high = math.inf if rng.random() < 0.1 else outward(max(numbers), 1)
    return low, high, {min(numbers), max(numbers), rng.choice(numbers)}


@pytest.mark.parametrize(("sign", "count"), SIGNS[BLANK + 1 : -1])
def test_every_exact_result_is_inside(sign, count):
    rng = random.Random(sign)
    rows = [[random_operand(rng) for _ in range(count)] for _ in range(PROGRAMS // 16)]
    operands = [
        Intervals(*np.array([row[at][:2] for row in rows]).T, np.zeros(len(rows), bool))
        for at in range(count)
    ]
    found = zip(*(column.tolist() for column in intervals.apply(sign, *operands)), strict=True)
    for row, (low, high, may_fail) in zip(rows, found, strict=True):
        for numbers in itertools.product(*(operand[2] for operand in row)):
            if sign in ("**", "**.", "@exp") and abs(numbers[-1]) > 70:
                continue
            value = filled(Formula(sign, numbers), {})
            if value is None:
                assert may_fail, numbers
            else:
                result = next(narrowing(value)) if isinstance(value, Formula) else (value, value)
                assert low <= result[1], numbers
                assert result[0] <= high, numbers


@pytest.mark.parametrize(("sign", "count"), SIGNS[BLANK + 1 : -1])
def test_nothing_comes_of_an_undefined_value(sign, count):
    undefined = Intervals(*np.full((2, 1), np.nan), np.ones(1, bool))
    zero = Intervals.around(np.zeros(1), True)
    for operands in {1: [[undefined]], 2: [[undefined, zero], [zero, undefined], [undefined] * 2]}[
        count
    ]:
        low, high, may_fail = intervals.apply(sign, *operands)
        assert high[0] == 0 if sign in RELATIONS else np.isnan([low, high]).all() and may_fail[0]

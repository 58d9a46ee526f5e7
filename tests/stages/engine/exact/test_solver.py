"""The exact questions about formulas, against every filling and against answers worked by hand."""

import math
import random
import time
from fractions import Fraction

import pytest

from kenflow.stages.engine.core.numbers import Range
from kenflow.stages.engine.exact.extremes import Rounded
from kenflow.stages.engine.exact.solver import extreme, find_filling, patterns_of, ranges_where
from kenflow.stages.engine.language.enclosures import UnsettledError
from kenflow.stages.engine.language.values import filled
from support import random_formulas as formulas
from support.random_formulas import blank, formula, kidney, number, outcomes_at
from support.seeds import PROGRAMS

X, Y = blank("x"), blank("y")
SIZE, AGE = blank("size", 0), blank("age", 18, 110, "integer")


@pytest.mark.parametrize("signs", [formulas.ALGEBRAIC, formulas.EVERY], ids=["algebraic", "every"])
def test_patterns_are_those_of_every_filling(signs):
    refused, cases = 0, PROGRAMS // 80
    for seed in range(cases):
        rng = random.Random(seed)
        tests = formulas.random_tests(rng, formulas.whole_blanks(rng, 2), signs, 3)
        try:
            expected, found = formulas.enumerated_patterns(tests), patterns_of(tests)
        except UnsettledError:
            refused += 1
            continue
        assert set(found) == expected, seed
        assert all(outcomes_at(tests, found[pattern]) == pattern for pattern in found), seed
    assert refused <= (cases // 20 if signs is formulas.EVERY else 0)


def test_extremes_and_ranges_are_those_of_every_filling():
    for seed in range(PROGRAMS // 160):
        rng = random.Random(seed)
        blanks = formulas.whole_blanks(rng, 2)
        tests = formulas.random_tests(rng, blanks, formulas.ALGEBRAIC, 2)
        quantity = formulas.random_quantity(rng, blanks, formulas.ALGEBRAIC, 2)
        every = list(formulas.every_filling(blanks))
        pattern = outcomes_at(tests, rng.choice(every))
        fitting = [filling for filling in every if outcomes_at(tests, filling) == pattern]
        sides = [
            [t for t, holds in zip(tests, pattern, strict=True) if holds == way] for way in (1, 0)
        ]
        ranges = ranges_where(blanks[0], *sides)
        found = [value for low, high, *_ in ranges for value in range(low, high + 1)]
        assert found == sorted({filling[blanks[0]] for filling in fitting}), seed
        if values := {filled(quantity, filling) for filling in fitting} - {None}:
            ends = [extreme(quantity, *sides, greatest) for greatest in (False, True)]
            assert ends == [min(values), max(values)], seed


def test_two_sides_that_change_places_meet():
    filling = find_filling([formula("=", formula("@exp", X), 2)])
    assert float(filling[X]) == pytest.approx(math.log(2))
    assert find_filling([formula("=", formula("@round", formula("@exp", X), 0), 2.5)]) is None


def test_tests_that_share_blanks_cannot_all_hold():
    tests = [formula("<", 10, formula("+", X, Y)), formula("<", 4, formula("-", X, Y))]
    assert find_filling([*tests, formula("<", X, 6)]) is None
    assert outcomes_at(tests, find_filling(tests, [formula("<", X, 6)])) == (True, True)


def test_a_filling_is_round():
    (value,) = find_filling([formula("<", 1234.5, SIZE), formula("<", SIZE, 1399)]).values()
    assert value == 1300


def test_a_strict_end_is_left_out():
    assert find_filling([formula("<=", 1, blank("x", 0, 1, is_high_strict=True))]) is None


def test_an_irrational_point_counts():
    filling = find_filling([formula("=", formula("*", SIZE, SIZE), 2)])
    assert float(filling[SIZE]) == pytest.approx(2**0.5)
    root = formula("@sqrt", 2)
    assert patterns_of([formula("=", formula("*", root, root), 2)]) == {(True,): {}}


@pytest.mark.parametrize(
    ("quantity", "bound"),
    [
        (formula("**.", 2, blank("x", 0, 3)), 8),
        (formula("**.", blank("x", 0, 32), 0.2), 2),
        (formula("@ln", blank("x", 0, 5)), formula("@ln", 5)),
    ],
)
def test_a_function_meets_its_bound_and_does_not_pass_it(quantity, bound):
    tests = [formula("<=", bound, quantity), formula("<", bound, quantity)]
    assert set(patterns_of(tests)) == {(False, False), (True, False)}


def test_the_bands_of_a_kidney_formula_are_nested():
    tests = [formula("<", kidney(SIZE, AGE), limit) for limit in (60, 45, 30)]
    assert set(patterns_of(tests)) == {(True,) * n + (False,) * (3 - n) for n in range(4)}


def test_extremes():
    below = [formula("<", formula("*", 3, SIZE), 1000.01)]
    assert extreme(SIZE, below, [], greatest=True) == Fraction(100001, 300)
    assert extreme(SIZE, below, [], greatest=False) == 0
    assert extreme(SIZE, [], below, greatest=True) is None
    assert extreme(formula("/.", 1, SIZE), [], [], greatest=False) == 0
    assert extreme(AGE, [formula("<", formula("*", AGE, AGE), 2000)], [], greatest=True) == 44
    root = formula("@sqrt", blank("x", 2, 3))
    ends = [extreme(root, [], [], greatest) for greatest in (False, True)]
    assert ends == [number(1.414213562373), number(1.732050807569)]
    assert all(isinstance(end, Rounded) for end in ends)


def test_ranges_of_one_blank():
    outside = formula("<", 2.5, formula("|", X))
    assert ranges_where(X, [outside], [formula("=", X, 7)]) == [
        Range(None, number(-2.5), is_high_strict=True),
        Range(number(2.5), 7, True, True),
        Range(7, None, is_low_strict=True),
    ]
    assert ranges_where(AGE, [formula("=", formula("/", AGE, 10), 3)], []) == [Range(30, 39)]
    between = [formula("<", X, SIZE), formula("<", SIZE, formula("+", X, 1))]
    assert ranges_where(X, between, []) == [Range(-1, None, is_low_strict=True)]


@pytest.mark.parametrize(("age", "years"), [(55, 55), (AGE, 18)])
def test_an_irrational_cut_off_is_marked(age, years):
    (found,) = ranges_where(SIZE, [formula("<=", 60, kidney(SIZE, age))], [])
    assert (found.low, found.is_low_strict, type(found.high)) == (0, True, Rounded)
    expected = 0.7 * (142 * 0.9938**years / 60) ** (1 / 1.2)
    assert float(found.high) == pytest.approx(expected, abs=2e-12)


def test_progress_can_stop_a_hard_question():
    x, y, z = (formula("**", blank(name, 1, kind="integer"), 3) for name in "xyz")

    def stop(_):
        raise TimeoutError

    started = time.monotonic()
    with pytest.raises(TimeoutError):
        find_filling([formula("=", formula("+", x, y), z)], progress=stop)
    assert time.monotonic() - started < 5

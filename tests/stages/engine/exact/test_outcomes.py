"""The rules written for open tests give exactly the outcomes that fillings give."""

import itertools
import random
import subprocess
import sys

import clingo
import numpy as np
import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.engine.core.formulas import AND, Formula
from kenflow.stages.engine.exact import settling
from kenflow.stages.engine.exact.problem import Problem
from kenflow.stages.engine.exact.z3_session import LINEAR, Z3Session
from kenflow.stages.engine.language.enclosures import UnsettledError
from support import random_formulas as formulas
from support.outside import ROOT
from support.random_formulas import blank, formula, kidney, settled
from support.seeds import PROGRAMS


def chosen(found, tests):
    """Returns what the rules allow some tests, by clingo, leaving out the other tests' choices."""
    control = clingo.Control(["0", "--project"])
    atoms, words, at = [found.atoms[test] for test in tests], found.words.tolist(), 0
    with control.backend() as backend:
        while at < len(words):
            is_choice, heads, size, _ = words[at : at + 4]
            rule, at = words[at + 4 : at + 4 + heads + size], at + 4 + heads + size
            assert heads
            backend.add_rule(rule[:heads], rule[heads:], bool(is_choice))
        backend.add_project(atoms)
    with control.solve(yield_=True) as models:
        return {tuple(map(model.is_true, atoms)) for model in models}


def listed(found, tests):
    """Returns what `Tests.patterns` allows some tests."""
    positions, parts = [found.positions[test] for test in tests], []
    for clusters, outcomes in found.tests.patterns:
        for own in clusters[np.isin(clusters, positions).any(axis=1)].tolist():
            parts.append([dict(zip(own, row, strict=True)) for row in outcomes.tolist()])
    wholes = ({k: v for own in row for k, v in own.items()} for row in itertools.product(*parts))
    return {tuple(whole[at] for at in positions) for whole in wholes}


def jittered_rows(seed, signs, count, is_whole):
    """Returns the tests of some rows, which have one policy and numbers of their own."""
    rows, own = [], random.Random(seed)

    def constant(rng):
        number, varies = formulas.random_number(rng), rng.random() < 0.6
        return formulas.random_number(own) if varies else number

    for row in range(count):
        make = formulas.whole_blanks if is_whole else formulas.real_blanks
        rng = random.Random(seed)
        blanks = make(own, rng.randint(1, 3), row)
        rows.append(formulas.random_tests(rng, blanks, signs, rng.randint(1, 4), constant))
    return rows


def test_an_error_in_z3_is_raised_and_does_not_end_the_process():
    with pytest.raises(Exception, match="unknown constant"):
        Z3Session().model([], "undeclared", [], LINEAR)


def solved(tests):
    return set(Problem(Z3Session()).more_patterns(tests))


@pytest.mark.parametrize(
    ("signs", "is_whole", "oracle"),
    [
        (formulas.LINEAR, True, formulas.enumerated_patterns),
        (formulas.EVERY, True, formulas.enumerated_patterns),
        (formulas.LINEAR, False, solved),
        ([*formulas.LINEAR, "*", "/.", "|", "@min"], False, solved),
    ],
    ids=["linear", "every", "real linear", "real polynomial"],
)
def test_random_rows(signs, is_whole, oracle, monkeypatch):
    refused, cases = 0, PROGRAMS // 400
    for seed in range(cases):
        monkeypatch.setattr(settling, "_FEW_PROBLEMS", 100 * (seed % 2))
        rows = jittered_rows(seed, signs, 12, is_whole)
        try:
            expected = list(map(oracle, rows))
        except UnsettledError:
            refused += 1
            continue
        found = settled([test for tests in rows for test in tests])
        for tests, patterns in zip(rows, expected, strict=True):
            assert chosen(found, tests) == patterns, seed
            if all(own[1] is not None for own in found.tests.patterns):
                assert listed(found, tests) == patterns, seed
        row = found.trace
        assert row.by_witnesses + row.by_thresholds + row.by_solver == row.open_tests
    assert refused <= cases // 5


@pytest.mark.parametrize("kind", ["star", "one sum", "web"])
def test_random_large_clusters(kind, monkeypatch):
    monkeypatch.setattr(settling, "MOST_BITS", 0)
    monkeypatch.setattr(settling, "FEW_TESTS", 0)
    monkeypatch.setattr(settling, "_MOST_LISTED_THRESHOLDS", 0)
    if kind == "web":
        monkeypatch.setattr(settling, "around_one_blank", lambda *_: None)
    for seed in range(PROGRAMS // 300):
        rng, is_whole = random.Random(seed), kind == "web" or seed % 2
        hub, *others = (formulas.whole_blanks if is_whole else formulas.real_blanks)(rng, 4)
        if kind == "one sum":
            total = formula(rng.choice("+-"), hub, others[0])
            tests = formulas.random_tests(rng, [total], formulas.LINEAR, 6)
        else:
            signs = formulas.ALGEBRAIC if kind == "web" else formulas.LINEAR
            groups = [[hub], *([hub, other] for other in others)]
            tests = [t for own in groups for t in formulas.random_tests(rng, own, signs, 2)]
        expected = formulas.enumerated_patterns(tests) if is_whole else solved(tests)
        assert chosen(settled(tests), tests) == expected, seed


def test_one_limit_against_many_incomes():
    limit, incomes = (
        blank("limit", 0),
        [blank("income", row, row + 2, row=row) for row in range(60)],
    )
    tests = [formula("<=", income, limit) for income in [*incomes, *range(60)]]
    found = settled(tests)
    assert [outcomes for _, outcomes in found.tests.patterns] == [None]
    assert found.trace.solver_calls == 0
    some = [tests[at] for at in (10, 11, 12, 13, 71, 72)]
    assert chosen(found, some) == solved(some)


def test_all_pairs_of_ten_ages():
    ages = [blank("age", 0, 110, "integer", row) for row in range(10)]
    found = settled([formula("<", *pair) for pair in itertools.permutations(ages, 2)])
    cycle = [formula("<", ages[at], ages[(at + 1) % 3]) for at in range(3)]
    assert chosen(found, cycle) == set(itertools.product([False, True], repeat=3)) - {(True,) * 3}


@pytest.mark.parametrize("kind", ["integer", "decimal"])
def test_blanks_that_are_only_compared_need_few_values(kind):
    ages = [blank("age", 0, None, kind, row) for row in range(7)]
    tests = [formula("<", *pair) for pair in itertools.permutations([*ages, 3], 2)]
    rising = [formula("<", *pair) for pair in itertools.pairwise([*ages[:4], 3])]
    assert chosen(settled(tests), rising) == solved(rising)


def test_sides_that_pass_each_other_meet_unless_they_jump():
    rows = [
        [formula(sign, side, 5.5) for sign in ("<", "<=")]
        for row, places in enumerate([None, 0])
        for grown in [formula("@exp", blank("x", 0, row=row))]
        for side in [grown if places is None else formula("@round", grown, places)]
    ]
    found = settled([*rows[0], *rows[1]])
    assert listed(found, rows[0]) == {(True, True), (False, True), (False, False)}
    assert listed(found, rows[1]) == {(True, True), (False, False)}


def test_what_cannot_be_settled_names_the_rule_the_row_and_a_cure():
    ages = [blank("age", 0, row=row) for row in range(12)]
    with pytest.raises(InputError) as caught:
        settled([formula("<", formula("-", *pair), 18) for pair in itertools.combinations(ages, 2)])
    assert str(caught.value).startswith("rules.lp:1:1: this comparison cannot be settled exactly")
    assert "`age` at people.csv row 1" in str(caught.value)
    assert "`domain`" in str(caught.value)


def test_a_tie_at_the_end_of_a_range():
    tests = [
        formula(sign, formula("+", blank("x", 0, 2.5, row=row), 0.1), 2.6)
        for row, sign in enumerate(["<=", "<"])
    ]
    found = settled(tests)
    assert chosen(found, tests) == {(True, True), (True, False)}
    assert (found.trace.by_thresholds, found.trace.solver_calls) == (2, 0)


def test_a_test_with_no_blank():
    square = formula("*", formula("@sqrt", 2), formula("@sqrt", 2))
    tests = [formula("=", square, 2), formula("<", square, 2)]
    tests.append(Formula(AND, (tests[1], formula("<", blank("x"), 3))))
    assert chosen(settled(tests), tests) == {(True, False, False)}


def test_the_bands_of_many_rows_need_one_question():
    rows = [
        [formula("<", kidney(blank("c", 0, row=age), age), limit) for limit in (60, 45, 30)]
        for age in range(20, 50)
    ]
    found = settled([test for tests in rows for test in tests])
    assert listed(found, rows[7]) == {(True,) * n + (False,) * (3 - n) for n in range(4)}
    assert (found.trace.distinct_problems, found.trace.solver_calls) == (1, 5)


def test_rows_with_similar_numbers_share_a_question():
    rows = [
        [formula("<", net, limit), formula("<", formula("/.", net, 5), limit // 10)]
        for limit in range(1000, 3000, 20)
        for net in [formula("-", blank("pay", 0, row=limit), blank("rent", 0, row=limit))]
    ]
    found = settled([test for tests in rows for test in tests])
    assert listed(found, rows[0]) == {(False, False), (True, False), (True, True)}
    assert found.trace.solver_calls < 15


@pytest.mark.slow
def test_lone_tests_do_not_load_z3():
    code = (
        "import sys; from support.random_formulas import *\n"
        "found = settled([formula('<=', blank('x', 0, row=row), row) for row in range(500)])\n"
        "assert found.trace.by_witnesses == 500 and 'z3' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=ROOT / "tests", check=True)

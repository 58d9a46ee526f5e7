"""Answers over representatives equal those over wide concrete domains."""

import os
import random
import re
from collections import Counter
from dataclasses import replace

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.solver import DomainRow
from support import fillings
from support.random_tables import loaded, random_case
from support.solving import in_turn, solve

CASES = int(os.environ.get("KENFLOW_TEST_TABLES", "120"))


def views(case, limits=None):
    """None where a domain is asked for, or needed: the oracle has no open range, and no null."""
    try:
        solution = solve(case.rules, loaded(case), limits=limits, evidence=True)
        is_open = any(not row.domain and not row.declared for row in solution.rows(DomainRow))
        return None if is_open or ",_)" in str(solution.views) else solution.views
    except InputError as error:
        if not re.search("takes a finite domain|cannot do it exactly", str(error)):
            raise
        return None


def with_domains(case):
    person = case.tables["person"]
    wide = {name: person.values_for(name) for name in ("age", "pay", "job", "town")}
    return replace(case, tables=case.tables | {"person": replace(person, domains=wide)})


def test_answers_equal_those_from_every_filling():
    seen = Counter()
    for seed in range(CASES):
        case = random_case(seed)
        found = views(case, in_turn(seed))
        seen["refused"] += found is None
        if found is None:
            found = views(with_domains(case), in_turn(seed))  # the cure that the error names
        expected = fillings.answer(case)
        assert found == ([expected] if expected else []), (
            f"seed {seed}\n{case.rules}\n{case.tables}"
        )
        seen["uncertain"] += bool(expected and expected[1])
    assert 0 < seen["refused"] < CASES / 3
    assert seen["uncertain"] > CASES / 4


def formula_case(rng):
    def side():
        return rng.choice(
            ["X", "-X", "|X - K|", "X + K", "K - X", "X * K", "X / K", "X \\ 12", "(X - K) / -2"]
        )

    def test():
        body = rng.choice([f"x(P,X), k(P,K), {side()}", f"x(P,X), k(P,K), {side()}", "v(P,Y), Y"])
        return f"l(P,L), {body} {rng.choice(['<', '>=', '='])} L"

    columns = {"id": [1, 2, 3], "x": [None, None, 4]}
    columns |= {"k": rng.choices(range(-3, 4), k=3), "l": rng.choices(range(-9, 10), k=3)}
    table = fillings.Table(columns, ["id"], domains={"x": range(-25, 26)})
    lower = f"""v(P,{side()}) :- x(P,X), k(P,K). a(P) :- {test()}. b(P) :- {test()}, not a(P).
                c(P) :- person(P), not b(P). :- P = 1, {test()}."""
    upper = rng.choice(["", "sure(P) :- &k{x(P,X)}."])
    return fillings.Case([lower, upper], {"person": table}, ["a/1", "b/1", "c/1", "sure/1"])


def test_a_range_that_is_computed_with_gives_the_answers_of_every_filling():
    for seed in range(CASES // 4):
        case = formula_case(random.Random(seed))
        expected = fillings.answer(case)
        assert views(case) == ([expected] if expected else []), f"seed {seed}\n{case}"


def test_the_quick_oracle_equals_a_listing_of_the_belief_sets():
    for seed in range(CASES // 10):
        case = random_case(seed, most_blanks=2)
        sets = list(map(set, fillings.belief_sets(case)))
        known = set.intersection(*sets) if sets else set()
        listed = (sorted(known), sorted(set.union(*sets) - known)) if sets else None
        assert fillings.answer(case) == listed, seed


def test_what_is_known_in_a_batch_is_known_in_the_whole_table():
    compared = 0
    for seed in range(CASES // 3):
        case = random_case(seed, one_row=True)
        person = case.tables["person"]
        first = replace(
            person,
            columns={name: cells[:1] for name, cells in person.columns.items()},
            absent={name: {0} for name, rows in person.absent.items() if 0 in rows},
            optional=person.optional & {0},
        )
        whole, batch = views(case), views(replace(case, tables=case.tables | {"person": first}))
        if whole and batch:
            of_first = [atom for atom in whole[0][0] if re.search(r"\(1[,)]", atom)]
            assert batch[0][0] == of_first, f"seed {seed}\n{case.rules}\n{case.tables}"
            compared += 1
    assert compared > CASES / 6

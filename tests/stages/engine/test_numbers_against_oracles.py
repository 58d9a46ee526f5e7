"""Answers over blank numbers equal those of every filling, and those that z3 finds by itself."""

import csv
import gzip
from collections import Counter

import pytest

from kenflow.schemas.traces.settling import SettlingRow
from kenflow.stages.engine.solving.engines import Limits
from support.credit import CREDIT, CREDIT_POLICY, OPEN_AMOUNTS, status_by_z3
from support.loading import load
from support.numeric_policies import random_case
from support.seeds import PROGRAMS, dealt
from support.solving import in_turn, solve

pytestmark = pytest.mark.usefixtures("sums_of_distinct_values")

ORACLES = {"every filling": lambda case: case.by_every_filling(), "z3": lambda case: case.by_z3()}
SEEDS = dealt(ORACLES, PROGRAMS // 40)


@pytest.mark.parametrize("oracle", ORACLES)
def test_random_policies_agree_with(oracle):
    seen = Counter()
    for seed in SEEDS[oracle]:
        case = random_case(seed, is_small=oracle == "every filling")
        if (expected := ORACLES[oracle](case)) is None:
            continue
        solution = solve(case.text, case.tables(), limits=in_turn(seed))
        assert solution.views == [expected], f"seed {seed}\n{case.text}\n{case.csv}\n{case.ranges}"
        shares = any(row.clusters < row.open_tests for row in solution.rows(SettlingRow))
        seen.update(compared=1, possible=bool(expected[1]), share_blanks=shares)
    assert seen["compared"] > len(SEEDS[oracle]) * 0.9
    assert seen["possible"] > seen["compared"] / 3
    assert seen["share_blanks"] > seen["compared"] / 5


def test_clingos_grounder_agrees_where_no_aggregate_is_exact():
    cases = (
        random_case(seed, is_small=True) for seed in range(PROGRAMS, PROGRAMS + PROGRAMS // 30)
    )
    plain = [case for case in cases if "{" not in case.text]
    assert len(plain) > PROGRAMS // 200
    for case in plain:
        found = solve(case.text, case.tables(), limits=Limits(grounder="clingo")).views
        assert found == [case.by_every_filling()], f"{case.text}\n{case.csv}\n{case.ranges}"


@pytest.mark.skipif(not CREDIT.exists(), reason="the loan applications are not there")
def test_the_credit_policy_on_real_loan_applications():
    columns = {name: {"domain": {"min": 0}} for name in OPEN_AMOUNTS}
    solution = solve(CREDIT_POLICY, {"loan": load(path=CREDIT, key="id", columns=columns).table})
    assert (len(solution.known), len(solution.possible)) == (2925, 290)
    found = dict.fromkeys(solution.known, "known") | dict.fromkeys(solution.possible, "possible")
    with gzip.open(CREDIT, "rt") as file:
        for row in (row for row in csv.DictReader(file) if "" in row.values()):
            assert found.get(f"ok({row['id']})", "no") == status_by_z3(row), row

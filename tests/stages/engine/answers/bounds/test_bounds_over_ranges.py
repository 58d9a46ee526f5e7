"""Bounds over blanks that are ranges equal those over every filling of small ranges."""

import itertools
import math
import os
import random
from collections import Counter
from fractions import Fraction

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.bounds import BoundRow
from kenflow.stages.engine.analysis import domains
from support.deciding import decide, loaded

CASES = int(os.environ.get("KENFLOW_TEST_BOUNDS", 50))
VALUES = range(-1, 4)
BOUNDS = {
    "rows": {"count": "cost"},
    "total": {"sum": "cost.amount"},
    "each": {"sum": "cost.amount", "by": "who"},
}
# Each has a rule's text, and the same in Python. S is the sum of A over the household.
WEIGHTS = {
    "2": lambda a, b, s: 2,
    "-0.25": lambda a, b, s: Fraction(-1, 4),
    "A": lambda a, b, s: a,
    "0.5*A-1": lambda a, b, s: Fraction(a, 2) - 1,
    "B-A": lambda a, b, s: b - a,
    "3*A+B": lambda a, b, s: 3 * a + b,
    "A/3.0": lambda a, b, s: Fraction(a, 3),
    "@max(0,2-1.5*A)": lambda a, b, s: max(0, 2 - Fraction(3 * a, 2)),
    "|A-1|": lambda a, b, s: abs(a - 1),
    "(2*A-3)/2": lambda a, b, s: int((2 * a - 3) / 2),
    "@round(0.5-A)": lambda a, b, s: 1 - a if a <= 0 else -a,
    "A*B": lambda a, b, s: a * b,
    "0.1*S": lambda a, b, s: Fraction(s, 10),
}
CONDITIONS = {
    "A = A": lambda a, b, s, picked: True,
    "A < 2": lambda a, b, s, picked: a < 2,
    "2*A >= 3": lambda a, b, s, picked: 2 * a >= 3,
    "A != 0": lambda a, b, s, picked: a != 0,
    "A+B > 2": lambda a, b, s, picked: a + b > 2,
    "A <= B": lambda a, b, s, picked: a <= b,
    "S <= 2": lambda a, b, s, picked: s <= 2,
    "picked": lambda a, b, s, picked: picked,
    "not picked, A > 0": lambda a, b, s, picked: not picked and a > 0,
}


@pytest.fixture(autouse=True)
def _no_range_is_listed(monkeypatch):
    monkeypatch.setattr(domains, "MOST_SHOWN", 0)
    monkeypatch.setattr(domains, "FEW", 0)


def random_case(seed):
    rng = random.Random(seed)
    people = [[at, rng.choice([7, 8]), *rng.choices(VALUES, k=2)] for at in range(3)]
    for at, column in rng.sample([(at, column) for at in range(3) for column in (2, 3)], k=3):
        people[at][column] = None
    rules = [(rng.choice([*WEIGHTS]), rng.choice([*CONDITIONS])) for _ in range(rng.randint(1, 2))]
    return people, rules, rng.choice("PPH")


def solved(people, rules, key):
    lines = (",".join("?" if cell is None else str(cell) for cell in row) for row in people)
    column = {"domain": {"min": VALUES[0], "max": VALUES[-1]}, "type": "integer"}
    table = loaded("\n".join(["id,hh,a,b", *lines]), key="id", columns={"a": column, "b": column})
    text = "{picked}. sum(H,S) :- hh(_,H), S = #sum{ A,P : hh(P,H), a(P,A) }. #show cost/2.\n"
    for weight, condition in rules:
        total = ", sum(H,S)" * ("S" in weight + condition)
        text += f"cost({key},{weight}) :- hh(P,H), a(P,A), b(P,B){total}, {condition}.\n"
    outputs = {"cost": {"columns": ["who", "amount"]}}
    return decide(text, {"person": table}, outputs=outputs, bounds=BOUNDS)


def belief_sets(people, rules, key):
    fillings = itertools.product(*([c] if c is not None else VALUES for r in people for c in r))
    for cells, picked in itertools.product(fillings, (False, True)):
        rows = [cells[start : start + 4] for start in range(0, len(cells), 4)]
        sums = {home: sum(row[2] for row in rows if row[1] == home) for _, home, _, _ in rows}
        yield {
            (person if key == "P" else home, WEIGHTS[weight](a, b, sums[home]))
            for person, home, a, b in rows
            for weight, condition in rules
            if CONDITIONS[condition](a, b, sums[home], picked)
        }


def outward(totals):
    unit = 10**12
    return Fraction(math.floor(min(totals) * unit), unit), Fraction(
        math.ceil(max(totals) * unit), unit
    )


def test_bounds_and_null_rows_equal_those_from_every_filling():
    seen = Counter()
    for seed in range(CASES // 4):
        try:
            decided, every = solved(*(case := random_case(seed))), list(belief_sets(*case))
        except InputError as error:
            if "pairs of rows may be the same atom" not in str(error):
                raise
            seen["refused"] += 1
            continue
        keys = sorted({who for atoms in every for who, _ in atoms})
        expected = {
            "rows": [outward(list(map(len, every)))],
            "total": [outward([sum(amount for _, amount in atoms) for atoms in every])],
            "each": [
                (who, *outward([sum(n for own, n in atoms if own == who) for atoms in every]))
                for who in keys
            ],
        }
        found = {name: [row[:-1] for row in decided.rows(name)] for name in BOUNDS}
        assert found == expected, (seed, case)
        rows = Counter(who for who, *_ in decided.rows("cost"))
        for who, amount, status, _ in decided.rows("cost"):
            is_certain = all(who in dict(atoms) for atoms in every)
            if amount is None and (rows[who] == 1 or not is_certain):
                assert (status == "known") == is_certain, (seed, case)
        for row in (row for row in decided.trace if isinstance(row, BoundRow)):
            seen.update(linear=row.linear_clusters > 0, solver=row.solver_clusters > 0)
    assert min(seen["linear"], seen["solver"]) > CASES / 10 > seen["refused"], seen

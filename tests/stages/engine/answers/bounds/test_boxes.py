"""The ends that are found for all rows at once equal those of the exact solver."""

import os
import random
from collections import Counter
from decimal import Decimal

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.bounds import BoundRow
from kenflow.stages.engine.analysis import domains
from kenflow.stages.engine.answers.bounds import boxes, variables
from support.deciding import decide, loaded

CASES = int(os.environ.get("KENFLOW_TEST_BOUNDS", 50)) // 10
RANGES = [
    {"min": 1, "max": 3},
    {"min": 0, "max": 2},
    {"min": -2, "max": 3},
    {"min": 0},
    {"max": -1},
]
WEIGHTS = [
    *("A*(1-B)", "A*B-B", "1.0*A/B", "1.0*A/(B*B)", "1.0*A/B/B", "A*A-B", "A*A*A+B", "|A|*B"),
    *("@min(A,1)*@max(B,2)", "@round(0.3*A*B)", "@sqrt(A+2)-B", "1.0/(A+B)", "1.0*A/(A+3)"),
]
CONDITIONS = ["P > 0", "P > 0", "A < 2", "B != 0", "A >= 1, B > -1.5", "W >= 1", "W < 2.5"]


def random_bounds(seed):
    rng = random.Random(seed)
    kinds = rng.choices(["decimal", "integer"], [3, 1], k=2)
    columns = {
        n: {"type": k, "domain": rng.choice(RANGES)} for n, k in zip("ab", kinds, strict=True)
    }
    table = loaded(f"id,a,b\n1,?,?\n2,{rng.choice('?2')},1\n", key="id", columns=columns)
    body = f"a(P,A), b({rng.choice('PP1')},B), W = {rng.choice(WEIGHTS)}, {rng.choice(CONDITIONS)}"
    bounds = {"total": {"sum": "cost.amount"}, "each": {"sum": "cost.amount", "by": "who"}}
    outputs = {"cost": {"columns": ["who", "amount"]}}
    decided = decide(
        f"cost(P,W) :- {body}. #show cost/2.", {"t": table}, outputs=outputs, bounds=bounds
    )
    ends = [end for name in bounds for row in decided.rows(name) for end in row[-3:-1]]
    solved = sum(row.solver_clusters for row in decided.trace if isinstance(row, BoundRow))
    return ends, solved, (body, columns)


def test_the_ends_are_those_of_the_solver(monkeypatch):
    monkeypatch.setattr(domains, "MOST_SHOWN", 0)
    seen = Counter()
    for seed in range(29, 29 + CASES):
        try:
            ends, solved, case = random_bounds(seed)
            with monkeypatch.context() as patch:
                for module in (boxes, variables):
                    patch.setattr(module, "MOST_DEPTH", -1)
                expected, solved_there, _ = random_bounds(seed)
        except InputError as error:
            if "cannot be settled" not in str(error):
                raise
            continue
        seen["spared"] += solved < solved_there
        for end, other in zip(ends, expected, strict=True):
            assert end == other or abs(end - other) <= Decimal("3e-12"), (
                seed,
                case,
                ends,
                expected,
            )
    assert seen["spared"] >= CASES / 5

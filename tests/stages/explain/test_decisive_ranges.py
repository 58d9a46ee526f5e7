"""A blank that is a range is listed exactly if changing it alone can change a shown answer."""

import itertools
import os
import random
from collections import Counter
from pathlib import Path

import pyarrow as pa
import pytest

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.solve import SolveSettings
from kenflow.schemas.settings.tables import LoadSettings
from kenflow.stages.base.context import StageContext
from kenflow.stages.builtin import solve
from kenflow.stages.explain import moves
from kenflow.stages.tables.description import Description
from kenflow.stages.tables.preparation import prepare
from kenflow.stages.tables.reading import Reading
from support.solving import Listener

pytestmark = pytest.mark.usefixtures("sums_of_distinct_values")

COUNT = int(os.environ.get("KENFLOW_TEST_EXPLANATIONS", "30")) // 2


def listed(rules, ranges, rows=None, kind="integer", **settings):
    """Returns the rows of the table by their column and key. By default one row is all blank."""
    rows = rows or [dict.fromkeys(ranges)]
    cells = {name: pa.array([row[name] for row in rows], pa.int64()) for name in ranges}
    columns = {
        name: {"type": kind} | ({"domain": {"min": ends[0], "max": ends[1]}} if ends else {})
        for name, ends in ranges.items()
    }
    load = LoadSettings(uses="load", path=Path("t.csv"), key=["id"], columns=columns)
    table = pa.table({"id": range(1, len(rows) + 1), **cells})
    table = prepare(Reading(table, Description("t.csv"), typed=True), load, lambda _warning: None)
    Path("rules.lp").write_text(rules)
    settings |= {"program": ["rules.lp"], "facts": {"t": "t"}, "decisive_blanks": True}
    context = StageContext("run", "solve", "cpu", Listener(), run_chain)
    result = solve.run(SolveSettings(uses="solve", **settings), {"t": table}, context)
    found = result.tables["decisive_blanks"].to_pylist()
    return {f"{row['column_name']}{row['key']}": row for row in found}


def deciding(test, kind="integer", **ranges):
    found = listed(f"out :- x(1,X), y(1,Y), {test}. #show out/0.", ranges, kind=kind)
    assert all(row["exact"] for row in found.values())
    return "".join(sorted(name[0] for name in found))


def test_a_blank_that_cannot_bridge_a_gap_is_not_listed():
    assert deciding("X + 10*Y >= 5", x=(0, 1), y=None) == "y"
    assert deciding("X + 10*Y >= 5", x=(0, 5), y=None) == "xy"
    assert deciding("X + 10*Y >= 5", "decimal", x=(0, 1), y=None) == "xy"
    assert deciding("X + Y >= 5", x=(3, 3), y=None) == "y"
    assert deciding("X + Y - X >= 5", x=None, y=None) == "y"
    assert deciding("X * Y >= 50", x=(0, 1000), y=(0, 1000)) == "xy"


@pytest.mark.parametrize(
    ("kind", "inside", "width", "reaches"),
    [
        ("integer", "3 <= S <= 6", 4, False),
        ("integer", "3 <= S <= 6", 5, True),
        ("decimal", "3 <= S <= 6", 3, False),
        ("decimal", "3 < S < 6", 3, True),
        ("decimal", "3 < S < 6", 2, False),
    ],
)
def test_a_move_over_a_stretch_needs_a_range_as_wide(kind, inside, width, reaches, monkeypatch):
    found = []
    monkeypatch.setattr(moves, "_move", lambda pairs, _: found.append(pairs) or moves.Move(()))
    low, high = inside.split(" S ")
    rules = f"s(X+Y) :- x(1,X), y(1,Y). a :- s(S), {low} S. b :- s(S), S {high}. #show a/0."
    listed(rules, {"x": (0, width), "y": None}, kind=kind)
    assert sorted(map(len, found)) == [2 + reaches, 3]


def test_a_value_that_is_published_as_null_is_an_answer_of_its_blanks():
    rules = """net(P,X+500) :- x(P,X), z(P,Z), Z > 0. net(P,X-Y) :- x(P,X), y(P,Y), z(P,Z), Z <= 0.
               big(P) :- net(P,N), N > 1000. #show net/2. #show big/1."""
    rows = [{"x": None, "y": None, "z": 1}, {"x": None, "y": 2, "z": None}]
    found = listed(rules, dict.fromkeys("xyz"), rows)
    assert {name: row["answers"] for name, row in found.items()} == {"x1": 2, "x2": 2, "z2": 2}
    only = listed(rules.replace("#show big/1.", ""), dict.fromkeys("xyz"), rows)
    examples = {name: (row["answers"], row["example"]) for name, row in only.items()}
    assert examples == {"x1": (1, "net(1,_)"), "x2": (1, "net(2,_)"), "z2": (1, "net(2,_)")}


def test_a_range_decides_through_braces_choices_and_evidence():
    ranges, test = dict.fromkeys("xyz"), "e :- x(1,X), y(1,Y), X + Y > 5. #show out/0."
    assert listed(f"{test} out :- &m{{e}}, not &k{{e}}.", ranges).keys() == {"x1", "y1"}
    assert listed(f"{test} {{out}} :- e.", ranges).keys() == {"x1", "y1"}
    linked = f"{test} out :- z(1,Z), Z > 0. :- out, not e."
    assert listed(linked, ranges, evidence=True).keys() == {"x1", "y1", "z1"}


def test_where_the_solver_is_not_asked_the_rows_say_so(monkeypatch):
    monkeypatch.setattr(moves, "MOST_QUESTIONS", 0)
    found = listed("out :- x(1,X), y(1,Y), X + 10*Y >= 5. #show out/0.", {"x": (0, 1), "y": None})
    assert {name: row["exact"] for name, row in found.items()} == {"x1": False, "y1": False}


def test_sums_of_many_rows_are_settled_by_their_shape(monkeypatch):
    monkeypatch.setattr(moves._Search, "_of_one", None)
    rows = [{"x": None, "y": None if row % 2 else row, "z": 40 * row} for row in range(200)]
    rules = "out(P) :- x(P,X), y(P,Y), z(P,Z), X + Y + Z <= 3999. #show out/1."
    found = listed(rules, dict.fromkeys("xyz", (0, 10**6)), rows)
    open_rows = [n for n, row in enumerate(rows, 1) if (row["y"] or 0) + row["z"] < 4000]
    assert found.keys() == {f"{c}{n}" for n in open_rows for c in "xy" if rows[n - 1][c] is None}


def random_policy(rng):
    """Returns the rules, and for each shown predicate a Python expression that means the same."""
    sides = ["X + Y", "X + Y + Z", "X - Y", "X + 5*Y", "X + 3*Y - 7*Z", "X*Y", "X*Y - Z", "Y + 0"]
    side = rng.choice(sides)
    tests = [
        (rng.choice([side, rng.choice(sides)]), rng.choice(["<", ">=", ">=", "=", "!="]))
        for _ in range(rng.randint(1, 3))
    ]
    tests = [f"{side} {relation} {rng.randint(0, 8)}" for side, relation in tests]
    rules = [f"t{n}(P) :- x(P,X), y(P,Y), z(P,Z), {test}." for n, test in enumerate(tests)]
    meanings = {}
    for name in "ab":
        count = len(tests)
        bodies = [
            [(rng.choice(["", "not "]), n) for n in rng.sample(range(count), rng.randint(1, count))]
            for _ in range(rng.randint(1, 2))
        ]
        for body in bodies:
            rules.append(f"{name}(P) :- t(P), {', '.join(f'{no}t{n}(P)' for no, n in body)}.")
        either = (" and ".join(f"{no}({tests[n]})" for no, n in body) for body in bodies)
        meanings[name] = " or ".join(either).replace(" = ", " == ")
    return "\n".join([*rules, "#show a/1. #show b/1."]), meanings


def by_every_filling(meanings, ranges, row):
    """Yields each blank's column, with a predicate that a change of it alone can change."""
    spans = {
        name.upper(): range(low, high + 1) if row[name] is None else [row[name]]
        for name, (low, high) in ranges.items()
    }
    fillings = [dict(zip(spans, own, strict=True)) for own in itertools.product(*spans.values())]
    for (name, meaning), column in itertools.product(meanings.items(), spans):
        code = compile(meaning, name, "eval")
        seen = {
            (*(filling | {column: 0}).values(), eval(code, {}, filling)) for filling in fillings
        }
        if len(seen) > len(fillings) // len(spans[column]):
            yield column.lower(), name


@pytest.mark.slow
def test_random_policies_agree_with_every_filling_of_small_ranges():
    seen = Counter()
    for seed in range(COUNT):
        rng = random.Random(seed)
        rules, meanings = random_policy(rng)
        ranges = {
            name: (low := rng.randint(-1, 1), low + rng.choice([1, 1, 2, 6])) for name in "xyz"
        }
        rows = [
            {name: rng.choice([None, None, rng.randint(*ends)]) for name, ends in ranges.items()}
            for _ in range(4)
        ]
        expected = {}
        for key, row in enumerate(rows, 1):
            for column, name in by_every_filling(meanings, ranges, row):
                expected.setdefault(f"{column}{key}", []).append(f"{name}({key})")
        found, where = listed(rules, ranges, rows), f"seed {seed}\n{rules}\n{ranges}\n{rows}"
        counts = {name: (row["answers"], row["exact"]) for name, row in found.items()}
        assert counts == {name: (len(atoms), True) for name, atoms in expected.items()}, where
        assert all(row["example"] in expected[name] for name, row in found.items()), where
        seen["listed"] += len(found)
        seen["blanks"] += sum(cell is None for row in rows for cell in row.values())
    assert COUNT < seen["listed"] < seen["blanks"] - COUNT

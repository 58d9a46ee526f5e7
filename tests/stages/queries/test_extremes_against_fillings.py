"""Checks `lowest` and `highest` of many forms against DuckDB on every filling."""

import os
import random
from decimal import Decimal

import pytest

from support.sql_oracle import ABSENT, BLANK, Case, Column, Table, days, filling_count

SEEDS = range(int(os.environ.get("KENFLOW_TEST_EXTREMES", "6")))
DAYS = days("2026-01-30", 3)
VALUES = [
    *("x", "x", "y", "z", "w", "x * y", "x * (1 - y)", "x * y - z * w", "x + x * y", "y * y", "-x"),
    *("x * w", "abs(y) + x", "least(x, w)", "x / (z + 3)", "x - w", "round(x / 2 + y)"),
    *("case when y > 0 then x else 2 * x end", "case when kind = 'a' then x * y end"),
    "case when x < y then x else w end",
]
TESTS = ["true", "true", "x > 0", "y <> 0", "x + y > 1", "kind <> 'b'", "w < 2", "z > 0 or x = 1"]
SOURCES = [
    "t join u using (k)",
    "t left join (from u where w > 0) u using (k)",
    "(from t union all from t where y >= 0) t join u using (k)",
]
TOTALS = [
    *("sum({0})", "avg({0})", "min({0})", "max({0})", "count({0})", "count(*)"),
    *("sum({0}) - 2 * sum({1})", "1 - sum({0}) / 4", "sum({0}) + count(*)", "round(avg({0}))"),
    *("100 * sum({0}) / nullif(sum({1}), 0)", "sum({0}) / nullif(count({1}), 0)"),
    *("sum({0}) / sum(x + 1)", "sum({0}) / sum((x + 1) * (w + 2))", "max({0}) - min({1})"),
    *("count(distinct z)", "sum(distinct x)", "avg(distinct z)", "max(day)", "min(kind)"),
    "sum({0}) / (select count(*) - 3 from (values (1), (2)))",
]


def random_tables(rng):
    columns = {
        "id": Column("integer", [0]),
        "k": Column("integer", [1, 2]),
        "x": Column("integer", [0, 1, 2], "range"),
        "y": Column("integer", [-1, 0, 1, 2], "range"),
        "z": Column("decimal", [Decimal("-1.5"), Decimal("0.25"), Decimal(2)]),
        "kind": Column("text", ["a", "b"]),
        "day": Column("date", DAYS, "range"),
    }
    looked_up = {"k": columns["k"], "w": Column("integer", [-1, 0, 1, 2], "range")}

    def row(own, **fixed):
        def cell(name):
            if name in "xyw" and rng.random() < 0.3:
                return BLANK
            return rng.choices([rng.choice(own[name].values), BLANK, ABSENT], [20, 2, 1])[0]

        return {name: cell(name) for name in own} | fixed

    while True:
        rows = [row(columns, id=number) for number in range(rng.randint(2, 4))]
        uncertain = {number for number in range(len(rows)) if rng.random() < 0.25}
        tables = {
            "t": Table(columns, rows, None, uncertain),
            "u": Table(looked_up, [row(looked_up, k=k) for k in (1, 2)]),
        }
        if 4 <= filling_count(tables) <= 100:
            return tables


def random_case(seed):
    rng = random.Random(seed)
    tables, source = random_tables(rng), rng.choice(SOURCES)
    rows = f"from {source} where {rng.choice(TESTS)}"
    if rng.random() < 0.2:
        keys, rows = "id, k", f"from (from t join u using (k) where {rng.choice(TESTS)})"
        values = [rng.choice([*VALUES, "day", "kind", "x > y"]) for _ in range(2)]
    else:
        keys = rng.choice(["1", "1", "kind", "k", "y > 0"])
        rows += f" group by {keys}" if keys != "1" else ""
        values = [rng.choice(TOTALS).format(*rng.choices(VALUES, k=2)) for _ in range(2)]
    names, values = ["lowest", "highest"] * 2, [value for value in values for _ in range(2)]
    calls = ", ".join(f"{name}({value})" for name, value in zip(names, values, strict=True))
    first = "id, k" if keys == "id, k" else "key"
    keys = keys if keys == "id, k" else f"{keys} as key"
    measured = f"select {keys}, {', '.join(values)} {rows}"
    ours = f"select {keys}, {calls} {rows}"
    return Case(tables, ours, f"select {first} from ({measured})", names, measured)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_ends_are_those_of_all_fillings(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = random_case(seed)
    assert case.published() == case.expected(), str(case)

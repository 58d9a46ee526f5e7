"""The shortcuts for large tables, forced on small ones, agree with DuckDB on every filling."""

import os
import random
import re
from decimal import Decimal

import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.queries.shortcuts import narrowing
from kenflow.stages.queries.shortcuts.tabulated import sums
from support import random_queries
from support.compiled_queries import answer, answer_both_ways
from support.loading import load
from support.sql_oracle import ABSENT, BLANK, Case, Column, Table, days, filling_count

SEEDS = range(int(os.environ.get("KENFLOW_TEST_LARGE", "6")))
KEY = Column("integer", [1, 2, 3])
COLUMNS = {
    "t": {
        **{"k": KEY, "j": KEY, "x": Column("integer", [1, 2, 3], "range")},
        "y": Column("integer", [-1, 0, 1, 2], "range"),
        "day": Column("date", days("2025-12-30", 4), "range"),
    },
    "u": {"kind": Column("text", ["a", "ab", "c"]), "w": Column("integer", [0, 1, 2], "range")},
    "v": {
        "z": Column("decimal", [Decimal("-1.5"), Decimal("0.25")]),
        "note": Column("text", ["p", "pq", "r"], "open"),
    },
}
SOURCE = "t, u, v, u u2 where t.k = u.id and t.j = v.id and t.j = u2.id"
TESTS = [
    *("true", "x > 1", "y <> 0", "u.kind like 'a%'", "u2.kind <> 'c'", "u.kind <> u2.kind"),
    *("note like 'p%'", "(u.w = 1 or z > 0)", "day < date '2025-12-30' + interval 2 day", "x < y"),
    "t.k not in (select id from v o where o.note = 'r')",
    "exists (from u o where o.id = t.j and o.w > x - 2)",
]
VALUES = [
    *("x", "y", "z", "x * y", "x * (1 - u.w) * z", "u.w * u2.w", "y * y", "x - u.w"),
    *("case when y > 0 then x else y end", "case when u.kind = 'a' then x * v.z end"),
]
TOTALS = [
    *("sum({0})", "sum({0})", "avg({0})", "count({0})", "count(*)", "sum({0}) - 2 * sum({1}) + 1"),
    *("100 * sum({0}) / sum(x)", "count(distinct t.j)", "count(distinct u.kind)"),
]


@pytest.fixture(autouse=True)
def _all_tables_are_large(monkeypatch, tmp_path):
    monkeypatch.setattr(narrowing, "ROWS", range(2**23))
    monkeypatch.chdir(tmp_path)


def joined_case(seed):
    rng, tables = random.Random(seed), {}
    keys = rng.choice(["1", "1", "u.kind", "t.k", "year(day)", "y > 0"])
    rows = f"from {SOURCE} and {' and '.join(rng.sample(TESTS, 2))}"
    rows += f" group by {keys}" * (keys != "1")
    total = rng.choice(TOTALS).format(*rng.choices(VALUES, k=2))
    for name, columns in COLUMNS.items():
        cells = [
            {"id": number} | {header: rng.choice(own.values) for header, own in columns.items()}
            for number in range(1, 6 if name == "t" else 4)
        ]
        tables[name] = Table({"id": KEY} | columns, cells)
    words = set(re.findall(r"\w+", rows + " " + total)) - {"k", "j"}
    read = [(name, header) for name in COLUMNS for header in COLUMNS[name] if header in words]
    for name, header in rng.choices(read or [("t", "x")], k=7):
        position = rng.randrange(len(tables[name].rows))
        if filling_count(tables) > 8:
            break
        if rng.random() < 0.15:
            tables[name].uncertain.add(position)
        else:
            tables[name].rows[position][header] = ABSENT if rng.random() < 0.1 else BLANK
    measured = f"select {keys} as key, {total}, {total} {rows}"
    ours = f"select {keys} as key, lowest({total}), highest({total}) {rows}"
    return Case(tables, ours, f"select key from ({measured})", ["lowest", "highest"], measured)


@pytest.fixture
def tabulated(monkeypatch):
    """Lists, for each query, whether its ends were found with no solve."""
    taken, find = [], sums.tabulated_ends

    def watched(*given):
        taken.append((found := find(*given)) is not None)
        return found

    monkeypatch.setattr(sums, "tabulated_ends", watched)
    return taken


@pytest.mark.slow
def test_tabulated_ends_are_those_of_all_fillings(tabulated):
    for seed in SEEDS:
        case = joined_case(seed)
        assert case.published() == case.expected(), f"seed {seed}: {case}"
    assert sum(tabulated) > len(SEEDS) / 2


@pytest.mark.parametrize("family", random_queries.FAMILIES)
def test_the_rows_that_are_left_out_change_nothing(family):
    for seed in SEEDS[: len(SEEDS) // 5]:
        case = random_queries.random_case(family, seed)
        try:
            published = case.published()
        except InputError as refusal:
            assert "answer.sql:1:" in str(refusal), f"seed {seed}: {case}"  # noqa: PT017
            continue
        assert published == case.expected(), f"seed {seed}: {case}"


def test_a_function_of_a_column_whose_join_is_run_beforehand():
    tables = {
        "t": load("k,day\n1,2025-12-31\n2,2026-01-01\n").table,
        "u": load("id\n1\n2\n").table,
        "v": load("id,x\n1,\n2,5\n").table,
    }
    sql = "select year(day), count(*) from t join u on k = u.id join v on k = v.id where x > 1"
    found = answer_both_ways(f"{sql} group by 1", tables)
    assert found == {(2025, 1): "possible", (2026, 1): "known"}


def test_an_end_may_be_approached_and_never_reached(tabulated):
    columns = {"rate": {"type": "decimal", "domain": {"min": 0, "max": 1}}}
    sales = load("price,rate\n10,\n20,0.1\n", columns=columns).table
    total = "sum(price * rate)"
    sql = f"select lowest({total}), highest({total}) from sales where rate < 0.25"
    assert answer_both_ways(sql, {"sales": sales}) == {(2, Decimal("4.5")): "known"}
    assert tabulated == [True]


def test_a_domain_that_is_seen_keeps_the_values_of_rows_that_are_left_out():
    people = load("id,job\n1,cook\n2,nurse\n3,\n4,clerk\n", columns={"job": {"domain": "seen"}})
    tables = {"people": people.table, "shifts": load("who,hours\n3,\n9,1\n").table}
    sql = "select job from people, shifts where id = who and hours > 1"
    assert answer_both_ways(sql, tables).keys() == {("cook",), ("nurse",), ("clerk",)}


def test_a_total_with_too_many_values_is_refused_at_once():
    amounts = "".join(f"{3**n % 1_000_003}.5,\n" for n in range(20, 420))
    tables = {"t": load(f"amount,flag\n{amounts}", columns={"flag": {"domain": ["a", "b"]}}).table}
    with pytest.raises(InputError, match=r"answer\.sql:1:.* over 500,000"):
        answer("select sum(amount) from t where flag = 'a'", tables)

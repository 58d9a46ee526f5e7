"""Verifies the tables that views publish, and finds those that are forged or wrongly translated."""

import pytest

from kenflow.stages.engine.language.tree import OPPOSITES
from kenflow.stages.queries.lowering import conditions
from kenflow.stages.verify.queries import outcomes
from support.loading import load
from support.random_queries import FAMILIES, random_case
from support.seeds import PROGRAMS
from support.stored_queries import stored_case, stored_queries
from support.verifying import forged, sampled, verified, with_first

PEOPLE = "id,name,age,weight\n1,Ann,45,70.5\n2,Bob,,80\n3,Cy,10,\n4,,70,60\n5,Ed,5,20\n"


@pytest.fixture(autouse=True)
def _few_fillings(monkeypatch):
    monkeypatch.setattr(outcomes, "_MOST_FILLINGS", 3)


def solved(sql, **settings):
    columns = {"age": {"domain": {"min": 0, "max": 99}}, "weight": {"domain": {"min": 1}}}
    people = load(PEOPLE, path="people.csv", columns=columns, uncertain_if="id = 5").table
    return stored_queries(sql, {"people": people}, **settings)


def in_order(change):
    return lambda rows: change(rows.sort_by("id"))


def test_both_checks_pass_a_true_table_and_name_a_forged_row():
    solve = solved("select id, name, weight / 3 as third from people where age >= 18 or id = 5")
    found = verified(solve)
    assert (found.verdict, found.not_proved) == ("verified", [])
    assert found.proved[-1] == "DuckDB agrees with `policy` on each of 3 fillings"

    # Only clingo can tell that a row is more than possible.
    timid = verified(forged(solve, "policy", in_order(with_first("status", "possible"))))
    assert (timid.verdict, timid.faults[1:]) == (
        "failed",
        ["policy(1, 'Ann', 23.5) is stored as possible, and clingo finds it known"],
    )
    bold = verified(
        forged(solve, "policy", in_order(lambda t: with_first("status", "known")(t[1:])))
    )
    assert (
        bold.faults[0]
        == "policy(1, 'Ann', 23.5) is not published, and DuckDB finds it on a filling"
    )
    assert any(
        fault.startswith("policy(2, 'Bob', 26.666666666667) is stored as known")
        for fault in bold.faults
    )
    assert verified(forged(solve, "policy", lambda rows: rows.drop_columns("name"))).faults == [
        "the run has no table with the columns of the view `policy`"
    ]


def test_a_wrong_translation_is_found_although_clingo_agrees_with_it(monkeypatch):
    monkeypatch.setattr(conditions, "OPPOSITES", OPPOSITES | {"<": "<"})
    found = verified(solved("select id from people where not age < 18"))
    assert found.verdict == "failed"
    assert "policy(1) is not published, and DuckDB finds it on a filling" in found.faults
    assert not any("clingo" in fault for fault in found.faults)


def test_a_bound_that_a_filling_passes_is_a_fault():
    solve = solved("select 1 as id, highest(sum(age)) as most, known(count(*) > 4) from people")
    found = verified(solve)
    assert found.verdict == "verified"
    assert "`lowest` and `highest` in `policy` are exact" in found.not_proved[0]
    faults = verified(forged(solve, "policy", with_first("most", 124))).faults
    assert faults[0].startswith("policy(1, 124, false) is published, and DuckDB finds (1, ")


def test_a_sample_of_keys_is_checked_by_clingo_and_all_rows_by_duckdb():
    solve = solved("select id from people where age >= 18")
    assert "for 2 of the 5 keys of `people`" in sampled(solve, keys=2).proved[0]
    lacking = forged(solve, "policy", in_order(lambda rows: rows[1:]))
    assert {sampled(lacking, seed, keys=1).verdict for seed in range(2)} == {"failed"}


def test_duckdb_alone_verifies_nothing():
    found = verified(solved("select id from people where age >= 18"), facts=1)
    assert (found.verdict, found.proved) == ("cannot_check", [])
    assert found.not_proved[-1].startswith("more than that DuckDB agrees with `policy`")


@pytest.mark.parametrize("family", FAMILIES)
def test_random_queries_are_verified(family):
    for seed in range(2, 2 + max(PROGRAMS // 2000, 1)):
        found = verified(stored_case(random_case(family, seed)))
        assert (found.verdict, found.faults) == ("verified", [])


def test_a_join_on_a_range_is_given_up_after_too_many_comparisons():
    keys = load("k\n" + "".join(f"{n}\n" for n in range(150)) + "?\n", path="keys.csv").table
    sql = "select k from keys a where a.k + 1 not in (select k from keys)"
    found = verified(stored_queries(sql, {"keys": keys}), facts=1000)
    assert found.verdict == "cannot_check"
    assert "the whole is large, and no sample is sound" in found.not_proved[0]

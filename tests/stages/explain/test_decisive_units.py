"""The row engine finds the same decisive blanks as the general engine."""

import os
import pickle

import pytest

from kenflow.schemas.errors import KenflowError
from kenflow.schemas.traces.rows import RowBatchRow
from kenflow.stages.engine.batches import deciding_blanks, driver
from kenflow.stages.engine.batches.task import Task
from support import random_households
from support.both_engines import by_both, solved
from support.deciding import loaded

pytestmark = pytest.mark.usefixtures("sums_of_distinct_values")

COUNT = int(os.environ.get("KENFLOW_TEST_EXPLANATIONS", "30"))
PEOPLE = """id,a,b,c,n
1,y,y,y,1
2,,y,n,1

3,,,y,
4,,,,5
5,n,,,
6,y,n,,9
"""
YES_OR_NO = {name: {"domain": ["y", "n"]} for name in "abc"}


def people(**settings):
    return {"person": loaded(PEOPLE, key=["id"], columns=YES_OR_NO, **settings)}


def listed(found):
    rows = found.tables["decisive_blanks"].to_pylist()
    return " ".join(f"{row['column_name'] or 'row'}{row['key']}" for row in rows)


def questions(found):
    batches = (row for row in found.trace if isinstance(row, RowBatchRow))
    return sum(row.rows_in for row in batches if row.purpose == deciding_blanks.PURPOSE)


def test_the_only_blank_below_a_possible_answer_needs_no_question():
    found = by_both('ok(P) :- a(P,"y").', people(), decisive_blanks=True)
    assert listed(found) == "a2 a3 a4"
    assert (questions(found), found.totals.units_to_general) == (0, 0)


@pytest.mark.parametrize("stored", [False, True])
def test_the_chain_tells_which_of_several_blanks_matter(stored, monkeypatch):
    monkeypatch.setattr(driver, "MOST_ROWS_OF_A_PART", 4)
    rules = 'ok(P) :- a(P,"y"), b(P,"y"). ok(P) :- a(P,"y"), b(P,"n"). ok(P) :- a(P,"n"), c(P,"n").'
    found = by_both(rules, people(), stored, decisive_blanks=True)
    assert listed(found) == "a3 a4 c4 c5"
    assert questions(found)
    assert not found.totals.units_to_general


def test_a_row_that_may_not_exist_is_decisive_beside_its_cells():
    tables = people(uncertain_if="id in (1, 3)")
    found = by_both('ok(P) :- a(P,"y"), n(P,N), N > 3.', tables, decisive_blanks=True)
    assert listed(found) == "row3 a3 n3 a4"
    assert not found.totals.units_to_general


def test_a_blank_with_one_class_of_values_does_not_hide_its_row():
    columns = {"n": {"domain": {"min": 0}}}
    tables = {"person": loaded(PEOPLE, key=["id"], columns=columns, uncertain_if="id = 3")}
    assert listed(by_both("ok(P) :- n(P,N), N >= 0.", tables, decisive_blanks=True)) == "row3"


def test_only_the_units_with_an_open_belief_go_to_the_general_engine():
    rules = 'e(P) :- a(P,"y"). out(P) :- &k{e(P)}, b(P,"y"), c(P,"y"). #show out/1.'
    found = by_both(rules, people(), decisive_blanks=True)
    assert listed(found) == "a3 b3 a4 b4 c4"
    assert found.totals.units_to_general == 3


def test_a_null_in_a_result_is_an_answer_of_its_blank():
    found = by_both("twice(P,2*N) :- n(P,N).", people(), decisive_blanks=True)
    assert listed(found) == "n3 n5"


def test_a_circuit_that_is_too_large_to_copy_is_left_to_the_general_engine(monkeypatch):
    monkeypatch.setattr(deciding_blanks, "_MOST_COPIED", 0)
    found = by_both('ok(P) :- a(P,"y"), b(P,"y").', people(), decisive_blanks=True)
    assert (questions(found), found.totals.units_to_general) == (0, 2)


def test_the_rest_adds_its_own_answers_in_each_of_its_world_views():
    rules = """ok(P) :- a(P,"y"). e(P) :- a(P,"n"), c(P,"n"). some :- &k{e(P)}, person(P).
               p :- not &k{q}. q :- not &k{p}. #show ok/1. #show some/0."""
    found = by_both(rules, people(), decisive_blanks=True, world_views="all")
    assert found.tables["decisive_blanks"]["answers"].to_pylist().count(2) == 4


def test_the_work_can_be_sent_to_another_process_without_the_tables(monkeypatch):
    def sent(*arguments):
        task = pickle.loads(pickle.dumps(Task(*arguments)))
        assert not any(own._tables for own in task.byproducts)
        return task

    monkeypatch.setattr(driver, "Task", sent)
    assert listed(by_both('ok(P) :- a(P,"y"), b(P,"y").', people(), decisive_blanks=True))


@pytest.mark.parametrize("is_plain", [True, False])
def test_random_households(is_plain):
    compared = 0
    for seed in range(COUNT // 10):
        case = random_households.random_case(seed, is_plain)
        tables = random_households.loaded(case)
        try:
            expected = solved(case.rules, tables, decisive_blanks=True, engine="kernel")
        except KenflowError:
            continue
        found = solved(case.rules, tables, decisive_blanks=True)
        rows, others = (own.tables["decisive_blanks"].to_pylist() for own in (found, expected))
        if all(row["exact"] for row in others):
            compared += bool(found.answer.rows)
            assert list(map(without_choice, rows)) == list(map(without_choice, others)), seed
    assert compared > COUNT // 30


def without_choice(row):
    """Either engine may give any of several answers as the example."""
    return row | {"example": None} if row["answers"] > 1 else row

"""Blanks that do not apply, and rows that may not exist."""

import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.tables.description import require_marks_in_place
from support.deciding import loaded
from support.solving import solve

PEOPLE = "id,Is Married,spouse_pay\n1,yes,10\n2,no,\n3,yes,\n4,no,5\n"
PAID = "paid(P) :- spouse_pay(P,_). low(P) :- spouse_pay(P,X), X < 7."
LINKS = "a,b,sure\n1,2,y\n2,3,n\n3,4,y\n"
REACH = "reach(1). reach(B) :- reach(A), link(A,B,_)."


def people(**settings):
    return solve(PAID, {"person": loaded(PEOPLE, key="id", columns={"spouse_pay": settings})})


def test_an_absent_blank_gives_no_fact():
    assert people(blank="absent").views == [(["low(4)", "paid(1)", "paid(4)"], [])]


@pytest.mark.parametrize("condition", ["is_married = 'no'", "\"Is Married\" = 'no' -- single"])
def test_absent_if_marks_only_the_blanks_of_matching_rows(condition):
    solution = people(absent_if=condition.replace("= 'no'", "in ('no', 'false')"))
    assert solution.known == ["low(4)", "paid(1)", "paid(3)", "paid(4)"]
    assert solution.possible == ["low(3)"]


def test_a_blank_may_be_an_error():
    with pytest.raises(InputError, match="row 3: `spouse_pay` is blank, as it is in 1 more"):
        people(blank="error")
    with pytest.raises(InputError, match="row 4: `spouse_pay` is blank, and"):
        people(blank="error", absent_if="id = 2")


def test_by_row_an_absent_blank_takes_its_row_along():
    table = loaded(PEOPLE, columns={"spouse_pay": {"blank": "absent"}})
    assert solve("low(P) :- t(P,_,X), X < 70.", {"t": table}).known == ["low(1)", "low(4)"]


@pytest.mark.parametrize("setting", [{"blank": "unknown"}, {"domain": [5, 10]}])
def test_by_row_no_blank_is_an_unknown(setting):
    table = loaded(PEOPLE, columns={"spouse_pay": setting})
    with pytest.raises(InputError, match="table with a key"):
        solve("person(P) :- t(P,_,_).", {"t": table})


def test_an_uncertain_row_may_or_may_not_exist():
    solution = solve(REACH, {"link": loaded(LINKS, uncertain_if="b = 3")})
    assert solution.views == [(["reach(1)", "reach(2)"], ["reach(3)", "reach(4)"])]
    assert solution.warnings == []


def test_by_key_an_uncertain_row_comes_with_all_its_cells_or_none():
    rules = """paid(P) :- spouse_pay(P,_). half(P) :- person(P), not paid(P).
               half(P) :- paid(P), not person(P)."""
    solution = solve(rules, {"person": loaded(PEOPLE, key="id", uncertain_if="id > 2")})
    assert solution.views == [(["paid(1)", "paid(2)"], ["paid(3)", "paid(4)"])]


def test_a_condition_that_reads_a_blank_leans_to_possible():
    table = loaded(PEOPLE, key="id", uncertain_if="spouse_pay < 7")
    assert solve("is(P) :- person(P).", {"person": table}).known == ["is(1)"]


def test_a_condition_that_reorders_the_rows_marks_the_right_ones():
    table = loaded(LINKS, uncertain_if="rank() over (order by a desc) = 1")
    assert solve(REACH, {"link": table}).possible == ["reach(4)"]


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("sur = 'n'", '"sur" not found'),
        ("a +", "SQL failed"),
        ("a in (select a from others)", "only its own table"),
        ("true); select (1", "exactly one SELECT"),
        ("count(*) > 1", "SQL failed"),
    ],
)
def test_a_bad_condition(condition, message):
    with pytest.raises(InputError, match=message):
        loaded(LINKS, uncertain_if=condition)


def test_marks_are_not_applied_to_other_rows():
    table = loaded(LINKS, uncertain_if="b = 3")
    with pytest.raises(InputError, match="had 3 rows"):
        solve(REACH, {"link": table.slice(1)})
    require_marks_in_place(table.append_column("more", table["a"]), [table], "own")
    with pytest.raises(InputError, match="`own` changed the rows"):
        require_marks_in_place(table.sort_by([("a", "descending")]), [table], "own")

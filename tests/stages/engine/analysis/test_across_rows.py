"""The warnings about questions that span rows."""

import re

import pytest

from kenflow.schemas.errors import InputError
from support.deciding import loaded
from support.solving import solve

PEOPLE = "id,age,region,firm,boss\n1,30,n,7,2\n2,,n,7,3\n3,,s,8,1\n"
OK = "ok(P) :- age(P,A), A >= 18.\n"


def warnings(rules):
    tables = {
        "person": loaded(PEOPLE, key="id"),
        "company": loaded("id,size\n7,\n8,\n", "firms", key="id"),
        "link": loaded("a,b\n1,2\n2,3\n3,1\n", "links", uncertain_if="a > 1"),
    }
    used = {name: table for name, table in tables.items() if name != "link" or name in rules}
    return solve(OK + rules, used).warnings


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("n(N) :- N = #count{P : ok(P)}.", "this rule for `n/1` assigns an aggregate"),
        ("n(N) :- N = #count{A,B : link(A,B)}.", "uncertain rows of `link`"),
        ("many :- #count{P : ok(P)} > 1.", "`many/0` welds"),
        (":- #count{P : ok(P)} > 3.", "this constraint welds"),
        ("{pick(P) : ok(P)} 1.", "`pick/1` welds"),
        ("t(T) :- T = #sum{A,P : age(P,A)}.", "`t/1` welds"),
        ("any :- ok(_). again :- any.", "`any/0` welds"),
        ("has(R) :- ok(P), region(P,R).", "`has/1` welds"),
        ("pair(P,Q) :- ok(P), ok(Q).", "`pair/2` welds"),
        ("led(P) :- ok(P), boss(P,B), ok(B).", "`led/1` welds"),
        ("fit(P,F) :- ok(P), size(F,S), S > 3.", "`fit/2` welds"),
        ("to(B) :- link(_,B). cut(P) :- person(P), not to(P).", "`cut/1` welds"),
    ],
)
def test_a_rule_that_ties_rows_together_is_named(rules, expected):
    (warning,) = warnings(rules)
    assert re.search(f"rules.lp:2:.*{expected}.*`bounds`", warning)


@pytest.mark.parametrize(
    "rules",
    [
        "n(R,N) :- region(_,R), N = #count{P : ok(P), region(P,R)}.",
        "low(R) :- region(_,R), #sum{A,P : region(P,R), age(P,A)} < 50. a(P) :- low(R), boss(P,_).",
        "out(1). out(B) :- boss(_,B), #sum{A,P : age(P,A), boss(P,B), out(P)} >= 50.",
        "no(P) :- person(P), not ok(P). in(R,P) :- ok(P), region(P,R).",
        "sure(P) :- &k{ok(P)}. n(N) :- N = #count{P : sure(P)}. :- n(9).",
        "f(P,a) :- ok(P). n(P,N) :- person(P), N = #count{F : f(P,F)}.",
        "n(N) :- N = #count{P : person(P)}. :- person(9).",
        "{pick(P) : ok(P)}. 1 {a(P); b(P)} 1 :- ok(P).",
        "big(P) :- firm(P,F), size(F,S), S > 3. both(P) :- big(P), ok(P).",
        "path(A,B) :- link(A,B). path(A,C) :- path(A,B), link(B,C).",
        "gap(A,B) :- person(A), person(B), not link(A,B).",
    ],
)
def test_an_ordinary_rule_gets_no_warning(rules):
    assert warnings(rules) == []


@pytest.mark.parametrize(("second_order", "warned"), [(2, False), (1, True)])
def test_a_first_column_of_ids_leads_to_one_row_as_a_key_does(second_order, warned):
    orders = loaded(f"id,by\n1,2\n{second_order},3\n", "orders")
    tables = {"person": loaded(PEOPLE, key="id"), "order": orders}
    assert bool(solve(f"{OK} ship(O) :- order(O,P), ok(P).", tables).warnings) == warned


@pytest.mark.parametrize(("groups", "warned"), [(2, True), (25, False)])
def test_an_aggregate_for_each_group_is_named_if_the_groups_are_large(groups, warned):
    text = "id,age,region\n" + "".join(f"{row},,{row % groups}\n" for row in range(50))
    rules = f"{OK} many(R) :- region(_,R), #count{{P : ok(P), region(P,R)}} > 0."
    assert bool(solve(rules, {"person": loaded(text, key="id")}).warnings) == warned


@pytest.mark.parametrize(
    ("rules", "is_refused"),
    [
        ("n(N) :- N = #sum{X,W : paid(W,X)}.", True),
        ("big(W,X) :- paid(W,X), X > 1. many :- #count{W,X : big(W,X)} > 2.", True),
        ("top(N) :- N = #max{X : paid(_,X)}. big(W) :- paid(W,_).", False),
    ],
)
def test_equal_rows_under_a_count_or_a_sum(rules, is_refused):
    rows = "who,amount\nann,5\nbo,5\nann,6\nbo,5\nann,5\n"
    if is_refused:
        with pytest.raises(InputError, match="row 5 equals row 3, and 1 more"):
            solve(rules, {"paid": loaded(rows)})
    else:
        assert solve(rules, {"paid": loaded(rows)}).warnings == []
    assert solve(rules, {"paid": loaded(rows[:-11])}).warnings == []

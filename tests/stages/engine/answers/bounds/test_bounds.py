from decimal import Decimal

import pytest

from kenflow.schemas.errors import InputError, StoppedError
from kenflow.schemas.traces.bounds import BoundRow
from support.deciding import decide, loaded

PEOPLE = (
    "id,hours,region,team,pay\n1,45,north,a,10\n2,?,north,?,20\n3,?,south,b,?\n4,5,west,b,1.5\n"
)
RULES = """
cost(P, 100) :- hours(P, H), H >= 40.
cost(P, 30) :- hours(P, H), H < 40, H >= 20.
"""
NAMED = {"cost": {"columns": ["id", "amount"]}}


def people(text=PEOPLE):
    return {"person": loaded(text, key="id", columns={"hours": {"domain": [20, 60]}})}


def bound(rules=RULES, tables=None, outputs=NAMED, **settings):
    decided = decide(rules, tables or people(), outputs=outputs, bounds={"b": settings})
    return [row[:-1] for row in decided.rows("b")]


def trace_of(decided):
    (row,) = (row for row in decided.trace if isinstance(row, BoundRow))
    return row


def test_costs_that_exclude_each_other_are_not_added():
    assert bound(sum="cost.amount") == [(160, 300)]
    assert bound(sum="cost.arg2", outputs={}) == [(160, 300)]
    assert bound(count="cost") == [(3, 3)]
    assert bound(count="cost", by="amount") == [(30, 0, 2), (100, 1, 3)]


@pytest.mark.parametrize(
    "outputs", [NAMED, {"cost": {"columns": ["p", "amount"], "over": "person"}}]
)
def test_a_group_may_come_from_the_table_and_is_listed_even_if_empty(outputs):
    assert bound(sum="cost.amount", by="region", outputs=outputs) == [
        ("north", 130, 200),
        ("south", 30, 100),
        ("west", 0, 0),
    ]
    mixed = bound(count="cost", by=["region", "amount"], outputs=outputs)
    assert mixed == [
        ("north", 30, 0, 1),
        ("north", 100, 1, 2),
        ("south", 30, 0, 1),
        ("south", 100, 0, 1),
    ]


def test_a_summed_column_may_come_from_the_table():
    tables = people("id,hours,pay\n1,45,10\n2,?,-20\n3,5,?\n")
    rules = "full(P) :- hours(P, H), H >= 40."
    assert bound(rules, tables, {"full": {"over": "person"}}, sum="full.pay") == [(-10, 10)]


def test_nothing_adds_up_to_zero():
    rules = "cost(P, 1) :- hours(P, H), H > 99."
    assert bound(rules, sum="cost.amount") == [(0, 0)]
    assert bound(rules, sum="cost.amount", by="amount") == []
    assert bound(f"{rules} :- person(1).", count="cost") == []


def test_a_total_past_64_bits_is_exact():
    most = 2**63 - 1
    tables = people(
        f"id,hours,pay\n1,45,{most}\n2,?,{most}\n3,?,{-most - 1}\n4,?,{-most}\n5,?,-2\n"
    )
    rules = "cost(P, A) :- hours(P, H), H >= 40, pay(P, A)."
    assert bound(rules, tables, sum="cost.amount") == [(Decimal(-most - 3), Decimal(2 * most))]


def test_equal_components_are_solved_once():
    rules = "cost(X, 3); cost(X, -2) :- X = 1..500. cost(0, 1); cost(0, 2). {cost(-1, 7)}."
    decided = decide(rules, bounds={"b": {"sum": "cost.arg2"}})
    assert decided.rows("b") == [(-999, 1509, 1)]
    row = trace_of(decided)
    assert (row.enumerated_shares, row.distinct_shares, row.direct_rows) == (501, 2, 1)


@pytest.mark.parametrize(
    ("rules", "ends"),
    [
        ("30 { cost(X, X - 100) : X = 1..300 } 40.", (sum(range(-99, -59)), sum(range(161, 201)))),
        (
            "rate(1); rate(2); rate(3). {in(1..400)}. cost(X, -1) :- X = 1..400, rate(1)."
            "cost(X, R * X) :- in(X), rate(R).",
            (-400, 3 * sum(range(401))),
        ),
        ("{ cost(1..999, 1) }. :- cost(X, 1), cost(X + 1, 1).", (0, 500)),
    ],
    ids=["a quota", "a shared blank", "a chain"],
)
def test_loosely_tied_rows_need_no_search(rules, ends):
    decided = decide(f"{rules} #show cost/2.", bounds={"b": {"sum": "cost.arg2"}})
    assert decided.rows("b") == [(*ends, 1)]
    assert trace_of(decided).diagram_shares == 1


def test_a_tightly_tied_component_is_searched():
    rules = """{ link(X, (X + 1) \\ 60) } :- X = 0..59. at(0). at(Y) :- at(X), link(X, Y).
    at(X) :- at(Y), link(X, Y). cost(X, 30 - X) :- at(X). #show cost/2."""
    decided = decide(rules, bounds={"b": {"sum": "cost.arg2"}})
    assert decided.rows("b") == [(30 - sum(range(30)), sum(range(31)), 1)]
    assert trace_of(decided).searched_shares == 1


def test_the_time_limit_covers_the_bounds():
    with pytest.raises(StoppedError, match="while finding the bounds"):
        decide("{ p(1..200) } 50.", bounds={"b": {"count": "p"}}, engine="search", time_limit=1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"count": "cots"}, "Did you mean `cost`"),
        ({"sum": "cost.amont"}, "Did you mean `amount`"),
        ({"sum": "cost.region"}, "holds 'north', which is no number"),
        ({"count": "cost", "by": "team"}, r"row 3: `team` is blank.*\n.*, team\(V0,X\)"),
        ({"count": "cost", "by": "region", "outputs": {}}, "add `cost: {over: person}`"),
        ({"count": "cost", "by": "region", "rules": "cost(9, 1)."}, "a row with `id` = 9"),
    ],
)
def test_mistakes(settings, message):
    with pytest.raises(InputError, match=message) as refusal:
        bound(**settings)
    assert refusal.value.setting[:2] == ("bounds", "b")


def test_a_bound_needs_a_name_of_its_own():
    with pytest.raises(InputError, match="another table `Cost`"):
        decide(RULES, people(), bounds={"Cost": {"count": "cost"}})


def test_counting_the_values_of_an_open_domain_is_refused():
    def warnings(rules, **settings):
        return decide(rules, people(), bounds={"b": {"count": "seen", **settings}}).warnings

    assert not warnings("seen(T) :- team(_, T).")  # One blank has none to merge with.
    two = {"person": loaded("id,team\n1,red\n2,\n3,\n", key="id")}
    with pytest.raises(InputError, match="`arg1` of `seen` can be `other`"):
        decide("seen(T) :- team(_, T).", two, bounds={"b": {"count": "seen"}})
    assert not warnings("seen(T) :- team(_, T).", by="arg1")
    assert not warnings("seen(P, T) :- team(P, T).")

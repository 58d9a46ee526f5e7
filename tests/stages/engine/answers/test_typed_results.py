"""Result tables keep decimals and dates as such, and have a null for what rests on a blank."""

from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.engine.solving.engines import Limits
from support.deciding import decide, loaded
from support.solving import solve

GROUNDERS = pytest.mark.parametrize("limits", [Limits(), Limits(grounder="clingo")])
PEOPLE = "id,pay,born,note\n1,10.5,1990-05-01,2026-01-01\n2,9.25,1989-12-31,x\n3,?,?,x\n"


def people():
    return {"person": loaded(PEOPLE, key="id", columns={"pay": {"domain": {"min": 0}}})}


def table(solution, name):
    found = solution.answer.tables[name]
    return found.schema.types[:-2], [tuple(row.values())[:-1] for row in found.to_pylist()]


def decimal(places):
    return pa.decimal128(38, places)


@GROUNDERS
def test_numbers_are_exact_and_in_order(limits):
    rules = "p(10). p(9.25). p(-0.5). p(1.0/3). p(0.333333333333). p(@sqrt(2)). #show p/1."
    solution = solve(rules, limits=limits)
    texts = ["-0.5", "0.333333333333", "0.333333333333", "1.414213562373", "9.25", "10"]
    assert table(solution, "p") == ([decimal(12)], [(Decimal(text), "known") for text in texts])
    assert solution.known == sorted(f"p({text})" for text in texts)


@GROUNDERS
def test_a_column_has_its_type_whatever_it_holds_today(limits):
    rules = """whole(4*A) :- pay(1,A). rich(A) :- pay(1,A), A > 99.
    due(B+1) :- born(P,B), P < 3. never(B) :- born(1,B), B > "2000-01-01".
    noon(B+0.5) :- born(1,B). age(B-C) :- born(1,B), born(2,C). said(N) :- note(1,N).
    #show whole/1. #show rich/1. #show due/1. #show never/1. #show noon/1. #show age/1.
    #show said/1."""
    solution = solve(rules, people(), limits=limits)
    assert table(solution, "whole") == ([decimal(1)], [(42, "known")])
    assert table(solution, "rich") == ([decimal(1)], [])
    days = [(date(1990, 1, 1), "known"), (date(1990, 5, 2), "known")]
    assert table(solution, "due") == ([pa.date32()], days)
    assert table(solution, "never") == ([pa.date32()], [])
    assert table(solution, "noon") == ([pa.timestamp("us")], [(datetime(1990, 5, 1, 12), "known")])
    assert table(solution, "age") == ([pa.int64()], [(121, "known")])
    assert table(solution, "said") == ([pa.string()], [("2026-01-01", "known")])


def test_a_string_that_only_looks_like_a_date_stays_text():
    solution = solve('d("2026-01-01"). e(D+1) :- d(D). f(1.5). f(none).')
    assert table(solution, "d")[0] == [pa.string()]
    assert table(solution, "e") == ([pa.date32()], [(date(2026, 1, 2), "known")])
    assert table(solution, "f") == ([pa.string()], [("1.5", "known"), ("none", "known")])


@GROUNDERS
def test_values_that_rest_on_a_blank_share_a_null_row(limits):
    rules = """tax(P, 0.1*A) :- pay(P,A), A < 10. tax(P, 0.2*A) :- pay(P,A), A >= 10.
    gift(P, 5-A) :- pay(P,A), A < 5. gift(P, A) :- pay(P,A), A > 20. seen(P,B) :- born(P,B), P > 1.
    #show tax/2. #show gift/2. #show seen/2."""
    solution = solve(rules, people(), limits=limits)
    taxes = [(1, Decimal("2.1"), "known"), (2, Decimal("0.925"), "known"), (3, None, "known")]
    assert table(solution, "tax") == ([pa.int64(), decimal(3)], taxes)
    assert table(solution, "gift") == ([pa.int64(), decimal(1)], [(3, None, "possible")])
    assert table(solution, "seen")[1] == [(2, date(1989, 12, 31), "known"), (3, None, "known")]
    assert {"tax(3,_)", 'seen(2,"1989-12-31")'} < set(solution.known)
    assert solution.possible == ["gift(3,_)"]


def test_values_inside_compound_terms_and_shown_terms():
    rules = """owes(to(P), sum(A+1, "_")) :- pay(P,A), A < 10.
    owes(to(P), sum(A, "_")) :- pay(P,A), A >= 10.
    #show owes/2. #show A : pay(2,A). #show paid(P,4*A) : pay(P,A), P < 3.
    #show on(B) : born(1,B)."""
    solution = solve(rules, people())
    assert solution.known == [
        *("9.25", 'on("1990-05-01")', 'owes(to(1),sum(10.5,"_"))', 'owes(to(2),sum(10.25,"_"))'),
        *('owes(to(3),sum(_,"_"))', "paid(1,42)", "paid(2,37)"),
    ]
    assert table(solution, "term") == ([decimal(2)], [(Decimal("9.25"), "known")])
    assert table(solution, "paid")[0] == [pa.int64(), decimal(1)]
    assert table(solution, "on")[0] == [pa.date32()]


def test_a_tuple_of_one_is_a_row_of_one_argument():
    solution = solve("#show. #show (0.5,). #show 0.5. #show (2,).")
    assert solution.known == ["(0.5,)", "(2,)", "0.5"]
    assert [value for value, _ in table(solution, "term")[1]] == [0.5, 0.5, 2]


def test_what_no_decimal_column_holds_is_never_lost_in_silence():
    decided = decide("grown(1000 * 1.05**30). tiny(0.1**30). wide(10.0**18 + 0.1**19).")
    assert decided.rows("grown") == [(Decimal("4321.942375150662"), "known", 1)]
    assert decided.rows("tiny") == [(Decimal("1e-30"), "known", 1)]
    assert decided.rows("wide") == [(Decimal(f"{10**18}.{1:019}"), "known", 1)]
    (warning,) = decided.warnings
    assert "`grown/1` needs over 38 digits" in warning
    assert "rounded to 12 places" in warning


def test_a_key_that_is_a_date():
    days = {"day": loaded("on,rain\n2026-01-02,1.5\n2026-01-01,0\n2026-01-03,?\n", key="on")}
    rules = "wet(D) :- rain(D,R), R > 1. flood(D) :- rain(D,R), R > 1, R < 1. next(D+1) :- wet(D)."
    outputs = {name: {"over": "day"} for name in ("wet", "flood", "next")}
    decided = decide(rules, days, outputs=outputs, bounds={"n": {"count": "wet", "by": "on"}})
    first, second, third, fourth = (date(2026, 1, day) for day in range(1, 5))
    assert decided.rows("wet") == [(first, "no", 1), (second, "known", 1), (third, "possible", 1)]
    assert decided.rows("flood") == [(day, "no", 1) for day in (first, second, third)]
    assert decided.rows("next")[2:] == [(third, "known", 1), (fourth, "possible", 1)]
    assert decided.rows("n") == [(first, 0, 0, 1), (second, 1, 1, 1), (third, 0, 1, 1)]
    assert "`on` = 2026-01-04" in decided.warnings[-1]


def test_a_second_solve_reads_numbers_as_the_first_had_them():
    rules = "paid(B, 2*A) :- pay(P,A), born(P,B), P < 3. exact(B, 1.0*A) :- paid(B,A)."
    outputs = {"paid": {"columns": ["day", "sum"]}}
    first = decide(rules, people(), outputs=outputs, bounds={"all": {"sum": "paid.sum"}}).tables
    rules = 'half(D+1, A/4) :- paid(D,A,"known",1), D >= "1990-01-01".'
    second = decide(rules, {"paid": first["exact"]})
    assert second.rows("half") == [(date(1990, 5, 2), Decimal("5.25"), "known", 1)]
    with pytest.raises(InputError, match="nothing declares `sum` of the result `paid` a decimal"):
        decide(rules, {"paid": first["paid"]})
    with pytest.raises(InputError, match="nothing declares `max` of the result `all` a decimal"):
        decide("half(A/2) :- all(_,A,_).", {"all": first["all"]})


@pytest.mark.parametrize("test", ["T != 0", "not tax(P,0,S,1)", "T > 5"])
def test_a_second_solve_does_not_take_a_null_for_a_value(test):
    first = decide("tax(P, 0.1 * A) :- pay(P,A).", people()).tables
    with pytest.raises(InputError, match=r"`arg2` is null at the result `tax` row 3, where"):
        decide(f'pays(P) :- tax(P,T,S,1), S = "known", {test}.', first)
    with pytest.raises(InputError, match=r"`arg2` of `tax` rests on a blank|`arg2` is null"):
        decide(f"pays(P) :- tax(P,T,S,1), {test}.", first)
    assert len(decide("listed(P) :- tax(P,_,_,_).", first).rows("listed")) == 3


def test_a_scale_goes_on_to_the_next_solve():
    cents = {"person": loaded("id,pay\n1,9.5\n", key="id", columns={"pay": {"scale": 100}})}
    tables = {
        "paid": decide("paid(A) :- pay(_,A).", cents).tables["paid"],
        "cap": loaded("n\n10\n"),
    }
    with pytest.raises(InputError, match="`arg1` of the result `paid` has `scale: 100`"):
        decide("low :- paid(A,_,_), cap(N), A < N.", tables)


def test_day_numbers_go_on_to_the_next_solve():
    days = {"person": loaded("id,day\n1,1970-01-11\n", key="id", columns={"day": {"type": "date"}})}
    due = decide("due(D + 1) :- day(_,D).", days).tables["due"]
    late = decide("late(D - 1970-01-01) :- due(D,_,_), D > 10.", {"due": due}).tables["late"]
    assert late["arg1"].to_pylist() == [11]

"""Decimals, dates and blank numbers in the join engine, with answers worked out on paper."""

from datetime import date, timedelta

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.joins import JoinRow
from kenflow.stages.engine.joins import partial_totals, steps
from support.deciding import loaded
from support.solving import GENERAL, solve


def answer(rules, table=None, key="id", constants=None, evidence=False, **columns):
    """`table` has `/` between its rows. Returns what is known and what is possible, as text."""
    columns = {name: {"domain": c} if isinstance(c, str) else c for name, c in columns.items()}
    tables = table and {"t": loaded(table.replace(" / ", "\n") + "\n", key=key, columns=columns)}
    solution = solve(rules, tables, limits=GENERAL, constants=constants or {}, evidence=evidence)
    assert not [row.reason for row in solution.rows(JoinRow) if row.reason]
    return " ".join(solution.known), " ".join(solution.possible)


@pytest.mark.parametrize(
    ("rules", "known"),
    [
        ("p(1) :- 0.1 + 0.2 = 0.3. p(2) :- 0.3 / 0.1 < 3. p(3) :- 3.0 = 3.", "p(1) p(3)"),
        ("p(7 / 2; 7 / 2.0; 1.0 / 3).", "p(0.333333333333) p(3) p(3.5)"),
        ("third(1.0 / 3). p(3 * T) :- third(T).", "p(1)"),
        ("p(@sqrt(4); 8 ** (1.0 / 3); 2; @ln(1) + 2; 0.5 ** -1).", "p(2)"),
        (
            "p(@round(2.5); @round(-2.5); @round(1.005, 2); @round(1250, -2)).",
            "p(-3) p(1.01) p(1300) p(3)",
        ),
        ("p(@round(@sqrt(2), 3); @min(@exp(1), 2); 7.5 \\ 2).", "p(1.414) p(1.5) p(2)"),
        (
            "p(1) :- @sqrt(2) * @sqrt(2) = 2. p(2) :- @exp(1) > 2.718281828459045235360287.",
            "p(1) p(2)",
        ),
        ("p(2024-02-28 + 2; 2026-01-01 - 2025-12-01).", 'p("2024-03-01") p(31)'),
        ("d(2026-01-31; 2026-02-01). p(D) :- d(D), d(D + 1), not d(D - 1).", 'p("2026-01-31")'),
        ("n(0.5; 2; 1.5). p(#inf). p(X) :- X = #max { N : n(N), N < 2 }.", "p(#inf) p(1.5)"),
        ("n(1.5; 2). p(X) :- n(X + 1).", "p(0.5) p(1)"),
        ("b(0, 100). b(Y + 1, B * 1.05) :- b(Y, B), Y < 3. p(B) :- b(3, B).", "p(115.7625)"),
    ],
)
def test_arithmetic_is_exact(rules, known):
    assert answer(f"{rules} #show p/1.") == (known, "")


@pytest.mark.parametrize(
    ("rules", "fault"),
    [
        ("p(1.5). \np(X * X) :- p(X).", "overflows"),
        ("p(0.5). \np(X * X) :- p(X).", "overflows"),
        ("\np(9999-12-31 + 1).", "a date here does not fit"),
        ("p(0.5). \np(X + 0.5) :- p(X).", "may never end"),
        ("{ p(0.5) }. \np(X + 0.5) :- p(X).", "may never end"),
        ("w(1,-0.5). w(2,1). \np(X) :- w(X,_), #sum { W,Y : w(Y,W), p(Y) } >= -1.", "negative"),
        ("{ a(1..12) }. \np(S) :- S = #sum { 0.5 * 2 ** X, X : a(X) }.", "partial totals"),
    ],
)
def test_what_has_no_exact_result_is_an_error_at_its_rule(rules, fault, monkeypatch):
    monkeypatch.setattr(steps, "MOST_ROUNDS", 5)
    monkeypatch.setattr(steps, "MOST_FRONTIERS", 50)
    monkeypatch.setattr(partial_totals, "MOST_STATES", 1000)
    with pytest.raises(InputError, match=rf"rules.lp:2:.*{fault}"):
        solve(rules)


def test_a_total_past_32_bits_over_one_blank():
    staff = " / ".join(["id,hours", "0,", *(f"{number},40" for number in range(1, 501))])
    rules = """e(P) :- hours(P,H), H >= 20. grade(P,1) :- t(P). pay(1,5000000).
               total(S) :- S = #sum { C,P : e(P), grade(P,G), pay(G,C) }. #show total/1."""
    assert answer(rules, staff) == ("", "total(2500000000) total(2505000000)")


def test_a_limit_on_wide_weights_that_share_no_factor():
    rules = """w(1,3000000001; 2,3000000002; 3,-5). { a(1..3) }.
               p(L) :- L = (6000000003; 6000000004; -5), #sum { W,X : a(X), w(X,W) } >= L."""
    assert answer(f"{rules} #show p/1.") == ("p(-5)", "p(6000000003)")


@pytest.mark.parametrize("greatest", [10_000, 10**12])
def test_blanks_that_are_added_and_passed_on(greatest):
    rules = """net(P,W + S - R) :- wages(P,W), other(P,S), rent(P,R).
               ok(P) :- net(P,N), N < 1500. #show ok/1."""
    table, whole = "id,wages,other,rent / 1,0,0,500 / 2,,,500 / 3,2000,,500", f"0..{greatest}"
    assert answer(rules, table, wages=whole, other=whole) == ("ok(1)", "ok(2)")


def test_tests_that_share_blanks_cannot_all_hold_though_each_can():
    rules = """a(P) :- x(P,X), y(P,Y), X + Y > 10. b(P) :- x(P,X), y(P,Y), X - Y > 4.
               all(P) :- a(P), b(P), x(P,X), X < 6. two(P) :- a(P), b(P).
               one(P) :- a(P). one(P) :- x(P,X), y(P,Y), Y <= 10 - X.
               #show all/1. #show two/1. #show one/1."""
    assert answer(rules, "id,x,y / 1,, / 2,0,0") == ("one(1) one(2)", "two(1)")


def test_a_whole_blank_has_no_value_between_two_integers_and_a_real_one_has():
    rules = "z(P) :- g(P,G), 2 * G <= 6. z(P) :- g(P,G), 2 * G >= 8. #show z/1."
    assert answer(rules, "id,g / 1,3 / 2,") == ("z(1) z(2)", "")
    assert answer(rules, "id,g / 1,3.0 / 2,") == ("z(1)", "z(2)")


def test_neither_a_comparison_nor_its_negation_holds_where_it_is_undefined():
    rules = """p(P) :- h(P,H), 1.0 / H > 2. p(P) :- h(P,H), not 1.0 / H > 2. #show p/1."""
    assert answer(rules, "id,h / 1,1.5 / 2,", h="0..") == ("p(1)", "p(2)")
    assert answer(rules, "id,h / 1,1.5 / 2,", h="0.1..") == ("p(1) p(2)", "")


def test_the_kidney_formula():
    rules = "ok(P) :- creatinine(P,C), age(P,A), 142 * (C/0.7) ** -1.2 * 0.9938 ** A >= 60."
    table = "id,creatinine,age / 1,0.8,55 / 2,,55 / 3,2.4,55"
    assert answer(f"{rules} #show ok/1.", table) == ("ok(1)", "ok(2)")


def test_days_between_dates_one_of_which_is_blank():
    rules = "recent(P) :- last(P,M), M >= today - 90. #show recent/1."
    table = "id,last / 1,2026-12-01 / 2,1999-01-15 / 3,"
    assert answer(rules, table, constants={"today": "2026-12-30"}) == ("recent(1)", "recent(3)")


def test_a_sum_for_each_household():
    rules = "ok(H) :- hh(_,H), #sum { I,P : hh(P,H), income(P,I) } <= 19000. #show ok/1."
    table = "id,hh,income / 1,A,9000 / 2,A, / 3,B,19000 / 4,C,19001 / 5,C, / 6,D,19000 / 7,D,"
    assert answer(rules, table, income="0..") == ('ok("B")', 'ok("A") ok("D")')


def test_a_blank_is_looked_up_in_a_table_by_its_value():
    rules = """rate(1,10; 2,20; 3,30). paid(P) :- age(P,A), rate(A,_).
               old(P) :- age(P,A), A * A > 8.
               much(P) :- age(P,A), rate(A,R), R > 20, not old(P). #show paid/1. #show much/1."""
    table = "id,age / 1,2 / 2, / 3,9"
    assert answer(rules, table, age="1..3") == ("paid(1) paid(2)", "")
    assert answer(rules, table, age="1..") == ("paid(1)", "paid(2)")


def test_what_is_computed_from_blanks_is_looked_up_too():
    rules = "band(1;9). a(P) :- x(P,X), y(P,Y), band(X + Y). #show a/1."
    assert answer(rules, "id,x,y / 1,,1 / 2,2, / 3,0,1", x="0..4", y="0..4") == ("a(3)", "a(1)")


@pytest.mark.parametrize("function", ["#min", "#sum"])
@pytest.mark.usefixtures("sums_of_distinct_values")
def test_a_total_rests_on_a_blank_even_where_that_may_repeat_a_cell(function):
    rules = f"p(M) :- M = {function} {{ X : x(P,X) }}. #show p/1."
    assert answer(rules, "id,x / 1, / 2,6.0", x="0..10") == ("p(_)", "")


def test_an_undefined_argument_drops_the_instance_even_under_not():
    rules = "one(1). a(P) :- x(P,X), not one(X / X). b(P) :- x(P,X), not 0 < X / X < 2."
    rules += "c(P) :- t(P), X / X = 2 : x(P,X). d :- #sum { 0.5 } > 1."
    assert answer(f"{rules} #show a/1. #show b/1. #show c/1.", "id,x / 1, / 2,3") == ("", "")


def test_a_sum_of_blanks_above_a_conditional_literal():
    rules = """adults(H) :- hh(_,H), A >= 18 : hh(P,H), age(P,A).
               ok(H) :- adults(H), #sum { I,P : hh(P,H), income(P,I) } <= 9.5. #show ok/1."""
    table = "id,hh,age,income / 1,1,30, / 2,1,40,1.5 / 3,2,17,1 / 4,3,,2 / 5,4,18,9.5"
    assert answer(rules, table, income="0..") == ("ok(4)", "ok(1) ok(3)")


def test_a_blank_under_not_inside_a_total_that_is_then_tested():
    rules = """n(3). few(S) :- S = #count { P : x(P,X), not n(X + 1) }, S * S < 4. #show few/1."""
    assert answer(rules, "id,x / 1, / 2,0.5") == ("", "few(1)")


def test_a_date_among_blanks_meets_its_day_number():
    rules = (
        "h(20484). p(P) :- d(P,D), h(D). q(P) :- d(P,D), not h(D), D + 1 > 5. #show p/1. #show q/1."
    )
    table = "id,d / 1,2026-01-31 / 2, / 3,2026-02-01"
    assert answer(rules, table, d={"type": "date"}) == ("p(1) q(3)", "p(2) q(2)")


def test_a_window_of_days_does_not_list_every_pair():
    days = [date(2026, 1, 1) + timedelta(3 * row) for row in range(300)] + [date(2026, 1, 2)]
    table = loaded("id,d\n" + "".join(f"{row},{day}\n" for row, day in enumerate(days)), key="id")
    solution = solve("p(P,Q) :- d(P,D), d(Q,E), D < E, E - D <= 2. #show p/2.", {"t": table})
    assert solution.known == ["p(0,300)", "p(300,1)"]
    assert max(row.rows_out for row in solution.rows(JoinRow)) == len(days)


OWNERSHIP = """blocked(1). blocked(2). #show blocked/1.
               blocked(C) :- t(_,C), #sum { S,O : pct(O,C,S), blocked(O) } >= 50."""
HOLDINGS = "o,c,pct / 1,3,30.5 / 2,3,19.5 / 3,4, / 9,4,60 / 4,5,50 / 5,4,1 / 6,7,90 / 7,6,90"


@pytest.mark.parametrize("shares", ["0..100", "0.."])
def test_ownership_is_summed_inside_a_recursion(shares):
    known = "blocked(1) blocked(2) blocked(3)"
    assert answer(OWNERSHIP, HOLDINGS, ["o", "c"], pct=shares) == (known, "blocked(4) blocked(5)")


def test_a_long_chain_of_owners_is_left_to_the_solver():
    shares = {20: "", 30: 49.5}
    chain = " / ".join(["o,c,pct", *(f"{c - 1},{c},{shares.get(c, 60)}" for c in range(2, 40))])
    known, possible = answer(OWNERSHIP, f"{chain} / 50,51,90 / 51,50,90", ["o", "c"], pct="0..100")
    assert set(known.split()) == {f"blocked({company})" for company in range(1, 20)}
    assert set(possible.split()) == {f"blocked({company})" for company in range(20, 30)}


def test_a_share_that_could_be_negative_is_refused_only_on_a_cycle():
    chain = "o,c,pct / 1,3,60 / 1,4,60 / 3,4, / 4,5,50"
    known = "blocked(1) blocked(2) blocked(3)"
    assert answer(OWNERSHIP, chain, ["o", "c"]) == (known, "blocked(4) blocked(5)")
    with pytest.raises(InputError, match=r"negative, the blank `pct` at people\.csv row 4"):
        answer(OWNERSHIP, "o,c,pct / 1,4,60 / 4,3,50 / 3,4,", ["o", "c"])
    cured = OWNERSHIP.replace("blocked(O) }", "blocked(O), S >= 0 }")
    assert answer(cured, f"{chain} / 5,3,1", ["o", "c"]) == (f"{known} blocked(4) blocked(5)", "")


def test_shares_that_add_up_to_at_most_100_narrow_a_blank():
    rules = f"{OWNERSHIP} :- t(_,C), #sum {{ S,O : pct(O,C,S) }} > 100."
    found = answer(rules, HOLDINGS, ["o", "c"], evidence=True, pct="0..100")
    assert found == ("blocked(1) blocked(2) blocked(3)", "")


@pytest.mark.parametrize("match", ["n(I,N)", "n(I,M), M = N"])
def test_blank_numbers_can_fall_in_one_group(match):
    rules = f"total(S) :- n(_,N), S = #sum {{ K,I : k(I,K), {match} }}."
    assert answer(rules, "id,k,n / 1,3, / 2,1,", n="0..1000") == ("", "total(1) total(3) total(4)")

"""`verify` takes decimals, dates and ranged blanks, and fails a wrong answer about them."""

from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from support.numeric_policies import random_case
from support.seeds import PROGRAMS
from support.verifying import forged, sampled, stored, verified, with_first

pytestmark = [
    pytest.mark.filterwarnings("ignore::kenflow.KenflowWarning"),
    pytest.mark.usefixtures("sums_of_distinct_values"),
]

XY = {
    "id": [1, 2, 3, 4],
    "x": [None, 7.5, None, 6.0],
    "y": [None, 2.5, 4.0, None],
    "g": [1, 1, 2, 2],
}
HOLDINGS = {
    "owner": list("aabcbcde"),
    "firm": list("bccbdded"),
    "pct": [None, 30.0, None, 20.0, 25.0, 24.5, 90.0, 40.0],
}


def over_xy(rules, domains=None, **options):
    domains = {"t.x": "0..10", "t.y": "0..10"} if domains is None else domains
    load = {"t": {"columns": {"x": {"type": "decimal"}, "y": {"type": "decimal"}}}}
    return stored(rules, {"t": XY}, keys={"t": "id"}, domains=domains, load=load, **options)


def rows_of(solve, name):
    return [tuple(row.values())[:-1] for row in solve.results[name].read().to_pylist()]


def with_rows(rows):
    def change(table):
        cells = [dict(zip(table.column_names, (*row, 1), strict=True)) for row in rows]
        return pa.Table.from_pylist(cells, table.schema)

    return change


def assert_only_its_own_answer_passes(solve, name):
    row = verified(solve)
    assert (row.verdict, row.faults, row.not_proved) == ("verified", [], [])
    *others, (*cells, status) = rows_of(solve, name)
    for rows in (others, [*others, (*cells, "known" if status == "possible" else "possible")]):
        assert verified(forged(solve, name, with_rows(rows))).verdict == "failed"


@pytest.mark.parametrize(
    "rules",
    [
        "p(P) :- x(P,X), y(P,Y), X + Y <= 14.",
        "p(P) :- x(P,X), y(P,Y), X / (Y * Y) >= 0.625.",
        "n(P,X-Y) :- x(P,X), y(P,Y). p(P) :- n(P,N), n(Q,N), P < Q, not n(P,2).",
        "p(G) :- g(_,G), #sum{ X,P : g(P,G), x(P,X) } <= 17.5.",
        "p(G,S) :- g(_,G), S = #sum{ X,P : g(P,G), x(P,X), y(P,Y), Y > 3 }.",
        "p(G) :- g(_,G), #count{ V : g(P,G), x(P,V); V : g(P,G), y(P,V) } = 4.",
        "p(G) :- g(_,G), M = #min{ X,P : g(P,G), x(P,X) }, M <= 6.",
        "q(P) :- x(P,X), y(P,Y), X > Y. p(P) :- t(P), &m{ q(P) }, not &k{ q(P) }.",
        ":- x(P,X), y(P,Y), X + Y > 10. p(P) :- x(P,X), X <= 6.",
        "p(P, f(X * 1.05), X / 7) :- x(P,X).",
        "p(P,@sqrt(X)) :- x(P,X), y(P,Y), @round(@max(X,Y)) >= 7.",
        "p(P) :- x(P,X), y(P,Y), 142 * (X / 0.7) ** -1.2 * 0.9938 ** Y >= 10.",
        "c(P,X) :- x(P,X). c(P,X+3) :- c(P,X), X < 10. p(P) :- c(P,X), X >= 12.",
        "p(P) :- x(P,X), @ln(X + 1) < 1. q(P) :- x(P,X), @ln(X + 1) > 1. p(P) :- q(P).",
        "b(1). b(N+1) :- b(N), N < 3, #sum{ X-3,P : x(P,X), P <= N } != 5. p(N) :- b(N).",
        "p(G,S) :- g(_,G), S = #sum+{ X-3,P : g(P,G), x(P,X) }.",
        "p(S) :- S = #sum{ @sqrt(P),P : x(P,X), X > 7 }.",
        "p(P) :- x(P,X), @ln(X + 1) + @exp(0.1) < 3.51.",
    ],
)
def test_each_form_of_blank(rules):
    arity = rules.rpartition(". p(")[2].partition(" :-")[0].count(",") + 1
    assert_only_its_own_answer_passes(over_xy(f"{rules} #show p/{arity}."), "p")


def test_comparisons_that_can_each_hold_but_not_together():
    solve = over_xy("p(P) :- x(P,X), y(P,Y), X + Y > 10, X - Y > 4, X < 6. p(2). #show p/1.")
    assert verified(solve).verdict == "verified"
    wrong = forged(solve, "p", with_rows([(1, "possible"), (2, "known")]))
    assert verified(wrong).faults[1:] == ["p(1) is stored as possible, and clingo finds it false"]


@pytest.mark.parametrize(("relation", "status"), [("<", "possible"), ("<=", "known")])
def test_a_row_on_the_boundary(relation, status):
    solve = over_xy(f"p(P) :- x(P,X), y(P,Y), P = 3, X + Y {relation} 14. #show p/1.")
    assert rows_of(solve, "p") == [(3, status)]
    assert_only_its_own_answer_passes(solve, "p")


def test_a_value_of_a_blank_may_be_spelt_out_only_where_every_filling_gives_it():
    solve = over_xy("p(P,@min(X,0) + 0.5) :- x(P,X), P < 3. q(P,X + 0.5) :- x(P,X), P < 3.")
    spelt = with_rows([(1, Decimal("0.5"), "known"), (2, Decimal("0.5"), "known")])
    assert verified(forged(solve, "p", spelt)).verdict == "verified"
    assert verified(forged(solve, "q", with_first("arg2", Decimal("0.5")))).verdict == "failed"


def test_one_blank_limit_that_meets_many_amounts():
    solve = stored(
        "p(P) :- amount(P,A), cap(_,C), A * 2 - 100 < C / 2.0 + 0.5. #show p/1.",
        {"t": {"id": range(300), "amount": range(300)}, "caps": {"id": [1, 2], "cap": [None, 0.5]}},
        keys={"t": "id", "caps": "id"},
        domains={"caps.cap": "100..700"},
        load={"caps": {"columns": {"cap": {"type": "decimal"}}}},
    )
    assert rows_of(solve, "p")[-1] == (225, "possible")
    assert_only_its_own_answer_passes(solve, "p")


def test_a_sum_inside_a_recursion_does_not_support_itself():
    solve = stored(
        'blocked("a"). blocked(C) :- own(_,C), #sum{ S,O : pct(O,C,S), blocked(O) } >= 50.',
        {"own": HOLDINGS},
        keys={"own": ["owner", "firm"]},
        domains={"own.pct": "0..100"},
    )
    answer = [("a", "known"), ("b", "possible"), ("c", "possible")]
    assert rows_of(solve, "blocked") == answer
    assert_only_its_own_answer_passes(solve, "blocked")
    # d and e hold enough of each other, but nothing starts them off.
    circular = with_rows([*answer, ("d", "possible"), ("e", "possible")])
    assert verified(forged(solve, "blocked", circular)).verdict == "failed"


def test_decimals_and_dates_in_results():
    solve = stored(
        "third(P,A/3.0) :- a(P,A). due(P,D+30) :- d(P,D). seen(P,T-0.25) :- at(P,T). "
        "recent(P) :- d(P,D), D <= today, today - D <= 90.",
        {
            "t": {
                "id": [1, 2],
                "a": [1.1, 3.0],
                "d": [date(2026, 1, 31), None],
                "at": [datetime(2026, 1, 1, 6), datetime(2026, 1, 1, 8, 30, 0, 500)],
            }
        },
        keys={"t": "id"},
        constants={"today": "2026-05-01"},
    )
    assert_only_its_own_answer_passes(solve, "recent")
    for name, cell in (
        ("third", Decimal("0.366666666666")),
        ("third", None),
        ("due", date(2026, 3, 1)),
        ("seen", datetime(2026, 1, 1, 0, 0, 1)),
    ):
        assert verified(forged(solve, name, with_first("arg2", cell))).verdict == "failed"


def test_a_total_past_32_bits():
    solve = stored(
        "pay(5000000). e(P) :- hours(P,H), H >= 30. total(S) :- S = #sum{C,P : e(P), pay(C)}. "
        "bal(acct(0),0,20000000). bal(A,Y+1,C*105/100) :- bal(A,Y,C), Y < 3.",
        {"staff": {"id": range(501), "hours": [40] * 500 + [None]}},
        keys={"staff": "id"},
    )
    assert rows_of(solve, "total") == [(2_500_000_000, "possible"), (2_505_000_000, "possible")]
    assert_only_its_own_answer_passes(solve, "total")


def test_bounds_of_decimals():
    solve = over_xy(
        "cost(P,1.0/3) :- x(P,X), y(P,Y), X + Y > 12. cost(P,0.5) :- x(P,X), y(P,Y), X + Y < 11. "
        "share(P,X*2) :- x(P,X).",
        outputs={"cost": {"columns": ["id", "amount"]}, "share": {"columns": ["id", "amount"]}},
        bounds={"spend": {"sum": "cost.amount"}, "shares": {"sum": "share.amount"}},
    )
    row = verified(solve)
    assert "the bounds `spend`" in row.proved
    assert "`shares`: some of its rows" in row.not_proved[0]
    assert verified(forged(solve, "spend", with_first("max", Decimal("2.5")))).verdict == "failed"


def test_a_sample_keeps_each_blank_with_its_range():
    solve = stored(
        "p(P) :- x(P,X), X * 2 > 9.",
        {"t": {"id": range(12), "x": [None, 5, None] * 4, "low": range(12), "high": range(1, 13)}},
        keys={"t": "id"},
        domains={"t.x": {"min": "low", "max": "high"}},
    )
    assert [sampled(solve, seed).verdict for seed in range(3)] == ["verified"] * 3


@pytest.mark.parametrize("link", ["home(P,H)", "member(H,P)"])
def test_a_sample_of_households_has_all_their_members(link):
    solve = stored(
        "member(H,P) :- home(P,H). net(P,I*0.8) :- income(P,I). "
        f"poor(H) :- home(_,H), #sum{{ N,P : {link}, net(P,N) }} <= 20.",
        {"t": {"id": range(18), "home": [*range(6)] * 3, "income": [5, 8, 12, None, 9, 30] * 3}},
        keys={"t": "id"},
        domains={"t.income": "0.."},
    )
    row = sampled(solve)
    assert "for 4 of the 6 keys of `home`" in row.proved[0]
    assert "joins rows" not in " ".join(row.not_proved)
    assert sampled(forged(solve, "poor", lambda table: table[:0])).verdict == "failed"


@pytest.mark.parametrize("seed", range(PROGRAMS // 500))
def test_a_random_policy_passes_with_no_other_answer(seed):
    case = random_case(seed, is_small=seed % 2 == 0)
    Path("person.csv").write_text(case.csv)
    load = {"person": {"key": "id", "columns": case.columns}}
    solve = stored(case.text, {"person": "person.csv"}, load=load)
    assert verified(solve).verdict == "verified"
    for name in [name for name, file in solve.results.items() if file.rows][-1:]:
        assert_only_its_own_answer_passes(solve, name)


def test_a_run_of_the_first_release_is_not_failed_for_what_numbers_meant_then():
    solve = stored("p(X*X) :- X = 100000. q(1).")
    wrapped = forged(solve, "p", with_first("arg1", 1_410_065_408))
    row = verified(wrapped._replace(saw_decimals_as_text=True))
    assert (row.verdict, row.faults) == ("cannot_check", [])
    assert "an earlier kenflow" in row.not_proved[0]
    plain = stored("q(1).")._replace(saw_decimals_as_text=True)
    assert verified(forged(plain, "q", with_first("arg1", 2))).verdict == "failed"


def test_a_value_that_is_firm_in_only_some_cases_of_a_total():
    solve = over_xy("p(@max(0, 5 - S)) :- S = #sum{ X,P : x(P,X), y(P,Y), Y > 3, P > 2 }.")
    assert set(rows_of(solve, "p")) == {(0, "possible"), (None, "possible")}
    assert_only_its_own_answer_passes(solve, "p")


def test_a_day_past_the_calendar_can_be_compared():
    table = {"id": [1, 2], "d": [date.max, date.min]}
    rules = "p(P) :- d(P,D), D + 30 > 2026-01-01."
    solve = stored(rules, {"t": table}, keys={"t": "id"})
    assert rows_of(solve, "p") == [(1, "known")]
    assert verified(solve).verdict == "verified"


def test_shares_with_no_domain_where_no_firm_holds_itself():
    holdings = {"owner": list("aabc"), "firm": list("bccd"), "pct": [60.0, 55.0, None, 90.0]}
    rules = 'p("a"). p(C) :- h(_,C), #sum{ S,O : pct(O,C,S), p(O) } >= 50. #show p/1.'
    solve = stored(rules, {"h": holdings}, keys={"h": ["owner", "firm"]})
    assert [status for _, status in rows_of(solve, "p")] == ["known"] * 2 + ["possible"] * 2
    assert_only_its_own_answer_passes(solve, "p")


def test_three_years_of_interest_at_a_blank_rate():
    rules = """
        owed(0,1000). owed(M+1, B * (1 + R / 12.0) - 30) :- owed(M,B), rate(_,R), M < 36.
        p(1) :- owed(36,B), B <= 0. p(2) :- owed(36,B), B <= 100. #show p/1.
    """
    table = {"id": [1], "rate": pa.nulls(1, pa.float64())}
    solve = stored(rules, {"t": table}, keys={"t": "id"}, domains={"t.rate": "0..0.1"})
    assert rows_of(solve, "p") == [(1, "possible"), (2, "known")]
    assert verified(solve).verdict == "verified"

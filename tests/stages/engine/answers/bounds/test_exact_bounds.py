"""Bounds on decimal weights, and on weights that rest on blank numbers."""

from decimal import Decimal

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.bounds import BoundRow
from kenflow.schemas.traces.joins import JoinRow
from support.deciding import decide, loaded

PEOPLE = "id,home,income,fee\n1,7,500,-1.25\n2,7,?,0.5\n3,8,?,2.75\n"
OUTPUTS = {"cost": {"columns": ["id", "amount"], "over": "person"}}


def bounded(rules, bound=None, domain=None, kind="decimal", **settings):
    income = {"type": kind, "domain": domain or {"min": 0}}
    tables = {"person": loaded(PEOPLE, key="id", columns={"income": income})}
    bounds = {"total": bound or {"sum": "cost.amount"}}
    settings = {"outputs": OUTPUTS, "bounds": bounds} | settings
    return decide(f"{rules} #show cost/2.", tables, **settings)


def ends(*arguments, **settings):
    rows = bounded(*arguments, **settings).rows("total")
    texts = (
        ["-" if end is None else f"{Decimal(end).normalize():f}" for end in r[-3:-1]] for r in rows
    )
    return "; ".join(map(" ".join, texts))


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ("cost(P, 0.1*I) :- income(P,I), I < 1000.", "50 250"),
        ("cost(P, 0.1*I) :- income(P,I).", "50 -"),
        ("cost(P, 100-I) :- income(P,I), I > 30.", "- -260"),
        ("cost(P, I) :- income(P,I), P = 2. cost(1, -I) :- income(2,I).", "0 0"),
        ("cost(P, @max(0, 300-0.3*I)) :- income(P,I).", "150 750"),
        ("cost(P, I) :- income(P,I), I = 40. cost(P, 40) :- income(P,I), I = 40.", "0 80"),
        ("cost(P, I*I) :- income(P,I), I < 3.", "0 18"),
        ("cost(P, @round(0.1*I, 2)) :- income(P,I), I < 10.05.", "0 2"),
        ("cost(P, @round(-0.1*I, 2)) :- income(P,I), I <= 10.05.", "-2.02 0"),
        ("cost(1, @round(I); 2, -I) :- income(2,I), I < 1.", "-0.5 0.5"),
        ("cost(P, -1-I*I) :- income(P,I), P = 2.", "- -1"),
        ("cost(P, @sqrt(I)) :- income(P,I), P = 2, I <= 2.", "0 1.414213562374"),
        ("cost(P, 1.0/I) :- income(P,I), I < 10.", "0 -"),
        ("cost(P, -0.5) :- income(P,I), I+P < 900.", "-1.5 -0.5"),
        ("cost(P, 1.0/3) :- income(P,I), I < 900.", "0.333333333333 1"),
        ("cost(P, P/3.0) :- income(P,I), P < 3.", "1 1"),
        ("cost(P, P/7.0+P/3.0) :- income(P,I), I > 900.", "0 2.380952380953"),
        ("cost(P, @sqrt(P)) :- income(P,I), I < 900, P < 3.", "1 2.414213562374"),
        ("cost(P, 10.0**18+0.25) :- income(P,I), I < 9. cost(2, -0.25) :- cost(2,_).",
         "0 2000000000000000000.25"),
    ],
)  # fmt: skip
def test_the_ends_are_the_infimum_and_the_supremum(rules, expected):
    assert ends(rules) == expected


def test_whole_blanks_reach_only_whole_numbers():
    rules = "cost(P, 2*I) :- income(P,I), I < 1000."
    assert ends(rules, kind="integer") == "1000 4996"
    assert bounded(rules, kind="integer").tables["total"]["max"].type == pa.int64()
    assert bounded(rules).tables["total"]["max"].type == pa.decimal128(38, 1)


def test_a_weight_on_a_households_sum_needs_no_solver():
    rules = """pooled(H,S) :- home(_,H), S = #sum{ I,P : income(P,I) }.
    cost(H-6, 0.5*(2000-S)) :- pooled(H,S), S <= 2000."""
    decided = bounded(rules, {"sum": "cost.amount", "by": "id"})
    assert [row[:3] for row in decided.rows("total")] == [(1, 0, 750), (2, 0, 750), (3, 0, 0)]
    (row,) = (row for row in decided.trace if isinstance(row, BoundRow))
    assert (row.linear_clusters, row.solver_clusters) == (1, 0)


def test_rows_that_pose_the_same_problem_are_solved_once():
    decided = bounded("cost(P, I*I*I) :- income(P,I), I < 3.")
    (row,) = (row for row in decided.trace if isinstance(row, BoundRow))
    assert (row.solver_clusters, row.solver_problems) == (2, 1)


def test_decimals_of_a_linked_table():
    rules = "cost(P, 1) :- income(P,I), I < 900."
    assert ends(rules, {"sum": "cost.fee"}) == "-1.25 2"
    assert ends(rules, {"sum": "cost.fee", "by": "home"}) == "-1.25 -0.75; 0 2.75"


def test_evidence_and_world_views_narrow_a_weight():
    rules = "cost(P, I) :- income(P,I). :- income(_,I), I > 700."
    assert ends(rules, evidence=True) == "500 1900"
    rules = """a :- not &k{b}. b :- not &k{a}. cost(P, I) :- income(P,I), I < 10, a.
    cost(P, -I) :- income(P,I), I < 20, b."""
    assert sorted(ends(rules).split("; ")) == ["-40 0", "0 20"]


def test_rows_whose_values_coincide_count_once():
    rules = "cost(1, I) :- income(_,I)."
    assert ends(rules, {"count": "cost"}) == "1 3"
    assert ends(rules, domain={"min": 400, "max": 500}) == "500 1500"
    assert ends(rules, {"count": "cost"}, {"min": 600}) == "2 3"


@pytest.mark.parametrize(
    ("rules", "bound", "message"),
    [
        (
            "cost(P, I) :- income(P,I).",
            {"count": "cost", "by": "amount"},
            r"`amount` rests on a blank in cost\(2,_\).*\nGroup by a band",
        ),
        (
            "{ cost(P, I*I*N) : N = 1..9 } :- income(P,I), P = 2.",
            None,
            r"rests on `income` at people.csv row 3, .* over 256 ways.\nFill in that cell",
        ),
        (
            "cost(1, of(I)) :- income(_,I).",
            {"count": "cost"},
            "inside a compound term .*\nGive the predicate the key",
        ),
        ('cost(P, "2026-01-01"+P) :- person(P).', None, "holds '2026-01-02', which is no number"),
    ],
)
def test_what_cannot_be_settled_is_refused_with_its_cure(rules, bound, message):
    with pytest.raises(InputError, match=message) as refusal:
        bounded(rules, bound)
    assert refusal.value.setting[:2] == ("bounds", "total")


def test_weights_of_both_signs_in_a_table_that_feeds_no_rule():
    tables = {
        "person": loaded("id\n1\n2\n3\n", key="id"),
        "fees": loaded("id,fee\n1,1\n2,-0.5\n3,2\n", "fees", key="id"),
    }
    decided = decide(
        "adult(1). { adult(P) } :- person(P).",
        tables,
        facts={"person": "person"},
        outputs={"adult": {"over": "fees"}},
        bounds={"total": {"sum": "adult.fee"}},
    )
    assert decided.rows("total") == [(Decimal("0.5"), 3, 1)]


def test_weights_of_one_sign_there_need_only_two_fixpoints(monkeypatch):
    monkeypatch.setattr("kenflow.stages.engine.over_tables.place", lambda *_: None)  # no row engine
    tables = {
        "person": loaded("id\n1\n2\n", key="id", uncertain_if="id = 2"),
        "fees": loaded("id,fee\n1,1\n2,5\n", "fees", key="id"),
    }
    decided = decide(
        "adult(P) :- person(P).",
        tables,
        facts={"person": "person"},
        outputs={"adult": {"over": "fees"}},
        bounds={"total": {"sum": "adult.fee"}},
    )
    assert decided.rows("total") == [(1, 6, 1)]
    assert {row.purpose for row in decided.trace if isinstance(row, JoinRow)} == {"lower", "upper"}


@pytest.mark.parametrize(
    ("weight", "expected"), [("1.5-P", "-2 0.5"), ("@ln(P/2.0)", "-0.69314718056 0.405465108109")]
)
def test_free_rows_whose_decimals_have_both_signs(weight, expected):
    tables = {"person": loaded("id\n1\n2\n3\n", key="id")}
    rules = f"{{ in(P) }} :- person(P). cost(P, {weight}) :- in(P)."
    rows = decide(rules, tables, bounds={"total": {"sum": "cost.arg2"}}).rows("total")
    assert rows == [(*map(Decimal, expected.split()), 1)]


def test_days_since_a_blank_date():
    domain = {"min": "1900-01-01"}
    table = loaded("id,due\n1,2026-01-20\n2,?\n", key="id", columns={"due": {"domain": domain}})
    rules = 'fine(P, 0.5*("2026-02-01"-D)) :- due(P,D), D <= "2026-01-25".'
    decided = decide(rules, {"loan": table}, bounds={"total": {"sum": "fine.arg2"}})
    assert decided.rows("total") == [(6, 23032, 1)]


def test_numbers_with_many_digits():
    rules = """cost(P, 0.1234567890123456789*I) :-
    income(P,I), 3.000000000000001*I <= 6.000000000000002."""
    assert ends(rules) == "0 0.4938271560493827156"

"""The sentences of `why` and `ask` for rules: their words, and that batching changes none."""

import pyarrow as pa
import pytest

from kenflow.stages.explain.sentences import outcomes, pools
from kenflow.stages.explain.sentences.columns import Explainer
from support import random_households
from support.both_engines import solved
from support.loading import load
from support.seeds import PROGRAMS

MEMBERS = "id,home,age,wage\n1,1,40,9000\n2,1,12,\n3,2,70,20000\n4,2,,500\n5,3,30,\n6,3,8,\n"


def table(text, name="t", key="id", **settings):
    return load(text, path=f"{name}.csv", **settings, **({"key": key} if key else {})).table


def sheet(rules, tables, shown="ok", **settings):
    """Returns each row's status, `why` and `ask`, by its first column."""
    rows = solved(rules, tables, why=True, **settings).tables[shown].to_pylist()
    return {row["arg1"]: (row["status"], row["why"], row["ask"]) for row in rows}


@pytest.mark.parametrize("engine", ["rows", "search"])
def test_a_row_with_a_lookup(engine):
    rules = """
        low(H) :- income(H, I), region(H, R), limit(R, L), I <= L.
        low(H) :- income(H, I), I <= 28000, age(H, A), A >= 67.
        ok(H) :- low(H), savings(H, S), S < 16000.
        ask(H) :- &m{ ok(H) }, not &k{ ok(H) }.
        limit("north", 18000). limit("south coast", 21000).
        #show ok/1. #show ask/1.
    """
    text = "id,region,age,income,savings\n1,north,30,9000,0\n2,south coast,30,22000,0\n"
    tables = {"t": table(text + "3,north,30,,0\n4,,30,20000,0\n5,north,,,0\n6,,,,20000\n")}
    assert sheet(rules, tables, engine=engine) == {
        1: (
            "known",
            "region is north and income is at most 18000 and savings is below 16000",
            None,
        ),
        2: ("no", 'income is above 21000 and region is "south coast" and age is below 67', None),
        3: ("possible", "holds if income is at most 18000", "income"),
        4: ("possible", 'holds if region is "south coast"', "region"),
        5: (
            "possible",
            "holds if income is at most 18000 or (income is at most 28000 and age is at least 67)",
            "income",
        ),
        6: ("no", "savings is at least 16000", None),
    }
    asked = sheet(rules, tables, "ask", engine=engine)[3]
    assert asked == ("known", "ok is only possible (holds if income is at most 18000)", None)


def test_a_row_that_is_known_by_cases_has_the_conditions_of_each():
    rules = """
        public(P) :- employer(P, "state").
        ok(P) :- public(P), school(P, S), S >= 13.
        ok(P) :- not public(P), hours(P, H), H >= 40.
        #show ok/1.
    """
    found = sheet(rules, {"t": table("id,employer,school,hours\n1,,14,45\n2,state,9,45\n")})
    assert found[1][1] == "school is at least 13 and hours is at least 40, whatever employer is"


@pytest.mark.parametrize(
    ("test", "cells", "why", "ask"),
    [
        ("3 * X <= Y", ",100", "holds if x is at most 33", "x"),
        ("X + Y = 7", ",3", "holds if x is 4", "x"),
        ("X != Y", ",3", "holds if x is not 3", "x"),
        ("X < Y", ",", "holds if x is below y", "x"),
        ("X * Y > 12", ",", "holds if x * y is above 12", "x"),
        # No x settles it, since y can outweigh it either way.
        ("X + 200 * Y >= 300", ",", "holds if x + 200 * y is at least 300", "y"),
        ("X / Y < 9", "1,0", "y is 0", None),
    ],
)
def test_a_test_is_solved_for_its_blanks(test, cells, why, ask):
    columns = {name: {"type": "integer", "domain": {"min": 0, "max": 100}} for name in "xy"}
    tables = {"t": table(f"id,x,y\n1,{cells}\n", columns=columns)}
    assert sheet(f"ok(P) :- x(P, X), y(P, Y), {test}. #show ok/1.", tables)[1][1:] == (why, ask)


def test_numbers_are_in_the_tables_own_units():
    text = "id,gpa,seen,weight,height\n1,,2026-06-01,80,1.6\n2,3.6,,80,1.6\n3,3.6,2026-06-01,,1.6\n"
    rules = """
        bmi(P, W / H**2) :- weight(P, W), height(P, H).
        ok(P) :- gpa(P, G), G >= 350, seen(P, D), 2026-07-01 - D <= 90, bmi(P, B), B >= 30.
        #show ok/1.
    """
    columns = {"gpa": {"scale": 100}, "height": {"type": "decimal"}, "weight": {"type": "decimal"}}
    found = sheet(rules, {"t": table(text + "4,3.6,2026-06-01,80,1.6\n", columns=columns)})
    assert [why for _, why, _ in found.values()] == [
        "holds if gpa is at least 3.5",
        "holds if seen is on or after 2026-04-02",
        "holds if weight is at least 76.8",
        "gpa is at least 3.5 and seen is on or after 2026-04-02 and bmi is at least 30",
    ]


@pytest.mark.parametrize("fewest_rows", [1, 1000], ids=["pooled", "group by group"])
def test_totals(fewest_rows, monkeypatch):
    monkeypatch.setattr(pools, "FEWEST_ROWS", fewest_rows)
    rules = """
        ok(H) :- house(H), #sum{ W, P : home(P, H), wage(P, W) } <= 19000.
        young(H) :- house(H), #count{ P : home(P, H), age(P, A), A < 18 } >= 1.
        #show ok/1. #show young/1.
    """
    members = table(MEMBERS, "member", columns={"wage": {"domain": {"min": 0}}})
    tables = {"house": table("id\n1\n2\n3\n4\n", "house"), "member": members}
    both = "holds if wage of member 5 + wage of member 6 is at most 19000"
    assert sheet(rules, tables) == {
        1: ("possible", "holds if wage of member 2 is at most 10000", "wage of member 2"),
        2: ("no", "total wage is above 19000", None),
        3: ("possible", both, "wage of member 5"),
        4: ("known", "total wage is at most 19000", None),
    }
    young = sheet(rules, tables, "young")
    assert young[1][1] == "number of member rows (where age is below 18) is at least 1"
    assert young[2][1:] == ("holds if age of member 4 is below 18", "age of member 4")


def test_a_large_group_asks_for_the_blank_that_can_change_most(monkeypatch):
    monkeypatch.setattr(pools, "FEWEST_ROWS", 1)
    rows = [f"{n},{n % 2},,{100 if n == 9 else 1}\n" for n in range(20)]
    columns = {"wage": {"type": "integer", "domain": {"min": 0, "max": "most"}}}
    tables = {"member": table("id,home,wage,most\n" + "".join(rows), "member", columns=columns)}
    rules = "ok(H) :- home(_, H), #sum{ W, P : home(P, H), wage(P, W) } <= 50. #show ok/1."
    assert sheet(rules, tables) == {
        0: ("known", "total wage is at most 50", None),
        1: ("possible", "holds if total wage is at most 50", "wage of member 9"),
    }


def test_a_recursion_over_uncertain_rows():
    text = "a,b,sure\n1,2,1\n2,3,0\n3,2,1\n1,4,0\n4,3,0\n3,5,0\n"
    links = table(text, "link", ["a", "b"], uncertain_if="sure = 0")
    rules = "ok(Y) :- link(1, Y). ok(Y) :- ok(X), link(X, Y). #show ok/1."
    found = sheet(rules, {"link": links})
    assert found[2] == ("known", "link (1, 2) exists", None)
    either = "link (2, 3) exists or (link (1, 4) exists and link (4, 3) exists)"
    assert found[3] == ("possible", f"holds if {either}", "whether link (2, 3) exists")
    assert found[5][1] == f"holds if link (3, 5) exists and ({either})"


def test_a_sentence_that_is_cut_says_so():
    names = [f"question_{number}" for number in range(12)]
    tests = [f"{name}(P, 1)" for name in names]
    rules = f"ok(P) :- {', '.join(tests)}. {' '.join(f'any(P) :- {own}.' for own in tests)}"
    tables = {"t": table(f"id,{','.join(names)}\n1{',1' * 12}\n2{',' * 12}\n")}
    every = sheet(rules, tables)
    assert every[1][1].startswith("question_0 is 1 and")
    assert every[1][1].endswith(", and more")
    assert every[2][1] == "depends on question_0, question_1, question_2 and 9 more"
    assert sheet(rules, tables, "any")[2][1].endswith("is 1, among other cases")


def test_choices_evidence_and_shown_terms():
    tables = {"t": table("id,hours\n1,\n2,5\n")}
    chosen = sheet("{ pick(P) } :- t(P). ok(P) :- pick(P).", tables)
    assert chosen[1] == ("possible", "holds if pick(1) is chosen", None)
    rules = "ok(P) :- hours(P, H), H >= 3. :- hours(_, H), H < 4."
    evident = sheet(rules, tables, evidence=True)
    assert evident[1] == ("known", "hours is at least 3, given the evidence", None)
    rules = "#show. #show ok(P) : hours(P, H), H > 3. #show P : hours(P, H), H < 9."
    assert sheet(rules, tables)[2] == ("known", "hours is above 3", None)
    assert sheet(rules, tables, "term")[2] == ("known", "hours is below 9", None)


def test_a_table_that_has_only_some_of_the_keys_is_named():
    rules = 'ok(P) :- age(P, A), A > 9, not reason(P, "fraud"). #show ok/1.'
    tables = {"t": table("id,age\n1,30\n2,30\n"), "ban": table("id,reason\n2,\n", "ban")}
    found = sheet(rules, tables)[2]
    assert found == ("possible", "holds if reason of ban 2 is not fraud", "reason of ban 2")


def test_braces_that_ask_whether_a_cell_is_blank():
    rules = "ok(P) :- &m{ hours(P, H) }, not &k{ hours(P, H) }. #show ok/1."
    found = sheet(rules, {"t": table("id,hours\n1,\n2,5\n")})
    assert [why for _, why, _ in found.values()] == ["hours is blank", "hours is filled in"]


def test_rules_that_cannot_be_followed_are_warned_of():
    tables = {"t": table("id,hours\n1,\n")}
    rules = "p(P, 0) :- t(P). p(P, N + 1) :- &k{ p(P, N) }, N < 1. #show p/2."
    found = solved(rules, tables, why=True, semantics="k15")
    assert found.tables["p"]["why"][1].as_py().startswith("no short reason can be given, since")
    assert any("`why` has no reason for" in warning for warning in found.warnings)


@pytest.mark.parametrize("seed", range(max(PROGRAMS // 500, 1)))
def test_a_row_has_the_same_sentence_alone_and_in_a_batch(seed, monkeypatch):
    """One row is worked out with Python's numbers, and many a column at a time."""
    columns, compared = Explainer.columns, []

    def both_ways(explainer, signature, rows):
        some = rows[:12]
        copies = columns(explainer, signature, pa.concat_tables([some] * 5))
        alone = [columns(explainer, signature, some[at : at + 1]) for at in range(len(some))]
        for at, texts in enumerate(copies):
            assert texts.to_pylist() == [own[at][0].as_py() for own in alone] * 5
        compared.append(len(some))
        return columns(explainer, signature, rows)

    monkeypatch.setattr(Explainer, "columns", both_ways)
    monkeypatch.setattr(outcomes, "FEWEST_ROWS", 2)
    case = random_households.random_case(seed, is_plain=seed % 2)
    found = solved(case.rules, random_households.loaded(case), why=True)
    assert any(compared)
    assert not [warning for warning in found.warnings if "`why`" in warning]


@pytest.mark.parametrize("copies", [1, 5])
def test_limits_have_the_signs_that_the_cells_were_written_with(copies):
    rules = """
        ok(H) :- pay(H, P), rent(H, R), P - R <= 1234567.5, share(H, S), S < 0.125.
        ok(H) :- share(H, S), S * 100 > 90.
        #show ok/1.
    """
    rows = ["£10,£2,5%", ",£2,5%", "£10,£2,", '"£9,999,999",£0,95%', ',"£2,000,000",50%']
    text = "".join(f"{at},{row}\n" for at, row in enumerate(rows * copies))
    found = sheet(rules, {"t": table("id,pay,rent,share\n" + text)})
    assert [found[at][1] for at in range(5)] == [
        "pay - rent is at most £1,234,567.50 and share is below 12.5%",
        "holds if pay is at most £1,234,569",
        "holds if share is below 12.5% or share is above 90%",
        "share * 100 is above 90",
        "share is at least 12.5% and share * 100 is at most 90",
    ]


def test_what_all_members_lack_is_said_once_and_so_is_a_range():
    rules = """
        child(H) :- home(P, H), age(P, A), A < 18.
        ok(H) :- rent(H, R), R < 900, R >= 100, not child(H).
        #show ok/1.
    """
    members = table("id,home,age\n1,1,40\n2,1,30\n3,2,\n4,2,50\n", "member")
    found = sheet(rules, {"t": table("id,rent\n1,500\n2,\n"), "member": members})
    within = "rent is at least 100 and below 900"
    assert found[1][1] == f"{within} and no member with home 1 has age below 18"
    assert found[2][1] == f"holds if {within} and age of member 3 is at least 18"


def test_a_search_that_leads_nowhere_names_the_rows_that_it_found():
    links = table("a,b\n1,2\n3,4\n", "link", ["a", "b"])
    rules = "ok(Y) :- link(1, Y). ok(Y) :- link(X, Y), ok(X). #show ok/1."
    outputs = {"ok": {"over": "t"}}
    found = sheet(rules, {"link": links, "t": table("id\n2\n4\n")}, outputs=outputs)
    assert found[4][1] == "no link has b 3 and only link (3, 4) has b 4"

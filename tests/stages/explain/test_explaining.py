"""What explanations say, on small programs whose reasons are plain to see."""

import random
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.explain import conflict, totals
from kenflow.stages.explain.errors import CannotExplainError
from support.explaining import nodes, stored, texts, why
from support.fillings import Case, Table
from support.loading import load
from support.random_tables import loaded

pytestmark = pytest.mark.usefixtures("sums_of_distinct_values")


def over(rules, evidence=False, **tables):
    case = Case([rules + "".join(f"%{n}(" for n in tables)], tables, [])
    return stored(rules, loaded(case), evidence=evidence)[0]


# Each is explained for every atom that it shows, and for the ones beside it that are false.
LANGUAGE = {
    "n(0). n(X+1) :- n(X), not stop(X). stop(3).": ["n(4)", "n(-1)"],
    "p(0). p(X) :- p(X-1), X < 4. q(X) :- p(2*X+1). r(X) :- p(Y), X = Y*Y.": ["p(4)", "q(2)"],
    "p(1..3;7). q(X,Y) :- p(X), Y = X..X+1, not p(Y). #const k = 2. r(k,-k).": ["q(1,2)"],
    "p(7/2,-7/2,7\\2,-7\\2,2**3,|-2|,6&3,6?3,6^3,~1). q(X) :- X = 1/0.": ["q(0)"],
    'v(1;a;"a";f(a);(1,2);-a;#inf;#sup;()). lt(X,Y) :- v(X), v(Y), X < Y.': ["lt(a,1)"],
    "d(1..3). 1 {c(X) : d(X)} 2. n(N) :- N = #count{X : c(X)}. :- c(1), c(2).": ["n(0)", "n(3)"],
    "d(1..3). {c(X)} :- d(X). s(S) :- S = #sum{X-2,X : c(X)}. t :- #sum+{X-2 : c(X)} > 0.": [],
    'd(1;a;"b"). {c(X)} :- d(X). l(M) :- M = #min{X : c(X)}. h :- a < #max{X : c(X)}.': ["l(2)"],
    "d(1..2). c(X) : d(X). all :- c(X) : d(X). big :- X > 0 : c(X).": ["all"],
    "d(1..3). #sum{X : c(X) : d(X)} = 3. not c(2) :- go. go.": ["c(1)"],
    "{e(1,2);e(2,1)}. #edge (X,Y) : e(X,Y). both :- e(1,2), e(2,1).": ["both"],
    "#external a. [true] #external b. [free] #external c. d :- a, not c. e :- b.": ["c"],
    "{a}. -a :- b. {b}. -p(1). p(2) :- -p(1), not -p(2). c :- a, b.": ["c"],
    "o(1); o(2). calm :- &k{not o(_)}. some :- &k{o(_)}. x(X) :- &m{o(X)}.": ["calm", "x(3)"],
    "own(a,b,60). own(b,c,30). own(a,c,30). f(a;b;c). "
    "ctl(X,Y) :- f(X), f(Y), #sum{S,Z : own(Z,Y,S), ctl(X,Z); S,X : own(X,Y,S)} > 50.": [
        "ctl(b,c)"
    ],
    "m(1,2;2,3;3,4;4,3). w(X) :- m(X,Y), not w(Y). q(X) :- 0 < X < Y < 4.": ["w(5)", "q(3)"],
    "{p(1..2)}. #show. #show t(X) : p(X). #show 5 : p(1). #show (1,a).": ["t(3)"],
    "e(1,2;2,3). {e(3,1)}. r(X,Y) :- e(X,Y). r(X,Z) :- r(X,Y), r(Y,Z).": ["r(1,4)"],
}


@pytest.mark.parametrize("rules", LANGUAGE)
def test_statuses_agree_with_the_solver_across_the_language(rules):
    solved, (view,) = stored(rules)
    # Without results, nothing is compared at run time, as for a hidden atom.
    solved = solved._replace(results={})
    for status, atoms in (*view.items(), ("false", LANGUAGE[rules])):
        for atom in random.Random(1).sample(atoms, min(len(atoms), 12)):
            explanation = why(solved, atom)
            assert (explanation["atom"], explanation["status"]) == (atom, status)
            assert explanation["reasons"]


POLICY = """\
gov("State"; "Federal").
public(P) :- work(P, W), gov(W).
ok(P) :- public(P), years(P, Y), Y >= 13.
ok(P) :- not public(P), hours(P, H), H >= 40.
ask(P) :- &m{ ok(P) }, not &k{ ok(P) }.
#show ok/1. #show ask/1.
"""
PEOPLE = {
    "id": [1, 2, 3, 4, 5],
    "work": ["State", None, None, "Private", "Private"],
    "years": [14, 15, 9, None, 9],
    "hours": [10, 45, 50, 20, None],
}


@pytest.fixture
def policy():
    return over(POLICY, person=Table(PEOPLE, ["id"], {"work"}))


def test_a_known_atom_goes_down_to_rows_and_facts(policy):
    assert texts(why(policy, "ok(1)")) == [
        "ok(1), by rules.lp:3: ok(P) :- public(P), years(P, Y), Y >= 13.",
        "public(1), by rules.lp:2: public(P) :- work(P, W), gov(W).",
        'work(1,"State"), from person.csv row 1',
        'gov("State"), a fact at rules.lp:1',
        "years(1,14), from person.csv row 1",
        "14 >= 13",
    ]


def test_a_known_atom_lists_the_cases_in_which_it_holds_for_different_reasons(policy):
    cases = why(policy, "ok(2)")["reasons"][0]["reasons"]
    assert {case["reasons"][0]["line"]: case["filling"][0]["values"] for case in cases} == {
        3: ['"Federal"', '"State"'],
        4: ['"Private"', "other"],
    }


def test_a_possible_atom_names_the_blanks_that_decide_it_and_no_others(policy):
    (blank,) = nodes(why(policy, "ok(5)"), "blank")
    assert (blank["file"], blank["row"], blank["key"]) == ("person.csv", 5, {"id": 5})
    assert (blank["column"], blank["holds_if"], blank["fails_if"]) == ("hours", ["40.."], ["..39"])
    assert texts(why(policy, "ok(5)"), "fails") == [
        "ok(5) fails if `hours` of person.csv row 5 is at most 39"
    ]
    assert [node["column"] for node in nodes(why(policy, "ask(3)"), "blank")] == ["work"]


def test_a_false_atom_names_the_literal_that_stops_each_rule(policy):
    stops = why(policy, "ok(4)")["reasons"]
    assert [(stop["line"], stop["literal"]) for stop in stops] == [
        (3, "public(4)"),
        (4, "20 >= 40"),
    ]
    assert "no row of person.csv gives hours(9,_)" in texts(why(policy, "ok(9)"))


def test_a_hidden_atom_may_have_any_value_that_a_representative_stands_for(policy):
    for atom in ("hours(5,77)", "hours(5,40)", 'work(2,"Navy")'):
        assert why(policy, atom)["status"] == "possible"
    (blank,) = nodes(why(policy, "hours(5,77)"), "blank")
    assert (blank["holds_if"], blank["fails_if"]) == (["77"], ["..76", "78.."])


def test_a_constraint_is_named_where_it_settles_a_blank():
    rules = 'paid(P) :- job(P,"a").\n:- job(P,W), W != "a", P > 1.'
    table = Table({"id": [1, 2], "job": [None, None]}, ["id"], {"job"})
    solved = over(rules, evidence=True, person=table)
    assert why(solved, "paid(1)")["status"] == "possible"
    assert [node["line"] for node in nodes(why(solved, "paid(2)"), "constraint")] == [2]


def test_reachability_gives_a_shortest_path_and_the_rows_that_decide_it():
    ring = [(n, (n + 1) % 1500) for n in range(1500)] + [(0, 700), (1501, 0), (1502, 1501)]
    columns = dict(zip("ab", map(list, zip(*ring, strict=True)), strict=True))
    rules = "r(X,Y) :- e(X,Y), X > 1500. r(X,Z) :- r(X,Y), e(Y,Z)."
    solved = over(rules, e=Table(columns, optional={1502}))
    rows = [node["row"] for node in nodes(why(solved, "r(1501,703)"), "row")]
    assert sorted(rows) == [701, 702, 703, 1501, 1502]
    assert len(list(nodes(why(solved, "r(1501,699)"), "row"))) == 700
    assert [node["row"] for node in nodes(why(solved, "r(1502,703)"), "optional_row")] == [1503]


def test_an_aggregate_gives_its_value_and_elements():
    solved, _ = stored("p(1..12). {p(20)}. many :- #count{X : p(X)} > 11. few :- {p(X)} < 3.")
    assert texts(why(solved, "many"))[1] == "#count{X : p(X)} > 11, where it lies between 12 and 13"
    assert texts(why(solved, "many"), "omitted") == ["and 3 more elements"]
    assert why(solved, "few")["reasons"][0]["literal"] == "{p(X)} < 3"


@pytest.mark.parametrize("key", [["id"], []])
@pytest.mark.parametrize(
    "aggregate",
    [
        "#count{P : x(P,V), V > 1}",
        "#count{V : x(_,V)}",
        "#count{P : x(P,2)}",
        "#sum{V : x(P,V)}",
        "#sum{V,P : x(P,V), 4 > V}",
        "#sum+{V,P : x(P,V)}",
        "#min{V : x(P,V), P > 1}",
        "#max{P : x(P,V), V != 4}",
        "#count{P : x(P,P)}",
        "#count{P : x(P,V), V > P}",
    ],
)
def test_totals_by_columns_equal_the_solvers(aggregate, key, monkeypatch):
    monkeypatch.setattr(totals, "FEW_ROWS", 1)
    table = Table({"id": [1, 2, 3, 4, 5], "x": [-3, 2, 2, 9, 4]}, key)
    solved, (view,) = stored(
        f"n(N) :- N = {aggregate}.", loaded(Case(["x(t("], {"t" if key else "x": table}, []))
    )
    assert why(solved._replace(results={}), view["known"][0])["status"] == "known"


def test_integers_keep_all_their_bits():
    table = Table({"id": [2**32 + 7, 7], "flag": [1, 0]}, ["id"])
    solved = over("deny(A) :- flag(A,1).", account=table)
    assert [why(solved, f"deny({n})")["status"] for n in (2**32 + 7, 7)] == ["known", "false"]
    solved, _ = stored(
        "n(100000). big(X*X) :- n(X), X*X > most, -9999999999 < X.",
        constants={"most": "4294967303"},
    )
    assert texts(why(solved, "big(10000000000)"), "literal") == [
        "100000*100000 > 4294967303",
        "-9999999999 < 100000",
    ]


def test_a_question_may_name_a_constant_or_its_negation():
    solved, _ = stored("#const k = 3. #const j = -b. p(k,-k,-j).")
    found = why(solved, "p(k,-k,-j)")
    assert (found["status"], found["notes"]) == ("known", ["p(k,-k,-j) is read as p(3,-3,b)."])


def test_each_world_view_is_explained_as_stored_even_through_hidden_atoms():
    solved, views = stored("a :- not &k{b}. b :- not &k{a}. seen :- a. #show seen/0.")
    for number, view in enumerate(views, 1):
        assert why(solved, "b", number)["status"] == ("false" if view["known"] else "known")
    solved, _ = stored("a :- not &k{b}. b :- not &k{a}. #show.")
    assert "Several world views agree" in why(solved, "b")["notes"][0]


def test_under_s16_a_hidden_atom_is_explained_in_a_maximal_world_view():
    solved, _ = stored("a :- &m{a}. b; c :- &k{a}. #show.", semantics="s16")
    assert [why(solved, atom)["status"] for atom in "ab"] == ["known", "possible"]


def test_a_head_is_found_among_many_whether_its_first_argument_is_a_value_or_not():
    facts = "".join(f"e(f({n})). " for n in range(20))
    solved, _ = stored(f"{facts} s(30). e(f(X+1)) :- s(X). #show.")
    assert [why(solved, f"e(f({n}))")["status"] for n in (3, 31, 30)] == ["known", "known", "false"]


def test_a_negated_member_of_a_head_is_quoted_as_what_it_means_in_the_body():
    solved, _ = stored("{a}. not a :- go. go.")
    (constraint,) = nodes(why(solved, "a"), "constraint")
    assert constraint["instance"] == ":- go, not not a."


def test_xlog_is_quoted_as_it_was_written():
    rules = "pred e(symbol, u32).\ne(a, 1). e(a, 2).\nn(X, count(Y)) :-\n  e(X, Y).\n"
    solved, _ = stored(rules + "big(X) :- n(X, 2), know e(X, 1).\n", name="rules.xlog")
    found = {node["line"]: node["rule"] for node in nodes(why(solved, "big(a)"), "rule")}
    assert found == {5: "big(X) :- n(X, 2), know e(X, 1).", 3: "n(X, count(Y)) :- e(X, Y)."}


@pytest.mark.parametrize(
    ("rules", "members"),
    [
        ("a;b.\n:- a.\nc.\n:- b, c.\n{d}.\n:- d.", [1, 2, 3, 4]),
        ("a.\nb :- a.\n{c}.\n:- &m{b}.", [1, 2, 4]),
        ("x.\np :- not &k{p}, x.\n{y}.", [1, 2]),
        ("c :- d.\n{d}.\n:- d.\n:- not c.", [1, 3, 4]),
        ("a.\n-a.\nb.", [1, 2, None]),
    ],
)
def test_a_conflict_has_all_that_it_needs_and_no_more(rules, members):
    lines = [node["line"] for node in why(stored(rules)[0])["reasons"]]
    assert sorted(lines, key=str) == members


def test_a_conflict_names_the_rows():
    table = Table({"id": [1, 2, 3, 4], "age": [5, 30, 5, None]}, ["id"], domains={"age": [1, 2]})
    solved = over(":- age(P,A), age(Q,A), P < Q.", person=table)
    assert sorted(texts(why(solved))) == [
        "person.csv row 1: age(1,5)",
        "person.csv row 3: age(3,5)",
        "rules.lp:1: :- age(1,5), age(3,5), 1 < 3.",
    ]
    solved = over("old(P) :- age(P,A), A > 2. :- person(P), not old(P).", person=table)
    assert [node["row"] for node in why(solved)["reasons"] if node["kind"] == "row"] == [4]


def test_a_stored_status_that_does_not_follow_is_refused(policy):
    path = policy.results["ok"].path
    table = pq.read_table(path)
    pq.write_table(table.set_column(1, "status", pa.array(["known"] * len(table))), path)
    with pytest.raises(CannotExplainError, match="stored as known but found possible"):
        why(policy, "ok(3)")


@pytest.mark.parametrize(
    ("atom", "message"),
    [
        ("ok(P)", "is not a ground atom"),
        ("ok(1", "is not a ground atom"),
        ("okk(1)", "Did you mean `ok/1`"),
        (None, "has a world view, so name an atom"),
    ],
)
def test_a_bad_question_is_refused(policy, atom, message):
    with pytest.raises(InputError, match=re.escape(message)):
        why(policy, atom)


def test_the_values_of_a_blank_date_are_written_as_dates():
    people = load("id,born\n1,\n2,1990-01-02\n", key="id", columns={"born": {"type": "date"}})
    solved, _ = stored("mid(P) :- born(P, D), D >= 0, D < 10957.", {"person": people.table})
    (blank,) = texts(why(solved, "mid(1)"), "blank")
    assert "holds for 1970-01-01 to 1999-12-31" in blank
    assert "fails for 1969-12-31 or earlier or 2000-01-01 or later" in blank


@pytest.mark.parametrize(
    ("domain", "holds_if", "fails_if"),
    [(None, "710..719", ["..709", "720.."]), ("0..9999", "710..719", ["0..709", "720..9999"])],
)
def test_a_blank_is_explained_by_the_thresholds_of_its_own_row(domain, holds_if, fails_if):
    rows = "".join(f"{n},{'' if n % 2 else 5},{10 * n}\n" for n in range(400))
    columns = {"pay": {"domain": domain}} if domain else {}
    people = load(f"id,pay,floor\n{rows}", key="id", columns=columns).table
    rules = "fits(P) :- pay(P,X), floor(P,F), X >= F, X < F + 10. #show fits/1."
    solved, _ = stored(rules, {"person": people})
    tree = why(solved, "fits(71)")
    (blank,) = nodes(tree, "blank")
    assert (blank["holds_if"], blank["fails_if"]) == ([holds_if], fails_if)
    assert not texts(tree, "omitted")
    assert why(solved, "pay(71,3)")["status"] == "possible"


def test_a_conflict_that_search_cannot_narrow_is_still_one_and_says_so(monkeypatch):
    solved, _ = stored("a :- not &k{b}.\nb :- a.\nc :- b.\n{d} :- &m{c}.\n:- not d, not &k{a}.")
    needed = {node["line"] for node in why(solved)["reasons"]}
    monkeypatch.setattr(conflict, "_SECONDS", 1e-9)
    *members, last = why(solved)["reasons"]
    assert needed < {node["line"] for node in members}
    assert (last["kind"], "search gave up" in last["text"]) == ("omitted", True)


def test_a_quota_that_the_facts_miss_says_by_how_much():
    solved, _ = stored("age(a,70;b,20). old(P) :- age(P,A), A > 65.\n:- #count{P : old(P)} < 3.")
    (quota,) = why(solved)["reasons"]
    assert texts(quota, "literal")[0].endswith("as it comes to 1")

"""Rules that would give a wrong "known" over a table are refused, and their cures work."""

import pytest

from kenflow.schemas.errors import InputError
from support.both_engines import by_both, solved
from support.deciding import loaded

STATUSES = "id,status\n1,fine\n2,\n3,denied\n"
SALES = "who,amount\nann,10\nann,10\nbo,5\n"
STAFF = "id,hh,amount,grade,job\n1,A,100,x,Private\n2,A,100,x,Public\n3,B,50,y,\n"
FLAGS = "id,flag,share\n1,yes,45%\n2,no,60%\n"
KEYED = (STAFF, FLAGS)
PAY = 'pay("x",7). pay("y",7). '
TOTAL = "ok(S) :- S = #sum{{ {} }}."


def table(text):
    return {"p": loaded(text, key="id") if text in KEYED else loaded(text)}


@pytest.mark.parametrize("engine", ["auto", "search"])
@pytest.mark.parametrize(
    ("text", "rules", "message"),
    [
        (STATUSES, 'ok(P) :- p(P,S), S != "denied".', "blank at people.csv row 3.*--key.*missing"),
        (STATUSES, 'ok(P) :- p(P,S), not S = "denied".', "unlike all others"),
        (STATUSES, 'ok(P) :- p(P,_), not p(P,"denied").', "unlike all others"),
        (STATUSES, 'no(P) :- p(P,"denied"). ok(P) :- p(P,_), not no(P).', "unlike all others"),
        (STATUSES, 'no("denied"). ok(P) :- p(P,S), not no(S).', "unlike all others"),
        (STATUSES, 'q(P) :- p(P,missing). ok(P) :- p(P,S), S != "denied".', "unlike all others"),
        (STATUSES, 'ok :- #count{ P : p(P,"denied") } < 2.', "unlike all others"),
        (STATUSES, "ok(N) :- N = #count{ S : p(_,S) }.", "unlike all others"),
        (STAFF, TOTAL.format("A : amount(P,A)"), "Add `P` to the tuple.*project first"),
        (STAFF, TOTAL.format("A : amount(_,A)"), "Name the `_`"),
        (STAFF, TOTAL.format("1 : hh(P,_)"), "differ only in"),
        (STAFF, TOTAL.format("A,H : hh(P,H), amount(P,A)"), "Add `P`"),
        (STAFF, TOTAL.format("T,x : amount(P,A), T = 2*A"), "Add `P`"),
        (STAFF, "c(P,A+1) :- amount(P,A)." + TOTAL.format("C : c(P,C)"), "Add `P`"),
        (STAFF, PAY + TOTAL.format("C : grade(P,G), pay(G,C)"), "differ only in"),
        (STAFF, "n(P,a,2) :- p(P). n(P,b,2) :- p(P)." + TOTAL.format("N,P : n(P,W,N)"), "Add `W`"),
        ("w,a,d\nann,10,1\nann,10,2\n", TOTAL.format("A,W : p(W,A,D)"), "Add `D`"),
        (STAFF, TOTAL.format("A,P : amount(P,A); 100,P : hh(P,_)"), "Give each a label"),
        (SALES, TOTAL.format("A,C : p(C,A)"), "row 3 equals row 2.*apart.*distinct"),
        (SALES, "ok(N) :- N = #count{ C,A : p(C,A) }.", "row 3 equals row 2"),
        (SALES, "big(C,2*A) :- p(C,A), A > 7." + TOTAL.format("A,C : big(C,A)"), "equals row 2"),
        (STAFF, 'ok(P) :- job(P,"private").', '"Private".*spell them alike.*`spellings: keep`'),
        ("a,b\n1,gov\n2,Gov\n", 'ok(P) :- p(P,"gov").', '"Gov".*spell them alike'),
        (STAFF, "ok(P) :- p(P), not grade(P,x).", 'Did you mean "x", in quotes'),
        (STAFF, "ok(P) :- job(P,missing).", "is never `missing`"),
        (STAFF, "ok(P) :- job(P,J), J != missing.", "is never `missing`"),
        (STAFF, "ok(P) :- p(P), not job(P,12).", "never equals the numbers"),
        (STAFF, 'ok(P) :- p(P), not grades(P,"x").', "mean `grade/2`.*#defined grades/2"),
        (STAFF, "ok(P) :- p(P), not grade(P).", "mean `grade/2`"),
        (FLAGS, 'ok(P) :- p(P), not flag(P,"true").', "`type: boolean`"),
        (FLAGS, "ok(P) :- share(P,S), S < 50.", "write 0.5.*add `.0`"),
    ],
)
def test_what_would_mislead_is_refused(text, rules, message, engine):
    with pytest.raises(InputError, match=f"(?s){message}"):
        solved(rules, table(text), engine=engine)


@pytest.mark.parametrize(
    ("text", "rules", "known"),
    [
        (STATUSES, 'ok(P) :- p(P,S), S != "denied", S != missing.', [1]),
        (STATUSES, 'ok(P) :- p(P,S), S != "denied". ok(P) :- p(P,missing).', [1, 2]),
        (STATUSES, 'ok(P) :- p(P,_), not p(P,"denied"), not p(P,missing).', [1]),
        (STATUSES, 'ok(P) :- p(P,"fine").', [1]),
        (STATUSES, "ok(N) :- N = #count{ P : p(P,_) }.", [3]),
        (STAFF, TOTAL.format("A,P : amount(P,A), hh(P,_)"), [250]),
        (STAFF, "v(A) :- amount(_,A)." + TOTAL.format("A : v(A)"), [150]),
        (STAFF, PAY + TOTAL.format("C,P : grade(P,G), pay(G,C)"), [21]),
        (STAFF, PAY + "g(P,G) :- grade(P,G)." + TOTAL.format("C,P : g(P,G), pay(G,C)"), [21]),
        (STAFF, TOTAL.format("T,P : amount(P,A), T = A/50"), [5]),
        ("w,a\nann,10\nbo,5\n", TOTAL.format("A : p(_,A)"), [15]),
        (STAFF, TOTAL.format("A,P,pay : amount(P,A); 100,P,aid : hh(P,_)"), [550]),
        (STAFF, TOTAL.format("A,P : amount(P,A), A > 60; 2*A,P : amount(P,A), A <= 60"), [300]),
        (SALES, "ok(N) :- N = #count{ C : p(C,_) }.", [2]),
        (SALES, 'f(1,"ann"). f(2,"ann").' + TOTAL.format("A,P : f(P,C), p(C,A)"), [20]),
        (STAFF, 'ok(P) :- job(P,"Private"). ok(P) :- job(P,"private").', [1]),
        (STAFF, '#defined grades/2. ok(P) :- p(P), not grades(P,"x").', [1, 2, 3]),
        (FLAGS, "ok(P) :- share(P,S), S < 50.0.", [1, 2]),
    ],
)
def test_what_is_right_is_solved(text, rules, known):
    rows = solved(f"{rules} #show ok/1.", table(text)).tables["ok"].to_pylist()
    assert [row["arg1"] for row in rows if row["status"] == "known"] == known


def test_a_join_that_misses_by_letter_case_is_refused_unless_spellings_are_kept():
    rules, cities = "ok(P) :- p(P,C), big(C).", loaded("city,n\nOslo,1\n", "big", key="city")
    with pytest.raises(InputError, match="spell them alike"):
        solved(rules, {"p": loaded("id,city\n1,oslo\n"), "big": cities})
    tables = {"p": loaded("id,city\n1,oslo\n", spellings="keep"), "big": cities}
    assert len(solved(rules, tables).tables["ok"]) == 0


def test_a_bound_over_equal_rows_is_refused():
    with pytest.raises(InputError, match=r"The bound `n`.*row 3 equals row 2"):
        solved("q(C,A) :- p(C,A).", table(SALES), bounds={"n": {"sum": "q.arg2"}})


def test_a_misspelt_constant_does_not_leave_the_default():
    with pytest.raises(InputError, match="`limit` would keep its default"):
        solved("#const limit = 3. p(limit).", {}, constants={"limt": 4})


@pytest.mark.parametrize(
    ("test", "warning"),
    [
        ("#min{ROWS} > 3", 'there are no rows for H = "C", so this `#min` is `#sup`'),
        ("300 >= #max{ROWS}", 'there are no rows for H = "C", so this `#max` is `#inf`'),
        ("M = #min{ROWS}, 3 < M", 'no rows for H = "C"'),
        ("not #min{ROWS} < 3", 'no rows for H = "C"'),
        ("#min{ROWS} < 300", None),
        ("M = #min{ROWS}, M > 3, M != #sup", None),
        ("#min{ROWS} > 3, #count{ROWS} > 0", None),
        ("#min{ROWS} > 3, hh(_,H)", None),
    ],
)
def test_an_extreme_of_no_rows_names_its_group(test, warning):
    test = test.replace("ROWS", "A,P : hh(P,H), amount(P,A)")
    found = by_both(f'h("A";"B";"C"). ok(H) :- h(H), {test}.', table(STAFF), by_rows=False)
    assert ('ok("C")' in found.answer.named_views()[0]["known"]) == bool(warning)
    assert [warning in text for text in found.warnings] == [True] * bool(warning)


def test_a_blank_among_zeros_and_ones_gets_a_hint():
    rules, text = "ok(P) :- f(P,0). ok(P) :- f(P,1).", "id,f\n1,0\n2,1\n3,\n"
    found = by_both(rules, {"p": loaded(text, key="id")})
    assert found.answer.named_views()[0]["possible"] == ["ok(3)"]
    assert ["--domain p.f=0,1" in text for text in found.warnings] == [True]
    declared = loaded(text, key="id", columns={"f": {"domain": [0, 1]}})
    assert not by_both(rules, {"p": declared}).warnings


def test_a_sum_for_each_household_welds_nothing():
    people = loaded("id,hh,income\n1,A,9000\n2,A,\n3,B,\n4,B,\n", key="id")
    rules = "low(H) :- hh(_,H), #sum{ I,P : hh(P,H), income(P,I) } <= 19000."
    assert not by_both(rules, {"p": people}).warnings

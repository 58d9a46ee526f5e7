"""What explanations say of decimals, dates and blanks that are ranges, in the table's own terms."""

import random
import time

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.stages.explain.errors import CannotExplainError
from support.explaining import nodes, stored, texts, why
from support.loading import load

PAIR = "id,x,y\n1,3,1\n2,,\n"
OWNERSHIP = "b(0). b(C) :- t(_,C), #sum{ S,O : pct(O,C,S), b(O) } >= 50. #show b/1."


def over(rules, rows, key="id", evidence=False, **domains):
    columns = {name: {"domain": domain} for name, domain in domains.items()}
    return stored(rules, {"t": load(rows, key=key, columns=columns).table}, evidence=evidence)[0]


def cut_offs(tree):
    return {(b["column"], b["row"]): (b["holds_if"], b["fails_if"]) for b in nodes(tree, "blank")}


def test_a_household_sum_gives_the_income_at_which_it_passes_its_limit():
    rules = "ok(H) :- hh(_,H), #sum{I,P : hh(P,H), income(P,I)} <= 19000."
    solved = over(rules, "id,hh,income\n1,A,9000\n2,A,\n3,B,20000\n4,B,\n", income="0..500000")
    tree = why(solved, 'ok("A")')
    assert cut_offs(tree) == {("income", 3): (["0..10000"], ["10001..500000"])}
    assert texts(tree, "holds") == ['ok("A") holds if `income` of t.csv row 3 is at most 10000']
    (stop,) = texts(why(solved, 'ok("B")'), "stopped")
    assert stop.endswith("comes to income[row 5] + 20000, which is always 20000 to 520000")


def test_blanks_that_are_added_give_a_condition_and_what_each_settles_alone():
    rules = "net(P,X+Y-500) :- x(P,X), y(P,Y). ok(P) :- net(P,N), N < 1500. "
    solved = over(rules + "in(P) :- net(P,N), N < 30000.", PAIR, x="0..10000", y="0..10000")
    tree = why(solved, "ok(2)")
    assert cut_offs(tree) == dict.fromkeys([("x", 3), ("y", 3)], ([], ["2000..10000"]))
    for node, condition in zip(tree["reasons"][1:], ("below", "at least"), strict=True):
        assert node["filling"][0]["condition"] == f"x + y is {condition} 2000"
        total = sum(int(entry["values"][0]) for entry in node["example"] if "values" in entry)
        assert (total < 2000) == (node["kind"] == "holds")
    assert texts(why(solved, "in(2)"))[-1].endswith("as x + y - 500 is always -500 to 19500")
    statuses = [why(solved, f"net(2,{value})")["status"] for value in ("_", 700, 99999)]
    assert statuses == ["known", "possible", "false"]


def test_an_irrational_cut_off_is_marked_as_about():
    tree = why(
        over("big(P) :- h(P,H), 80.0/(H*H) >= 30.", "id,h\n1,1.7\n2,\n", h="1.2..2.2"), "big(2)"
    )
    assert cut_offs(tree)["h", 3][0][0].replace("<", "") == "1.2..~1.632993161855"
    assert texts(tree, "holds") == ["big(2) holds if `h` of t.csv row 3 is up to about 1.633"]


def test_dates_have_dates_for_cut_offs_and_may_be_asked_about():
    rules = "r(P) :- m(P,M), e(P,E), M <= E, E - M <= 90. due(P,M+30) :- m(P,M)."
    solved = over(rules, "id,m,e\n1,2026-01-01,2026-02-01\n2,,2026-06-01\n")
    expected = ["2026-03-03..2026-06-01"], ["..2026-03-02", "2026-06-02.."]
    assert cut_offs(why(solved, "r(2)")) == {("m", 3): expected}
    atoms = ["due(1,2026-01-31)", 'due(1,"2026-01-31")', "due(1,2026-01-30)", "due(2,2026-01-30)"]
    assert [why(solved, atom)["status"] for atom in atoms] == [
        "known",
        "known",
        "false",
        "possible",
    ]


def test_a_listed_decimal_has_its_cut_off_whatever_else_it_is_compared_with():
    rules = "hi(P) :- g(P,G), G > 3.5. top(P) :- g(P,G), G >= 4. #show hi/1. #show top/1."
    solved = over(rules, "id,g\n1,3.0\n2,4.5\n3,\n")
    tree = why(solved, "hi(3)")
    assert cut_offs(tree) == {("g", 4): (["3.5<.."], ["..3.5"])}
    assert tree["reasons"][1]["filling"][0]["values"] == ["3.5<.."]
    assert cut_offs(why(solved, "g(3,3.25)")) == {("g", 4): (["3.25"], ["..<3.25", "3.25<.."])}


def test_a_stored_quotient_is_asked_about_as_it_is_written_and_is_checked():
    solved = over("bmi(P,W/(H*H*1.0)) :- w(P,W), h(P,H).", "id,w,h\n1,70,1.75\n2,98,2\n")
    atoms = ["bmi(1,22.857142857143)", "bmi(2,24.50)", "bmi(1,22.857)"]
    assert [why(solved, atom)["status"] for atom in atoms] == ["known", "known", "false"]
    table = pq.read_table(path := solved.results["bmi"].path)
    pq.write_table(table.set_column(2, "status", pa.array(["possible"] * 2)), path)
    for atom in atoms[:2]:
        with pytest.raises(CannotExplainError, match="stored as possible but found known"):
            why(solved, atom)


def test_a_shown_term_may_have_a_value_that_rests_on_a_blank():
    solved = over("#show. #show s(P,X*2) : x(P,X).", PAIR)
    assert [why(solved, f"s(2,{v})")["status"] for v in ("_", 4)] == ["known", "possible"]


def test_tests_that_share_blanks_are_named_where_they_clash_or_cover_all():
    rules = "a(P) :- x(P,X), y(P,Y), X+Y > 10, X-Y > 4, X < 6.\n"
    rules += "b(P) :- x(P,X), y(P,Y), X+Y > 3.\nb(P) :- x(P,X), y(P,Y), X+Y < 5."
    solved = over(rules, PAIR)
    (stop,) = why(solved, "a(2)")["reasons"]
    assert sorted(stop["literal"].split(", ")) == ["x < 6", "x+y > 10", "x-y > 4"]
    assert {case["reasons"][0]["line"] for case in nodes(why(solved, "b(2)"), "case")} == {2, 3}


def test_a_filling_that_leaves_a_quotient_undefined_stops_both_a_test_and_its_negation():
    rules = "e(P) :- x(P,X), y(P,Y), 1.0*X/Y > 2. e(P) :- x(P,X), y(P,Y), not 1.0*X/Y > 2."
    tree = why(over(rules, PAIR, x="0..1000", y="0..1000"), "e(2)")
    assert cut_offs(tree)["y", 3] == (["1..1000"], ["0"])


def test_a_constraint_on_blanks_narrows_them_for_beliefs_and_can_conflict():
    limit = ":- x(P,X), y(P,Y), X+Y > 10.\n"
    rules = limit + "a(P) :- x(P,X), X < 11. k(P) :- &k{a(P)}."
    tree = why(over(rules, PAIR, evidence=True, x="0..", y="0.."), "k(2)")
    assert (tree["status"], [node["line"] for node in nodes(tree, "constraint")]) == ("known", [1])
    rules = limit + ":- x(2,X), y(2,Y), X+2*Y < 30.\n:- x(2,X), X = 3."
    members = why(over(rules, PAIR, evidence=True, x="0..", y="0.."))["reasons"]
    assert [member.get("line") or member["blanks"] for member in members][:2] == [1, 2]
    assert [sorted(member["blanks"]) for member in members[2:]] == [["x", "y"]]


def test_world_views_are_told_apart_where_beliefs_rest_on_tests():
    rules = "a(P) :- x(P,X), y(P,Y), X+Y > 10. a(P) :- x(P,X), y(P,Y), X+Y < 20. "
    solved = over(rules + "d :- not &k{e}, &k{a(2)}. e :- not &k{d}.", PAIR)
    assert sorted(why(solved, "d", number)["status"] for number in (1, 2)) == ["false", "known"]


def test_braces_may_ask_whether_a_cell_of_a_ranged_column_is_known():
    rules = "q(P) :- &m{x(P,A)}, not &k{x(P,A)}. big :- #sum{A,P : x(P,A)} > 99."
    tree = why(over(rules, PAIR), "q(2)")
    assert texts(tree)[-1] == "not &k{x(2,_)}, as no filled cell gives it"


def test_sums_over_uncertain_atoms_may_be_wide_or_decimal_and_roots_irrational():
    solved, (view,) = stored(
        "{e(1..3)}. c(1,5000000001;2,3000000000;3,7). w(1,0.1;2,0.2;3,0.35). r(@sqrt(2)). "
        "t(S) :- S = #sum{C,P : e(P), c(P,C)}. h :- #sum{W,P : e(P), w(P,W)} = 0.3. "
        "near :- #sum{C,P : e(P), c(P,C)} = 8000000002. u :- r(X), X > 1.41."
    )
    for atom in ("t(8000000001)", "t(8000000002)", "h", "near", "u", "r(1.414213562373)"):
        expected = next((status for status in view if atom in view[status]), "false")
        assert why(solved._replace(results={}), atom)["status"] == expected
    assert {
        entry["atom"]: entry["holds"] for entry in why(solved, "h")["reasons"][1]["filling"]
    } == {
        "e(1)": True,
        "e(2)": True,
        "e(3)": False,
    }


@pytest.mark.parametrize("most", [100, 10**12])
def test_ownership_in_a_circle_is_derived_from_outside_it(most):
    rows = "o,c,pct\n0,1,\n0,2,30\n1,2,\n2,1,\n2,3,60\n"
    tree = why(over(OWNERSHIP, rows, key=["o", "c"], pct=f"0..{most}"), "b(3)")
    assert cut_offs(tree) == {("pct", 2): ([], ["0..49"]), ("pct", 4): ([], ["0..19"])}
    holds = tree["reasons"][1]
    assert [node["atom"] for node in nodes(holds, "rule")] == ["b(3)", "b(2)", "b(1)"]
    assert "b(2) holds, as above" not in texts(holds)


def test_a_company_of_many_holdings_is_explained_quickly():
    blanks = set(random.Random(1).sample(range(1163), 110))
    rows = "".join(f"{owner},9999,{'' if owner in blanks else 0.04}\n" for owner in range(1163))
    solved = over("b(1..1200). " + OWNERSHIP, "o,c,pct\n" + rows, key=["o", "c"], pct="0..100")
    started = time.process_time()
    tree = why(solved, "b(9999)")
    assert time.process_time() - started < 10
    assert {holds[0] for holds, _ in cut_offs(tree).values()} == {"7.88..100"}

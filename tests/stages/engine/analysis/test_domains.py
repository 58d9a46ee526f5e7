"""Which values are tried for a blank, and when none can stand for another."""

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.solver import DomainRow
from kenflow.stages.engine.analysis import domains
from support.deciding import loaded
from support.solving import solve

PEOPLE = "id,age,cap,job\n1,30,35,clerk\n2,,50,\n3,70,,cook\n"
TWO_BLANKS = "id,age,cap,job\n1,30,35,clerk\n2,,,\n3,,60,\n"
WIDE = {"age": {"domain": "0..99999"}}


def people(rules, text=PEOPLE, tables=None, **columns):
    return solve(rules, {"person": loaded(text, key="id", columns=columns)} | (tables or {}))


def intervals(solution, column="age"):
    (row,) = (row for row in solution.rows(DomainRow) if row.column_name == column)
    return list(zip(row.domain, row.stands_for, strict=True))


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("A >= 18", [("17", "..17"), ("18", "18..")]),
        ("A > 18, A <= 65", [("18", "..18"), ("65", "19..65"), ("66", "66..")]),
        ("A != 40", [("39", "..39"), ("40", "40"), ("41", "41..")]),
        ("A = 18..65000", [("17", "..17"), ("18", "18..65000"), ("65001", "65001..")]),
        ("A < 2 * 9 - 1", [("16", "..16"), ("17", "17..")]),
        ("cap(P,C), A < C", [("49", "..49"), ("50", "50..")]),
        ("cap(P,C), A < C * 2", [("99", "..99"), ("100", "100..")]),
        ("person(P)", [("0", "..")]),
    ],
)
def test_an_open_number_is_cut_at_its_thresholds(body, expected):
    rules = f"ok(P) :- age(P,A), {body}."
    assert intervals(people(rules, PEOPLE.replace("70,,", "70,80,"))) == expected


def test_a_range_costs_only_its_thresholds():
    solution = people("ok(P) :- age(P,A), A >= 0. old(P) :- age(P,A), A > 64.", **WIDE)
    assert intervals(solution) == [("0", "0..64"), ("65", "65..99999")]
    assert solution.known == ["ok(1)", "ok(2)", "ok(3)", "old(3)"]
    assert solution.possible == ["old(2)"]


def test_a_range_is_cut_where_a_formula_passes_a_threshold():
    rules = "ok(P) :- age(P,A), A * 12 + 1 > 600."
    assert intervals(people(rules, **WIDE)) == [("49", "0..49"), ("50", "50..99999")]
    with pytest.raises(InputError, match="computes with it, which takes a finite domain"):
        people(rules)


@pytest.mark.parametrize(
    "rules",
    [
        "ok(P) :- age(P,A), Y = A * 12, Y >= 600.",
        "y(P,A*12) :- age(P,A). z(P,Y/100) :- y(P,Y). ok(P) :- z(P,Z), Z >= 6. #show ok/1.",
        "ok(P) :- age(P,A), cap(P,C), C - 2 * A < -48.",
    ],
)
def test_thresholds_are_carried_back_through_arithmetic(rules):
    solution = people(rules, PEOPLE.replace("70,,", "70,80,"), **WIDE)
    assert [interval for _, interval in intervals(solution)] == ["0..49", "50..99999"]
    assert solution.possible == ["ok(2)"]


def test_a_range_is_cut_at_all_that_a_smaller_blank_holds():
    rules = "ok(P) :- age(P,A), cap(P,C), A < C."
    solution = people(rules, TWO_BLANKS, cap={"domain": [10, 20]}, **WIDE)
    assert [one for _, one in intervals(solution)] == ["0..9", "10..19", "20..59", "60..99999"]


@pytest.mark.parametrize("test", ["A > C", "A + C > 2 * C"])
def test_thresholds_from_a_blanks_own_row_cost_the_other_rows_nothing(test):
    # Every value for every row would be 16 million fillings.
    text = "id,age,cap\n" + "".join(f"{row},,{row - 2}\n" for row in range(4000))
    rules = f"ok(P) :- age(P,A), cap(P,C), {test}."
    solution = people(rules, text, age={"domain": "0..3000"})
    assert solution.known == ["ok(0)", "ok(1)"]
    assert solution.possible == sorted(f"ok({row})" for row in range(2, 3002))


def test_a_boolean_blank_is_true_or_false_if_its_type_says_so():
    rules = 'said(P) :- a(P,"true"). said(P) :- a(P,"false").'
    assert "said(2)" in people(rules, "id,a\n1,true\n2,\n", a={"type": "boolean"}).known
    assert "said(2)" in people(rules, "id,a\n1,true\n2,\n").possible
    with pytest.raises(InputError, match="Booleans are read as"):
        people('p(P) :- a(P,"True").', "id,a\n1,\n", a={"type": "boolean"})
    wanted = {"wanted": loaded("a\nTRUE\nmaybe\n", "wanted")}
    (warning,) = people("p(P) :- a(P,X), wanted(X).", "id,a\n1,TRUE\n", wanted).warnings
    assert "spells otherwise" in warning


@pytest.mark.parametrize(
    ("test", "column", "cure"),
    [
        ('D < "2000-01-01"', {}, "`type: date`"),
        ('D < "2000-01-01"', {"type": "date"}, "Write 10957"),
        ("20000 - D > 6570", {"type": "date"}, "min: 1900-01-01"),
    ],
)
def test_the_cure_for_a_date(test, column, cure):
    with pytest.raises(InputError, match=cure):
        people(f"ok(P) :- born(P,D), {test}.", "id,born\n1,1990-01-01\n2,\n", born=column)


def test_a_blank_by_key_is_not_missing():
    (warning,) = people("gap(P) :- age(P,missing).").warnings
    assert "`age` is never `missing`" in warning


def test_a_range_may_span_all_64_bits():
    everything = {"domain": {"min": -(2**63), "max": 2**63 - 1}}
    assert people("old(P) :- age(P,A), A > 64.", age=everything).possible == ["old(2)"]


def test_thresholds_come_from_a_lookup_table():
    bands = loaded("low,high,rate\n0,18,1\n18,65,2\n", "bands")
    rules = "rate(P,R) :- age(P,A), band(L,H,R), L <= A, A < H. rated(P) :- rate(P,_)."
    solution = people(rules, tables={"band": bands})
    assert [interval for _, interval in intervals(solution)] == ["..-1", "0..17", "18..64", "65.."]
    assert solution.possible == ["rate(2,1)", "rate(2,2)", "rated(2)"]


def test_an_interval_is_not_a_known_value():
    rules = """:- age(2,A), A < 65. :- job(2,"clerk"). :- job(2,"cook").
               sure(P) :- &k{age(P,A)}. sure_of_job(P) :- &k{job(P,J)}."""
    assert people(rules).known == ["sure(1)", "sure(3)", "sure_of_job(1)", "sure_of_job(3)"]
    assert "sure(2)" in people(rules, age={"domain": "0..65"}).known


def test_a_batch_in_which_a_column_is_all_blank():
    rules = 'adult(P) :- age(P,A), A >= 18. cook(P) :- job(P,"cook"). is(P,T) :- cap(P,T).'
    solution = people(rules, "id,age,cap,job\n1,,,\n")
    assert solution.known == []
    assert solution.possible == ["adult(1)", "cook(1)", "is(1,other')", "is(1,other)"]


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ("ok(P) :- age(P,A), 900 / A > 5.", "computes with it"),
        ("y(P,A*2) :- age(P,A). ok(P) :- &k{y(P,Y)}. #show ok/1.", "computes with it"),
        ("y(A/9) :- age(_,A). ok :- #count{Y : y(Y)} > 2. #show ok/0.", "computes with it"),
        ("y(P,A*2) :- age(P,A).", "computes with it"),
        ("ok(P) :- age(P,A+1), A > 5.", "could be almost anything"),
        ("ok(P) :- age(P,A), A > N, N = #count{Q : person(Q)}.", "could be almost anything"),
        ("n(0). n(X+1) :- n(X), X < 9. ok(P) :- age(P,A), n(A).", "could be almost anything"),
        ("ok :- #sum{A,P : age(P,A)} > 50.", "computes with it"),
        ("ok :- #max{A : age(_,A)} > 50.", "the least or the greatest"),
        ("ok(P) :- age(P,A), age(Q,B), A < B.", "other blanks"),
        ("ok(P) :- age(P,A), cap(P,C), A < C.", "other blanks, those of `cap`"),
        ("p(A) :- age(2,A). -p(A) :- age(3,A). #show.", "other blanks"),
        ("#edge (A,B) : age(2,A), age(3,B).", "other blanks"),
        ("p(A); q(A) :- age(_,A). #show.", "other blanks"),
        ("ok(P) :- age(P,A), &m{age(P,B)}, A < B.", "other blanks"),
        ("m(A) :- &m{age(2,A)}. ok :- #count{A : m(A)} > 2. #show ok/0.", "counts the values"),
        ("{p(A)} :- &m{age(2,A)}. #show.", "chooses among"),
        ("p(A) :- age(2,A), &m{p(A)}. #show.", ""),
        ("is(P,A) :- age(P,A).", "reaches the answer, in `is/2`.*Or `#show`"),
        ("#show age/2.", "reaches the answer, in `age/2`"),
        ("#show f(A) : age(_,A).", "reaches the answer"),
    ],
)
def test_where_no_value_can_stand_for_another_a_finite_domain_is_used_whole(rules, reason):
    with pytest.raises(
        InputError, match=f"(?s)`age` is blank at people.csv row 3.*{reason}"
    ) as error:
        people(rules, TWO_BLANKS)
    assert "--domain person.age=0..99" in str(error.value)
    solution = people(rules, TWO_BLANKS, age={"domain": "29..31"}, cap={"domain": "29..36"})
    assert intervals(solution) == [("29", "29"), ("30", "30"), ("31", "31")]


def test_a_domain_too_large_to_use_whole_is_refused(monkeypatch):
    rules = "ok(P) :- age(P,A), 900 / A > 5."
    with pytest.raises(InputError, match=r"computes with it\. So more than 20,000 values"):
        people(rules, age={"domain": f"0..{10**15}"})
    monkeypatch.setattr(domains, "MOST_FILLINGS", 150)
    with pytest.raises(InputError, match="101 values would have to be tried for each of its 2"):
        people(rules, TWO_BLANKS, age={"domain": "0..100"})


@pytest.mark.parametrize(
    ("rules", "possible"),
    [
        # The blanks of `age` and `cap` are never in one row.
        ("ok(P) :- age(P,A), cap(P,C), A < C.", ["ok(2)", "ok(3)"]),
        ("at(30;40). ok(P,A*2) :- age(P,A), at(A).", ["ok(2,60)", "ok(2,80)"]),
    ],
)
def test_what_only_looks_inexact_is_not_refused(rules, possible):
    assert people(rules).possible == possible


def test_a_blank_may_meet_itself_through_other_predicates():
    rules = """adult(P,A) :- age(P,A), A >= 18. young(P,A) :- age(P,A), A < 65.
               both(P) :- adult(P,A), young(P,A). #show both/1."""
    solution = people(rules, TWO_BLANKS)
    assert (solution.known, solution.possible) == (["both(1)"], ["both(2)", "both(3)"])


def test_numbers_and_text_may_share_an_argument():
    rules = """has(P,age,V) :- age(P,V). has(P,job,V) :- job(P,V). least(age,18).
               ok(P) :- has(P,K,V), least(K,L), V >= L. cook(P) :- has(P,job,"cook").
               #show ok/1. #show cook/1."""
    solution = people(rules, TWO_BLANKS)
    assert (solution.known, solution.warnings) == (["ok(1)"], [])
    assert solution.possible == ["cook(2)", "cook(3)", "ok(2)", "ok(3)"]
    with pytest.raises(InputError, match="`job` holds text"):
        people(f"{rules} least(job,3).", TWO_BLANKS)


def test_a_column_of_names_costs_only_those_that_are_matched():
    text = "id,name\n" + "".join(f"{n},name{n}\n" for n in range(500)) + "500,\n"
    solution = people('hit(P) :- name(P,"name7").', text)
    assert intervals(solution, "name") == [('"name7"', '"name7"'), ("other", "")]


def test_symbols_are_constants():
    rules = 'is(P,J) :- job(P,J). hit(P) :- job(P,nurse). miss(P) :- job(P,"cook").'
    solution = people(rules, job={"type": "symbol"})
    assert solution.known == ["is(1,clerk)", "is(3,cook)"]
    assert solution.possible == [
        "hit(2)",
        *(f"is(2,{j})" for j in ("clerk", "cook", "nurse", "other")),
    ]
    (warning,) = solution.warnings
    assert "Did you mean `cook`, without quotes?" in warning
    with pytest.raises(InputError, match="`other` in its domain"):
        people(rules, job={"type": "symbol", "domain": ["cook", "other"]})
    with pytest.raises(InputError, match="symbol `cook`, which the rules define"):
        people(f"#const cook = 3. {rules}", job={"type": "symbol"})


@pytest.mark.parametrize(
    "domain", [{"min": "1970-01-05", "max": "1970-01-06"}, ["1970-01-05", "1970-01-06"], "4..5"]
)
def test_dates_are_day_numbers(domain):
    text = "id,born\n1,1970-01-06\n2,\n"
    solution = people("on(P,D) :- born(P,D).", text, born={"type": "date", "domain": domain})
    assert (solution.known, solution.possible) == (["on(1,5)"], ["on(2,4)", "on(2,5)"])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"job": {"domain": "1..3"}}, "holds text .* cannot be a range"),
        ({"age": {"domain": ["a"]}}, "cannot hold `a`"),
        ({"age": {"domain": [10**30]}}, "cannot hold"),
        ({"age": {"domain": {"min": "2020-01-01", "max": "2021-01-01"}}}, "needs `type: date`"),
    ],
)
def test_a_domain_that_does_not_fit_its_column(column, message):
    with pytest.raises(InputError, match=message):
        people("ok(P) :- age(P,_), job(P,_).", **column)


def test_an_empty_domain_is_refused():
    with pytest.raises(InputError, match="so is the rest of its column"):
        people("ok(P) :- age(P,_).", "id,age\n1,\n", age={"domain": "seen"})
    for domain in ([], "5..4"):
        with pytest.raises(ValueError, match=r"empty domain|no value lies"):
            people("", age={"domain": domain})

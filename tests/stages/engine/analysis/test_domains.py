"""Which values are tried for a blank, and when it stays a range."""

import random
from fractions import Fraction

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.solver import DomainRow
from kenflow.stages.engine.core.numbers import moment_text
from kenflow.stages.engine.language.values import COMPARISONS
from support.analysing import analysed
from support.deciding import loaded
from support.solving import solve

PEOPLE = "id,age,cap,job\n1,30,35,clerk\n2,,50,\n3,70,,cook\n"
TWO_BLANKS = "id,age,cap,job\n1,30,35,clerk\n2,,,\n3,,60,\n"
WIDE = {"age": {"domain": "0..99999"}}


def people(rules, text=PEOPLE, tables=None, evidence=False, **columns):
    person = loaded(text, key="id", columns=columns)
    return solve(rules, {"person": person} | (tables or {}), evidence=evidence)


def intervals(solution, column="age"):
    (row,) = (row for row in solution.rows(DomainRow) if row.column_name == column)
    return list(zip(row.domain, row.stands_for, strict=True))


def ranged(solution, column="age"):
    """The range that the run took the column's blanks as, or None if it listed values."""
    (row,) = (row for row in solution.rows(DomainRow) if row.column_name == column)
    return None if row.domain else row.stands_for[0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("A >= 18", [("17", "..17"), ("18", "18..")]),
        ("A > 18, A <= 65", [("18", "..18"), ("65", "19..65"), ("66", "66..")]),
        ("A != 40", [("39", "..39"), ("40", "40"), ("41", "41..")]),
        ("A = 18..65000", [("17", "..17"), ("18", "18..65000"), ("65001", "65001..")]),
        ("A < 2 * 9 - 1", [("16", "..16"), ("17", "17..")]),
        ("cap(P,C), A < C", [("49", "..49"), ("50", "50..")]),
        ("A > 17.5", [("17", "..17"), ("18", "18..")]),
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


@pytest.mark.parametrize(
    ("body", "domain", "expected"),
    [
        ("A <= 3", None, [("3", "..3"), ("4", "3<..")]),
        ("A >= 3, A < 3.5", None, [("2", "..<3"), ("3", "3..<3.5"), ("4", "3.5..")]),
        ("A != 0.5", "0..1", [("0", "0..<0.5"), ("0.5", "0.5"), ("1", "0.5<..1")]),
        ("A > 0.1, A < 0.2", "0.1..0.2", [("0.1", "0.1"), ("0.11", "0.1<..<0.2"), ("0.2", "0.2")]),
        ("A < 1.0 / 3", "0..1", [("0", "0..<1/3"), ("1", "1/3..1")]),
    ],
)
def test_a_real_number_is_cut_into_points_and_what_lies_between(body, domain, expected):
    solution = people(f"ok(P) :- age(P,A), {body}.", "id,age\n1,0.15\n2,\n", age={"domain": domain})
    assert intervals(solution) == expected
    assert solution.possible == ["ok(2)"]


@pytest.mark.parametrize("is_moment", [False, True])
def test_classes_of_reals_give_the_answers_of_a_fine_grid(is_moment):
    def spelt(number):
        return moment_text(number) if is_moment else str(float(number))

    for seed in range(12):
        rng = random.Random(seed)
        tests = [(rng.choice(list(COMPARISONS)), Fraction(rng.randrange(5), 2)) for _ in range(4)]
        quote = '"' * is_moment
        a, b, c, d = (f"A {sign} {quote}{spelt(at)}{quote}" for sign, at in tests)
        rules = f"""ok :- age(2,A), {a}, {b}. ok :- age(2,A), {c}. :- age(2,A), not {d}.
                    sure :- &k{{age(2,A)}}."""
        grid = [Fraction(eighths, 8) for eighths in range(17)]
        passed = [[COMPARISONS[sign](value, at) for sign, at in tests] for value in grid]
        outcomes = [(a and b) or c for a, b, c, d in passed if d]
        known = ["ok"] * all(outcomes) + ["sure"] * (len(outcomes) == 1)
        expected = [(known, ["ok"] * (len(set(outcomes)) == 2))] if outcomes else []
        domain = {"min": spelt(0), "max": spelt(2)}
        text = f"id,age\n1,{spelt(Fraction(1, 2))}\n2,\n"
        table = loaded(text, key="id", columns={"age": {"domain": domain}})
        assert solve(rules, {"person": table}, evidence=True).views == expected, rules


def test_a_column_spelt_with_points_has_blanks_between_its_integers():
    rules = "z(P) :- age(P,G), G <= 3. z(P) :- age(P,G), G >= 4."
    assert people(rules, "id,age\n1,3.0\n2,4.0\n3,\n").possible == ["z(3)"]
    assert people(rules, "id,age\n1,3\n2,4\n3,\n").possible == []


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("1990-05-01", ["..2008-01-01", "2008-01-02.."]),
        ("1990-05-01 08:30", ["..2008-01-01", "2008-01-01<.."]),
    ],
)
def test_a_moment_is_cut_at_its_thresholds(cell, expected):
    solution = people('ok(P) :- born(P,B), B <= "2008-01-01".', f"id,born\n1,{cell}\n2,\n")
    assert intervals(solution, "born") == [
        *zip(['"2008-01-01"', '"2008-01-02"'], expected, strict=True)
    ]
    assert (solution.known, solution.possible) == (["ok(1)"], ["ok(2)"])


def test_a_range_is_cut_at_all_that_a_smaller_blank_holds():
    rules = "ok(P) :- age(P,A), cap(P,C), A < C."
    solution = people(rules, TWO_BLANKS, cap={"domain": [10, 20]}, **WIDE)
    assert [one for _, one in intervals(solution)] == ["0..9", "10..19", "20..59", "60..99999"]


@pytest.mark.parametrize("test", ["A > C", "A + C > 2 * C"])
def test_a_blank_with_many_thresholds_stays_a_range(test):
    text = "id,age,cap\n" + "".join(f"{row},,{row - 2}\n" for row in range(400))
    rules = f"ok(P) :- age(P,A), cap(P,C), {test}."
    solution = people(rules, text, age={"domain": "0..300"})
    assert solution.known == ["ok(0)", "ok(1)"]
    assert solution.possible == sorted(f"ok({row})" for row in range(2, 302))
    assert ranged(solution) == "0..300"


def test_a_boolean_blank_is_true_or_false_if_its_type_says_so():
    rules = 'said(P) :- a(P,"true"). said(P) :- a(P,"false").'
    assert "said(2)" in people(rules, "id,a\n1,true\n2,\n", a={"type": "boolean"}).known
    assert "said(2)" in people(rules, "id,a\n1,true\n2,\n").possible
    with pytest.raises(InputError, match="Booleans are read as"):
        people('p(P) :- a(P,"True").', "id,a\n1,\n", a={"type": "boolean"})
    wanted = {"wanted": loaded("a\nTRUE\nmaybe\n", "wanted")}
    with pytest.raises(InputError, match="spells otherwise"):
        people("p(P) :- a(P,X), wanted(X).", "id,a\n1,TRUE\n", wanted)


def test_a_blank_by_key_is_not_missing():
    with pytest.raises(InputError, match="`age` is never `missing`"):
        people("gap(P) :- age(P,missing).")
    (warning,) = people("old(P) :- age(P,A), A != missing, A > 65.").warnings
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
    assert people(rules, evidence=True).known == [
        "sure(1)",
        "sure(3)",
        "sure_of_job(1)",
        "sure_of_job(3)",
    ]
    assert "sure(2)" in people(rules, evidence=True, age={"domain": "0..65"}).known


def test_a_batch_in_which_a_column_is_all_blank():
    rules = 'adult(P) :- age(P,A), A >= 18. cook(P) :- job(P,"cook"). is(P,T) :- cap(P,T).'
    solution = people(rules, "id,age,cap,job\n1,,,\n")
    assert solution.known == []
    assert solution.possible == ["adult(1)", "cook(1)", "is(1,other')", "is(1,other)"]


@pytest.mark.parametrize(
    "rules",
    [
        "ok(P) :- age(P,A), 900 / A > 5.",
        "y(A/9) :- age(_,A). ok :- #count{Y : y(Y)} > 2. #show ok/0.",
        "ok(P) :- age(P,A), A > N, N = #count{Q : person(Q)}.",
        "n(0). n(X+1) :- n(X), X < 9. ok(P) :- age(P,A), n(A).",
        "ok :- #sum{A,P : age(P,A)} > 50.",
        "ok :- #max{A : age(_,A)} > 50.",
        "ok(P) :- age(P,A), cap(P,C), A < C.",
        "ok(P) :- age(P,A), A * 2 > 5, &k{age(P,_)}.",
    ],
)
def test_where_no_value_can_stand_for_another_a_blank_stays_a_range(rules):
    assert ranged(people(rules, TWO_BLANKS)) == ".."
    small = {"domain": "29..31"}
    assert ranged(people(rules, TWO_BLANKS, age=small, cap=small)) == "29..31"


@pytest.mark.parametrize("condition", ["person(P)", "person(P), person(Q) : person(Q)"])
def test_a_sum_outside_a_recursion_keeps_a_small_range_with_negative_values(condition):
    rules = f"ok(P) :- {condition}. in(P) :- ok(P), #sum{{A,P : age(P,A)}} > 5. #show in/1."
    assert ranged(people(rules, TWO_BLANKS, age={"domain": "-5..5"})) == "-5..5"


@pytest.mark.parametrize(
    ("rules", "most"),
    [
        ("ok(P) :- age(P,A), age(Q,B), A < B.", 100),
        ("h(f(P),A) :- age(P,A). ok :- #sum{A,X : h(X,A)} > 5. #show ok/0.", 20_000),
        ("d(0). n(D+A) :- d(D), age(_,A). d(D) :- n(D), D < 30. #show.", 1000),
        ("is(P,A) :- age(P,A).", 20_000),
        ("#show age/2.", 20_000),
        ("#show f(A) : age(_,A).", 20_000),
        ("y(P,A*2) :- age(P,A).", 20_000),
        ("y(P,A*A) :- age(P,A).", 141),
        ("t(P,T) :- person(P), T = #sum{A : age(P,A)}.", 141),
    ],
)
def test_where_a_small_range_is_listed(rules, most):
    def domain(size):
        table = loaded(TWO_BLANKS, key="id", columns={"age": {"domain": f"1..{size}"}})
        (found,) = analysed(rules, {"person": table}).domains.values()
        return found

    assert len(domain(most).values) == most
    assert domain(most + 1).ranges


@pytest.mark.parametrize(
    ("rules", "reason"),
    [
        ("y(P,A*2) :- age(P,A). ok(P) :- &k{y(P,Y)}. #show ok/1.", "in `&k` or `&m`.*computes"),
        ("y(P,A*2) :- age(P,A). ok(P) :- person(P), &m{y(P,60)}. #show ok/1.", "in `&k` or `&m`"),
        ("ok(P) :- age(P,A+1), A > 5.", "solves for a variable"),
        ("ok(P) :- age(P,A), X = 1..A, X > 29.", "an end of `..`"),
        ("ok(P) :- age(P,A), A & 1 = 1.", "its bits"),
        ("ok(P) :- age(P,A), (A*2,P) > (60,2).", "compares compound terms"),
        ("{p(P)} A - 29 :- age(P,A).", "bounds a choice"),
        ("p(A) :- age(2,A). -p(A+9) :- age(3,A). #show.", "classical negation"),
        ("#edge (A,B+9) : age(2,A), age(3,B).", "`#edge`"),
        ("p(A); q(A) :- age(_,A). #show.", "disjunction.*other blanks"),
        ("ok(P) :- age(P,A), &m{age(P,B)}, A < B.", "other blanks"),
        ("m(A) :- &m{age(2,A)}. ok :- #count{A : m(A)} > 2. #show ok/0.", "counts the values"),
        ("{p(A)} :- &m{age(2,A)}. #show.", "chooses among"),
        ("p(A) :- age(2,A), &m{p(A)}. #show.", ""),
        ("may(P,A) :- &m{age(P,A)}.", "reaches the answer, in `may/2`"),
    ],
)
def test_where_a_range_cannot_go_a_finite_domain_is_used_whole(rules, reason):
    with pytest.raises(
        InputError, match=f"(?s)`age` is blank at people.csv row 3.*{reason}"
    ) as error:
        people(rules, TWO_BLANKS)
    assert "--domain person.age=0..99" in str(error.value)
    solution = people(rules, TWO_BLANKS, age={"domain": "29..31"}, cap={"domain": "29..36"})
    assert intervals(solution) == [("29", "29"), ("30", "30"), ("31", "31")]


@pytest.mark.parametrize(
    ("rule", "known"),
    [
        ("q(P,A) :- &k{age(P,A)}.", ["q(1,30)"]),
        ("q(P,0) :- age(P,A), &k{age(P,A)}, A < 40.", ["q(1,0)"]),
        ("q(P,0) :- &m{age(P,A)}, not &k{age(P,A)}.", ["q(2,0)", "q(3,0)"]),
        ("q(P,0) :- age(P,A), not &k{age(P,A)}.", ["q(2,0)", "q(3,0)"]),
        ("q(P,0) :- person(P), not &k{age(P,30)}.", ["q(2,0)", "q(3,0)"]),
    ],
)
def test_braces_may_ask_whether_a_cell_is_known_in_a_column_that_is_summed(rule, known):
    rules = f"{rule} big :- #sum{{A,P : age(P,A)}} > 99. #show q/2. #show big/0."
    solution = people(rules, TWO_BLANKS)
    assert (solution.known, solution.possible, ranged(solution)) == (known, ["big"], "..")
    # A constraint could make a blank known.
    with pytest.raises(InputError, match="in `&k` or `&m`"):
        people(f"{rules} :- age(2,A), A != 5.", TWO_BLANKS)


def test_only_memory_limits_a_domain_that_is_used_whole():
    rules = "ok(P) :- age(P,A), A & 1 = 1."
    assert people(rules, age={"domain": "0..25000"}).possible == ["ok(2)"]
    with pytest.raises(InputError, match=r"its bits.* values would have .* the memory limit"):
        people(rules, age={"domain": f"0..{10**15}"})


@pytest.mark.parametrize(
    ("rules", "known", "possible"),
    [
        ("ok(P) :- age(P,A), A <= 3. ok(P) :- age(P,A), A >= 4.", ["ok(1)"], []),
        ("ok(P) :- age(P,A), A <= 3.0. ok(P) :- age(P,A), A >= 4.", [], ["ok(1)"]),
        ("ok(P) :- age(P,A), A * 2 > 3.", [], ["ok(1)"]),
        ("ok(P) :- age(P,A), A > 2026-01-31.", [], ["ok(1)"]),
        ("ok(P) :- age(P,A), 2026-01-31 - A < 90.", [], ["ok(1)"]),
    ],
)
def test_a_column_that_is_all_blank_takes_its_type_from_the_rules(rules, known, possible):
    solution = people(rules, "id,age\n1,\n")
    assert (solution.known, solution.possible) == (known, possible)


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
    rules = "is(P,J) :- job(P,J). hit(P) :- job(P,nurse)."
    solution = people(rules, job={"type": "symbol"})
    assert solution.known == ["is(1,clerk)", "is(3,cook)"]
    assert solution.possible == [
        "hit(2)",
        *(f"is(2,{j})" for j in ("clerk", "cook", "nurse", "other")),
    ]
    with pytest.raises(InputError, match="Did you mean `cook`, without quotes"):
        people('miss(P) :- job(P,"cook").', job={"type": "symbol"})
    with pytest.raises(InputError, match="`other` in its domain"):
        people(rules, job={"type": "symbol", "domain": ["cook", "other"]})
    with pytest.raises(InputError, match="symbol `cook`, which the rules define"):
        people(f"#const cook = 3. {rules}", job={"type": "symbol"})


@pytest.mark.parametrize(
    "domain", [{"min": "1970-01-05", "max": "1970-01-06"}, ["1970-01-05", "1970-01-06"], "4..5"]
)
def test_a_small_range_of_dates_is_shown_day_by_day(domain):
    text = "id,born\n1,1970-01-06\n2,\n"
    solution = people("on(P,D) :- born(P,D).", text, born={"type": "date", "domain": domain})
    assert solution.known == ['on(1,"1970-01-06")']
    assert solution.possible == ['on(2,"1970-01-05")', 'on(2,"1970-01-06")']


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"job": {"domain": "1..3"}}, "holds text .* cannot be a range"),
        ({"age": {"domain": ["a"]}}, "cannot hold `a`"),
        ({"age": {"domain": [10**30]}}, "cannot hold"),
        ({"age": {"domain": {"min": "2020-01-01", "max": "2021-01-01"}}}, "holds integers"),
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


@pytest.mark.parametrize(
    "rules",
    [
        "r(P,A) :- age(P,A). r(P,A*2) :- r(P,A), 0 < A < 20. ok(P) :- r(P,24).",
        "r(P,A) :- age(P,A). r(P,A/2) :- r(P,A). ok(P) :- r(P,6).",
        "ok(2) :- #sum{A-7,own : age(2,A); A-7,P : ok(P), age(P,A)} > 0.",
    ],
)
def test_a_small_range_is_listed_for_a_recursion_that_needs_its_values(rules):
    solution = people(f"{rules} #show ok/1.", age={"domain": "0..9"})
    assert (solution.known, solution.possible, ranged(solution)) == ([], ["ok(2)"], None)


def test_a_running_total_stays_a_range():
    rules = "t(0,0). t(P,T+A) :- t(P-1,T), age(P,A). ok :- t(3,T), T > 105. #show ok/0."
    solution = people(rules, age={"domain": "0..9"})
    assert (solution.possible, ranged(solution)) == (["ok"], "0..9")


def test_a_blank_is_cut_at_the_rows_of_a_lookup_table():
    solution = people("band(1..300). ok(P) :- age(P,A), band(A). #show ok/1.")
    assert (solution.known, solution.possible) == (["ok(1)", "ok(3)"], ["ok(2)"])
    assert len(intervals(solution)) == 302

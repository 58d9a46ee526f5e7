"""What `/` and `**` mean, and which uses of numbers and dates are refused before solving."""

from pathlib import Path

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.solve import SolveOptions
from kenflow.stages.engine.analysis.typed_rules import typed_sources
from kenflow.stages.engine.checking import check_rules
from kenflow.stages.engine.core.observer import Listener
from kenflow.stages.engine.language.source import Source
from support.deciding import loaded
from support.solving import solve

ROWS = """id,n,loose,firm,cents,born,day,seen,code,when
1,7,7.5,7,9.5,1990-05-01,1970-01-11,2026-01-31 08:30,3.1,1/2/2020 or so
2,8,1.5,8,1,1990-05-02,1970-01-14,2026-02-01 00:00,3.10,never
"""
COLUMNS = {"firm": {"type": "decimal"}, "cents": {"scale": 100}, "day": {"type": "date"}}
READ = "n(1,N), loose(1,L), firm(1,F), cents(1,C), born(1,B), day(1,D), seen(1,T), code(1,K)"


def table(**columns):
    return {"row": loaded(ROWS, key="id", columns=COLUMNS | columns)}


def checked(rules, tables):
    warnings = []
    listener = Listener(warnings.append, lambda _message: None)
    check_rules([Source.parse(Path("rules.lp"), rules.encode())], tables, SolveOptions(), listener)
    return warnings


@pytest.mark.parametrize(
    "test",
    [
        "N / 2 = 3",
        "N / 2.0 = 3.5",
        "F / 2 = 3.5",
        "F / 2 + F / 2 = 7",
        "1.0 * L / 2 = 3.75",
        "N / 40.0 * 100 / 7 = 2.5",
        "@sqrt(49) / 2 = 3.5",
        "N / two = 3.5",
        "half(H), H / 7 = 0.5",
        "N ** -1 = 0",
        "L ** -1 * 15 = 2",
        "@round(L) / 3 = 2",
        "1.0 * (N - N \\ 2) / 2 + 0.5 = 3.5",
        "X = 1..@round(L), X = 8",
        "firm(1,X + 2), X / 2 = 2.5",
        "B + 1 = 1990-05-02, 1990-06-01 - B = 31",
        'T = "2026-01-31T08:30", T > "2026-01-31 00:00:00"',
        "D = 10, D \\ 7 = 3, 20 - D = 10, D * 2 = 20, D < 1970-02-01, day(2,13)",
        "day(2,E), X = D..E, X = 12",
        "#sum{E,P : day(P,E)} = 23",
        "C > N * 100",
    ],
)
def test_what_holds(test):
    rules = f"#const two = 2.0. half(X / 2) :- firm(1,X). ok :- {READ}, {test}. #show ok/0."
    assert solve(rules, table()).known == ["ok"]


@pytest.mark.parametrize(
    ("test", "message"),
    [
        ("L / 2 > 1", "`loose` of people.csv a decimal.*`type: decimal`.*`type: integer`"),
        ("N / L ** 2 > 1", "nothing declares `loose`"),
        ("(T - B) / 7 > 1", "`seen` need not be whole"),
        ("N / 2 + 0.5 > 1", "truncates, and its result meets the decimal `0.5`.*1.0 \\* A / B"),
        ("N / 2 > F", "is compared with the decimal `firm`"),
        ("third(X), X * L > 1", "rules.lp:1:9: this `/`.*at rules.lp:2:1"),
        ("@sqrt(N / 2) > 1", "goes into `@sqrt`"),
        ("L ** (1 / 2) > 1", "meets the decimal `loose`"),
        ("L & 1 = 1", "`&` takes integers"),
        ("X = 1..L", "`..` takes integers"),
        ("L = 1..9", "`..` takes integers"),
        ("B > 5", "`born` is a date, and `5` a number.*`type: date`"),
        ("B = N", "`born` is a date, and `n` a number"),
        ("B + B > 5", "this `\\+` has no meaning"),
        ("B * 2 > 5", "this `\\*` has no meaning"),
        ("5 - B > 5", "this `-` has no meaning"),
        ("#sum{X,P : born(P,X)} > 5", "this `#sum` has no meaning"),
        ("B - 1 > 5", "is a date, and `5` a number"),
        ('B < "1990-06"', "not spelt as a date.*`type: text`"),
        ('B = "01/05/1990"', "not spelt as a date"),
        ("D < today", "#const today = 2026-01-31"),
        ("when(1,B)", "`when` of people.csv holds text that is none"),
        ("when(1,W), W < 2026-01-31", "`when` of people.csv holds text that is no date"),
        ('L = "7.5"', "holds decimals, which never equal the text.*`type: text`"),
        ('loose(1,"high")', "holds decimals"),
        ('N = "£7"', "holds integers"),
        ("L = K", "`code` holds text.*Give `loose` of people.csv `type: text`"),
        ("&m{loose(1,other)}", "only a blank text is ever `other`"),
        ("born(1,other)", "only a blank text is ever `other`"),
        ("K > 3", "`code` holds text.*`type: decimal`"),
        ('N + 1 > "3"', "every number is less than"),
        ("C < N", "`scale: 100`, and meets `n`.*`scale: 1`"),
        ("C + 1 - N > 0", "`scale: 100`, and meets `n`"),
        ("C > 9.5", "meets the decimal 9.5"),
    ],
)
def test_what_is_refused_without_solving(test, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        checked(f"third(X / 3) :- n(1,X).\nok :- {READ}, {test}.", table())


@pytest.mark.parametrize(
    "rules",
    [
        "w(f(D)) :- day(_,D). ok :- w(f(10)).",
        "off(10;never). ok :- day(_,D), off(D).",
        "has(day,D) :- day(_,D). has(code,K) :- code(_,K). ok :- has(day,10).",
        "ok :- day(P,D), (D,P) < (11,0).",
        "w(D) :- day(_,D). w(10). ok :- #count{D : w(D)} = 2.",
        "w(D) :- day(_,D). w(10). ok :- day(_,D), w(D).",
    ],
)
def test_where_a_day_cannot_stand_for_its_number_it_is_refused(rules):
    with pytest.raises(InputError, match=r"(?s)`day` is a date.*Write them all as dates"):
        checked(rules, table())
    as_dates = rules.replace("10", "1970-01-11").replace("(11,", "(1970-01-12,")
    assert solve(f"{as_dates} #show ok/0.", table()).known == ["ok"]


def test_a_shown_date_less_a_day_number_gets_a_warning():
    rules = "#const today = 20484. left(P, D - today) :- day(P,D). due(D - 30) :- day(_,D)."
    (warning,) = checked(rules, table())
    assert "write 2026-01-31" in warning
    assert checked(f"{rules} #show due/1.", table()) == []


def test_a_sources_decimal_of_whole_numbers_says_that_it_is_exact():
    tables = {"pay": pa.table({"amount": pa.array([7], pa.decimal128(9, 2))})}
    (warning,) = checked("half(A / 2) :- pay(A).", tables)
    assert "`type: integer` to truncate" in warning
    assert checked("half(A / 2.0) :- pay(A).", tables) == []


def test_columns_that_both_say_their_scale_may_meet():
    assert solve(f"ok :- {READ}, C > N.", table(n={"scale": 1})).known == ["ok"]


def test_a_program_with_no_table_is_typed_too():
    assert solve("p(7.0). q(X / 2) :- p(X). r(7 / 2). #show q/1. #show r/1.").known == [
        "q(3.5)",
        "r(3)",
    ]
    with pytest.raises(InputError, match="truncates"):
        solve("p(7 / 2 + 0.5).")
    with pytest.raises(InputError, match="is a date"):
        solve("d(2026-01-31). p :- d(D), D > 5.")


@pytest.mark.parametrize("others", [0, 3000])
def test_a_string_ordered_against_a_number_holds_with_a_warning(others):
    facts = "".join(f"gpa(s{number},1).\n" for number in range(others))
    solution = solve(facts + 'gpa(ana,"1.2"). top(S) :- gpa(S,G), G > 3. #show top/1.')
    assert solution.known == ["top(ana)"]
    (warning,) = solution.warnings
    assert '"1.2" is a string' in warning


@pytest.mark.parametrize(("fact", "half"), [("k(a)", "3.5"), ("k(b)", "3"), ("v(n,rate)", "3.5")])
def test_one_fact_among_many_can_decide_where_a_decimal_goes(fact, half):
    facts = "".join(f"k(c{number}). v(c{number},1).\n" for number in range(1500))
    rules = """#const rate = 7.0. p(7.0). q(7). has(a,X) :- p(X). has(b,X) :- q(X).
               r(X) :- k(K), has(K,X). r(X) :- v(n,X). h(X / 2) :- r(X), X > 1. #show h/1."""
    assert solve(f"{facts}{fact}. {rules}").known == [f"h({half})"]


def test_a_program_with_nothing_to_type_is_left_alone():
    text = b'p(4,"a"). q(X / 2) :- p(X,_), X > 1. #show q/1.'
    sources = [Source.parse(Path("rules.lp"), text)]
    assert typed_sources(sources, {}, {})[0] is sources[0]


@pytest.mark.parametrize("test", ["L * N ** -2 > 0", "N ** (-N) > 0.0"])
def test_a_negative_power_that_is_cut_to_zero_cannot_meet_a_decimal(test):
    with pytest.raises(InputError, match="a negative power of an integer is 0"):
        checked(f"z :- {READ}, {test}.", table())
    assert solve(f"z :- {READ}, {test.replace('N **', '(1.0 * N) **')}.", table()).known == ["z"]


def test_a_minus_before_an_exact_power_needs_brackets():
    with pytest.raises(InputError, match="before the power or after"):
        checked(f"z :- {READ}, @exp(-L**2) < 1.", table())
    assert solve(f"z :- {READ}, -(L**2) < 0, (-L)**2 > 0, -N**2 = 49.", table()).known == ["z"]


def test_percentages_against_a_number_of_percent():
    tables = {"t": loaded("id,share\n1,100%\n2,\n", key="id")}
    assert solve("z :- #sum{ S,P : share(P,S) } >= 0.5.", tables).warnings == []
    with pytest.raises(InputError, match=r"For 50%, write 0\.5\."):
        solve("z :- #sum{ S,P : share(P,S) } >= 50.", tables)

"""Tables as facts: what a cell and a blank mean, from the file to the answer."""

import gzip
from datetime import date
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.tables import LayoutSettings, LoadSettings
from kenflow.schemas.traces.solver import DomainRow
from kenflow.stages.tables.intake import Intake
from kenflow.stages.tables.preparation import prepare
from kenflow.stages.tables.reading import read_file
from support.solving import solve

PEOPLE = "id,Work Class,hours\n1,Private,40\n2,?,50\n3,State-gov,\n"
HOURS = {"hours": {"domain": [10, 45]}}


def load(content, name="table.csv", warnings=None, **settings):
    path = Path(name)
    if isinstance(content, pa.Table):
        pq.write_table(content, path := path.with_suffix(".parquet"))
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    warn = pytest.fail if warnings is None else warnings.append
    reading = read_file(path, path.read_bytes(), Intake(str(path), LayoutSettings(), warn))
    return prepare(reading, LoadSettings(uses="load", path=path, **settings), warn)


def people(rules, **settings):
    return solve(rules, {"person": load(PEOPLE, key="id", **settings)})


CLEAN = 'id,name,n\n1,Zoë,5\n2,"a, b",\n'
SAVINGS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN.rstrip(),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "cp1252": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": "id;name;n\n1;Zoë;5\n2;a, b;\n",
    "announced": "sep=;\nid;name;n\n1;Zoë;5\n2;a, b;\n",
    "tabs": "id\tname\tn\n1\tZoë\t5\n2\ta, b\t?\n",
    "bars": "id|name|n\n1|Zoë|5\n2|a, b|NA\n",
    "all quoted": '"id","name","n"\n"1","Zoë","5"\n"2","a, b",""\n',
    "padded": 'id, name, n\n1, Zoë, 5\n2, "a, b", \n',
    "empty rows": '\nid,name,n\n1,Zoë,5\n\n,,\n2,"a, b",\n\n',
    "a line of spaces": 'id,name,n\n1,Zoë,5\n  \n2,"a, b",\n',
    "empty column": 'id,name,n,\n1,Zoë,5,\n2,"a, b",,\n',
    "parquet": pa.table({"id": [1, 2], "name": ["Zoë", "a, b"], "n": [5, None]}),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_file_as_people_save_it(saving):
    warnings = []
    assert load(SAVINGS[saving], warnings=warnings).to_pydict() == {
        "id": [1, 2],
        "name": ["Zoë", "a, b"],
        "n": [5, None],
    }
    assert len(warnings) == (saving == "cp1252")  # a guessed encoding is reported


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "table.csv:1: the file is empty"),
        ("a,b\n1,2\n3\n", {}, "table.csv:3: this row has 1 cells"),
        ('a,b\n1,"two\n3,4\n', {}, "table.csv:2: a cell starts with a quote"),
        ("a,a\n1,2\n", {}, "table.csv:1: 2 columns are named `a`"),
        ("a,\nx,2\n", {}, "column 2 has no name"),
        (b"a,b\n\0\1", {}, "table.csv:2: this is not text"),
        (gzip.compress(b"a,b\n1,2\n")[:-6], {}, "damaged"),
        ("id\n1\n", {"key": "idd"}, "no column `idd`. Did you mean `id`"),
        (
            "id,x\n1,a\n\n2,b\n1,c\n",
            {"key": "id"},
            "row 5: the key `id` = 1 is repeated from row 2",
        ),
        ("id,x\n1,a\n,b\n", {"key": "id"}, "row 3: the key `id` is blank"),
        ("x\n3.555\n", {"columns": {"x": {"scale": 100}}}, 'row 2: "3.555" .* more decimals'),
        ("x\n1\nabc\n", {"columns": {"x": {"scale": 100}}}, 'row 3: "abc" .* not a number'),
        ("x\n1\n", {"key": "x", "columns": {"x": {"domain": [1]}}}, "A key is never blank"),
    ],
)
def test_a_bad_file(content, settings, message):
    with pytest.raises(InputError, match=message):
        load(content, **settings)


def test_cells_come_out_as_they_went_in():
    texts = [
        "C:\\temp",
        '6" bolt, zinc',
        "01234",
        "Zoë",
        "3.5",
        "two\nlines",
        '"). x(1',
        "#1",
        "NA",
    ]
    rows = "".join('{},"{}"\n'.format(n, text.replace('"', '""')) for n, text in enumerate(texts))
    solution = solve(
        'out(K, V) :- v(K, V). hit(K) :- v(K, "C:\\\\temp").',
        {"t": load(f"k,v\n{rows}", key="k", columns={"v": {"type": "text"}})},
    )
    assert solution.answer.tables["out"]["arg2"].to_pylist() == texts
    assert solution.answer.tables["hit"]["arg1"].to_pylist() == [0]


def test_spaces_around_a_cell_are_kept_and_pointed_out():
    warnings = []
    assert load("a,b\n1, x\n", warnings=warnings)["b"].to_pylist() == [" x"]
    assert "row 2" in warnings[0]


def test_scale_is_exact():
    table = load("x\n3.5\n0.29\n-4\nn/a\n", columns={"x": {"scale": 100}})
    assert table["x"].to_pylist() == [350, 29, -400, None]


def test_parquet_types():
    table = pa.table(
        {
            "whole": [2.0, float("nan")],
            "money": [Decimal("1.50"), None],
            "day": [date(2026, 1, 2), None],
            "kind": pa.array(["x", ""]).dictionary_encode(),
            "flag": [True, None],
        }
    )
    assert solve("r(A,B,C,D,E) :- t(A,B,C,D,E).", {"t": load(table)}).known == [
        'r(2,1.5,"2026-01-02","x","true")',
        "r(missing,missing,missing,missing,missing)",
    ]


def test_by_row():
    rules = "path(X,Y) :- edge(X,Y). path(X,Z) :- path(X,Y), edge(Y,Z)."
    solution = solve(rules, {"edge": load("a,b\n1,2\n2,3\n2,3\n")})
    assert solution.known == ["path(1,2)", "path(1,3)", "path(2,3)"]


def test_by_row_a_blank_is_missing():
    rules = "gap(P) :- t(P,_,missing). long(P) :- t(P,_,H), H != missing, H > 45."
    assert solve(rules, {"t": load(PEOPLE)}).known == ["gap(3)", "long(2)"]


def test_rows_are_shown_only_when_asked_for():
    edges = {"edge": load("a,b\n1,2\n")}
    assert solve("edge(Y,X) :- edge(X,Y).", edges).known == ["edge(2,1)"]
    assert solve("#show edge/2.", edges).known == ["edge(1,2)"]


def test_a_table_without_rows():
    solution = solve("p(X) :- x(X, V), V > 1.", {"t": load("id,x\n", key="id")})
    assert (solution.known, solution.warnings) == ([], [])


def test_a_declared_domain():
    solution = people(
        "full(P) :- hours(P,H), H >= 40. some(P) :- hours(P,H), H > 5.", columns=HOURS
    )
    assert solution.known == ["full(1)", "full(2)", "some(1)", "some(2)", "some(3)"]
    assert solution.possible == ["full(3)"]


@pytest.mark.parametrize(
    ("domain", "values"), [("seen", "40 50"), ("1..3", "1 2 3"), ({"min": 7, "max": 8}, "7 8")]
)
def test_spellings_of_a_domain(domain, values):
    solution = people("h(H) :- hours(3,H).", columns={"hours": {"domain": domain}})
    assert solution.possible == [f"h({value})" for value in values.split()]


def test_an_open_domain_has_the_columns_values_the_rules_values_and_another():
    rules = """w(W) :- work_class(2, W).
               listed("Never-worked"). :- listed(W), work_class(1, W).
               public(P) :- work_class(P, W), sector(W).
               #show w/1."""
    solution = solve(
        rules, {"person": load(PEOPLE, key="id"), "sector": load("name\nLocal-gov\n", "s.csv")}
    )
    domain = ['"Local-gov"', '"Never-worked"', '"Private"', '"State-gov"', "other"]
    assert solution.possible == [f"w({value})" for value in domain]
    assert [(row.column_name, row.domain) for row in solution.rows(DomainRow)] == [
        ("Work Class", domain)
    ]


def test_a_column_of_one_value_and_blanks_does_not_make_that_value_known():
    solution = solve(
        'hit(P) :- sanctioned(P,"Y").', {"t": load("id,sanctioned\n1,Y\n2,\n", key="id")}
    )
    assert (solution.known, solution.possible) == (["hit(1)"], ["hit(2)"])


def test_what_holds_for_every_filling_is_known():
    rules = 'ok(P) :- work_class(P,"Private"). ok(P) :- work_class(P,W), W != "Private".'
    assert people(rules).known == ["ok(1)", "ok(2)", "ok(3)"]


def test_a_rule_for_a_columns_predicate_does_not_fill_its_blank():
    solution = people('work_class(2,"Private"). gov(P) :- work_class(P,"State-gov"). #show gov/1.')
    assert solution.possible == ["gov(2)"]


def test_asking_which_cells_are_unsure():
    assert people("ask(P) :- &m{work_class(P,W)}, not &k{work_class(P,W)}.").known == ["ask(2)"]


def test_counting_the_rows_that_are_known():
    table = load("id,w\n5000000001,x\n5000000002,\n3,y\n", key="id")
    rules = """sure(P) :- t(P), &k{w(P,"x")}. rare(P) :- &m{w(P,"z")}.
               n(N) :- N = #count{P : sure(P); P : rare(P)}."""
    assert solve(rules, {"t": table}).known == ["n(2)", "rare(5000000002)", "sure(5000000001)"]


def test_a_composite_key():
    table = load("a,b,v\n1,1,x\n1,2,\n", key=["a", "b"])
    solution = solve('hit(A,B) :- t(A,B), v(A,B,"x").', {"t": table})
    assert (solution.known, solution.possible) == (["hit(1,1)"], ["hit(1,2)"])


def test_wide_integers_stay_themselves():
    tables = {
        "blocked": load("id\n4294967303\n-9000000000\n8\n"),
        "acct": load("id\n7\n4294967303\n", "b.csv"),
    }
    solution = solve("deny(A) :- acct(A), &k{blocked(A)}.", tables)
    assert solution.answer.tables["deny"]["arg1"].to_pylist() == [4294967303]


def test_two_tables_cannot_feed_one_predicate():
    def tables(**settings):
        return {
            name: load("id,status\n1,x\n", key="id", **more)
            for name, more in (("a", {}), ("b", settings))
        }

    with pytest.raises(InputError, match="`prefix:`"):
        solve("s(S) :- status(_,S).", tables())
    assert solve("s(S) :- status(K,S), b_status(K,S).", tables(prefix="b")).known == ['s("x")']


@pytest.mark.parametrize(
    ("content", "key", "rules", "message"),
    [
        (
            "s,g\n1,1.2\n2,1.20\n",
            "s",
            "top(S) :- g(S,G), G > 3.",
            r'`g` holds text \("1.2", table.csv row 2.*`type: decimal`',
        ),
        ("s,g\n1,x\n", "s", "h(f(G)) :- g(_,G). top(G+1) :- h(f(G)).", "`g` holds text"),
        ("s,g\n1,x\n", "s", "top(N) :- N = #sum{G,S : g(S,G)}.", "`g` holds text"),
        ("s,g\n1,x\n", "s", "top(M) :- M = #max{G : g(_,G)}, M > 1.", "`g` holds text"),
        ("s,g\n1,x\n", "s", "#const n = 3. top :- &k{g(_,G)}, H = G, n < H.", "`g` holds text"),
        (
            "s,g\n1,4\n2,\n",
            [],
            "top(S) :- t(S,G), G > 3.",
            "`g` is blank at table.csv row 3.*--key",
        ),
        ("s,g\n1,\n2,\n", [], "same(S,T) :- t(S,G), t(T,G).", "joins on"),
        ("s,g\n1,a\n2,\n", "s", 'low(S) :- g(S,G), G < "m".', "orders"),
        ("s,g\n1,a\n2,\n3,\n", "s", "same(S,T) :- g(S,G), g(T,G).", "other blanks"),
        ("s,g,h\n1,a,a\n2,,\n", "s", "differ(S) :- g(S,G), h(S,H), G != H.", "other blanks"),
        ("s,g\n1,a\n2,\n3,\n", "s", "few :- #count{G : g(_,G)} < 3.", "other blanks"),
        ("s,g\n1,007\n2,12\n", "s", "hit(S) :- g(S,12).", "never equal text"),
        ("s,g\n1,12\n", "s", 'hit(S) :- g(S,"12").', "holds integers"),
        ("s,g\n1,70\n", "s", 'minor(S) :- g(S,G), G < "18".', "Remove the quotes"),
        ("s,g\n1,70\n", "s", "minor(S) :- g(S,G), G < limit.", "#const limit"),
        ("s,g\n1,5\n2,NA\n3,tbd\n", "s", "top(S) :- g(S,G), G > 3.", '"tbd", table.csv row 4'),
        ("s,g\n1,\n", [], "top(S) :- t(S,G), G > 3, t(S,_) : G != missing.", "is blank"),
    ],
)
def test_a_use_that_would_go_wrong_is_refused(content, key, rules, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        solve(rules, {"t": load(content, key=key)})


def test_a_blank_number_with_no_domain_can_be_computed_with_and_shown():
    table = load("s,g\n1,4\n2,\n", key="s")
    solution = solve("top(S) :- g(S,G), G * 2 > 3. is(S,G) :- g(S,G).", {"t": table})
    assert (solution.known, solution.possible) == (["is(1,4)", "is(2,_)", "top(1)"], ["top(2)"])


def test_arithmetic_that_fits_is_not_refused():
    table = load("s,g\n1,2000000000\n2,5\n3,-2000000000\n", key="s")
    rules = """total(N) :- N = #sum{G,S : g(S,G)}. share(G/1000*100) :- g(2,G).
               n(S) :- t(S). n(S+1) :- n(S), S < 3. #show total/1. #show share/1."""
    assert solve(rules, {"t": table}).known == ["share(0)", "total(5)"]


@pytest.mark.parametrize("content", ["id,g\n1,\n", pa.table({"id": [1], "g": [None]})])
def test_the_domain_gives_a_column_of_blanks_its_type(content):
    rules = "top(P) :- g(P,G), G > 5."
    assert solve(
        rules, {"t": load(content, key="id", columns={"g": {"domain": "0..4"}})}
    ).views == [([], [])]
    with pytest.raises(InputError, match="holds text"):
        solve(rules, {"t": load(content, key="id", columns={"g": {"domain": ["1.5", "high"]}})})


@pytest.mark.parametrize(
    "rules",
    [
        "two(P) :- t(P), #count{V : a(P,V); V : b(P,V)} = 2.",
        "l(P,V) :- a(P,V). l(P,V) :- b(P,V). two(P) :- t(P), 2 { l(P,V) }.",
        'hit(P) :- a(P,V), (V,Z) = ("fr",1). two(P) :- t(P), not hit(P).',
    ],
)
def test_a_blank_may_equal_whatever_it_meets(rules):
    solution = solve(f"{rules} #show two/1.", {"t": load("id,a,b\n1,en,fr\n2,,fr\n", key="id")})
    assert (solution.known, solution.possible) == (["two(1)"], ["two(2)"])


def test_what_can_never_match_is_refused_or_warned_of():
    table = load(
        "id,f,g\n1,Yes,390\n2,,\n",
        key="id",
        columns={"f": {"domain": ["true"]}, "g": {"domain": "2..4"}},
    )
    with pytest.raises(InputError, match="never equals the numbers"):
        solve("p(P) :- g(P,_), not f(P,1).", {"t": table})
    text_domain, number_domain = solve("p(P) :- g(P,_), f(P,_).", {"t": table}).warnings
    assert "No cell of `f`" in text_domain
    assert "No cell of `g`" in number_domain


def test_a_cell_that_nearly_matches_is_refused():
    table = load("id,w\n1,Private\n2,PRIVATE.\n", key="id")
    with pytest.raises(InputError, match=r'holds "PRIVATE\."'):
        solve('p(P) :- w(P,"Private").', {"t": table})


def test_a_quote_inside_a_header_opens_nothing():
    assert load('id,6" v\n1,a\n2,7" b\n3,c\n').to_pydict() == {
        "id": [1, 2, 3],
        '6" v': ["a", '7" b', "c"],
    }


def test_ordinary_uses_are_not_refused():
    rules = """reason(P,W) :- work_class(P,W). reason(P,H) :- hours(P,H), H > 40.
               most(M) :- M = #max{H : hours(P,H), P < 3}.
               rows(N) :- N = #count{P,W : work_class(P,W)}.
               #show most/1. #show rows/1."""
    assert people(rules, columns=HOURS).known == ["most(50)", "rows(3)"]


def test_a_forgotten_quote_is_refused_and_a_misspelt_column_warned_of():
    with pytest.raises(InputError, match='Did you mean "Private", in quotes'):
        people("p(P) :- work_class(P, private).")
    (column,) = people("q(P) :- hour(P, 1).").warnings
    assert "Did you mean `hours/2`?" in column


def test_booleans_and_dates_spelt_otherwise_than_they_are_read():
    text = "id,a,b,d\n1,True,yes,2024-01-31\n2,,no,\n"
    with pytest.raises(InputError, match="Booleans are read as"):
        solve('p(P) :- a(P,"True").', {"t": load(text, key="id")})
    with pytest.raises(InputError, match="Booleans are read as"):
        solve("p(P) :- a(P,_).", {"t": load(text, key="id", columns={"a": {"domain": ["True"]}})})
    with pytest.raises(InputError, match="`type: boolean`"):
        solve('p(P) :- b(P,"true").', {"t": load(text, key="id")})
    with pytest.raises(InputError, match="not spelt as a date"):
        solve('q(P) :- d(P,"31/01/2024").', {"t": load(text, key="id")})

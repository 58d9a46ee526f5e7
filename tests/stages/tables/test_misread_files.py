"""Synthetic files that could give a wrong answer: each is read rightly, or refused with a cure."""

import json
from datetime import date
from decimal import Decimal
from pathlib import Path

import pytest

import kenflow as library
from kenflow.flows.cli.solve_pipeline import solve_pipeline
from kenflow.schemas.errors import InputError
from support.loading import load
from support.solving import solve
from support.streaming import assert_streams_alike


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def column(cells, **settings):
    rows = "".join(f"{n};{cell}\n" for n, cell in enumerate(cells, 1))
    return load(f"id;v\n{rows}", key="id", columns={"v": settings}).columns["v"]


@pytest.mark.parametrize("blank", ["NA", "N/A", "NULL", "#N/A", "null", "\\N", " NA"])
def test_a_word_for_a_blank_is_one_in_any_column(blank):
    text = f"id,job,day,flag,n,sex / 1,gov,2031-01-31,TRUE,5,F / 2{f',{blank}' * 5}"
    assert load(lines(text), key="id").table.to_pylist() == [
        {"id": 1, "job": "gov", "day": date(2031, 1, 31), "flag": "true", "n": 5, "sex": "F"},
        {"id": 2, "job": None, "day": None, "flag": None, "n": None, "sex": None},
    ]


def test_nothing_is_known_of_such_a_blank():
    table = load(lines("id,employer / 1,gov / 2,NA / 3,shop"), key="id").table
    rules = 'p(P) :- t(P), not employer(P,"gov"). #show p/1.'
    assert solve(rules, {"t": table}).known == ["p(3)"]


@pytest.mark.parametrize("codes", [["DE", "NA"], ["DE", "NA", "FR", "Other"], ["EMEA", "NA"]])
def test_na_among_codes_could_be_either(codes):
    with pytest.raises(InputError, match=r'row 3: "NA".*`missing: \[NA\]`.*`type: text`'):
        column(codes)
    assert column(codes, type="text") == column(codes, domain=codes) == codes
    assert column(codes, missing=["NA"])[:2] == [codes[0], None]
    assert load(key="v").columns["v"] == codes


@pytest.mark.parametrize(
    ("cells", "settings", "values"),
    [
        (["2,6", "-200", "-200,0"], {"missing": [-200]}, [Decimal("2.6"), None, None]),
        (["2", "-200,00"], {"missing": [-200]}, [2, None]),
        (["2,6", "-200,0"], {"missing": [-200], "scale": 10}, [26, None]),
        (["1.5", "0E-8", ".0"], {"missing": [0]}, [Decimal("1.5"), None, None]),
        (["5 €", "-1,00 €"], {"missing": [-1]}, [5, None]),
        (["5%", "-1%"], {"missing": [-1]}, [Decimal("0.05"), None]),
        (["007", "099"], {"missing": [99], "type": "integer"}, [7, None]),
        (["007", "099"], {"missing": [99]}, ["007", "099"]),
        (["31.1.2031", "1.1.1900"], {"missing": ["1900-01-01"]}, [date(2031, 1, 31), None]),
        (["5", ".", ".a", "#N/A"], {}, [5, None, None, None]),
        (["YES", "NO", "NA"], {}, ["YES", "NO", None]),
    ],
)
def test_a_blank_is_one_however_it_is_spelt(cells, settings, values):
    assert column(cells, **settings) == values


COMMENTS = "".join(f"# line {n}, of many\n" for n in range(300))
YEARS = {"year": [2016, 2017], "people": [820, 825]}


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Table 1 / ;Residents / year;people / 2016;820 / 2017;825", YEARS),
        (f"{COMMENTS}year,people / 2016,820 / 2017,825", YEARS),
        (f"{COMMENTS}year\tpeople / 2016\t820 / 2017\t825", YEARS),
        (f"{COMMENTS}name,unit / ann,it", {"name": ["ann"], "unit": ["it"]}),
        (f"{COMMENTS}name / ann", {"name": ["ann"]}),
        ('# a 6, "inch / # bolt / year,people / 2016,820 / 2017,825', YEARS),
        ("# A graph / # from\tto / 1\t2", {"# from": [1], "to": [2]}),
        ("major,minor, / 11,,Managers", {"major": [11], "minor": [None], "column_3": ["Managers"]}),
        (",a / x,1 / y,2", {"column_1": ["x", "y"], "a": [1, 2]}),
    ],
)
def test_the_table_is_found(text, columns):
    assert load(lines(text)).columns == columns


REGIONS = "region,amount / N,10 / S,15 / E,5"
STATES = "state,students / North,10 / South,20"
LONG = "name,n" + "".join(f" / {'abc' * (n % 3)}{chr(0x100 + n)}x,{n}" for n in range(150))
FOOTER = {"footer": 1}


@pytest.mark.parametrize(
    ("text", "message", "settings", "rows"),
    [
        (f"{REGIONS} / All regions,30", 'row 5: "All regions".*`footer: 1`', FOOTER, 3),
        (f"{REGIONS} / Yhteensä,30", "`footer: 1`.*`footer: 0`", {"footer": 0}, 4),
        (f"{REGIONS} / US,30 / Source: a census,", "`footer: 2`", {"footer": 2}, 3),
        (f"{LONG} / Toplam,11175", "row 152.*`footer: 1`", FOOTER, 150),
        ("a;b / ann;1.200,50 € / bo;3,25 € / Razem;1.203,75 €", "`footer: 1`", FOOTER, 2),
        ("a,b / ann,33.3 / bo,33.3 / cy,33.3 / Alle,100.0", "`footer: 1`", FOOTER, 3),
        ("a,b / ann,-12 / bo,40 / cy,7 / Saldo,35", "`footer: 1`", FOOTER, 3),
        ("y,k,n / 2020,ann,12 / 2020,bo,14 / 2020,Everybody,26", "`footer: 1`", FOOTER, 2),
        ("a,b / 1,2 / 3,5 / 6,7 / 10,14", "`footer: 1`", FOOTER, 3),
        ("id,name,n / 1,ann,4 / 2,bo,8 / Mittelwert,,6", "`footer: 1`", FOOTER, 2),
        ("a,n / World,1645 / Asia,820 / Europe,825", r"`skip_rows: \[2\]`", {"skip_rows": 2}, 2),
        (
            "a,n / Oslo,10 / Rome,20 / West,30 / Baku,5 / Kyiv,6 / East,11",
            r"`skip_rows: \[4, 7\]`",
            {"skip_rows": [4, 7]},
            4,
        ),
        (f'{STATES} / , / "Note: some are counted twice",', "row 5.*a note", FOOTER, 2),
        (f"{STATES} / * provisional,", "row 4.*a note", FOOTER, 2),
        (f"{STATES} / , / Provisional figures,", "row 5.*a note", FOOTER, 2),
        (f"{STATES} / Some of these were counted twice,", "a note", FOOTER, 2),
        ("name / ann / bo / cy /  / Source: HR", "row 5", {"skip_rows": [5, 6]}, 3),
        ("id,n / 1,5 / Part two, / 2,6", r"a note.*`skip_rows: \[3\]`", {"skip_rows": 3}, 2),
        ("id,Q1 / Response ID,How old are you? / R_a,31", r"`skip_rows: \[2", {"skip_rows": 2}, 1),
        ("Q1,Q2 / Do you smoke?,How often? / yes,daily / no,never", "row 2", {"skip_rows": 2}, 2),
        ("id,a,b / ,-,- / 1,2,3 / 2,5,6", r"`skip_rows: \[2\]`", {"skip_rows": 2}, 2),
        ("name,Q1 / Your name,Do you smoke? / ann,yes / bo,no", "row 2", {"skip_rows": 2}, 2),
        ("a,n / N,1 / S,2 / E,3 / Whole country,6", "`footer: 1`", FOOTER, 3),
        (f"{STATES} / , / Confidential,", "a note", FOOTER, 2),
        (f"{STATES} / , / Updated,2031-01-01", "a note", FOOTER, 2),
        ("Title / More / ;2016;2017 / x;1;2 / y;3;4", "`header: 3`", {"header": 3}, 2),
        ("#by,ann / #at,home / id,v / a,b", "comments.*`header: 3`", {"header": 3}, 1),
        ('name,city / bo,"Rome / cy,Bern"', "swallows", {"multiline": True}, 1),
        ("id,age / Respondent,Your age / ann,31 / bo,40", "row 2", {"skip_rows": 2}, 2),
        (
            'id,age / Response ID,Your age / {id},"{age}" / R_a,31 / R_b,40',
            r"`skip_rows: \[2\]`",
            {"skip_rows": [2, 3]},
            2,
        ),
        (
            "30 1412 / 30 3352 / 31 7",
            r"`separator: space`.*`header: \[",
            {"separator": "space", "header": ["a", "b"]},
            3,
        ),
        ("from to / 30 1412 / 30 3352", "`separator: space`", {"separator": "space"}, 2),
        ("n1 n2 / n1 n3 / n2 n3", "looks like data", {"header": ["edge"]}, 3),
        ("Staff / March / name;unit / ann;it / bo;hr", "`header: 3`", {"header": 3}, 2),
        ("Ann,$5 / Bo,$7", r'"\$5" looks like data', {"header": ["a", "b"]}, 2),
        ("n / 1 /  / 2", r"row 3 is empty.*`\?`.*`skip_rows: \[3\]`", {"skip_rows": 3}, 2),
        ('id,city / 1,Oslo / 2," / 3," / 4,Rome', "t.csv:3: .*swallows", {"multiline": True}, 3),
        (
            'id,a,b / 1,"x,5 / 2,y,6 / 3,z",7',
            "t.csv:2: .*`multiline: true`",
            {"multiline": True},
            1,
        ),
    ],
)
def test_a_row_that_may_be_no_data_is_refused_with_its_cure(text, message, settings, rows):
    with pytest.raises(InputError, match=message):
        load(lines(text))
    assert "refusal" in assert_streams_alike(block_bytes=200 if len(text) > 200 else 16)
    assert len(load(**settings).table) == rows


@pytest.mark.parametrize(
    "text",
    [
        "id,n / 1,10 / 2,20 / 3,30 / 4,60",
        "id,n / E1,10 / E2,20 / E3,30 / E4,60",
        "name,n / ann,1 / bo,2 / cy,3",
        "name,n / ann,10 / bo,20 / cy,30",
        "name,n / ann,10 / bo,20 / cy,30 / ann,60",
        "name,share / ann,50 / bo,25 / cy,15 / dee,10",
        "name,n / ann,about 12 / bo,5 / cy,6",
        "name,a,b,c / Rio de Janeiro,40,1,10 / cy,20,0,80 / Oslo,20,0,60",
        "age,n / 1,5 / 2,6 / Unknown,4",
        f"{STATES} / New South Wales,",
        f"{STATES} / Allier,4",
        "start time / 2031-01-31 08:30 / 2031-02-01 09:30",
        "id,note / 1,Why is that? / 2,fine / 3,good",
    ],
)
def test_rows_that_only_resemble_those_are_data(text):
    loaded = load(lines(text))
    assert (len(loaded.table), loaded.warnings) == (text.count(" / "), [])


def test_an_address_may_have_several_lines():
    assert len(load('id,address\n1,"2 Main St\nOslo, Norway"\n2,"a\n3 Elm St"\n').table) == 2


def test_a_footer_that_is_too_short_leaves_no_total():
    with pytest.raises(InputError, match="`footer: 2`"):
        load(lines(f"{REGIONS} / All regions,30 / Source: a census,"), footer=1)


def test_a_total_is_seen_in_a_column_that_the_rules_do_not_read():
    text = lines("k,kind,n / ann,a,11 / bo,b,12 / cy,a,13 / Alle,b,36")
    assert "totals" in assert_streams_alike(text, key="k", mentioned=["kind"])["refusal"]


@pytest.mark.parametrize("people", ["person(P,_)", 'known(P). known("ann"). known("bo")'])
def test_a_header_that_is_a_value_of_the_joined_column_is_refused(people):
    tables = {"person": load(lines("name,n / ann,1 / bo,2"), "p.csv").table}
    rules = f"ok(P) :- not banned(P), {people}. #show ok/1."
    banned = load(lines("ann / bo / cy")).table
    with pytest.raises(InputError, match=r't.csv:1: the header "ann".*`header: \[.*`header: 1`'):
        solve(rules, tables | {"banned": banned})
    assert solve(rules, tables | {"banned": load(header=["name"]).table}).known == []
    assert solve(rules, tables | {"banned": load(header=1).table}).known == ['ok("ann")']


@pytest.mark.parametrize(
    ("content", "query", "message"),
    [
        ("ann / bo", "from p where name not in (select * from t)", 'the header "ann"'),
        ("id,city / 1,Gdańsk", "from t where city <> 'Gdańsk'", "guessed to be in cp1252"),
    ],
)
@pytest.mark.filterwarnings("ignore:t.csv is not UTF-8")
def test_a_query_is_guarded_as_rules_are(content, query, message):
    Path("t.csv").write_text(lines(content), "cp1250")
    with pytest.raises(InputError, match=message):
        library.solve(sql=query, facts={"t": "t.csv", "p": {"name": ["ann", "cy"]}}, store=False)


def flagged(*flags):
    Path("r.lp").write_text("big(P) :- pay(P,X), X > 7000. #show big/1.")
    return solve_pipeline([Path("r.lp")], ["t=t.csv"], ["t=id"], [], "cpu", {}, flags).stages[0]


def test_the_flag_takes_any_setting_of_load(kenflow):
    given = ["t.decimal=,", "t.missing=[-, 007]", "t.columns.a.b.type=text", "t.skip_rows=2"]
    settings = flagged(*given).settings
    assert (settings.decimal, settings.missing, settings.skip_rows) == (",", ["-", "007"], [2])
    assert settings.columns["a.b"].type == "text"
    Path("t.csv").write_text(lines('id,pay,sure / 1,"6,718",y / 2,"8,100",y / 3,"9,000",n'))
    flags = ["--facts", "t=t.csv", "--key", "t=id", "--format", "json", "--load", "t.decimal=."]
    done = kenflow("solve", "r.lp", *flags, "--load", "t.uncertain_if=sure = 'n'")
    assert json.loads(done.stdout)["world_views"] == [{"known": ["big(2)"], "possible": ["big(3)"]}]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("t.foter=1", "--load t: .*footer"),
        ("t.footer=-1", "--load t: `footer`"),
        ("u.footer=1", "no --facts gives a table `u`"),
        ("t=1", "NAME.KEY=VALUE"),
        ("t.key=pay", "another flag gives `key`"),
    ],
)
def test_a_flag_that_cannot_work(flag, message):
    with pytest.raises(InputError, match=message):
        flagged(flag)

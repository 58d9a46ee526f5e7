"""Synthetic files in the encodings that people save: what is read, and what is said about it."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.base.files import to_text
from support.loading import load
from support.solving import solve

WESTERN = [
    *("Muñoz", "Zoë", "São João", "Ærøskøbing", "Þórður", "Straße", "ÅÄÖ", "Œuvre", "Škoda"),
    *("10 à 20", "garde à cheval", "a è b", "5 °C", "£12", "€5", "µg", "½ cup", "“so”", "€€€"),
]
OTHER_SCRIPTS = {
    "cp1251": ["Москва", "Новосибирск", "Екатеринбург", "Нижний Новгород", "Самара"],
    "cp1253": ["Αθήνα", "Θεσσαλονίκη", "Πάτρα", "Ηράκλειο", "Λάρισα"],
    "cp1255": ["ירושלים", "תל אביב", "חיפה", "באר שבע", "נתניה"],
    "cp1256": ["القاهرة", "الرياض", "بغداد", "الإسكندرية", "الدار البيضاء"],
    "cp949": ["서울특별시", "부산광역시", "대전광역시", "대구광역시", "경기도 수원시"],
}
POLISH = ["Gdynia", "Gdańsk"]


def table(cells, encoding):
    return "".join(f"{n},{cell}\n" for n, cell in [("id", "x"), *enumerate(cells)]).encode(encoding)


@pytest.mark.parametrize("rows", [1, 3, 500])
@pytest.mark.parametrize("cell", WESTERN)
def test_a_few_accents_stay_western(cell, rows):
    for content in (table([cell] * rows, "cp1252"), ("x\n" + f"{cell}\n" * rows).encode("cp1252")):
        loaded = load(content, columns={"x": {"type": "text"}})
        assert loaded.columns["x"] == [cell] * rows
        decision = loaded.decided("encoding")
        assert (decision.value, decision.example, decision.declared) == ("cp1252", cell, False)
        (warning,) = loaded.warnings
        assert f'In cp1252 it has the cell "{cell}"' in warning
        assert "`encoding: cp1252`" in warning


@pytest.mark.parametrize("encoding", OTHER_SCRIPTS)
def test_another_script_is_recognised(encoding):
    cells = OTHER_SCRIPTS[encoding] * 4
    loaded = load(table(cells, encoding))
    assert (loaded.columns["x"], loaded.decided("encoding").value) == (cells, encoding)
    assert f'In {encoding} it has the cell "{cells[0]}"' in loaded.warnings[0]


def test_a_wrong_guess_shows_the_cell_that_gives_it_away():
    loaded = load(table(POLISH, "cp1250"))
    assert (
        'In cp1252 it has the cell "Gdañsk", which in cp1250 would be "Gdańsk"'
        in loaded.warnings[0]
    )
    cured = load(encoding="cp1250")
    assert (cured.columns["x"], cured.warnings) == (POLISH, [])
    assert cured.decided("encoding").declared


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [
        ("cp1250", ["Kraków", "Łódź"]),
        ("cp1250", ["Wałęsa"]),
        ("cp1250", ["Dvořák", "Plzeň"]),
        ("cp1254", ["Şişli", "İzmir"]),
        ("cp1251", ["Омск"]),
    ],
)
def test_a_guess_that_garbles_a_word_is_refused_before_it_is_ordered_or_exported(encoding, cells):
    with pytest.raises(InputError, match=f"which in {encoding} would be .*`encoding: {encoding}`"):
        load(table(cells, encoding))
    assert load(encoding=encoding).columns["x"] == cells


@pytest.mark.parametrize("rule", ['x(P,"Gdańsk")', "x(P,C), office(C)"])
def test_a_wrong_guess_makes_nothing_known(rule):
    rules = f"near(P) :- {rule}. away(P) :- x(P,_), not near(P). #show away/1."
    office = load("city\nGdańsk\n", "office.csv").table
    guessed = load(table(POLISH, "cp1250"), key="id").table
    with pytest.raises(InputError, match=r'holds "Gdañsk"\. In cp1250 that is "Gdańsk"'):
        solve(rules, {"t": guessed, "office": office})
    cured = load(key="id", encoding="cp1250").table
    assert solve(rules, {"t": cured, "office": office}).known == ["away(0)"]


def test_a_guess_that_no_test_calls_in_doubt_stands():
    guessed = load(table(["Muñoz", "Zoë"], "cp1252"), key="id").table
    rules = 'p(P) :- x(P,"Muñoz"). p(P) :- x(P,"Gdańsk"). #show p/1.'
    assert solve(rules, {"t": guessed}).known == ["p(0)"]


def test_a_wrong_guess_decides_no_condition():
    with pytest.raises(InputError, match='In cp1250 that is "Gdańsk"'):
        load(table(POLISH, "cp1250"), uncertain_if="x = 'Gdańsk'")


@pytest.mark.parametrize(
    "query",
    ["from t where x like '%dańs%'", "from t semi join office on x = city", "from t"],
    ids=["pattern", "join", "passed on to the rules"],
)
def test_a_wrong_guess_does_not_slip_through_sql(kenflow, query):
    Path("t.csv").write_bytes(table(POLISH, "cp1250"))
    Path("office.csv").write_text("city\nGdańsk\n", "utf-8")
    Path("r.lp").write_text(
        'away(P) :- t(P,C), C != "Gdańsk".' if query == "from t" else "", "utf-8"
    )
    stages = {
        "t": {"uses": "load", "path": "t.csv"},
        "office": {"uses": "load", "path": "office.csv"},
        "chosen": {"uses": "sql", "query": query},
        "decide": {"uses": "solve", "program": "r.lp", "facts": {"t": "chosen"}},
    }
    Path("p.yaml").write_text(
        json.dumps({"name": "p", "stages": stages}, ensure_ascii=False), "utf-8"
    )
    assert (
        "t.csv was guessed to be in cp1252" in kenflow("run", "p.yaml", "--local", status=2).stderr
    )


def test_json_lines_report_a_guess_too():
    line = json.dumps({"x": "Muñoz"}, ensure_ascii=False)
    loaded = load(line.encode("cp1252"), "t.jsonl")
    assert (loaded.columns, loaded.decided("encoding").example) == ({"x": ["Muñoz"]}, "Muñoz")
    assert len(loaded.warnings) == 1


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("cells", [["plain"], ["Muñoz"], POLISH, ["東京", "😀"]])
def test_unicode_is_no_guess(cells, encoding):
    loaded = load(table(cells, encoding))
    assert (loaded.columns["x"], loaded.warnings) == (cells, [])
    assert loaded.decided("encoding").value == encoding


@pytest.mark.parametrize(
    ("encoding", "last"),
    [("utf-8", ["Muñoz"]), ("cp1252", ["Muñoz"]), ("cp1251", OTHER_SCRIPTS["cp1251"] * 4)],
)
def test_the_first_accent_may_come_after_megabytes(encoding, last):
    loaded = load(table(["plain" * 20] * 50_000 + last, encoding))
    assert loaded.table["x"][-len(last) :].to_pylist() == last
    assert len(loaded.warnings) == (encoding != "utf-8")


@pytest.mark.parametrize(
    "content",
    [
        table(["Muñoz"], "utf-8") + b"1,Jos\xe9\n",
        table(["“so”"], "utf-8") + b"1,\xff\n",
        table(["plain"], "utf-8-sig") + b"1,Jos\xe9\n",
        table(["Łukasz"], "utf-8") + b"1,\xff\n",
        table(OTHER_SCRIPTS["cp1251"] * 4, "utf-8")[:-2],
        table(["Muñoz"], "utf-16")[:-1],
    ],
)
def test_a_damaged_file_is_refused(content):
    with pytest.raises(InputError, match=r"t\.csv:\d+: this is not text.*Save it as UTF-8"):
        load(content)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("cell", WESTERN)
def test_rule_and_pipeline_files(cell, encoding):
    assert to_text(f'p("{cell}").\r\n'.encode(encoding), Path("p.lp")) == f'p("{cell}").\n'


def test_utf_8_does_not_load_the_detector():
    code = (
        "import sys; from kenflow.stages.base.files import to_utf8\n"
        "for encoding in 'utf-8', 'utf-8-sig': to_utf8('Zo\\xeb'.encode(encoding), 't.csv')\n"
        "assert 'chardet' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

"""A table on disk gives the errors, warnings and domains that it would give in memory."""

from pathlib import Path

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.settings.solve import SolveOptions
from kenflow.stages.engine.analysis import blank_ranges, surveys
from kenflow.stages.engine.analysis.facts import check_tables
from kenflow.stages.engine.core.observer import Listener
from kenflow.stages.engine.language.source import Source
from kenflow.stages.engine.over_tables import analyse
from kenflow.stages.tables import survey
from support.deciding import loaded
from support.placing import on_disk

COLUMNS = ("id", "n", "m", "low", "name", "home", "x")


@pytest.fixture(autouse=True)
def small_surveys(monkeypatch):
    monkeypatch.setattr(survey, "FIRST_ROWS", 3)
    monkeypatch.setattr(survey, "MOST_TEXTS", 4)
    monkeypatch.setattr(surveys, "_PIECE_ROWS", 50)
    monkeypatch.setattr(blank_ranges, "_MOST_KEPT", 5)


def people(changes, **columns):
    """Has 200 rows, so a survey leaves out nearly all. `changes` has cells by column and row."""
    rows = [
        {"id": at, "n": at % 7, "m": at % 9, "low": at, "name": f"p{at}", "home": at // 4, "x": 1.0}
        | {name: cells[at] for name, cells in changes.items() if at in cells}
        for at in range(200)
    ]
    lines = [COLUMNS, *([str(row[name]) for name in COLUMNS] for row in rows)]
    return {
        "person": loaded("".join(",".join(own) + "\n" for own in lines), key="id", columns=columns)
    }


def blank(*rows):
    return dict.fromkeys(rows, "")


def findings(rules, tables):
    found = []
    listener = Listener(found.append, lambda _message: None)
    listener.trace = found.append
    try:
        analysis = analyse([Source.parse(Path("rules.lp"), rules.encode())], tables, SolveOptions())
        check_tables(analysis, listener)
    except InputError as error:
        found.append(str(error))
    return found


COUNT = "big(H) :- home(_,H), #count{P : home(P,H), n(P,N), m(P,M), N > 2, M > 2} > 1."
TWO_HOMES = {at: at % 2 for at in range(200)}
CASES = {
    "the count of blanks": ("a(P) :- n(P,N), N > 3.", {"n": blank(70, 120, 180)}, {}, "blanks=3"),
    "thresholds in the blank's own row": (
        "a(P) :- n(P,N), low(P,L), N > L.",
        {"n": blank(70, 120, 180)},
        {},
        "121..180",
    ),
    "two blanks meet in a late row": (
        "a(P) :- n(P,N), m(P,M), N > M.",
        {"n": blank(10, 150), "m": blank(20, 150)},
        {},
        "domain=[]",
    ),
    "all that was seen": (
        "a(P) :- low(P,L), L > 150.",
        {"low": blank(5), "x": {}},
        {"low": {"domain": "seen"}},
        "151..199",
    ),
    "shown text": ("a(P,N) :- name(P,N).", {"name": blank(9)}, {}, '"p177"'),
    "a late look-alike": ('a(P) :- name(P,"Ann").', {"name": {160: "ANN"}}, {}, '"ANN"'),
    "a late numeral": ("a(P) :- name(P,7).", {"name": {160: "7"}}, {}, "against numbers"),
    "ranges of their own": (
        "a(P) :- n(P,N), N > 3.",
        {"n": blank(*range(30, 190, 7))},
        {"n": {"domain": {"min": "low"}}},
        "'30..'",
    ),
    "a late empty range": (
        "a(P) :- n(P,N), N > 3.",
        {"n": blank(10, 170)},
        {"n": {"domain": {"min": "low", "max": 100}}},
        "row 172",
    ),
    "whole decimals": ("a(P) :- x(P,X), X > 3.", {"x": blank(99)}, {}, "with a point"),
    "a late fraction": ("a(P) :- x(P,X), X > 3.", {"x": {99: "", 150: 1.5}}, {}, "blanks=1"),
    "few blanks for each group": (
        COUNT,
        {"n": blank(*range(30)), "m": blank(*range(30)), "home": TWO_HOMES},
        {},
        "blanks=30",
    ),
    "many blanks for each group": (
        COUNT,
        {"n": blank(*range(30)), "m": blank(*range(20, 50)), "home": TWO_HOMES},
        {},
        "welds",
    ),
}


@pytest.mark.parametrize(("rules", "changes", "columns", "sign"), CASES.values(), ids=CASES)
def test_a_survey_changes_no_finding(rules, changes, columns, sign):
    tables = people(changes, **columns)
    expected = findings(rules, tables)
    assert sign in repr(expected)
    assert findings(rules, on_disk(tables, 50)) == expected


def test_plain_thresholds_need_no_pass_over_the_table(monkeypatch):
    monkeypatch.setattr(surveys.Surveyed, "pieces", None)
    stored = on_disk(people({"n": blank(70), "x": {3: "", 150: 2.5}}), 50)
    assert len(findings("a(P) :- n(P,N), N > 3, x(P,X), X < 2, person(P).", stored)) == 2

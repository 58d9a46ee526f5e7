"""`kenflow check` against the tables, and what a pipeline says about their blanks."""

import re
from pathlib import Path

import pytest

PIPELINE = """\
name: t
params: {last: 3}
stages:
  jobs: {uses: load, path: jobs.csv}
  people:
    uses: load
    path: people.csv
    key: id
    uncertain_if: id = ${last}
    columns:
      job: {domain: {from: jobs.title}}
      hours: {absent_if: id = 1}
  adults: {uses: sql, query: select * from people, key: id}
  decide: {uses: solve, program: rules.lp, facts: {person: people}}
"""
RULES = """\
listed(P) :- job(P,"cook"). listed(P) :- job(P,"clerk").
works(P) :- hours(P,_).
"""


@pytest.fixture(autouse=True)
def _files(_own_environment):
    Path("pipeline.yaml").write_text(PIPELINE)
    Path("rules.lp").write_text(RULES)
    Path("jobs.csv").write_text("title\ncook\nclerk\n")
    Path("people.csv").write_text("id,job,hours,weeks\n1,cook,,0\n2,,,1\n3,cook,5,2\n")


def test_check_gives_the_warnings_and_stores_nothing(kenflow):
    more = """n(N) :- N = #count{P : works(P)}.
              typo(P) :- person(P), &k{lsted(P)}.
              rate(P,40/W) :- weeks(P,W).
              safe(P,40/W) :- weeks(P,W), W > 0."""
    Path("rules.lp").write_text(RULES + more)
    done = kenflow("check", "pipeline.yaml")
    aggregate, typo, divisor, *placements, verdict = done.stderr.splitlines()
    assert all(" engine for " in line for line in placements)
    assert "rules.lp:3:1: this rule for `n/1` assigns an aggregate" in aggregate
    assert "`lsted/1` is never defined, so it never holds. Did you mean `listed/1`?" in typo
    assert "rules.lp:5:15: a divisor" in divisor
    assert verdict == "pipeline.yaml is valid, with 3 warnings."
    assert not Path(".kenflow").exists()


def test_check_says_which_engine_gets_what(kenflow):
    Path("rules.lp").write_text(RULES + "any :- &m{works(_)}.")
    assert kenflow("check", "pipeline.yaml").stderr.splitlines()[:2] == [
        "`decide`: row engine for listed/1, works/1 (it is local to a row of `person`).",
        "`decide`: general engine for any/0 (rules.lp:3:1: its head names no row or small group).",
    ]
    last = kenflow.json("check", "pipeline.yaml")["placements"][-1]
    assert (last["stage"], last["predicate"], last["engine"]) == ("decide", "any/0", "general")
    Path("pipeline.yaml").write_text(PIPELINE.replace("program:", "engine: rows, program:"))
    kenflow("check", "pipeline.yaml")
    Path("rules.lp").write_text(RULES + "any :- works(_).")
    assert "Engine `rows` was required" in kenflow("check", "pipeline.yaml", status=2).stderr


def test_check_runs_the_sql_that_feeds_the_rules(kenflow):
    Path("pipeline.yaml").write_text(PIPELINE.replace("person: people", "person: adults"))
    assert kenflow.json("check", "pipeline.yaml")["warnings"] == []
    Path("rules.lp").write_text('full(P) :- hours(P,"40").')
    assert "holds integers" in kenflow("check", "pipeline.yaml", status=2).stderr


def test_check_says_what_it_cannot_reach(kenflow):
    Path("again.lp").write_text('ask(P) :- w(P,"possible",_).')
    again = "  again: {uses: solve, program: again.lp, facts: {w: decide.works}}\n"
    Path("pipeline.yaml").write_text(PIPELINE + again)
    assert kenflow.json("check", "pipeline.yaml")["unchecked"] == ["again"]


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("jobs.title", "jobs.titel", "pipeline.yaml:11:.*Did you mean `title`"),
        ("jobs.title", "jbs.title", "pipeline.yaml:11:.*Did you mean `jobs`"),
        ("id = 1", "id = = 1", "pipeline.yaml:12:.*SQL"),
    ],
)
def test_a_mistake_has_its_line(kenflow, right, wrong, message):
    Path("pipeline.yaml").write_text(PIPELINE.replace(right, wrong))
    assert re.search(message, kenflow("check", "pipeline.yaml", status=2).stderr)


def test_marks_survive_the_store_and_stay_out_of_sight(kenflow):
    kenflow("run", "pipeline.yaml", "--local")
    Path("rules.lp").write_text(f"{RULES} % changed")
    kenflow("run", "pipeline.yaml", "--local")
    reused = kenflow.query("select stage from stages where reused_from is not null")
    assert {"stage": "people"} in reused
    found = kenflow.query(
        """select 'listed' as p, arg1, status from decide.listed
           union all select 'works', arg1, status from decide.works order by all"""
    )
    assert [tuple(row.values()) for row in found] == [
        ("listed", 1, "known"),
        ("listed", 2, "known"),
        ("listed", 3, "possible"),
        ("works", 2, "known"),
        ("works", 3, "possible"),
    ]
    assert list(kenflow.query("select * from people")[0]) == ["id", "job", "hours", "weeks"]


def test_a_condition_takes_a_parameter_as_a_value_and_is_not_reused_if_it_reads_the_clock(kenflow):
    assert (
        "3 or true"
        in kenflow("check", "pipeline.yaml", "--param", "last=3 or true", status=2).stderr
    )
    Path("pipeline.yaml").write_text(PIPELINE.replace("id = 1", "current_date is null"))
    assert "differs from run to run" in kenflow("run", "pipeline.yaml", "--dry-run").stdout

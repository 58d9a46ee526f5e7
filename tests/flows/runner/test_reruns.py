"""Reuse, `--dry-run`, `--force` and `--resume`."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from kenflow.stages.tables.database import Query
from kenflow.stages.tables.sql_tree import UNSTEADY_FUNCTIONS
from support.operating import KINDS

PIPELINE = """\
name: trial
params: {people: people.csv, limit: 18, unused: 1}
stages:
  people: {uses: load, path: "${people}", key: id, columns: {age: {domain: [10, 40]}}}
  decide: {uses: solve, program: policy.lp, facts: {person: people}}
  old: {uses: sql, query: "select count(*) as n from people where age > ${limit}"}
  sure: {uses: sql, query: "from decide.adult where status = 'known'"}
  save: {uses: export, input: sure, path: out.csv}
"""
ALL = {"people", "decide", "old", "sure", "save"}
RUN = ("run", "job/pipeline.yaml", "--local")


@pytest.fixture(autouse=True)
def _job():
    Path("job").mkdir()
    Path("job/pipeline.yaml").write_text(PIPELINE)
    Path("job/policy.lp").write_text('#include "limit.lp". adult(P) :- age(P,A), A >= c, not typo.')
    Path("job/limit.lp").write_text("#const c = 18. #show adult/1.")
    Path("job/people.csv").write_text("id,age\n1,30\n2,\n3,12\n")
    shutil.copy(KINDS, "job")


def edit(name, old, new):
    path = Path("job") / name
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def ran(kenflow, *arguments):
    return ALL - set(kenflow.json(*RUN, *arguments)["reused"])


def forecast(kenflow, *arguments):
    stages = kenflow.json(*RUN, "--dry-run", *arguments)["stages"]
    return {one["stage"]: (one["action"], one["reason"]) for one in stages}


@pytest.mark.slow
def test_an_unchanged_pipeline_is_reused_and_says_so(kenflow):
    first = kenflow.json(*RUN)["run_id"]
    exported = Path("job/out.csv").read_text()
    kenflow(*RUN, "--param", "unused=2")
    shutil.move("job", "moved")
    Path("moved/out.csv").unlink()
    Path("moved/people.csv").touch()
    done = kenflow("run", "moved/pipeline.yaml", "--local")
    assert f"decide: reused from run {first}\n  adult: 1 known, 1 possible\n" in done.stdout
    assert "Kernels" not in done.stdout
    assert "`typo/0`" in done.stderr
    assert Path("moved/out.csv").read_text() == exported
    assert kenflow.query(
        "select reused_from, count(*) as n from stages where kind <> 'export' group by 1 order by n"
    ) == [{"reused_from": None, "n": 4}, {"reused_from": first, "n": 8}]
    work = "select run_id from launches union select run_id from plans"
    assert kenflow.query(work) == [{"run_id": first}]
    assert kenflow.query("select count(*) as n from decide.adult") == [{"n": 2}]
    kenflow("audit", "--all")


@pytest.mark.slow
def test_only_what_a_change_reaches_runs_again(kenflow):
    assert {action for action, _ in forecast(kenflow).values()} == {"run"}
    assert not Path(".kenflow").exists()
    kenflow(*RUN)
    assert forecast(kenflow, "--param", "limit=5")["old"] == ("run", "parameter limit changed")
    assert ran(kenflow, "--param", "limit=5") == {"old", "save"}

    edit("limit.lp", "18", "19")
    expected = forecast(kenflow)
    assert expected["decide"] == ("run", "file limit.lp changed")
    assert (expected["people"][0], expected["sure"][0]) == ("reuse", "maybe")
    assert len(kenflow.json("runs")) == 2
    assert ran(kenflow) == {"decide", "save"}, "the answer is the same, so `sure` need not run"

    edit("people.csv", "3,12", "3,52")
    assert ran(kenflow) == ALL
    edit("pipeline.yaml", "uses: solve,", "uses: solve, retries: 2, engine: search,")
    assert forecast(kenflow)["decide"] == ("run", "its settings changed")
    edit("pipeline.yaml", "engine: search", "device: cpu")
    assert forecast(kenflow)["decide"] == ("run", "its device changed")
    assert ran(kenflow, "--force") == ALL


def test_a_reused_table_exports_as_a_fresh_one_does(kenflow):
    edit("pipeline.yaml", "from decide.adult", "select '2020-01-01'::timestamp_s from decide.adult")
    kenflow(*RUN)
    fresh = Path("job/out.csv").read_text()
    assert ran(kenflow) == {"save"}
    assert Path("job/out.csv").read_text() == fresh


def test_a_damaged_result_is_made_again(kenflow):
    kenflow(*RUN)
    next(Path(".kenflow/results").rglob("adult.parquet")).write_bytes(b"damaged")
    assert ran(kenflow) == {"decide", "save"}


def test_reuse_does_not_launder_a_bad_trace(kenflow):
    kenflow(*RUN)
    (file,) = Path(".kenflow/traces/workspace_reset").iterdir()
    doctored = duckdb.sql(f"select * replace (1::uint32 as host_write_ops) from '{file}'")
    pq.write_table(doctored.to_arrow_table(), file)
    assert "FAIL  no-host-writes" in kenflow(*RUN, status=3).stdout
    assert "decide" in ran(kenflow)


def test_sql_that_reads_the_clock_is_never_reused(kenflow):
    edit("pipeline.yaml", "count(*) as n", "current_date > '2000-01-01' as n")
    edit("pipeline.yaml", "from decide.adult", "select *, ${run_date} as day from decide.adult")
    before = str(datetime.now(UTC).date())
    kenflow(*RUN)
    (row,) = kenflow.query("select params['run_date'] as day from runs")
    assert before <= row["day"] <= str(datetime.now(UTC).date())
    assert row["day"] in Path("job/out.csv").read_text()
    assert ran(kenflow, "--param", f"run_date={row['day']}") == {"old", "save"}
    assert ran(kenflow, "--param", "run_date=2031-01-31") == {"old", "sure", "save"}
    assert "Write a date" in kenflow(*RUN, "--param", "run_date=31/01/2031", status=2).stderr


@pytest.mark.parametrize(
    ("sql", "unsteady"),
    [
        ("select (select NOW ())", True),
        ("from t where day < Current_Date", True),
        ("select age(born) from t", True),
        ("select ago(interval 1 day)", True),
        ("from t order by random()", True),
        ("from t using sample 3", True),
        ("from query('select now()')", True),
        ("from t using sample reservoir(3) repeatable (1)", False),
        ("select age(born, died), year(born), age, 'now()' as now from t -- today()", False),
    ],
)
def test_what_counts_as_reading_the_clock(sql, unsteady):
    assert bool(Query.parse(sql, {}, None).unsteady_part) == unsteady


def test_duckdb_has_no_clock_that_we_do_not_know():
    found = duckdb.sql(
        """
        select function_name from duckdb_functions()
        where stability <> 'CONSISTENT' and len(parameters) = 0
           or regexp_matches(macro_definition, 'current_(date|time)|now\\(|random\\(')
        """
    ).fetchall()
    same_in_every_run = {"current_database", "current_query", "current_schema"}
    assert {name for (name,) in found} - same_in_every_run <= UNSTEADY_FUNCTIONS


def test_resuming(kenflow, monkeypatch):
    added = """\
  once: {uses: "trial_kinds:hold", after: old, sign: once, reuse: false}
  mail: {uses: "trial_kinds:always", after: once}
  flaky: {uses: "trial_kinds:hold", after: mail, failures: 1}
"""
    Path("job/pipeline.yaml").write_text(PIPELINE + added)
    Path("others.csv").write_text("id,age\n7,70\n")
    given = ("--param", "people=others.csv", "--param", "run_date=2031-01-31")
    failed = kenflow(*RUN, *given, status=1)
    run_id = kenflow.json("runs")[0]["run_id"]
    assert f"To go on: kenflow run job/pipeline.yaml --resume {run_id} --local" in failed.stderr

    edit("pipeline.yaml", "failures: 1", "failures: 0")
    monkeypatch.setenv("KENFLOW_STORE", str(Path(".kenflow").absolute()))
    monkeypatch.chdir("job")
    report = kenflow.json("run", "pipeline.yaml", "--local", "--resume", run_id[-8:])
    assert {"people", "old", "once", "mail"} <= set(report["reused"])
    assert Path("out.csv").read_text().splitlines()[1].startswith("7,")
    assert kenflow.query(
        "select resumed_from, params['run_date'] as day from runs where status = 'completed'"
    ) == [{"resumed_from": run_id, "day": "2031-01-31"}]
    again = kenflow("run", "pipeline.yaml", "--resume", report["run_id"], status=2)
    assert "has completed" in again.stderr
    assert not {"once", "mail"} & set(kenflow.json("run", "pipeline.yaml", "--local")["reused"])

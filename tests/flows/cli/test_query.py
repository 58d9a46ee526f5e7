from pathlib import Path

import pytest

from kenflow.schemas.traces.catalog import TRACE_TABLES


@pytest.fixture
def first_run(kenflow):
    Path("rules.lp").write_text("p(n). {q}.")
    return kenflow.json("solve", "rules.lp", "-c", "n=1")["run_id"]


def stored():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_every_trace_table_answers_and_carries_the_keys(kenflow, first_run):
    parts = [f"select run_id, stage, attempt, round from {table}" for table in TRACE_TABLES]
    assert {row["run_id"] for row in kenflow.query(" union ".join(parts))} == {first_run}


def test_results_are_the_latest_unless_a_run_is_named(kenflow, first_run):
    kenflow("solve", "rules.lp", "-c", "n=2")
    assert kenflow.query("select arg1 from solve.p") == [{"arg1": 2}]
    assert kenflow.json("query", "select arg1 from solve.p", "--run", first_run) == [{"arg1": 1}]


def test_formats(kenflow, first_run):
    sql = (
        "select 'a,b' as x, 1 as x, null as n, (2 ** 70)::hugeint + 1 as big, 'nan'::double as odd"
    )
    assert kenflow.query(sql) == [{"x": "a,b", "x_1": 1, "n": None, "big": 2**70 + 1, "odd": "NaN"}]
    assert kenflow("query", sql, "--format", "csv").stdout.splitlines() == [
        "x,x_1,n,big,odd",
        f'"a,b",1,,{2**70 + 1},nan',
    ]
    assert "20000" in kenflow("query", "select '20000-01-01'::date").stdout
    assert "[bold]" in kenflow("query", "select '[bold]' as x").stdout
    assert "500 more rows" in kenflow("query", "from range(1500)").stdout


@pytest.mark.parametrize(
    "sql",
    [
        "select 1; select 2",
        "copy (select 1) to '.kenflow/format.json'",
        "create table t as select 1",
        "set enable_external_access = true",
        "from read_text('rules.lp')",
        "from read_text('.kenflow/../rules.lp')",
        "from enable_logging(storage = 'file', storage_path = '.kenflow/log')",
        "from no_such_table",
        "selec 1",
    ],
)
def test_only_one_select_within_the_store(kenflow, first_run, sql):
    before = stored()
    assert kenflow("query", sql, status=2).stdout == ""
    assert stored() == before


def test_a_query_has_no_parameters(kenflow, first_run):
    assert kenflow.query("select '${x}' as text") == [{"text": "${x}"}]


def test_a_missing_or_newer_store_is_refused(kenflow, first_run):
    assert "no store at elsewhere" in kenflow("runs", "--store", "elsewhere", status=2).stderr
    assert "no run `nope`" in kenflow("audit", "nope", status=2).stderr
    Path(".kenflow/format.json").write_text('{"format": 2}')
    assert "Upgrade kenflow" in kenflow("solve", "rules.lp", status=2).stderr

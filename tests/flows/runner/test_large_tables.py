"""A table on disk is stored, reused, audited and exported as one in memory is."""

import os
import pickle
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import kenflow as api
from kenflow.flows.pipeline.pipeline import GivenParams
from kenflow.flows.pipeline.pipeline_file import read_pipeline
from kenflow.flows.report.summary import stage_lines
from kenflow.flows.runner import fingerprint
from kenflow.flows.runner.run import Run
from kenflow.flows.runner.solve_run import run_solve
from kenflow.flows.terminal import Terminal
from kenflow.schemas.errors import AuditError, KenflowError
from kenflow.stages.base.progress import RowsDone
from kenflow.stages.engine.batches import driver, published
from kenflow.stages.store.layout import Store
from kenflow.stages.store.recovery import recover
from kenflow.stages.tables import encoding, spool
from kenflow.stages.tables.stored import StoredTable

PIPELINE = """\
name: large
stages:
  t:
    uses: sql
    query: select range as id, nullif(range % 7, 0) as x from range(700)
    key: id
  s: {uses: solve, program: rules.lp, facts: {t: t}, engine: rows}
  total: {uses: sql, query: "select status, count(*) as n from s.high group by all order by all"}
  csv: {uses: export, input: s.high, path: known.csv, status: known}
  parquet: {uses: export, input: s.high, path: all.parquet, status: all}
audits:
  sevenths: from s.high where arg1 % 7 not in (0, 6)
"""
OWN_KIND = """\
import pyarrow as pa
from kenflow import StageKind, StageSettings, TableName

class Settings(StageSettings):
    input: TableName

def run(settings, inputs, context):
    (context.scratch / "note").touch()
    return pa.table({"type": [type(inputs[settings.input]).__name__]})

KIND = StageKind(Settings, run)
"""
HIGH = [row for row in range(700) if row % 7 in (0, 6)]


@pytest.fixture(autouse=True)
def _a_hundred_rows_are_many(monkeypatch):
    monkeypatch.setattr(spool, "MOST_ROWS_IN_MEMORY", 100)
    monkeypatch.setattr(encoding, "ROW_GROUP_ROWS", 64)
    monkeypatch.setattr(driver, "MOST_ROWS_OF_A_PART", 256)
    Path("pipeline.yaml").write_text(PIPELINE)
    Path("rules.lp").write_text("high(P) :- x(P, X), X > 5. #show high/1.")


@pytest.fixture
def audit(monkeypatch):
    """Takes the audits out of a run, of which they are most of the time, and returns them."""
    real = Run.audit
    monkeypatch.setattr(Run, "audit", lambda _run: None)
    return real


def result_file(run):
    return Path(".kenflow/results", run.run_id, "s/high.parquet")


def drafts():
    return Store(Path(".kenflow")).names("drafts")


def check_exports(run):
    assert run["total"].to_pydict() == {"status": ["known", "possible"], "n": [100, 100]}
    assert pq.read_table("all.parquet")["arg1"].to_pylist() == HIGH
    assert Path("known.csv").read_text().splitlines()[1:] == [f'{n},"known",1' for n in HIGH[1::2]]
    assert drafts() == []


def test_a_large_result_is_never_read_whole(monkeypatch):
    told = []
    monkeypatch.setattr(Run, "progress", lambda _run, message: told.append(message))
    monkeypatch.setattr(StoredTable, "read", None)
    first = api.run("pipeline.yaml")
    check_exports(first)
    assert pq.read_metadata(result_file(first)).num_row_groups == 4
    counts = [pickle.loads(pickle.dumps(said)) for said in told if isinstance(said, RowsDone)]
    assert [said.done for said in counts if said.stage == "s"] == [0, 256, 512, 700]
    assert "s: 256 of 700 rows decided (36%)" in counts

    again = api.run("pipeline.yaml")
    check_exports(again)
    assert result_file(again).samefile(result_file(first))
    assert "s.high: 100 known, 100 possible" in repr(again)
    shutil.rmtree(".kenflow")
    assert pickle.loads(pickle.dumps(first))["s.high"].equals(again["s.high"])


@pytest.mark.usefixtures("audit")
def test_a_disk_without_links(monkeypatch):
    def refuse(*_paths):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    first, again = api.run("pipeline.yaml"), api.run("pipeline.yaml")
    check_exports(again)
    assert result_file(again).read_bytes() == result_file(first).read_bytes()


def damage(path):
    with path.open("r+b") as file:
        file.write(b"par1")


def test_a_damaged_file_is_not_reused_and_fails_an_audit(audit, monkeypatch):
    first = api.run("pipeline.yaml")
    damage(result_file(first))
    again = api.run("pipeline.yaml")
    check_exports(again)
    assert not result_file(again).samefile(result_file(first))

    monkeypatch.setattr(Run, "audit", lambda run: (damage(result_file(again)), audit(run)))
    with pytest.raises(AuditError, match="files-match-digests"):
        api.run("pipeline.yaml")


@pytest.mark.usefixtures("audit")
def test_own_stages_get_arrow_tables_and_a_timeout_gets_files():
    Path("typing_kind.py").write_text(OWN_KIND)
    own = "  own: {uses: 'typing_kind:KIND', input: s.high}\n  total: {timeout: 1h, "
    Path("pipeline.yaml").write_text(PIPELINE.replace("  total: {", own))
    run = api.run("pipeline.yaml")
    assert run["own"].to_pydict() == {"type": ["Table"]}
    check_exports(run)


@pytest.mark.usefixtures("audit")
def test_a_large_file_is_digested_while_it_loads(monkeypatch):
    def reused(**options):
        run_id = api.run("pipeline.yaml", **options).run_id
        (file,) = Path(".kenflow/traces/stages").glob(f"{run_id}.*")
        return pq.read_table(file)["reused_from"].null_count == 0

    Path("pipeline.yaml").write_text("name: t\nstages: {t: {uses: load, path: t.csv}}")
    Path("t.csv").write_text("id\n1\n")
    assert not reused()
    monkeypatch.setattr(fingerprint, "MOST_BYTES_AT_ONCE", 0)
    monkeypatch.setattr(fingerprint, "_BLOCK_BYTES", 2)
    assert reused()
    Path("t.csv").write_text("id\n2\n")
    assert not reused(force=True)
    assert reused()


@pytest.mark.usefixtures("audit")
def test_the_summary_of_large_outputs_and_bounds_that_are_reused(monkeypatch):
    more = "outputs: {high: {columns: [id], over: t}}, bounds: {each: {count: high, by: id}}"
    Path("pipeline.yaml").write_text(PIPELINE.partition("  total")[0].replace("engine: rows", more))
    lines = []
    monkeypatch.setattr(
        Run, "publish", lambda r: lines.append([*stage_lines(r, r.pipeline.stages[1])])
    )
    api.run("pipeline.yaml")
    api.run("pipeline.yaml")
    first, again = ([line for line in own if "each" in line or " over " in line] for own in lines)
    assert first == again
    assert "  high over t: 100 known, 100 possible, 500 no" in again


def test_a_stage_that_fails_leaves_no_draft(monkeypatch):
    def fail(*_arguments):
        assert [name for name in drafts() if name.endswith(".scratch")]
        raise KenflowError("Too late.")

    monkeypatch.setattr(published, "published_tables", fail)
    with pytest.raises(KenflowError, match="Too late"):
        api.run("pipeline.yaml")
    assert drafts() == []


def test_the_drafts_of_a_killed_run_are_cleared():
    store, run_id = Store.open(None, create=True), "20310101-000000-00000000"
    (folder := store.scratch(run_id) / "sql").mkdir(parents=True)
    (folder / "spilt").touch()
    (store.root / "live").mkdir()
    (store.root / "live" / run_id).touch()
    recover(store)
    assert drafts() == []


def test_a_solve_that_is_stopped_late_still_writes_what_it_found(monkeypatch):
    def stop(*_arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(published, "published_tables", stop)
    Path("pipeline.yaml").write_text(PIPELINE.partition("  total")[0].replace("  s:", "  solve:"))
    pipeline = read_pipeline(Path("pipeline.yaml"), GivenParams())
    assert run_solve(pipeline, None, Path("out"), Terminal()).stop
    assert pq.read_table("out/high.parquet")["arg1"].to_pylist() == HIGH
    assert drafts() == []

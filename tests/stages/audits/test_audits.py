"""Each built-in audit passes on a real run, and fails once its trace is doctored."""

import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import duckdb
import pyarrow.parquet as pq
import pytest

from kenflow.flows.cli.solve_pipeline import solve_pipeline
from kenflow.flows.runner.run import Run
from kenflow.schemas.errors import AuditError
from kenflow.stages.audits.auditing import BUILT_IN, built_in_findings
from kenflow.stages.store.layout import Store
from support.outside import ROOT
from support.solving import Listener

RULES = "a :- not &k{b}. b :- not &k{a}. c;d. x;y. x :- y. y :- x."
RULES += "e(1,2). e(2,3). e(1,3). t(A,B,C) :- e(A,B), e(B,C), e(A,C)."
RULES += "heavy :- weight(_,W), W * W > 30."

DOCTORINGS = [
    ("resets-match-layouts", "workspace_reset", "update t set candidate_assumption_bytes = 0"),
    (
        "resets-match-layouts",
        "workspace_reset",
        "update t set world_view_bytes = world_view_bytes + 1",
    ),
    ("resets-match-layouts", "workspace_reset", "update t set model_membership_bytes = null"),
    ("resets-match-layouts", "workspace_reset", "update t set rejection_reason_bytes = 99"),
    ("resets-match-layouts", "workspace_reset", "update t set device_zero_ops = 3"),
    ("resets-match-layouts", "world_view_validation", "update t set unzeroed_words = 1"),
    ("resets-match-layouts", "world_view_validation", "update t set overrun_bytes = 1"),
    ("no-host-writes", "world_view_validation", "update t set changed_buffers = 1"),
    ("no-transfer-before-validation", "joins", "update t set early_row_bytes = 8"),
    ("no-host-writes", "workspace_reset", "update t set host_write_ops = 1"),
    ("no-host-writes", "candidate_generation", "update t set host_write_ops = 1"),
    ("candidates-add-up", "world_view_validation", "update t set accepted = accepted + 1"),
    ("candidates-add-up", "model_filtering", "update t set candidates = 0"),
    ("open-tests-add-up", "settling", "update t set by_witnesses = 0"),
    ("open-tests-add-up", "settling", "update t set open_tests = null"),
    ("launches-match-their-counts", "candidate_generation", "update t set literal_count = 0"),
    ("launches-match-their-counts", "model_filtering", "update t set lanes_evaluated = 0"),
    ("finished-stages-have-their-rows", "stages", "update t set status = 'failed'"),
    ("files-match-digests", "stages", "update t set output_digest = 'other'"),
    ("files-match-digests", "files", "update t set file = null"),
    ("rounds-are-complete", "runtime_counters", "delete from t where round = 2"),
    ("rounds-are-complete", "world_view_validation", "delete from t where round = 1"),
    ("rounds-are-complete", "workspace_reset", "insert into t from t"),
    ("no-transfer-before-validation", "model_filtering", "update t set bytes_to_host = 8"),
    ("launches-are-timed", "candidate_generation", "update t set kernel_timing = null"),
    ("launches-are-timed", "model_filtering", "update t set path = 'device'"),
    ("required-device-was-used", "stages", "update t set device_policy = 'cuda'"),
    ("required-device-was-used", "runs", "update t set device_policy = 'cuda'"),
    (
        "planned-joins-are-certified",
        "runtime_counters",
        "update t set verdict = 'missing_dispatch'",
    ),
    ("planned-joins-are-certified", "joins", "update t set route_taken = 'free_join'"),
    ("planned-joins-are-certified", "runtime_counters", "update t set verdict = 'not_required'"),
    ("launches-are-timed", "joins", "update t set kernel_timing = null"),
    ("finished-stages-have-their-rows", "plans", "delete from t"),
    ("finished-stages-have-their-rows", "search", "delete from t"),
    ("finished-stages-have-their-rows", "stages", "delete from t"),
    ("finished-stages-have-their-rows", "files", "delete from t where name = 'c'"),
    ("files-match-digests", "files", "update t set digest = 'other'"),
    ("reuse-is-backed-by-work", "stages", "update t set reused_from = 'other'"),
]

ROW_DOCTORINGS = [
    ("rows-are-settled-once", "row_batches", "update t set by_witnesses = by_witnesses + 1"),
    ("rows-are-settled-once", "row_batches", "update t set mismarked = 1"),
    ("rows-are-settled-once", "world_view_validation", "update t set set_aside = null"),
    ("candidates-add-up", "world_view_validation", "update t set set_aside = 0"),
    ("launches-match-their-counts", "row_batches", "update t set candidates = 0"),
    ("rows-add-up", "row_batches", "delete from t where round = 2"),
    ("rows-add-up", "row_totals", "delete from t"),
    ("rows-add-up", "row_totals", "update t set rows_read = rows_read + 1"),
    ("rows-add-up", "row_totals", "update t set units_to_general = 0"),
    ("rows-add-up", "row_totals", "update t set units_to_general = 0, units_from_chain = units"),
]

TENSOR_DOCTORINGS = [
    ("committed-rows-add-up", "gdn_carry", "update t set folded_rows = 0 where round = 4"),
    ("committed-rows-add-up", "gdn_carry", "update t set pending_rows = 1 where round = 4"),
    ("committed-rows-add-up", "gdn_carry", "update t set accepted = accepted + 1"),
    ("committed-rows-add-up", "gdn_carry", "update t set declined = 0"),
    ("nothing-is-left-pending", "gdn_carry", "delete from t where round = 10"),
    ("tensor-stages-are-traced", "gdn_carry", "delete from t where round = 2"),
    ("tensor-stages-are-traced", "gdn_carry", "delete from t"),
    ("tensor-stages-are-traced", "row_jet", "update t set rows = rows - 1"),
    ("tensor-stages-are-traced", "row_jet", "delete from t"),
    ("launches-are-timed", "row_jet", "update t set kernel_timing = null"),
    ("launches-are-timed", "gdn_carry", "update t set path = 'device'"),
    (
        "required-device-was-used",
        "stages",
        "update t set device_policy = 'cuda' where stage = 'fit'",
    ),
    (
        "required-device-was-used",
        "stages",
        "update t set device_policy = 'cuda' where stage = 'carried'",
    ),
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "rules.lp").write_text(RULES)
    command = [sys.executable, "-m", "kenflow", "solve", "rules.lp", "--store", "store"]
    (folder / "t.csv").write_text("id,weight\n1,2.5\n2,\n")
    subprocess.run([*command, "--facts", "t=t.csv", "--key", "t=id"], cwd=folder, check=True)
    return folder / "store"


@pytest.fixture
def store(original):
    return Store.open(shutil.copytree(original, Path(".kenflow")))


def failures(store):
    return [finding.name for finding in built_in_findings(store, None) if finding.offending_rows]


def fails(store, audit):
    """Runs that audit alone, since all of them together take most of a second."""
    Path("alone").mkdir()
    shutil.copy(BUILT_IN / f"{audit.replace('-', '_')}.sql", "alone")
    with mock.patch("kenflow.stages.audits.auditing.BUILT_IN", Path("alone")):
        return failures(store) == [audit]


def test_an_honest_run_passes(store):
    assert failures(store) == []


def test_every_audit_is_doctored():
    audits = {path.stem.replace("_", "-") for path in BUILT_IN.glob("*.sql")}
    assert audits == {audit for audit, _, _ in DOCTORINGS + ROW_DOCTORINGS + TENSOR_DOCTORINGS}


def doctor(store, table, change):
    for file in store.trace_files(table):
        with duckdb.connect() as connection:
            connection.execute(f"create table t as from '{file}'; {change}")
            pq.write_table(connection.sql("from t").to_arrow_table(), file)


@pytest.mark.parametrize(("audit", "table", "change"), DOCTORINGS)
def test_a_doctored_trace_fails(store, audit, table, change):
    doctor(store, table, change)
    assert fails(store, audit)


@pytest.fixture(scope="module")
def row_run(tmp_path_factory):
    """Has two rounds. A row whose x is blank is set aside, since no double is the root of two."""
    folder = tmp_path_factory.mktemp("rows")
    (folder / "rules.lp").write_text("ok(P) :- x(P,X), y(P,Y), Y > 3, X * X = 2.")
    lines = (f"{row},{row % 7 / 2 or ''},{row % 5 or ''}\n" for row in range(100))
    (folder / "t.csv").write_text("id,x,y\n" + "".join(lines))
    settings = {"engine": "rows", "workspace": {"max_candidates": 64}}
    tables = [f"t={folder / 't.csv'}"], ["t=id"], []
    pipeline = solve_pipeline([folder / "rules.lp"], *tables, "cpu", settings)
    store = Store.open(folder / "store", create=True)
    run = Run(pipeline, store, Listener())
    with run.recording():
        for stage in pipeline.stages:
            run.execute(stage)
        run.audit()
    assert failures(store) == []
    return folder / "store"


@pytest.mark.parametrize(("audit", "table", "change"), ROW_DOCTORINGS)
def test_a_doctored_trace_of_rows_fails(row_run, audit, table, change):
    store = Store.open(shutil.copytree(row_run, Path(".kenflow")))
    doctor(store, table, change)
    assert fails(store, audit)


@pytest.fixture(scope="module")
def tensor_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tensors")
    for example in ("row-jet", "gdn-verify"):
        pipeline = shutil.copytree(ROOT / "data" / example, folder / example) / "pipeline.yaml"
        command = [sys.executable, "-m", "kenflow", "run", pipeline, "--local", "--store", "store"]
        subprocess.run(command, cwd=folder, check=True)
    assert failures(Store.open(folder / "store")) == []
    return folder / "store"


@pytest.mark.parametrize(("audit", "table", "change"), TENSOR_DOCTORINGS)
@pytest.mark.slow
def test_a_doctored_tensor_trace_fails(tensor_runs, audit, table, change):
    store = Store.open(shutil.copytree(tensor_runs, Path(".kenflow")))
    doctor(store, table, change)
    assert fails(store, audit)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"changed")])
@pytest.mark.slow
def test_a_changed_result_fails_the_command(store, kenflow, damage):
    damage(next(store.root.glob("results/*/solve/c.parquet")))
    report = kenflow.json("audit", status=3)
    assert [audit["name"] for audit in report["audits"] if not audit["passed"]] == [
        "files-match-digests"
    ]
    Path("other.lp").write_text("a.")
    kenflow("solve", "other.lp")
    kenflow("audit")
    kenflow("audit", report["run_id"], status=3)
    kenflow("audit", "--all", status=3)


def test_a_damaged_trace_fails_the_command(store, kenflow):
    store.trace_files("plans")[0].write_bytes(b"half")
    assert "damaged file" in kenflow("audit", status=3).stderr


def test_the_stand_in_for_cupy_cannot_pass_for_a_gpu(stand_in_cupy):
    Path("rules.lp").write_text(RULES)
    pipeline = solve_pipeline([Path("rules.lp")], [], [], [], "cuda", {"world_views": "all"})
    run = Run(pipeline, Store.open(None, create=True), Listener())
    with run.recording():
        run.execute(pipeline.stages[0])
    with pytest.raises(AuditError, match=r"^Audit `required-device-was-used` failed"):
        run.audit()
    paths = "select distinct path from read_parquet('.kenflow/traces/*/*', union_by_name = true)"
    assert set(duckdb.sql(paths).fetchall()) == {("cpu",), (None,)}
    assert "filter_models" in stand_in_cupy.launches

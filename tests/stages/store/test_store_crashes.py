"""The store after `kill -9` or a full disk, at each write and at random moments."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from collections import defaultdict
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from kenflow.flows.runner.housekeeping import open_store
from kenflow.schemas.traces.catalog import TRACE_TABLES
from kenflow.stages.audits.auditing import built_in_findings
from kenflow.stages.store import locks
from kenflow.stages.store.layout import Store, file_digest
from kenflow.stages.store.maintenance import compact
from kenflow.stages.store.reader import open_traces, rows_of
from support.operating import eventually, started
from support.outside import ROOT
from support.solving import Listener

pytestmark = pytest.mark.slow

PIPELINE = """\
name: trial
params: {n: 1}
stages:
  decide: {uses: solve, program: rules.lp, constants: {n: "${n}"}}
  save: {uses: export, input: decide.p, status: all, path: out.csv}
"""
RUN = ("run", "pipeline.yaml", "--local")


@pytest.fixture
def job(kenflow):
    """A folder with one finished run."""
    Path("job").mkdir()
    Path("job/pipeline.yaml").write_text(PIPELINE)
    Path("job/rules.lp").write_text("{p(n)}. q :- &m{p(n)}.")
    kenflow("run", "job/pipeline.yaml", "--local", "--store", "job/.kenflow")
    return Path("job")


def stopped_copies(how, job, *arguments):
    command = [sys.executable, "-m", "support.failing_writes", how, job, *arguments]
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    assert "Traceback" not in done.stderr, done.stderr
    *statuses, last = map(int, done.stdout.split())
    assert (set(statuses), last) == ({-signal.SIGSTOP if how == "kill" else 1}, 0)
    return [Path(f"{job}.{number}") for number in range(len(statuses))]


CONTENTS = {}


def contents(store):
    """Each run's status, and every row that it has. Stores that list the same are read once."""
    listed = (path for table in TRACE_TABLES for path in store.trace_files(table))
    files = frozenset((path.relative_to(store.root), file_digest(path)) for path in listed)
    seen = (files, *locks.dead_runs(store))
    if seen not in CONTENTS:
        CONTENTS[seen] = read_contents(store)
    return dict(CONTENTS[seen])


def read_contents(store):
    tables = {"runs"} | {table for table in store.names("traces") if store.trace_files(table)}
    with open_traces(store, tables=tables) as connection:
        found = {table: rows_of(connection, f"from {table}") for table in tables}
    statuses = {row["run_id"]: row["status"] for row in found["runs"]}
    rows = defaultdict(list)
    for table in tables:
        for row in found[table]:
            rows[row["run_id"]].append(f"{table}: {row}")
    return {run_id: (statuses.get(run_id), sorted(own)) for run_id, own in rows.items()}


def files_in(root, *folders):
    paths = (path for folder in folders for path in (root / folder).rglob("*") if path.is_file())
    return {str(path.relative_to(root)): file_digest(path) for path in paths}


AUDITED = []


def failed_audits(store, rows):
    """Audits see the rows and the files that those name, which many crashes leave the same."""
    files, text = files_in(store.root, "results", "sources", "tables"), str(rows)
    seen = (dict(rows), {file: digest for file, digest in files.items() if file in text})
    if seen in AUDITED:
        return []
    failed = [one.name for one in built_in_findings(store, None) if one.offending_rows]
    AUDITED.extend([] if failed else [seen])
    return failed


def recovered(folder):
    """Checks what must hold after any crash, and gives the contents."""
    root = folder / ".kenflow"
    as_left = contents(Store(root))
    store = open_store(root, Listener())
    found = contents(store)
    assert found == as_left, "a reader that cannot write must see the same"
    assert {status for status, _ in found.values()} <= {"completed", "failed", "crashed"}
    assert failed_audits(store, found) == []
    assert store.names("live") == []
    assert not store.journal()
    # Any other Parquet reader finds the same rows, and no result that they do not vouch for.
    counts = [pq.read_metadata(path).num_rows for path in root.glob("traces/*/*")]
    assert sum(counts) == sum(len(rows) for _, rows in found.values())
    results = [str(path.relative_to(root)) for path in root.glob("results/*/*/*")]
    assert all(file in str(found) for file in results)
    return found


@pytest.mark.parametrize("how", ["kill", "full"])
def test_a_run_that_is_stopped_at_each_write(job, how):
    before, export = contents(Store(job / ".kenflow")), (job / "out.csv").read_text()
    copies = stopped_copies(how, job, *RUN, "--param", "n=2")
    assert len(copies) > 15
    outcomes = set()
    for folder in copies:
        found = recovered(folder)
        assert {run_id: found.pop(run_id) for run_id in before} == before
        assert Store(folder / ".kenflow").names("drafts") == []
        outcome = tuple(status for status, _ in found.values())
        exported = (folder / "out.csv").read_text()
        assert exported in (export, export.replace("1,", "2,", 1))
        assert exported != export or outcome != ("completed",)
        assert exported == export or "audits: " in str(found), "published before the audits"
        outcomes.add(outcome)
    assert outcomes >= {(), ("crashed",)}


@pytest.mark.parametrize("how", ["kill", "full"])
def test_a_compaction_that_is_stopped_at_each_write(job, how):
    before = contents(Store(job / ".kenflow"))
    copies = stopped_copies(how, job, "store", "compact")
    assert how == "full" or any((one / ".kenflow/journal.json").exists() for one in copies)
    for folder in copies:
        assert recovered(folder) == before
    for folder in copies[::4]:
        store = Store(folder / ".kenflow")
        compact(store, lambda _: None, locks.give_up)
        assert (contents(store), store.names("drafts")) == (before, [])


def test_a_prune_that_is_killed_at_each_write(job, kenflow):
    kenflow("store", "compact", "--store", "job/.kenflow")
    with contextlib.chdir(job):
        kenflow(*RUN, "--param", "n=2")
    before = contents(Store(job / ".kenflow"))
    outcomes = [
        recovered(one)
        for one in stopped_copies("kill", job, "store", "prune", "--older-than", "0s")
    ]
    assert {json.dumps(one, sort_keys=True) for one in outcomes} == {
        json.dumps(before, sort_keys=True),
        "{}",
    }


def test_kills_at_random_moments(job, kenflow, monkeypatch):
    monkeypatch.chdir(job)
    lots, store = random.Random(3), Store(Path(".kenflow"))
    finished = contents(store)
    for number in range(8):
        with started(*RUN, "--param", f"n={number}", stdout=subprocess.DEVNULL) as process:
            eventually(lambda process=process: store.names("live") or process.poll() is not None)
            time.sleep(lots.random() ** 2)
        found = recovered(Path())
        assert {run_id: found[run_id] for run_id in finished} == finished
        finished = found
    assert "crashed" in {status for status, _ in finished.values()}
    kenflow(*RUN)


def test_the_next_command_says_so_and_the_run_can_be_resumed(job, kenflow, monkeypatch):
    monkeypatch.chdir(job)
    slow = '  slow: {uses: sql, query: "select sum(hash(range)) from range(${rows}), decide.p"}\n'
    Path("pipeline.yaml").write_text(PIPELINE.replace("n: 1", "n: 5, rows: 9999999999999") + slow)
    with started(*RUN, stderr=subprocess.PIPE) as process:
        assert any(line.startswith("slow: running SQL") for line in process.stderr)
        os.kill(process.pid, signal.SIGKILL)
    done = kenflow("runs", "--format", "json")
    run = json.loads(done.stdout)[0]
    assert (run["status"], run["ended_at"]) == ("crashed", None)
    assert f"--resume {run['run_id']}" in done.stderr
    assert kenflow.query("select arg1 from decide.p") == [{"arg1": 1}]
    resumed = kenflow.json(*RUN, "--resume", run["run_id"], "--param", "rows=1")
    assert resumed["reused"] == {"decide": run["run_id"]}
    shutil.rmtree(".kenflow/traces/audits")
    assert "finished-stages-have-their-rows: 1 row" in kenflow("audit", status=3).stdout

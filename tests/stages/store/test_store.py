"""Many users of one store at once; compaction; pruning; and the format that is promised to last."""

import contextlib
import errno
import json
import shutil
import subprocess
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.flows.terminal import plain_rows, print_json
from kenflow.stages.audits.auditing import built_in_findings
from kenflow.stages.store import locks, maintenance
from kenflow.stages.store.layout import Store
from kenflow.stages.store.query import query_store
from support.history import record_run
from support.operating import started

PINNED = Path(__file__).parent / "stores"
PIPELINE = """\
name: trial
overlap: true
params: {n: 1}
stages:
  t: {uses: sql, query: "select ${n} as n"}
  decide: {uses: solve, program: rules.lp, facts: {t: t}}
"""
RUN = ("run", "pipeline.yaml", "--local")


def write_job():
    Path("pipeline.yaml").write_text(PIPELINE)
    Path("rules.lp").write_text("{p(N)} :- t(N). :- p(-1). q :- &m{p(_)}.")


def ask(store, sql):
    return query_store(store, sql, None).to_pylist()


@pytest.mark.slow
def test_eight_runs_beside_readers_and_compaction(kenflow):
    write_job()
    kenflow(*RUN, "--param", "n=0")
    store, over, faults, seen = Store(Path(".kenflow")), threading.Event(), [], []

    def read():
        (row,) = ask(
            store, "select count(*) as n, count(distinct (run_id, stage)) as once from stages"
        )
        assert row["n"] == row["once"] >= max(seen, default=0)
        seen.append(row["n"])

    def audit():
        assert not any(finding.offending_rows for finding in built_in_findings(store, None))

    def compact():
        maintenance.compact(store, lambda _: None, lambda: None)

    def repeat(work):
        try:
            while not over.wait(0.05):
                work()
        except BaseException as fault:
            faults.append(fault)

    threads = [threading.Thread(target=repeat, args=[work]) for work in (read, audit, compact)]
    with contextlib.ExitStack() as running:
        for thread in threads:
            thread.start()
            running.callback(thread.join)
        running.callback(over.set)
        runs = [
            running.enter_context(started(*RUN, "--param", f"n={n}", stdout=subprocess.DEVNULL))
            for n in range(1, 9)
        ]
        assert [process.wait() for process in runs] == [0] * 8
    assert faults == []
    assert any(path.name.startswith("pack-") for path in store.trace_files("stages"))
    for table, each in {"runs": 1, "stages": 2, "model_filtering": 1, "files": 5}.items():
        per_run = f"select count(*) as n from {table} group by run_id"
        assert ask(store, per_run) == [{"n": each}] * 9
    kenflow("audit", "--all")


@pytest.mark.slow
def test_runs_compact_the_store_by_themselves(kenflow):
    store = Store.open(None, create=True)
    for _ in range(maintenance.MOST_LOOSE_RUNS):
        record_run(store)
    write_job()
    with locks.steady(store):
        kenflow(*RUN)  # a reader that never ends holds up no run
    assert len(store.trace_files("runs")) == maintenance.MOST_LOOSE_RUNS + 1
    kenflow(*RUN)
    assert len(store.trace_files("runs")) == 1
    assert len(kenflow.json("runs")) == maintenance.MOST_LOOSE_RUNS + 2
    assert kenflow.json(*RUN)["reused"].keys() == {"t", "decide"}


def test_columns_and_tables_of_other_versions_survive(kenflow):
    store = Store.open(None, create=True)
    older, newer = record_run(store), record_run(store)
    for run_id, change in {
        older: lambda row: row.drop_columns("resumed_from"),
        newer: lambda row: row.append_column("later", pa.array([7])),
    }.items():
        path = store.root / f"traces/runs/{run_id}.parquet"
        pq.write_table(change(pq.read_table(path)), path)
    store.put(f"traces/later/{newer}.1.parquet", path.read_bytes(), "test")
    sql = "select resumed_from, later from runs order by started_at"
    expected = [{"resumed_from": None, "later": None}, {"resumed_from": None, "later": 7}]
    assert kenflow.query(sql) == expected
    kenflow("store", "compact")
    assert kenflow.query(sql) == expected
    assert pq.read_table(store.root / "traces/later")["run_id"].to_pylist() == [newer]


def test_compaction_leaves_a_damaged_file_where_it_is(kenflow):
    store = Store.open(None, create=True)
    record_run(store)
    (damaged,) = store.trace_files("stages")
    damaged.write_bytes(b"half")
    before = sorted(store.root.rglob("*.parquet"))
    assert damaged.name in kenflow("store", "compact", status=3).stderr
    assert sorted(store.root.rglob("*.parquet")) == before


def test_pruning(kenflow):
    write_job()
    unused, source = (kenflow.json(*RUN, "--param", f"n={n}")["run_id"] for n in (1, 2))
    kenflow("store", "compact")
    loose = kenflow.json(*RUN, "--param", "n=3")["run_id"]
    cutoff, store = datetime.now(UTC), Store(Path(".kenflow"))
    latest = kenflow.json(*RUN, "--param", "n=2")["run_id"]
    assert kenflow.json("store", "prune", "--older-than", "1h")["runs"] == []
    assert "write 30d" in kenflow("store", "prune", "--older-than", "30", status=2).stderr

    before = {path: path.read_bytes() for path in store.root.rglob("*") if path.is_file()}
    assert len(kenflow.json("store", "prune", "--older-than", "0s", "--dry-run")["runs"]) == 4
    forecast = maintenance.prune(store, cutoff, True, lambda _: None)
    assert {path: path.read_bytes() for path in store.root.rglob("*") if path.is_file()} == before

    assert maintenance.prune(store, cutoff, False, lambda _: None) == forecast
    assert (forecast.runs, forecast.kept_as_evidence) == ([unused, loose], [source])
    assert store.names("results") == [source, latest]
    assert len(store.names("tables")) == 1
    left = "select run_id from stages union select run_id from launches order by 1"
    assert kenflow.query(left) == [{"run_id": source}, {"run_id": latest}]
    kenflow("audit", "--all")


def test_pruning_makes_its_own_room_on_a_full_disk(kenflow, monkeypatch):
    write_job()
    kenflow(*RUN)
    store, write = Store(Path(".kenflow")), Path.write_bytes

    def write_if_there_is_room(path, content):
        if store.names("results"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_if_there_is_room)
    assert len(maintenance.prune(store, datetime.now(UTC), False, lambda _: None).runs) == 1
    assert not list(store.root.rglob("*.parquet"))


def test_a_store_among_a_users_own_files_leaves_them_alone(kenflow):
    write_job()
    own = [Path("data", folder, "mine.csv") for folder in ("live", "tables", "drafts", "results")]
    for path in own:
        path.parent.mkdir(parents=True)
        path.touch()
    kenflow(*RUN, "--store", "data")
    kenflow("store", "prune", "--older-than", "0s", "--store", "data")
    assert all(path.exists() for path in own)


def test_pruning_spares_a_run_that_is_under_way():
    store = Store.open(None, create=True)
    run_id = record_run(store)
    with contextlib.ExitStack() as held:
        held.callback(locks.close, locks.claim(store.root / "live" / run_id))
        assert maintenance.prune(store, datetime.now(UTC) + timedelta(1), False, print).runs == []


def test_a_store_of_format_1_opens_whole(kenflow, capsys):
    """The pinned store is never made again. If this fails, mend the code or add a migration."""
    shutil.copytree(PINNED / "format-1/store", ".kenflow")
    expected = json.loads((PINNED / "format-1/expected.json").read_text())
    for _ in ("as it was written", "compacted"):
        for sql, rows in expected.items():
            print_json(plain_rows(query_store(Store.open(None), sql, None)))
            assert json.loads(capsys.readouterr().out) == rows
        kenflow("audit", "--all")
        kenflow("store", "compact")
    kenflow("report")
    write_job()
    kenflow(*RUN)
    assert len(kenflow.json("store", "prune", "--older-than", "0s")["runs"]) == 5

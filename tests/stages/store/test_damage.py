"""A damaged trace file fails only what needs it."""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest

import kenflow
from kenflow.schemas.errors import AuditError
from kenflow.stages.store import maintenance
from kenflow.stages.store.layout import Store
from kenflow.stages.store.query import query_store
from kenflow.stages.store.solves import read_run

PIPELINE = """\
name: trial
params: {n: 1}
stages:
  t: {uses: sql, query: "select ${n} as n"}
"""
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
STORE = Store(Path(".kenflow"))


def run(n, folder=Path()):
    return kenflow.run(folder / "p.yaml", params={"n": n}, store=folder / ".kenflow").run_id


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-runs")
    (folder / "p.yaml").write_text(PIPELINE)
    return folder, run(1, folder), run(2, folder)


@pytest.fixture
def runs(recorded):
    shutil.copytree(recorded[0], ".", dirs_exist_ok=True)
    return recorded[1:]


def truncate(table, prefix):
    path = max(STORE.root.glob(f"traces/{table}/{prefix}*"))
    path.write_bytes(path.read_bytes()[:100])
    return path.name


def ask(sql, run_id=None):
    return query_store(STORE, sql, run_id).to_pylist()


def prune(before):
    return maintenance.prune(STORE, before, False, print).runs


@pytest.mark.parametrize("table", ["runs", "stages", "files", "audits"])
def test_a_file_of_an_old_run(runs, table):
    old, later = runs
    name = truncate(table, old)
    assert ask("from t", later) == [{"n": 2}]
    assert ask("from warnings") == []
    with pytest.raises(AuditError, match=name):
        ask(f"from {table}")
    assert prune(LONG_AGO) == []
    again = run(1)
    assert read_run(STORE, again).stages["t"]["reused_from"] is None
    assert prune(datetime.max.replace(tzinfo=UTC)) == sorted([old, later, again])
    assert not list(STORE.root.rglob("*.parquet"))


def test_a_pack_of_old_runs(runs):
    maintenance.compact(STORE, print, print)
    for table in ("runs", "stages", "files"):
        truncate(table, "pack-")
    first, second = run(3), run(3)
    assert read_run(STORE, second).stages["t"]["reused_from"] == first
    assert ask("from t") == [{"n": 3}]
    with pytest.raises(AuditError, match="pack-"):
        read_run(STORE, runs[0])


def test_the_latest_table_is_given_only_where_it_is_sure_to_be_the_latest(runs):
    truncate("stages", runs[0])
    assert ask("from t") == [{"n": 2}]
    truncate("runs", runs[1])
    with pytest.raises(AuditError, match="damaged"):
        ask("from t")


def test_pruning_removes_nothing_that_a_damaged_file_may_name(runs):
    later = read_run(STORE, runs[1])
    for path in STORE.root.glob(f"traces/files/{runs[1]}*"):
        path.write_bytes(b"half")
    assert prune(LONG_AGO) == []
    with pytest.raises(AuditError, match=runs[1]):
        prune(later.row["started_at"])
    assert later.table("t").is_intact()


def test_a_new_store_is_its_owners_alone_and_a_folder_made_for_it_stays_as_it_is():
    assert Store.open(Path("new"), create=True).root.stat().st_mode & 0o077 == 0
    assert Path("new/.gitignore").read_text() == "*\n"
    Path("shared").mkdir()
    Path("shared").chmod(0o770)
    assert Store.open(Path("shared"), create=True).root.stat().st_mode & 0o777 == 0o770
    assert not Path("shared/.gitignore").exists()

"""Clears up after a process that was killed, or whose disk was full."""

import contextlib
import json
import shutil
from typing import Any

import pyarrow as pa

from ...schemas.errors import KenflowError
from ..base.files import flush_to_disk
from . import locks
from .layout import JOURNAL_FILE, Store, from_parquet, is_run_level, remove, run_of, to_parquet

CRASH = "Its process ended without a word: it was killed, or its disk was full."


def recover(store: Store) -> list[str]:
    """Returns the runs that it marked as crashed.

    Where the store cannot be written this does nothing, and readers make the same allowances.
    """
    crashed: list[str] = []
    with contextlib.suppress(KenflowError, OSError, pa.ArrowException, locks.BusyError):
        if store.journal():
            with locks.alone(store, "maintenance", locks.give_up):
                with locks.rearranging(store, locks.give_up):
                    carry_out_journal(store)
                store.drop_drafts("maintenance")
    for run_id in locks.dead_runs(store):
        with (
            contextlib.suppress(KenflowError, OSError, pa.ArrowException),
            locks.alone(store, "recovery"),
            locks.abandoned(store.root / "live" / run_id) as is_dead,
        ):
            if is_dead and _bury(store, run_id):
                crashed.append(run_id)
    return crashed


def carry_out_journal(store: Store) -> None:
    """Needs no free space, and can be repeated after a crash."""
    if not (journal := store.journal()):
        return
    for draft, file in journal.renames.items():
        if (store.root / draft).exists():
            (store.root / draft).replace(store.root / file)
        flush_to_disk((store.root / file).parent)
    for file in journal.removals:
        remove(store.root / file)
    for folder in {(store.root / file).parent for file in journal.removals}:
        flush_to_disk(folder)
    (store.root / JOURNAL_FILE).unlink()


def as_crashed(run: pa.Table) -> pa.Table:
    """A run's row, given that its process is gone."""
    (row,) = run.to_pylist()
    if row["status"] != "running":
        return run
    return pa.Table.from_pylist([row | {"status": "crashed", "error": CRASH}], run.schema)


def _bury(store: Store, run_id: str) -> bool:
    store.drop_drafts(run_id)
    _drop_unvouched(store, run_id)
    file = f"traces/runs/{run_id}.parquet"
    crashed = False
    if (store.root / file).exists():
        run = from_parquet(store.root / file)
        (row,) = run.to_pylist()
        if crashed := row["status"] == "running":
            if row["flow_run_id"]:
                note: dict[str, Any] = {key: row[key] for key in ("flow_run_id", "prefect_server")}
                store.put(f"crashed/{run_id}.json", json.dumps(note).encode(), run_id)
            store.put(file, to_parquet(as_crashed(run)), run_id)
    (store.root / "live" / run_id).unlink()
    return crashed


def _drop_unvouched(store: Store, run_id: str) -> None:
    """The files of a stage that was cut off while it was being recorded."""
    vouching = [path for path in store.trace_files("stages") if run_of(path) == run_id]
    names = {path.name for path in vouching}
    for table in set(store.names("traces")) - {"runs"}:
        for path in store.trace_files(table):
            if run_of(path) == run_id and not is_run_level(path) and path.name not in names:
                path.unlink()
    rows = [row for path in vouching for row in from_parquet(path).to_pylist()]
    completed = {row["stage"] for row in rows if row["status"] == "completed"}
    for stage in set(store.names(f"results/{run_id}")) - completed:
        shutil.rmtree(store.root / "results" / run_id / stage)

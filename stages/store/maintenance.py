"""Packs small trace files together, and prunes old runs. Both write drafts first and then a
journal, so that a crash leaves either the old store or the new."""

import contextlib
import errno
import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...schemas.errors import AuditError, KenflowError
from ..base.files import flush_to_disk
from . import locks
from .damage import made_before
from .layout import (
    JOURNAL_FILE,
    PRUNED_FILE,
    Journal,
    Store,
    from_parquet,
    remove,
    run_of,
    stacked,
    to_parquet,
)
from .recovery import carry_out_journal
from .stored_files import damaged

OWNER = "maintenance"
# A query pays for every file that it opens, and a run leaves about twenty.
MOST_LOOSE_RUNS = 16
# A smaller pack is merged into the next one. This also bounds the memory that compaction needs.
PACK_BYTES = 2**23
ROW_GROUP_ROWS = 2**14

Progress = Callable[[str], None]


class Compacted(NamedTuple):
    files_before: int
    files_after: int


class Pruned(NamedTuple):
    runs: list[str]
    kept_as_evidence: list[str]
    """Old enough, but a run that stays reused their results."""
    bytes: int


def compact_if_due(store: Store, progress: Progress) -> None:
    """Gives way to another compaction, and to a slow reader."""
    if len(_finished_loose_runs(store)) >= MOST_LOOSE_RUNS:
        with contextlib.suppress(locks.BusyError):
            compact(store, progress, locks.give_up)


def compact(store: Store, progress: Progress, waiting: Callable[[], None]) -> Compacted:
    with _in_charge(store, waiting):
        # A run that has left `live/` writes no more, so this must be settled before any listing.
        finished = _finished_loose_runs(store)
        journal, before = Journal({}, []), 0
        for table in store.names("traces"):
            files = store.trace_files(table)
            before += len(files)
            small = [path for path in files if not run_of(path) and _size(path) < PACK_BYTES / 2]
            loose = [path for path in files if run_of(path) in finished]
            for group in _groups(small + loose) if loose or len(small) > 1 else ():
                _replace(store, journal, table, group, _merged(group, progress))
        if journal.removals:
            with locks.rearranging(store, waiting):
                _apply(store, journal)
    return Compacted(before, before - len(journal.removals) + len(journal.renames))


def prune_if_due(store: Store, pipeline: str, before: datetime, progress: Progress) -> None:
    """Prunes one pipeline's runs. It gives way to other users of the store, as compaction does."""
    with locks.steady(store):
        is_due = bool(_choose(store, before, pipeline)[0])
    if is_due:
        with contextlib.suppress(locks.BusyError):
            prune(store, before, False, progress, pipeline)


def prune(
    store: Store, before: datetime, dry_run: bool, progress: Progress, pipeline: str | None = None
) -> Pruned:
    """Removes the finished runs that started before a moment, and the files that only they use.

    Given a `pipeline`, it takes only runs of that, and spares the latest that completed.
    """

    def waiting() -> None:
        if pipeline is not None:
            locks.give_up()
        progress("waiting for the store's other users")

    with contextlib.ExitStack() as held:
        if dry_run:
            held.enter_context(locks.steady(store))
        else:
            held.enter_context(_in_charge(store, waiting))
            # Throughout, or a run could come to rely on a file that is about to go.
            held.enter_context(locks.rearranging(store, waiting))
        doomed, evidence, used = _choose(store, before, pipeline)
        horizons = _horizons(store, before, pipeline)
        data = list(_unused(store, doomed, used))
        freed = sum(_size(store.root / file) for file in data)
        try:
            freed += _remove_runs(store, doomed, horizons, data, dry_run, progress)
        except KenflowError as error:
            if getattr(error.__cause__, "errno", None) not in (errno.ENOSPC, errno.EDQUOT):
                raise
            # A full disk is why people prune. What was to go anyway makes room for the journal.
            store.drop_drafts(OWNER)
            for file in data:
                remove(store.root / file)
            freed += _remove_runs(store, doomed, horizons, [], dry_run, progress)
    return Pruned(sorted(doomed), sorted(evidence), freed)


def _horizons(store: Store, before: datetime, pipeline: str | None) -> bytes:
    """Returns the record of what has been pruned, with this pruning added."""
    moments = store.horizons()
    moments[pipeline] = max(before, moments.get(pipeline, before))
    texts = {name: moment.isoformat() for name, moment in moments.items()}
    return json.dumps({"before": texts.pop(None, None), "pipelines": texts}).encode()


def _remove_runs(
    store: Store,
    runs: Collection[str],
    horizons: bytes,
    data: list[str],
    dry_run: bool,
    progress: Progress,
) -> int:
    """Returns about how many bytes their traces take."""
    journal, size, owners = Journal({}, list(data)), 0, store.owners(runs)
    for table in store.names("traces") if runs else ():
        for path in store.trace_files(table):
            if run_of(path) in runs:
                journal.removals.append(str(path.relative_to(store.root)))
                size += _size(path)
            elif run_of(path) in owners:
                rows = _merged([path], progress)
                stays = [run_id not in runs for run_id in rows["run_id"].to_pylist()]
                size += _size(path) * stays.count(False) // max(1, len(stays))
                if not all(stays) and not dry_run:
                    _replace(store, journal, table, [path], rows.filter(stays))
    if runs and not dry_run:
        journal.renames[store.draft(horizons, OWNER)] = PRUNED_FILE
    if journal.removals and not dry_run:
        _apply(store, journal)
    return size


def _choose(
    store: Store, before: datetime, pipeline: str | None
) -> tuple[set[str], set[str], set[str] | None]:
    """The runs to remove, the old ones to keep, and the files that those who stay use, if known."""
    from .reader import despite_damage, rows_of  # every run imports this file, few DuckDB

    questions = (
        "select run_id, started_at, pipeline, status from runs order by started_at",
        "select distinct run_id, reused_from from stages where reused_from > ''",
        "select distinct run_id, file from files where role <> 'result'",
    )
    (runs, reuses, uses), left_out = despite_damage(
        store, ["runs", "stages", "files"], lambda traces: [rows_of(traces, q) for q in questions]
    )
    started = {run_id: made_before(run_id) for run_id in map(run_of, left_out) if run_id}
    started |= {row["run_id"]: row["started_at"] for row in runs}
    old = {run_id for run_id, start in started.items() if start < before} - {*store.names("live")}
    if pipeline is not None:
        own = [row for row in runs if row["pipeline"] == pipeline]
        completed = [row["run_id"] for row in own if row["status"] == "completed"]
        old &= {row["run_id"] for row in own} - set(completed[-1:])
    doomed = set(old)
    # A run that stays keeps those whose results it reused, and they in turn keep others.
    while needed := doomed & {row["reused_from"] for row in reuses if row["run_id"] not in doomed}:
        doomed -= needed
    used = {row["file"] for row in uses if row["run_id"] not in doomed}
    for path in left_out:
        is_of_runs = path.parent.name == "runs"
        if run_of(path) in doomed or (is_of_runs and run_of(path)):
            continue
        if doomed or is_of_runs:  # it may say that something is still needed, or that it is old
            raise damaged(path)
        used = None
    return doomed, old - doomed, used


def _unused(store: Store, doomed: Collection[str], used: Collection[str] | None) -> Iterator[str]:
    for folder in ("results", "crashed", "partitions"):
        yield from (f"{folder}/{n}" for n in store.names(folder) if n.partition(".")[0] in doomed)
    if used is None:
        return
    for folder in ("tables", "sources"):
        for name in store.names(folder):
            if re.fullmatch(r"[0-9a-f]{64}\.\w+", name) and f"{folder}/{name}" not in used:
                yield f"{folder}/{name}"


@contextlib.contextmanager
def _in_charge(store: Store, waiting: Callable[[], None]) -> Iterator[None]:
    with locks.alone(store, OWNER, waiting):
        try:
            if store.journal():
                with locks.rearranging(store, waiting):
                    carry_out_journal(store)
            yield
        except OSError as error:
            raise KenflowError(f"{store.root} could not be rearranged: {error}") from error
        finally:
            if not store.journal():
                store.drop_drafts(OWNER)


def _finished_loose_runs(store: Store) -> set[str | None]:
    loose = {run_of(path) for path in store.trace_files("runs")}
    return loose - {None, *store.names("live")}


def _size(path: Path) -> int:
    if path.is_dir():
        return sum(_size(child) for child in path.iterdir())
    return path.stat().st_size


def _groups(files: Sequence[Path]) -> Iterator[list[Path]]:
    group, size = [], 0
    for path in files:
        group.append(path)
        size += _size(path)
        if size >= PACK_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _merged(files: Sequence[Path], progress: Progress) -> pa.Table:
    tables = []
    for path in files:
        progress(f"reading the traces of {path.parent.name}")
        try:
            tables.append(from_parquet(path))
        except (pa.ArrowException, OSError) as error:
            raise AuditError(f"{path} is damaged. Restore it, or move it away.\n{error}") from error
    try:
        return stacked(tables)
    except pa.ArrowException as error:
        raise AuditError(
            f"A file in {files[0].parent} has the wrong columns. Move it away.\n{error}"
        ) from error


def _replace(
    store: Store, journal: Journal, table: str, files: Sequence[Path], rows: pa.Table
) -> None:
    journal.removals.extend(str(path.relative_to(store.root)) for path in files)
    if len(rows):
        content = to_parquet(rows, row_group_size=ROW_GROUP_ROWS, compression="zstd")
        # By the first run in it, so that packs list in the order of their runs.
        name = f"pack-{rows['run_id'][0].as_py()[:15]}-{os.urandom(4).hex()}.parquet"
        journal.renames[store.draft(content, OWNER)] = f"traces/{table}/{name}"


def _apply(store: Store, journal: Journal) -> None:
    if journal.renames:
        flush_to_disk(store.root / "drafts")
    store.put(JOURNAL_FILE, json.dumps(journal._asdict()).encode(), OWNER)
    flush_to_disk(store.root)
    carry_out_journal(store)

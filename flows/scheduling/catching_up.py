"""Makes up for the times that a schedule named while nothing was serving."""

import asyncio
import contextlib
import itertools
import sys
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from ...schemas.errors import KenflowError
from ...stages.store.due_times import due_between
from ...stages.store.layout import Store, file_name_for
from ...stages.store.pauses import is_paused
from ..runner.backfill import MOST_RUNS
from ..terminal import count, printable
from .deployment import Served

MOST_PASSES = 3
"""A schedule may be quicker than its runs, which would then never catch up."""
_START_UP = timedelta(seconds=30)


def note_served(store: Store, pipeline: str, until: datetime) -> None:
    """Records that no time before this one is still to be made up."""
    with contextlib.suppress(KenflowError):  # a full disk must not stop the schedules
        store.put(_file_of(pipeline), until.isoformat().encode(), "serve")


def may_be_behind(served: Served, store: Store) -> bool:
    """Says whether it must catch up. A user who paused it wanted no runs."""
    schedule, since = served.file.schedule, _served_until(store, served.name)
    if not (schedule and schedule.catch_up and since) or is_paused(store, served.name):
        return False
    return bool(due_between(schedule.record(), since, datetime.now(UTC) + _START_UP, 1))


async def catch_up(served: Served, store: Store, warn: Callable[[str], None]) -> None:
    """Backfills, and then again for what fell due meanwhile, so that the runs stay in order."""
    assert served.file.schedule
    schedule = served.file.schedule.record()
    for passes in itertools.count():
        now = datetime.now(UTC)
        since = _served_until(store, served.name) or now
        if not (missed := due_between(schedule, since, now, MOST_RUNS + 1)):
            return
        period = f"--from {since:%Y-%m-%dT%H:%M:%SZ} --to {now:%Y-%m-%dT%H:%M:%SZ} --missing"
        cure = f"`kenflow run` with {period} does the rest."
        if passes == MOST_PASSES or len(missed) > MOST_RUNS:
            warn(f"{served.name} cannot catch up. {cure}")
            return
        print(printable(f"{served.name}: making up for {count(len(missed), 'time')}"), flush=True)
        if await _backfill(served, store, missed[0], missed[-1]):
            warn(f"{served.name} did not make up for every time. {cure}")
        note_served(store, served.name, now)


async def _backfill(served: Served, store: Store, first: datetime, last: datetime) -> int:
    """Runs in a process of its own, which reports a failed run itself. Returns its exit status."""
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-P", "-m", "kenflow", "run", served.path.absolute()),
        *("--from", first.isoformat(), "--to", last.isoformat(), "--missing"),
        *("--store", store.root),
        stdin=asyncio.subprocess.DEVNULL,
        start_new_session=True,  # so that Ctrl-C stops it once, through `serve`
    )
    try:
        return await process.wait()
    finally:
        if process.returncode is None:
            process.terminate()
            await process.wait()


def _served_until(store: Store, pipeline: str) -> datetime | None:
    with contextlib.suppress(OSError, ValueError):
        return datetime.fromisoformat((store.root / _file_of(pipeline)).read_text())
    return None


def _file_of(pipeline: str) -> str:
    return f"served/{file_name_for(pipeline)}"

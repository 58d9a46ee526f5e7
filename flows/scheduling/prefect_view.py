"""Sends the Prefect UI what it shows of a run besides tasks: logs, progress and artifacts."""

import contextlib
import contextvars
import re
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.artifacts import (
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)
from prefect.client.schemas.objects import State
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed

from ...stages.base.progress import RowsDone
from ..report.evidence import tables_of_evidence
from ..runner.failures import describe
from ..runner.run import Run
from .prefect_connection import is_reachable

LOG_SECONDS = 5
WATCH_SECONDS = 1
MOST_ARTIFACT_ROWS = 500
_NO_PAUSE = "Pause cancels a run. `kenflow run PIPELINE --resume {}` goes on from there."


class _Log:
    def __init__(self) -> None:
        self._due = time.monotonic() + WATCH_SECONDS
        self.rows: dict[str, RowsDone] = {}
        """The latest count of each stage that goes through a large table."""

    def warn(self, message: str) -> None:
        get_run_logger().warning("%s", message)

    def progress(self, message: str) -> None:
        if isinstance(message, RowsDone):
            self.rows[message.stage] = message
        if (now := time.monotonic()) >= self._due:
            self._due = now + LOG_SECONDS
            get_run_logger().info("%s", message)


@contextlib.contextmanager
def showing(run: Run, flow_run_id: UUID) -> Iterator[None]:
    """Prefect is only a view, so nothing that goes wrong here fails a run."""
    log, over = _Log(), threading.Event()
    run.reporters.append(log)
    arguments = (_watch, run, flow_run_id, log, over)
    watcher = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    watcher.start()
    ending = Completed()
    try:
        yield
    except BaseException as failure:
        if isinstance(failure, Exception):
            ending = Failed(message=describe(failure))
        elif not run.publication.published:
            ending = Cancelled(message=_NO_PAUSE.format(run.recorder.run_id))
        raise
    finally:
        over.set()
        run.reporters.remove(log)
        if not is_reachable():
            run.keep_warning("The Prefect server has gone. The store is whole.")
            # Or each of the engine's last calls would try for a minute, with the pipeline locked.
            get_current_settings().client.max_retries = 0
        else:
            _show_evidence(run)
            watcher.join(LOG_SECONDS)
            _end_if_paused(flow_run_id, ending)


def _end_if_paused(flow_run_id: UUID, ending: State) -> None:
    """Prefect records no end for a paused flow run, and fails it once nobody has resumed it."""
    with contextlib.suppress(Exception), get_client(sync_client=True) as client:
        if (state := client.read_flow_run(flow_run_id).state) and state.is_paused():
            client.set_flow_run_state(flow_run_id, ending, force=True)


def _show_evidence(run: Run) -> None:
    with ThreadPoolExecutor() as pool:
        sent = [
            pool.submit(contextvars.copy_context().run, _show_table, run, name, rows)
            for name, rows in tables_of_evidence(run).items()
            if rows
        ]
    if failure := next(filter(None, (call.exception() for call in sent)), None):
        run.keep_warning(f"Prefect did not take the artifacts ({failure!r}). The store is whole.")


def _key(run: Run, name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", f"{run.pipeline.name[:100]} {name}".lower()).strip("-")


def _show_table(run: Run, name: str, rows: list[dict[str, Any]]) -> None:
    # As text, since the UI rounds large numbers.
    texts = [{key: str(value) for key, value in row.items()} for row in rows[:MOST_ARTIFACT_ROWS]]
    rest = len(rows) - len(texts)
    description = name + (f": the store has {rest:,} more rows" if rest else "")
    create_table_artifact(texts, _key(run, name), description)  # pyright: ignore[reportUnusedCoroutine]


class _Bars:
    """Draws the run's progress bar, and one for each stage that takes a while over its rows."""

    def __init__(self, run: Run, log: _Log) -> None:
        self._run, self._log = run, log
        self._shown: dict[str, tuple[Any, float, str]] = {}

    def draw(self) -> None:
        run, under_way = self._run, 0.0
        for stage, rows in self._log.rows.copy().items():
            name = f"progress of {stage}"
            if stage not in run.finished:
                share = rows.done / max(rows.total, 1)
                under_way += share
                self._move(name, 100 * share, str(rows))
            elif name in self._shown:
                self._move(name, 100, str(RowsDone(stage, rows.total, rows.total, rows.verb)))
        steps_done = len(run.finished) + bool(run.findings) + run.publication.published
        percent = 100 * (steps_done + under_way) / (len(run.pipeline.stages) + 2)
        # A stage may pass over its rows twice, and the run's bar should not go back.
        self._move("progress", max(percent, self._shown.get("progress", (None, 0))[1]), "Progress")

    def _move(self, name: str, percent: float, text: str) -> None:
        artifact, *shown = self._shown.get(name, (None,))
        with contextlib.suppress(Exception):
            if artifact is None:
                artifact = create_progress_artifact(percent, _key(self._run, name), text)
            elif shown != [percent, text]:
                update_progress_artifact(artifact, percent, text)  # pyright: ignore[reportUnusedCoroutine]
            self._shown[name] = artifact, percent, text


def _watch(run: Run, flow_run_id: UUID, log: _Log, over: threading.Event) -> None:
    """Moves the progress bars, and heeds Cancel and Pause also where no runner would."""
    bars = _Bars(run, log)
    while True:
        is_last = over.is_set()
        bars.draw()
        if is_last:
            return
        if not over.wait(WATCH_SECONDS):
            with contextlib.suppress(Exception), get_client(sync_client=True) as client:
                state = client.read_flow_run(flow_run_id).state
                if state and (state.is_cancelling() or state.is_cancelled() or state.is_paused()):
                    run.stopping.set()

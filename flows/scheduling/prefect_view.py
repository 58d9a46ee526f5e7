"""Sends the Prefect UI what it shows of a run besides tasks: logs, progress and artifacts."""

import contextlib
import contextvars
import threading
import time
from collections.abc import Iterator
from typing import Any
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.artifacts import create_progress_artifact, update_progress_artifact
from prefect.client.schemas.objects import State
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings
from prefect.states import Cancelled, Completed, Failed

from ...stages.base.progress import RowsDone
from ..runner.failures import describe
from ..runner.run import Run
from .prefect_artifacts import Attempt, show_results
from .prefect_connection import is_reachable

LOG_SECONDS = 5
WATCH_SECONDS = 1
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
def showing(run: Run) -> Iterator[None]:
    """Prefect is only a view, so nothing that goes wrong here fails a run."""
    context = FlowRunContext.get()
    assert context and context.flow_run  # noqa: PT018
    attempt, log, over = Attempt(run, context.flow_run), _Log(), threading.Event()
    get_run_logger().info("%s", attempt.label)
    run.reporters.append(log)
    arguments = (_watch, attempt, log, over)
    watcher = threading.Thread(target=contextvars.copy_context().run, args=arguments, daemon=True)
    watcher.start()
    ending, cause = Completed(), None
    try:
        yield
    except BaseException as failure:
        cause = failure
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
            watcher.join(LOG_SECONDS)
            with contextlib.suppress(KeyboardInterrupt):  # there is nothing left to cancel
                show_results(attempt, cause)
            _end_if_paused(attempt.flow_run.id, ending)


def _end_if_paused(flow_run_id: UUID, ending: State) -> None:
    """Prefect records no end for a paused flow run, and fails it once nobody has resumed it."""
    with contextlib.suppress(Exception), get_client(sync_client=True) as client:
        if (state := client.read_flow_run(flow_run_id).state) and state.is_paused():
            client.set_flow_run_state(flow_run_id, ending, force=True)


class _Bars:
    """Draws the run's progress bar, and one for each stage that takes a while over its rows."""

    def __init__(self, attempt: Attempt, log: _Log) -> None:
        self._attempt, self._log = attempt, log
        self._shown: dict[str, tuple[Any, float, str]] = {}

    def draw(self) -> None:
        run, under_way = self._attempt.run, 0.0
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
        text = self._attempt.description(text)
        with contextlib.suppress(Exception):
            if artifact is None:
                artifact = create_progress_artifact(percent, self._attempt.key(name), text)
            elif shown != [percent, text]:
                update_progress_artifact(artifact, percent, text)  # pyright: ignore[reportUnusedCoroutine]
            self._shown[name] = artifact, percent, text


def _watch(attempt: Attempt, log: _Log, over: threading.Event) -> None:
    """Moves the progress bars, and heeds Cancel and Pause also where no runner would."""
    bars = _Bars(attempt, log)
    while True:
        is_last = over.is_set()
        bars.draw()
        if is_last:
            return
        if not over.wait(WATCH_SECONDS):
            with contextlib.suppress(Exception), get_client(sync_client=True) as client:
                state = client.read_flow_run(attempt.flow_run.id).state
                if state and (state.is_cancelling() or state.is_cancelled() or state.is_paused()):
                    attempt.run.stopping.set()

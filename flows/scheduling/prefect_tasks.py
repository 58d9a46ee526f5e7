"""Wraps a run's stages, and the steps of its kernel chains, in Prefect tasks."""

import contextlib
import functools
import logging
from collections.abc import Callable, Generator, Iterator
from typing import Any
from uuid import UUID

from prefect import Task, get_run_logger
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.objects import State
from prefect.context import TaskRunContext
from prefect.exceptions import CancelledRun, FailedRun, Pause
from prefect.states import Cancelled, Failed

from ...schemas.errors import KenflowError
from ..pipeline.pipeline import Stage
from ..report.summary import stage_lines
from ..runner.failures import describe
from ..runner.graph import run_stages
from ..runner.run import Run

STEPS_WITH_OWN_TASKS = 3 * 5
"""Three rounds. A task costs far more than a small round, so the later ones share one."""


class _Handle:
    """Wraps a value that tasks pass on. Prefect draws the edge, but does not walk through it."""

    __slots__ = ("__weakref__", "value")

    def __init__(self, value: Any = None) -> None:
        self.value = value


def state_of(failure: BaseException) -> State:
    """Raised, a failure would be logged with a traceback, and a cancellation shown as a crash."""
    if not isinstance(failure, Exception):
        return Cancelled(message="The run was cancelled.")
    get_run_logger().error("%s", describe(failure))
    return Failed(message=describe(failure))


def _is_news(record: logging.LogRecord) -> bool:
    """Prefect raises a failed state again, and logs that with a traceback through its own code."""
    failure = record.exc_info and record.exc_info[1]
    return not isinstance(failure, FailedRun | CancelledRun | KenflowError)


logging.getLogger("prefect.flow_runs").addFilter(_is_news)
logging.getLogger("prefect.task_runs").addFilter(_is_news)


class Tasks:
    """Runs each stage, then the audits and the publication, as tasks with the pipeline's edges."""

    def __init__(self, run: Run) -> None:
        self.started: set[UUID] = set()
        self._run = run
        self._done: dict[str, _Handle] = {}

    def run_all(self) -> None:
        run_stages(self._run, self._stage)
        needed = {name for stage in self._run.pipeline.stages for name in stage.needs}
        last = [handle for name, handle in self._done.items() if name not in needed]
        audited = self.call("audits", self._run.audit, last)
        self.call("publish", self._run.publish, [audited])

    def note_start(self) -> None:
        if context := TaskRunContext.get():
            self.started.add(context.task_run.id)

    def call(self, name: str, work: Callable[[], Any], after: list[_Handle]) -> _Handle:
        made, failures = _Handle(), []

        def body(after: list[_Handle]) -> _Handle | State:
            self.note_start()
            try:
                made.value = work()
            except (Exception, KeyboardInterrupt, Pause) as failure:
                failures.append(failure)
                return state_of(failure)
            return made

        try:
            _task(body, name)(after)
        finally:
            if failures:
                raise failures[0] from None
        return made

    def _stage(self, stage: Stage) -> None:
        inputs = [self._done[name] for name in stage.needs]
        self._done[stage.name] = self.call(
            stage.name, functools.partial(self._execute, stage), inputs
        )

    def _execute(self, stage: Stage) -> None:
        with _StepRunner(self) as steps:
            self._run.execute(stage, steps)
        # The summary has rows in it too.
        if self._run.pipeline.ui_rows and (lines := [*stage_lines(self._run, stage, verbose=True)]):
            get_run_logger().info("%s", "\n".join(lines))


def _task(body: Callable[..., Any], name: str) -> Task[..., Any]:
    return Task(
        body, name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, retries=0
    )


class _StepRunner(contextlib.AbstractContextManager["_StepRunner"]):
    """Calls the steps of one stage's kernel chain as tasks. Later rounds share one task."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._steps = 0
        self._previous: list[_Handle] = []
        self._next_step: Callable[[], Any] | None = None
        self._later_rounds: Generator[_Handle] | None = None

    def __call__(self, step: Callable[[Any], Any], given: Any) -> Any:
        self._steps += 1
        if self._steps <= STEPS_WITH_OWN_TASKS:
            self._previous = [self._tasks.call(step.__name__, lambda: step(given), self._previous)]
            return self._previous[0].value
        self._next_step = lambda: step(given)
        later_rounds, self._later_rounds = self._later_rounds or self._open_shared_task(), None
        handle = next(later_rounds)
        self._later_rounds = later_rounds  # not after a failure: a retry opens another
        made, handle.value = handle.value, None
        return made

    def _open_shared_task(self) -> Generator[_Handle]:
        # A generator's task stays open between the values that it yields.
        def body(after: list[_Handle]) -> Iterator[_Handle]:
            self._tasks.note_start()
            handle = _Handle()
            while self._next_step:
                handle.value = self._next_step()
                yield handle

        return _task(body, "later_rounds")(self._previous)

    def __exit__(self, *_failure: object) -> None:
        self._next_step = None
        if self._later_rounds:
            next(self._later_rounds, None)

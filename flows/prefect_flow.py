"""Runs a pipeline as a Prefect flow. Call `prepare_for_import` before importing this."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any
from uuid import UUID

from prefect import Task, flow, get_client
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterId
from prefect.context import TaskRunContext
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.runtime import flow_run
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_KEY,
    PREFECT_API_URL,
    get_current_settings,
    temporary_settings,
)

from ..schemas.errors import KenflowError
from .chain import run_chain
from .embedded_server import embedded_server
from .pipeline import Stage
from .run import Run

STEPS_WITH_OWN_TASKS = 3 * 5
"""Three rounds. A task costs far more than a small round, so the later ones share one."""
READ_BACK_SECONDS = 60
PAGE = 200


class _Handle:
    """Prefect walks through lists and dataclasses. It leaves this alone, yet draws the edge."""

    __slots__ = ("__weakref__", "value")

    def __init__(self, value: Any = None) -> None:
        self.value = value


class _Tasks:
    """Makes a flow run's tasks, and remembers them."""

    def __init__(self) -> None:
        self.flow_run_id: UUID | None = None
        self.started: set[UUID] = set()

    def note_start(self) -> None:
        if context := TaskRunContext.get():
            self.started.add(context.task_run.id)

    def run(self, name: str, work: Callable[[], Any], after: list[_Handle]) -> _Handle:
        def body(after: list[_Handle]) -> _Handle:
            self.note_start()
            return _Handle(work())

        return _task(body, name)(after)


def _task(body: Callable[..., Any], name: str) -> Task[..., Any]:
    return Task(
        body, name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, retries=0
    )


class _StepRunner(contextlib.AbstractContextManager["_StepRunner"]):
    """The `run` of one stage's kernel chain."""

    def __init__(self, tasks: _Tasks) -> None:
        self._tasks = tasks
        self._steps = 0
        self._previous: list[_Handle] = []
        self._next_step: Callable[[], Any] | None = None
        self._later_rounds: Generator[_Handle] | None = None

    def __call__(self, step: Callable[[Any], Any], given: Any) -> Any:
        self._steps += 1
        if self._steps <= STEPS_WITH_OWN_TASKS:
            self._previous = [self._tasks.run(step.__name__, lambda: step(given), self._previous)]
            return self._previous[0].value
        self._next_step = lambda: step(given)
        later_rounds = self._later_rounds or self._open_shared_task()
        self._later_rounds = later_rounds
        handle = next(later_rounds)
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


def run_as_flow(run: Run) -> None:
    tasks = _Tasks()

    def execute(stage: Stage) -> None:
        with _StepRunner(tasks) as steps:
            run.execute(stage, functools.partial(run_chain, run=steps))

    @flow(
        name=run.pipeline.name, flow_run_name=run.recorder.run_id, persist_result=False, retries=0
    )
    def pipeline_flow() -> None:
        tasks.flow_run_id = UUID(flow_run.id)
        run.note_flow_run(str(tasks.flow_run_id))
        done: dict[str, _Handle] = {}
        for stage in run.pipeline.stages:
            inputs = [done[reference.stage] for reference in stage.references]
            done[stage.name] = tasks.run(stage.name, functools.partial(execute, stage), inputs)
        audited = tasks.run("audits", run.audit, list(done.values()))
        tasks.run("publish", run.publication.publish, [audited])

    with _connected(run):
        try:
            pipeline_flow()
        finally:
            _wait_until_recorded(run, tasks)


@contextlib.contextmanager
def _connected(run: Run) -> Iterator[None]:
    if address := get_current_settings().api.url:
        with get_client(sync_client=True) as client:
            if failure := client.api_healthcheck():
                raise KenflowError(
                    f"The Prefect server at {address} does not answer ({failure}).\n"
                    "Start it, unset PREFECT_API_URL to get an embedded one, or use --local."
                )
        yield
        return
    for name in ("NO_PROXY", "no_proxy"):
        os.environ[name] = ",".join(filter(None, [os.environ.get(name), "127.0.0.1"]))
    with (
        embedded_server(run.recorder.store.root / "prefect", run.reporter) as server,
        temporary_settings(
            {PREFECT_API_URL: server.api_url, PREFECT_API_AUTH_STRING: server.credentials},
            restore_defaults=[PREFECT_API_KEY],
        ),
    ):
        yield


def _wait_until_recorded(run: Run, tasks: _Tasks) -> None:
    """Task runs reach the server's database late, and a server that stops first loses them."""
    if tasks.flow_run_id is None:
        return
    deadline = time.monotonic() + READ_BACK_SECONDS
    try:
        EventsWorker.drain_all(READ_BACK_SECONDS, at_exit=False)
        APILogWorker.drain_all(READ_BACK_SECONDS, at_exit=False)
        while missing := tasks.started - _finished_task_runs(tasks.flow_run_id):
            if time.monotonic() > deadline:
                run.warn(f"Prefect has not recorded {len(missing)} task runs. The store is whole.")
                return
            run.reporter.progress("waiting for Prefect to record the tasks")
            time.sleep(0.2)
    except Exception as failure:  # Prefect is only a view, so losing it fails no run
        run.warn(f"Prefect's task runs could not be read back ({failure!r}). The store is whole.")


def _finished_task_runs(flow_run_id: UUID) -> set[UUID]:
    own = FlowRunFilter(id=FlowRunFilterId(any_=[flow_run_id]))
    found = []
    with get_client(sync_client=True) as client:
        while page := client.read_task_runs(flow_run_filter=own, limit=PAGE, offset=len(found)):
            found += page
    return {task_run.id for task_run in found if task_run.state and task_run.state.is_final()}

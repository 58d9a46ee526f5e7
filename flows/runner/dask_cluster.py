"""Sends stages, and shares of a `solve`, to a Dask cluster.

Inputs travel with the task, and tables and trace rows come back, so workers need not see the store.
A stage over a large table stays here, and sends them its parts.
"""

import os
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import distributed

from ...schemas.traces.runs import WarningRow
from ...stages.base.context import Reporter, StageContext
from ...stages.code_digest import local_modules, own_sources_digest
from .attempt import Job, Outcome, Surroundings
from .dask_client import Workers
from .dask_tasks import REPORT_SECONDS, InTask, Staffing, gather, solve_shares
from .failures import explained
from .isolation import SealedJob, attempt_in_child

TOPIC = "kenflow"


class DaskCluster:
    """Runs attempts on the cluster's workers, and passes on their progress and warnings."""

    def __init__(self, workers: Workers) -> None:
        self.workers = workers
        self._client = workers.client
        self._news: dict[str, tuple[str, str]] = {}
        self._client.subscribe_topic(TOPIC, self._hear)

    def attempt(self, job: Job, reporter: Reporter, folder: Path | None) -> Outcome:
        modules = {
            str(path.relative_to((folder or Path()).absolute())): path.read_bytes()
            for path in local_modules(job.settings.uses, folder)
        }
        key = f"{job.key.stage}-{os.urandom(16).hex()}"
        sent = _Stage(SealedJob.of(job), modules, own_sources_digest(), self.workers.capacity)
        workers: list[str] = []

        def waiting(_done: int) -> None:
            staffing.lost_workers()
            worker, message = self._news.get(key, ("", f"{job.key.stage}: waiting for a worker"))
            if worker and worker not in workers[-1:]:
                if workers:
                    reporter.warn(
                        f"{job.key.stage}: lost worker {workers[-1]}, so it starts again."
                    )
                workers.append(worker)
            reporter.progress(message)

        try:
            staffing = Staffing(self._client, job.settings.timeout)
            (outcome,) = gather([self._client.submit(_run_stage, sent, key=key)], waiting)
        except BaseException as failure:
            return Outcome(failure=failure)
        for _, row in outcome.rows:
            if isinstance(row, WarningRow):
                reporter.warn(row.message)
        return outcome

    def _hear(self, event: tuple[float, list[str]]) -> None:
        key, worker, message = event[1]
        self._news[key] = worker, message


class _Stage(NamedTuple):
    job: SealedJob
    modules: Mapping[str, bytes]
    sources_digest: str
    capacity: int


class _OnWorker(InTask):
    """Stands in for the reporter and the cluster, for a stage that runs on a worker."""

    def __init__(self, sources_digest: str, capacity: int) -> None:
        super().__init__(sources_digest)
        self.capacity = capacity
        self._due = 0.0

    def progress(self, message: str) -> None:
        super().progress(message)
        if (now := time.monotonic()) >= self._due:
            self._due = now + REPORT_SECONDS
            self.worker.log_event(TOPIC, [self.key, self.address, str(message)])

    def map(self, work: Callable[..., Any], parts: Sequence[Any], context: StageContext) -> Any:
        # This gives up its thread meanwhile, or two solves could each wait for the other's.
        with distributed.worker_client() as client:
            return solve_shares(client, work, parts, context)

    def stream(self, *_work: Any, **_named: Any) -> None:
        """A stage is sent to a worker only if its tables are small."""


def _run_stage(stage: _Stage) -> Outcome:
    """In its own process: a worker outlives edits to a user's kind, so it must not import one."""
    here = _OnWorker(stage.sources_digest, stage.capacity)
    with tempfile.TemporaryDirectory() as folder:
        for name, content in stage.modules.items():
            (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        outcome = attempt_in_child(stage.job, Surroundings(here, cluster=here), Path(folder))
    rows = [
        (key.model_copy(update={"worker": key.worker or here.address}), row)
        for key, row in outcome.rows
    ]
    failure = outcome.failure and explained(outcome.failure, portable=True)
    return outcome._replace(rows=rows, failure=failure, worker=here.address)

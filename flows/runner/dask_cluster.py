"""Sends stages, and shares of a `solve`, to a Dask cluster.

Workers never see the store: inputs travel with the task, and tables and trace rows come back.
"""

import contextlib
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dask.config
import distributed

from ...schemas.errors import KenflowError, StoppedError
from ...schemas.traces.record import Record
from ...schemas.traces.runs import RowKey, WarningRow
from ...stages.base.context import Reporter, StageContext
from ...stages.code_digest import local_modules, own_sources_digest
from .attempt import Job, Outcome, Surroundings
from .chain import run_chain
from .failures import Cancelled, explained
from .isolation import SealedJob, attempt_in_child

CONNECT_SECONDS = 10
POLL_SECONDS = 0.02
REPORT_SECONDS = 1
NO_WORKER_SECONDS = 600
TOPIC = "kenflow"


@contextlib.contextmanager
def connected(address: str) -> Iterator["DaskCluster"]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    # Tables travel inside tasks, which Dask can start again. Scattered data dies with a worker.
    dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 PB"})
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KenflowError(
            f"The Dask scheduler at {address} does not answer ({error}).\n"
            "Start it with `dask scheduler`, or check --dask."
        ) from None
    try:
        yield DaskCluster(client)
    finally:
        with contextlib.suppress(Exception):
            client.close(timeout=CONNECT_SECONDS)


class DaskCluster:
    """Runs attempts on the cluster's workers, and passes on their progress and warnings."""

    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self._news: dict[str, tuple[str, str]] = {}
        client.subscribe_topic(TOPIC, self._hear)

    @property
    def capacity(self) -> int:
        client: Any = self._client
        return max(1, sum(client.nthreads().values()))

    def attempt(self, job: Job, reporter: Reporter, folder: Path | None) -> Outcome:
        modules = {
            str(path.relative_to((folder or Path()).absolute())): path.read_bytes()
            for path in local_modules(job.settings.uses, folder)
        }
        key = f"{job.key.stage}-{os.urandom(16).hex()}"
        sent = _Stage(SealedJob.of(job), modules, own_sources_digest(), self.capacity)
        workers: list[str] = []
        patience, staffed_at = job.settings.timeout or NO_WORKER_SECONDS, time.monotonic()

        def waiting(_done: int) -> None:
            nonlocal staffed_at
            if time.monotonic() > staffed_at + REPORT_SECONDS and self._client.nthreads():
                staffed_at = time.monotonic()
            elif time.monotonic() > staffed_at + REPORT_SECONDS + patience:
                raise StoppedError(
                    f"The Dask cluster has had no worker for {patience:g} s. "
                    "Start one with `dask worker`."
                )
            worker, message = self._news.get(key, ("", f"{job.key.stage}: waiting for a worker"))
            if worker and worker not in workers[-1:]:
                if workers:
                    reporter.warn(
                        f"{job.key.stage}: lost worker {workers[-1]}, so it starts again."
                    )
                workers.append(worker)
            reporter.progress(message)

        try:
            (outcome,) = _gather([self._client.submit(_run_stage, sent, key=key)], waiting)
        except BaseException as failure:
            return Outcome(failure=failure)
        for _, row in outcome.rows:
            if isinstance(row, WarningRow):
                reporter.warn(row.message)
        return outcome

    def _hear(self, event: tuple[float, list[str]]) -> None:
        key, worker, message = event[1]
        self._news[key] = worker, message


def _gather(futures: Sequence[distributed.Future], waiting: Callable[[int], None]) -> list[Any]:
    """Dask starts a task again elsewhere if its worker dies, a few times."""
    try:
        while (done := sum(future.done() for future in futures)) < len(futures):
            waiting(done)
            time.sleep(POLL_SECONDS)
        return [future.result() for future in futures]
    except KenflowError:
        raise
    except distributed.KilledWorker as error:
        raise KenflowError(
            f"Every Dask worker that took this work died, lastly {error.last_worker.address}. "
            "It may need more memory than they have."
        ) from None
    except Exception as error:
        raise KenflowError(
            f"The Dask cluster failed: {error!r}\n"
            "Check that it is up, and that the scheduler and the workers have this kenflow."
        ) from None
    finally:
        for future in futures:
            with contextlib.suppress(Exception):
                future.release()


class _Stage(NamedTuple):
    job: SealedJob
    modules: Mapping[str, bytes]
    sources_digest: str
    capacity: int


class _OnWorker:
    """Stands in for the reporter and the cluster, inside a task on a worker."""

    def __init__(self, sources_digest: str, capacity: int = 0) -> None:
        self.capacity = capacity
        self._worker = distributed.get_worker()
        self._key = self._worker.get_current_task()
        self._due = 0.0
        self.address: str = self._worker.address
        if sources_digest != own_sources_digest():
            raise KenflowError(
                f"The worker {self.address} has another kenflow than this machine. "
                "Install the same one on all, and start the workers again."
            )

    def warn(self, message: str) -> None:
        """It comes back among the trace rows."""

    def progress(self, message: str) -> None:
        # Dask cannot stop a thread. It marks a task that nobody waits for, however the run ended.
        task = self._worker.state.tasks.get(self._key)
        if task is None or task.state == "cancelled":
            raise Cancelled
        if self.capacity and (now := time.monotonic()) >= self._due:
            self._due = now + REPORT_SECONDS
            self._worker.log_event(TOPIC, [self._key, self.address, message])

    def map(self, work: Callable[..., Any], parts: Sequence[Any], context: StageContext) -> Any:
        def waiting(done: int) -> None:
            context.progress(f"{done} of {len(parts)} shares solved on the cluster")

        # This gives up its thread meanwhile, or two solves could each wait for the other's.
        with distributed.worker_client() as client:
            shares = (
                _Share(work, part, context.detached(), own_sources_digest()) for part in parts
            )
            futures = [
                client.submit(_run_share, share, key=f"share-{os.urandom(16).hex()}")
                for share in shares
            ]
            solved = _gather(futures, waiting)
        for share in solved:
            for key, row in share.rows:
                number = key.round and key.round + context.rounds
                context.rows.append((key.model_copy(update={"round": number}), row))
            context.rounds += share.rounds
        for share in solved:
            if share.failure:
                raise share.failure
        return [share.result for share in solved]


class _Share(NamedTuple):
    work: Callable[[Any, StageContext], Any]
    part: Any
    context: StageContext
    sources_digest: str


class _Solved(NamedTuple):
    result: Any
    failure: BaseException | None
    rows: list[tuple[RowKey, Record]]
    rounds: int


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


def _run_share(share: _Share) -> _Solved:
    here = _OnWorker(share.sources_digest)
    context, result, failure = share.context.detached(), None, None
    context.reporter, context.run_chain, context.rounds = here, run_chain, 0
    try:
        result = share.work(share.part, context)
    except (Exception, Cancelled) as raised:
        failure = explained(raised, portable=True)
    rows = [(key.model_copy(update={"worker": here.address}), row) for key, row in context.rows]
    return _Solved(result, failure, rows, context.rounds)

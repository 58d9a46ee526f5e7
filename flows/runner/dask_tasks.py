"""Runs a share of a stage as a Dask task, and brings its trace rows and failures home."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import distributed

from ...schemas.errors import KenflowError, StoppedError
from ...schemas.traces.record import Record
from ...schemas.traces.runs import RowKey, WarningRow
from ...stages.base.context import StageContext
from ...stages.code_digest import own_sources_digest
from ...stages.engine.solving.views import OutOfTimeError
from .chain import run_chain
from .failures import Cancelled, explained

POLL_SECONDS = 0.02
REPORT_SECONDS = 1
NO_WORKER_SECONDS = 600


class Share(NamedTuple):
    """Holds a call of `work(part, context)` for a worker to make."""

    work: Callable[[Any, StageContext], Any]
    part: Any
    context: StageContext
    sources_digest: str


class Solved(NamedTuple):
    result: Any
    failure: BaseException | None
    rows: list[tuple[RowKey, Record]]
    rounds: int
    worker: str


class InTask:
    """Stands in for the reporter, inside a task on a worker."""

    def __init__(self, sources_digest: str) -> None:
        self.worker = distributed.get_worker()
        self.key = self.worker.get_current_task()
        self.address: str = self.worker.address
        if sources_digest != own_sources_digest():
            raise KenflowError(
                f"The worker {self.address} has another kenflow than this machine. "
                "Install the same one on all, and start the workers again."
            )

    def warn(self, message: str) -> None:
        """It comes back among the trace rows."""

    def progress(self, message: str) -> None:
        # Dask cannot stop a thread. It marks a task that nobody waits for, however the run ended.
        task = self.worker.state.tasks.get(self.key)
        if task is None or task.state == "cancelled":
            raise Cancelled


def run_share(share: Share) -> Solved:
    here = InTask(share.sources_digest)
    context, result, failure = share.context.detached(), None, None
    context.reporter, context.run_chain, context.rounds = here, run_chain, 0
    try:
        result = share.work(share.part, context)
    except OutOfTimeError:  # the solve that sent the share says so in its own words
        failure = OutOfTimeError()
    except (Exception, Cancelled) as raised:
        failure = explained(raised, portable=True)
    rows = [(key.model_copy(update={"worker": here.address}), row) for key, row in context.rows]
    return Solved(result, failure, rows, context.rounds, here.address)


def take_traces(solved: Solved, context: StageContext) -> None:
    """Adds a share's rows to its stage's, with its rounds numbered after those so far."""
    for key, row in solved.rows:
        number = key.round and key.round + context.rounds
        context.rows.append((key.model_copy(update={"round": number}), row))
        if isinstance(row, WarningRow):
            context.reporter.warn(row.message)
    context.rounds += solved.rounds


def solve_shares(
    client: distributed.Client,
    work: Callable[..., Any],
    parts: Sequence[Any],
    context: StageContext,
) -> list[Any]:
    """Sends all the shares at once, and returns their results in order."""
    staffing = Staffing(client)

    def waiting(done: int) -> None:
        staffing.lost_workers()
        context.progress(f"{done} of {len(parts)} shares solved on the cluster")

    shares = (Share(work, part, context.detached(), own_sources_digest()) for part in parts)
    keyed = ((share, f"share-{os.urandom(16).hex()}") for share in shares)
    solved = gather([client.submit(run_share, share, key=key) for share, key in keyed], waiting)
    for share in solved:
        take_traces(share, context)
    for share in solved:
        if share.failure:
            raise share.failure
    return [share.result for share in solved]


class Staffing:
    """Watches the cluster's workers for whoever waits on them, and gives up if there are none."""

    def __init__(self, client: distributed.Client, patience: float | None = None) -> None:
        self._client: Any = client
        self._patience = patience or NO_WORKER_SECONDS
        self._workers: dict[str, int] = {}
        self._staffed_at, self._due = time.monotonic(), 0.0
        self.lost_workers()

    @property
    def threads(self) -> int:
        return max(1, sum(self._workers.values()))

    def lost_workers(self) -> list[str]:
        """Returns those that have gone since the last call. It asks once a second at most."""
        if (now := time.monotonic()) < self._due:
            return []
        self._due = now + REPORT_SECONDS
        with blaming_the_cluster():
            before, self._workers = self._workers, self._client.nthreads()
        if self._workers:
            self._staffed_at = now
        elif now > self._staffed_at + self._patience:
            raise StoppedError(
                f"The Dask cluster has had no worker for {self._patience:g} s. "
                "Start one with `dask worker`."
            )
        return sorted(before.keys() - self._workers.keys())


def gather(futures: Sequence[distributed.Future], waiting: Callable[[int], None]) -> list[Any]:
    """Dask starts a task again elsewhere if its worker dies, a few times."""
    try:
        with blaming_the_cluster():
            while (done := sum(future.done() for future in futures)) < len(futures):
                waiting(done)
                time.sleep(POLL_SECONDS)
            return [future.result() for future in futures]
    finally:
        for future in futures:
            with contextlib.suppress(Exception):
                future.release()


@contextlib.contextmanager
def blaming_the_cluster() -> Iterator[None]:
    try:
        yield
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

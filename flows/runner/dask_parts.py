"""Has Dask workers read and decide the parts of a large table, for a stage that runs here.

A part names its row groups, and the worker reads those from the store. Only results and trace rows
come back, in the parts' order, and only a few parts are under way at once, so memory is bounded.
"""

import contextlib
import functools
import os
import pickle
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import distributed
import pyarrow as pa

from ...stages.base.context import PartWork, StageContext
from ...stages.base.waiting import interruptibly
from ...stages.code_digest import own_sources_digest
from .dask_tasks import Share, Solved, Staffing, blaming_the_cluster, run_share, take_traces

# A task costs some milliseconds, so small parts go together, but not so many that workers idle.
MOST_ROWS_PER_TASK = 2**20
LEAST_TASKS_PER_THREAD = 4
# A worker has its next task at hand while the result of the last one travels.
TASKS_UNDER_WAY_PER_THREAD = 3


class _ReadHere(NamedTuple):
    """Stands in for a part, on a worker that cannot see its file."""

    rows: int
    tables: Mapping[str, pa.Table]

    def read(self) -> Mapping[str, pa.Table]:
        return self.tables


class _Bundle(NamedTuple):
    """Some parts in a row, which one task decides. The scheduler need not unpickle them."""

    work: bytes
    """The function and what all parts share."""
    parts: bytes
    sign: Path | None
    """A file beside the parts' own, which only a machine that shares the store can see."""


class PartStream:
    """Sends the parts of one stage to the workers, and yields their results in order."""

    def __init__(
        self,
        client: distributed.Client,
        work: PartWork,
        task: Any,
        context: StageContext,
        check: Callable[[], None],
    ) -> None:
        self._check = check
        self._client = client
        self._context = context
        self._work = pickle.dumps((work, task), protocol=5)
        self._staffing = Staffing(client)
        self._sign: Path | None = context.scratch / f"{os.urandom(16).hex()}.sign"
        self._sign.touch()
        self._done = self._total = 0

    def results(self, parts: Sequence[Any]) -> Iterator[Any]:
        self._total = sum(part.rows for part in parts)
        size = self._total // (LEAST_TASKS_PER_THREAD * self._staffing.threads)
        waiting = deque(_bundled(parts, min(size, MOST_ROWS_PER_TASK)))
        sent: deque[tuple[list[Any], distributed.Future]] = deque()
        try:
            while waiting or sent:
                while waiting and len(sent) < TASKS_UNDER_WAY_PER_THREAD * self._staffing.threads:
                    sent.append((waiting[0], self._submit(waiting.popleft())))
                bundle, future = sent[0]
                solved = self._wait_for(future)
                future.release()
                if solved.result is None and not solved.failure:
                    self._send_rows_from_now_on(solved.worker)
                    sent[0] = bundle, self._submit(bundle)
                    continue
                sent.popleft()
                take_traces(solved, self._context)
                if solved.failure:
                    raise solved.failure
                self._done += sum(part.rows for part in bundle)
                yield from solved.result or ()
        finally:
            for _, future in sent:
                with contextlib.suppress(Exception):
                    future.release()

    def _submit(self, parts: Sequence[Any]) -> distributed.Future:
        if not self._sign:
            parts = [_ReadHere(part.rows, part.read()) for part in parts]
        bundle = _Bundle(self._work, pickle.dumps(parts, protocol=5), self._sign)
        share = Share(_decide, bundle, self._context.detached(), own_sources_digest())
        with blaming_the_cluster():
            return self._client.submit(run_share, share, key=f"rows-{os.urandom(16).hex()}")

    def _wait_for(self, future: distributed.Future) -> Solved:
        def fetch() -> Solved:
            with blaming_the_cluster():
                return future.result()

        return interruptibly(fetch, self._tick)

    def _tick(self, _seconds: float) -> None:
        self._check()
        self._context.rows_done(self._done, self._total)
        for worker in self._staffing.lost_workers():
            self._context.warn(
                f"{self._context.stage}: lost worker {worker}, so others take its parts again."
            )

    def _send_rows_from_now_on(self, worker: str) -> None:
        if self._sign:
            self._context.warn(
                f"{self._context.stage}: the worker {worker} cannot see the store, so the rows are "
                "read here and sent. Mount the store at the same path there, and it reads its own."
            )
        self._sign = None


def _bundled(parts: Sequence[Any], rows: int) -> Iterator[list[Any]]:
    bundle, held = [], 0
    for part in parts:
        bundle.append(part)
        if (held := held + part.rows) >= rows:
            yield bundle
            bundle, held = [], 0
    if bundle:
        yield bundle


def _decide(bundle: _Bundle, context: StageContext) -> list[Any] | None:
    """Returns None, having done nothing, on a worker that cannot see the parts' files."""
    if bundle.sign and not can_see(bundle.sign):
        return None
    work, task = _unpickled(bundle.work)
    return [work(task, part, context) for part in pickle.loads(bundle.parts)]


def can_see(sign: Path) -> bool:
    return os.path.exists(sign)


@functools.lru_cache(2)
def _unpickled(work: bytes) -> tuple[PartWork, Any]:
    """A worker keeps a stage's task between parts, and with it the policy that it has compiled."""
    return pickle.loads(work)

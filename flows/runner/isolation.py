"""Runs an attempt in a process of its own: only killing one stops native code for certain.

The child reports progress, announces the chain's steps and reaches the cluster through its parent.
"""

import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any, NamedTuple, Self

from ...schemas.errors import KenflowError, StoppedError
from ...stages.base.context import Cluster, StageContext
from ...stages.base.files import shipped_files
from ...stages.base.scratch import remove_temporary_scratch
from ...stages.code_digest import kind_sources_digest
from ...stages.kind_lookup import find_kind
from ...stages.tables.stored import in_memory
from .attempt import Job, Outcome, Surroundings, attempt
from .chain import call
from .failures import explained

POLL_SECONDS = 0.05


class SealedJob(NamedTuple):
    """Holds a pickled job, which a process can pass on without importing the stage's kind."""

    stage: str
    timeout: float | None
    pickled: bytes

    @classmethod
    def of(cls, job: Job) -> Self:
        try:
            return cls(job.key.stage or "", job.settings.timeout, pickle.dumps(job, protocol=5))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise KenflowError(
                f"The settings of stage `{job.key.stage}` cannot go to another process: {error}. "
                "Define their class at the top level of its module."
            ) from None


def attempt_in_child(job: SealedJob, around: Surroundings, modules: Path | None) -> Outcome:
    """`modules` is a folder that may hold the stage's kind."""
    ours, theirs = Pipe()
    with ours, theirs:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(theirs.fileno()), str(modules or "")],
            stdin=subprocess.PIPE,
            stdout=2,
            pass_fds=[theirs.fileno()],
            start_new_session=True,  # so that whatever it starts can be killed with it
        )
        theirs.close()
        try:
            return _Parent(job, around, ours).supervise()
        except (EOFError, ConnectionError):
            status = process.wait()
            how = f"signal {signal.Signals(-status).name}" if status < 0 else f"status {status}"
            failure = KenflowError(
                f"The process of stage `{job.stage}` ended with {how}. "
                "It may have run out of memory, or crashed in native code."
            )
            return Outcome(failure=failure)
        except BaseException as failure:
            return Outcome(failure=failure)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()


@dataclass
class _Parent:
    """Answers the child's messages until it has an outcome, and enforces the timeout."""

    _job: SealedJob
    _around: Surroundings
    _child: Connection
    _deadline: float = float("inf")
    _progress: str = ""

    def supervise(self) -> Outcome:
        self._progress = f"{self._job.stage}: starting its process"
        self._serve_until("ready")
        around = self._around
        capacity = around.cluster.capacity if around.cluster else 0
        self._child.send((self._job.pickled, around.steps is not call, capacity))
        # Starting Python and importing the kind are not the stage's own work.
        self._serve_until("started")
        self._progress = f"{self._job.stage}: running"
        self._deadline = time.monotonic() + (self._job.timeout or float("inf"))
        return self._serve_until("outcome")

    def warn(self, message: str) -> None:
        self._around.reporter.warn(message)

    def progress(self, message: str) -> None:
        self._progress = message
        if time.monotonic() > self._deadline:
            raise StoppedError(
                f"Stage `{self._job.stage}` was stopped at its timeout of {self._job.timeout:g} s. "
                "Raise `timeout`, or give the stage less to do."
            )
        self._around.reporter.progress(message)

    def _serve_until(self, wanted: str) -> Any:
        while True:
            self.progress(self._progress)
            if not self._child.poll(POLL_SECONDS):
                continue
            topic, content = self._child.recv()
            if topic == wanted:
                return content
            if topic == "failure":
                raise content
            if topic == "progress":
                self._progress = content
            elif topic == "warn":
                self.warn(content)
            elif topic == "step":
                self._follow_step(content)
            elif topic == "map":
                self._map(*content)

    def _follow_step(self, name: str) -> None:
        def step(_given: None) -> None:
            self._child.send(None)
            self._serve_until("stepped")

        step.__name__ = name
        self._around.steps(step, None)

    def _map(self, work: Callable[..., Any], parts: Sequence[Any], context: StageContext) -> None:
        assert self._around.cluster
        context.reporter = self
        try:
            results, failure = self._around.cluster.map(work, parts, context), None
        except KenflowError as error:
            results, failure = None, error
        self._child.send((results, failure, context.rows, context.rounds))


class _Child:
    """Stands in for the reporter, the runner of steps and the cluster."""

    def __init__(self, parent: Connection) -> None:
        self.capacity = 0
        self._parent = parent
        self._sending = threading.Lock()
        self._progress_due = 0.0

    def send(self, topic: str, content: Any = None) -> None:
        with self._sending:
            self._parent.send((topic, content))

    def warn(self, message: str) -> None:
        self.send("warn", message)

    def progress(self, message: str) -> None:
        if (now := time.monotonic()) >= self._progress_due:
            self._progress_due = now + POLL_SECONDS
            self.send("progress", message)

    def __call__(self, step: Callable[[Any], Any], given: Any) -> Any:
        self.send("step", step.__name__)
        self._parent.recv()
        try:
            return step(given)
        finally:
            self.send("stepped")

    def map(self, work: Callable[..., Any], parts: Sequence[Any], context: StageContext) -> Any:
        self.send("map", (work, parts, context.detached()))
        results, failure, rows, context.rounds = self._parent.recv()
        context.rows += rows
        if failure:
            raise failure
        return results

    def stream(self, *_work: Any, **_named: Any) -> None:
        """A stage with large tables has a client of its own: see `Job.dask`."""

    def _cluster(self, job: Job) -> contextlib.AbstractContextManager[Cluster | None]:
        if not job.dask:
            return contextlib.nullcontext(self if self.capacity else None)
        from .dask_client import connected

        return connected(job.dask)

    def work(self, modules: Path | None) -> None:
        self.send("ready")
        pickled, announce_steps, self.capacity = self._parent.recv()
        try:
            job: Job = pickle.loads(pickled)._replace(folder=modules)
            find_kind(job.settings.uses)
            if job.code and job.code != kind_sources_digest(job.settings.uses, modules):
                raise ImportError("its code there differs from this machine's")
        except Exception as error:
            problem = f"The stage's kind cannot be loaded on {os.uname().nodename}: {error}."
            self.send("failure", KenflowError(f"{problem} Install the same there."))
            return
        shipped_files.set(job.shipped)
        try:
            with self._cluster(job) as cluster:
                self.send("started")
                outcome = attempt(
                    job, Surroundings(self, self if announce_steps else call, cluster)
                )
        except KenflowError as error:
            self.send("failure", error)
            return
        # Only what is sure to load in the parent: `detail` can hold a whole ground program.
        failure = outcome.failure and explained(outcome.failure, portable=True)
        result = outcome.result._replace(detail=None)
        if job.scratch is None:  # the file of a large table would stay on this machine
            result = result._replace(tables={n: in_memory(t) for n, t in result.tables.items()})
        remove_temporary_scratch()
        self.send("outcome", outcome._replace(result=result, failure=failure))


def _end_with_parent() -> None:
    # Standard input closes however the parent ends. A thread of ours could be starved of the GIL.
    subprocess.Popen(["/bin/sh", "-c", "read -r line; kill -s KILL 0"])
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)


if __name__ == "__main__":
    _end_with_parent()
    sys.path += filter(None, sys.argv[2:])
    _Child(Connection(int(sys.argv[1]))).work(Path(sys.argv[2]) if sys.argv[2] else None)
    sys.stdout.flush()
    os._exit(0)

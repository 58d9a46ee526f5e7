"""Starts each stage in a thread once its inputs are there, so independent ones run side by side."""

import contextlib
import contextvars
import queue
import threading
import time
from collections.abc import Callable

from ...kernels.device.host import available_threads
from ..pipeline.pipeline import Stage
from .failures import Cancelled
from .run import Run

# Stages also wait for disks and networks, so a small machine still runs a few at once.
LEAST_SIDE_BY_SIDE = 4
# How long a cancelled stage has to stop and write its rows. After that it is abandoned.
GRACE_SECONDS = 2
POLL_SECONDS = 0.1


def run_stages(run: Run, execute: Callable[[Stage], None]) -> None:
    """After a failure no stage starts, but those under way finish, for `--resume` to find."""
    most = run.pipeline.parallel or max(
        LEAST_SIDE_BY_SIDE, available_threads(), run.dask.workers.capacity if run.dask else 0
    )
    waiting, done = list(run.pipeline.stages), set[str]()
    running: dict[str, threading.Thread] = {}
    ended: queue.SimpleQueue[tuple[str, BaseException | None]] = queue.SimpleQueue()
    failures: list[BaseException] = []

    def work(stage: Stage) -> None:
        try:
            execute(stage)
            ended.put((stage.name, None))
        except BaseException as failure:
            ended.put((stage.name, failure))

    try:
        while running or (waiting and not failures):
            if run.stopping.is_set():
                raise Cancelled
            ready = [stage for stage in waiting if done.issuperset(stage.needs) and not failures]
            for stage in ready[: most - len(running)]:
                waiting.remove(stage)
                arguments = (work, stage)
                thread = threading.Thread(
                    target=contextvars.copy_context().run, args=arguments, daemon=True
                )
                thread.start()
                running[stage.name] = thread
            with contextlib.suppress(queue.Empty):
                name, failure = ended.get(timeout=POLL_SECONDS)
                del running[name]
                done.add(name)
                failures += filter(None, [failure])
    except BaseException:
        run.stopping.set()
        deadline = time.monotonic() + GRACE_SECONDS
        for thread in running.values():
            thread.join(max(0, deadline - time.monotonic()))
        raise
    if failures:
        raise failures[0]


def run_locally(run: Run) -> None:
    run_stages(run, run.execute)
    run.audit()
    run.publish()

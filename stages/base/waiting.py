"""Waits for native work in a way that Ctrl-C can break, which a plain call into C++ does not."""

import atexit
import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")

POLL_SECONDS = 0.2
_SECONDS_AT_EXIT = 10


def interruptibly(
    work: Callable[[], Result],
    tick: Callable[[float], None] | None = None,
    stop: Callable[[], None] | None = None,
) -> Result:
    """Runs `work` in a thread, and calls `tick` with the seconds so far while it waits.

    After an interruption, work that has no `stop` is left running until the process ends.
    """
    outcome: Future[Result] = Future()

    def guarded() -> None:
        try:
            outcome.set_result(work())
        except BaseException as failure:
            outcome.set_exception(failure)

    start = time.monotonic()
    # A warning from the work goes to Prefect's log, which is found through the context.
    thread = threading.Thread(target=contextvars.copy_context().run, args=[guarded], daemon=True)
    thread.start()
    try:
        while not outcome.done():
            if tick:
                tick(time.monotonic() - start)
            thread.join(POLL_SECONDS)
    finally:
        while stop and not outcome.done():
            stop()
            time.sleep(0.01)
        if not outcome.done():
            # A thread that returns from C++ while Python shuts down aborts the process.
            atexit.register(thread.join, _SECONDS_AT_EXIT)
    return outcome.result()

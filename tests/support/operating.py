"""For tests that run real processes, and must wait for them."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import httpx

from .quick import too_slow_for_a_quick_run

KINDS = Path(__file__).with_name("trial_kinds.py")
PATIENCE_SECONDS = 180
SERVER_PAUSE = 0.5
"""Seconds between questions to a Prefect server, for which each is real work."""


def eventually(probe, pause=0.1):
    """What `probe` returns once that is true."""
    start = time.monotonic()
    while not (found := probe()):
        assert time.monotonic() - start < PATIENCE_SECONDS, "it never came about"
        time.sleep(pause)
    return found


@contextlib.contextmanager
def started(*arguments, module="kenflow", python=sys.executable, **options):
    """A process in a group of its own, which does not outlive the block."""
    too_slow_for_a_quick_run()
    # A shell starts a background job with SIGINT ignored, and children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    command = [python, "-m", module, *map(str, arguments)]
    with subprocess.Popen(command, text=True, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def is_alive(pid):
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pid_in(path):
    """Waits for a `hold` stage to begin."""
    return int(eventually(lambda: Path(path).exists() and Path(path).read_text()).split()[-1])


class _Persistent(httpx.HTTPTransport):
    def handle_request(self, request):
        def answer():
            response = httpx.HTTPTransport.handle_request(self, request)
            response.read()
            return response.status_code != 503 and response

        return eventually(answer)


def api_client(address, **options):
    """A busy Prefect server answers 503, and expects to be asked again."""
    return httpx.Client(
        base_url=address, transport=_Persistent(), trust_env=False, timeout=60, **options
    )


def tasks_of(api, flow_run_id, until):
    """By name, once the task `until` has ended: a server records task runs late."""

    def tasks():
        own = {"flow_runs": {"id": {"any_": [flow_run_id]}}}
        found = {task["name"]: task for task in api.post("/task_runs/filter", json=own).json()}
        return found.get(until, {}).get("end_time") and found

    return eventually(tasks, SERVER_PAUSE)

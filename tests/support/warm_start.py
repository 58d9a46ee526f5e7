"""Runs `python -m kenflow` in a fork of a process that has imported the large libraries already.

Each command still has a process of its own, which imports all of kenflow anew. Only the half
second that others' libraries take to load is shared.
"""

import atexit
import collections
import contextlib
import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARIES = (
    *("numpy", "pyarrow.compute", "pyarrow.csv", "pyarrow.dataset", "pyarrow.parquet", "pandas"),
    *("clingo.ast", "duckdb", "pydantic.main", "rich.console", "typer", "yaml"),
)
OUR_VARIABLES = ("KENFLOW_", "PREFECT_", "PYTEST_")
TIMEOUT_SECONDS = 400


def _read_at_start_up(environment):
    return {name: text for name, text in environment.items() if not name.startswith(OUR_VARIABLES)}


_FIRST_ENVIRONMENT = _read_at_start_up(os.environ)
# Forks share a hash seed. Two parents take turns, so that a repeated command gets another.
_idle_parents = ([], [])
_calls = collections.Counter()


def _new_parent():
    parent = subprocess.Popen(
        [sys.executable, __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=_FIRST_ENVIRONMENT,
    )
    atexit.register(parent.communicate)
    return parent


def run_kenflow(arguments, environment):
    """As `subprocess.run` would. Starts cold where a library might read a changed variable."""
    command = [sys.executable, "-m", "kenflow", *arguments]
    if sys.platform != "linux" or _read_at_start_up(environment) != _FIRST_ENVIRONMENT:
        return subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=TIMEOUT_SECONDS
        )
    _calls[tuple(arguments[:1])] += 1
    idle = _idle_parents[_calls[tuple(arguments[:1])] % 2]
    try:
        parent = idle.pop()
    except IndexError:
        parent = _new_parent()
    with tempfile.TemporaryDirectory() as folder:
        outputs = [os.path.join(folder, name) for name in ("stdout", "stderr")]
        request = json.dumps([arguments, environment, os.getcwd(), outputs])
        print(request, file=parent.stdin, flush=True)
        status = int(parent.stdout.readline())
        idle.append(parent)
        return subprocess.CompletedProcess(command, status, *(Path(p).read_text() for p in outputs))


def _become_command(arguments, environment, folder, outputs):
    for descriptor, path in enumerate([os.devnull, *outputs]):
        opened = os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND)
        os.dup2(opened, descriptor)
        os.close(opened)
    os.chdir(folder)
    os.environ.update(environment)
    sys.path[0], sys.argv[1:] = folder, arguments
    signal.alarm(TIMEOUT_SECONDS)
    # On a busy machine any command may take long enough to show progress, between the lines that a
    # test compares. The tests of progress start their own processes.
    importlib.import_module("kenflow.flows.terminal").Terminal.progress = lambda *_: None
    runpy.run_module("kenflow", run_name="__main__", alter_sys=True)
    sys.exit()


if __name__ == "__main__":
    sys.path[0] = os.devnull
    for library in LIBRARIES:
        with contextlib.suppress(ModuleNotFoundError):
            __import__(library)
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            _become_command(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)

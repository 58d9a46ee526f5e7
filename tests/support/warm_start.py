"""Runs `python -m kenflow` in a fork of a process that has imported nearly everything already.

Each command still has a process of its own, and none sees what another did: the parent only
imports. So these commands cannot show what a command imports, or in which order. test_layout.py
checks that, and the tests that send signals or change the environment start cold.
"""

import atexit
import collections
import contextlib
import gc
import importlib
import json
import os
import pkgutil
import re
import runpy
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

LIBRARIES = (
    *("numpy", "pyarrow.compute", "pyarrow.csv", "pyarrow.dataset", "pyarrow.parquet", "pandas"),
    *("clingo.ast", "duckdb", "pydantic.main", "rich.console", "rich.table", "typer", "yaml"),
    *("pyarrow.pandas_compat", "jinja2"),
)
# Prefect and Dask read their settings as they are imported. A `_name` is a native library.
NOT_PRELOADED = re.compile(r"\.(_|scheduling|served|dask)")
# No library reads these as it is preloaded. Prefect's client and polars set the last four.
READ_LATER = ("KENFLOW_", "PREFECT_", "PYTEST_", "DB_")
READ_LATER += ("DO_NOT_TRACK", "NO_PROXY", "no_proxy", "_RJEM_")
TIMEOUT_SECONDS = 400


def _read_at_start_up(environment):
    return {name: text for name, text in environment.items() if not name.startswith(READ_LATER)}


_usual_environment = {}
# Forks share a hash seed. Two parents take turns, so that a repeated command gets another.
_idle_parents = ([], [])
_calls = collections.Counter()


def take_environment_as_usual():
    """Call this before each test, so that only the test's own changes cause a cold start.

    A library may set a variable for good when it is imported, as polars does.
    """
    global _usual_environment
    if (environment := _read_at_start_up(os.environ)) != _usual_environment:
        _usual_environment = environment
        for idle in _idle_parents:
            while idle:
                _end(idle.pop())


def _end(parent):
    if parent.returncode is None:
        parent.communicate()


def _new_parent():
    parent = subprocess.Popen(
        [sys.executable, __file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=_usual_environment,
    )
    atexit.register(_end, parent)
    return parent


def run_kenflow(arguments, environment):
    """As `subprocess.run` would. Starts cold where a library might read a changed variable."""
    command = [sys.executable, "-m", "kenflow", *arguments]
    if sys.platform != "linux" or _read_at_start_up(environment) != _usual_environment:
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


def _import_all_of(package):
    for found in pkgutil.iter_modules(importlib.import_module(package).__path__, f"{package}."):
        if not NOT_PRELOADED.search(found.name):
            (_import_all_of if found.ispkg else importlib.import_module)(found.name)


def _build_subclasses_of(model):
    """kenflow's pydantic models put off building their validators until the first use."""
    for subclass in model.__subclasses__():
        if subclass.__module__.startswith("kenflow."):
            subclass.model_rebuild()
        _build_subclasses_of(subclass)


def preload():
    for library in LIBRARIES:
        with contextlib.suppress(ModuleNotFoundError):
            __import__(library)
    # A module that is broken must fail the commands that need it, with their own tracebacks.
    with contextlib.suppress(Exception):
        for folder in ("schemas", "kernels", "stages", "flows"):
            _import_all_of(f"kenflow.{folder}")
        _build_subclasses_of(sys.modules["pydantic"].BaseModel)
    assert not {"prefect", "distributed"} & sys.modules.keys(), "extend NOT_PRELOADED"


if __name__ == "__main__":
    sys.path[0] = os.devnull
    gc.disable()
    preload()
    gc.enable()
    gc.freeze()
    for line in sys.stdin:
        if not (child := os.fork()):
            _become_command(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)

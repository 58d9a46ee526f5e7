import compileall
import functools
import gc
import json
import os
import signal
import subprocess
import sys
import threading

import pytest

from kenflow.kernels.device.cuda import CudaDevice, NoGpuError
from kenflow.kernels.device.host import available_threads
from support import object_storage, sanitizers
from support.browser import browser_tab
from support.outside import ROOT
from support.quick import begin_quick_run, too_slow_for_a_quick_run
from support.stand_in_cupy import GRIDS, StandInCupy
from support.warm_start import run_kenflow, take_environment_as_usual

# Workers take whole files, in order. These come first, so that none of them is left to the end.
LONGEST_FILES = (
    *("test_serve.py", "test_sanitizers.py", "test_prefect.py", "test_store_crashes.py"),
    *("test_dask.py", "test_pipelines.py", "test_attempts.py", "test_store.py"),
    *("test_semantics.py", "test_against_reference.py", "test_join_engine.py", "test_audits.py"),
    *("test_layout.py", "test_cuda_sources.py", "test_reruns.py", "test_against_fillings.py"),
    *("test_doctor.py", "test_verifying.py", "test_nesting.py", "test_own_kinds.py"),
    *("test_following.py", "test_examples.py", "test_numbers_against_oracles.py"),
    *("test_row_engine.py", "test_verifying_numbers.py", "test_fuzzing.py", "test_search.py"),
    *("test_outside_cases.py", "test_released_store.py", "test_databases.py", "test_inputs.py"),
    *("test_explaining_against_reference.py", "test_row_jet_stage.py", "test_evidence.py"),
)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only quick tests: see support/quick.py")


def pytest_configure(config):
    for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "FSSPEC_"))]:
        del os.environ[name]
    os.environ.update(object_storage.NO_CLOUD)
    if os.environ.get("REQUIRE_GPU") and why_no_gpu():
        raise pytest.UsageError(f"This needs a GPU, and {why_no_gpu()}.")
    if sanitizers.SANITIZER:
        sanitizers.instrument()
    # Where Python is told to write no bytecode, each command would compile kenflow anew.
    if not hasattr(config, "workerinput"):
        for folder in ("flows", "kernels", "schemas", "stages"):
            compileall.compile_dir(ROOT / folder, quiet=2)


def pytest_terminal_summary(terminalreporter):
    if sanitizers.SANITIZER:
        seen = {"grids": GRIDS, "threads": sanitizers.THREADS, "libraries": sanitizers.LIBRARIES}
        terminalreporter.write_line(f"seen: {json.dumps(seen, default=sorted)}")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers(config):
    """One more than there are cores, since tests of servers mostly wait. A quick run has none."""
    return min(available_threads() + (not config.getoption("quick")), 8)


def pytest_make_parametrize_id(val, argname):
    """Workers must all name a test alike, and a packed file's bytes hold the time of packing."""
    return argname if isinstance(val, bytes) else None


def pytest_collection_modifyitems(config, items):
    if config.getoption("quick"):
        quick = begin_quick_run(items)
        config.hook.pytest_deselected(items=list(set(items) - set(quick)))
        items[:] = quick
    turns = {name: turn for turn, name in enumerate(LONGEST_FILES)}
    items.sort(key=lambda item: turns.get(item.path.name, len(turns)))


def pytest_collection_finish():
    """What is loaded by now lives to the end, so the garbage collector need not walk it again."""
    gc.freeze()
    gc.set_threshold(20_000)


@functools.cache
def why_no_gpu():
    try:
        CudaDevice()
    except NoGpuError as absence:
        return str(absence)
    return None


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and why_no_gpu():
        pytest.skip(f"needs a GPU: {why_no_gpu()}")


@pytest.fixture(autouse=True)
def _own_environment(tmp_path, monkeypatch):
    """Each test has its own folder, and sees none of the user's settings."""
    take_environment_as_usual()
    monkeypatch.chdir(tmp_path)
    for name in list(os.environ):
        if name.startswith(("KENFLOW_", "PREFECT_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect-home"))


@pytest.fixture
def stand_in_cupy(monkeypatch):
    too_slow_for_a_quick_run()  # it compiles its kernels
    cupy = StandInCupy()
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    return cupy


@pytest.fixture(scope="session")
def _s3_server():
    with object_storage.running_server() as server:
        yield server


@pytest.fixture
def s3(_s3_server):
    """A real S3 server with a bucket `lake`. Give a stage `endpoint=s3.relay.endpoint`."""
    too_slow_for_a_quick_run()
    _s3_server.relay.reset()
    return _s3_server


@pytest.fixture
def page():
    """A tab in headless Chromium, which lists its `requests` and can reach only this machine."""
    with browser_tab() as tab:
        yield tab


class CommandLine:
    """The real command, in a process of its own."""

    command = (sys.executable, "-m", "kenflow")
    run = staticmethod(run_kenflow)

    def __call__(self, *arguments, status=0, **environment):
        if {"run", "doctor"} & set(arguments[:1]) and "--local" not in arguments:
            too_slow_for_a_quick_run()  # it needs a Prefect server
        done = self.run([*map(str, arguments)], os.environ | environment)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def interrupt(self, arguments, progress, stop):
        """Sends a signal once the command reports some progress, and expects it to stop."""
        too_slow_for_a_quick_run()
        command = [*self.command, *arguments]
        # A shell starts a background job with SIGINT ignored, and children would inherit that.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            watchdog = threading.Timer(180, process.kill)
            watchdog.start()
            try:
                assert any(line.startswith(progress) for line in process.stderr)
                assert [run["status"] for run in self.json("runs")] == ["running"]
                process.send_signal(stop)
                assert "Traceback" not in process.stderr.read()
                assert process.wait() == 4
            finally:
                watchdog.cancel()
                process.kill()

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--format", "json", **options).stdout)

    def query(self, sql):
        return self.json("query", sql)


@pytest.fixture
def kenflow():
    return CommandLine()


@pytest.fixture
def sums_of_distinct_values(monkeypatch):
    """Lets a `#sum` merge equal weights. Queries can do that, so the engines are tested on it."""
    check = "kenflow.stages.engine.analysis.facts.require_distinct_tuples"
    monkeypatch.setattr(check, lambda *_: None)

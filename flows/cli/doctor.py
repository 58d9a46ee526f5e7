"""Finds out what works on this machine: the kernels, a GPU, the store and Prefect.

Each is really tried, since a library can be installed and still fail on first use.
"""

import contextlib
import importlib
import os
import tempfile
from collections.abc import Callable, Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...kernels.device import host
from ...kernels.device.cuda import COMPILE_OPTIONS, NoGpuError, cuda_source, open_cupy
from ...kernels.device.driver import Driver, find_driver
from ...schemas.errors import KenflowError
from ...stages.base.context import Reporter
from ...stages.store import locks
from ...stages.store.layout import Store
from ...stages.store.reader import runs_table
from ..terminal import count
from . import self_test

Status = Literal["ok", "absent", "failed"]
REINSTALL = "Install kenflow again, on this machine: `pip install --force-reinstall .`"


class Check(NamedTuple):
    """Holds the outcome of one trial, and what to do if it went wrong."""

    name: str
    status: Status
    """`absent` is what this machine lacks, and kenflow can do without."""
    detail: str
    cure: str | None = None


def examine(store: Path | None, with_prefect: bool, reporter: Reporter) -> Iterator[Check]:
    reporter.progress("trying the host's kernels")
    yield from _host_checks(reporter)
    reporter.progress("looking for a GPU")
    yield from _gpu_checks(reporter)
    yield _tried(
        "store", "A store needs a folder that can be written and locked.", lambda: _store(store)
    )
    if with_prefect:
        cure = "Start the configured server, or unset PREFECT_API_URL. `run --local` needs none."
        yield _tried("prefect", cure, lambda: _prefect(store, reporter))


def _tried(name: str, cure: str, trial: Callable[[], str], is_needed: bool = True) -> Check:
    try:
        return Check(name, "ok", trial())
    except NoGpuError as absence:
        return Check(name, "absent", str(absence), cure)
    except Exception as failure:  # whatever it is, to report it is this command's job
        text = str(failure).strip() or type(failure).__name__
        return Check(name, "failed" if is_needed else "absent", text, cure)


@contextlib.contextmanager
def _forcing(instruction_set: str) -> Iterator[None]:
    before = os.environ.get("KENFLOW_SIMD", "")
    os.environ["KENFLOW_SIMD"] = instruction_set
    try:
        yield
    finally:
        os.environ["KENFLOW_SIMD"] = before


def _host_checks(reporter: Reporter) -> Iterator[Check]:
    def instruction_sets() -> str:
        available = host.available_instruction_sets()
        for name in available:
            with _forcing(name):
                try:
                    ran = self_test.filter_models("cpu", reporter).instruction_set
                    self_test.join("cpu", reporter)
                    self_test.decide_rows("cpu", reporter)
                    self_test.run_tensor_kernels("cpu")
                except KenflowError as failure:
                    raise KenflowError(f"with {name}, {failure}") from None
            if ran != name:
                raise KenflowError(f"{name} was asked for, and {ran} ran")
        used = self_test.filter_models("cpu", reporter).instruction_set
        return f"{', '.join(available)} gave right answers; {used} is used"

    def threads() -> str:
        cores = host.available_threads()
        ran = self_test.filter_models("cpu", reporter, bits=26).threads
        if ran == 1 < cores:
            raise KenflowError(f"there are {cores} cores, and no second thread started")
        return f"{count(ran, 'thread')} shared a kernel; {count(cores, 'core')} can be used"

    cure = "Unset KENFLOW_SIMD." if os.environ.get("KENFLOW_SIMD") else REINSTALL
    yield (kernels := _tried("instruction_sets", cure, instruction_sets))
    if kernels.status == "ok":
        yield _tried("threads", "Raise `ulimit -u`, or the container's limit on pids.", threads)


def _gpu_checks(reporter: Reporter) -> Iterator[Check]:
    drivers: list[Driver] = []

    def driver() -> str:
        drivers.append(found := find_driver())
        return "CUDA {}.{}; {}".format(*found.cuda_version, ", ".join(found.gpus))

    def gpu() -> str:
        if not drivers and library.status != "ok":
            raise NoGpuError(seen.detail)
        open_cupy()
        row = self_test.filter_models("cuda", reporter)
        self_test.join("cuda", reporter)
        self_test.decide_rows("cuda", reporter)
        self_test.run_tensor_kernels("cuda")
        if row.path != "device":
            raise KenflowError("the kernels ran, but report that no GPU ran them")
        return f"the kernels gave right answers on {row.instruction_set}"

    cure = "If there is a GPU, install or reload its driver until `nvidia-smi` lists it."
    yield (seen := _tried("driver", cure, driver))
    extra = f"`{drivers[0].extra}`" if drivers else "`cuda12` or `cuda13`"
    cure = f"For a GPU, install kenflow with its {extra} extra, and no other build of CuPy."
    yield (library := _tried("cupy", cure, lambda: _cupy_build(drivers), bool(drivers)))
    if library.status == "ok":
        yield _tried("nvrtc", cure, _nvrtc, bool(drivers))
    else:
        yield Check("nvrtc", "absent", "it is reached through CuPy")
    check = _tried("gpu", "Until that is mended, use device `cpu`.", gpu, bool(drivers))
    yield check._replace(cure=None) if check.status == "absent" else check


def _cupy() -> Any:
    try:
        return importlib.import_module("cupy")
    except ModuleNotFoundError as error:
        raise NoGpuError("CuPy is not installed") if error.name == "cupy" else error from None


def _cupy_build(drivers: list[Driver]) -> str:
    cupy = _cupy()
    builds = sorted(set(metadata.packages_distributions().get("cupy", [])))
    if len(builds) > 1:
        raise KenflowError(f"{' and '.join(builds)} are installed over each other")
    major = cupy.cuda.driver.get_build_version() // 1000
    if drivers and major > drivers[0].cuda_version[0]:
        raise KenflowError(f"CuPy is built for CUDA {major}, which this driver is too old for")
    if drivers and major >= 13 and drivers[0].extra == "cuda12":
        raise KenflowError(f"CuPy is built for CUDA {major}, which a GPU here is too old for")
    return f"{cupy.__version__}, built for CUDA {major}"


def _nvrtc() -> str:
    nvrtc = _cupy().cuda.nvrtc
    program = nvrtc.createProgram(cuda_source("scan"), "scan.cu", (), ())
    try:
        nvrtc.compileProgram(program, [*COMPILE_OPTIONS, "-arch=sm_80"])
    finally:
        nvrtc.destroyProgram(program)
    return "{}.{} compiled a kernel".format(*nvrtc.getVersion())


def _store(root: Path | None) -> str:
    """Leaves nothing behind, and makes no store where there is none."""
    store = Store.at(root)
    runs = count(len(runs_table(Store.open(root))), "run") if store.exists() else None
    place = store.root.absolute()
    nearest = next(folder for folder in (place, *place.parents) if os.path.lexists(folder))
    with store.writing(nearest), tempfile.TemporaryDirectory(dir=nearest) as folder:
        trial = Store.open(Path(folder), create=True)
        with locks.alone(trial, "trial", locks.give_up):
            try:
                with locks.alone(trial, "trial", locks.give_up):
                    raise KenflowError(f"the file system of {store.root} does not honour locks")
            except locks.BusyError:
                pass
    state = f"holds {runs}" if runs else "does not exist yet"
    return f"{store.root} {state}; writing, renaming and locking work there"


def _prefect(root: Path | None, reporter: Reporter) -> str:
    from ..scheduling.prefect_environment import prepare_for_import

    reporter.progress("loading Prefect")
    prepare_for_import()
    from ..runner.crash_notes import served_server
    from ..scheduling.own_server import embedded_server
    from ..scheduling.prefect_connection import configured_server, require_answer, using

    store, version = Store.at(root), metadata.version("prefect")
    if server := configured_server(store):
        require_answer(server, "")
        return f"{version}; the configured server answers, at {server.name}"
    with contextlib.ExitStack() as running:
        server, whose = served_server(store), "the server of `kenflow serve`"
        if not server:
            trial = Store(Path(running.enter_context(tempfile.TemporaryDirectory())))
            reporter.progress("starting an embedded Prefect server")
            try:
                server = running.enter_context(embedded_server(trial))
            except KenflowError as failure:  # its log goes with the trial store, so quote it
                log = trial.root / "prefect/server.log"
                lines = log.read_text(errors="replace").splitlines() if log.exists() else []
                last = (lines or [failure])[-1]
                raise KenflowError(f"The embedded server failed: {last}") from None
            whose = "an embedded server starts, and"
        running.enter_context(using(server))
        require_answer(server, "")
    return f"{version}; {whose} answers"

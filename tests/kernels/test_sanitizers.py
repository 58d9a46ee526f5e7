"""The tests of the native code once more, under AddressSanitizer, UBSan and ThreadSanitizer."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kenflow.kernels.device.host import available_instruction_sets
from support import sanitizers
from support.compiling import extensions
from support.fuzzing import MUTANTS
from support.kernel_list import KERNELS
from support.outside import ROOT, require
from support.seeds import PROGRAMS

# Every file here is taken but those that run no kernel of ours, or only count a kernel's steps.
LEFT_OUT = (
    *("test_sanitizers", "test_cuda_sources", "test_cuda_harness", "test_real_cupy"),
    "test_lanes_and_bus",
)
KERNEL_TESTS = [
    p for p in sorted(Path(__file__).parent.rglob("test_*.py")) if p.stem not in LEFT_OUT
]
PLANNER_TESTS = [
    *sorted(ROOT.glob("tests/stages/**/test_native_*.py")),
    ROOT / "tests/test_fuzzing.py::test_rules",
]
# These two build libraries of their own, without instruments.
OTHER_WIDTHS = ("plain-512", "vector_widths")
VECTOR_FORMS = available_instruction_sets()[1:]
# Each is slow here, and is run with its other parameter: on three threads, or a larger capacity.
REPEATS = (
    "test_instruction_sets_and_threads[1-",
    "test_any_sequence_of_events_agrees_with_snapshots_and_float64[stand-in-4]",
)
# These tests share out even the least work. The others mostly leave it to one thread.
THREADED = "threads or any_sequence_of_events or a_large_batch or an_overflow_is_refused"
ONE_THREAD = ("follow_delta",)
ONE_HOST_THREAD = (*ONE_THREAD, "watch_workspace")

FAULTS = """
#include <thread>
extern "C" {
int overrun(const char* bytes) { return bytes[8]; }
int overflow(const char*) {
  volatile int most = 2147483647;
  return most + 1;
}
void race(char* bytes) {
  std::thread other([=] { for (int turn = 0; turn < 9999; ++turn) ++*bytes; });
  for (int turn = 0; turn < 9999; ++turn) ++*bytes;
  other.join();
}
}
"""
COMMIT_FAULT = """
import ctypes, sys
from support.compiling import shared_library
from support.sanitizers import FLAGS, SANITIZER, exact_memory, instrument
instrument()
library = ctypes.CDLL(shared_library([sys.argv[1]], ["-pthread", *FLAGS[SANITIZER]]))
memory = exact_memory(8, 64)
getattr(library, sys.argv[2])(ctypes.c_void_p(memory.ctypes.data))
"""


def python_under(sanitizer, *arguments):
    runtime = sanitizers.RUNTIMES[sanitizer]
    require(sys.platform == "linux" and sanitizers.path_of(runtime), f"Linux, and GCC's {runtime}")
    environment = sanitizers.environment_for(sanitizer) | {"PYTHONPATH": str(ROOT / "tests")}
    environment["KENFLOW_TEST_PROGRAMS"] = str(PROGRAMS // 4)
    environment["KENFLOW_TEST_MUTANTS"] = str(MUTANTS // 4)
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def passes_under(sanitizer, files, but, only="test"):
    """Returns what the process saw: see `pytest_terminal_summary` in tests/conftest.py."""
    options = [
        "-x",
        "--capture=sys",
        "-p",
        "no:cacheprovider",
        "--basetemp",
        Path("inner").absolute(),
    ]
    options += ["-m", "not gpu", "-k", f"({only}) and not ({' or '.join(but)})"]
    done = python_under(sanitizer, "-m", "pytest", *options, *files)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[:6000]
    return json.loads(done.stdout.partition("\nseen: ")[2].partition("\n")[0])


def host_kernels():
    """The entry points that report how they ran."""
    sources = "".join(path.read_text() for path in ROOT.glob("kernels/*/*.cpp"))
    return set(re.findall(r"^void (\w+)\([^)]*Execution\* ran\)", sources, re.MULTILINE))


@pytest.mark.parametrize(
    ("sanitizer", "fault", "report"),
    [
        ("address", "overrun", "heap-buffer-overflow"),
        ("address", "overflow", "signed integer overflow"),
        ("thread", "race", "data race"),
    ],
)
def test_a_fault_ends_the_process(sanitizer, fault, report):
    done = python_under(sanitizer, "-c", COMMIT_FAULT, FAULTS, fault)
    assert done.returncode != 0
    assert report in done.stderr


def test_memory_and_undefined_behaviour_with_every_cuda_kernel_at_several_grid_sizes():
    """The vector forms come from one source, so the widest stands for them all."""
    but = [*OTHER_WIDTHS, *VECTOR_FORMS[:-1], *REPEATS]
    seen = passes_under("address", KERNEL_TESTS + PLANNER_TESTS, but)
    assert seen["libraries"] == sorted(extensions())
    assert seen["threads"].keys() == host_kernels()
    grids = seen["grids"]
    least = {kernel.name: 1 if kernel.name in ONE_THREAD else 2 for kernel in KERNELS}
    assert [name for name in least if len(grids.get(name, [])) < least[name]] == []


def test_threads():
    but = [*OTHER_WIDTHS, *VECTOR_FORMS, *REPEATS, "stand-in", "stand_in"]
    threads = passes_under("thread", KERNEL_TESTS, but, THREADED)["threads"]
    shared = {name for name, counts in threads.items() if max(counts) > 1}
    assert shared == host_kernels() - {*ONE_HOST_THREAD}

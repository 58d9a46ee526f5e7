"""The tests of the native code once more, under AddressSanitizer, UBSan and ThreadSanitizer."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from support import sanitizers
from support.kernel_list import KERNELS
from support.outside import ROOT, require

# Every file here is taken but those that run no kernel of ours.
NO_KERNELS = ("test_sanitizers", "test_cuda_sources", "test_cuda_harness", "test_real_cupy")
KERNEL_TESTS = [
    p for p in sorted(Path(__file__).parent.rglob("test_*.py")) if p.stem not in NO_KERNELS
]
PLANNER_TESTS = [
    *sorted(ROOT.glob("tests/stages/**/test_native_*.py")),
    ROOT / "tests/test_fuzzing.py::test_rules",
]
# These two build libraries of their own, without instruments.
OTHER_WIDTHS = "plain-512 or vector_widths"
ONE_THREAD = ("follow_delta",)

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
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)


def passes_under(sanitizer, files, but):
    options = [
        "-x",
        "--capture=sys",
        "-p",
        "no:cacheprovider",
        "--basetemp",
        Path("inner").absolute(),
    ]
    options += ["-m", "not gpu"]
    done = python_under(sanitizer, "-m", "pytest", *options, "-k", f"not ({but})", *files)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[:6000]
    return done.stdout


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
    output = passes_under("address", KERNEL_TESTS + PLANNER_TESTS, OTHER_WIDTHS)
    grids = json.loads(output.partition("\ngrids: ")[2].partition("\n")[0])
    least = {kernel.name: 1 if kernel.name in ONE_THREAD else 2 for kernel in KERNELS}
    assert [name for name in least if len(grids.get(name, [])) < least[name]] == []


def test_threads():
    passes_under("thread", KERNEL_TESTS, f"{OTHER_WIDTHS} or avx or neon or stand-in or stand_in")

"""The stand-in offers all of CuPy that kenflow calls, so the real one must take the same calls.

A real CuPy loads without a GPU. `make test` keeps one off the path, for these tests alone.
"""

import inspect
import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from support.outside import require
from support.stand_in_arrays import FUNCTIONS, UFUNCS
from support.stand_in_cupy import CUDARuntimeError, StandInCupy

REAL_CUPY = Path(sys.prefix, "real-cupy")

# A function that Cython compiled has its signature only in its docstring, with C types in it.
BIND = r"""
import inspect, json, operator, re, sys
import cupy

def signature(function):
    try:
        return inspect.signature(function)
    except ValueError:
        listed = re.match(r"[\w.]+\((.*)\)( ->.*)?$", function.__doc__.splitlines()[0])[1]
        return inspect.signature(eval("lambda " + re.sub(r"\w+ (?=\w)", "", listed) + ": 0"))

for path, call in json.load(sys.stdin).items():
    try:
        member = operator.attrgetter(path)(cupy)
        if call:
            real = signature(member)
            positions = call[0] + ("self" in real.parameters)
            real.bind(*range(positions), **dict.fromkeys(call[1]))
    except (AttributeError, TypeError) as error:
        print(path, error)
"""


@pytest.fixture
def with_real_cupy(monkeypatch):
    if not find_spec("cupy"):
        require((REAL_CUPY / "cupy").exists(), "a real CuPy, which `make test` installs on Linux")
        monkeypatch.setenv("PYTHONPATH", str(REAL_CUPY))


def mismatches(calls):
    command = [sys.executable, "-c", BIND]
    done = subprocess.run(command, input=json.dumps(calls), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return [line.split()[0] for line in done.stdout.splitlines()]


def shape_of_call(function):
    """How many positions, and which keywords. The stand-in leaves its callers no choice of form."""
    kinds = {name: one.kind for name, one in inspect.signature(function).parameters.items()}
    assert inspect.Parameter.POSITIONAL_OR_KEYWORD not in kinds.values(), function
    keywords = [name for name, kind in kinds.items() if kind is inspect.Parameter.KEYWORD_ONLY]
    return len(kinds) - len(keywords), keywords


def offered_calls():
    cupy = StandInCupy()
    array, stream = cupy.empty(8, np.uint8), cupy.cuda.Stream(non_blocking=True)
    module = cupy.RawModule(code='extern "C" __global__ void idle(int*) {}', options=())
    stream.begin_capture()
    offered = {
        "": cupy,
        "cuda.": cupy.cuda,
        "cuda.runtime.": cupy.cuda.runtime,
        "cuda.Event.": cupy.cuda.Event(),
        "cuda.Stream.": stream,
        "cuda.Graph.": stream.end_capture(),
        "cuda.MemoryPointer.": array.data,
        "ndarray.": array,
        "RawModule.": module,
        "RawKernel.": module.get_function("idle"),
    }
    calls = {"RawKernel.__call__": shape_of_call(module.get_function("idle"))}
    calls |= {name: shape_of_call(form) for name, form in FUNCTIONS.items()} | dict.fromkeys(UFUNCS)
    for prefix, owner in offered.items():
        for name, member in inspect.getmembers(owner):
            if not name.startswith("_") and prefix + name not in StandInCupy.FOR_THE_TESTS:
                is_called = callable(member) and member not in (cupy.ndarray, CUDARuntimeError)
                calls[prefix + name] = shape_of_call(member) if is_called else None
    return calls


def test_the_real_library_takes_every_call_and_not_any_call(with_real_cupy):
    calls = offered_calls()
    assert calls["ndarray.get"] == (0, ["out"])
    wrong = {"ndarray.fill": (2, []), "cuda.Device": (0, ["gpu"]), "ndarray.memset": None}
    assert mismatches(calls | wrong) == list(wrong)


@pytest.mark.slow
def test_the_doctor_compiles_through_it_and_it_finds_no_gpu(with_real_cupy, kenflow):
    report = kenflow.json("doctor", "--local", CUDA_VISIBLE_DEVICES="")
    found = {check["name"]: check["status"] for check in report["checks"]}
    assert [found[name] for name in ("cupy", "nvrtc", "gpu")] == ["ok", "ok", "absent"]

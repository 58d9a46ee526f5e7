"""The benchmarks' own machinery, as far as it can be tried with no GPU and no clock."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from support.outside import ROOT


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    return importlib.import_module


def test_the_gpu_benchmark_reaches_every_kernel_and_reports_none_from_a_stand_in(
    module, stand_in_cupy, capsys
):
    with pytest.raises(SystemExit, match="Every kernel ran, but not on a GPU"):
        module("gpu").main(["--small", "--repeats", "1"])
    assert capsys.readouterr().out == ""


def test_the_gpu_benchmark_without_a_gpu(module, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(SystemExit, match="needs a working GPU: CuPy is not installed"):
        module("gpu").main([])


@pytest.mark.parametrize("python", [[], [f"GPU_PYTHON={sys.executable}"]])
@pytest.mark.parametrize("target", ["test-gpu", "bench-gpu"])
@pytest.mark.slow
def test_make_says_that_there_is_no_gpu(target, python):
    command = ["make", "-C", ROOT, target, f"PYTHON={sys.executable}", *python]
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "MAKEFLAGS": ""}
    done = subprocess.run(command, capture_output=True, text=True, env=hidden)
    assert done.returncode != 0
    assert "This needs a" in done.stdout + done.stderr
    assert "Traceback" not in done.stderr


def test_peak_memory_is_the_commands_own(module):
    ballast = np.ones(2**28, np.uint8)
    small, large = (
        module("measuring").run_once([sys.executable, "-c", f"b'x' * {size}"]).mebibytes
        for size in (1, 2**27)
    )
    assert small < 64 < 128 < large < ballast.nbytes / 2**20

"""Every form in which a test can run the tensor kernels."""

import ctypes
import functools
import os
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest

from kenflow.kernels import host

from .outside import ROOT

WIDE = "plain-512"
"""The code of AVX-512's width, in whatever instructions this machine has."""
FORMS = [
    *host.available_instruction_sets(),
    *([] if "avx512" in host.available_instruction_sets() else [WIDE]),
    "stand-in",
    pytest.param("gpu", marks=pytest.mark.gpu),
]


@functools.cache
def _wide_library():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    flags = project["tool"]["setuptools"]["ext-modules"][0]["extra-compile-args"]
    flags += ["-O1", "-shared", "-fPIC", "-DKENFLOW_PLAIN_BYTES=64"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "wide.so"
        compiler = os.environ.get("CXX", "c++")
        subprocess.run([compiler, *flags, ROOT / "kernels" / "tensors.cpp", "-o", path], check=True)
        library = ctypes.CDLL(str(path))
    library.supports_instruction_set = host._library().supports_instruction_set
    return library


def policy_for(form, request):
    """Puts a form in place, and returns the device policy that reaches it."""
    if form == "stand-in":
        request.getfixturevalue("stand_in_cupy")
    if form in ("stand-in", "gpu"):
        return "cuda"
    monkeypatch = request.getfixturevalue("monkeypatch")
    if form == WIDE:
        library = _wide_library()
        monkeypatch.setattr(host, "_library", lambda: library)
    monkeypatch.setenv("KENFLOW_SIMD", "plain" if form == WIDE else form)
    return "cpu"


class Foreign:
    """An array of some other library: it offers DLPack, and nothing else."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

"""Every form in which a test can run the tensor kernels."""

import ctypes
import functools

import pytest

from kenflow.kernels.device import host

from .compiling import extensions, including, shared_library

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
    flags = extensions()["kenflow.kernels.device._host"]["extra-compile-args"]
    flags += ["-O1", "-DKENFLOW_PLAIN_BYTES=64"]
    library = ctypes.CDLL(shared_library(including("kernels/tensors/tensors.cpp"), flags))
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


class _DlTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


class ForeignBf16:
    """Exports BF16 under DLPack's own type code, as PyTorch does and NumPy cannot."""

    def __init__(self, array):
        self._bits = array.view("uint16")
        self.__dlpack_device__ = self._bits.__dlpack_device__

    def __dlpack__(self, stream=None):
        capsule = self._bits.__dlpack__(stream=stream)
        pointer = ctypes.PYFUNCTYPE(ctypes.POINTER(_DlTensor), ctypes.py_object, ctypes.c_char_p)
        pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")[0].type_code = 4
        return capsule

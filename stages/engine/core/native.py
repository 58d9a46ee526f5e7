"""Calls the engine's C++ steps, in native/exports.cpp, through ctypes, which releases the GIL."""

import ctypes
import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ....kernels.device.libraries import load_library
from ....schemas.errors import KenflowError


@functools.cache
def _library() -> ctypes.CDLL:
    library = load_library(__package__, "_planner")
    library.reply_error.restype = ctypes.c_char_p
    library.reply_length.restype = library.reply_bytes.restype = ctypes.c_int64
    library.reply_take.restype = library.reply_free.restype = None
    return library


def address(function: str) -> int:
    return ctypes.cast(getattr(_library(), function), ctypes.c_void_p).value or 0


def _argument(value: NDArray[Any] | bytes | int) -> Any:
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        return ctypes.c_void_p(value.ctypes.data)
    return value if isinstance(value, bytes) else ctypes.c_int64(value)


def call(step: str, *arguments: NDArray[Any] | bytes | int) -> list[NDArray[np.uint8]]:
    """Runs a step, and returns its arrays as bytes, for the caller to view."""
    library = _library()
    function = getattr(library, f"step_{step}")
    function.restype = ctypes.c_void_p
    reply = ctypes.c_void_p(function(*map(_argument, arguments)))
    if not reply:
        raise MemoryError
    try:
        if error := library.reply_error(reply):
            raise KenflowError(error.decode())
        arrays = []
        for index in map(ctypes.c_int64, range(library.reply_length(reply))):
            arrays.append(np.empty(library.reply_bytes(reply, index), np.uint8))
            library.reply_take(reply, index, _argument(arrays[-1]))
        return arrays
    finally:
        library.reply_free(reply)

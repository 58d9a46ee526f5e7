"""Runs kernels on the processor, from the C++ library that was compiled at install time."""

import ctypes
import functools
import os
import sys
import time
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .device import Array, Buffer, Device, DeviceError, Kernel, on_gpu
from .ledger import Launch
from .libraries import load_library

INSTRUCTION_SETS = ("plain", "neon", "avx2", "avx512")
ALIGNMENT = 64
# About 0.2 ms of work, several times what it costs to start a thread.
WORD_OPERATIONS_PER_THREAD = 2**20


@functools.cache
def _library() -> ctypes.CDLL:
    return load_library(__package__, "_host")


def available_instruction_sets() -> list[str]:
    """Those that this processor has, the widest last."""
    supports = _library().supports_instruction_set
    return [name for code, name in enumerate(INSTRUCTION_SETS) if supports(ctypes.c_uint64(code))]


def ask_library(name: str, fields: NDArray[np.uint64]) -> int:
    """Calls a function that is no kernel: it takes a struct, and only works out a size from it."""
    function = getattr(_library(), name)
    function.restype = ctypes.c_uint64
    return function(ctypes.c_void_p(fields.ctypes.data))


def available_threads() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class HostDevice(Device):
    """Main memory and some threads. By default it takes every core and the widest SIMD form."""

    def __init__(self, threads: int | None = None, instruction_set: str | None = None) -> None:
        super().__init__()
        available = available_instruction_sets()
        chosen = instruction_set or available[-1]
        if chosen not in available:
            raise DeviceError(
                f"This processor has no instruction set `{chosen}`. It has: {', '.join(available)}."
            )
        self._instruction_set = ctypes.c_uint64(INSTRUCTION_SETS.index(chosen))
        self.threads = threads or available_threads()

    def holds(self, array: Array) -> bool:
        return not on_gpu(array)

    def prepare(self, kernels: Sequence[Kernel]) -> None:
        for kernel in kernels:
            getattr(_library(), kernel.name).restype = None

    def workers(self, items: int, word_operations: float, scratch_bytes_each: int = 0) -> int:
        return max(1, min(self.threads, items, int(word_operations / WORD_OPERATIONS_PER_THREAD)))

    def _allocate(self, size: int) -> tuple[int, Any]:
        if size > sys.maxsize - ALIGNMENT:  # NumPy would raise a ValueError
            raise MemoryError(f"{size:,} bytes cannot be addressed")
        padded = np.empty(size + ALIGNMENT, np.uint8)
        memory = padded[-padded.ctypes.data % ALIGNMENT :][:size]
        return memory.ctypes.data, memory

    def _zero(self, buffer: Buffer, size: int) -> Literal["device", "cpu"]:
        ctypes.memset(buffer.address, 0, size)
        return "cpu"

    def _copy_in(self, buffer: Buffer, values: NDArray[np.uint8]) -> None:
        buffer.memory[: values.size] = values

    def _copy_out(self, buffer: Buffer, into: NDArray[np.uint8]) -> None:
        into[:] = buffer.memory[: into.size]

    def _copy_within(self, source: Buffer, target: Buffer) -> None:
        ctypes.memmove(target.address, source.address, source.size)

    def _launch(self, kernel: Kernel, arguments: NDArray[Any], workers: int) -> Launch:
        function = getattr(_library(), kernel.name)
        ran = (ctypes.c_uint64 * 2)()
        address = ctypes.c_void_p(arguments.ctypes.data)
        start = time.monotonic_ns()
        function(address, self._instruction_set, ran)
        elapsed = time.monotonic_ns() - start
        return Launch("cpu", INSTRUCTION_SETS[ran[0]], ran[1], elapsed, "monotonic")

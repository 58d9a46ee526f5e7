"""A stand-in for the part of CuPy that kenflow uses, which runs CUDA sources on the host.

It lives in the tests and is never installed. Tests put it into `sys.modules` themselves.
"""

import ctypes
import functools
import os
import re
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np

PRELUDE = Path(__file__).with_name("cuda_on_host.h")
GUARD_BYTES = 256
POISON = 0xA5


class DeviceArray:
    """Starts as garbage, as device memory does, and cannot be read without a copy."""

    def __init__(self, memory):
        self._memory = memory
        self.data = SimpleNamespace(ptr=memory.ctypes.data, memset_async=self._fill)

    def _fill(self, value, size):
        assert size <= self._memory.size
        self._memory[:size] = value

    def __getitem__(self, index):
        return DeviceArray(self._memory[index])

    def set(self, values):
        assert (values.shape, values.dtype) == (self._memory.shape, self._memory.dtype)
        self._memory[:] = values

    def get(self):
        return self._memory.copy()


@functools.cache
def _compile(code, options):
    launchers = "".join(
        f'extern "C" bool launch_{name}(unsigned b, unsigned t, const void* a, unsigned n) '
        f"{{ return run_grid({name}, b, t, a, n); }}\n"
        for name in re.findall(r'extern "C" __global__ void (\w+)', code)
    )
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder) / "module.so"
        compiler = [os.environ.get("CXX", "c++"), *options, "-O1", "-shared", "-fPIC"]
        subprocess.run(
            [*compiler, "-include", PRELUDE, "-x", "c++", "-", "-o", library],
            input=code + launchers,
            text=True,
            check=True,
        )
        return ctypes.CDLL(str(library))


class Event:
    def record(self):
        self.seconds = time.perf_counter()

    def synchronize(self):
        assert self.seconds


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class StandInCupy:
    def __init__(self):
        self.launches = []
        self._guards = []
        self.cuda = SimpleNamespace(
            Event=Event,
            get_elapsed_time=lambda start, end: (end.seconds - start.seconds) * 1000,
            runtime=SimpleNamespace(
                getDeviceCount=lambda: 1,
                driverGetVersion=lambda: 13000,
                CUDARuntimeError=CUDARuntimeError,
            ),
        )

    def empty(self, size, dtype):
        assert dtype is np.uint8
        memory = np.full(size + 2 * GUARD_BYTES, POISON, np.uint8)
        self._guards = [*self._guards[-18:], memory[:GUARD_BYTES], memory[-GUARD_BYTES:]]
        return DeviceArray(memory[GUARD_BYTES:-GUARD_BYTES])

    def RawModule(self, *, code, options):
        library = _compile(code, options)
        return SimpleNamespace(
            get_function=lambda name: functools.partial(self._launch, library, name)
        )

    def _launch(self, library, name, grid, block, arguments):
        (argument,) = arguments
        if isinstance(argument, DeviceArray):
            argument = np.array([argument.data.ptr], np.uint64)
        assert argument.size == 1, "CuPy passes a NumPy array only if it has one element"
        launch = getattr(library, f"launch_{name}")
        launch.restype = ctypes.c_bool
        assert launch(*grid, *block, argument.tobytes(), argument.nbytes), "wrong argument size"
        assert all((guard == POISON).all() for guard in self._guards), "wrote outside a buffer"
        self.launches.append(name)

"""A stand-in for the part of CuPy that kenflow uses, which runs CUDA sources on the host.

It is stricter than a GPU: a kernel may be handed only live device memory, and during a capture
anything but a launch is an error. A copy on a stream of its own happens as late as it may: when
something waits for it. It lives in the tests and is never installed. Tests put it into
`sys.modules` themselves.
"""

import collections
import ctypes
import functools
import re
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from . import sanitizers
from .compiling import compiler_says, shared_library
from .kernel_list import KERNELS

SANITIZED = sanitizers.SANITIZER == "address"
PRELUDE = Path(__file__).with_name("cuda_on_host.h")
GUARD_BYTES = 256
MEMORY_BYTES = 2**32
POISON = 0xA5
FAULTS = (
    None,
    "wrong argument size",
    "wrong block size",
    "only part of a warp reached a shuffle",
    "only part of a block reached a barrier",
)
HOST_OPTIONS = {"--std=c++17": "-std=c++17", "--fmad=false": "-ffp-contract=off"}
# A GPU faults on a misaligned access, where the host would let it pass.
ALIGNMENT_TRAPS = ("-fsanitize=alignment", "-fsanitize-undefined-trap-on-error")
GRIDS = collections.defaultdict(set)
"""The numbers of blocks in which each kernel has run, in this process."""
_ONE_LAUNCH_AT_A_TIME = threading.Lock()


class DeviceArray:
    """Starts as garbage, as device memory does, and cannot be read without a copy."""

    def __init__(self, cupy, memory):
        self._cupy, self._memory = cupy, memory
        self.data = SimpleNamespace(
            ptr=memory.ctypes.data,
            memset_async=functools.partial(_fill, cupy, memory),
            copy_from_device_async=functools.partial(_copy, cupy, memory),
            copy_from_host_async=functools.partial(_upload, cupy, memory),
        )
        self.flags = SimpleNamespace(c_contiguous=memory.flags.c_contiguous)
        for name in ("shape", "strides", "dtype", "size", "ndim", "nbytes"):
            setattr(self, name, getattr(memory, name))

    def __len__(self):
        return len(self._memory)

    def __getitem__(self, index):
        return DeviceArray(self._cupy, self._memory[index])

    def reshape(self, shape, /):
        assert self.flags.c_contiguous, "CuPy would make a copy"
        return DeviceArray(self._cupy, self._memory.reshape(shape))

    def view(self, dtype, /):
        return DeviceArray(self._cupy, self._memory.view(dtype))

    def copy(self, *, order):
        assert order == "C"
        return self._cupy.asarray(self._memory)

    def set(self, values, /):
        self._cupy.forbid_in_capture("a copy from the host")
        self._cupy.calls.append("blocking upload")
        assert isinstance(values, np.ndarray)
        assert self.flags.c_contiguous
        assert (values.shape, values.dtype) == (self.shape, self.dtype)
        self._memory[...] = values

    def get(self, *, out=None):
        self._cupy.forbid_in_capture("a copy to the host")
        self._cupy.calls.append("download")
        if out is None:
            return self._memory.copy()
        assert (out.shape, out.dtype) == (self.shape, self.dtype)
        out[...] = self._memory
        return out

    def tolist(self):
        return self.get().tolist()

    def __array__(self, *_arguments, **_options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def __dlpack__(self, **options):
        return self._memory.__dlpack__(**options)

    def __dlpack_device__(self):
        return 2, 0


def _copy(cupy, memory, source, size, /):
    cupy.forbid_in_capture("a copy")
    assert size <= memory.nbytes
    ctypes.memmove(memory.ctypes.data, source.ptr, size)


def _upload(cupy, memory, address, size, stream, /):
    cupy.forbid_in_capture("an upload")
    assert size <= memory.nbytes
    assert cupy.is_pinned(address, size), "an upload from pageable memory overlaps nothing"
    assert stream._non_blocking, "an upload on a blocking stream overlaps nothing"
    cupy.calls.append("upload")
    stream._queued.append(lambda: ctypes.memmove(memory.ctypes.data, address, size))


def _fill(cupy, memory, value, size, /):
    cupy.forbid_in_capture("zeroing")
    cupy.calls.append("zero")
    assert size <= memory.nbytes
    ctypes.memset(memory.ctypes.data, value, size)


def _kernel_names(code):
    """Also those that a macro defines."""
    flags = ["-E", "-P", "-D__CUDACC__", "-D__launch_bounds__(...)=", "-xc++", "-"]
    return re.findall(r"\b__global__\s+void\s+(\w+)", compiler_says(*flags, text=code))


def _launcher(name):
    """Also says which words of the argument are pointers. With no launcher of ours, it is one."""
    fields = next((kernel.parameters for kernel in KERNELS if kernel.name == name), ())
    struct = f"decltype(harness::parameter_of({name}))"
    marks = [f"harness::kIsPointer<decltype({struct}::{field})>" for field in fields] or ["true"]
    return (
        f'extern "C" int launch_{name}(unsigned b, unsigned t, const void* a, unsigned n) '
        f"{{ return harness::run_grid({name}, b, t, a, n); }}\n"
        f'extern "C" {{ bool pointers_{name}[] = {{{", ".join(marks)}}}; }}\n'
    )


@functools.cache
def _compile(code, options):
    launchers = "".join(map(_launcher, _kernel_names(code)))
    checks = sanitizers.FLAGS["address"] if SANITIZED else ALIGNMENT_TRAPS
    # A generated policy is long and runs briefly, so optimising it costs more than it saves.
    level = "-O0" if "evaluate_policy" in code else "-O1"
    flags = [*map(HOST_OPTIONS.get, options), *checks, level, "-include", PRELUDE]
    return ctypes.CDLL(shared_library([code + launchers], flags))


class Event:
    def __init__(self, cupy):
        self._cupy, self._is_reached = cupy, False

    def record(self):
        self._cupy.forbid_in_capture("a timing event")
        self._seconds = time.perf_counter()
        self._stream = self._cupy.stream or self._cupy.default_stream
        self._after = len(self._stream._queued)

    def synchronize(self):
        self._cupy.forbid_in_capture("waiting")
        is_upload = self._stream is not self._cupy.default_stream
        self._cupy.calls.append("host waits for upload" if is_upload else "host waits for kernel")
        self._reach()
        self._is_reached = True

    def _reach(self):
        queued = self._stream._queued
        for at in range(self._after):
            copy, queued[at] = queued[at], None
            if copy:
                copy()


def _elapsed(start, end, /):
    assert end._is_reached, "CUDA cannot time an event that may still be ahead"
    return (end._seconds - start._seconds) * 1000


class Stream:
    def __init__(self, cupy, *, non_blocking=False):
        self._cupy, self._non_blocking = cupy, non_blocking
        self._queued = []

    def __enter__(self):
        self._previous, self._cupy.stream = self._cupy.stream, self
        return self

    def __exit__(self, *_failure):
        self._cupy.stream = self._previous

    def wait_event(self, event, /):
        is_default = self is self._cupy.default_stream
        self._cupy.calls.append("kernels wait for upload" if is_default else "upload waits")
        event._reach()

    def begin_capture(self):
        self._cupy.forbid_in_capture("another capture")
        assert self._non_blocking, "any use of the default stream would spoil this capture"
        self._cupy.capture = (self, [])

    def end_capture(self):
        (stream, launches), self._cupy.capture = self._cupy.capture, None
        assert stream is self
        return SimpleNamespace(launch=functools.partial(self._cupy.replay, launches))


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(f"CUDA error {status}")
        self.status = status


class StandInCupy:
    """What is public here is checked against the real library, in test_real_cupy.py."""

    FOR_THE_TESTS = (
        "FOR_THE_TESTS",
        "launches",
        "calls",
        "default_stream",
        "is_pinned",
        "stream",
        "capture",
        "forbid_in_capture",
        "replay",
    )
    __version__ = "stand-in"
    ndarray = DeviceArray

    def __init__(self):
        self.launches = []
        self.calls = []
        """In order, each launch by its kernel's name, and each copy and wait."""
        self.stream = self.capture = None
        self.default_stream = Stream(self)
        self._pinned = weakref.WeakValueDictionary()
        self._allocations = weakref.WeakValueDictionary()
        self.cuda = SimpleNamespace(
            Event=functools.partial(Event, self),
            Stream=functools.partial(Stream, self),
            get_elapsed_time=_elapsed,
            get_current_stream=lambda: self.stream or self.default_stream,
            alloc_pinned_memory=self._pin,
            runtime=SimpleNamespace(
                getDevice=lambda: 0,
                getDeviceCount=lambda: 1,
                driverGetVersion=lambda: 13000,
                CUDARuntimeError=CUDARuntimeError,
            ),
        )

    def forbid_in_capture(self, what):
        assert self.capture is None, f"{what} during a capture"

    def _pin(self, size, /):
        memory = np.full(size, POISON, np.uint8)
        self._pinned[memory.ctypes.data] = memory
        return memory.data

    def is_pinned(self, address, size):
        return any(0 <= address - at <= held.size - size for at, held in self._pinned.items())

    def empty(self, size, dtype, /):
        self.forbid_in_capture("an allocation")
        assert dtype is np.uint8
        if size > MEMORY_BYTES:
            raise MemoryError(f"Out of memory allocating {size:,} bytes")
        if SANITIZED:
            memory, start = sanitizers.exact_memory(size, GUARD_BYTES), 0
        else:
            memory = np.empty(size + 3 * GUARD_BYTES, np.uint8)
            start = GUARD_BYTES + -memory.ctypes.data % GUARD_BYTES
        memory.fill(POISON)
        self._allocations[memory.ctypes.data + start, start, size] = memory
        return DeviceArray(self, memory[start : start + size])

    def asarray(self, values, /):
        array = self.empty(values.nbytes, np.uint8).view(values.dtype).reshape(values.shape)
        array.set(values)
        return array

    def from_dlpack(self, tensor, /):
        exported = SimpleNamespace(__dlpack__=tensor.__dlpack__)
        return DeviceArray(self, np.from_dlpack(exported))

    def RawModule(self, *, code, options):
        self.forbid_in_capture("loading a module")
        library = _compile(code, options)
        return SimpleNamespace(
            get_function=lambda name, /: functools.partial(self._launch, library, name)
        )

    def replay(self, launches):
        self.forbid_in_capture("a replay")
        for launch in launches:
            self._run(*launch)

    def _launch(self, library, name, grid, block, arguments, /):
        (argument,) = arguments
        if isinstance(argument, DeviceArray):
            argument = np.array([argument.data.ptr], np.uint64)
        assert 0 < grid[0] < 2**31, "a GPU refuses this grid"
        assert argument.nbytes <= 4096, "a GPU refuses so large an argument"
        assert argument.size == 1, "CuPy passes a NumPy array only if it has one element"
        # A graph keeps the bytes that the argument had when it was captured.
        launch = (library, name, *grid, *block, argument.tobytes())
        if self.capture is None:
            self._run(*launch)
        else:
            assert self.stream is self.capture[0], "a launch on another stream during a capture"
            self.capture[1].append(launch)

    def _run(self, library, name, blocks, threads, argument):
        allocations = dict(self._allocations.items())
        words = np.frombuffer(argument, np.uint64).tolist()
        pointers = (ctypes.c_bool * len(words)).in_dll(library, f"pointers_{name}")
        for word, is_pointer in zip(words, pointers, strict=True):
            if word and is_pointer:
                live = any(0 <= word - address <= size for address, _, size in allocations)
                assert live, f"{name} was handed host memory, or freed memory"
        with _ONE_LAUNCH_AT_A_TIME:
            fault = getattr(library, f"launch_{name}")(blocks, threads, argument, len(argument))
        assert not fault, FAULTS[fault]
        for (_, start, size), memory in allocations.items():
            guards = memory[:start].tobytes() + memory[start + size :].tobytes()
            assert guards.count(POISON) == len(guards), f"{name} wrote outside a buffer"
        self.launches.append(name)
        self.calls.append(name)
        GRIDS[name].add(blocks)

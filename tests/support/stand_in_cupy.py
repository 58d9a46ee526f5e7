"""A stand-in for the part of CuPy that kenflow uses, which runs CUDA sources on the host.

It is stricter than a GPU: a kernel may be handed only live device memory, and during a capture
anything but a launch is an error. A copy on a stream of its own happens as late as it may: when
something waits for it. It lives in the tests and is never installed. Tests put it into
`sys.modules` themselves.
"""

import bisect
import collections
import ctypes
import functools
import itertools
import os
import random
import re
import threading
import time
import weakref
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from . import sanitizers
from .compiling import compiler_says, shared_library
from .kernel_list import KERNELS
from .stand_in_arrays import DeviceArray

SANITIZED = sanitizers.SANITIZER == "address"
PRELUDE = Path(__file__).with_name("cuda_on_host.h")
GUARD_BYTES = 256
MEMORY_BYTES = 2**32
SHARED_BYTES = 227 * 1024
"""The most that a block can ask for on an H100."""
POISON = 0xA5
SEED = int(os.environ.get("KENFLOW_TEST_SHUFFLE", "0"))
"""Decides the orders in which blocks and threads run."""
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


class Work(NamedTuple):
    """The steps that a kernel's launches took, as cuda_lanes.h counts them."""

    lane_steps: int = 0
    warp_steps: int = 0
    longest_warp: int = 0
    """The most steps of one warp in a launch, added up over the launches."""

    @property
    def lane_share(self):
        return self.lane_steps / (32 * self.warp_steps)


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
        f'extern "C" int launch_{name}(unsigned b, unsigned t, const void* a, unsigned n, '
        f"unsigned s, void* w) {{ return harness::run_grid({name}, b, t, a, n, s, "
        "static_cast<harness::Work*>(w)); }\n"
        f'extern "C" {{ bool pointers_{name}[] = {{{", ".join(marks)}}}; }}\n'
    )


@functools.cache
def _compile(code, options, measuring):
    launchers = "".join(map(_launcher, _kernel_names(code)))
    checks = sanitizers.FLAGS["address"] if SANITIZED else ALIGNMENT_TRAPS
    # A generated policy is long and runs briefly, so optimising it costs more than it saves.
    level = "-O0" if "evaluate_policy" in code else "-O1"
    flags = [*map(HOST_OPTIONS.get, options), *checks, level, "-include", PRELUDE]
    flags += ["-fsanitize-coverage=trace-pc"] * measuring
    array = r"extern __shared__ (\w+) (\w+)\[\];"
    code = re.sub(array, r"\1* \2 = static_cast<\1*>(dynamic_shared_memory);", code)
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


class RawKernel:
    def __init__(self, launch):
        self._launch, self.max_dynamic_shared_size_bytes = launch, 48 * 1024

    def __call__(self, grid, block, arguments, /, *, shared_mem=0):
        allowed = self.max_dynamic_shared_size_bytes
        assert shared_mem <= allowed <= SHARED_BYTES, "a GPU refuses so much shared memory"
        self._launch(grid, block, arguments, shared_mem)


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
        "measuring",
        "work",
        "bytes_up",
        "bytes_down",
        "computed",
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
        self.measuring = False
        """Whether the modules that are loaded from now on count their steps, in `work`."""
        self.work = collections.defaultdict(Work)
        self.bytes_up = self.bytes_down = 0
        """All that has crossed the bus, but for the kernels' arguments."""
        self._seeds = random.Random(SEED)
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
                cudaDevAttrMaxSharedMemoryPerBlockOptin=97,
                deviceGetAttribute=lambda attribute, _device, /: {97: SHARED_BYTES}[attribute],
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

    def computed(self, values):
        """What one of CuPy's own kernels put out, in new device memory."""
        memory = self.empty(values.nbytes, np.uint8)._memory.view(values.dtype)
        memory[:] = values.ravel()
        return DeviceArray(self, memory.reshape(values.shape))

    def from_dlpack(self, tensor, /):
        exported = SimpleNamespace(__dlpack__=tensor.__dlpack__)
        return DeviceArray(self, np.from_dlpack(exported))

    def RawModule(self, *, code, options):
        self.forbid_in_capture("loading a module")
        library = _compile(code, options, self.measuring and not SANITIZED)
        return SimpleNamespace(
            get_function=lambda name, /: RawKernel(functools.partial(self._launch, library, name))
        )

    def replay(self, launches):
        self.forbid_in_capture("a replay")
        for launch in launches:
            self._run(*launch)

    def _launch(self, library, name, grid, block, arguments, shared_bytes):
        (argument,) = arguments
        if isinstance(argument, DeviceArray):
            argument = np.array([argument.data.ptr], np.uint64)
        assert 0 < grid[0] < 2**31, "a GPU refuses this grid"
        assert argument.nbytes <= 4096, "a GPU refuses so large an argument"
        assert argument.size == 1, "CuPy passes a NumPy array only if it has one element"
        # A graph keeps the bytes that the argument had when it was captured.
        launch = (library, name, *grid, *block, argument.tobytes(), shared_bytes)
        if self.capture is None:
            self._run(*launch)
        else:
            assert self.stream is self.capture[0], "a launch on another stream during a capture"
            self.capture[1].append(launch)

    def _run(self, library, name, blocks, threads, argument, shared_bytes):
        shared = self.empty(shared_bytes, np.uint8)
        allocations = dict(self._allocations.items())
        words = np.frombuffer(argument, np.uint64).tolist()
        pointers = (ctypes.c_bool * len(words)).in_dll(library, f"pointers_{name}")
        places = sorted([(0, 0, 0), *allocations])
        for word in itertools.compress(words, pointers):
            address, _, size = places[bisect.bisect_left(places, (word + 1,)) - 1]
            assert word - address <= size, f"{name} was handed host memory, or freed memory"
        launch, steps = getattr(library, f"launch_{name}"), (ctypes.c_uint64 * 3)()
        seed = self._seeds.getrandbits(31)
        with _ONE_LAUNCH_AT_A_TIME:
            ctypes.c_void_p.in_dll(library, "dynamic_shared_memory").value = shared.data.ptr
            fault = launch(blocks, threads, argument, len(argument), seed, steps)
        assert not fault, FAULTS[fault]
        self.work[name] = Work(*map(sum, zip(self.work[name], steps, strict=True)))
        if not SANITIZED:  # the sanitizer has guards of its own
            sides = [(held[:at], held[at + size :]) for (_, at, size), held in allocations.items()]
            guards = b"".join(itertools.chain.from_iterable(sides))
            assert guards.count(POISON) == len(guards), f"{name} wrote outside a buffer"
        self.launches.append(name)
        self.calls.append(name)
        GRIDS[name].add(blocks)

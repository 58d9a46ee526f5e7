"""Runs kernels on an NVIDIA GPU. CuPy is imported late, and compiles them at first use."""

import contextlib
import functools
import importlib
import math
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from .device import Arguments, Array, Buffer, Device, DeviceError, Graph, Kernel, buffer_of, on_gpu
from .ledger import Launch

# Kernels that must agree to the last bit write each fused multiply-add out.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")
BLOCK_THREADS = 128
WORKER_THREADS = 16
MOST_WORKERS = 2**14
SCRATCH_BYTES = 2**30
CUDA_ERROR_NO_DEVICE = 100


class NoGpuError(DeviceError):
    """There is no GPU to use, as opposed to one that fails."""


@functools.lru_cache(maxsize=64)
def cuda_source(stem: str, generated: str = "") -> str:
    """Returns a `.cu` file with each header written in once, since CuPy's cache sees only this."""
    included: set[Path] = set()

    def expand(path: Path) -> str:
        if path.resolve() in included:
            return ""
        included.add(path.resolve())
        if generated and path.name == f"{stem}_example.h":
            return generated
        text = path.read_text(encoding="utf-8").replace("#pragma once\n", "")
        return re.sub(r'(?m)^#include "(.+)"$', lambda line: expand(path.parent / line[1]), text)

    (source,) = Path(__file__).parents[1].glob(f"*/{stem}.cu")
    return expand(source)


@contextlib.contextmanager
def failing_as(action: str) -> Iterator[None]:
    # CuPy's errors share no base class below Exception.
    try:
        yield
    except DeviceError:
        raise
    except Exception as error:
        raise DeviceError(f"The GPU failed to {action}: {type(error).__name__}: {error}") from error


@contextlib.contextmanager
def failing_in_cupy(action: str) -> Iterator[None]:
    """As `failing_as`, around code that has errors of its own, which it lets pass."""
    try:
        yield
    except Exception as error:
        if not type(error).__module__.startswith("cupy"):
            raise
        with failing_as(action):
            raise


def open_cupy() -> Any:
    with failing_as("start"):
        try:
            cupy = importlib.import_module("cupy")
        except ModuleNotFoundError as error:
            if error.name != "cupy":
                raise
            raise NoGpuError(
                "CuPy is not installed (install kenflow with its `cuda12` or `cuda13` extra)"
            ) from None
        runtime = cupy.cuda.runtime
        try:
            count = runtime.getDeviceCount()
        except runtime.CUDARuntimeError as error:
            if runtime.driverGetVersion() == 0:
                raise NoGpuError("no NVIDIA driver is loaded") from None
            if error.status != CUDA_ERROR_NO_DEVICE:
                raise
            count = 0
        if count == 0:
            raise NoGpuError("the NVIDIA driver sees no GPU")
        return cupy


class CudaDevice(Device):
    """The current GPU. It turns every failure of CuPy into a DeviceError that names the action."""

    def __init__(self) -> None:
        super().__init__()
        self._cupy = open_cupy()
        self._modules: dict[tuple[str, str], Any] = {}
        self._architecture = 0
        # Each pair of copies, by the identity of either, for as long as the host's lives.
        self._copies_here: dict[int, Array] = {}
        self._copies_on_host: weakref.WeakValueDictionary[int, Array] = (
            weakref.WeakValueDictionary()
        )

    def holds(self, array: Array) -> bool:
        return on_gpu(array)

    def column_here(self, column: Array) -> Array:
        """An array that never changes, on this GPU. It crosses the bus only once."""
        if on_gpu(column):
            return column
        if id(column) not in self._copies_here:
            self._pair(column, self.keep("rows", column))
        return self._copies_here[id(column)]

    def column_on_host(self, column: Array) -> NDArray[Any]:
        """The inverse of `column_here`."""
        if (copy := self._copies_on_host.get(id(column))) is None:
            copy = self.download(buffer_of("rows", column), column.dtype.type, column.size)
            self._pair(copy, column)
        return copy

    def _pair(self, on_host: NDArray[Any], here: Array) -> None:
        self._copies_here[id(on_host)], self._copies_on_host[id(here)] = here, on_host
        weakref.finalize(on_host, _forget, weakref.ref(self), id(on_host))

    def prepare(self, kernels: Sequence[Kernel]) -> None:
        wanted = {(kernel.source, kernel.generated) for kernel in kernels}
        for source, generated in wanted - self._modules.keys():
            code = cuda_source(source, generated)
            with failing_as(f"compile and load {source}.cu"):
                module = self._cupy.RawModule(code=code, options=COMPILE_OPTIONS)
                report = self.buffer("architecture", 8)
                module.get_function("report_architecture")((1,), (1,), (report.memory,))
            self._architecture = int(self.download(report, np.uint64, 1)[0])
            self._modules[source, generated] = module

    def workers(self, items: int, word_operations: float, scratch_bytes_each: int = 0) -> int:
        return max(1, min(MOST_WORKERS, items, SCRATCH_BYTES // max(1, scratch_bytes_each)))

    def most_shared_bytes(self) -> int:
        runtime = self._cupy.cuda.runtime
        with failing_as("report its shared memory"):
            attribute = runtime.cudaDevAttrMaxSharedMemoryPerBlockOptin
            return runtime.deviceGetAttribute(attribute, runtime.getDevice())

    def _path(self) -> Literal["device", "cpu"]:
        return "device" if self._architecture else "cpu"

    def _allocate(self, size: int) -> tuple[int, Any]:
        held = sum(buffer.size for buffer in self._buffers.values())
        with failing_as(f"allocate {size:,} bytes, with {held:,} in use"):
            memory = self._cupy.empty(size, np.uint8)
        return memory.data.ptr, memory

    def _zero(self, buffer: Buffer, size: int) -> Literal["device", "cpu"]:
        with failing_as(f"zero `{buffer.name}`"):
            buffer.memory.data.memset_async(0, size)
        return self._path()

    def _copy_in(self, buffer: Buffer, values: NDArray[np.uint8]) -> None:
        with failing_as(f"receive `{buffer.name}`"):
            buffer.memory[: values.size].set(values)

    def _copy_out(self, buffer: Buffer, into: NDArray[np.uint8]) -> None:
        with failing_as(f"send `{buffer.name}`"):
            buffer.memory[: into.size].get(out=into)

    def _copy_within(self, source: Buffer, target: Buffer) -> None:
        with failing_as(f"copy `{source.name}`"):
            target.memory.data.copy_from_device_async(source.memory.data, source.size)

    def capture(self, launches: Sequence[tuple[Kernel, Arguments, int]]) -> Graph:
        steps = super().capture(launches).steps
        with failing_as("capture a graph"):
            enqueuers = [self._enqueuer(*step) for step in steps]
            # The default stream cannot be captured. A replay goes to whichever is current.
            with self._cupy.cuda.Stream(non_blocking=True) as stream:
                stream.begin_capture()
                try:
                    for enqueue in enqueuers:
                        enqueue()
                finally:
                    captured = stream.end_capture()
        self._ledger.graph_captures += 1
        return Graph(steps, captured)

    def replay(self, graph: Graph) -> None:
        threads = max(math.prod(_grid(kernel, workers)) for kernel, _, workers in graph.steps)
        with failing_as("replay a graph"):
            self._ledger.note(self._timed("a graph", graph.captured.launch, threads)())
        self._ledger.graph_replays += 1

    def _launch(self, kernel: Kernel, arguments: NDArray[Any], workers: int) -> Launch:
        return self._enqueue(kernel, arguments, workers)()

    def _enqueue(
        self, kernel: Kernel, arguments: NDArray[Any], workers: int
    ) -> Callable[[], Launch]:
        with failing_as(f"run {kernel.name}"):
            enqueue = self._enqueuer(kernel, arguments, workers)
            return self._timed(kernel.name, enqueue, math.prod(_grid(kernel, workers)))

    def _enqueuer(self, kernel: Kernel, arguments: NDArray[Any], workers: int) -> Callable[[], Any]:
        blocks, threads = _grid(kernel, workers)
        function = self._modules[kernel.source, kernel.generated].get_function(kernel.name)
        if kernel.shared_bytes:  # more than 48 KiB must be asked for
            function.max_dynamic_shared_size_bytes = self.most_shared_bytes()
        # CuPy passes a NumPy array of one element by value, here as the kernel's struct.
        return functools.partial(
            function, (blocks,), (threads,), (arguments,), shared_mem=kernel.shared_bytes
        )

    def _timed(self, name: str, enqueue: Callable[[], Any], threads: int) -> Callable[[], Launch]:
        """Enqueues work between two events, and returns a function that waits and reads them."""
        cuda = self._cupy.cuda
        start, end = cuda.Event(), cuda.Event()
        start.record()
        enqueue()
        end.record()
        architecture = f"sm_{self._architecture // 10}" if self._architecture else "emulated"

        @functools.cache
        def report() -> Launch:
            with failing_as(f"run {name}"):
                end.synchronize()
                nanoseconds = round(cuda.get_elapsed_time(start, end) * 1e6)
            return Launch(self._path(), architecture, threads, nanoseconds, "cuda_events")

        return report


def _forget(device: "weakref.ref[CudaDevice]", key: int) -> None:
    if alive := device():
        del alive._copies_here[key]


def _grid(kernel: Kernel, workers: int) -> tuple[int, int]:
    """Blocks, and threads in each."""
    if kernel.block_threads:
        return workers, kernel.block_threads
    return -(-workers * WORKER_THREADS // BLOCK_THREADS), BLOCK_THREADS

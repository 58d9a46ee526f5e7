"""Defines what the host and a GPU both offer. Every allocation, copy and launch goes through a
Device and is counted, so that a trace says what really happened."""

import contextlib
import functools
import math
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .ledger import Launch, Ledger

Element = TypeVar("Element", bound=np.generic)

Array = Any
"""A NumPy or a CuPy array."""


class DeviceError(RuntimeError):
    """A device is missing, or failed."""


class Kernel(NamedTuple):
    """Names a kernel, which has the same name and argument on the host and on a GPU."""

    source: str
    """The stem of the `.cu` file that defines it. It is empty if only the host has the kernel."""
    name: str
    parameters: tuple[str, ...]
    """The 64-bit fields of the one struct that it takes, in order."""
    block_threads: int = 0
    """If set, a worker on a GPU is a whole block of this many threads."""
    generated: str = ""
    """If set, this code is compiled in place of the source's header `STEM_example.h`."""
    shared_bytes: int = 0
    """The size of its `extern __shared__` array, up to the device's `most_shared_bytes`."""


class Buffer(NamedTuple):
    """A range of a device's memory. Its name is what the ledger counts it under."""

    name: str
    size: int
    address: int
    memory: Any

    def part(self, start: int, size: int) -> "Buffer":
        _require_room(self, start + size)
        return Buffer(self.name, size, self.address + start, self.memory[start : start + size])


Arguments = Mapping[str, Buffer | int | float]
Step = tuple[Kernel, NDArray[Any], int]
"""A kernel, its packed arguments, and its workers."""


class Graph(NamedTuple):
    """Launches that were recorded once, to be replayed."""

    steps: list[Step]
    captured: Any
    """The CUDA graph, on a GPU."""


class Watcher(Protocol):
    """Is told of every launch, so that it can look at memory on either side of it."""

    def before_kernel(self) -> None: ...

    def after_kernel(self) -> None: ...


class Device(ABC):
    """Owns named buffers and runs kernels on them. A back end supplies the abstract methods."""

    def __init__(self) -> None:
        self._buffers: dict[str, Buffer] = {}
        self._ledger = Ledger()
        self.watcher: Watcher | None = None

    @property
    def ledger(self) -> Ledger:
        return self._ledger

    def take_ledger(self) -> Ledger:
        """Everything since the last call, so that nothing falls between two readers."""
        ledger, self._ledger = self._ledger, Ledger()
        return ledger

    @contextlib.contextmanager
    def uncounted(self) -> Iterator[None]:
        """Keeps the checking of inputs, and the reading of counters, out of the ledger."""
        ledger = self.take_ledger()
        try:
            yield
        finally:
            self._ledger = ledger

    def buffer(self, name: str, size: int) -> Buffer:
        """The buffer of that name, with undefined content; allocated anew only to grow."""
        held = self._buffers.get(name)
        if held is None or held.size < size:
            del held
            self._buffers.pop(name, None)
            self._buffers[name] = Buffer(name, size, *self._allocate(max(size, 1)))
            self._ledger.allocations[name] += 1
        return self._buffers[name]

    def zero(self, buffer: Buffer, size: int) -> Literal["device", "cpu"]:
        """Zeroes the first `size` bytes where they lie, and says where that was."""
        _require_room(buffer, size)
        path = self._zero(buffer, size)
        self._ledger.zero_ops[buffer.name] += 1
        self._ledger.zeroed_bytes[buffer.name] += size
        return path

    def upload(self, name: str, values: NDArray[Any]) -> Buffer:
        buffer = self.buffer(name, values.nbytes)
        self.write(buffer, values)
        return buffer

    def write(self, buffer: Buffer, values: NDArray[Any]) -> None:
        _require_room(buffer, values.nbytes)
        self._copy_in(buffer, _bytes_of(np.ascontiguousarray(values)))
        self._ledger.writes[buffer.name] += 1
        self._ledger.bytes_to_device += values.nbytes

    def copy(self, source: Buffer, target: Buffer) -> None:
        """Copies within the device, to the start of `target`."""
        _require_room(target, source.size)
        self._copy_within(source, target)

    def array(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        """A new array on this device, with undefined content, that belongs to the caller."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        _, memory = self._allocate(max(size, 8))
        self._ledger.allocations[name] += 1
        return memory[:size].view(dtype).reshape(shape)

    def zeros(self, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
        array = self.array(name, shape, dtype)
        self.zero(buffer_of(name, array), array.nbytes)
        return array

    def keep(self, name: str, values: NDArray[Any]) -> Array:
        """Host values as an array on this device, for several launches to borrow."""
        if self.holds(values):
            return values
        array = self.array(name, values.shape, values.dtype)
        self.write(buffer_of(name, array), values)
        return array

    def borrow(self, name: str, array: Array) -> Buffer:
        """An input for a kernel: the array itself if it is dense and lies here, or else a copy."""
        if self.holds(array):
            return buffer_of(name, dense(array))
        if not on_gpu(array):
            return self.upload(name, array)
        self._ledger.bytes_to_host += array.nbytes
        return buffer_of(name, dense(array).get())

    def room_for(self, name: str, array: Array) -> Buffer:
        """Where a kernel writes a dense array. `deliver` must follow."""
        return buffer_of(name, array) if self.holds(array) else self.buffer(name, array.nbytes)

    def deliver(self, buffer: Buffer, array: Array) -> None:
        if self.holds(array):
            return
        if on_gpu(array):
            _bytes_of(array).set(buffer.memory[: array.nbytes])
            self._ledger.bytes_to_device += array.nbytes
        else:
            self._copy_out(buffer, _bytes_of(array))
            self._ledger.bytes_to_host += array.nbytes

    def download(self, buffer: Buffer, dtype: type[Element], count: int) -> NDArray[Element]:
        size = count * np.dtype(dtype).itemsize
        _require_room(buffer, size)
        values = np.empty(count, dtype)
        self._copy_out(buffer, values.view(np.uint8))
        self._ledger.bytes_to_host += values.nbytes
        self._ledger.note_read(buffer.name, size)
        return values

    def launch(self, kernel: Kernel, arguments: Arguments, workers: int) -> None:
        """Runs a kernel to its end. Fields that are not given are zero."""
        with self._watched():
            self._ledger.note(self._launch(*_step(kernel, arguments, workers)))

    def enqueue(self, kernel: Kernel, arguments: Arguments, workers: int) -> None:
        """As `launch`, but a GPU is not waited for. Its kernels still run in turn."""
        with self._watched():
            self._ledger.reports.append(self._enqueue(*_step(kernel, arguments, workers)))

    def enqueue_unseen(self, kernel: Kernel, arguments: Arguments, workers: int) -> None:
        """Enqueues a watcher's own kernel, which is neither watched nor counted."""
        self._enqueue(*_step(kernel, arguments, workers))

    @contextlib.contextmanager
    def _watched(self) -> Iterator[None]:
        if self.watcher:
            self.watcher.before_kernel()
        yield
        if self.watcher:
            self.watcher.after_kernel()

    def capture(self, launches: Sequence[tuple[Kernel, Arguments, int]]) -> Graph:
        """Records launches without running them. Their buffers must outlive the graph."""
        return Graph([_step(*launch) for launch in launches], None)

    def replay(self, graph: Graph) -> None:
        for step in graph.steps:
            self._ledger.note(self._launch(*step))

    def most_shared_bytes(self) -> int:
        """The most shared memory that a block can have. The host has none."""
        return 0

    def _enqueue(
        self, kernel: Kernel, arguments: NDArray[Any], workers: int
    ) -> Callable[[], Launch]:
        launch = self._launch(kernel, arguments, workers)
        return lambda: launch

    @abstractmethod
    def holds(self, array: Array) -> bool:
        """Whether an array lies in this device's memory."""

    @abstractmethod
    def prepare(self, kernels: Sequence[Kernel]) -> None:
        """Loads kernels ahead of a round, so that it neither times nor counts that work."""

    @abstractmethod
    def workers(self, items: int, word_operations: float, scratch_bytes_each: int = 0) -> int:
        """How many workers to give `items` independent pieces of work."""

    @abstractmethod
    def _allocate(self, size: int) -> tuple[int, Any]:
        """An address aligned to 64 bytes, and the object that keeps it alive."""

    @abstractmethod
    def _zero(self, buffer: Buffer, size: int) -> Literal["device", "cpu"]: ...

    @abstractmethod
    def _copy_in(self, buffer: Buffer, values: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def _copy_out(self, buffer: Buffer, into: NDArray[np.uint8]) -> None: ...

    @abstractmethod
    def _copy_within(self, source: Buffer, target: Buffer) -> None: ...

    @abstractmethod
    def _launch(self, kernel: Kernel, arguments: NDArray[Any], workers: int) -> Launch: ...


def on_gpu(array: Array) -> bool:
    return not isinstance(array, np.ndarray)


def address_of(array: Array) -> int:
    return array.data.ptr if on_gpu(array) else array.ctypes.data


def is_dense(array: Array) -> bool:
    return array.flags.c_contiguous and address_of(array) % array.dtype.itemsize == 0


def dense(array: Array) -> Array:
    return array if is_dense(array) else array.copy(order="C")


def buffer_of(name: str, array: Array) -> Buffer:
    """A dense array's own memory."""
    return Buffer(name, array.nbytes, address_of(array), _bytes_of(array))


def _bytes_of(array: Array) -> Array:
    return array.reshape(array.size).view(np.uint8)


@functools.cache
def _struct_type(parameters: tuple[str, ...]) -> np.dtype[np.void]:
    return np.dtype([(name, np.uint64) for name in parameters])


def _step(kernel: Kernel, arguments: Arguments, workers: int) -> Step:
    words = dict.fromkeys(kernel.parameters, 0)
    for name, value in {**arguments, "workers": workers}.items():
        if isinstance(value, float):
            (value,) = struct.unpack("Q", struct.pack("d", value))
        words[name] = value.address if isinstance(value, Buffer) else value
    return kernel, np.array([tuple(words.values())], _struct_type(kernel.parameters)), workers


def _require_room(buffer: Buffer, size: int) -> None:
    if size > buffer.size:
        raise DeviceError(f"{size} bytes do not fit buffer `{buffer.name}` of {buffer.size}")

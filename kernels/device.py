"""The device layer: all allocation, zeroing, copying and launching goes through it, counted."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

Element = TypeVar("Element", bound=np.generic)


class DeviceError(RuntimeError):
    """A device is missing, or failed."""


class Kernel(NamedTuple):
    source: str
    """The stem of the `.cu` file that defines it."""
    name: str
    parameters: tuple[str, ...]
    """The 64-bit fields of the one struct that it takes, in order."""


class Buffer(NamedTuple):
    name: str
    size: int
    address: int
    memory: Any


class Launch(NamedTuple):
    """What a launch reported of itself."""

    path: Literal["device", "cpu"]
    instruction_set: str
    threads: int
    nanoseconds: int
    clock: Literal["cuda_events", "monotonic"]


@dataclass
class Ledger:
    """What a device has done. The counters are keyed by buffer name."""

    allocations: Counter[str] = field(default_factory=Counter)
    zero_ops: Counter[str] = field(default_factory=Counter)
    zeroed_bytes: Counter[str] = field(default_factory=Counter)
    writes: Counter[str] = field(default_factory=Counter)
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    launches: list[Launch] = field(default_factory=list)


class Device(ABC):
    def __init__(self) -> None:
        self._buffers: dict[str, Buffer] = {}
        self._ledger = Ledger()

    def take_ledger(self) -> Ledger:
        """Everything since the last call, so that nothing falls between two readers."""
        ledger, self._ledger = self._ledger, Ledger()
        return ledger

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
        self._copy_in(buffer, np.ascontiguousarray(values).reshape(-1).view(np.uint8))
        self._ledger.writes[name] += 1
        self._ledger.bytes_to_device += values.nbytes
        return buffer

    def download(self, buffer: Buffer, dtype: type[Element], count: int) -> NDArray[Element]:
        size = count * np.dtype(dtype).itemsize
        _require_room(buffer, size)
        values = self._copy_out(buffer, size).view(dtype)
        self._ledger.bytes_to_host += values.nbytes
        return values

    def launch(self, kernel: Kernel, arguments: Mapping[str, Buffer | int], workers: int) -> None:
        """Runs a kernel to its end. Fields that are not given are zero."""
        packed = np.zeros(1, [(name, np.uint64) for name in kernel.parameters])
        for name, value in {**arguments, "workers": workers}.items():
            packed[name] = value.address if isinstance(value, Buffer) else value
        self._ledger.launches.append(self._launch(kernel, packed, workers))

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
    def _copy_out(self, buffer: Buffer, size: int) -> NDArray[np.uint8]: ...

    @abstractmethod
    def _launch(self, kernel: Kernel, arguments: NDArray[Any], workers: int) -> Launch: ...


def _require_room(buffer: Buffer, size: int) -> None:
    if size > buffer.size:
        raise DeviceError(f"{size} bytes do not fit buffer `{buffer.name}` of {buffer.size}")

"""Sends arrays to a GPU on a stream of their own, so that they travel while kernels run."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .cuda import CudaDevice, failing_as, open_cupy
from .device import Buffer

ALIGNMENT = 16


class Parcel:
    """Lays arrays out one after another, to be sent in one copy."""

    def __init__(self) -> None:
        self.size = 0
        self._arrays: dict[tuple[int, int], tuple[int, NDArray[np.uint8]]] = {}

    def add(self, array: NDArray[Any]) -> int:
        """Returns where the array will lie. Memory that is added twice is sent once."""
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        key = data.ctypes.data, data.size
        if key not in self._arrays:
            self._arrays[key] = self.size, data
            self.size += -(-data.size // ALIGNMENT) * ALIGNMENT
        return self._arrays[key][0]

    def copy_to(self, memory: NDArray[np.uint8]) -> None:
        for start, data in self._arrays.values():
            memory[start : start + data.size] = data


class Upload(NamedTuple):
    """A parcel that is on its way."""

    buffer: Buffer
    size: int
    arrival: Any
    """The event that follows its copy."""


class _Bay:
    """Pinned host memory, with the upload that last went through it."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.pinned: NDArray[np.uint8] = np.empty(0, np.uint8)
        self.upload: Upload | None = None
        self.last_read: Any = None
        """The event that follows the last kernel that reads the upload."""


class Uploader:
    """Uses two bays in turn: while kernels read what came through one, the other is loaded.

    So an upload can be used until the next but one is sent.
    """

    def __init__(self, device: CudaDevice, name: str) -> None:
        self._device, self._cuda = device, open_cupy().cuda
        self._bays: Sequence[_Bay] = _Bay(f"{name} 1"), _Bay(f"{name} 2")
        with failing_as("make a stream"):
            self._stream = self._cuda.Stream(non_blocking=True)

    def send(self, parcel: Parcel) -> Upload:
        """Starts the copy, and does not wait for it."""
        bay = self._bays[0]
        self._bays = self._bays[::-1]
        with failing_as(f"receive `{bay.name}`"):
            if bay.upload:
                bay.upload.arrival.synchronize()  # until then, the pinned memory is being read
            if bay.pinned.size < parcel.size:
                # Pinning is slow, so there is room for a somewhat larger batch.
                size = parcel.size + parcel.size // 4
                bay.pinned = np.frombuffer(self._cuda.alloc_pinned_memory(size), np.uint8, size)
            buffer = self._device.buffer(bay.name, bay.pinned.size)
            if not bay.upload or bay.upload.buffer.address != buffer.address:
                # CuPy's pool may have handed out memory that an enqueued kernel still uses.
                bay.last_read = self._event()
            parcel.copy_to(bay.pinned)
            self._stream.wait_event(bay.last_read)
            source = bay.pinned.ctypes.data
            buffer.memory.data.copy_from_host_async(source, parcel.size, self._stream)
            with self._stream:
                bay.upload = Upload(buffer, parcel.size, self._event())
        return bay.upload

    def receive(self, upload: Upload) -> None:
        """Makes later kernels wait for an upload, and counts it. The host does not wait."""
        with failing_as(f"receive `{upload.buffer.name}`"):
            self._cuda.get_current_stream().wait_event(upload.arrival)
        self._device.ledger.writes[upload.buffer.name] += 1
        self._device.ledger.bytes_to_device += upload.size

    def release(self, upload: Upload) -> None:
        """Says that all kernels that read an upload have been enqueued."""
        with failing_as(f"release `{upload.buffer.name}`"):
            for bay in self._bays:
                if bay.upload is upload:
                    bay.last_read = self._event()

    def _event(self) -> Any:
        event = self._cuda.Event()
        event.record()
        return event

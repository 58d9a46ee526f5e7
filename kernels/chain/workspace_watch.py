"""Launches workspace_watch.h around each kernel of a round, to see what happens to its buffers."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..device.device import Buffer, Device, Kernel

GUARD_BYTES = 64
_BUFFERS = ("assumptions", "worlds", "membership", "verdicts")
_SIZES = ("assumption_bytes", "world_bytes", "membership_bytes", "verdict_bytes")
WATCH = Kernel(
    "workspace_watch",
    "watch_workspace",
    (*_BUFFERS, *_SIZES, "sightings", "moment", "gap", "round", "workers"),
)
_SIGHTING_WORDS = 2 + len(_BUFFERS)
_BYTES_PER_WORKER = 2**12
_MOST_SAMPLED_BYTES = 2**15


class Moment(IntEnum):
    AFTER_RESET, BEFORE_KERNEL, AFTER_KERNEL, AT_END = range(4)


class Sightings(NamedTuple):
    unzeroed_words: int
    overrun_bytes: int
    changed_buffers: int


class WorkspaceWatch:
    """Watches four buffers that have just been zeroed, until `end`. It never makes the host wait.

    Each buffer has room for GUARD_BYTES after its size. The watch's own launches are not counted.
    """

    def __init__(
        self, device: Device, buffers: Sequence[Buffer], sizes: Sequence[int], round_: int
    ) -> None:
        self._device, self._bytes, self._gap = device, sum(sizes), 0
        with device.uncounted():
            device.prepare([WATCH])
            self._sightings = device.buffer("sightings", 8 * _SIGHTING_WORDS)
            device.zero(self._sightings, 8 * _SIGHTING_WORDS)
        self._arguments = dict(zip(_BUFFERS + _SIZES, [*buffers, *sizes], strict=True))
        self._arguments |= {"sightings": self._sightings, "round": round_}
        self._look(Moment.AFTER_RESET, self._bytes)
        device.watcher = self

    def before_kernel(self) -> None:
        self._look(Moment.BEFORE_KERNEL)

    def after_kernel(self) -> None:
        self._gap += 1
        self._look(Moment.AFTER_KERNEL)

    def end(self) -> Sightings:
        self._device.watcher = None
        self._look(Moment.AT_END)
        words = self._device.download(self._sightings, np.uint64, _SIGHTING_WORDS).tolist()
        unzeroed_words, overrun_bytes, *drifts = words
        return Sightings(unzeroed_words, overrun_bytes, sum(map(bool, drifts)))

    def _look(self, moment: Moment, most_bytes: int = _MOST_SAMPLED_BYTES) -> None:
        workers = self._device.workers(1 + min(self._bytes, most_bytes) // _BYTES_PER_WORKER, 0)
        arguments = self._arguments | {"moment": int(moment), "gap": self._gap}
        self._device.enqueue_unseen(WATCH, arguments, workers)

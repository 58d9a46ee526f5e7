"""Describes a round of candidates to the chain's kernels. It mirrors the structs of round.h."""

from typing import NamedTuple

import numpy as np

from ..device.device import Buffer, Device, Kernel

TILE_BITS = 10
TILE_WORDS = 16
TASK = np.dtype(
    [(name, np.int64) for name in ("code_offset", "first_candidate", "first_tile", "first_row")]
)
ROUND_FIELDS = (
    "code",
    "tasks",
    "assumptions",
    "worlds",
    "membership",
    "verdicts",
    "scratch",
    "task_count",
    "literal_count",
    "candidate_bits",
    "slice_begin",
    "slice_end",
    "scratch_slots",
    "workers",
)


class Round(NamedTuple):
    """The buffers and sizes of a batch of candidates, which every kernel of the chain is given."""

    code: Buffer
    tasks: Buffer
    assumptions: Buffer
    worlds: Buffer
    membership: Buffer
    verdicts: Buffer
    task_count: int
    literal_count: int
    candidate_bits: int

    @property
    def candidates(self) -> int:
        return self.task_count << self.candidate_bits

    def launch(self, device: Device, kernel: Kernel, workers: int, **more: Buffer | int) -> None:
        device.launch(kernel, {**self._asdict(), **more}, workers)


def task_words(candidate_bits: int) -> int:
    """How many 64-bit words a task's candidates fill."""
    return -(-(1 << candidate_bits) // 64)

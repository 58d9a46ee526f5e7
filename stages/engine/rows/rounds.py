"""Cuts a job into the rounds that the kernel chain takes, and collects what they decide."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ....kernels.device.device import Device
from ....kernels.device.selection import Devices
from ....kernels.rows.launcher import Launcher, rows_between, words_for
from ....kernels.rows.program import Decided, RowJob
from ....schemas.traces.record import Record
from ....schemas.traces.workspace import WorkspaceCapacities, WorkspaceLayout
from ..core.observer import Observer
from .placement import Placement, Placements

# The membership buffer holds only the tally, for which the least size that it can have is enough.
_TALLY_LANES = 1


class Label(NamedTuple):
    """Says in the trace what a job is for."""

    tables: str
    layer: int = 0
    purpose: str = "answers"
    """Each unit is in one job for `answers` at layer 0. Further jobs on it name their own."""


class RowBatch(NamedTuple):
    """Holds one round's rows."""

    observer: Observer
    progress: Callable[[], None]
    number: int
    device: Device
    path_reason: str
    layout: WorkspaceLayout
    """The part of the workspace that this round uses."""
    capacity: WorkspaceLayout
    launcher: Launcher
    job: RowJob
    next_job: RowJob | None
    label: Label

    def trace(self, row: Record) -> None:
        self.observer.trace(row, self.number)


class RowVerdicts(NamedTuple):
    batch: RowBatch
    decided: Decided
    boxes: int


class RowPlan:
    """Yields the rounds of a job. Iterate over it once, and `record` their verdicts."""

    def __init__(self, batches: Iterator[RowBatch]) -> None:
        self._batches = batches
        self.decided: list[Decided] = []
        self.boxes = 0

    def __iter__(self) -> Iterator[RowBatch]:
        return self._batches

    def record(self, verdicts: RowVerdicts) -> None:
        self.decided.append(verdicts.decided)
        self.boxes += verdicts.boxes


class RowChain:
    """Decides the jobs of one solve, on the thread that made it.

    `rows_in_all` is how many rows the whole solve has, which says whether a GPU pays. `progress`
    is called between launches, and may raise to stop the solve.
    """

    def __init__(
        self,
        observer: Observer,
        devices: Devices,
        capacities: WorkspaceCapacities | None = None,
        rows_in_all: int = 0,
        progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._observer = observer
        self._placements = Placements(devices, rows_in_all)
        self._capacities = capacities or WorkspaceCapacities()
        self._progress = progress

    def decide(self, job: RowJob, label: Label) -> Decided:
        if not job.rows:
            lines = np.zeros((len(job.program.outputs) + len(job.program.watches), 0), np.uint64)
            return Decided(lines, lines, np.zeros(0, np.uint64))
        placement = self._placements.place(job, label == Label(label.tables))
        plan = RowPlan(self._batches(job, label, placement))
        self._observer.run_chain(plan)
        placement.rows += job.rows
        placement.boxes += plan.boxes
        if len(plan.decided) == 1:
            return plan.decided[0]
        return Decided(*(np.concatenate(parts, -1) for parts in zip(*plan.decided, strict=True)))

    def _batches(self, job: RowJob, label: Label, placement: Placement) -> Iterator[RowBatch]:
        device, reason, launcher = placement.device, placement.reason, placement.launcher
        device.take_ledger()  # loading the kernels is no part of a round
        planes = launcher.planes(job)
        lines = max(1, len(job.program.outputs) + len(job.program.watches))
        # A GPU has a word of 32 bits where the host has a bit, and the memory for that.
        bounded = planes // 32 if placement.is_on_gpu else planes
        words = _words_of_a_round(self._capacities, words_for(job.rows), bounded, lines)
        words = min(words, -(-words_for(job.rows) // placement.fewest_rounds(job)))
        capacity = _layout(words, planes, lines)
        starts = range(0, job.rows, 64 * words)
        parts = [rows_between(job, begin, min(begin + starts.step, job.rows)) for begin in starts]
        for part, next_part in zip(parts, [*parts[1:], None], strict=True):
            self._progress()
            self._observer.rounds += 1
            yield RowBatch(
                observer=self._observer,
                progress=self._progress,
                number=self._observer.rounds,
                device=device,
                path_reason=reason,
                layout=_layout(words_for(part.rows), planes, lines),
                capacity=capacity,
                launcher=launcher,
                job=part,
                next_job=next_part,
                label=label,
            )


def _words_of_a_round(capacities: WorkspaceCapacities, words: int, planes: int, lines: int) -> int:
    """Shares a job's words evenly among as few rounds as fit. One word always does."""
    most = min(
        capacities.max_candidates // 64,
        capacities.max_worlds // lines,
        capacities.max_models_per_reduction // (64 * max(1, planes)),
    )
    rounds = -(-words // max(1, most))
    return -(-words // rounds)


def _layout(words: int, planes: int, lines: int) -> WorkspaceLayout:
    return WorkspaceLayout(
        max_candidates=64 * words,
        max_worlds=lines * words,
        max_models_per_reduction=_TALLY_LANES,
        literal_count=planes,
    )

"""Packs components into the batches that the kernel chain takes, and collects its world views."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels.candidate_generation import GENERATE
from ...kernels.device import Device
from ...kernels.model_filtering import FILTER, TALLY
from ...kernels.round import TASK, TILE_BITS, task_words
from ...kernels.selection import Devices
from ...kernels.world_view_validation import VALIDATE
from ...schemas.record import Record
from ...schemas.workspace import WorkspaceCapacities, WorkspaceLayout
from ..context import StageContext
from .lanes import Compiled
from .program import FALSE, KNOWN, POSSIBLE, Indices, Statuses, spans

# By 2 * "holds in some belief set" + "fails in some"; an accepted candidate has one or the other.
_STATUS_OF_BITS = np.array([FALSE, FALSE, KNOWN, POSSIBLE], np.uint8)


class Batch(NamedTuple):
    """One round's tasks. A task is a run of candidates of one component."""

    context: StageContext
    number: int
    device: Device
    path_reason: str
    layout: WorkspaceLayout
    """The part of the workspace that this round uses."""
    capacity: WorkspaceLayout
    code: NDArray[np.uint32]
    tasks: NDArray[Any]
    component_of_task: Indices
    candidate_bits: int
    tile_count: int
    scratch_slots: int
    word_operations: float
    share_of_plan: tuple[float, float]
    """How much of the plan's work lies before this batch, and how much in it."""

    @property
    def component_count(self) -> int:
        return 1 + int(np.count_nonzero(np.diff(self.component_of_task)))

    def trace(self, row: Record) -> None:
        self.context.trace(row, self.number)

    def progress(self, fraction: float) -> None:
        before, own = self.share_of_plan
        self.context.progress(f"filtering, round {self.number}, {before + fraction * own:.0%}")


class Verdicts(NamedTuple):
    batch: Batch
    accepted: Indices
    world_rows: NDArray[np.uint64]


class Plan:
    """Iterate over it once, and `record` the verdicts of each batch."""

    def __init__(
        self,
        compiled: Compiled,
        capacities: WorkspaceCapacities,
        devices: Devices,
        context: StageContext,
    ) -> None:
        self._compiled = compiled
        self._capacities = capacities
        self._context = context
        self._work = compiled.word_operations()
        self._total_work = float(self._work.sum())
        self._work_done = 0.0
        self._device, self._path_reason = devices.choose(self._total_work)
        self._found: list[list[Statuses]] = [[] for _ in compiled.summaries]

    def __iter__(self) -> Iterator[Batch]:
        self._device.prepare([GENERATE, FILTER, TALLY, VALIDATE])
        self._device.take_ledger()  # loading the kernels is no part of a round
        literal_counts = self._compiled.summaries["literal_count"]
        for literal_count in sorted(set(literal_counts.tolist()), reverse=True):
            yield from self._batches(np.flatnonzero(literal_counts == literal_count), literal_count)

    def record(self, verdicts: Verdicts) -> None:
        batch, accepted = verdicts.batch, verdicts.accepted
        tasks, within = np.divmod(accepted, 1 << batch.candidate_bits)
        components = batch.component_of_task[tasks]
        widths = self._compiled.summaries["watched_count"][components]
        rows = np.repeat(batch.tasks["first_row"][tasks] + within // 64, widths)
        rows += spans(np.ones_like(widths), widths) * task_words(batch.candidate_bits)
        bits = np.repeat((within % 64).astype(np.uint64), widths)
        holds, fails = ((verdicts.world_rows[rows, side] >> bits) & np.uint64(1) for side in (0, 1))
        statuses = _STATUS_OF_BITS[(holds + holds + fails).astype(np.uint8)]

        firsts = np.flatnonzero(np.diff(components, prepend=-1))
        counts = np.diff(firsts, append=len(components))
        at = 0
        for component, count, width in zip(
            components[firsts].tolist(), counts.tolist(), widths[firsts].tolist(), strict=True
        ):
            self._found[component].append(statuses[at : at + count * width].reshape(count, width))
            at += count * width

    def world_views(self) -> list[Statuses]:
        """For each component, a row of statuses per world view."""
        nothing = np.empty((0, 0), np.uint8)
        return [
            found[0] if len(found) == 1 else np.concatenate(found or [nothing])
            for found in self._found
        ]

    def _batches(self, components: Indices, literal_count: int) -> Iterator[Batch]:
        candidate_bits = min(literal_count, self._compiled.most_candidate_bits)
        task_bits = literal_count - candidate_bits
        task_rows = (1 + self._compiled.summaries["watched_count"]) * task_words(candidate_bits)
        # A task is never split, so the largest one sets the least that the workspace can be.
        most_rows = max(self._capacities.max_worlds, int(task_rows.max()))
        capacity = WorkspaceLayout(
            **{**dict(self._capacities), "max_worlds": most_rows}, literal_count=literal_count
        )
        first, end = 0, len(components) << task_bits
        while first < end:
            most_tasks = min(capacity.max_candidates >> candidate_bits, most_rows)
            numbers = np.arange(first, min(end, first + most_tasks))
            owners = components[numbers >> task_bits]
            count = int(np.searchsorted(np.cumsum(task_rows[owners]), most_rows, side="right"))
            first_candidates = (numbers[:count] & ((1 << task_bits) - 1)) << candidate_bits
            yield self._batch(owners[:count], first_candidates, task_rows, candidate_bits, capacity)
            first += count

    def _batch(
        self,
        owners: Indices,
        first_candidates: Indices,
        task_rows: Indices,
        candidate_bits: int,
        capacity: WorkspaceLayout,
    ) -> Batch:
        shapes, rows = self._compiled.summaries[owners], task_rows[owners]
        code_start = int(shapes["code_offset"][0])
        code_end = int(shapes["code_offset"][-1] + shapes["code_length"][-1])
        tasks = np.empty(len(owners), TASK)
        tasks["code_offset"] = shapes["code_offset"] - code_start
        tasks["first_candidate"] = first_candidates
        tasks["first_tile"] = np.cumsum(shapes["tile_count"]) - shapes["tile_count"]
        tasks["first_row"] = np.cumsum(rows) - rows
        tile_count = int(shapes["tile_count"].sum())
        work = float(self._work[owners].sum()) / 2 ** (capacity.literal_count - candidate_bits)
        share = (self._work_done / self._total_work, work / self._total_work)
        self._work_done += work
        self._context.rounds += 1
        return Batch(
            context=self._context,
            number=self._context.rounds,
            device=self._device,
            path_reason=self._path_reason,
            layout=WorkspaceLayout(
                max_candidates=len(owners) << candidate_bits,
                max_worlds=int(rows.sum()),
                max_models_per_reduction=min(
                    capacity.max_models_per_reduction, tile_count << TILE_BITS
                ),
                literal_count=capacity.literal_count,
            ),
            capacity=capacity,
            code=self._compiled.code[code_start:code_end],
            tasks=tasks,
            component_of_task=owners,
            candidate_bits=candidate_bits,
            tile_count=tile_count,
            scratch_slots=int(shapes["scratch_slots"].max()),
            word_operations=work,
            share_of_plan=share,
        )

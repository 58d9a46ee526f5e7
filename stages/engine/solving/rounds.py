"""Packs components into the batches that the kernel chain takes, and collects its world views."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....kernels.chain.candidate_generation import GENERATE
from ....kernels.chain.model_filtering import FILTER, TALLY, Footprint, footprint_on
from ....kernels.chain.round import TASK, TILE_BITS, task_words
from ....kernels.chain.world_view_validation import VALIDATE
from ....kernels.device.device import Device
from ....kernels.device.selection import Devices
from ....schemas.traces.record import Record
from ....schemas.traces.solver import WorldViewValidationRow
from ....schemas.traces.workspace import WorkspaceCapacities, WorkspaceLayout
from ..core.observer import Observer
from ..core.program import FALSE, KNOWN, POSSIBLE, Indices, Shapes, Statuses, spans
from .comparison import judge
from .lanes import Compiled

# By 2 * "holds in some belief set" + "fails in some"; an accepted candidate has one or the other.
_STATUS_OF_BITS = np.array([FALSE, FALSE, KNOWN, POSSIBLE], np.uint8)
# Nothing can stop a launch, so one slice is at most this many word operations, or one tile.
_MOST_SLICE_WORK = 2**30


class Batch(NamedTuple):
    """Holds one round's tasks. A task is a run of candidates of one component."""

    observer: Observer
    report: Callable[[str], None]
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
    footprint: Footprint
    word_operations: float
    share_of_plan: tuple[float, float]
    """How much of the plan's work lies before this batch, and how much in it."""

    @property
    def component_count(self) -> int:
        return 1 + int(np.count_nonzero(np.diff(self.component_of_task)))

    def trace(self, row: Record) -> None:
        self.observer.trace(row, self.number)

    def progress(self, fraction: float) -> None:
        before, own = self.share_of_plan
        self.report(f"filtering, round {self.number}, {before + fraction * own:.0%}")


class Verdicts(NamedTuple):
    """Says which candidates of a batch the kernels accepted as world views."""

    batch: Batch
    accepted: Indices
    world_rows: NDArray[np.uint64]
    row: WorldViewValidationRow
    """The plan traces it, once it knows which of the accepted stand up to comparison."""


class Plan:
    """Yields the batches for some shapes. Iterate over it once, and `record` their verdicts."""

    def __init__(
        self,
        compiled: Compiled,
        shapes: Shapes,
        capacities: WorkspaceCapacities,
        devices: Devices,
        observer: Observer,
        progress: Callable[[str], None],
    ) -> None:
        self._compiled = compiled
        self._shapes = shapes
        self._progress = progress
        self._capacities = capacities
        self._observer = observer
        self._work = compiled.word_operations()
        self._total_work = float(self._work.sum())
        self._work_done = 0.0
        self._device, self._path_reason = devices.choose(self._total_work)
        self._found: list[list[Statuses]] = [[] for _ in compiled.summaries]
        self._rounds: list[list[int]] = [[] for _ in compiled.summaries]
        self._rows: dict[int, WorldViewValidationRow] = {}
        counts = shapes.subjective_counts
        self._compares = bool(shapes.words[spans(shapes.starts + 4 + counts, counts)].any())

    def __iter__(self) -> Iterator[Batch]:
        self._device.prepare([GENERATE, FILTER, TALLY, VALIDATE])
        self._device.take_ledger()  # loading the kernels is no part of a round
        literal_counts = self._compiled.summaries["literal_count"]
        for literal_count in sorted(set(literal_counts.tolist()), reverse=True):
            yield from self._batches(np.flatnonzero(literal_counts == literal_count), literal_count)

    def record(self, verdicts: Verdicts) -> None:
        batch, accepted = verdicts.batch, verdicts.accepted
        if self._compares:
            self._rows[batch.number] = verdicts.row
        else:
            batch.trace(verdicts.row)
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
            self._rounds[component].append(batch.number)
            at += count * width

    def world_views(self) -> list[Statuses]:
        """For each component, a row of statuses per world view."""
        nothing = np.empty((0, 0), np.uint8)
        views = [
            found[0] if len(found) == 1 else np.concatenate(found or [nothing])
            for found in self._found
        ]
        return self._compared(views) if self._compares else views

    def _compared(self, views: list[Statuses]) -> list[Statuses]:
        """On the host, since a component's world views may come from several rounds."""
        unfounded, not_maximal = Counter[int](), Counter[int]()
        for index, width in enumerate(self._shapes.watched_counts.tolist()):
            if len(views[index]) < 2:
                views[index] = views[index][:, :width]
                continue
            self._progress("comparing world views")
            judged = judge(self._shapes.at(index), views[index])
            rounds = np.repeat(self._rounds[index], [len(part) for part in self._found[index]])
            unfounded.update(rounds[judged.unfounded].tolist())
            not_maximal.update(rounds[judged.not_maximal].tolist())
            views[index] = judged.world_views
        for number, row in self._rows.items():
            counts = {
                "accepted": row.accepted - unfounded[number] - not_maximal[number],
                "rejected_unfounded": unfounded[number],
                "rejected_not_maximal": not_maximal[number],
            }
            self._observer.trace(row.model_copy(update=counts), number)
        return views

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
        self._observer.rounds += 1
        slice_tiles = min(tile_count, max(1, int(tile_count * _MOST_SLICE_WORK / work)))
        return Batch(
            observer=self._observer,
            report=self._progress,
            number=self._observer.rounds,
            device=self._device,
            path_reason=self._path_reason,
            layout=WorkspaceLayout(
                max_candidates=len(owners) << candidate_bits,
                max_worlds=int(rows.sum()),
                max_models_per_reduction=min(
                    capacity.max_models_per_reduction, slice_tiles << TILE_BITS
                ),
                literal_count=capacity.literal_count,
            ),
            capacity=capacity,
            code=self._compiled.code[code_start:code_end],
            tasks=tasks,
            component_of_task=owners,
            candidate_bits=candidate_bits,
            tile_count=tile_count,
            footprint=footprint_on(self._device, shapes),
            word_operations=work,
            share_of_plan=share,
        )

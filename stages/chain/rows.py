"""Takes a batch of rows through the steps of a round. Each row is one candidate.

The steps have the names and the trace tables of those for components. All but the reset are traced
after validation, since no count or time may leave the device before that.
"""

from typing import NamedTuple

from ...kernels.chain.workspace_watch import WorkspaceWatch
from ...kernels.device.ledger import Ledger
from ...kernels.rows.launcher import RowBuffers, Tally, words_for
from ...schemas.traces.rows import RowBatchRow
from ...schemas.traces.solver import (
    CandidateGenerationRow,
    ModelFilteringRow,
    WorldViewValidationRow,
)
from ..engine.rows.rounds import RowBatch, RowVerdicts
from .observation import launch_fields
from .workspace_reset import trace_reset, zero_workspace


class Workspace(NamedTuple):
    batch: RowBatch
    watch: WorkspaceWatch


class Candidates(NamedTuple):
    batch: RowBatch
    watch: WorkspaceWatch
    generation: Ledger


class Models(NamedTuple):
    batch: RowBatch
    watch: WorkspaceWatch
    generation: Ledger
    filtering: Ledger
    slices: int


def workspace_reset(batch: RowBatch) -> Workspace:
    """Zeroes the four buffers, and sends the device the batch's columns."""
    buffers, path, watch = zero_workspace(batch)
    batch.launcher.load(batch.job, RowBuffers(*buffers))
    trace_reset(batch, path)
    return Workspace(batch, watch)


def candidate_generation(workspace: Workspace) -> Candidates:
    """Turns the columns into bits, which say how each test can come out in each row."""
    batch, watch = workspace
    batch.launcher.generate()
    return Candidates(batch, watch, batch.device.take_ledger())


def model_filtering(candidates: Candidates) -> Models:
    """Finds out for each row whether each output can hold, and whether it can fail."""
    batch = candidates.batch
    slices = batch.launcher.filter(batch.progress)
    if batch.next_job:
        batch.launcher.send_ahead(batch.next_job)
    return Models(
        batch, candidates.watch, candidates.generation, batch.device.take_ledger(), slices
    )


def world_view_validation(models: Models) -> RowVerdicts:
    """Accepts the rows that a method settled, and takes the answers from those set aside."""
    batch = models.batch
    decided, tally = batch.launcher.validate()
    sightings = models.watch.end()
    validation = batch.device.take_ledger()
    _trace_generation_and_filtering(models, tally)
    batch.trace(
        WorldViewValidationRow(
            accepted=tally.by_boxes + tally.by_witnesses + tally.by_fillings,
            rejected_no_belief_set=0,
            rejected_assumption=0,
            rejected_constraint=0,
            set_aside=tally.set_aside,
            **sightings._asdict(),
            **launch_fields(validation),
        )
    )
    batch.trace(
        RowBatchRow(
            **batch.label._asdict(),
            rows_in=batch.job.rows,
            blanks=tally.blanks,
            candidates=tally.lanes,
            by_boxes=tally.by_boxes,
            by_witnesses=tally.by_witnesses,
            by_fillings=tally.by_fillings,
            set_aside=tally.set_aside,
            mismarked=tally.mismarked,
        )
    )
    return RowVerdicts(batch, decided, tally.lanes)


def _trace_generation_and_filtering(models: Models, tally: Tally) -> None:
    batch, planes = models.batch, models.batch.layout.literal_count
    batch.trace(
        CandidateGenerationRow(
            literal_count=planes,
            component_count=batch.job.rows,
            generated_candidates=tally.generated,
            candidate_assumption_bytes=8 * planes * words_for(tally.generated),
            **launch_fields(models.generation),
        )
    )
    batch.trace(
        ModelFilteringRow(
            candidates=tally.filtered,
            slices=models.slices,
            lanes_evaluated=tally.lanes,
            stable_models=tally.witnesses,
            **launch_fields(models.filtering),
        )
    )

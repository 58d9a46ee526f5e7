"""Step 3 of a round finds the stable models of each candidate's reduct: its belief sets."""

from typing import NamedTuple

from ...kernels.chain.model_filtering import filter_slice, read_tally
from ...kernels.device.ledger import Ledger
from ...schemas.traces.solver import ModelFilteringRow
from .candidate_generation import Candidates
from .observation import launch_fields
from .workspace_reset import Workspace


class Models(NamedTuple):
    workspace: Workspace
    slices: int
    ledger: Ledger


def model_filtering(candidates: Candidates) -> Models:
    batch, round_ = candidates.workspace.batch, candidates.workspace.round
    starts = range(0, batch.tile_count, batch.layout.slice_tiles)
    for start in starts:
        tiles = range(start, min(start + starts.step, batch.tile_count))
        share = batch.word_operations * len(tiles) / batch.tile_count
        filter_slice(batch.device, round_, tiles, batch.footprint, share)
        batch.progress(tiles.stop / batch.tile_count)
    return Models(candidates.workspace, len(starts), batch.device.take_ledger())


def trace_filtering(models: Models) -> None:
    """Traces this step after validation, since no count may leave the device before that."""
    batch, round_ = models.workspace.batch, models.workspace.round
    lanes, stable_models = read_tally(batch.device, round_)
    batch.trace(
        ModelFilteringRow(
            candidates=round_.candidates,
            slices=models.slices,
            lanes_evaluated=lanes,
            stable_models=stable_models,
            shapes_in_global_memory=batch.footprint.shapes_in_global_memory,
            **launch_fields(models.ledger),
        )
    )

"""Step 2 of a round writes every guess at the subjective atoms into the workspace."""

from typing import NamedTuple

from ...kernels.chain.candidate_generation import generate_candidates
from ...schemas.traces.solver import CandidateGenerationRow
from .observation import launch_fields
from .workspace_reset import Workspace


class Candidates(NamedTuple):
    workspace: Workspace


def candidate_generation(workspace: Workspace) -> Candidates:
    batch, round_ = workspace.batch, workspace.round
    written = generate_candidates(batch.device, round_)
    batch.trace(
        CandidateGenerationRow(
            literal_count=round_.literal_count,
            component_count=batch.component_count,
            generated_candidates=round_.candidates,
            candidate_assumption_bytes=written,
            **launch_fields(batch.device.take_ledger()),
        )
    )
    return Candidates(workspace)

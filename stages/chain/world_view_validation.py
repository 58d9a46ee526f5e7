"""Step 4 of a round keeps the candidates that their belief sets bear out: the world views."""

import numpy as np

from ...kernels.chain.world_view_validation import Verdict, read_world_rows, validate_world_views
from ...schemas.traces.solver import WorldViewValidationRow
from ..engine.solving.rounds import Verdicts
from .model_filtering import Models, trace_filtering
from .observation import launch_fields


def world_view_validation(models: Models) -> Verdicts:
    batch, round_ = models.workspace.batch, models.workspace.round
    verdicts = validate_world_views(batch.device, round_)
    rows = read_world_rows(batch.device, round_, batch.layout.max_worlds)
    trace_filtering(models)
    counts = np.bincount(verdicts, minlength=max(Verdict) + 1).tolist()
    row = WorldViewValidationRow(
        accepted=counts[Verdict.ACCEPTED],
        rejected_no_belief_set=counts[Verdict.NO_BELIEF_SET],
        rejected_assumption=counts[Verdict.UNSUPPORTED_ASSUMPTION],
        rejected_constraint=counts[Verdict.VIOLATED_CONSTRAINT],
        **models.workspace.watch.end()._asdict(),
        **launch_fields(batch.device.take_ledger()),
    )
    return Verdicts(batch, np.flatnonzero(verdicts == Verdict.ACCEPTED), rows, row)

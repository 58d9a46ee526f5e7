"""Step 1 of a round zeroes the four buffers where they lie, and uploads the batch."""

from typing import NamedTuple

from ...kernels.chain.round import Round
from ...schemas.traces.solver import WorkspaceResetRow
from ..engine.solving.rounds import Batch
from .observation import ASSUMPTIONS, MEMBERSHIP, VERDICTS, WORLDS, host_writes


class Workspace(NamedTuple):
    batch: Batch
    round: Round


def workspace_reset(batch: Batch) -> Workspace:
    device, layout, capacity = batch.device, batch.layout, batch.capacity
    assumptions = device.buffer(ASSUMPTIONS, capacity.candidate_assumption_bytes)
    worlds = device.buffer(WORLDS, capacity.world_view_bytes)
    membership = device.buffer(MEMBERSHIP, capacity.model_membership_bytes)
    verdicts = device.buffer(VERDICTS, capacity.rejection_reason_bytes)
    (path,) = {
        device.zero(assumptions, layout.candidate_assumption_bytes),
        device.zero(worlds, layout.world_view_bytes),
        device.zero(membership, layout.model_membership_bytes),
        device.zero(verdicts, layout.rejection_reason_bytes),
    }
    round_ = Round(
        code=device.upload("code", batch.code),
        tasks=device.upload("tasks", batch.tasks),
        assumptions=assumptions,
        worlds=worlds,
        membership=membership,
        verdicts=verdicts,
        task_count=len(batch.tasks),
        literal_count=layout.literal_count,
        candidate_bits=batch.candidate_bits,
    )

    ledger = device.take_ledger()
    row = WorkspaceResetRow(
        candidate_assumption_bytes=ledger.zeroed_bytes[ASSUMPTIONS],
        world_view_bytes=ledger.zeroed_bytes[WORLDS],
        model_membership_bytes=ledger.zeroed_bytes[MEMBERSHIP],
        rejection_reason_bytes=ledger.zeroed_bytes[VERDICTS],
        device_zero_ops=ledger.zero_ops.total(),
        host_write_ops=host_writes(ledger),
        path=path,  # pyright: ignore[reportArgumentType]
        path_reason=batch.path_reason,
        layout=layout,
        allocations=ledger.allocations.total(),
        bytes_to_device=ledger.bytes_to_device,
        bytes_to_host=ledger.bytes_to_host,
    )
    batch.trace(row)
    row.require_matches_layout(f"{batch.observer.stage}, round {batch.number}", layout)
    return Workspace(batch, round_)

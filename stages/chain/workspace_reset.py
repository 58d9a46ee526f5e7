"""Step 1 of a round zeroes the four buffers where they lie, and uploads the batch."""

from typing import TYPE_CHECKING, NamedTuple

from ...kernels.chain.round import Round
from ...kernels.chain.workspace_watch import GUARD_BYTES, WorkspaceWatch
from ...kernels.device.device import Buffer
from ...schemas.traces.launches import KernelPath
from ...schemas.traces.solver import WorkspaceResetRow
from ...schemas.traces.workspace import WorkspaceLayout
from ..engine.solving.rounds import Batch
from .observation import ASSUMPTIONS, MEMBERSHIP, VERDICTS, WORKSPACE, WORLDS, host_writes

if TYPE_CHECKING:
    from ..engine.rows.rounds import RowBatch


class Workspace(NamedTuple):
    batch: Batch
    round: Round
    watch: WorkspaceWatch


def workspace_reset(batch: Batch) -> Workspace:
    (assumptions, worlds, membership, verdicts), path, watch = zero_workspace(batch)
    round_ = Round(
        code=batch.device.upload("code", batch.code),
        tasks=batch.device.upload("tasks", batch.tasks),
        assumptions=assumptions,
        worlds=worlds,
        membership=membership,
        verdicts=verdicts,
        task_count=len(batch.tasks),
        literal_count=batch.layout.literal_count,
        candidate_bits=batch.candidate_bits,
    )
    trace_reset(batch, path)
    return Workspace(batch, round_, watch)


def zero_workspace(batch: "Batch | RowBatch") -> tuple[list[Buffer], KernelPath, WorkspaceWatch]:
    """Returns the four buffers, where they were zeroed, and a watch that validation must end."""
    device, sizes = batch.device, _sizes(batch.layout)
    buffers = [
        device.buffer(name, capacity + GUARD_BYTES)
        for name, capacity in zip(WORKSPACE, _sizes(batch.capacity), strict=True)
    ]
    paths: set[KernelPath] = {device.zero(*part) for part in zip(buffers, sizes, strict=True)}
    (path,) = paths
    return buffers, path, WorkspaceWatch(device, buffers, sizes, batch.number)


def _sizes(layout: WorkspaceLayout) -> list[int]:
    return [
        layout.candidate_assumption_bytes,
        layout.world_view_bytes,
        layout.model_membership_bytes,
        layout.rejection_reason_bytes,
    ]


def trace_reset(batch: "Batch | RowBatch", path: KernelPath) -> None:
    ledger = batch.device.take_ledger()
    row = WorkspaceResetRow(
        candidate_assumption_bytes=ledger.zeroed_bytes[ASSUMPTIONS],
        world_view_bytes=ledger.zeroed_bytes[WORLDS],
        model_membership_bytes=ledger.zeroed_bytes[MEMBERSHIP],
        rejection_reason_bytes=ledger.zeroed_bytes[VERDICTS],
        device_zero_ops=ledger.zero_ops.total(),
        host_write_ops=host_writes(ledger),
        path=path,
        path_reason=batch.path_reason,
        layout=batch.layout,
        allocations=ledger.allocations.total(),
        bytes_to_device=ledger.bytes_to_device,
        bytes_to_host=ledger.bytes_to_host,
    )
    batch.trace(row)
    row.require_matches_layout(f"{batch.observer.stage}, round {batch.number}", batch.layout)

"""A row of each trace table. The store adds `run_id`, `stage`, `attempt` and `round` to all."""

from datetime import datetime
from typing import Literal

from .candidates import CandidateGenerationTrace, KernelTiming
from .counters import Certification, RuntimeCounters
from .record import U32, U64, Record
from .workspace import WorkspaceLayout, WorkspaceResetTrace

DevicePolicy = Literal["auto", "cuda", "cpu"]
KernelPath = Literal["device", "cpu"]


class RowKey(Record):
    run_id: str
    stage: str | None = None
    attempt: U32 | None = None
    round: U64 | None = None


class RunRow(Record):
    pipeline: str
    status: Literal["running", "completed", "failed", "cancelled", "crashed"]
    started_at: datetime
    ended_at: datetime | None = None
    versions: dict[str, str]
    machine: str
    device_policy: DevicePolicy
    params: dict[str, str]
    flow_run_id: str | None = None
    error: str | None = None


class StageRow(Record):
    kind: str
    status: Literal["completed", "failed", "cancelled"]
    device_policy: DevicePolicy | None
    """Only where the stage sets its own."""
    started_at: datetime
    ended_at: datetime
    rows_in: U64
    rows_out: U64
    peak_memory_bytes: U64
    input_digest: str
    output_digest: str | None
    error: str | None
    reused_from: str | None = None


class PlanRow(Record):
    layer: U64
    cut: Literal["none", "lowest_layer", "independent_parts"]
    atoms: U64
    rules: U64
    components: U64 = 0
    shapes: U64 = 0
    kernel_components: U64 = 0
    search_components: U64 = 0
    backtracking_components: U64 = 0
    kernel_shapes: U64 = 0
    search_shapes: U64 = 0


class WorkspaceResetRow(WorkspaceResetTrace):
    path: KernelPath
    path_reason: str
    layout: WorkspaceLayout
    allocations: U32
    bytes_to_device: U64
    bytes_to_host: U64


class LaunchRow(Record):
    """What the device layer saw during one step of a round."""

    path: KernelPath
    instruction_set: str
    threads: U32
    kernel_launches: U32
    host_write_ops: U32
    bytes_to_device: U64
    bytes_to_host: U64
    kernel_timing: KernelTiming | None = None


class CandidateGenerationRow(LaunchRow, CandidateGenerationTrace):
    pass


class ModelFilteringRow(LaunchRow):
    candidates: U64
    slices: U64
    lanes_evaluated: U64
    stable_models: U64


class WorldViewValidationRow(LaunchRow):
    accepted: U64
    rejected_no_belief_set: U64
    rejected_assumption: U64
    rejected_constraint: U64
    rejected_unfounded: U64 = 0
    rejected_not_maximal: U64 = 0


class RuntimeCountersRow(RuntimeCounters):
    verdict: Certification


class SearchRow(Record):
    path: Literal["cpu"]
    atoms: U64
    rules: U64
    subjective_atoms: U64
    reason: Literal["head_cycle", "too_large", "forced"]
    candidates_tested: U64
    counter_models: U64
    world_views: U64
    exhausted: bool
    seconds: float


class FileRow(Record):
    role: Literal["pipeline", "rules", "table", "result"]
    name: str
    file: str
    digest: str
    rows: U64 | None = None


class DomainRow(Record):
    predicate: str
    source: str
    column_name: str
    blanks: U64
    declared: bool
    domain: list[str]


class WarningRow(Record):
    message: str


class AuditRow(Record):
    name: str
    built_in: bool
    offending_rows: U64


TRACE_TABLES: dict[str, type[Record]] = {
    "runs": RunRow,
    "stages": StageRow,
    "plans": PlanRow,
    "workspace_reset": WorkspaceResetRow,
    "candidate_generation": CandidateGenerationRow,
    "model_filtering": ModelFilteringRow,
    "world_view_validation": WorldViewValidationRow,
    "runtime_counters": RuntimeCountersRow,
    "search": SearchRow,
    "files": FileRow,
    "domains": DomainRow,
    "warnings": WarningRow,
    "audits": AuditRow,
}

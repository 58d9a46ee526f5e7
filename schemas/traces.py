"""The trace tables. The store adds `run_id`, `stage`, `attempt` and `round` to every row."""

from .bound_traces import BoundRow
from .join_traces import JoinRow
from .load_traces import LoadRow
from .record import Record
from .run_traces import AuditRow, FileRow, RunRow, StageRow, WarningRow
from .solver_traces import (
    CandidateGenerationRow,
    DomainRow,
    ModelFilteringRow,
    PlanRow,
    RuntimeCountersRow,
    SearchRow,
    WorkspaceResetRow,
    WorldViewValidationRow,
)
from .tensor_traces import GdnCarryRow, RowJetRow
from .verify_traces import VerificationRow

TRACE_TABLES: dict[str, type[Record]] = {
    "runs": RunRow,
    "stages": StageRow,
    "load": LoadRow,
    "joins": JoinRow,
    "plans": PlanRow,
    "workspace_reset": WorkspaceResetRow,
    "candidate_generation": CandidateGenerationRow,
    "model_filtering": ModelFilteringRow,
    "world_view_validation": WorldViewValidationRow,
    "runtime_counters": RuntimeCountersRow,
    "search": SearchRow,
    "bounds": BoundRow,
    "verifications": VerificationRow,
    "row_jet": RowJetRow,
    "gdn_carry": GdnCarryRow,
    "files": FileRow,
    "domains": DomainRow,
    "warnings": WarningRow,
    "audits": AuditRow,
}
TABLE_OF_RECORD = {record: table for table, record in TRACE_TABLES.items()}

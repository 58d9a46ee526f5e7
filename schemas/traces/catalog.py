"""The trace tables. The store adds `run_id`, `stage`, `attempt` and `round` to every row."""

from .bounds import BoundRow
from .joins import JoinRow
from .load import LoadRow
from .record import Record
from .runs import AuditRow, FileRow, RunRow, StageRow, WarningRow
from .solver import (
    CandidateGenerationRow,
    DomainRow,
    ModelFilteringRow,
    PlanRow,
    RuntimeCountersRow,
    SearchRow,
    WorkspaceResetRow,
    WorldViewValidationRow,
)
from .tensors import GdnCarryRow, RowJetRow
from .verify import VerificationRow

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

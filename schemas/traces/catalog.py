"""Lists the trace tables. The store adds `run_id`, `stage`, `attempt` and `round` to every row."""

from . import (
    bounds,
    joins,
    load,
    partitions,
    plain_sql,
    rows,
    runs,
    settling,
    solver,
    tensors,
    verify,
)
from .record import Record

TRACE_TABLES: dict[str, type[Record]] = {
    "runs": runs.RunRow,
    "stages": runs.StageRow,
    "load": load.LoadRow,
    "partitions": partitions.PartitionRow,
    "joins": joins.JoinRow,
    "settling": settling.SettlingRow,
    "placements": solver.PlacementRow,
    "plans": solver.PlanRow,
    "workspace_reset": solver.WorkspaceResetRow,
    "candidate_generation": solver.CandidateGenerationRow,
    "model_filtering": solver.ModelFilteringRow,
    "world_view_validation": solver.WorldViewValidationRow,
    "runtime_counters": solver.RuntimeCountersRow,
    "row_batches": rows.RowBatchRow,
    "row_totals": rows.RowTotalRow,
    "search": solver.SearchRow,
    "bounds": bounds.BoundRow,
    "plain_sql": plain_sql.PlainSqlRow,
    "verifications": verify.VerificationRow,
    "row_jet": tensors.RowJetRow,
    "gdn_carry": tensors.GdnCarryRow,
    "files": runs.FileRow,
    "domains": solver.DomainRow,
    "warnings": runs.WarningRow,
    "audits": runs.AuditRow,
}
TABLE_OF_RECORD = {record: table for table, record in TRACE_TABLES.items()}

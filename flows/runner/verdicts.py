"""Turns what an audit found into the row that the store keeps of it."""

from typing import TYPE_CHECKING

from ...schemas.traces.runs import AuditRow
from ..terminal import text_rows

if TYPE_CHECKING:
    from ...stages.audits.auditing import Finding

KEPT_OFFENDING_ROWS = 1000


def verdict_of(finding: "Finding") -> AuditRow:
    """Returns the trace row of an audit, with the first of its offending rows."""
    rows = finding.rows if finding.offending_rows else None
    return AuditRow(
        name=finding.name,
        built_in=finding.built_in,
        offending_rows=finding.offending_rows,
        sample_columns=[] if rows is None else rows.column_names,
        sample=[] if rows is None else text_rows(rows[:KEPT_OFFENDING_ROWS]),
    )

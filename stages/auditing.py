"""Runs audits: each is one SELECT, and passes when it returns nothing."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from .database import create_view
from .store.layout import Store
from .store.reader import open_traces, rows_of, table_of
from .store.recorder import file_digest

BUILT_IN = Path(__file__).parent / "audits"
STEPS = ("workspace_reset", "candidate_generation", "model_filtering", "world_view_validation")


@dataclass(frozen=True)
class Finding:
    name: str
    built_in: bool
    offending_rows: int
    rows: pa.Table | None = None
    """None for a verdict that was read back from the store."""


def built_in_findings(store: Store, run_id: str | None) -> list[Finding]:
    """Audits the traces of one run, or of all."""
    with open_traces(store, run_id) as connection:
        files = [
            row["file"]
            for row in rows_of(connection, "select distinct file from files where file > ''")
        ]
        digests = [file_digest(store.root / file) for file in files]
        connection.register(
            "files_on_disk",
            pa.table([files, digests], schema=pa.schema({"file": "string", "digest": "string"})),
        )
        steps = " union all by name ".join(
            f"select '{step}' as step, * from {step}" for step in STEPS
        )
        create_view(connection, "steps", f"({steps})")
        findings = []
        for path in sorted(BUILT_IN.glob("*.sql")):
            rows = table_of(connection, path.read_text(encoding="utf-8"))
            findings.append(Finding(path.stem.replace("_", "-"), True, rows.num_rows, rows))
        return findings


def recorded_findings(store: Store, run_id: str | None) -> list[Finding]:
    """What the pipelines' own audits found when they ran."""
    with open_traces(store, run_id, ["audits"]) as connection:
        verdicts = rows_of(
            connection,
            "select name, sum(offending_rows)::bigint as rows from audits "
            "where not built_in group by name order by name",
        )
    return [Finding(verdict["name"], False, verdict["rows"]) for verdict in verdicts]

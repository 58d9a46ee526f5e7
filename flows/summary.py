"""What a run did, and what its audits found, as text or JSON."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..stages.logic.answer import Answer
from .answer_text import answer_lines, engine_lines
from .run import Run
from .terminal import count, plain_rows, print_lines, print_table, printable

if TYPE_CHECKING:
    from ..stages.auditing import Finding

SAMPLE_ROWS = 5


def print_findings(findings: "Sequence[Finding]") -> None:
    for finding in findings:
        name = printable(finding.name) + ("" if finding.built_in else " (the pipeline's own)")
        if not finding.offending_rows:
            print(f"  pass  {name}")
            continue
        print(f"  FAIL  {name}: {count(finding.offending_rows, 'row')}")
        if finding.rows is not None:
            print_table(finding.rows.column_names, plain_rows(finding.rows[:SAMPLE_ROWS]))


def findings_as_json(findings: "Sequence[Finding]") -> list[dict[str, Any]]:
    return [
        {
            "name": finding.name,
            "built_in": finding.built_in,
            "passed": not finding.offending_rows,
            "offending_rows": finding.offending_rows,
            "sample": [] if finding.rows is None else plain_rows(finding.rows[:SAMPLE_ROWS]),
        }
        for finding in findings
    ]


def print_run(run: Run, published: bool) -> None:
    for stage in run.pipeline.stages:
        result = run.results[stage.name]
        if isinstance(result.detail, Answer):
            print(f"{stage.name}:")
            print_lines(answer_lines(result.detail), "  ")
            print_lines(engine_lines(run.traces[stage.name]), "  ")
        elif result.tables:
            print(f"{stage.name}: {count(sum(map(len, result.tables.values())), 'row')}")
    print("Audits:")
    print_findings(run.findings)
    for path, rows in run.publication.rows.items() if published else ():
        print(printable(f"Exported {count(rows, 'row')} to {path}"))
    print(f"Run {run.recorder.run_id} {'completed' if published else 'failed'}.")


def run_as_json(run: Run, published: bool) -> dict[str, Any]:
    return {
        "run_id": run.recorder.run_id,
        "status": "completed" if published else "failed",
        "tables": {
            ".".join(filter(None, [stage, name])): table.num_rows
            for stage, result in run.results.items()
            for name, table in result.tables.items()
        },
        "audits": findings_as_json(run.findings),
        "exports": [str(path) for path in run.publication.rows if published],
    }

"""What a run did, and what its audits found, as text or JSON."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ...schemas.settings.solve import SolveSettings
from ...schemas.traces.launches import LaunchRow
from ..terminal import count, plain_rows, print_lines, print_table, printable
from .evidence import paths_taken

if TYPE_CHECKING:
    from ...stages.audits.auditing import Finding
    from ..runner.run import Run

SAMPLE_ROWS = 5
MOST_TABLES = 30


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


def stage_lines(run: "Run", stage: str) -> Iterator[str]:
    finished = run.finished[stage]
    result, source = finished.result, finished.row.reused_from
    answers = [kept for kept in finished.files if kept.known is not None]
    rows = f" {count(finished.row.rows_out, 'row')}" if result.tables and not answers else ""
    if source or result.tables or finished.row.kind == "solve":
        yield f"{stage}:{rows}" + (f"{',' * bool(rows)} reused from run {source}" if source else "")
    if finished.row.kind == "solve":
        from .answer_text import answer_lines, engine_lines
        from .bound_text import bound_lines

        # The answer itself stays behind where a stage is reused, or runs in another process.
        counts = (f"{one.name}: {one.known:,} known, {one.possible:,} possible" for one in answers)
        lines = list(answer_lines(result.detail) if result.detail else counts)
        if not result.detail and len(lines) > MOST_TABLES:
            lines[MOST_TABLES:] = [f"... and {count(len(lines) - MOST_TABLES, 'more table')}"]
        settings = next(one.settings for one in run.pipeline.stages if one.name == stage)
        assert isinstance(settings, SolveSettings)
        lines += bound_lines(settings, result.tables)
        yield from (
            f"  {line}" for line in (*lines, *(() if source else engine_lines(finished.rows)))
        )
    elif any(isinstance(row, LaunchRow) for row in finished.rows):
        yield f"  on {paths_taken(finished.rows)}"


def print_run(run: "Run", published: bool) -> None:
    for stage in run.pipeline.stages:
        print_lines(stage_lines(run, stage.name))
    print("Audits:")
    print_findings(run.findings)
    for path, rows in run.publication.rows.items() if published else ():
        print(printable(f"Exported {count(rows, 'row')} to {path}"))
    print(f"Run {run.recorder.run_id} {'completed' if published else 'failed'}.")


def run_as_json(run: "Run", published: bool) -> dict[str, Any]:
    stages = {stage.name: run.finished[stage.name] for stage in run.pipeline.stages}
    return {
        "run_id": run.recorder.run_id,
        "status": "completed" if published else "failed",
        "tables": {
            ".".join(filter(None, [stage, name])): table.num_rows
            for stage, finished in stages.items()
            for name, table in finished.result.tables.items()
        },
        "reused": {
            name: one.row.reused_from for name, one in stages.items() if one.row.reused_from
        },
        "audits": findings_as_json(run.findings),
        "exports": [str(path) for path in run.publication.rows if published],
    }

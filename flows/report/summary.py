"""Says what a run did and what its audits found, as text or JSON."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ...schemas.settings.solve import SolveSettings
from ...schemas.traces.launches import LaunchRow
from ...schemas.traces.plain_sql import as_json, by_view
from ..terminal import count, plain_rows, print_lines, print_table, printable
from .evidence import paths_taken

if TYPE_CHECKING:
    from ...stages.audits.auditing import Finding
    from ..pipeline.pipeline import Stage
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


def stage_lines(run: "Run", stage: "Stage") -> Iterator[str]:
    finished, solves = run.finished[stage.name], stage.kind.solves
    result, source = finished.result, finished.row.reused_from
    answers = [kept for kept in finished.files if kept.known is not None]
    rows = f" {count(finished.row.rows_out, 'row')}" if result.tables and not answers else ""
    if source or result.tables or solves:
        yield f"{stage.name}:{rows}" + (
            f"{',' * bool(rows)} reused from run {source}" if source else ""
        )
    if solves:
        from ...stages.engine.answers.answer import Answer
        from .answer_text import answer_lines, bound_lines, engine_lines

        # The answer itself stays behind where a stage is reused, or runs in another process.
        if isinstance(result.detail, Answer):
            lines = list(answer_lines(result.detail))
        else:
            lines, plain = [], by_view(finished.rows)
            for kept in answers[:MOST_TABLES]:
                lines.append(f"{kept.name}: {kept.known:,} known, {kept.possible:,} possible")
                lines += [f"  {plain[kept.name].sentence}"] if kept.name in plain else []
            if len(answers) > MOST_TABLES:
                lines.append(f"... and {count(len(answers) - MOST_TABLES, 'more table')}")
        assert isinstance(stage.settings, SolveSettings)
        lines += bound_lines(stage.settings, result.tables)
        lines += [] if source else engine_lines(finished.rows)
        yield from (f"  {line}" for line in lines)
    elif any(isinstance(row, LaunchRow) for row in finished.rows):
        yield f"  on {paths_taken(finished.rows)}"


def print_run(run: "Run", published: bool) -> None:
    for stage in run.pipeline.stages:
        print_lines(stage_lines(run, stage))
    print("Audits:")
    print_findings(run.findings)
    for path, rows in run.publication.rows.items() if published else ():
        print(printable(f"Exported {count(rows, 'row')} to {path}"))
    print(f"Run {run.recorder.run_id} {'completed' if published else 'failed'}.")


def run_as_json(run: "Run", published: bool) -> dict[str, Any]:
    sources = {stage: run.finished[stage].row.reused_from for stage in run.pipeline.graph}
    plain = {
        f"{stage}.{view}": counts
        for stage in run.pipeline.graph
        for view, counts in as_json(run.finished[stage].rows).items()
    }
    return {
        "run_id": run.recorder.run_id,
        "status": "completed" if published else "failed",
        "tables": {name: table.num_rows for name, table in run.tables.items()},
        "reused": {stage: source for stage, source in sources.items() if source},
        **({"plain_sql": plain} if plain else {}),
        "audits": findings_as_json(run.findings),
        "exports": [str(path) for path in run.publication.rows if published],
    }

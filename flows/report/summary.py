"""Says what a run did and what its audits found, as text or JSON."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from ...schemas.settings.solve import SolveSettings
from ...schemas.traces.launches import LaunchRow
from ...schemas.traces.partitions import PartitionRow, partition_lines
from ...schemas.traces.plain_sql import as_json, by_view
from ..terminal import count, plain_rows, print_lines, print_table, printable

if TYPE_CHECKING:
    from ...stages.audits.auditing import Finding
    from ..pipeline.pipeline import Stage
    from ..runner.execution import Finished
    from ..runner.run import Run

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


def stage_lines(run: "Run", stage: "Stage", verbose: bool = False) -> Iterator[str]:
    """Yields what a stage made. With `verbose` it adds what did the work."""
    finished, solves = run.finished[stage.name], stage.kind.solves
    result, source = finished.result, finished.row.reused_from
    has_answers = solves or any(kept.known is not None for kept in finished.files)
    rows = f" {count(finished.row.rows_out, 'row')}" if result.tables and not has_answers else ""
    if source or result.tables or solves:
        yield f"{stage.name}:{rows}" + (
            f"{',' * bool(rows)} reused from run {source}" if source else ""
        )
    yield from (f"  {line}" for line in partition_lines(finished.rows))
    if solves:
        from .answer_text import engine_lines

        assert isinstance(stage.settings, SolveSettings)
        lines = [*_answer_lines(stage.settings, finished)]
        lines += engine_lines(finished.rows) if verbose and not source else []
        yield from (f"  {line}" for line in lines if line)
    elif verbose and any(isinstance(row, LaunchRow) for row in finished.rows):
        from .evidence import devices

        yield f"  on {devices(finished.rows)}"


def _answer_lines(settings: SolveSettings, finished: "Finished") -> Iterator[str]:
    """From the tables, since only they are at hand where a stage is reused or ran elsewhere."""
    from .answer_text import bound_lines, world_view_line
    from .view_text import view_lines

    tables, found, more = finished.result.tables, finished.row.world_views, finished.row.more
    if found is not None and (found != 1 or more is not False):
        yield world_view_line(found, more)
    names = [kept.name for kept in finished.files if kept.known is not None]
    names.sort(key=lambda name: name not in settings.outputs)
    titles = {name: f"{name} over {own.over}" for name, own in settings.outputs.items() if own.over}
    if found != 0:
        results = {name: tables[name] for name in names}
        yield from view_lines(results, found, by_view(finished.rows), titles)
    yield from bound_lines(settings, tables)


def print_run(run: "Run", published: bool, verbose: bool = False) -> None:
    for stage in run.pipeline.stages:
        print_lines(stage_lines(run, stage, verbose))
    print("Audits:")
    listed = [own for own in run.findings if verbose or own.offending_rows or not own.built_in]
    if folded := len(run.findings) - len(listed):
        print(f"  pass  {count(folded, 'built-in audit')}")
    print_findings(listed)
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
    files = [
        {"stage": stage, **dict(row)}
        for stage in run.pipeline.graph
        for row in run.finished[stage].rows
        if isinstance(row, PartitionRow)
    ]
    return {
        "run_id": run.recorder.run_id,
        "status": "completed" if published else "failed",
        "tables": {name: table.num_rows for name, table in run.tables.items()},
        "reused": {stage: source for stage, source in sources.items() if source},
        **({"partitions": files} if files else {}),
        **({"plain_sql": plain} if plain else {}),
        "audits": findings_as_json(run.findings),
        "exports": [str(path) for path in run.publication.rows if published],
    }

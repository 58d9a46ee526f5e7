"""Defines the commands that read or tidy a store: `audit`, `query`, `runs`, `report`, `store`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ...schemas.errors import AuditError, InputError
from ..terminal import count, plain_rows, print_csv, print_json, print_table
from .options import FormatOption, RunArgument, StoreOption, open_store, show, terminal

MOST_TEXT_ROWS = 1000
MOST_TEXT_RUNS = 100

app = typer.Typer()
upkeep = typer.Typer(
    help="Compact or prune the store.", no_args_is_help=True, rich_markup_mode=None
)
app.add_typer(upkeep, name="store")

QueryFormat = Literal["text", "json", "csv"]


@app.command()
def audit(
    run: RunArgument = None,
    every_run: Annotated[bool, typer.Option("--all", help="Audit every run.")] = False,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Check a run's traces and files against what they should be."""
    from ...stages.audits.auditing import built_in_findings, recorded_findings
    from ...stages.store.reader import find_run
    from ..report.summary import findings_as_json, print_findings

    if run and every_run:
        raise InputError("Give a run or --all, not both.")
    opened = open_store(store)
    found = find_run(opened, run)
    run_id = None if every_run else found["run_id"]
    findings = built_in_findings(opened, run_id, terminal.progress)
    findings += recorded_findings(opened, run_id)
    terminal.clear()
    failed = sum(finding.offending_rows > 0 for finding in findings)
    if output_format == "json":
        print_json({"run_id": run_id, "passed": not failed, "audits": findings_as_json(findings)})
    else:
        print("Every run:" if every_run else f"Run {run_id}, {found['status']}:")
        print_findings(findings)
    if failed:
        raise AuditError(f"{failed} of {len(findings)} audits failed.")


@app.command()
def query(
    sql: Annotated[str, typer.Argument(metavar="SQL", help="One SELECT.")],
    run: Annotated[str | None, typer.Option(metavar="RUN", help="See only this run.")] = None,
    output_format: Annotated[QueryFormat, typer.Option("--format")] = "text",
    store: StoreOption = None,
) -> None:
    """Ask the store a question in SQL: trace tables by name, results as `stage.output`."""
    from ...stages.store.query import query_store

    table = query_store(open_store(store), sql, run)
    shown = table[:MOST_TEXT_ROWS] if output_format == "text" else table
    rows = plain_rows(shown)
    if output_format == "json":
        print_json(rows)
    elif output_format == "csv":
        print_csv(table.column_names, rows)
    else:
        print_table(table.column_names, rows)
        if len(rows) < len(table):
            print(f"... and {len(table) - len(rows):,} more rows. --format csv prints them all.")


@app.command()
def runs(output_format: FormatOption = "text", store: StoreOption = None) -> None:
    """List the runs in the store, the latest first."""
    from ...stages.store.reader import runs_table

    found = runs_table(open_store(store)).to_pylist()
    if output_format == "json":
        print_json(found)
        return
    for row in found[:MOST_TEXT_RUNS]:
        row["started (UTC)"] = f"{row['started_at']:%Y-%m-%d %H:%M:%S}"
        row["seconds"] = (
            row["ended_at"] and f"{(row['ended_at'] - row['started_at']).total_seconds():.1f}"
        )
    print_table(
        ["run_id", "pipeline", "status", "started (UTC)", "seconds"], found[:MOST_TEXT_RUNS]
    )
    if len(found) > MOST_TEXT_RUNS:
        print(f"... and {len(found) - MOST_TEXT_RUNS:,} earlier runs. --format json has them all.")


@app.command()
def report(
    run: RunArgument = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FILE", help="[default: report-RUN.html]")
    ] = None,
    no_rows: Annotated[
        bool, typer.Option("--no-rows", help="Leave out the tables' rows, for sharing.")
    ] = False,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Write one HTML page of a run's decisions, what changed, and how it ran."""
    from ...stages.store.reader import find_run
    from ..report.page import write_report

    opened = open_store(store)
    run_id = find_run(opened, run)["run_id"]
    path = out or Path(f"report-{run_id}.html")
    write_report(opened, run_id, path, not no_rows, terminal.progress)
    show(output_format, {"run_id": run_id, "path": str(path)}, [f"Wrote {path}"])


@upkeep.command()
def compact(output_format: FormatOption = "text", store: StoreOption = None) -> None:
    """Merge the finished runs' trace files. Runs also do this by themselves."""
    from ...stages.store import maintenance

    done = maintenance.compact(
        open_store(store),
        terminal.progress,
        lambda: terminal.progress("waiting for the store's other users"),
    )
    line = f"Compacted {count(done.files_before, 'trace file')} into {done.files_after:,}."
    show(output_format, done._asdict(), [line])


@upkeep.command()
def prune(
    older_than: Annotated[str, typer.Option(metavar="AGE", help="Such as 90d, 12h or 4w.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Remove the runs that started before an age, with their results."""
    from datetime import UTC, datetime, timedelta

    from ...schemas.settings.stage import as_age
    from ...stages.store import maintenance

    try:
        before = datetime.now(UTC) - timedelta(seconds=as_age(older_than))
    except ValueError as error:
        raise InputError(f"--older-than: {error}.") from None
    done = maintenance.prune(open_store(store), before, dry_run, terminal.progress)
    verb = "Would remove" if dry_run else "Removed"
    lines = [f"{verb} {count(len(done.runs), 'run')}, about {done.bytes / 2**20:,.1f} MiB."]
    listed = done.runs if len(done.runs) <= 20 else (done.runs[0], "...", done.runs[-1])
    lines += [f"  {run_id}" for run_id in listed]
    if kept := done.kept_as_evidence:
        lines += [f"{count(len(kept), 'older run')} must stay: later ones reused their results."]
    show(output_format, {"dry_run": dry_run} | done._asdict(), lines)

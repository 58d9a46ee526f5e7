"""The command line. Each command imports what it needs, since imports are most of a small run."""

import contextlib
import gc
import io
import os
import shlex
import signal
import sys
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer

from .. import __version__
from ..schemas.errors import AuditError, InputError, KenflowError
from ..stages.files import is_utf8
from . import solve_command
from .options import FormatOption, StoreOption, named_values, repeated, terminal
from .terminal import plain_rows, print_csv, print_json, print_table, printable

MOST_TEXT_ROWS = 1000

app = typer.Typer(
    help="What is known, and what is only possible, over incomplete data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

QueryFormat = Literal["text", "json", "csv"]


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"kenflow {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    pass


app.add_typer(solve_command.app)


@app.command()
def run(
    pipeline: Annotated[Path, typer.Argument(metavar="PIPELINE", help="A pipeline's YAML file.")],
    param: Annotated[list[str], repeated("--param", "NAME=VALUE", "Set a parameter.")] = [],
    local: Annotated[bool, typer.Option("--local", help="Run without Prefect.")] = False,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Run a pipeline, audit it, and publish its exports."""
    from ..stages.store.layout import Store
    from .pipeline_file import read_pipeline
    from .prefect_environment import prepare_for_import
    from .run import Run, run_locally
    from .summary import print_run, run_as_json

    checked = read_pipeline(pipeline, named_values("--param", "NAME=VALUE", param))
    current = Run(checked, Store.open(store, create=True), terminal)

    def report(published: bool) -> None:
        terminal.clear()
        if output_format == "json":
            print_json(run_as_json(current, published))
        else:
            print_run(current, published)

    try:
        with current.recording():
            checked.check_inputs()
            if local:
                run_locally(current)
            else:
                prepare_for_import()
                from .prefect_flow import run_as_flow

                run_as_flow(current)
    except AuditError:
        report(published=False)
        raise
    report(published=True)


@app.command()
def audit(
    run: Annotated[
        str | None, typer.Argument(metavar="[RUN]", help="[default: the latest]")
    ] = None,
    every_run: Annotated[bool, typer.Option("--all", help="Audit every run.")] = False,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Check a run's traces and files against what they should be."""
    from ..stages.auditing import built_in_findings, recorded_findings
    from ..stages.store.layout import Store
    from ..stages.store.reader import find_run
    from .summary import findings_as_json, print_findings

    if run and every_run:
        raise InputError("Give a run or --all, not both.")
    opened = Store.open(store)
    found = find_run(opened, run)
    run_id = None if every_run else found["run_id"]
    findings = built_in_findings(opened, run_id) + recorded_findings(opened, run_id)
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
    from ..stages.store.layout import Store
    from ..stages.store.reader import query_store

    table = query_store(Store.open(store), sql, run)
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
    from ..stages.store.layout import Store
    from ..stages.store.reader import list_runs

    found = list_runs(Store.open(store))
    if output_format == "json":
        print_json(found)
        return
    for row in found:
        row["started (UTC)"] = f"{row['started_at']:%Y-%m-%d %H:%M:%S}"
        row["seconds"] = (
            row["ended_at"] and f"{(row['ended_at'] - row['started_at']).total_seconds():.1f}"
        )
    print_table(["run_id", "pipeline", "status", "started (UTC)", "seconds"], found)


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    example: Annotated[
        str, typer.Option(metavar="NAME", help="scholarships, conformant-plan or census.")
    ] = "scholarships",
) -> None:
    """Start from an example pipeline."""
    from .examples import copy_example

    copy_example(example, directory)
    pipeline = shlex.quote(str(directory / "pipeline.yaml"))
    print(f"Copied the {example} example. Next: kenflow run {pipeline}")


def main() -> NoReturn:
    # Imports make many objects and no garbage, and collecting among them is a tenth of start-up.
    gc.set_threshold(100_000)
    # Looking for pydantic's plugins opens every installed package's metadata.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    # NumPy's BLAS threads would otherwise spin for work that never comes, on cores that we want.
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    status = 0
    try:
        if odd := [argument for argument in sys.argv[1:] if not is_utf8(argument)]:
            raise InputError(f"The argument {odd[0]!a} is not UTF-8. Rename or retype it.")
        app(prog_name="kenflow")
    except SystemExit as request:
        status = request.code if isinstance(request.code, int) else 1
    except KenflowError as error:
        terminal.clear()
        sys.stdout.flush()
        print(printable(str(error)), file=sys.stderr)
        status = error.exit_status
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(BrokenPipeError):
            stream.flush()
    # All is written. An orderly exit would only wait for a large grounding to stop or be freed.
    os._exit(status)

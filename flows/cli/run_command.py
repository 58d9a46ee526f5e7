"""Defines the `run` command: one run of a pipeline, or a backfill of many."""

import contextlib
from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas.errors import AuditError, InputError, KenflowError
from ..terminal import keeping_stdout_for_results, print_json
from .options import (
    FormatOption,
    ParamOption,
    PipelineArgument,
    StoreOption,
    VerboseOption,
    named_values,
    open_store,
    terminal,
)

if TYPE_CHECKING:
    from ..pipeline.pipeline import GivenParams
    from .runner import Runner

app = typer.Typer()


@app.command()
def run(
    pipeline: PipelineArgument,
    param: ParamOption = [],
    local: Annotated[bool, typer.Option("--local", help="Run without Prefect.")] = False,
    resume: Annotated[
        str | None, typer.Option(metavar="RUN", help="Go on from a run that did not complete.")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Run every stage, and reuse none.")
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what would run, and why.")
    ] = False,
    first: Annotated[
        str | None,
        typer.Option("--from", metavar="DATE", help="Make a run for each day or scheduled time."),
    ] = None,
    last: Annotated[
        str | None, typer.Option("--to", metavar="DATE", help="The last day, with --from.")
    ] = None,
    missing: Annotated[
        bool, typer.Option("--missing", help="With --from, only those with no completed run.")
    ] = False,
    dask: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Spread the work over a Dask cluster.")
    ] = None,
    verbose: VerboseOption = False,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Run a pipeline, audit it, and publish its exports."""
    from ..pipeline.pandas_gate import pandas_gate
    from ..pipeline.pipeline import GivenParams

    if resume is not None and force:
        raise InputError("--resume keeps a run's results and --force keeps none. Give one.")
    if (first is None) != (last is None) or (missing and first is None):
        raise InputError("Give both ends of the period: --from 2031-01-01 --to 2031-01-31.")
    if resume is not None and first is not None:
        raise InputError("--resume is for one run. To go on with a backfill, give --missing.")
    given = GivenParams(named_values("--param", "NAME=VALUE", param))
    # It opens again if the pipeline names a cluster, or has a stage of the user's own.
    pandas_gate.is_closed = local and dask is None and resume is None
    from .runner import Runner

    with contextlib.ExitStack() as servers:
        runner = Runner(pipeline, store, local, force, dask, servers)
        if first is None or last is None:
            _run_once(runner, given, resume, dry_run, verbose, output_format == "json")
            return
        from .backfilling import Period, backfill

        backfill(runner, given, Period(first, last, missing), dry_run, output_format == "json")


def _run_once(
    runner: "Runner",
    given: "GivenParams",
    resume: str | None,
    dry_run: bool,
    verbose: bool,
    as_json: bool,
) -> None:
    from ...stages.store.layout import Store
    from ..report.summary import print_run, run_as_json
    from ..runner.resuming import read_for_run
    from ..runner.reuse import Reuse

    root = runner.store
    with keeping_stdout_for_results():
        checked, resume = read_for_run(runner.path, given, root, resume, terminal)
    if dry_run:
        from ..runner.dry_run import print_forecast

        opened = open_store(root) if Store.at(root).exists() else Store.at(root)
        print_forecast(Reuse(opened, checked, runner.force, resume), as_json)
        return
    current = runner.new_run(checked, resume)

    def report(published: bool) -> None:
        terminal.clear()
        if as_json:
            print_json(run_as_json(current, published))
        else:
            print_run(current, published, verbose)

    try:
        runner.carry_out(current, resumed_from=resume)
    except KenflowError as error:
        if isinstance(error, AuditError) and current.findings:
            report(published=False)
        if current.finished:
            error.add_note(f"To go on: {runner.again('--resume', current.recorder.run_id)}")
        raise
    report(published=True)

"""Defines the commands that work with pipeline files: `serve`, `check` and `init`."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ...schemas.errors import InputError
from ..terminal import count, keeping_stdout_for_results, print_json
from .options import (
    FormatOption,
    ParamOption,
    StoreOption,
    named_values,
    terminal,
)

app = typer.Typer()

_MOST_NAMED = 8


@app.command()
def serve(
    pipelines: Annotated[
        list[Path] | None, typer.Argument(metavar="[PIPELINE...]", help="With none, only the UI.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 for any that is free.")] = 4200,
    work_pool: Annotated[
        str | None, typer.Option(metavar="NAME", help="Leave the runs to this pool, and return.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Run pipelines on their schedules, with the Prefect server and its UI."""
    from ...stages.kind_lookup import drop_working_directory
    from ...stages.store.layout import Store
    from ..runner.housekeeping import settle_crashes
    from ..scheduling.prefect_environment import prepare_for_import

    prepare_for_import()
    drop_working_directory()
    with contextlib.suppress(KeyboardInterrupt):
        from ..scheduling import serving
        from ..scheduling.deployment import read_all

        served = read_all(pipelines or [])
        if work_pool is not None:
            serving.register_in_pool(served, Store.at(store), work_pool)
            return
        opened = Store.open(store, create=True)
        settle_crashes(opened, terminal)
        serving.serve(served, opened, port, terminal)


@app.command()
def check(
    pipeline: Annotated[Path | None, typer.Argument(metavar="PIPELINE")] = None,
    param: ParamOption = [],
    schema: Annotated[
        bool, typer.Option("--schema", help="Print the JSON Schema, for editors.")
    ] = False,
    output_format: FormatOption = "text",
) -> None:
    """Check a pipeline, and its rules against its tables, without solving. Draw its graph."""
    from ..pipeline.drawing import mermaid
    from ..pipeline.pipeline import GivenParams
    from ..pipeline.pipeline_file import read_pipeline
    from ..runner.checking import check_tables

    if schema:
        from ..pipeline.json_schema import json_schema

        with keeping_stdout_for_results():
            described = json_schema(pipeline)
        print_json(described)
        return
    if pipeline is None:
        raise InputError("Give a pipeline file to check, or --schema.")
    with keeping_stdout_for_results():
        checked = read_pipeline(pipeline, GivenParams(named_values("--param", "NAME=VALUE", param)))
        checked.check_inputs()
        findings = check_tables(checked, terminal)
    for stage, first in findings.unchecked.items():
        terminal.tell(f"`{stage}` is not checked against its tables: `{first}` must run first.")
    terminal.clear()
    if output_format == "json":
        drawn = {"name": checked.name, "graph": checked.graph, "mermaid": mermaid(checked)}
        found = {"warnings": findings.warnings, "placements": findings.placements}
        print_json(drawn | found | {"unchecked": list(findings.unchecked)})
    else:
        print(mermaid(checked))
        for line in _placement_lines(findings.placements):
            terminal.tell(line)
        warned = f", with {count(len(findings.warnings), 'warning')}" if findings.warnings else ""
        terminal.tell(f"{pipeline} is valid{warned}.")


def _placement_lines(placements: list[dict[str, str]]) -> Iterator[str]:
    """Yields a line for the predicates of a stage that go to one engine for one reason."""
    alike: dict[tuple[str, str, str], list[str]] = {}
    for row in placements:
        alike.setdefault((row["stage"], row["engine"], row["reason"]), []).append(row["predicate"])
    for (stage, engine, reason), predicates in alike.items():
        more = f" and {len(predicates) - _MOST_NAMED:,} more" * (len(predicates) > _MOST_NAMED)
        name = "row engine" if engine == "rows" else "general engine"
        yield f"`{stage}`: {name} for {', '.join(predicates[:_MOST_NAMED])}{more} ({reason})."


@app.command()
def init(
    directory: Annotated[Path, typer.Argument(metavar="DIR")],
    example: Annotated[
        str, typer.Option(metavar="NAME", help="An unknown name lists them all.")
    ] = "scholarships",
) -> None:
    """Start from an example pipeline."""
    from .examples import copy_example

    copy_example(example, directory)
    pipeline = shlex.quote(str(directory / "pipeline.yaml"))
    print(f"Copied the {example} example. Next: kenflow run {pipeline}")

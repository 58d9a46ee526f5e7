"""The `solve` command. It imports late, so that no other command pays for the solver."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from .options import FormatOption, StoreOption, named_values, repeated, terminal
from .terminal import print_json, print_lines

app = typer.Typer()

Device = Literal["auto", "cuda", "cpu"]
Engine = Literal["auto", "kernel", "search"]


@app.command()
def solve(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Rules, in `.lp` files.")],
    facts: Annotated[list[str], repeated("--facts", "NAME=PATH", "A CSV or Parquet table.")] = [],
    key: Annotated[
        list[str], repeated("--key", "NAME=COLUMN", "Load a table by key: blanks are unknowns.")
    ] = [],
    domain: Annotated[
        list[str],
        repeated("--domain", "NAME.COLUMN=VALUES", "What a blank may hold: a,b,c or 1..9 or seen."),
    ] = [],
    semantics: Annotated[str, typer.Option(help="This version solves g94.")] = "g94",
    limit: Annotated[int, typer.Option("-n", min=0, help="How many world views; 0 for all.")] = 1,
    constants: Annotated[list[str], repeated("-c", "NAME=VALUE", "Set a constant.")] = [],
    device: Annotated[Device, typer.Option(help="Where the kernels run.")] = "auto",
    engine: Annotated[Engine, typer.Option(help="Force kernels or search.")] = "auto",
    threads: Annotated[
        int | None, typer.Option(min=1, help="For host kernels. [default: all]")
    ] = None,
    output_format: FormatOption = "text",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each result table here, as Parquet.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Find the world views of some rules over some tables."""
    from ..stages.publication import check_destination
    from ..stages.store.layout import Store
    from .answer_text import answer_lines, engine_lines
    from .run import Run
    from .solve_pipeline import STAGE, solve_pipeline

    options = {
        "constants": named_values("-c", "NAME=VALUE", constants),
        "semantics": semantics,
        "world_views": limit or "all",
        "engine": engine,
        "threads": threads,
    }
    pipeline = solve_pipeline(files, facts, key, domain, device, options)
    if out is not None:
        check_destination(out / "result.parquet")
    current = Run(pipeline, Store.open(store, create=True), terminal)
    with current.recording():
        for stage in pipeline.stages:
            current.execute(stage)
        result = current.results[STAGE]
        for name, table in result.tables.items() if out else ():
            current.publication.add(Path(out or "") / f"{name}.parquet", table)
        current.publication.publish()
    terminal.clear()
    answer = result.detail
    if output_format == "json":
        print_json(
            {
                "run_id": current.recorder.run_id,
                "status": "sat" if answer.world_views else "unsat",
                "more": answer.more,
                "world_views": answer.named_views(),
            }
        )
    else:
        print_lines(answer_lines(answer))
        print_lines(engine_lines(current.traces[STAGE]))
        print(f"Run {current.recorder.run_id} completed.")

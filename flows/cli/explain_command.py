"""Defines the `explain` command, which draws the reasons for an answer as a tree."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer

from ..terminal import print_json, print_lines
from .options import FormatOption, StoreOption, terminal

app = typer.Typer()


# An atom such as `-p(1)` looks like an option.
@app.command(context_settings={"ignore_unknown_options": True})
def explain(
    atom: Annotated[
        str | None,
        typer.Argument(
            metavar="ATOM",
            help='A view\'s row, as in "invited(7)", or an atom. Not needed with no world view.',
        ),
    ] = None,
    run: Annotated[str | None, typer.Option(metavar="RUN", help="[default: the latest]")] = None,
    stage: Annotated[
        str | None, typer.Option(metavar="NAME", help="[default: each that derives the atom]")
    ] = None,
    world_view: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="[default: the first four]")
    ] = None,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Say why a row or an atom is known, possible or false, or why there is no world view."""
    from ...stages.explain.explanation import explain as explain_stored
    from ...stages.store.layout import Store
    from ...stages.store.solves import read_run

    stored = read_run(Store.open(store), run)
    solves = stored.solves(stage, failed=True)
    explanations = explain_stored(solves, atom, world_view, terminal)
    terminal.clear()
    if output_format == "json":
        print_json({"run_id": stored.run_id, "explanations": explanations})
        return
    several = {solve.stage for solve in solves if (solve.world_views or 1) > 1}
    for found in explanations:
        where = f" in world view {found['world_view']}" if found["stage"] in several else ""
        where += f" of `{found['stage']}`" if several and len(solves) > 1 else ""
        where = where or (f" in `{found['stage']}`" if len(solves) > 1 else "")
        print_lines(_lines(found, where))
    print(f"From run {stored.run_id}.")


def _lines(explanation: dict[str, Any], where: str) -> Iterator[str]:
    if explanation["atom"] is None:
        is_minimal = all(reason["kind"] != "omitted" for reason in explanation["reasons"])
        needed = ", and each is needed for that" * is_minimal
        yield f"There is no world view{where}. These conflict{needed}:"
    else:
        yield f"{explanation['atom']} is {explanation['status']}{where}."
    yield from _branches(explanation["reasons"], "")
    yield from explanation["notes"]
    yield ""


def _branches(reasons: Sequence[dict[str, Any]], indent: str) -> Iterator[str]:
    for number, reason in enumerate(reasons, 1):
        is_last = number == len(reasons)
        yield f"{indent}{'└─' if is_last else '├─'} {reason['text']}"
        yield from _branches(reason["reasons"], indent + ("   " if is_last else "│  "))

"""Defines the `doctor` command, which prints each check of `doctor.py` as it ends."""

from typing import Annotated

import typer

from ...schemas.errors import KenflowError
from ..terminal import print_json, printable
from .options import FormatOption, StoreOption, terminal

app = typer.Typer()


@app.command()
def doctor(
    local: Annotated[bool, typer.Option("--local", help="Leave Prefect out.")] = False,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Try each path on this machine, and say why any does not work."""
    from .doctor import examine

    checks = []
    for check in examine(store, not local, terminal):
        checks.append(check)
        terminal.clear()
        if output_format == "text":
            lines = [*check.detail.splitlines(), *filter(None, [check.cure])]
            text = f"\n{'':26}".join(lines)
            print(printable(f"{check.status:<8}{check.name:<18}{text}"), flush=True)
    failed = [check.name for check in checks if check.status == "failed"]
    if output_format == "json":
        print_json({"passed": not failed, "checks": [check._asdict() for check in checks]})
    if failed:
        raise KenflowError(f"Failed: {', '.join(failed)}.")

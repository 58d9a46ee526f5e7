"""Holds what the commands share: their common options, the terminal and the store."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from ...schemas.errors import InputError
from ..terminal import Terminal, print_json, print_lines

if TYPE_CHECKING:
    from ...stages.store.layout import Store

terminal = Terminal()

StoreOption = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="The store. [default: $KENFLOW_STORE or .kenflow]"),
]
FormatOption = Annotated[Literal["text", "json"], typer.Option("--format")]
VerboseOption = Annotated[
    bool, typer.Option("--verbose", "-v", help="Also say which kernels did the work, and where.")
]
RunArgument = Annotated[str | None, typer.Argument(metavar="[RUN]", help="[default: the latest]")]
PipelineArgument = Annotated[
    Path, typer.Argument(metavar="PIPELINE", help="A pipeline's YAML file.")
]


def repeated(flag: str, form: str, description: str, *aliases: str) -> typer.models.OptionInfo:
    return typer.Option(flag, *aliases, metavar=form, help=description, show_default=False)


ParamOption = Annotated[list[str], repeated("--param", "NAME=VALUE", "Set a parameter.")]


def open_store(root: Path | None) -> "Store":
    from ..runner import housekeeping

    return housekeeping.open_store(root, terminal)


def show(output_format: str, as_json: Any, lines: Iterable[str]) -> None:
    """Prints a command's result, in the format that was asked for."""
    terminal.clear()
    if output_format == "json":
        print_json(as_json)
    else:
        print_lines(lines)


def pairs(flag: str, form: str, arguments: Sequence[str]) -> list[tuple[str, str]]:
    for argument in arguments:
        if not argument.partition("=")[0] or "=" not in argument:
            raise InputError(f"{flag} {argument}: write it as {flag} {form}.")
    return [(name.strip(), value) for name, _, value in (a.partition("=") for a in arguments)]


def named_values(flag: str, form: str, arguments: Sequence[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for name, value in pairs(flag, form, arguments):
        if values.setdefault(name, value) != value:
            raise InputError(f"{flag} gives `{name}` twice. Keep one.")
    return values

"""What the commands share: their common options, and the terminal."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import typer

from ...schemas.errors import InputError
from ..terminal import Terminal

terminal = Terminal()

StoreOption = Annotated[
    Path | None,
    typer.Option("--store", metavar="DIR", help="The store. [default: $KENFLOW_STORE or .kenflow]"),
]
FormatOption = Annotated[Literal["text", "json"], typer.Option("--format")]


def repeated(flag: str, form: str, description: str) -> typer.models.OptionInfo:
    return typer.Option(flag, metavar=form, help=description, show_default=False)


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

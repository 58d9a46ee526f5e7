"""The `verify` and `diff` commands."""

import typer

app = typer.Typer()

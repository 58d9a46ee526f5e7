"""The `test` command."""

import typer

app = typer.Typer()

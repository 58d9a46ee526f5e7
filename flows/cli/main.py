"""Assembles the command line, and turns every failure into a message and an exit status.

Each command imports what it needs only when it runs, since imports are most of a small run.
"""

import contextlib
import io
import os
import signal
import sys
from typing import Annotated, NoReturn

import typer

from ... import __version__
from ...schemas.errors import InputError, KenflowError, StoppedError
from ...stages.base.files import is_utf8
from ...stages.base.scratch import remove_temporary_scratch
from ..pipeline.pandas_gate import pandas_gate
from . import (
    doctor_command,
    explain_command,
    pipeline_commands,
    run_command,
    solve_command,
    store_commands,
    testing_command,
    verify_command,
)
from .options import terminal
from .start_up import skip_what_only_other_code_needs

_TYPER_INTERRUPTED = 130
_QUICK_COMMANDS = {
    **dict.fromkeys(["solve", "eclingo"], solve_command.app),
    **dict.fromkeys(["verify", "diff"], verify_command.app),
    **dict.fromkeys(["audit", "query", "runs", "report"], store_commands.app),
    "explain": explain_command.app,
}

app = typer.Typer(
    help="What is known, and what is only possible, over incomplete data.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)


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
app.add_typer(run_command.app)
app.add_typer(pipeline_commands.app)
app.add_typer(testing_command.app)
app.add_typer(explain_command.app)
app.add_typer(verify_command.app)
app.add_typer(store_commands.app)
app.add_typer(doctor_command.app)


def _is_interrupt(failure: BaseException | None) -> bool:
    """A library that is interrupted while it loads raises an ImportError."""
    if isinstance(failure, ImportError):
        return _is_interrupt(failure.__cause__ or failure.__context__)
    return isinstance(failure, KeyboardInterrupt)


def _report(failure: BaseException) -> int:
    """Returns the exit status. A fault of kenflow's own keeps its traceback."""
    if _is_interrupt(failure):
        failure = StoppedError("Interrupted.")
    if not isinstance(failure, KenflowError):
        from ..runner.failures import explained

        if not isinstance(plain := explained(failure), KenflowError):
            raise failure
        failure = plain
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    for text in (str(failure), *getattr(failure, "__notes__", ())):
        terminal.tell(text)
    return failure.exit_status


def _load_no_more_than(group: typer.Typer) -> None:
    """For commands that are mostly start-up, and run none of a user's code."""
    app.registered_groups = [info for info in app.registered_groups if info.typer_instance is group]
    pandas_gate.is_closed = True
    skip_what_only_other_code_needs()


def main() -> NoReturn:
    sys.meta_path.insert(0, pandas_gate)
    if group := _QUICK_COMMANDS.get("".join(sys.argv[1:2])):
        _load_no_more_than(group)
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
        if status == _TYPER_INTERRUPTED:
            status = _report(StoppedError("Interrupted."))
    except (Exception, KeyboardInterrupt) as failure:
        status = _report(failure)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(BrokenPipeError):
            stream.flush()
    remove_temporary_scratch()
    # All is written. An orderly exit would only wait for a large grounding to stop or be freed.
    os._exit(status)

"""Defines the `test` command, which runs a pipeline's own tests and prints what differed."""

from typing import TYPE_CHECKING, Any

import typer

from ...schemas.errors import AuditError
from ..terminal import (
    count,
    keeping_stdout_for_results,
    print_json,
    print_table,
    printable,
    shortest,
)
from .options import FormatOption, PipelineArgument, terminal

if TYPE_CHECKING:
    from ..runner.trial import Verdict

app = typer.Typer()

MOST_DIFFERENCES = 20


@app.command("test")
def try_pipeline(
    pipeline: PipelineArgument,
    output_format: FormatOption = "text",
) -> None:
    """Try a pipeline on the rows under its `tests`. Nothing is exported or stored."""
    from ..runner.trial import read_trials

    with keeping_stdout_for_results():
        trials = read_trials(pipeline, terminal)
    verdicts = []
    for trial in trials:
        with keeping_stdout_for_results():
            verdicts.append(trial.run())
        terminal.clear()
        if output_format == "text":
            _print_verdict(verdicts[-1])
    failed = sum(not verdict.passed for verdict in verdicts)
    if output_format == "json":
        print_json({"passed": not failed, "tests": list(map(_as_json, verdicts))})
    if failed:
        raise AuditError(f"{failed:,} of {count(len(verdicts), 'test')} failed.")
    if output_format == "text":
        print(f"{count(len(verdicts), 'test')} passed.")


def _as_json(verdict: "Verdict") -> dict[str, Any]:
    return {
        "name": verdict.name,
        "passed": verdict.passed,
        "error": verdict.error,
        "differences": [difference._asdict() for difference in verdict.differences],
    }


def _print_verdict(verdict: "Verdict") -> None:
    if verdict.passed:
        print(printable(f"pass  {verdict.name}"))
        return
    print(printable(f"FAIL  {verdict.name} ({verdict.place})"))
    if verdict.error:
        print(printable(verdict.error))
    if rows := [
        {name: _as_text(value) for name, value in difference._asdict().items()}
        for difference in verdict.differences[:MOST_DIFFERENCES]
    ]:
        print_table(list(rows[0]), rows)
    if (more := len(verdict.differences) - MOST_DIFFERENCES) > 0:
        print(f"... and {count(more, 'more difference')}; --format json has them all.")


def _as_text(value: Any) -> str:
    if isinstance(value, dict):
        cells = ((name, "null" if cell is None else shortest(cell)) for name, cell in value.items())
        return ", ".join(f"{name}: {cell}" for name, cell in cells)
    return "no such row" if value is None else str(value)

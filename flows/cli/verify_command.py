"""Defines the `verify` and `diff` commands, which look again at what stored runs found."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from ...schemas.errors import AuditError, InputError
from ..terminal import print_lines, print_long_json
from .options import FormatOption, RunArgument, StoreOption, open_store, show, terminal

if TYPE_CHECKING:
    from ...schemas.traces.verify import VerificationRow

_VERDICTS = {"failed": "FAILED", "cannot_check": "cannot check", "verified": "verified"}
"""The worst first."""

app = typer.Typer()


@app.command()
def verify(
    run: RunArgument = None,
    stage: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only this `solve` stage.")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Every row and world view, however long it takes.")
    ] = False,
    sample: Annotated[
        int | None,
        typer.Option(min=1, metavar="KEYS", help="Check this many. [default: 5000, if large]"),
    ] = None,
    seed: Annotated[
        int | None,
        typer.Option(min=0, max=2**63, metavar="N", help="Of the sample. [default: the run's]"),
    ] = None,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Check a run's world views again with clingo and z3, from its stored rules and inputs."""
    from ...stages.store.solves import read_run
    from ...stages.verify.limits import EVERYTHING, Effort
    from ...stages.verify.program_text import TRUSTED
    from ...stages.verify.verification import verify_solve

    if everything and sample:
        raise InputError("Give --all or --sample, not both.")
    effort = EVERYTHING if everything else Effort()
    if sample:
        effort = effort._replace(facts_without_sampling=0, sampled_keys=sample)
    stored = read_run(open_store(store), run)
    rows = {
        solve.stage: verify_solve(solve, effort, seed, terminal.progress)
        for solve in stored.solves(stage)
    }
    verdicts = {row.verdict for row in rows.values()}
    found = {
        "run_id": stored.run_id,
        "verdict": next(verdict for verdict in _VERDICTS if verdict in verdicts),
        "stages": [{"stage": name} | row.model_dump() for name, row in rows.items()],
        "trusted": TRUSTED,
    }
    lines = [line for name, row in rows.items() for line in _verification_lines(name, row)]
    trusted = f"Trusted, and so not checked: {TRUSTED}."
    show(output_format, found, [f"Run {stored.run_id}:", *lines, trusted])
    if "failed" in verdicts:
        raise AuditError(f"Run {stored.run_id} failed verification.")


def _verification_lines(stage: str, row: "VerificationRow") -> Iterator[str]:
    under = f" under {row.semantics}" if row.semantics else ""
    sample = "" if row.seed is None else f", on a sample with --seed {row.seed}"
    yield f"{stage}: {_VERDICTS[row.verdict]}{under}{sample}"
    sides = {"fault": row.faults, "proved": row.proved, "not proved": row.not_proved}
    for label, texts in sides.items():
        yield from (f"  {label:<10}  {text}" for text in texts)


@app.command()
def diff(
    before: Annotated[str, typer.Argument(metavar="RUN", help="The earlier run.")],
    after: RunArgument = None,
    output_format: FormatOption = "text",
    store: StoreOption = None,
) -> None:
    """Say which answers changed between two runs, and whether rules, data or settings did."""
    from ...stages.store.solves import read_run
    from ..report.difference import compare, difference_as_json, difference_lines

    opened = open_store(store)
    found = compare(read_run(opened, before), read_run(opened, after))
    if output_format == "json":
        print_long_json(difference_as_json(found))
    else:
        print_lines(difference_lines(found))

"""Defines the `solve` and `eclingo` commands, which solve rules with no pipeline file."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import typer

from ...schemas.errors import InputError, KenflowError
from ..terminal import print_json, print_lines, print_long_json
from .options import StoreOption, VerboseOption, named_values, repeated, terminal

app = typer.Typer()

Device = Literal["auto", "cuda", "cpu"]
Engine = Literal["auto", "rows", "kernel", "search"]
Format = Literal["text", "json", "eclingo"]
SemanticsOption = Annotated[
    str | None,
    typer.Option(metavar="g94|k15|s16|faeel", help="[default: g94; for `.xlog`, faeel]"),
]
TimeLimitOption = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="Stop then, with what was found.")
]


class _BadProgramError(KenflowError):
    exit_status = 65


class _Renaming(NamedTuple):
    """Standard input goes through a file, whose name means nothing to the user."""

    file: str

    def warn(self, message: str) -> None:
        terminal.warn(message.replace(self.file, "<stdin>"))

    def progress(self, message: str) -> None:
        terminal.progress(message)


@app.command()
def solve(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Queries in `.sql` files, or rules in `.lp` or `.xlog`."
        ),
    ],
    facts: Annotated[
        list[str],
        repeated(
            "--facts", "NAME=PATH", "A table: CSV, .xlsx, JSON Lines, Parquet, DuckDB or SQLite."
        ),
    ] = [],
    key: Annotated[
        list[str],
        repeated("--key", "NAME=COLUMN", "A key. Rules need it for blanks to be unknowns."),
    ] = [],
    domain: Annotated[
        list[str],
        repeated("--domain", "NAME.COLUMN=VALUES", "What a blank may hold: a,b,c or 1..9 or seen."),
    ] = [],
    load: Annotated[
        list[str],
        repeated("--load", "NAME.KEY=VALUE", "Any setting of `load`, as in t.footer=1."),
    ] = [],
    semantics: SemanticsOption = None,
    limit: Annotated[int, typer.Option("-n", min=0, help="How many world views; 0 for all.")] = 1,
    constants: Annotated[
        list[str], repeated("-c", "NAME=VALUE", "Set a ${parameter} or a constant.", "--param")
    ] = [],
    device: Annotated[Device, typer.Option(help="Where the kernels run.")] = "auto",
    engine: Annotated[Engine, typer.Option(help="Force one engine.")] = "auto",
    threads: Annotated[
        int | None, typer.Option(min=1, help="For host kernels. [default: all]")
    ] = None,
    time_limit: TimeLimitOption = None,
    memory_limit: Annotated[
        str | None,
        typer.Option(metavar="SIZE", help="Such as 4GB. [default: most of what is free]"),
    ] = None,
    why: Annotated[
        bool, typer.Option("--why", help="Give each row's reason, and the blank to ask about next.")
    ] = False,
    decisive_blanks: Annotated[
        bool, typer.Option("--decisive-blanks", help="List the blanks that answers depend on.")
    ] = False,
    evidence: Annotated[
        bool, typer.Option("--evidence", help="Let the rules rule out fillings of the blanks.")
    ] = False,
    no_plain_sql: Annotated[
        bool, typer.Option("--no-plain-sql", help="Do not count what plain SQL would get wrong.")
    ] = False,
    verbose: VerboseOption = False,
    output_format: Annotated[Format, typer.Option("--format")] = "text",
    out: Annotated[
        str | None, typer.Option(metavar="DIR", help="Write each result table here, as Parquet.")
    ] = None,
    store: StoreOption = None,
) -> None:
    """Find what is known, and what is only possible, by SQL or rules over some tables."""
    from ...schemas.traces.plain_sql import as_json
    from ...stages.engine.answers.answer import Answer
    from ..report.answer_text import answer_lines, decisive_lines, engine_lines
    from ..runner.solve_run import run_solve
    from .eclingo_format import eclingo_lines
    from .solve_pipeline import out_folder, solve_pipeline

    options = _options(constants, semantics, limit, time_limit)
    options |= {"engine": engine, "threads": threads, "memory_limit": memory_limit}
    options |= {
        "why": why,
        "decisive_blanks": decisive_blanks,
        "evidence": evidence,
        "plain_sql": not no_plain_sql,
    }
    if output_format == "eclingo" and any(file.suffix.lower() == ".sql" for file in files):
        raise InputError("--format eclingo is for rules. For SQL, use --format json, or --out.")
    if output_format == "eclingo" and why:
        raise InputError("--format eclingo has no place for --why. Use --format json, or --out.")
    pipeline = solve_pipeline(files, facts, key, domain, device, options, load)
    try:
        run_id, answer, rows, stop, blanks, published = run_solve(
            pipeline, store, out_folder(out), terminal
        )
    except InputError as error:
        is_narrowed = any(getattr(stage.settings, "mentioned", None) for stage in pipeline.stages)
        if is_narrowed and "The columns are" in str(error) and ".sql:" in str(error):
            error.add_note(
                "Of a large table, or one with --key, only columns like those in the query "
                "were read."
            )
        raise
    blanks = blanks if decisive_blanks else None
    sheets = (
        {name: published[name] for name in answer.tables} if why and answer and not stop else {}
    )
    terminal.clear()
    if output_format == "json":
        views = answer.named_views() if answer else []
        status = "unknown" if stop else "sat" if views else "unsat"
        more = answer.more if answer else None
        found = {"run_id": run_id, "status": status, "more": more, "world_views": views}
        found |= {} if blanks is None else {"decisive_blanks": blanks.to_pylist()}
        if answer is None or (isinstance(answer, Answer) and not sheets):
            print_json(found)
        else:
            from ..report.view_text import rows_as_json

            tables = {name: rows_as_json(own) for name, own in (sheets or answer.tables).items()}
            print_long_json(found | {"tables": tables, "plain_sql": as_json(rows)})
    elif output_format == "eclingo":
        assert answer is None or isinstance(answer, Answer)
        print_lines(eclingo_lines(answer, stopped=bool(stop)))
    elif stop:
        if answer and answer.world_views:
            print_lines(answer_lines(answer))
        print(f"Run {run_id} was stopped, so the status is unknown.")
    elif answer:
        print_lines(answer_lines(answer, rows, sheets))
        if blanks is not None:
            print_lines(decisive_lines(blanks))
        if verbose:
            print_lines(engine_lines(rows))
        print(f"Run {run_id} completed.")
    if stop:
        raise stop


@app.command(context_settings={"ignore_unknown_options": True})
def eclingo(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[N] [FILE...]", help="[default: standard input]", show_default=False
        ),
    ] = None,
    limit: Annotated[
        int | None,
        typer.Option("-n", "--models", min=0, help="How many world views; 0 for all. [default: 1]"),
    ] = None,
    constants: Annotated[
        list[str], repeated("-c", "NAME=VALUE", "Set a constant.", "--const")
    ] = [],
    stats: Annotated[bool, typer.Option("--stats", help="Add the time and the work.")] = False,
    semantics: SemanticsOption = None,
    time_limit: TimeLimitOption = None,
    store: StoreOption = None,
) -> None:
    """Solve with eclingo's arguments, output and exit statuses."""
    import tempfile

    from ...stages.engine.answers.answer import Answer
    from ..runner.solve_run import run_solve
    from .eclingo_format import eclingo_lines, statistics_lines
    from .solve_pipeline import solve_pipeline

    start, arguments = time.monotonic(), words or []
    if unknown := [word for word in arguments if word.startswith("-") and word != "-"]:
        raise KenflowError(f"{unknown[0]} is not an option here. See kenflow eclingo --help.")
    limits = {int(word) for word in arguments if word.isdecimal()} | {limit} - {None}
    if len(limits) > 1:
        raise KenflowError("The number of world views is given twice. Keep one.")
    names = [word for word in arguments if not word.isdecimal()] or ["-"]
    if any(name.lower().endswith(".sql") for name in names):
        raise _BadProgramError("eclingo takes rules. For SQL, use kenflow solve.")
    with tempfile.TemporaryDirectory() as folder:
        piped = Path(folder) / "stdin.lp"
        if "-" in names:
            piped.write_bytes(sys.stdin.buffer.read())
        files = [piped if name == "-" else Path(name) for name in names]
        try:
            options = _options(constants, semantics, next(iter(limits), 1), time_limit or None)
            pipeline = solve_pipeline(files, [], [], [], "auto", options)
            _, answer, rows, stop, *_ = run_solve(pipeline, store, None, _Renaming(str(piped)))
        except InputError as error:
            raise _BadProgramError(str(error).replace(str(piped), "<stdin>")) from None
    terminal.clear()
    assert answer is None or isinstance(answer, Answer)
    print_lines(eclingo_lines(answer, stopped=bool(stop)))
    if stop:
        raise stop
    if stats:
        print_lines(statistics_lines(rows, time.monotonic() - start))


def _options(
    constants: list[str], semantics: str | None, limit: int | None, time_limit: float | None
) -> dict[str, Any]:
    return {
        "constants": named_values("-c", "NAME=VALUE", constants),
        "semantics": semantics,
        "world_views": limit or "all",
        "time_limit": time_limit,
    }

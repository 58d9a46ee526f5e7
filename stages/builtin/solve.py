"""The `solve` stage hands its rules and tables to the engine, and returns the result tables."""

import contextlib
from collections.abc import Collection, Mapping
from pathlib import Path

import pyarrow as pa

from ...schemas.errors import InputError, KenflowError
from ...schemas.settings.solve import DECISIVE_BLANKS, SolveSettings
from ..base.context import StageContext, StageResult
from ..base.kinds import StageKind
from ..engine.answers.answer import possible_outputs
from ..engine.language.rules import Rules
from ..engine.language.source import read_sources
from ..engine.language.xlog.checks import default_semantics
from ..engine.solve import Interrupted, TimeLimitError, solve
from ..engine.solving.views import Deadline, OutOfTimeError


def _rules(settings: SolveSettings) -> Rules:
    sources = read_sources(settings.program)
    return Rules(sources, settings.constants, settings.semantics or default_semantics(sources))


def check(settings: SolveSettings) -> Collection[str] | None:
    rules = _rules(settings)
    if settings.outputs or settings.bounds:
        from ..engine.answers.bounds.names import check_names, expected_arities

        if (arities := expected_arities(rules, bool(settings.facts))) is not None:
            check_names(settings, arities)
    shown = possible_outputs(rules.sources)
    added = _added_names(settings, [*(shown or ()), *settings.bounds])
    return None if shown is None else [*shown, *settings.bounds, *added]


def check_tables(
    settings: SolveSettings, inputs: Mapping[str, pa.Table], context: StageContext
) -> None:
    from ..engine.answers.bounds.stage_tables import check_columns
    from ..engine.checking import check_rules

    facts = {name: inputs[table] for name, table in settings.facts.items()}
    check_rules(read_sources(settings.program), facts, settings, context)
    if settings.outputs or settings.bounds:
        check_columns(_rules(settings), settings, inputs, settings.facts.values())


def _added_names(settings: SolveSettings, taken: Collection[str]) -> list[str]:
    if settings.decisive_blanks and DECISIVE_BLANKS in map(str.lower, taken):
        raise InputError(
            f"The stage has another table `{DECISIVE_BLANKS}`. Rename that predicate or bound.",
            (DECISIVE_BLANKS,),
        )
    return [DECISIVE_BLANKS] * settings.decisive_blanks


def reads(settings: SolveSettings) -> list[Path]:
    contents: list[tuple[Path, bytes]] = []
    with contextlib.suppress(InputError):  # `run` raises it, and the store then keeps the file
        read_sources(settings.program, contents)
    return [path for path, _ in contents]


def run(
    settings: SolveSettings, inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    deadline = Deadline.after(settings.time_limit)
    context.progress("reading the rules")
    sources = read_sources(settings.program, context.rules)
    facts = {name: inputs[table] for name, table in settings.facts.items()}
    answer = solve(sources, facts, settings, context)
    if settings.world_views == "unique" and len(answer.world_views) != 1:
        names = ", ".join(map(str, settings.program))
        raise KenflowError(
            f"{names} has several world views, and none is more right than another.\n"
            "Mend the rules, or set `world_views` to `all` or to a number."
            if answer.world_views
            else f"{names} has no world view: its rules and facts contradict each other.\n"
            "Mend them, or set `world_views: all` to go on with empty tables."
        )
    try:
        context.progress("assembling the tables")
        tables = answer.tables
        if settings.outputs or settings.bounds:
            # Late, since Arrow's compute functions import slowly.
            from ..engine.answers.bounds.stage_tables import stage_tables
            from ..engine.checking import warn_of_equal_rows_in_bounds

            warn_of_equal_rows_in_bounds(sources, facts, settings, context)
            fed = settings.facts.values()
            tables = stage_tables(answer, settings, inputs, fed, context, deadline)
        for name in _added_names(settings, tables):
            from ..explain.decisive_blanks import decisive_blanks

            tables = tables | {name: decisive_blanks(answer, facts, context, deadline)}
        return StageResult(tables, answer, len(answer.world_views), answer.more)
    except OutOfTimeError:
        raise TimeLimitError(
            f"Stopped at the time limit of {settings.time_limit:g} s, while finding the bounds "
            "or the decisive blanks. Allow more time."
        ) from None
    except KeyboardInterrupt:
        raise Interrupted(answer) from None


KIND = StageKind(
    SolveSettings,
    run,
    check=check,
    reads=reads,
    library="clingo",
    reads_copies=True,
    survives_parquet=True,
    check_tables=check_tables,
    solves=True,
)

"""The `solve` stage hands its rules and tables to the engine, and returns the result tables."""

import contextlib
import functools
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ...schemas.errors import InputError, KenflowError
from ...schemas.settings.solve import DECISIVE_BLANKS, SolveSettings
from ..base.context import StageContext, StageResult
from ..base.kinds import StageKind
from ..engine.answers.answer import Answer, possible_outputs
from ..engine.answers.stage_inputs import StageInputs
from ..engine.core.observer import Observer
from ..engine.language.rules import Rules
from ..engine.language.source import Source, read_sources
from ..engine.language.xlog.checks import default_semantics
from ..engine.solve import Interrupted, TimeLimitError, solve
from ..engine.solving.views import Deadline, OutOfTimeError
from ..upstream.along import Whole, solved_along

if TYPE_CHECKING:
    import pyarrow as pa

    from ..engine.batches.byproducts import Byproduct
    from ..engine.division import Division
    from ..tables.stored import AnyTable

Inputs = Mapping[str, "AnyTable"]


def _rules(settings: SolveSettings) -> Rules:
    sources = read_sources(settings.program)
    return Rules(sources, settings.constants, settings.semantics or default_semantics(sources))


def _has_queries(sources: Sequence[Source]) -> bool:
    return any(source.sql for source in sources)


def check(settings: SolveSettings) -> Collection[str] | None:
    rules = _rules(settings)
    if _has_queries(rules.sources):
        from .solve_queries import table_names

        return table_names(rules.sources, settings)
    if settings.outputs or settings.bounds:
        from ..engine.answers.bounds.names import check_names, expected_arities

        if (arities := expected_arities(rules, bool(settings.facts))) is not None:
            check_names(settings, arities)
    shown = possible_outputs(rules.sources)
    added = _added_names(settings, [*(shown or ()), *settings.bounds])
    return None if shown is None else [*shown, *settings.bounds, *added]


def check_tables(settings: SolveSettings, inputs: Inputs, context: StageContext) -> StageResult:
    if not settings.has_sheets:
        return StageResult(_foreseen(settings, inputs, context))
    from ..sheets.assembly import check_carried, foreseen_sheets

    check_carried(settings, inputs)
    results = _foreseen(settings, inputs, context)
    return StageResult(foreseen_sheets(results, settings, inputs, context))


def _foreseen(settings: SolveSettings, inputs: Inputs, context: StageContext) -> Inputs:
    """Checks the rules against the tables, and returns the columns that a later `solve` reads."""
    from ..engine.answers.bounds.stage_tables import check_columns
    from ..engine.checking import check_rules

    own = read_sources(settings.program, context.rules)
    sources, facts, settings = solved_along(own, inputs, settings, context.upstream)
    if _has_queries(sources):
        from .solve_queries import check_queries

        return check_queries(sources, facts, settings, inputs, context)
    check_rules(sources, facts, settings, context)
    if settings.outputs or settings.bounds:
        tables = _in_memory(inputs, all_rows=bool(settings.bounds))
        check_columns(_rules(settings), settings, tables, settings.facts.values())
    if not context.feeds_a_solve:
        return {}
    from ..upstream.foreseeing import foreseen_results

    return foreseen_results(sources, facts, settings, context.stage)


def _in_memory(tables: Inputs, all_rows: bool = True) -> dict[str, "pa.Table"]:
    """Unless `all_rows`, it reads one row of a stored table whose key its load has checked."""
    if not tables:
        return {}
    from ..tables.description import Description  # a run without tables needs neither
    from ..tables.stored import StoredTable, in_memory

    return {
        name: table.read_rows(slice(0, 1))
        if not all_rows
        and isinstance(table, StoredTable)
        and Description.of(table.schema, name).key
        else in_memory(table)
        for name, table in tables.items()
    }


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


def _decisive_units(facts: Inputs, division: "Division") -> "Byproduct":
    from ..explain.decisive_units import DecisiveUnits

    return DecisiveUnits(division, facts)


def run(settings: SolveSettings, inputs: Inputs, context: StageContext) -> StageResult:
    deadline = Deadline.after(settings.time_limit)
    context.progress("reading the rules")
    own = read_sources(settings.program, context.rules)
    whole = solved_along(own, inputs, settings, context.upstream)
    if not settings.has_sheets:
        return solve_whole(whole, inputs, context, deadline)
    from ..sheets.assembly import check_carried, with_sheets

    check_carried(settings, inputs)
    solved = solve_whole(whole, inputs, context, deadline)
    try:
        tables = with_sheets(solved.tables, solved.detail, whole, inputs, context, deadline)
    except OutOfTimeError:
        raise TimeLimitError(
            f"Stopped at the time limit of {settings.time_limit:g} s, while finding the reasons. "
            "Allow more time."
        ) from None
    return solved._replace(tables=tables)


def solve_whole(
    whole: Whole, inputs: Inputs, context: StageContext, deadline: Deadline
) -> StageResult:
    """Solves a program that is read, and joined with the stages that it solves along."""
    sources, facts, settings = whole
    solve_rules = functools.partial(_solve_rules, inputs, deadline)
    if _has_queries(sources):
        from .solve_queries import solve_queries  # The SQL parser is slow to import.

        solved = solve_queries(sources, facts, settings, inputs, context, deadline, solve_rules)
    else:
        solved = solve_rules(sources, facts, settings, context)
    if settings.decisive_blanks:
        from ..explain.file_places import in_their_files

        blanks = in_their_files(solved.tables[DECISIVE_BLANKS], facts)
        solved = solved._replace(tables={**solved.tables, DECISIVE_BLANKS: blanks})
    if context.shelf:
        from ..engine.batches.by_file.deciding import trace_other_files

        trace_other_files(facts, settings, context)
        context.shelf = None  # what follows is found from all the rows
    return solved


def _solve_rules(
    inputs: Inputs,
    deadline: Deadline,
    sources: Sequence[Source],
    facts: Inputs,
    settings: SolveSettings,
    context: Observer,
) -> StageResult:
    byproducts = [functools.partial(_decisive_units, facts)] * settings.decisive_blanks
    named = StageInputs(inputs, settings.facts)
    answer = solve(sources, facts, settings, context, None, named, byproducts)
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
        for result in answer.results.values():
            for warning in result.warnings:
                context.warn(warning)
        if settings.bounds:
            from ..engine.checking import warn_of_equal_rows_in_bounds

            warn_of_equal_rows_in_bounds(sources, facts, settings, context)
        _added_names(settings, [*answer.results, *settings.bounds])
        if answer.rows:
            from ..engine.batches.published import published_tables

            fed = settings.facts.values()
            tables = published_tables(answer, settings, inputs, fed, context, deadline)
        else:
            tables = _general_tables(answer, settings, inputs, facts, context, deadline)
        return StageResult(tables, answer, len(answer.world_views), answer.more)
    except OutOfTimeError:
        raise TimeLimitError(
            f"Stopped at the time limit of {settings.time_limit:g} s, while finding the bounds "
            "or the decisive blanks. Allow more time."
        ) from None
    except KeyboardInterrupt:
        raise Interrupted(answer) from None


def _general_tables(
    answer: Answer,
    settings: SolveSettings,
    given: Inputs,
    facts: Inputs,
    context: Observer,
    deadline: Deadline,
) -> Inputs:
    tables, is_read = answer.tables, bool(settings.bounds)
    over = {output.over for output in settings.outputs.values()}
    inputs = _in_memory({name: table for name, table in given.items() if is_read or name in over})
    if settings.outputs or settings.bounds:
        # Late, since Arrow's compute functions import slowly.
        from ..engine.answers.bounds.stage_tables import stage_tables

        fed = settings.facts.values() if settings.bounds else ()
        tables = stage_tables(answer, settings, inputs, fed, context, deadline)
    if answer.ground.units or answer.ground.exact:
        from ..engine.answers.descriptions import with_units

        tables = with_units(tables, answer, settings)
    if settings.decisive_blanks:
        from ..explain.decisive_blanks import decisive_blanks

        blanks = decisive_blanks(answer, _in_memory(facts), context, deadline)
        tables = {**tables, DECISIVE_BLANKS: blanks}
    return tables


def _goes_by_file(_settings: SolveSettings, tables: "Iterable[AnyTable]") -> bool:
    from ..tables.description import Description

    return any(Description.of(table.schema, "").file_rows for table in tables)


KIND = StageKind(
    SolveSettings,
    run,
    check=check,
    reads=reads,
    library="clingo",
    reads_copies=True,
    survives_parquet=True,
    check_tables=check_tables,
    streams=True,
    goes_by_file=_goes_by_file,
    solves=True,
)

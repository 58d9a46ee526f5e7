"""The `solve` stage: ground, plan, enumerate or search, assemble."""

import functools
import itertools
import time
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import pyarrow as pa

from ..kernels.selection import Devices
from ..schemas.errors import KenflowError
from ..schemas.solve_settings import SolveSettings
from .context import StageContext, StageResult
from .kinds import StageKind
from .logic.answer import Answer, possible_outputs
from .logic.grounder import Grounder, GroundProgram
from .logic.lower_layer import settled_bridges
from .logic.source import read_sources
from .logic.staging import find_staging
from .planner.engines import Engines, KernelLimits
from .planner.layers import world_views
from .planner.program import Program, Statuses
from .planner.views import OutOfTimeError
from .spreading import spread_world_views

# How long to look for one world view more than was asked for, only to say that there is one.
GLANCE_SECONDS = 0.2


def check(settings: SolveSettings) -> Collection[str] | None:
    grounder = Grounder(read_sources(settings.program), settings.constants)
    return possible_outputs(grounder.sources)


def reads(settings: SolveSettings) -> list[Path]:
    return [source.path for source in read_sources(settings.program)]


def run(
    settings: SolveSettings, inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    answer = find_answer(settings, inputs, context, KernelLimits())
    if settings.world_views == "unique" and len(answer.world_views) != 1:
        names = ", ".join(map(str, settings.program))
        raise KenflowError(
            f"{names} has several world views, and none is more right than another.\n"
            "Mend the rules, or set `world_views` to `all` or to a number."
            if answer.world_views
            else f"{names} has no world view: its rules and facts contradict each other.\n"
            "Mend them, or set `world_views: all` to go on with empty tables."
        )
    context.progress("assembling the tables")
    return StageResult(answer.tables, answer)


KIND = StageKind(SolveSettings, run, check=check, reads=reads)


def find_answer(
    settings: SolveSettings,
    inputs: Mapping[str, pa.Table],
    context: StageContext,
    limits: KernelLimits,
) -> Answer:
    engines = Engines(settings, Devices(context.device, settings.threads), context, limits)
    wanted, found = _wanted(settings), []
    try:
        ground = _ground(settings, inputs, engines, context)
        views = _world_views(ground, engines, context)
        if context.cluster:
            solve_share = functools.partial(_solve_share, settings, limits)
            views = spread_world_views(ground.program, solve_share, context.cluster, context)
        for view in itertools.islice(views, wanted):
            found.append(view)
            context.progress(f"{len(found):,} world views found")
        more = len(found) == wanted and _glance(views, engines)
    finally:
        engines.trace_searches()
    return Answer(ground, found, more)


def _wanted(settings: SolveSettings) -> int | None:
    limit = settings.world_views
    return limit if isinstance(limit, int) else {"unique": 2, "all": None}[limit]


def _solve_share(
    settings: SolveSettings, limits: KernelLimits, program: Program, context: StageContext
) -> tuple[list[Statuses], bool]:
    """On a worker: the wanted world views and perhaps one more, and whether those are all."""
    engines = Engines(settings, Devices(context.device, settings.threads), context, limits)
    views, found = world_views(program, engines), []
    try:
        found.extend(itertools.islice(views, _wanted(settings)))
        engines.deadline.at = time.monotonic() + GLANCE_SECONDS
        another = list(itertools.islice(views, 1))
    except OutOfTimeError:
        return found, False
    finally:
        engines.trace_searches()
    return found + another, not another


def _world_views(
    ground: GroundProgram, engines: Engines, context: StageContext
) -> Iterator[Statuses]:
    context.progress(f"planning {ground.program.rule_count:,} ground rules")
    engines.trace_ground_program(ground.program)
    return world_views(ground.program, engines)


def _glance(views: Iterator[Statuses], engines: Engines) -> bool | None:
    engines.deadline.at = time.monotonic() + GLANCE_SECONDS
    try:
        return next(views, None) is not None
    except OutOfTimeError:
        return None


def _ground(
    settings: SolveSettings, inputs: Mapping[str, pa.Table], engines: Engines, context: StageContext
) -> GroundProgram:
    context.progress("reading the rules")
    sources = read_sources(settings.program)
    for source in sources:
        context.keep_rules(source.path, source.content)
    tables = {name: inputs[table] for name, table in settings.facts.items()}
    if tables:
        from .logic import facts  # Arrow's compute functions are slow to import

        staging = find_staging(sources, facts.predicates_with_unknowns(tables))
        grounder = Grounder(sources, settings.constants, staging)
        context.progress("turning rows into facts")
        rows = facts.add_tables(grounder, tables, context)
    else:
        staging = find_staging(sources, ())
        grounder, rows = Grounder(sources, settings.constants, staging), []

    if staging and grounder.late:
        lower = Grounder(list(staging.lower.values()), settings.constants)
        for statements in (*rows, *(f"#show {signature}." for _, signature in grounder.late)):
            lower.add(statements)
        # Its warnings come again with the whole program.
        ground = lower.ground(lambda _warning: None, context.progress)
        views = list(itertools.islice(_world_views(ground, engines, context), 2))
        if len(views) < 2:
            grounder.add(settled_bridges(Answer(ground, views, False), grounder.late))
    return grounder.ground(context.warn, context.progress)

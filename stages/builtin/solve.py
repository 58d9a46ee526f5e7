"""The `solve` stage: ground, plan, enumerate or search, assemble."""

import functools
import itertools
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import pyarrow as pa

from ...kernels.device.selection import Devices
from ...schemas.errors import InputError, KenflowError, StoppedError
from ...schemas.settings.solve import DECISIVE_BLANKS, SolveSettings
from ..base.context import StageContext, StageResult
from ..base.kinds import StageKind
from ..engine.answers.answer import Answer, possible_outputs
from ..engine.core.ground_program import GroundProgram
from ..engine.core.program import Program, Statuses
from ..engine.language.rules import Rules
from ..engine.language.source import read_sources
from ..engine.language.xlog.checks import default_semantics
from ..engine.solving.engines import Engines, Limits
from ..engine.solving.layers import world_views
from ..engine.solving.spreading import spread_world_views
from ..engine.solving.views import Deadline, OutOfTimeError
from ..engine.staged_grounding import ground_program

# How long to look for one world view more than was asked for, only to say that there is one.
GLANCE_SECONDS = 0.2
# What reporting a world view takes, and each atom shown in it. A time limit leaves room for that.
_VIEW_SECONDS, _ATOM_SECONDS = 3e-5, 3e-7
_SECONDS_AFTER_CTRL_C = 0.5


class TimeLimitError(StoppedError):
    def __init__(self, message: str, so_far: Answer | None = None) -> None:
        super().__init__(message)
        self.so_far = so_far


class Interrupted(KeyboardInterrupt):
    def __init__(self, so_far: Answer | None = None) -> None:
        super().__init__()
        self.so_far = so_far


def check(settings: SolveSettings) -> Collection[str] | None:
    sources = read_sources(settings.program)
    rules = Rules(sources, settings.constants, settings.semantics or default_semantics(sources))
    if settings.outputs or settings.bounds:
        from ..engine.answers.bounds.names import check_names, expected_arities

        if (arities := expected_arities(settings, rules)) is not None:
            check_names(settings, arities)
    shown = possible_outputs(sources)
    added = _added_names(settings, [*(shown or ()), *settings.bounds])
    return None if shown is None else [*shown, *settings.bounds, *added]


def _added_names(settings: SolveSettings, taken: Collection[str]) -> list[str]:
    if settings.decisive_blanks and DECISIVE_BLANKS in map(str.lower, taken):
        raise InputError(
            f"The stage has another table `{DECISIVE_BLANKS}`. Rename that predicate or bound.",
            (DECISIVE_BLANKS,),
        )
    return [DECISIVE_BLANKS] * settings.decisive_blanks


def reads(settings: SolveSettings) -> list[Path]:
    return [source.path for source in read_sources(settings.program)]


def run(
    settings: SolveSettings, inputs: Mapping[str, pa.Table], context: StageContext
) -> StageResult:
    deadline = Deadline.after(settings.time_limit)
    answer = find_answer(settings, inputs, context, Limits())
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
        facts = {name: inputs[table] for name, table in settings.facts.items()}
        if settings.outputs or settings.bounds:
            from ..engine.answers.bounds.stage_tables import (
                stage_tables,  # Arrow's compute functions import slowly
            )
            from ..engine.checking import warn_of_equal_rows_in_bounds

            warn_of_equal_rows_in_bounds(settings, facts, context)
            tables = stage_tables(settings, inputs, answer, context, deadline)
        for name in _added_names(settings, tables):
            from ..explain.decisive_blanks import decisive_blanks

            tables = tables | {name: decisive_blanks(answer, facts, context, deadline)}
        return StageResult(tables, answer)
    except OutOfTimeError:
        raise TimeLimitError(
            f"Stopped at the time limit of {settings.time_limit:g} s, while finding the bounds "
            "or the decisive blanks. Allow more time."
        ) from None
    except KeyboardInterrupt:
        raise Interrupted(answer) from None


KIND = StageKind(SolveSettings, run, check=check, reads=reads)


def find_answer(
    settings: SolveSettings, inputs: Mapping[str, pa.Table], context: StageContext, limits: Limits
) -> Answer:
    engines = Engines(settings, Devices(context.device, settings.threads), context, limits)
    wanted, ground, found = settings.wanted_views, None, []
    try:
        context.progress("reading the rules")
        sources = read_sources(settings.program)
        semantics = settings.semantics or default_semantics(sources)
        for source in sources:
            context.keep_rules(source.path, source.content)
        tables = {name: inputs[table] for name, table in settings.facts.items()}
        ground = ground_program(
            settings, sources, semantics, tables, engines, context, settings.decisive_blanks
        )
        engines.trace_ground_program(ground.program, semantics)
        views = world_views(ground.program, engines)
        if context.cluster:
            left = settings.model_copy(update={"time_limit": engines.deadline.seconds_left()})
            solve_share = functools.partial(_solve_share, left, limits)
            views = spread_world_views(ground.program, solve_share, context.cluster, context)
        for view in views:
            found.append(view)
            if len(found) == wanted:
                return Answer(ground, found, _glance(views, engines))
            engines.deadline.reserve(_seconds_to_report_one(ground))
            engines.progress(f"{len(found):,} world views found")
        return Answer(ground, found, False)
    except OutOfTimeError:
        raise TimeLimitError(
            f"Stopped at the time limit of {settings.time_limit:g} s, with {len(found):,} of the "
            "world views found. Allow more time, or ask for fewer.",
            ground and Answer(ground, found, None),
        ) from None
    except KeyboardInterrupt:
        raise Interrupted(ground and _reportable(Answer(ground, found, None))) from None
    finally:
        engines.trace_searches()


def _seconds_to_report_one(ground: GroundProgram) -> float:
    return _VIEW_SECONDS + _ATOM_SECONDS * ground.shown_count


def _reportable(answer: Answer) -> Answer:
    """World views can be listed far faster than printed, and Ctrl-C must not wait for that."""
    most = max(100, int(_SECONDS_AFTER_CTRL_C / _seconds_to_report_one(answer.ground)))
    if len(answer.world_views) <= most:
        return answer
    return Answer(answer.ground, answer.world_views[:most], more=True)


def _solve_share(
    settings: SolveSettings, limits: Limits, program: Program, context: StageContext
) -> tuple[list[Statuses], bool]:
    """On a worker: the wanted world views and perhaps one more, and whether those are all."""
    engines = Engines(settings, Devices(context.device, settings.threads), context, limits)
    views, found = world_views(program, engines), []
    try:
        for view in itertools.islice(views, settings.wanted_views):
            found.append(view)
            engines.progress(f"{len(found):,} world views found")
        engines.deadline.glance(GLANCE_SECONDS)
        another = list(itertools.islice(views, 1))
    except OutOfTimeError:
        return found, False
    finally:
        engines.trace_searches()
    return found + another, not another


def _glance(views: Iterator[Statuses], engines: Engines) -> bool | None:
    engines.deadline.glance(GLANCE_SECONDS)
    try:
        return next(views, None) is not None
    except OutOfTimeError:
        return None

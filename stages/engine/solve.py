"""Solves a program over tables: the engine's entry point.

`solve` grounds the rules, plans the ground program, and enumerates or searches its world views.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from ...schemas.errors import StoppedError
from ...schemas.settings.solve import SolveOptions
from .answers.answer import Answer
from .core.ground_program import GroundProgram
from .core.observer import Observer
from .core.program import Program, Statuses
from .language.source import Source
from .language.xlog.checks import default_semantics
from .solving.engines import Engines, Limits
from .solving.layers import world_views
from .solving.spreading import spread_world_views
from .solving.views import OutOfTimeError
from .staged_grounding import ground_program

# How long to look for one world view more than was asked for, only to say that there is one.
GLANCE_SECONDS = 0.2
# What reporting a world view takes, and each atom shown in it. A time limit leaves room for that.
_VIEW_SECONDS, _ATOM_SECONDS = 3e-5, 3e-7
_SECONDS_AFTER_CTRL_C = 0.5


class TimeLimitError(StoppedError):
    """The time limit was reached. `so_far` has the world views that were found by then."""

    def __init__(self, message: str, so_far: Answer | None = None) -> None:
        super().__init__(message)
        self.so_far = so_far


class Interrupted(KeyboardInterrupt):
    """The user pressed Ctrl-C. `so_far` has the world views that were found by then."""

    def __init__(self, so_far: Answer | None = None) -> None:
        super().__init__()
        self.so_far = so_far


def solve(
    sources: Sequence[Source],
    tables: Mapping[str, pa.Table],
    options: SolveOptions,
    observer: Observer,
    limits: Limits | None = None,
) -> Answer:
    """Returns the world views that `options` asks for. `tables` has the rules' names for them.

    `limits` steers the choice of engines, and never changes an answer.
    """
    limits = limits or Limits()
    engines = Engines(options, observer, limits)
    wanted, ground, found = options.wanted_views, None, []
    try:
        semantics = options.semantics or default_semantics(sources)
        ground = ground_program(options, sources, semantics, tables, engines, observer)
        engines.trace_ground_program(ground.program, semantics)
        views = world_views(ground.program, engines)
        if observer.workers:
            left = options.model_copy(update={"time_limit": engines.deadline.seconds_left()})
            solve_share = functools.partial(_solve_share, left, limits)
            views = spread_world_views(ground.program, solve_share, observer)
        for view in views:
            found.append(view)
            if len(found) == wanted:
                return Answer(ground, found, _glance(views, engines))
            engines.deadline.reserve(_seconds_to_report_one(ground))
            engines.progress(f"{len(found):,} world views found")
        return Answer(ground, found, False)
    except OutOfTimeError:
        raise TimeLimitError(
            f"Stopped at the time limit of {options.time_limit:g} s, with {len(found):,} of the "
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
    options: SolveOptions, limits: Limits, program: Program, observer: Observer
) -> tuple[list[Statuses], bool]:
    """On a worker: the wanted world views and perhaps one more, and whether those are all."""
    engines = Engines(options, observer, limits)
    views, found = world_views(program, engines), []
    try:
        for view in itertools.islice(views, options.wanted_views):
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

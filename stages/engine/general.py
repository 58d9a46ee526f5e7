"""The general engine grounds rules, plans the ground program, and enumerates or searches it.

Unless the rules are evidence, it refuses a world view that leaves out a filling of the blanks.
"""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from ...schemas.errors import StoppedError
from ...schemas.settings.solve import SolveOptions
from ...schemas.traces.runs import WarningRow
from .answers.answer import Answer
from .core.ground_program import GroundProgram, Units
from .core.memory import Memory
from .core.names import Signature
from .core.observer import Observer
from .core.program import Program, Statuses
from .core.table_facts import Facts
from .grounding.job import Job
from .language.rules import Rules
from .solving.engines import Engines, Limits
from .solving.layers import world_views
from .solving.spreading import spread_world_views
from .solving.views import OutOfTimeError
from .staged_grounding import ground_program

if TYPE_CHECKING:
    from .analysis.columns import Feed
    from .evidence.suspects import Suspect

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


class Problem(NamedTuple):
    """Rules, and what their tables give them."""

    rules: Rules
    offered: "Sequence[Feed] | None" = None
    """As in a `Job`."""
    facts: Sequence[Facts] = ()
    suspects: "Sequence[Suspect]" = ()
    """The rules that must be seen to rule out no filling."""
    tables: Mapping[str, pa.Table] = {}
    """Those that `facts` were taken from."""
    units: Mapping[tuple[Signature, int], Units] = {}
    has_negative_weights: bool = False
    warnings: Sequence[str] = ()
    """To be given after those of the grounders."""


def solve_problem(
    problem: Problem, options: SolveOptions, observer: Observer, engines: Engines
) -> Answer:
    """Returns the world views that `options` asks for. The caller traces the engines' searches."""
    rules, offered, facts, suspects, tables, units, has_negative_weights, warnings = problem
    memory, limits = Memory(options.memory_limit), engines.limits
    # Several excerpts of one program may have the same to say.
    said = {row.message for row in observer.traced(WarningRow)}

    def warn(message: str) -> None:
        if message not in said:
            observer.warn(message)

    job = Job(
        options, offered, list(facts), limits.grounder, observer, memory, engines.progress, warn
    )
    job = job._replace(has_negative_weights=has_negative_weights)
    wanted, ground, found = options.wanted_views, None, []
    try:
        ground = ground_program(rules, job, engines, bool(suspects))._replace(units=units)
        for warning in warnings:
            warn(warning)
        engines.trace_ground_program(ground.program, rules.semantics)
        views = world_views(ground.program, engines)
        if observer.workers:
            left = options.model_copy(update={"time_limit": engines.deadline.seconds_left()})
            solve_share = functools.partial(_solve_share, left, limits)
            views = spread_world_views(ground.program, solve_share, observer)
        check = None
        if suspects:
            from .evidence.refusal import FillingCheck  # Arrow's compute functions import slowly

            check = FillingCheck(ground, suspects, tables, engines.progress)
        for view in views:
            if check:
                check.require_every_filling(view)
            found.append(view)
            if len(found) == wanted:
                return Answer(ground, found, _glance(views, engines))
            engines.deadline.reserve(_seconds_to_report_one(ground))
            engines.progress(f"{len(found):,} world views found")
        return Answer(ground, found, False)
    except OutOfTimeError:
        raise out_of_time(options, ground and Answer(ground, found, None)) from None
    except KeyboardInterrupt:
        raise Interrupted(ground and _reportable(Answer(ground, found, None))) from None


def out_of_time(options: SolveOptions, so_far: Answer | None = None) -> TimeLimitError:
    found = len(so_far.world_views) if so_far else 0
    return TimeLimitError(
        f"Stopped at the time limit of {options.time_limit:g} s, with {found:,} of the "
        "world views found. Allow more time, or ask for fewer.",
        so_far,
    )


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

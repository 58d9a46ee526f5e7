"""Solves a program over tables: the engine's entry point.

The rules are checked against the tables once. Those that are local to a row or a group then go to
the row engine, and all others to the general engine.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from ...schemas.settings.solve import SolveOptions
from .analysis.typed_rules import typed_sources
from .answers.answer import Answer
from .answers.stage_inputs import StageInputs, sums_negative_cells
from .core.observer import Observer
from .general import Interrupted, Problem, TimeLimitError, out_of_time, solve_problem
from .language.source import Source
from .language.xlog.checks import default_semantics
from .solving.engines import Engines, Limits
from .solving.views import Deadline, OutOfTimeError
from .staged_grounding import rules_to_ground

if TYPE_CHECKING:
    from ..tables.stored import AnyTable
    from .batches.byproducts import NewByproduct

__all__ = ["Interrupted", "TimeLimitError", "solve"]


def solve(
    sources: Sequence[Source],
    tables: Mapping[str, "AnyTable"],
    options: SolveOptions,
    observer: Observer,
    limits: Limits | None = None,
    inputs: StageInputs | None = None,
    byproducts: Sequence["NewByproduct"] = (),
) -> Answer:
    """Returns the world views that `options` asks for. `tables` has the rules' names for them.

    `limits` steers the choice of engines, and never changes an answer. `inputs` has the tables that
    bounds will read, which need not be among `tables`. If the row engine takes part, it also works
    out the `byproducts`.
    """
    engines = Engines(options, observer, limits or Limits())
    try:
        if tables:
            from .over_tables import solve_over_tables, warn_of_empty_groups  # a slow import

            deadline = Deadline(engines.deadline.at)
            answer = solve_over_tables(
                sources, tables, options, observer, engines, inputs, byproducts
            )
            warn_of_empty_groups(sources, tables, options, observer, deadline)
            return answer
        semantics = options.semantics or default_semantics(sources)
        sources = typed_sources(sources, {}, options.constants, observer.warn)
        rules = rules_to_ground(sources, options, semantics, None, check=False)
        problem = Problem(rules, has_negative_weights=sums_negative_cells(options, inputs))
        return solve_problem(
            problem._replace(warnings=rules.unused_parts()), options, observer, engines
        )
    except OutOfTimeError:
        raise out_of_time(options) from None
    except Interrupted:
        raise
    except KeyboardInterrupt:
        raise Interrupted from None
    finally:
        engines.trace_searches()

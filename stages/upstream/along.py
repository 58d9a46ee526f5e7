"""Returns the one program that a `solve` stage solves: its own, and all that it solves along."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...schemas.settings.solve import SolveSettings
from ..engine.language.source import Source
from ..tables.stored import AnyTable
from .earlier import Upstream, is_as_loaded


class Whole(NamedTuple):
    """An ordinary program, which may have both rules and views, and its tables by name."""

    sources: Sequence[Source]
    tables: Mapping[str, AnyTable]
    settings: SolveSettings


def solved_along(
    sources: Sequence[Source],
    inputs: Mapping[str, AnyTable],
    settings: SolveSettings,
    upstream: Upstream,
) -> Whole:
    """`inputs` has the stage's tables by their names in the pipeline."""
    tables = {name: inputs[reference] for name, reference in settings.facts.items()}
    is_each_once = len(set(settings.facts.values())) == len(tables)
    if is_each_once and not upstream and all(is_as_loaded(own.schema) for own in inputs.values()):
        return Whole(sources, tables, settings)
    from .assembly import assembled  # Arrow's compute functions import slowly

    return Whole(*assembled(sources, inputs, settings, upstream))

"""Gathers, for a `solve` stage, the earlier stages that it may have to solve along."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from ...schemas.settings.solve import SolveSettings
from ...stages.base.context import StageResult
from ...stages.builtin import BUILT_IN_KINDS
from ...stages.tables.stored import AnyTable
from ...stages.upstream.earlier import EarlierStage, Upstream, upstream_of
from ..pipeline.pipeline import Pipeline, Reference, Stage

Rules = Sequence[tuple[Path, bytes]]


def earlier_stages(
    pipeline: Pipeline,
    stage: Stage,
    tables_of: Callable[[list[Reference]], Mapping[str, AnyTable]],
    made_by: Callable[[str], tuple[StageResult, Rules]],
) -> Upstream:
    """`made_by` gives the result of a stage that has ended, and the rules that it read."""
    if not stage.kind.solves:
        return {}
    stages = {own.name: own for own in pipeline.stages}

    def earlier(name: str) -> EarlierStage | None:
        maker = stages[name]
        settings, read = maker.settings, [r for r in maker.references if _gives_rows(maker, r)]
        if isinstance(settings, SolveSettings):
            result, rules = made_by(name)
            is_unique = (result.world_views, result.more) == (1, False)
            return EarlierStage(tables_of(read), settings, rules, is_unique)
        if settings.uses == "sql":
            query = getattr(settings, "query", None)
            return EarlierStage(tables_of(read), query=query, params=maker.params)
        return None if settings.uses in BUILT_IN_KINDS else EarlierStage(tables_of(read))

    return upstream_of(tables_of([r for r in stage.references if _gives_rows(stage, r)]), earlier)


def _gives_rows(stage: Stage, reference: Reference) -> bool:
    """A table that only gives a domain, or the keys for `over`, does not."""
    return stage.settings.uses not in BUILT_IN_KINDS or reference.setting[0] in ("facts", "query")

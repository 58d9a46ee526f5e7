"""Checks a pipeline's rules against its tables, for `kenflow check`. It solves nothing."""

from typing import NamedTuple

from ...schemas.traces.runs import WarningRow
from ...schemas.traces.solver import PlacementRow
from ...stages.base.context import MAIN_OUTPUT, Reporter, StageContext, StageResult
from ...stages.tables.stored import AnyTable
from ..pipeline.pipeline import Pipeline, Stage
from .attempt import inputs_for
from .chain import run_chain


class Findings(NamedTuple):
    warnings: list[dict[str, str]]
    unchecked: dict[str, str]
    """For a `solve` stage whose tables cannot be had, the stage that would have to run first."""
    placements: list[dict[str, str]]
    """Which engine each predicate would go to, and why."""


def check_tables(pipeline: Pipeline, reporter: Reporter) -> Findings:
    stages = {stage.name: stage for stage in pipeline.stages}
    tables: dict[str, AnyTable] = {}
    findings = Findings([], {}, [])

    def obstacle(stage: Stage) -> str | None:
        needed = [stages[name] for name in stage.needs]
        blocked = (obstacle(s) if s.kind.runs_in_check else s.name for s in needed)
        return next(filter(None, blocked), None)

    def visit(stage: Stage) -> None:
        for name in stage.needs:
            if name not in tables:
                visit(stages[name])
        inputs = {reference.text: tables[reference.stage] for reference in stage.references}
        context = StageContext("check", stage.name, "cpu", reporter, run_chain, params=stage.params)
        with pipeline.calling(stage):
            result = (stage.kind.check_tables or stage.kind.run)(
                stage.settings, inputs_for(stage.kind, inputs), context
            )
        if isinstance(result, StageResult):
            tables[stage.name] = result.tables[MAIN_OUTPUT]
        for row in context.traced(WarningRow):
            findings.warnings.append({"stage": stage.name, "message": row.message})
        for placed in context.traced(PlacementRow):
            findings.placements.append({"stage": stage.name, **dict(placed)})

    for stage in pipeline.stages:
        if not stage.kind.check_tables:
            continue
        if first := obstacle(stage):
            findings.unchecked[stage.name] = first
        else:
            visit(stage)
    return findings

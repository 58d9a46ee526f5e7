"""Checks a pipeline's rules against its tables, for `kenflow check`. It solves nothing."""

from collections.abc import Mapping
from typing import NamedTuple

from ...schemas.errors import InputError
from ...schemas.settings.solve import SolveSettings
from ...schemas.traces.runs import WarningRow
from ...schemas.traces.solver import PlacementRow
from ...stages.base.context import Reporter, StageContext, StageResult
from ...stages.engine.language.source import read_sources
from ...stages.tables.description import Description
from ...stages.tables.stored import AnyTable
from ...stages.upstream.along import solved_along
from ..pipeline.pipeline import Pipeline, Reference, Stage
from .attempt import inputs_for
from .chain import run_chain
from .upstream import Rules, earlier_stages


class Findings(NamedTuple):
    warnings: list[dict[str, str]]
    unchecked: dict[str, str]
    """For a `solve` stage whose tables cannot be had, the stage that would have to run first."""
    placements: list[dict[str, str]]
    """Which engine each predicate would go to, and why."""


def check_tables(pipeline: Pipeline, reporter: Reporter) -> Findings:
    checker = _Checker(pipeline, reporter)
    for stage in pipeline.stages:
        if stage.kind.check_tables and (first := checker.obstacle(stage)):
            checker.findings.unchecked[stage.name] = first
    return checker.findings


class _Checker:
    """Runs the stages that have no effects. A `solve` gives tables with columns and no rows."""

    def __init__(self, pipeline: Pipeline, reporter: Reporter) -> None:
        self._pipeline, self._reporter = pipeline, reporter
        self._stages = {stage.name: stage for stage in pipeline.stages}
        self.findings = Findings([], {}, [])
        self._made: dict[str, tuple[StageResult, Rules]] = {}
        self._obstacles: dict[str, str | None] = {}
        self._unsolved: dict[str, str] = {}
        """For each stage whose tables lack their rows, the `solve` that would give them."""

    def obstacle(self, stage: Stage) -> str | None:
        """Checks a stage and those before it, or returns the one that would have to run first."""
        if stage.name not in self._obstacles:
            self._obstacles[stage.name] = self._sure_obstacle(stage) or self._visit(stage)
        return self._obstacles[stage.name]

    def _sure_obstacle(self, stage: Stage) -> str | None:
        if not (stage.kind.runs_in_check or stage.kind.check_tables):
            return stage.name
        needed = (self._sure_obstacle(self._stages[name]) for name in stage.needs)
        return next(filter(None, needed), None)

    def _tables(self, references: list[Reference]) -> dict[str, AnyTable]:
        return {own.text: self._made[own.stage][0].tables[own.output] for own in references}

    def _visit(self, stage: Stage) -> str | None:
        for reference in stage.references:
            if first := self.obstacle(self._stages[reference.stage]):
                return first
            if reference.output not in self._made[reference.stage][0].tables:
                return reference.stage
        unsolved = next(filter(None, map(self._unsolved.get, stage.needs)), None)
        inputs, settings = self._tables(stage.references), stage.settings
        context = StageContext("check", stage.name, "cpu", self._reporter, run_chain)
        context.params, context.feeds_a_solve = stage.params, self._pipeline.feeds_a_solve(stage)
        context.upstream = earlier_stages(
            self._pipeline, stage, self._tables, self._made.__getitem__
        )
        try:
            with self._pipeline.calling(stage):
                is_solve = isinstance(settings, SolveSettings)
                if unsolved and is_solve and self._needs_rows(settings, inputs, context):
                    return unsolved
                result = (stage.kind.check_tables or stage.kind.run)(
                    settings, inputs_for(stage.kind, inputs), context
                )
        except InputError:
            if unsolved and not stage.kind.solves:
                return unsolved  # the fault may be that the table has no rows
            raise
        tables = result.tables if isinstance(result, StageResult) else {}
        self._made[stage.name] = StageResult(tables, None, 1, False), context.rules
        if stage.kind.solves or unsolved:
            self._unsolved[stage.name] = unsolved or stage.name
        for row in context.traced(WarningRow):
            self.findings.warnings.append({"stage": stage.name, "message": row.message})
        for placed in context.traced(PlacementRow):
            self.findings.placements.append({"stage": stage.name, **dict(placed)})
        return None

    def _needs_rows(
        self, settings: SolveSettings, inputs: Mapping[str, AnyTable], context: StageContext
    ) -> bool:
        """Whether a solve takes an earlier result as data. It raises what a run would refuse."""
        whole = solved_along(read_sources(settings.program), inputs, settings, context.upstream)
        made = (self._made[name][0].tables.values() for name in self._unsolved)
        lacking = {Description.of(table.schema, "").source for own in made for table in own}
        over = (inputs[own.over] for own in settings.outputs.values() if own.over)
        read = (*whole.tables.values(), *over)
        return any(Description.of(table.schema, "").source in lacking for table in read)

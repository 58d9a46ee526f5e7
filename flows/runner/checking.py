"""Checks a pipeline's rules against its tables. It solves nothing, and stores nothing."""

from typing import NamedTuple

import pyarrow as pa

from ...schemas.settings.solve import SolveSettings
from ...schemas.traces.runs import WarningRow
from ...stages.base.context import MAIN_OUTPUT, Reporter, StageContext, StageResult
from ...stages.engine.answers.bounds.checking import check_columns
from ...stages.engine.checking import check_rules
from ...stages.engine.language.source import read_sources
from ..pipeline.pipeline import Pipeline, Stage
from .chain import run_chain

_WITHOUT_EFFECTS = ("load", "sql")


class Findings(NamedTuple):
    warnings: list[dict[str, str]]
    unchecked: dict[str, str]
    """For a `solve` stage whose tables cannot be had, the stage that would have to run first."""


def check_tables(pipeline: Pipeline, reporter: Reporter) -> Findings:
    stages = {stage.name: stage for stage in pipeline.stages}
    tables: dict[str, pa.Table] = {}
    findings = Findings([], {})

    def obstacle(stage: Stage) -> str | None:
        needed = [stages[name] for name in stage.needs]
        blocked = (obstacle(s) if s.settings.uses in _WITHOUT_EFFECTS else s.name for s in needed)
        return next(filter(None, blocked), None)

    def visit(stage: Stage) -> None:
        for name in stage.needs:
            if name not in tables:
                visit(stages[name])
        inputs = {reference.text: tables[reference.stage] for reference in stage.references}
        context = StageContext("check", stage.name, "cpu", reporter, run_chain, params=stage.params)
        settings = stage.settings
        with pipeline.calling(stage):
            if isinstance(settings, SolveSettings):
                facts = {name: inputs[table] for name, table in settings.facts.items()}
                check_rules(read_sources(settings.program), facts, settings, context)
                check_columns(settings, inputs)
            else:
                result = stage.kind.run(settings, inputs, context)
                assert isinstance(result, StageResult)
                tables[stage.name] = result.tables[MAIN_OUTPUT]
        findings.warnings.extend(
            {"stage": stage.name, "message": row.message}
            for _, row in context.rows
            if isinstance(row, WarningRow)
        )

    for stage in pipeline.stages:
        if stage.settings.uses != "solve":
            continue
        if first := obstacle(stage):
            findings.unchecked[stage.name] = first
        else:
            visit(stage)
    return findings

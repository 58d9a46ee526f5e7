"""Says what a run would do, and why. It runs no stage, and records nothing."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ...stages.base.context import StageResult
from ...stages.store.recorder import Kept
from ...stages.tables.stored import AnyTable
from ..pipeline.pipeline import Reference, Stage
from ..terminal import keeping_stdout_for_results, print_json, print_table
from .fingerprint import fingerprint
from .reuse import Reuse
from .upstream import earlier_stages


class Forecast(NamedTuple):
    stage: str
    action: Literal["run", "reuse", "maybe"]
    reason: str
    reused_from: str | None = None


def print_forecast(reuse: Reuse, as_json: bool) -> None:
    with keeping_stdout_for_results():
        reuse.pipeline.check_inputs()
        rows = [forecast._asdict() for forecast in _forecasts(reuse)]
    if as_json:
        print_json({"stages": rows})
    else:
        print_table(["stage", "action", "reason"], rows)


class _Reused(NamedTuple):
    """A stage that would be reused: the digest of its fingerprint, and its tables by name."""

    digest: str
    tables: dict[str, Kept]


def _forecasts(reuse: Reuse) -> Iterator[Forecast]:
    reused: dict[str, _Reused] = {}
    for stage in reuse.pipeline.stages:
        with reuse.pipeline.calling(stage):
            forecast = _forecast(reuse, stage, reused)
        yield forecast


def _forecast(reuse: Reuse, stage: Stage, reused: dict[str, _Reused]) -> Forecast:
    """Adds the stage to `reused` if its tables are known already."""

    def files_of(references: list[Reference]) -> dict[str, Kept]:
        given = (own for own in references if own.stage in reused)
        return {own.text: f for own in given if (f := reused[own.stage].tables.get(own.output))}

    def tables_of(references: list[Reference]) -> dict[str, AnyTable]:
        return {name: kept.table() for name, kept in files_of(references).items()}

    inputs = {name: kept.digest for name, kept in files_of(stage.references).items()}
    unknown = {f"table {table.text}" for table in stage.references if table.stage not in reused}
    # Only their names are wanted here, and not what they found or read.
    upstream = earlier_stages(reuse.pipeline, stage, tables_of, lambda _: (StageResult({}), ()))
    earlier = {name: reused[name].digest for name in upstream if not unknown}
    known = fingerprint(reuse.pipeline, stage, inputs, earlier)
    with reuse.deciding(stage, known, unknown) as decision:
        if decision.earlier:
            tables = {kept.name: kept for kept in decision.earlier.files if kept.role != "rules"}
            reused[stage.name] = _Reused(known.digest, tables)
            return Forecast(stage.name, "reuse", decision.reason, decision.earlier.run_id)
    return Forecast(stage.name, "maybe" if decision.depends else "run", decision.reason)

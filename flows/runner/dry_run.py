"""Says what a run would do, and why. It runs no stage, and records nothing."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from ..pipeline.pipeline import Stage
from ..terminal import keeping_stdout_for_results, print_json, print_table
from .fingerprint import fingerprint
from .reuse import Reuse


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


def _forecasts(reuse: Reuse) -> Iterator[Forecast]:
    digests: dict[str, dict[str, str]] = {}
    for stage in reuse.pipeline.stages:
        with reuse.pipeline.calling(stage):
            forecast = _forecast(reuse, stage, digests)
        yield forecast


def _forecast(reuse: Reuse, stage: Stage, digests: dict[str, dict[str, str]]) -> Forecast:
    """Adds the stage's tables to `digests` if they are known already."""
    inputs = {
        reference.text: digests[reference.stage].get(reference.output, "")
        for reference in stage.references
        if reference.stage in digests
    }
    unknown = {f"table {table.text}" for table in stage.references if table.stage not in digests}
    known = fingerprint(reuse.pipeline, stage, inputs)
    with reuse.deciding(stage, known, unknown) as decision:
        if decision.earlier:
            tables = [kept for kept in decision.earlier.files if kept.role != "rules"]
            digests[stage.name] = {kept.name: kept.digest for kept in tables}
            return Forecast(stage.name, "reuse", decision.reason, decision.earlier.run_id)
    return Forecast(stage.name, "maybe" if decision.depends else "run", decision.reason)

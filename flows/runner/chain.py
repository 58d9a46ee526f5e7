"""Takes each batch of candidates through the five steps of the kernel chain.

The caller chooses how a step is called: directly, or as a Prefect task that shows in the UI.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol, TypeVar

from ...stages.chain.candidate_generation import candidate_generation
from ...stages.chain.counter_capture import counter_capture
from ...stages.chain.model_filtering import model_filtering
from ...stages.chain.workspace_reset import workspace_reset
from ...stages.chain.world_view_validation import world_view_validation
from ...stages.engine.solving.rounds import Plan

if TYPE_CHECKING:
    from ...stages.engine.rows.rounds import RowPlan

Given = TypeVar("Given")
Made = TypeVar("Made")


class RunStep(Protocol):
    def __call__(self, step: Callable[[Given], Made], given: Given, /) -> Made: ...


def call(step: Callable[[Given], Made], given: Given) -> Made:
    return step(given)


def run_chain(plan: "Plan | RowPlan", run: RunStep = call) -> None:
    if isinstance(plan, Plan):
        _run_components(plan, run)
    else:
        _run_rows(plan, run)


def _run_components(plan: Plan, run: RunStep) -> None:
    for batch in plan:
        workspace = run(workspace_reset, batch)
        candidates = run(candidate_generation, workspace)
        models = run(model_filtering, candidates)
        verdicts = run(world_view_validation, models)
        plan.record(run(counter_capture, verdicts))


def _run_rows(plan: "RowPlan", run: RunStep) -> None:
    from ...stages.chain import rows  # a solve without tables does not load the row engine

    for batch in plan:
        workspace = run(rows.workspace_reset, batch)
        candidates = run(rows.candidate_generation, workspace)
        models = run(rows.model_filtering, candidates)
        verdicts = run(rows.world_view_validation, models)
        plan.record(run(counter_capture, verdicts))

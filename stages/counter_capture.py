"""Step 5 of a round: record the stage's counters, and whether they bear out its join plan."""

from ..schemas.counters import certify
from ..schemas.solver_traces import RuntimeCountersRow
from .planner.rounds import Verdicts


def counter_capture(verdicts: Verdicts) -> Verdicts:
    context = verdicts.batch.context
    verdict = certify(context.planned_joins, context.counters)
    verdicts.batch.trace(RuntimeCountersRow(**dict(context.counters), verdict=verdict))
    return verdicts

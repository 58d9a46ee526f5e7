"""Step 5 of a round records the stage's counters, and whether they bear out its join plan."""

from ..engine.solving.rounds import Verdicts


def counter_capture(verdicts: Verdicts) -> Verdicts:
    verdicts.batch.trace(verdicts.batch.observer.captured_counters())
    return verdicts

"""Step 5 of a round records the stage's counters, and whether they bear out its join plan."""

from typing import TYPE_CHECKING, TypeVar

from ..engine.solving.rounds import Verdicts

if TYPE_CHECKING:
    from ..engine.rows.rounds import RowVerdicts

AnyVerdicts = TypeVar("AnyVerdicts", Verdicts, "RowVerdicts")


def counter_capture(verdicts: AnyVerdicts) -> AnyVerdicts:
    verdicts.batch.trace(verdicts.batch.observer.captured_counters())
    return verdicts

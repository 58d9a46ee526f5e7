"""Records a run of `solve` or `eclingo`, and keeps what it found even if it was stopped."""

from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from ...schemas.errors import StoppedError
from ...schemas.settings.solve import DECISIVE_BLANKS
from ...schemas.traces.record import Record
from ...stages.base.context import Reporter
from ...stages.base.publication import Publication, check_destination
from ...stages.engine.answers.answer import Answer
from ...stages.engine.solve import Interrupted, TimeLimitError
from ...stages.store.layout import Store
from ..pipeline.pipeline import SOLVE_STAGE, Pipeline
from .run import Run


class Outcome(NamedTuple):
    run_id: str
    answer: Answer | None
    """None if the run was stopped before it had a ground program."""
    rows: list[Record]
    stop: StoppedError | None
    decisive_blanks: pa.Table | None = None


def run_solve(
    pipeline: Pipeline, store: Path | None, out: Path | None, reporter: Reporter
) -> Outcome:
    if out is not None:
        check_destination(out / "result.parquet")
    current = Run(pipeline, Store.open(store, create=True), reporter)
    try:
        with current.recording():
            for stage in pipeline.stages:
                current.execute(stage)
            if out:
                current.export_stored(SOLVE_STAGE, out)
            current.publication.publish()
    except StoppedError as stop:
        so_far = _found_before(stop)
        if out and so_far:
            publication = Publication()
            for name, table in so_far.tables.items():
                publication.add(out / f"{name}.parquet", table)
            publication.publish()
        return Outcome(current.recorder.run_id, so_far, [], stop)
    solved = current.finished[SOLVE_STAGE]
    blanks = solved.result.tables.get(DECISIVE_BLANKS)
    return Outcome(current.recorder.run_id, solved.result.detail, solved.rows, None, blanks)


def _found_before(stop: BaseException | None) -> Answer | None:
    while stop is not None and not isinstance(stop, Interrupted | TimeLimitError):
        stop = stop.__cause__ or stop.__context__
    return stop.so_far if stop else None

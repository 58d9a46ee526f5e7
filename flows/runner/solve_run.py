"""Records a run of `solve` or `eclingo`, and keeps what it found even if it was stopped."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from ...schemas.errors import StoppedError
from ...schemas.settings.addresses import Address
from ...schemas.settings.solve import DECISIVE_BLANKS
from ...schemas.traces.record import Record
from ...stages.base.context import Reporter
from ...stages.base.publication import Publication, check_destination
from ...stages.engine.answers.answer import Answer
from ...stages.engine.solve import Interrupted, TimeLimitError
from ...stages.store.layout import Store
from ...stages.tables.stored import AnyTable, StoredTable, in_memory
from ..pipeline.pipeline import SOLVE_STAGE, Pipeline
from .run import Run

if TYPE_CHECKING:
    from ...stages.queries.query_answer import QueryAnswer


class Outcome(NamedTuple):
    run_id: str
    answer: "Answer | QueryAnswer | None"
    """None if the run was stopped before it had a ground program."""
    rows: list[Record]
    stop: StoppedError | None
    decisive_blanks: pa.Table | None = None
    tables: Mapping[str, AnyTable] = {}
    """As they are published."""


def run_solve(
    pipeline: Pipeline, store: Path | None, out: Path | Address | None, reporter: Reporter
) -> Outcome:
    if out is not None:
        check_destination(out / "result.parquet")
    current = Run(pipeline, Store.open(store, create=True), reporter)
    unfinished = Publication()
    try:
        with current.recording():
            try:
                for stage in pipeline.stages:
                    current.execute(stage)
            except BaseException as failure:
                # A large table is in a draft, which goes when the run's record is closed.
                if out and (so_far := _found_before(failure)):
                    for name, table in so_far.tables.items():
                        _add(unfinished, out / f"{name}.parquet", table)
                raise
            if out:
                current.export_stored(SOLVE_STAGE, out)
            current.publication.publish()
    except StoppedError as stop:
        unfinished.publish()
        return Outcome(current.recorder.run_id, _found_before(stop), [], stop)
    finally:
        unfinished.discard()
    solved = current.finished[SOLVE_STAGE]
    blanks = solved.result.tables.get(DECISIVE_BLANKS)
    blanks = None if blanks is None else in_memory(blanks)
    answer, tables = solved.result.detail, solved.result.tables
    return Outcome(current.recorder.run_id, answer, solved.rows, None, blanks, tables)


def _add(publication: Publication, path: Path | Address, table: AnyTable) -> None:
    if not isinstance(table, StoredTable):
        publication.add(path, table)
        return
    with publication.drafting(path, len(table)) as file:
        shutil.copyfile(table.path, file)


def _found_before(stop: BaseException | None) -> Answer | None:
    while stop is not None and not isinstance(stop, Interrupted | TimeLimitError):
        stop = stop.__cause__ or stop.__context__
    return stop.so_far if stop else None

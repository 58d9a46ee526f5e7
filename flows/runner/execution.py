"""Brings one stage to an end: it reuses an earlier result, or tries until no retry is left."""

import functools
import json
import shutil
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import pyarrow as pa

from ...schemas.errors import KenflowError
from ...schemas.settings.addresses import Address
from ...schemas.traces.record import Record
from ...schemas.traces.runs import RowKey, StageRow, WarningRow
from ...stages.base.context import MAIN_OUTPUT, Reporter, StageContext, StageResult
from ...stages.base.publication import Publication
from ...stages.base.waiting import interruptibly
from ...stages.builtin import BUILT_IN_KINDS
from ...stages.code_digest import is_unedited
from ...stages.loaded_code import from_both_ends
from ...stages.store.recorder import Kept, Recorder, output_digest
from ...stages.tables.stored import AnyTable, StoredTable, in_memory
from ...stages.upstream.earlier import Upstream
from ..pipeline.pipeline import Pipeline, Stage
from .attempt import Job, Outcome, Surroundings, peak_memory_bytes
from .chain import RunStep, run_chain
from .dispatch import Input, dispatch
from .failures import Cancelled, describe
from .fingerprint import Fingerprint, fingerprint
from .upstream import Rules

if TYPE_CHECKING:
    from ...stages.base.shelf import Shelf
    from .dask_cluster import DaskCluster
    from .file_digests import FileDigests
    from .reuse import Decision, Earlier, Reuse

Load = Callable[[Mapping[str, pa.Table], StageContext], pa.Table]


class Finished(NamedTuple):
    """Holds what a completed stage gives to later stages and to the run's summary."""

    result: StageResult
    files: list[Kept]
    """The tables as stored, without their content."""
    rows: list[Record]
    row: StageRow
    publication: Publication | None
    rules: Rules = ()
    """The files of a `solve`, as it read them."""


@dataclass
class Execution:
    """Takes one stage of a run through its attempts, and commits the rows and files of each."""

    _pipeline: Pipeline
    _stage: Stage
    _inputs: Mapping[str, Input]
    _recorder: Recorder
    _reporter: Reporter
    _upstream: Upstream = field(default_factory=dict)
    _earlier_digests: Mapping[str, str] = field(default_factory=dict)
    _recording: threading.Lock = field(default_factory=threading.Lock)
    _number: int = 0
    _started_at: datetime | None = None
    """None once the attempt has its row, so that it never gets a second."""
    _fingerprint: Fingerprint | None = None
    _scratch: Path | None = None
    _shelf: "Shelf | None" = None

    def run(self, steps: RunStep, reuse: "Reuse | None", dask: "DaskCluster | None") -> Finished:
        settings = self._stage.settings
        while True:
            self._number += 1
            self._started_at, self._fingerprint = datetime.now(UTC), None
            outcome = Outcome()
            try:
                remembered = self._file_digests(reuse)
                with self._pipeline.calling(self._stage):
                    digests = {name: given.digest for name, given in self._inputs.items()}
                    parts = self._pipeline, self._stage, digests, self._earlier_digests, remembered
                    self._fingerprint = self._patiently(functools.partial(fingerprint, *parts))
                self._scratch = self._recorder.store.scratch(self._recorder.run_id)
                if reuse:
                    if remembered or not reuse.obstacle(self._stage):
                        self._await_fingerprint()
                    if remembered:
                        remembered.save(self._recorder.run_id)
                    with reuse.deciding(self._stage, self._fingerprint) as decision:
                        if decision.earlier:
                            return self._take_over(decision.earlier)
                    self._shelf = self._new_shelf(decision, remembered)
                outcome = self._attempt(Surroundings(self._reporter, steps), dask)
                with self._pipeline.locating("stages", self._stage.name):
                    if outcome.failure:
                        raise outcome.failure
                stored = self._as_stored(outcome)
                self._await_fingerprint()
                self._keep_shelf()
                return self._record(*stored)
            except BaseException as failure:
                if outcome.publication:
                    outcome.publication.discard()
                self._record_failure(outcome, failure)
                if not isinstance(failure, Exception) or self._number > settings.retries:
                    raise
                self._reporter.warn(
                    f"{self._stage.name}: attempt {self._number} of {settings.retries + 1} failed, "
                    f"and is tried again. {describe(failure)}"
                )
            self._clear_scratch()
            self._pause(settings.retry_delay)

    def take(self, load: Load) -> Finished:
        """For a stage whose table a Python caller has in memory."""
        self._number, self._started_at = 1, datetime.now(UTC)
        stage, device = self._stage.name, self._pipeline.device
        context = StageContext(self._recorder.run_id, stage, device, self._reporter, run_chain)
        outcome = Outcome(rows=context.rows)
        try:
            table = load({n: in_memory(given.table) for n, given in self._inputs.items()}, context)
            outcome = outcome._replace(result=StageResult({MAIN_OUTPUT: table}))
            return self._record(*self._as_stored(outcome))
        except BaseException as failure:
            self._record_failure(outcome, failure)
            raise

    def abandon(self) -> None:
        """For a thread that will not stop. Whatever it makes later is not recorded."""
        self._record_failure(Outcome(), Cancelled())

    def _patiently(self, work: Callable[[], Fingerprint]) -> Fingerprint:
        """A bucket may take long to list, or to answer at all."""
        name, path = self._stage.name, getattr(self._stage.settings, "path", None)
        if not isinstance(path, Address):
            return work()
        return interruptibly(work, lambda _: self._reporter.progress(f"{name}: looking at {path}"))

    def _await_fingerprint(self) -> None:
        assert self._fingerprint
        with self._pipeline.calling(self._stage):
            self._fingerprint.wait(
                lambda doing: self._reporter.progress(f"{self._stage.name}: {doing}")
            )

    def _goes_by_file(self) -> bool:
        settings, tables = self._stage.settings, [given.table for given in self._inputs.values()]
        tables += [table for own in self._upstream.values() for table in own.inputs.values()]
        return settings.reuse and self._stage.kind.goes_by_file(settings, tables)

    def _file_digests(self, reuse: "Reuse | None") -> "FileDigests | None":
        """Returns those of a `load` of several files."""
        if not reuse or self._stage.kind.solves or not self._goes_by_file():
            return None
        from .file_digests import FileDigests

        return FileDigests(self._recorder.store, self._pipeline.name, self._stage.name, reuse.force)

    def _new_shelf(self, decision: "Decision", digests: "FileDigests | None") -> "Shelf | None":
        if not self._goes_by_file():
            return None
        from ...stages.base.shelf import Shelf

        assert self._scratch
        earlier, why_empty = None, decision.reason
        if run_id := decision.builds_on:
            earlier = self._recorder.store.shelf(run_id, self._stage.name)
            why_empty = f"run {run_id} kept nothing by file"
        return Shelf(
            self._scratch / "shelf", earlier, why_empty, digests.by_path if digests else {}
        )

    def _keep_shelf(self) -> None:
        store = self._recorder.store
        if self._shelf and self._shelf.folder.exists():
            with store.writing(place := store.shelf(self._recorder.run_id, self._stage.name)):
                place.parent.mkdir(parents=True, exist_ok=True)
                shutil.rmtree(place, ignore_errors=True)  # that of an attempt that failed late
                self._shelf.folder.rename(place)

    def _clear_scratch(self) -> None:
        """After a last failure it stays until the run ends, since what was found may be wanted."""
        if self._scratch:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _pause(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while True:
            left = until - time.monotonic()
            self._reporter.progress(f"{self._stage.name}: trying again in {max(left, 0):.0f} s")
            if left <= 0:
                return
            time.sleep(min(left, 0.1))

    def _attempt(self, around: Surroundings, dask: "DaskCluster | None") -> Outcome:
        stage = self._stage
        tables = {name: given.table for name, given in self._inputs.items()}
        job = Job(self._key, stage.settings, self._pipeline.device_of(stage), stage.params, tables)
        job = job._replace(
            feeds_a_solve=self._pipeline.feeds_a_solve(stage),
            upstream=self._upstream,
            folder=self._pipeline.folder,
            scratch=self._scratch,
            shelf=self._shelf,
        )
        assert self._fingerprint
        return dispatch(job, stage, self._inputs, self._fingerprint, around, dask)

    def _as_stored(self, outcome: Outcome) -> tuple[Outcome, list[Kept]]:
        """Parquet changes a few types, and later stages must see the same whether or not reused."""
        tables = dict(outcome.result.tables)
        try:
            files = [self._encode(name, table) for name, table in sorted(tables.items())]
        except pa.ArrowNotImplementedError as error:
            raise KenflowError(
                f"Stage `{self._stage.name}` made a column that Parquet cannot store: {error}"
            ) from None
        for kept in () if self._stage.kind.survives_parquet else files:
            if isinstance(tables[kept.name], StoredTable):
                continue
            with kept.open() as file:
                if file.schema_arrow != tables[kept.name].schema:
                    tables[kept.name] = file.read()
        return outcome._replace(result=outcome.result._replace(tables=tables)), files

    def _encode(self, name: str, table: AnyTable) -> Kept:
        def progress(done: int) -> None:
            what = f"{name or 'its table'}, {done:,} of {len(table):,} rows"
            self._reporter.progress(f"{self._stage.name}: storing {what}")

        return self._recorder.encode(name, table, progress)

    def _take_over(self, earlier: "Earlier") -> Finished:
        for row in earlier.rows:
            if isinstance(row, WarningRow):
                self._reporter.warn(row.message)
        files = list(map(self._recorder.take_over, earlier.files))
        tables = {kept.name: kept.table() for kept in files if kept.role != "rules"}
        result = StageResult(tables, None, *earlier.found)
        outcome = Outcome(result, rows=[(self._key, row) for row in earlier.rows])
        return self._record(outcome._replace(loaded_code=earlier.loaded_code), files, earlier)

    def _record_failure(self, outcome: Outcome, failure: BaseException) -> None:
        result = outcome.result._replace(tables={})
        self._fingerprint = self._fingerprint and self._fingerprint.if_ready()
        try:
            self._record(outcome._replace(result=result, failure=failure), [])
        except (KenflowError, Cancelled):  # a full disk must not hide the first cause
            self._started_at = None

    def _record(
        self, outcome: Outcome, files: list[Kept], earlier: "Earlier | None" = None
    ) -> Finished:
        stage, known, failure = self._stage, self._fingerprint, outcome.failure
        exported = outcome.publication.rows if outcome.publication and not failure else {}
        with self._recording:
            if self._started_at is None:
                raise Cancelled
            row = StageRow(
                kind=stage.settings.uses,
                status=self._pipeline.status_after(failure),
                device_policy=stage.settings.device,
                started_at=self._started_at,
                ended_at=datetime.now(UTC),
                rows_in=sum(len(given.table) for given in self._inputs.values()),
                rows_out=sum(map(len, outcome.result.tables.values())) or sum(exported.values()),
                peak_memory_bytes=outcome.peak_memory_bytes or peak_memory_bytes(),
                input_digest=known.digest if known else "",
                input_parts=known.parts if known else {},
                loaded_code=from_both_ends(outcome.loaded_code, self._pipeline.folder),
                output_digest=None if failure else output_digest(files),
                error=failure and describe(failure),
                reused_from=earlier and earlier.run_id,
                settings=self._pipeline.masked(_recorded_settings(stage) or "") or None,
                world_views=outcome.result.world_views,
                more=outcome.result.more,
                exported={str(place): rows for place, rows in exported.items()},
                reusable=bool(
                    not failure
                    and known
                    and known.still_holds()
                    and is_unedited(stage.settings.uses, self._pipeline.folder)
                    and not (outcome.publication and outcome.publication.rows)
                ),
            )
            key = self._key.model_copy(update={"worker": outcome.worker})
            rules = [Kept.source("rules", path, content) for path, content in outcome.rules]
            self._recorder.commit(key, files + rules, [*outcome.rows, (key, row)])
            self._started_at = None
        stored = [kept._replace(content=b"") for kept in files if kept.role != "rules"]
        for kept in stored:
            if isinstance(table := outcome.result.tables[kept.name], StoredTable):
                table.path = self._recorder.path_of(stage.name, kept)
        if not failure:
            self._clear_scratch()
        rows = [traced for _, traced in outcome.rows]
        read = [(Path(own.name), own.content) for own in files + rules if own.role == "rules"]
        texts = [(path, content) for path, content in read if isinstance(content, bytes)]
        return Finished(outcome.result, stored, rows, row, outcome.publication, texts)

    @property
    def _key(self) -> RowKey:
        return RowKey(run_id=self._recorder.run_id, stage=self._stage.name, attempt=self._number)


def _recorded_settings(stage: Stage) -> str | None:
    """A database's address could hold a password, and so could anything of a user's own kind."""
    settings = stage.settings
    if settings.uses not in BUILT_IN_KINDS:
        return None
    text = settings.model_dump_json(exclude={"url"}, exclude_defaults=True, by_alias=True)
    if settings.uses == "sql" and stage.params:  # `explain` may have to solve its query along
        return json.dumps(json.loads(text) | {"params": dict(stage.params)})
    return text

"""Holds one run of a pipeline together: its stages, audits and exports, and their record."""

import contextlib
import hashlib
import platform
import shutil
import sys
import threading
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from ... import __version__
from ...kernels.device.selection import Devices
from ...schemas.errors import AuditError, InputError, KenflowError, StoppedError
from ...schemas.settings.addresses import Address
from ...schemas.traces.runs import RowKey, RunRow, WarningRow
from ...stages.base.context import Reporter, StageResult
from ...stages.base.publication import Occasion, Publication, Repeats, check_destination
from ...stages.store import locks
from ...stages.store.layout import Store, file_name_for
from ...stages.store.recorder import Kept, Recorder
from ...stages.tables.stored import AnyTable
from ..pipeline.pipeline import Pipeline, Reference, Stage, full_name
from .attempt import machine
from .chain import RunStep, call
from .dispatch import Input
from .execution import Execution, Finished, Load
from .failures import Cancelled, describe, explained
from .housekeeping import settle_crashes, tidy_after_run
from .upstream import Rules, earlier_stages
from .verdicts import verdict_of

if TYPE_CHECKING:
    from ...stages.audits.auditing import Finding
    from .dask_cluster import DaskCluster
    from .reuse import Reuse

_LIBRARIES = ("clingo", "cupy", "distributed", "duckdb", "numpy", "prefect", "pyarrow", "pydantic")


class Run:
    """Gathers a run's results, and reports for its stages.

    A caller opens `recording`, calls `execute` for each stage, and then `audit` and `publish`.
    """

    def __init__(
        self, pipeline: Pipeline, store: Store, reporter: Reporter, reuse: "Reuse | None" = None
    ) -> None:
        self.pipeline = pipeline
        self.reporters = [reporter]
        self.recorder = Recorder(store)
        self.publication = Publication()
        self.reuse = reuse
        self.dask: DaskCluster | None = None
        self.finished: dict[str, Finished] = {}
        self.findings: list[Finding] = []
        self.failed_stage: str | None = None
        self.stopping = threading.Event()
        self._executions: list[Execution] = []
        self._key = RowKey(run_id=self.recorder.run_id)
        self.row = RunRow(
            pipeline=pipeline.name,
            status="running",
            started_at=datetime.now(UTC),
            versions={},
            machine=machine(),
            device_policy=pipeline.device,
            params={name: pipeline.masked(str(value)) for name, value in pipeline.params.items()},
            graph=pipeline.graph,
            given_params={name: pipeline.masked(v) for name, v in pipeline.given.values.items()},
            given_in=str(pipeline.given.directory.absolute()) if pipeline.given.values else None,
            schedule=pipeline.schedule and pipeline.schedule.record(),
            audits=[audit.name for audit in pipeline.audits],
        )

    @property
    def results(self) -> dict[str, StageResult]:
        return {name: finished.result for name, finished in self.finished.items()}

    @property
    def tables(self) -> dict[str, AnyTable]:
        """Every table of a run that has finished, by its full name, in the stages' order."""
        return {
            full_name(stage.name, output): table
            for stage in self.pipeline.stages
            for output, table in self.finished[stage.name].result.tables.items()
        }

    @contextlib.contextmanager
    def recording(
        self, waiting: Callable[[], None] | None = None, **known: object
    ) -> Iterator[None]:
        """However the block ends, the run's row says so.

        `waiting` is called while another run of the pipeline is in the way, and may raise.
        """
        store = self.recorder.store
        settle_crashes(store, self.reporters[0])
        try:
            with self._turn(waiting), self._recorded(known):
                yield
        except BaseException as failure:
            if self.row.status == "failed" and self.pipeline.on_failure:
                self._run_failure_command()
            if self.row.status == "running" and not isinstance(failure, Exception):
                raise StoppedError("Interrupted before the run began.") from failure
            if (plain := explained(failure)) is failure:
                raise
            raise plain from failure
        finally:
            self.publication.discard()
            self.recorder.release()
            if self.row.status in ("completed", "failed"):
                tidy_after_run(store, self.pipeline, self.reporters[0])

    def warn(self, message: str) -> None:
        for reporter in self.reporters:
            reporter.warn(message)

    def progress(self, message: str) -> None:
        if self.stopping.is_set():
            raise Cancelled
        for reporter in self.reporters:
            reporter.progress(message)

    def keep_warning(self, message: str) -> None:
        self.warn(message)
        with contextlib.suppress(KenflowError):
            self.recorder.commit(self._key, [], [(self._key, WarningRow(message=message))])

    def note(self, **changes: object) -> None:
        self.row = self.row.model_copy(update=changes)
        self.recorder.write_run(self.row)

    @contextlib.contextmanager
    def equipped(self) -> Iterator[None]:
        """Connects to the pipeline's cluster. Without one, a GPU that is required must be here."""
        if not (address := self.pipeline.dask):
            if "cuda" in map(self.pipeline.device_of, self.pipeline.stages):
                Devices("cuda")
            yield
            return
        require_dask()
        from .dask_client import connected
        from .dask_cluster import DaskCluster

        with connected(address) as workers:
            self.dask = DaskCluster(workers)
            yield

    def execute(self, stage: Stage, steps: RunStep = call) -> None:
        try:
            with self.pipeline.locating("stages", stage.name):
                inputs = self._inputs(stage.references)
            upstream = earlier_stages(self.pipeline, stage, self._tables, self._made_by)
            digests = {name: self.finished[name].row.input_digest for name in upstream}
            execution = Execution(
                self.pipeline, stage, inputs, self.recorder, self, upstream, digests
            )
            self._executions.append(execution)
            self.finished[stage.name] = finished = execution.run(steps, self.reuse, self.dask)
        except Exception:
            self.failed_stage = self.failed_stage or stage.name
            raise
        if finished.publication:
            self.publication.extend(finished.publication)

    def take(self, stage: Stage, load: Load) -> None:
        execution = Execution(
            self.pipeline, stage, self._inputs(stage.references), self.recorder, self
        )
        self.finished[stage.name] = execution.take(load)

    def audit(self) -> None:
        """The built-in audits over the stored traces, the pipeline's own, and verifications."""
        from ...stages.audits.auditing import Finding, built_in_findings

        self.findings = built_in_findings(self.recorder.store, self.recorder.run_id, self.progress)
        own = self.pipeline.offending_rows(self.pipeline.audits, self._tables, self)
        self.findings += [Finding(name, False, len(rows), rows) for name, rows in own]
        self.verify()

    def verify(self) -> None:
        """Adds the verifications to the findings so far, records all, and fails if any does."""
        doubts: list[str] = []
        self.findings += self._verifications(doubts)
        self.recorder.commit(self._key, [], [(self._key, verdict_of(f)) for f in self.findings])
        if failed := [f"`{finding.name}`" for finding in self.findings if finding.offending_rows]:
            summary = f"Audit {', '.join(failed)} failed, so nothing was exported."
            raise AuditError("\n".join([summary, *doubts]))

    def export_stored(self, stage: str, folder: Path | Address) -> None:
        """Adds a stage's tables to the publication, as copies of the files in the store."""
        for kept in self.finished[stage].files:
            path = folder / f"{kept.name}.parquet"
            check_destination(path)
            with self.publication.drafting(path, kept.rows or 0) as file:
                shutil.copyfile(self.recorder.path_of(stage, kept), file)

    def publish(self) -> None:
        self.progress("publishing")
        due = self.row.scheduled_for
        occasion = Occasion(
            self.recorder.run_id,
            self.pipeline.name,
            self.progress,
            self.keep_warning,
            lambda stage: self.pipeline.locating("stages", stage),
            self._repeats,
            hashlib.sha256(repr(sorted(self.row.params.items())).encode()).hexdigest()[:16],
            due.astimezone(UTC).isoformat(" ") if due else "",
            self.row.backfilled,
        )
        self.publication.publish(occasion)

    def _repeats(self) -> Repeats:
        from .repeats import repeated_runs

        return repeated_runs(self.recorder.store, self.recorder.run_id, self.row)

    def _verifications(self, doubts: list[str]) -> "Iterator[Finding]":
        """Checks from the store, and so a reused result too. `doubts` gets why any could not."""
        for stage in self.pipeline.stages:
            if not (getattr(stage.settings, "verify", False) and stage.kind.solves):
                continue
            from ...stages.audits.auditing import Finding
            from ...stages.store.solves import read_run
            from ...stages.verify.limits import Effort
            from ...stages.verify.verification import verify_solve

            (solve,) = read_run(self.recorder.store, self.recorder.run_id).solves(stage.name)
            row = verify_solve(solve, Effort(), None, self.progress)
            key = self._key.model_copy(update={"stage": stage.name})
            self.recorder.commit(self._key, [], [(key, row)])
            faults = row.faults
            if row.verdict == "cannot_check":
                faults = [f"cannot check {row.not_proved[0]}"]
                doubts.append(
                    f"`{stage.name}` is not known to be wrong, but `verify` {faults[0]}.\n"
                    "To export it unverified, turn `verify` off. `kenflow verify --all` then "
                    "checks the run with no limit on size."
                )
            name = f"verify-{stage.name}" + "-sample" * (row.seed is not None)
            yield Finding(name, False, len(faults), pa.table({"fault": faults}))

    def _turn(self, waiting: Callable[[], None] | None) -> contextlib.AbstractContextManager[None]:
        if self.pipeline.overlap:
            return contextlib.nullcontext()
        name = self.pipeline.name
        return locks.alone(
            self.recorder.store,
            f"pipeline-{file_name_for(name)}",
            waiting or (lambda: self.progress(f"waiting for another run of {name} to end")),
        )

    @contextlib.contextmanager
    def _recorded(self, known: dict[str, object]) -> Iterator[None]:
        started = {"started_at": datetime.now(UTC), "versions": _versions()}
        self.row = self.row.model_copy(update=started | known)
        try:
            self.recorder.begin(self.row)
            if self.pipeline.file:
                self.recorder.commit(self._key, [Kept.source("pipeline", *self.pipeline.file)], [])
            try:
                yield
            except BaseException as failure:
                # Once the exports are out, there is nothing left to cancel.
                if isinstance(failure, Exception) or not self.publication.published:
                    raise
            self._end(None)
        except BaseException as failure:
            self.stopping.set()
            for execution in self._executions:
                execution.abandon()
            with contextlib.suppress(KenflowError):  # a full disk must not hide the first cause
                self._end(failure)
            raise

    def _end(self, failure: BaseException | None) -> None:
        published = self.publication.rows if self.publication.published else {}
        self.note(
            status=self.pipeline.status_after(failure),
            published={str(place): rows for place, rows in published.items()},
            ended_at=datetime.now(UTC),
            versions=_versions(),
            error=failure and describe(failure),
        )

    def _run_failure_command(self) -> None:
        from .on_failure import run_failure_command

        command, folder = self.pipeline.on_failure, self.pipeline.folder
        assert command and folder  # noqa: PT018
        run = dict(self.row) | {"run_id": self.recorder.run_id, "failed_stage": self.failed_stage}
        if problem := run_failure_command(command, folder, self.recorder.store, run):
            self.keep_warning(problem)

    def _made_by(self, stage: str) -> tuple[StageResult, Rules]:
        return self.finished[stage].result, self.finished[stage].rules

    def _tables(self, references: list[Reference]) -> dict[str, AnyTable]:
        return {name: given.table for name, given in self._inputs(references).items()}

    def _inputs(self, references: list[Reference]) -> dict[str, Input]:
        inputs = {}
        for reference in references:
            finished = self.finished[reference.stage]
            reference.require_among(finished.result.tables)
            kept = next(kept for kept in finished.files if kept.name == reference.output)
            path = self.recorder.path_of(reference.stage, kept)
            inputs[reference.text] = Input(finished.result.tables[kept.name], kept.digest, path)
        return inputs


def require_dask() -> None:
    if not find_spec("distributed"):
        raise InputError(
            '--dask and `dask:` need the `dask` extra: pip install ".[dask]" in kenflow\'s folder.'
        )


def _versions() -> dict[str, str]:
    """Of the libraries that the run has loaded, and of what its stored tables mean to rules."""
    return {"kenflow": __version__, "tables": "3", "python": platform.python_version()} | {
        name: str(getattr(sys.modules[name], "__version__", ""))
        for name in _LIBRARIES
        if name in sys.modules
    }

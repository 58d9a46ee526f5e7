"""One run of a pipeline: its stages, audits and exports, and the record of all three."""

import contextlib
import hashlib
import os
import platform
import resource
import sys
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Literal

import pyarrow as pa

from .. import __version__
from ..kernels.device import DeviceError
from ..kernels.selection import Devices
from ..schemas.errors import AuditError, KenflowError, StoppedError
from ..schemas.record import Record
from ..schemas.run_traces import AuditRow, RowKey, RunRow, StageRow, WarningRow
from ..stages.context import Reporter, StageContext, StageResult
from ..stages.files import read_bytes
from ..stages.planner.rounds import Plan
from ..stages.publication import Publication
from ..stages.store.layout import Store
from ..stages.store.recorder import Recorder
from .chain import run_chain
from .pipeline import Pipeline, Reference, Stage

if TYPE_CHECKING:
    from ..stages.auditing import Finding


class Run:
    def __init__(self, pipeline: Pipeline, store: Store, reporter: Reporter) -> None:
        self.pipeline = pipeline
        self.reporter = reporter
        self.recorder = Recorder(store)
        self.publication = Publication()
        self.results: dict[str, StageResult] = {}
        self.traces: dict[str, list[Record]] = {}
        self.findings: list[Finding] = []
        self._digests: dict[tuple[str, str], str] = {}
        self._key = RowKey(run_id=self.recorder.run_id)
        self._row = RunRow(
            pipeline=pipeline.name,
            status="running",
            started_at=datetime.now(UTC),
            versions=_versions(),
            machine=f"{os.uname().nodename} ({os.uname().sysname} {os.uname().machine})",
            device_policy=pipeline.device,
            params={name: str(value) for name, value in pipeline.params.items()},
        )

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """However the block ends, the run's row says so, and is written last."""
        try:
            self._update()
            if self.pipeline.file:
                self.recorder.keep_source(self._key, "pipeline", *self.pipeline.file)
            for warning in self.pipeline.warnings:
                self.warn(warning)
            if "cuda" in map(self.pipeline.device_of, self.pipeline.stages):
                Devices("cuda")  # a required GPU that is missing fails the run before any work
            try:
                yield
            except KeyboardInterrupt:
                if not self.publication.published:  # past that, there is nothing left to cancel
                    raise
            self.recorder.flush()
            self._end("completed", None)
        except BaseException as failure:
            explained = _explained(failure)
            with contextlib.suppress(KenflowError):  # a full disk must not hide the first cause
                self.recorder.flush()
            with contextlib.suppress(KenflowError):
                self._end(_status(failure), _describe(explained))
            if explained is failure:
                raise
            raise explained from failure

    def warn(self, message: str) -> None:
        self.recorder.add(self._key, WarningRow(message=message))
        self.reporter.warn(message)

    def note_flow_run(self, flow_run_id: str) -> None:
        self._update(flow_run_id=flow_run_id)

    def execute(self, stage: Stage, chain: Callable[[Plan], None] = run_chain) -> None:
        context = StageContext(
            run_id=self.recorder.run_id,
            stage=stage.name,
            device=self.pipeline.device_of(stage),
            params=self.pipeline.params,
            reporter=self.reporter,
            run_chain=chain,
        )
        input_digest = hashlib.sha256(stage.settings.model_dump_json().encode())
        started_at, inputs = datetime.now(UTC), {}

        def record(output_digest: str | None, failure: BaseException | None) -> None:
            tables = self.results[stage.name].tables.values() if failure is None else ()
            row = StageRow(
                kind=stage.settings.uses,
                status="completed" if failure is None else _status(failure),
                device_policy=stage.settings.device,
                started_at=started_at,
                ended_at=datetime.now(UTC),
                rows_in=sum(table.num_rows for table in inputs.values()),
                rows_out=sum(table.num_rows for table in tables),
                peak_memory_bytes=_peak_memory_bytes(),
                input_digest=input_digest.hexdigest(),
                output_digest=output_digest,
                error=failure and _describe(_explained(failure)),
            )
            context.trace(row)
            for path, content in context.rules:
                self.recorder.keep_source(context.key(), "rules", path, content)
            for key, traced in context.rows:
                self.recorder.add(key, traced)

        try:
            with self.pipeline.locating("stages", stage.name):
                inputs = self._tables(stage.references)
                for reference in stage.references:
                    input_digest.update(self._digests[reference.stage, reference.output].encode())
                for path in stage.kind.reads(stage.settings):
                    input_digest.update(read_bytes(path, ("path",)))
                if stage.settings.uses == "sql":
                    input_digest.update(repr(self.pipeline.params).encode())
                result = stage.kind.run(stage.settings, inputs, context)
            assert isinstance(result, StageResult)
            self.publication.extend(context.publication)
            digest = hashlib.sha256()
            for name, table in sorted(result.tables.items()):
                self._digests[stage.name, name] = self.recorder.keep_table(
                    context.key(), name, table
                )
                digest.update(f"{name}:{self._digests[stage.name, name]}".encode())
            self.results[stage.name] = result
        except BaseException as failure:
            record(None, failure)
            raise
        record(digest.hexdigest(), None)
        self.traces[stage.name] = self.recorder.pending_rows()
        self.recorder.flush()

    def audit(self) -> None:
        """The built-in audits over the traces as they were stored, then the pipeline's own."""
        from ..stages.auditing import Finding, built_in_findings
        from ..stages.database import Query, connect_to_tables

        self.reporter.progress("auditing")
        self.findings = built_in_findings(self.recorder.store, self.recorder.run_id)
        for audit in self.pipeline.audits:
            with (
                self.pipeline.locating("audits", audit.name),
                connect_to_tables(self._tables(audit.references)) as connection,
            ):
                rows = Query.parse(audit.sql, self.pipeline.params, ()).run(connection)
            self.findings.append(Finding(audit.name, False, rows.num_rows, rows))
        for finding in self.findings:
            row = AuditRow(
                name=finding.name, built_in=finding.built_in, offending_rows=finding.offending_rows
            )
            self.recorder.add(self._key, row)
        if failed := [f"`{finding.name}`" for finding in self.findings if finding.offending_rows]:
            raise AuditError(f"Audit {', '.join(failed)} failed, so nothing was exported.")

    def _tables(self, references: list[Reference]) -> dict[str, pa.Table]:
        for reference in references:
            reference.require_among(self.results[reference.stage].tables)
        return {r.text: self.results[r.stage].tables[r.output] for r in references}

    def _end(self, status: str, error: str | None) -> None:
        self._update(status=status, ended_at=datetime.now(UTC), versions=_versions(), error=error)

    def _update(self, **changes: object) -> None:
        self._row = self._row.model_copy(update=changes)
        self.recorder.write_run(self._row)


def run_locally(run: Run) -> None:
    for stage in run.pipeline.stages:
        run.execute(stage)
    run.audit()
    run.publication.publish()


def _status(failure: BaseException) -> Literal["failed", "cancelled"]:
    return "failed" if isinstance(failure, Exception) else "cancelled"


def _explained(failure: BaseException) -> BaseException:
    if isinstance(failure, DeviceError):
        return KenflowError(str(failure))
    if isinstance(failure, OSError):
        return KenflowError(f"The system refused: {failure}. Check disk space and permissions.")
    if isinstance(failure, MemoryError):
        return KenflowError("Out of memory. Solve fewer rows at once, or ground fewer rules.")
    if not isinstance(failure, Exception):
        return StoppedError("Interrupted. The run is recorded as cancelled.")
    return failure


def _describe(failure: BaseException) -> str:
    text = str(failure) if isinstance(failure, KenflowError) else repr(failure)
    return text.encode(errors="replace").decode()


def _versions() -> dict[str, str]:
    """Of the libraries that the run has loaded."""
    libraries = ("clingo", "cupy", "duckdb", "numpy", "prefect", "pyarrow", "pydantic")
    return {"kenflow": __version__, "python": platform.python_version()} | {
        name: str(getattr(sys.modules[name], "__version__", ""))
        for name in libraries
        if name in sys.modules
    }


def _peak_memory_bytes() -> int:
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

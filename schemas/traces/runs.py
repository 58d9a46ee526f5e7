"""Defines the trace rows that any run leaves, whatever its stages do."""

from datetime import datetime
from typing import Literal

from .record import U32, U64, Record

DevicePolicy = Literal["auto", "cuda", "cpu"]


class RowKey(Record):
    run_id: str
    stage: str | None = None
    attempt: U32 | None = None
    round: U64 | None = None
    worker: str | None = None
    """The Dask worker that made the row, by its own account."""


class ScheduleRecord(Record):
    cron: str | None
    interval_seconds: float | None
    timezone: str


class RunRow(Record):
    pipeline: str
    status: Literal["running", "completed", "failed", "cancelled", "crashed"]
    started_at: datetime
    ended_at: datetime | None = None
    versions: dict[str, str]
    machine: str
    device_policy: DevicePolicy
    params: dict[str, str]
    flow_run_id: str | None = None
    error: str | None = None
    prefect_server: str | None = None
    graph: dict[str, list[str]] = {}
    """Each stage, and the stages that it reads."""
    given_params: dict[str, str] = {}
    """Those that did not come from the file."""
    given_in: str | None = None
    """The folder that paths among them are relative to."""
    resumed_from: str | None = None
    backfilled: bool = False
    """Whether `--from` or a catch-up started it, and not its schedule."""
    schedule: ScheduleRecord | None = None
    scheduled_for: datetime | None = None
    audits: list[str] = []
    """The names of the pipeline's own, whether or not the run got as far as those."""
    export_digests: dict[str, str] = {}
    """Of the exported files that the Prefect UI links to, by their absolute paths."""
    published: dict[str, U64] = {}
    """The rows that reached each destination. An append that was made before adds none."""


class StageRow(Record):
    kind: str
    status: Literal["completed", "failed", "cancelled"]
    device_policy: DevicePolicy | None
    """Only where the stage sets its own."""
    started_at: datetime
    ended_at: datetime
    rows_in: U64
    rows_out: U64
    peak_memory_bytes: U64
    input_digest: str
    output_digest: str | None
    error: str | None
    reused_from: str | None = None
    input_parts: dict[str, str] = {}
    """A digest of each thing that `input_digest` covers."""
    loaded_code: dict[str, str] = {}
    """For a user's own kind, a digest of each file that it opened, and of the code loaded."""
    reusable: bool = False
    settings: str | None = None
    """Of a built-in kind: JSON, without defaults and without a database's `url`."""
    world_views: U64 | None = None
    """How many a `solve` found."""
    more: bool | None = None
    """Whether it has others, if that was found out."""
    exported: dict[str, U64] = {}
    """The rows that it had ready for each destination. The run's `published` says what arrived."""


class FileRow(Record):
    role: Literal["pipeline", "rules", "table", "result"]
    name: str
    file: str
    digest: str
    rows: U64 | None = None
    known: U64 | None = None
    possible: U64 | None = None


class WarningRow(Record):
    message: str


class AuditRow(Record):
    name: str
    built_in: bool
    offending_rows: U64
    sample_columns: list[str] = []
    sample: list[list[str | None]] = []
    """The first of those rows, as text."""

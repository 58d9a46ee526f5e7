"""What a stage is given, and what it gives back."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import pyarrow as pa

from ..schemas.counters import PlannedJoin, RuntimeCounters
from ..schemas.pipeline import Scalar
from ..schemas.record import Record
from ..schemas.traces import DevicePolicy, RowKey, WarningRow
from .publication import Publication
from .store.recorder import Recorder

if TYPE_CHECKING:
    from .planner.rounds import Plan

MAIN_OUTPUT = ""
"""The name of the output of a stage that has only one."""


class Reporter(Protocol):
    def warn(self, message: str) -> None: ...
    def progress(self, message: str) -> None: ...


@dataclass
class StageContext:
    stage: str
    device: DevicePolicy
    params: Mapping[str, Scalar]
    recorder: Recorder
    reporter: Reporter
    publication: Publication
    run_chain: "Callable[[Plan], None]"
    """Takes a plan's batches through the five kernel stages."""
    attempt: int = 1
    rounds: int = 0
    counters: RuntimeCounters = field(default_factory=RuntimeCounters)
    """Since the stage began."""
    planned_joins: list[PlannedJoin] = field(default_factory=list)
    input_digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)

    def key(self, round_: int | None = None) -> RowKey:
        return RowKey(
            run_id=self.recorder.run_id, stage=self.stage, attempt=self.attempt, round=round_
        )

    def trace(self, row: Record, round_: int | None = None) -> None:
        self.recorder.add(self.key(round_), row)

    def warn(self, message: str) -> None:
        self.trace(WarningRow(message=message))
        self.reporter.warn(message)

    def progress(self, message: str) -> None:
        self.reporter.progress(f"{self.stage}: {message}")

    def keep_rules(self, path: Path, content: bytes) -> None:
        digest = self.recorder.keep_source(self.key(), "rules", path, content)
        self.input_digest.update(digest.encode())


class StageResult(NamedTuple):
    tables: Mapping[str, pa.Table]
    detail: Any = None
    """What a kind has to report beyond its tables."""

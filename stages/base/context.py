"""Defines what a stage's function is given, and what it gives back."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from ...schemas.errors import KenflowError
from ...schemas.settings.stage import Scalar
from ...schemas.traces.counters import PlannedJoin, RuntimeCounters, certify
from ...schemas.traces.record import Record
from ...schemas.traces.runs import DevicePolicy, RowKey, WarningRow
from ...schemas.traces.solver import RuntimeCountersRow
from .progress import RowsDone
from .publication import Publication
from .scratch import temporary_scratch

if TYPE_CHECKING:
    from .shelf import Shelf

MAIN_OUTPUT = ""
"""The name of the output of a stage that has only one."""

Row = TypeVar("Row", bound=Record)
PartWork = Callable[[Any, Any, Any], Any]
"""Takes what all the parts of a table share, one part, and a context."""


class Reporter(Protocol):
    """Shows warnings and progress to whoever started the run."""

    def warn(self, message: str) -> None: ...
    def progress(self, message: str) -> None: ...


class Cluster(Protocol):
    """Works on the parts of one stage side by side, on other machines."""

    @property
    def capacity(self) -> int:
        """How many parts it can work on at once."""
        ...

    def map(self, work: Callable[..., Any], parts: Sequence[Any], context: "StageContext") -> Any:
        """Gives each part a context of its own, and adds its trace rows to `context`."""
        ...

    def stream(
        self,
        work: PartWork,
        task: Any,
        parts: Sequence[Any],
        context: "StageContext",
        check: Callable[[], None],
    ) -> Iterator[Any] | None:
        """Does likewise for the parts of a large table, a few at a time. None if it cannot."""
        ...


@dataclass
class StageContext:
    """Gathers what one attempt at a stage leaves behind, and writes nothing itself.

    It has all that the engine asks of an `Observer`, so the `solve` stage passes it on as it is.
    """

    run_id: str
    stage: str
    device: DevicePolicy
    reporter: Reporter
    run_chain: Callable[[Any], None]
    """Takes a plan's batches through the five kernel stages."""
    attempt: int = 1
    params: Mapping[str, Scalar] = field(default_factory=dict)
    """Those that the stage's SQL names."""
    feeds_a_solve: bool = True
    """Whether a `solve` reads its table, directly or through other stages."""
    upstream: Mapping[str, Any] = field(default_factory=dict)
    """For a `solve`, each `EarlierStage` that it may have to solve along, by name."""
    cluster: Cluster | None = None
    rounds: int = 0
    counters: RuntimeCounters = field(default_factory=RuntimeCounters)
    """Since the stage began."""
    planned_joins: list[PlannedJoin] = field(default_factory=list)
    rows: list[tuple[RowKey, Record]] = field(default_factory=list)
    rules: list[tuple[Path, bytes]] = field(default_factory=list)
    publication: Publication = field(default_factory=Publication)
    drafts: Path | None = None
    """Where `scratch` is, for an attempt that can see its run's store."""
    shelf: "Shelf | None" = None
    """For a `load` or a `solve` of several files, in a run that a later one may reuse."""

    @property
    def scratch(self) -> Path:
        """A folder for drafts, which goes once the stage's tables are stored."""
        if self.drafts is None:
            return temporary_scratch()
        try:
            self.drafts.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise KenflowError(
                f"The store could not write {self.drafts}: {error.strerror}. "
                "Mend that, or use another --store."
            ) from error
        return self.drafts

    def trace(self, row: Record, round_: int | None = None) -> None:
        key = RowKey(run_id=self.run_id, stage=self.stage, attempt=self.attempt, round=round_)
        self.rows.append((key, row))

    def traced(self, record: type[Row]) -> list[Row]:
        return [row for _, row in self.rows if isinstance(row, record)]

    @property
    def workers(self) -> int:
        return self.cluster.capacity if self.cluster else 0

    def spread(self, work: Callable[[Any, Any], Any], parts: Sequence[Any]) -> list[Any]:
        assert self.cluster
        return self.cluster.map(work, parts, self)

    def spread_parts(
        self, work: PartWork, task: Any, parts: Sequence[Any], check: Callable[[], None]
    ) -> Iterator[Any] | None:
        return self.cluster.stream(work, task, parts, self, check) if self.cluster else None

    def captured_counters(self) -> RuntimeCountersRow:
        """The counters, and whether they bear out the joins that were planned."""
        verdict = certify(self.planned_joins, self.counters)
        return RuntimeCountersRow(**dict(self.counters), verdict=verdict)

    def warn(self, message: str) -> None:
        self.trace(WarningRow(message=message))
        self.reporter.warn(message)

    def progress(self, message: str) -> None:
        """Also where a stage that is no longer wanted gets stopped."""
        self.reporter.progress(f"{self.stage}: {message}")

    def rows_done(self, done: int, total: int, verb: str = "decided") -> None:
        """Reports how far a pass over a table has got, to the terminal and the UI's bar."""
        self.reporter.progress(RowsDone(self.stage, done, total, verb))

    def detached(self) -> "StageContext":
        """Returns an empty copy for another process, which must give it a reporter and a chain."""
        unset: Any = None
        identity = self.run_id, self.stage, self.device
        return StageContext(*identity, unset, unset, self.attempt, rounds=self.rounds)


class StageResult(NamedTuple):
    """Holds the tables that a stage made, by name."""

    tables: Mapping[str, Any]
    """Arrow tables. A kind that `streams` may also give a `StoredTable` in its `scratch`."""
    detail: Any = None
    """What a kind has to report beyond its tables. It stays in the process that made it."""
    world_views: int | None = None
    """How many were found, for a kind that solves."""
    more: bool | None = None
    """Whether there are others; None if that was not found out."""

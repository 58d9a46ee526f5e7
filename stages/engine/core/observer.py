"""The engine tells an observer what happens during a solve, and writes nothing itself.

That is all it knows of its caller. In a pipeline the observer is the stage's context; `explain`
and `verify` use a `Listener`, which passes messages on and stores nothing.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from ....schemas.traces.counters import PlannedJoin, RuntimeCounters
from ....schemas.traces.record import Record
from ....schemas.traces.runs import DevicePolicy
from ....schemas.traces.solver import RuntimeCountersRow
from ...base.scratch import temporary_scratch

if TYPE_CHECKING:
    from ...base.shelf import Shelf

Row = TypeVar("Row", bound=Record)


class Observer(Protocol):
    """Takes a solve's messages and trace rows, and runs the kernel chain and a cluster for it.

    The methods here are those of an observer that keeps no trace and has no cluster.
    """

    stage: str
    """What messages call this solve."""
    device: DevicePolicy
    run_chain: Callable[[Any], None]
    """Takes the batches of a `Plan` through the five steps of the chain."""
    rounds: int
    """How many batches have gone through the chain."""
    counters: RuntimeCounters
    planned_joins: list[PlannedJoin]

    def warn(self, message: str) -> None: ...

    def progress(self, message: str) -> None:
        """Says what the engine is doing. It may raise, to stop the solve."""

    def rows_done(self, done: int, total: int, verb: str = "decided") -> None:
        """Says how far a pass over a table has got. It may raise, as `progress` may."""
        self.progress(f"{done:,} of {total:,} rows {verb}")

    @property
    def scratch(self) -> Path:
        """A folder for drafts. A stage's goes once its tables are stored."""
        return temporary_scratch()

    @property
    def shelf(self) -> "Shelf | None":
        """Where the answers for each file of a table are kept from run to run, if they are."""
        return None

    def trace(self, row: Record, round_: int | None = None) -> None:
        """Records what was observed."""

    def traced(self, record: type[Row]) -> list[Row]:
        """Returns the rows of one type that were traced so far, the oldest first."""
        return []

    def captured_counters(self) -> RuntimeCountersRow:
        """Returns the counters, and whether they bear out the joins that were planned."""
        return RuntimeCountersRow(verdict="not_required")

    @property
    def workers(self) -> int:
        """How many parts a cluster can solve at once, or 0 if there is no cluster."""
        return 0

    def spread(self, work: Callable[[Any, Any], Any], parts: Sequence[Any]) -> list[Any]:
        """Calls `work(part, observer)` for each part on the cluster, and returns the results."""
        return [work(part, self) for part in parts]

    def spread_parts(
        self,
        work: Callable[[Any, Any, Any], Any],
        task: Any,
        parts: Sequence[Any],
        check: Callable[[], None],
    ) -> Iterator[Any] | None:
        """Yields `work(task, part, observer)` for each part of a table, in order, from a cluster.

        Returns None if no cluster takes them. `work` may use only a part's `rows` and `read()`.
        `check` is called while it waits, and may raise.
        """
        return None


def _no_chain(_plan: object) -> None:
    raise AssertionError("a Listener cannot run the chain: ask for the engine `search`")


@dataclass
class Listener(Observer):
    """An observer that wants only the messages. It keeps no trace and has no kernel chain."""

    on_warning: Callable[[str], None]
    on_progress: Callable[[str], None]
    stage: str = ""
    device: DevicePolicy = "cpu"
    run_chain: Callable[[Any], None] = _no_chain
    rounds: int = 0
    counters: RuntimeCounters = field(default_factory=RuntimeCounters)
    planned_joins: list[PlannedJoin] = field(default_factory=list)

    def warn(self, message: str) -> None:
        self.on_warning(message)

    def progress(self, message: str) -> None:
        self.on_progress(message)

"""Defines the ledger, in which a device counts what it does for the traces."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Launch(NamedTuple):
    """What a launch reported of itself."""

    path: Literal["device", "cpu"]
    instruction_set: str
    threads: int
    nanoseconds: int
    clock: Literal["cuda_events", "monotonic"]


class Read(NamedTuple):
    """The host read some of a buffer, by a copy or where it lay."""

    name: str
    size: int
    launches_before: int


@dataclass
class Ledger:
    """What a device has done. The counters are keyed by buffer name."""

    allocations: Counter[str] = field(default_factory=Counter)
    zero_ops: Counter[str] = field(default_factory=Counter)
    zeroed_bytes: Counter[str] = field(default_factory=Counter)
    writes: Counter[str] = field(default_factory=Counter)
    bytes_to_device: int = 0
    bytes_to_host: int = 0
    reads: list[Read] = field(default_factory=list)
    reports: list[Callable[[], Launch]] = field(default_factory=list)
    """For each launch, a function that waits for its end and returns what it reported."""
    graph_captures: int = 0
    graph_replays: int = 0

    @property
    def launches(self) -> list[Launch]:
        """Waits for any launch that was only enqueued, since its time is not known before."""
        return [report() for report in self.reports]

    def note_read(self, name: str, size: int) -> None:
        self.reads.append(Read(name, size, len(self.reports)))

    def note(self, launch: Launch) -> None:
        self.reports.append(lambda: launch)

    @property
    def path(self) -> Literal["device", "cpu"]:
        """`device` only if there were launches, and each of them said so."""
        return "device" if {launch.path for launch in self.launches} == {"device"} else "cpu"

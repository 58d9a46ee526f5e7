"""Lets a solve by the row engine work out more than its results, a part at a time."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from ....kernels.rows.program import Decided, RowJob
from ...tables.stored import AnyTable
from ..answers.answer import Answer
from ..core.names import Signature
from ..core.observer import Observer
from ..core.table_facts import Mask
from ..division import Division
from ..rows.circuit import Gate
from ..rows.lowering import Prepared
from ..rows.policy import Policy, Units
from ..solving.views import Deadline
from .blocks import Block
from .readout import Outcomes


class DecidedUnits(NamedTuple):
    """One bucket of a part, once the chain has decided it."""

    policy: Policy
    units: Units
    prepared: Prepared
    outcomes: Outcomes
    """For the gates of the shown atoms, and those that a byproduct asked for."""
    for_general: Mask
    """The units that go to the general engine. Their outcomes mean nothing."""
    decide: Callable[[RowJob, int, str], Decided]
    """Takes one more job through the chain, given its layer and its purpose."""


class Byproduct(Protocol):
    """Makes tables of its own. It, and what it finds in a part, must pickle.

    `gates` and `cannot_take` may run on any thread. The others run where the part's chain does.
    """

    def columns(self) -> Mapping[str, Sequence[str]]:
        """Returns, by table, more columns that each part must hold."""
        return {}

    def gates(self, policy: Policy) -> Sequence[Gate]:
        """Returns more gates to settle exactly. It may add them to the policy's circuit."""
        return ()

    def needs_general(self, bucket: DecidedUnits) -> Mask | None:
        """Returns more units to set aside. Those that it would need for `of_units`, say."""
        return None

    def cannot_take(
        self, bucket: DecidedUnits, blocks: Mapping[Signature, Sequence[Block]]
    ) -> Mask | None:
        """As `needs_general`, given the shown atoms. Those of set-aside units mean nothing."""
        return None

    def of_units(self, bucket: DecidedUnits, blocks: Mapping[Signature, Sequence[Block]]) -> Any:
        """Returns its finding for the units that stay. `blocks` has their shown atoms."""
        ...

    def of_aside(
        self, answer: Answer, tables: Mapping[str, pa.Table], observer: Observer, deadline: Deadline
    ) -> Any:
        """Returns its finding for the units that were set aside, whose rows are in `tables`."""
        ...

    def as_reused(self, finding: Any) -> Any:
        """Returns a finding that an earlier run kept, without what it says of that run's work."""
        return finding

    def tables(
        self, findings: Sequence[Any], answer: Answer, observer: Observer, deadline: Deadline
    ) -> Mapping[str, AnyTable]:
        """Adds up all the findings. `answer` is that of the whole program."""
        ...


NewByproduct = Callable[[Division], Byproduct]
"""Makes one that the engine's caller wants."""

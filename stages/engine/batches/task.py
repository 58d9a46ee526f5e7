"""Says what is to be done with each part of one solve, and compiles the policy for that."""

import operator
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from ....schemas.settings.solve import SolveOptions
from ..core.names import Signature
from ..division import Division
from ..rows.circuit import OverBudgetError
from ..rows.lowering import Lowered
from ..rows.policy import Asked, NotLocalError, Widths
from .byproducts import Byproduct
from .drafts import Kinds
from .readout import Readout


class Compiled(NamedTuple):
    readout: Readout
    lowered: Lowered


class Task:
    """Threads may share it. Another process gets a copy, which compiles for itself."""

    def __init__(
        self,
        division: Division,
        options: SolveOptions,
        byproducts: Sequence[Byproduct],
        rows_in_all: int,
        keeps_parts_apart: bool = False,
    ) -> None:
        self.keeps_parts_apart = keeps_parts_apart
        """Whether each part must find its own warnings, since it may be reused without the rest."""
        self.division, self.options = division, options
        self.byproducts, self.rows_in_all = byproducts, rows_in_all
        self.sources = {
            asked: plain if (plain := Asked(asked.signature)) in division.asked else asked
            for asked in division.handed
        }
        """The atoms from which each K or M is read. A predicate's own spare the chain a layer."""
        self.listed = [*dict.fromkeys([*map(Asked, division.shown), *self.sources.values()])]
        self.oddities_seen = set[tuple[Widths, int, int]]()
        """Those for which a unit has gone to the general engine, by the size of the unit."""
        self.of_thread = threading.local()
        self._compiled: dict[Widths, Compiled | None] = {}
        self._compiling = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        shared = self.division, self.options, self.byproducts
        return Task, (*shared, self.rows_in_all, self.keeps_parts_apart)

    def kinds(self, signature: Signature) -> Kinds:
        return self.division.kinds.get(signature) or [None] * signature.arity

    def compiled(self, widths: Widths) -> Compiled | None:
        """Returns None if units of this size are for the general engine."""
        with self._compiling:
            failed = (old for old, found in self._compiled.items() if found is None)
            if widths not in self._compiled and any(
                all(map(operator.le, old, widths)) for old in failed
            ):
                return None  # a wider one would fail too, and take as long
            if widths not in self._compiled:
                try:
                    policy = self.division.policy(widths, self.rows_in_all)
                    more = [gate for own in self.byproducts for gate in own.gates(policy)]
                    readout = Readout(policy, self.listed, self.division.ranged, more)
                    lowered = Lowered(policy, readout.gates, readout.watches)
                    self._compiled[widths] = Compiled(readout, lowered)
                except (NotLocalError, OverBudgetError):
                    self._compiled[widths] = None
            return self._compiled[widths]

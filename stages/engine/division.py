"""Defines how a program is divided between the row engine and the general engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from .core.ground_program import Units
from .core.names import Signature
from .core.numbers import Kind
from .excerpts import Excerpt, TableColumn
from .rows.compiler import compile_policy
from .rows.locality import Locality
from .rows.policy import Asked, Lookup, Policy, Widths

_FREE_STEPS = 10_000
"""Any policy may take so many steps to compile, which is about a fifth of a second."""


@dataclass(frozen=True)
class Division:
    """All that deciding the rows takes, but the tables. It can be sent to another process."""

    locality: Locality
    shown: Sequence[Signature]
    """The local predicates that are result tables."""
    handed: Sequence[Asked]
    """What the rest of the program reads as facts. Each has a modality."""
    asked: Sequence[Asked]
    """What a policy is compiled for: `shown`, `handed`, and any predicate that nothing needs, but
    whose rules may warn of a dropped instance."""
    lookups: Mapping[Signature, Lookup]
    kinds: Mapping[Signature, Sequence[Kind | None]]
    """As in a `GroundProgram` of the whole program and the whole tables, for all that is asked."""
    units: Mapping[tuple[Signature, int], Units]
    """Likewise."""
    ranged: frozenset[TableColumn]
    """The columns whose blanks are ranges. A shown value that rests on one is null."""
    aside: Excerpt
    """Solves the units that are set aside, and shows each predicate of `shown` and `handed`."""
    policies: dict[Widths, Policy]
    """Those that have been compiled so far. The first is for units of one row."""

    def policy(self, widths: Widths, rows: int) -> Policy:
        """Raises NotLocalError if the rules cannot be compiled for units of this size.

        Rules that compare a group's members take long to compile for a wide one. Where the tables
        have too few `rows` to pay for that, it raises OverBudgetError.
        """
        if widths not in self.policies:
            narrowest = next(iter(self.policies.values())).circuit.steps
            most = _FREE_STEPS + 2 * narrowest * max(width for _, width in widths) + rows
            policy = compile_policy(self.locality, self.asked, widths, self.lookups, most)
            self.policies[widths] = policy
        return self.policies[widths]

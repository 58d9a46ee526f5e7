"""Defines what grounding produces: a flat program, and what it takes to name its atoms later."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .memory import Memory
from .names import Signature
from .program import Indices, Program

if TYPE_CHECKING:
    from .table_facts import Facts

Atoms = NDArray[np.int32]
"""Each is a watched atom of the program, or one of the three numbers below."""
FACT, UNMENTIONED = 0, -1
UNCONSTRAINED = -2
"""Possible, and in no rule. One belief set has none of these atoms, and another has them all."""


class Names(NamedTuple):
    """Holds the names of some atoms as clingo spells them, end to end in one array."""

    text: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    atoms: Atoms

    def at(self, chosen: Indices) -> list[str]:
        spans = zip(self.offsets[chosen].tolist(), self.offsets[chosen + 1].tolist(), strict=True)
        return [str(self.text.data[start:end], "utf-8") for start, end in spans]


class Codebook(Protocol):
    """Turns the join engine's integer codes back into the values that they stand for."""

    def is_symbol(self, codes: NDArray[Any]) -> NDArray[np.bool_]: ...
    def are_one_kind(self, ends: tuple[int, int]) -> bool: ...
    def atoms(self, predicate: str, columns: Sequence[NDArray[Any]], rows: int) -> list[str]: ...
    def cells(self, column: NDArray[Any]) -> Any: ...


class ShownColumns(NamedTuple):
    """A shown predicate that the join engine ground: a column of codes for each argument."""

    signature: Signature
    arguments: list[NDArray[Any]]
    """The rows are sorted."""
    atoms: Atoms
    """One for each row."""
    values: Codebook
    memory: Memory
    """The limit that naming these atoms must keep to."""


class Unknowns(NamedTuple):
    """Ties a column's unknown cells, or a table's optional rows, to the atoms that guess them."""

    facts: "Facts"
    is_cells: bool
    rows: Indices
    atoms: Atoms
    """For each row: an atom for each value of the domain, or one for the row's existence."""


class GroundProgram(NamedTuple):
    """Holds the rules to solve, and says which of their atoms the user is shown."""

    program: Program
    named: Names
    """The shown atoms that clingo grounded."""
    columns: list[ShownColumns]
    """Those of the join engine."""
    shown_signatures: list[Signature]
    """Each has a result table, even if none of its atoms holds."""
    bridges: Names | None
    """The subjective atoms in rules, and what each is about. Only where all atoms are shown."""
    blanks: list[Unknowns]
    """Only where they were asked for."""

    @property
    def shown_count(self) -> int:
        return sum(len(shown.atoms) for shown in (self.named, *self.columns))

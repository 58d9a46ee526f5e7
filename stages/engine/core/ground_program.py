"""Defines what grounding produces: a flat program, and what it takes to name its atoms later."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from .memory import Memory
from .names import Signature
from .numbers import Kind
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

    @property
    def exact(self) -> Any: ...
    def has_exact(self, codes: NDArray[Any]) -> bool: ...
    def rest_on_blanks(self, codes: NDArray[Any]) -> NDArray[np.bool_]: ...
    def is_symbol(self, codes: NDArray[Any]) -> NDArray[np.bool_]: ...
    def is_string(self, codes: NDArray[Any]) -> NDArray[np.bool_]: ...
    def are_one_kind(self, ends: tuple[int, int]) -> bool: ...
    def atoms(self, predicate: str, columns: Sequence[NDArray[Any]], rows: int) -> list[str]: ...
    def cells(self, column: NDArray[Any]) -> Any: ...


class Unmerged(NamedTuple):
    """The atoms of a shown predicate as they were ground, each with its own formulas."""

    arguments: list[NDArray[Any]]
    atoms: Atoms
    rows: Indices
    """For each, the published row that stands for it."""


class ShownColumns(NamedTuple):
    """A shown predicate as a column of codes for each argument, as the join engine has it."""

    signature: Signature
    arguments: list[NDArray[Any]]
    """The rows are sorted."""
    atoms: Atoms
    """One for each row."""
    values: Codebook
    memory: Memory
    """The limit that naming these atoms must keep to."""
    unmerged: Unmerged | None = None
    """Only where a value rests on a blank. `arguments` then has one code for all such values."""
    names: NDArray[np.object_] | None = None
    """Each row's, where the arguments do not tell it: `0.5` and `(0.5,)` have the same."""


class Unknowns(NamedTuple):
    """Ties a column's unknown cells, or a table's optional rows, to the atoms that guess them."""

    facts: "Facts"
    is_cells: bool
    rows: Indices
    atoms: Atoms
    """For each row: an atom for each value of the domain, or one for the row's existence."""


class Patterns(NamedTuple):
    """The outcomes that tests can have together, for some clusters that all have the same.

    A *cluster* is a set of tests that share blanks. No blank is in two clusters.
    """

    tests: Indices
    """A row for each cluster, of positions among the `Tests`."""
    outcomes: NDArray[np.bool_] | None
    """A row for each pattern: which of a cluster's tests hold. None if they are too many."""


class Tests(NamedTuple):
    """Ties the tests on blank numbers to the atoms that say whether they hold.

    Those atoms hold together in just the ways that some filling of the blanks gives.
    """

    exact: Any
    """The `ExactValues` that give these codes their formulas."""
    codes: NDArray[np.int64]
    atoms: Atoms
    """They are watched only where `blanks` were asked for, or a bound."""
    patterns: list[Patterns]


class Units(NamedTuple):
    """What the numbers in an argument take over from the columns that they come from."""

    scale: int | None
    is_inferred_decimal: bool
    """Whether they are decimals only because of the cells that those have today."""
    has_day_numbers: bool
    """Whether they are dates from columns of `type: date`."""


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
    tests: "Tests | None" = None
    """None where no blank is a range."""
    exact: Any = None
    """The `ExactValues` that the names in `named` and `bridges` refer to, if they can."""
    kinds: Mapping[Signature, Sequence[Kind | None]] = {}
    """For shown predicates, what the rules let each argument hold, where that is one kind."""
    units: Mapping[tuple[Signature, int], Units] = {}
    """By predicate and position, where there are any."""

    @property
    def shown_count(self) -> int:
        return sum(len(shown.atoms) for shown in (self.named, *self.columns))

"""Defines how rows form units, and the policy that decides a unit of one size."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..analysis.columns import Column
from ..core.names import Constant, Signature
from ..core.table_facts import Terms
from .circuit import Circuit, Gate, Value

Widths = tuple[tuple[str, int], ...]
"""For each table of a grouping, in its order, how many slots a unit has."""


class Link(NamedTuple):
    """Says how the rows of a table with a key fall into units."""

    table: str
    """As the rules name it."""
    columns: tuple[str, ...]
    """Those that hold a unit's key. None has a blank, and each has its kind in every table."""
    is_key: bool
    """Whether they are all of the table's own key, so that a unit has at most one row of it."""


Grouping = tuple[Link, ...]
"""The columns of the table GROUP are named as in the first link."""


class Units(NamedTuple):
    """Some units of one size. The members of a unit fill its first slots, in any order."""

    count: int  # pyright: ignore[reportIncompatibleMethodOverride]
    widths: Widths
    tables: Mapping[str, pa.Table]
    """With GROUP. Each has its own description, and may also hold the rows of other units."""
    rows: Mapping[str, NDArray[np.int64] | None]
    """For each table, a line for each slot with each unit's row, or -1 where it has none.
    None stands for one slot, in which unit n has row n."""


class Lookup(Protocol):
    """All the atoms of a certain predicate that is no part of any unit. No two are equal."""

    def __len__(self) -> int: ...

    def rows(self) -> Sequence[tuple[Constant, ...]]:
        """A moment is the string that `moment_text` gives."""
        ...

    @property
    def columns(self) -> Sequence[Terms] | None:
        """None if an argument holds values of several kinds, or `missing`."""
        ...


class Asked(NamedTuple):
    """A predicate whose atoms are wanted from the row engine."""

    signature: Signature
    modality: str = ""
    """With `k` or `m`, the atoms that are known, or known or possible. Those are all certain."""


class Atom(NamedTuple):
    """An atom that a unit may have. Where no argument rests on a blank, no two are equal."""

    arguments: tuple[Value, ...]
    gate: Gate


class Oddity(NamedTuple):
    """A unit has it if a rule may drop an instance there, for a fault that rests on no blank."""

    dropped: Gate
    fault: Gate
    """Holds where a divisor is zero, say, whether or not the rest of the body holds."""


class Policy(NamedTuple):
    circuit: Circuit
    atoms: Mapping[Asked, Sequence[Atom]]
    """A unit is for the general engine if an atom may hold there with an argument that rests on a
    blank, unless that argument is published as null."""
    doubt: Gate
    """A unit in which this may hold is for the general engine: a number may be too large, say."""
    oddities: Sequence[Oddity]
    """The first unit that has one is for the general engine too, so that the user is warned."""
    columns: Mapping[tuple[str, str], Column]
    """By table and name, for each `Cell`. They describe the whole table, and may hold a sample."""
    lookups: Mapping[Signature, Lookup]
    """For each `Matches`. Each has `columns`, and at most one row for what a `LookedUp` gives."""


class NotLocalError(Exception):
    """A predicate cannot be compiled, or not for units of this size."""

    def __init__(self, signature: Signature, reason: str) -> None:
        super().__init__(signature, reason)
        self.signature, self.reason = signature, reason

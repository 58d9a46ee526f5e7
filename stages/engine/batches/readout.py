"""Says which gates to decide for a policy's atoms, and reads those atoms off the decided bits."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....kernels.rows.program import Decided, Words
from ..core import native
from ..core.names import Constant
from ..core.table_facts import Mask
from ..rows.bits import mask_of
from ..rows.circuit import Amount, Cell, Gate, Indicator, Text, Value
from ..rows.policy import Asked, Atom, Policy
from .arithmetic import Fractions
from .blocks import Strings, values_of_constants
from .unit_values import quantities_under

Positions = NDArray[np.int64]


class Family(NamedTuple):
    """Some atoms of a predicate that differ only in their constants, in the order of those."""

    arguments: list[Amount | Text | Fractions | Strings]
    """A value that they share, or a column with the constant of each."""
    gates: list[Gate]


class Union(NamedTuple):
    """Some atoms that become one row, where their values at these positions rest on blanks."""

    families: list[Family]
    """Each is one atom."""
    positions: tuple[int, ...]
    gate: Gate | None
    """Holds where any of them does. None if there is only one."""


class Readout:
    """Arranges the atoms of one policy, so that many rows of a result are read at once."""

    def __init__(
        self,
        policy: Policy,
        asked: Iterable[Asked],
        ranged: Collection[tuple[str, str]],
        more_gates: Iterable[Gate] = (),
    ) -> None:
        """`ranged` has the columns whose blanks are ranges, by table and name."""
        self.policy, self.ranged = policy, ranged
        self.families: dict[Asked, list[Family]] = {}
        """For the atoms that have no argument that could be published as null."""
        self.unions: dict[Asked, list[Union]] = {}
        """For the others."""
        self._under: dict[Value, Mapping[int, Any]] = {}
        gates = list(more_gates)
        for own in asked:
            self._arrange(own, policy.atoms[own])
            gates += [atom.gate for atom in policy.atoms[own]]
            gates += [union.gate for union in self.unions[own] if union.gate is not None]
        self.gates = list(dict.fromkeys(gates))
        """Those that must be settled exactly."""
        nodes = (node for under in self._under.values() for node in under.values())
        watches = [policy.doubt, *(gate for oddity in policy.oddities for gate in oddity)]
        watches += [node.gate for node in nodes if isinstance(node, Indicator)]
        self.watches = sorted(set(watches) - set(self.gates))
        self.lines = {gate: line for line, gate in enumerate([*self.gates, *self.watches])}
        """Where each of them is in `Decided`."""

    def _arrange(self, asked: Asked, atoms: Sequence[Atom]) -> None:
        firm, open_ = defaultdict[Any, list[Atom]](list), defaultdict[Any, list[Atom]](list)
        for atom in atoms:
            places = tuple(at for at, own in enumerate(atom.arguments) if self._may_be_open(own))
            if places:
                others = (own for at, own in enumerate(atom.arguments) if at not in places)
                open_[places, *others].append(atom)
            else:
                firm[tuple(map(_sort_of, atom.arguments))].append(atom)
        self.families[asked] = list(map(family_of, firm.values()))
        self.unions[asked] = [
            Union(
                [family_of([atom]) for atom in alike],
                places,
                self.policy.circuit.some_of(*(atom.gate for atom in alike)) if alike[1:] else None,
            )
            for (places, *_), alike in open_.items()
        ]

    def _may_be_open(self, value: Value) -> bool:
        if isinstance(value, Constant):
            return False
        if value not in self._under:
            self._under[value] = quantities_under(self.policy, value)
        cells = (node for node in self._under[value].values() if isinstance(node, Cell))
        return any(
            not cell.is_filled and (cell.table, cell.column) in self.ranged for cell in cells
        )


def _sort_of(value: Value) -> Any:
    return (isinstance(value.value, str), value.bare) if isinstance(value, Constant) else value


def family_of(atoms: list[Atom]) -> Family:
    def constants(atom: Atom) -> list[Any]:
        return [own.value for own in atom.arguments if isinstance(own, Constant)]

    atoms = sorted(atoms, key=constants)
    columns: Iterable[Any] = zip(*(atom.arguments for atom in atoms), strict=True)
    return Family(
        [values_of_constants(own) if isinstance(own[0], Constant) else own[0] for own in columns],
        [atom.gate for atom in atoms],
    )


class Outcomes:
    """Answers questions about the gates of a readout, in the units of one bucket."""

    def __init__(self, readout: Readout, decided: Decided, count: int) -> None:
        self._lines, self._decided, self._count = readout.lines, decided, count

    def of(self, gate: Gate) -> tuple[Mask, Mask]:
        """Says for each unit whether the gate may hold, and whether it may fail."""
        may_hold, may_fail = self.words(gate)
        return mask_of(may_hold, self._count), mask_of(may_fail, self._count)

    def words(self, gate: Gate) -> tuple[Words, Words]:
        line = self._lines[gate]
        return self._decided.may_hold[line], self._decided.may_fail[line]

    def at(self, gate: Gate, units: Positions) -> tuple[Mask, Mask]:
        """As `of`, for a few of the units."""
        may_hold, may_fail = (
            (words.view(np.uint8)[units >> 3] >> (units & 7) & 1) > 0 for words in self.words(gate)
        )
        return may_hold, may_fail

    def several(self, gates: Sequence[Gate], only_possible: bool) -> Mask:
        """Says for each unit whether at least two of the gates may hold, or are possible."""
        one, two = np.zeros((2, len(self._decided.set_aside)), np.uint64)
        for may_hold, may_fail in map(self.words, gates):
            counted = may_hold & may_fail if only_possible else may_hold
            one, two = one | counted, two | (one & counted)
        return mask_of(two, self._count)

    def holding(self, gates: Sequence[Gate]) -> tuple[Positions, NDArray[np.int32] | None, Mask]:
        """Lists where these gates may hold, by unit and then by gate.

        Returns the units, the positions among the gates if those are several, and which are known.
        """
        if len(gates) == 1:
            may_hold, may_fail = self.of(gates[0])
            units = np.flatnonzero(may_hold)
            return units, None, ~may_fail.take(units, mode="clip")
        lines = np.array([self._lines[gate] for gate in gates], np.int64)
        may_hold, may_fail = (np.ascontiguousarray(side) for side in self._decided[:2])
        found = native.call("holding", may_hold, may_fail, may_hold.shape[1], lines, len(lines))
        return found[0].view(np.int64), found[1].view(np.int32), found[2].view(np.bool_)

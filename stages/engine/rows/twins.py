"""Asks the chain whether one blank, or one row's existence, can change a gate.

It can if some filling makes the gate hold, while a *twin* of that filling, which differs only
there, makes it fail. That is itself a gate, over a unit with one more variable.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....kernels.rows.program import Decided, RowJob
from ..core.names import HIDDEN, Constant
from ..core.table_facts import Mask
from .bits import mask_of
from .circuit import (
    All,
    Among,
    Amount,
    Applies,
    Believed,
    Call,
    Cell,
    Exists,
    Gate,
    Indicator,
    IsBlank,
    LookedUp,
    Matches,
    Node,
    Not,
    Polynomial,
    SameText,
    Sign,
    Some,
    Text,
    Value,
    operands_of,
)
from .lowering import Lowered
from .policy import Policy, Units

# What is known of each unit already comes in as a made-up table, whose rows exist or do not.
_FLAGS, _ONE_ROW = f"{HIDDEN}flags", pa.table({"flag": [True]})


class Twins:
    """Compares some gates under two values of one unknown, which is a `Cell` or an `Exists`."""

    def __init__(self, policy: Policy, unknown: int, gates: Sequence[Gate], width: int) -> None:
        """`width` is how many slots the unknown's table has. The twin reads one past those."""
        self.gates, circuit = gates, policy.circuit.copy()
        node, below = circuit.nodes[unknown], circuit.below(gates, through_beliefs=False)
        assert isinstance(node, Cell | Exists)
        self._table, self._slot = node.table, node.slot
        self.beliefs = [at for at in below if isinstance(circuit.nodes[at], Believed)]
        """The gates that are the same in both fillings, and that `changes` must be told."""
        flags = [circuit.add(Exists(_FLAGS, n)) for n in range(len(gates) + len(self.beliefs))]
        beliefs = dict(zip(self.beliefs, flags[len(gates) :], strict=True))
        first, second = dict(beliefs), beliefs | {unknown: circuit.add(node._replace(slot=width))}
        for at in below:
            for moved in (first, second):
                own = circuit.nodes[at]
                is_moved = not moved.keys().isdisjoint(operands_of(own))
                if is_moved and at not in moved and not isinstance(own, Applies | IsBlank):
                    moved[at] = circuit.add(_with_operands(own, moved))
        differences = [
            circuit.all_of(flag, first.get(gate, gate), circuit.negation(second[gate]))
            for flag, gate in zip(flags, gates, strict=False)
        ]
        self._lowered = Lowered(policy._replace(circuit=circuit), differences)

    def changes(
        self,
        units: Units,
        chosen: NDArray[np.int64],
        flags: Mask,
        decide: Callable[[RowJob, int], Decided],
    ) -> tuple[Mask, Mask]:
        """Returns a line for each gate with the chosen units where it changes, and those untold.

        `flags` has a line for each gate with the units to ask about, and then one for each belief.
        """
        rows = {
            name: chosen[None] if own is None else own[:, chosen]
            for name, own in units.rows.items()
        }
        rows[self._table] = np.vstack([rows[self._table], rows[self._table][self._slot]])
        rows[_FLAGS] = flags.astype(np.int64) - 1
        twinned = Units(len(chosen), units.widths, {**units.tables, _FLAGS: _ONE_ROW}, rows)
        decided = self._lowered.decide(self._lowered.prepare(twinned), decide)
        return mask_of(decided.may_hold, len(chosen)), mask_of(decided.set_aside, len(chosen))


def _with_operands(node: Node, moved: Mapping[int, int]) -> Node:
    """Returns a node that reads others in place of some of its operands."""

    def new(at: int) -> int:
        return moved.get(at, at)

    def polynomial(terms: Polynomial) -> Polynomial:
        return tuple((tuple(map(new, product)), factor) for product, factor in terms)

    def amount(old: Amount) -> Amount:
        return Amount(polynomial(old.top), polynomial(old.bottom), old.is_moment)

    def value(old: Value | None) -> Value | None:
        if old is None or isinstance(old, Constant):
            return old
        return Text(new(old.quantity)) if isinstance(old, Text) else amount(old)

    match node:
        case All(gates) | Some(gates):
            return type(node)(tuple(map(new, gates)))
        case Not(gate) | Indicator(gate):
            return type(node)(new(gate))
        case Sign(terms, is_strict):
            return Sign(polynomial(terms), is_strict)
        case Among(quantity, texts):
            return Among(new(quantity), texts)
        case SameText(first, second):
            return SameText(new(first), new(second))
        case Call(function, arguments):
            return Call(function, tuple(map(amount, arguments)))
        case Matches(lookup, given):
            return Matches(lookup, tuple(map(value, given)))
        case LookedUp(match, position):
            return LookedUp(new(match), position)
    raise AssertionError(f"{node} has no operand to replace")

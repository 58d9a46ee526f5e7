"""Lowers a policy to the kernels' programs, and takes some units through them.

A `Believed` gate is an input like a cell, once its own gate has been decided. So the gates fall
into *layers*, by how many of those lie below them, and each layer is one program.
"""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ....kernels.rows.program import Bits, Cells, Decided, RowJob, RowProgram, Words
from .bits import either, words_of
from .circuit import FALSE, Believed, Gate, operands_of
from .inputs import Input, Inputs
from .policy import Policy, Units
from .reader import Reader
from .steps import write_program

_MOST_MISFITS = 0.01
"""If a greater share of some units has floats longer than was guessed, those stay doubles."""


class Layer(NamedTuple):
    program: RowProgram
    inputs: Sequence[Input]
    """For each of the program's variables."""
    outputs: Sequence[Gate]
    watches: Sequence[Gate]


class Prepared(NamedTuple):
    """Some units, in the form that the kernels read."""

    count: int  # pyright: ignore[reportIncompatibleMethodOverride]
    layers: Sequence[Layer]
    cells: Mapping[Input, Cells]
    doubtful: Words | None
    """The units with a number that no double can stand for, or a range that is empty."""
    reader: Reader
    """Gives what any `Cell` or `LookedUp` holds in each unit."""


class Lowered:
    """A policy's programs. `gates` are settled exactly, and `watches` only over each unit's box."""

    def __init__(
        self,
        policy: Policy,
        gates: Sequence[Gate],
        watches: Sequence[Gate] = (),
        guesses_places: bool = True,
    ) -> None:
        self.policy, self.gates, self.watches = policy, gates, watches
        nodes, below = policy.circuit.nodes, policy.circuit.below([*gates, *watches])
        self.inputs = Inputs(policy, below, guesses_places)
        depths = {FALSE: 0}
        for at in below:
            depth = max((depths[operand] for operand in operands_of(nodes[at])), default=0)
            depths[at] = depth + isinstance(nodes[at], Believed)
        believed = (node.gate for at in below if isinstance(node := nodes[at], Believed))
        exact, watched = dict.fromkeys([*gates, *believed]), dict.fromkeys(watches)
        self.layers: list[Layer] = []
        for depth in range(max(depths.values()) + 1):
            outputs = [gate for gate in exact if depths[gate] == depth]
            own = [gate for gate in watched if depths[gate] == depth]
            self.layers.append(Layer(*write_program(self.inputs, outputs, own), outputs, own))

    @functools.cached_property
    def _with_plain_floats(self) -> "Lowered":
        return Lowered(self.policy, self.gates, self.watches, guesses_places=False)

    def prepare(self, units: Units) -> Prepared:
        """Reads the units' cells. Several threads may call this at once."""
        reader, nodes = Reader(self.inputs, units), self.policy.circuit.nodes
        inputs = dict.fromkeys(wanted for layer in self.layers for wanted in layer.inputs)
        read = {i: reader.read(i) for i in inputs if not isinstance(nodes[i.node], Believed)}
        misfits = either(*(read[i].doubtful for i in read if self.inputs.is_guessed(i)))
        if misfits is not None and np.count_nonzero(misfits) > _MOST_MISFITS * units.count:
            return self._with_plain_floats.prepare(units)
        doubtful = either(*(found.doubtful for found in read.values()))
        words = words_of(doubtful) if doubtful is not None and doubtful.any() else None
        cells = {wanted: found.cells for wanted, found in read.items()}
        return Prepared(units.count, self.layers, cells, words, reader)

    def decide(self, prepared: Prepared, decide: Callable[[RowJob, int], Decided]) -> Decided:
        """Returns lines for the gates, and then the watches. `decide` gets each layer's number."""
        lines: dict[Gate, tuple[Words, Words]] = {}
        watched: dict[Gate, tuple[Words, Words]] = {}
        words = (prepared.count + 63) // 64
        aside = np.zeros(words, np.uint64) if prepared.doubtful is None else prepared.doubtful
        for number, layer in enumerate(prepared.layers):
            cells = [
                prepared.cells.get(wanted) or self._believed(wanted.node, lines, prepared.count)
                for wanted in layer.inputs
            ]
            decided = decide(RowJob(layer.program, cells, prepared.count), number)
            own = list(zip(decided.may_hold, decided.may_fail, strict=True))
            lines.update(zip(layer.outputs, own, strict=False))
            watched.update(zip(layer.watches, own[len(layer.outputs) :], strict=True))
            aside = aside | decided.set_aside
        pairs = [*(lines[gate] for gate in self.gates), *(watched[gate] for gate in self.watches)]
        found = np.empty((2, len(pairs), words), np.uint64)
        for line, (may_hold, may_fail) in enumerate(pairs):
            found[0, line], found[1, line] = may_hold, may_fail
        if aside.any():
            found[:, : len(self.gates)] &= ~aside
        return Decided(found[0], found[1], aside)

    def _believed(self, gate: Gate, lines: Mapping[Gate, tuple[Words, Words]], rows: int) -> Cells:
        node = self.policy.circuit.nodes[gate]
        assert isinstance(node, Believed)
        may_hold, may_fail = lines[node.gate]
        holds = may_hold & ~may_fail if node.modality == "k" else np.ascontiguousarray(may_hold)
        return Cells(Bits(holds.view(np.uint8)[: (rows + 7) // 8]))

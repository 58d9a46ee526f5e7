"""Compiles a row program into the tables that the host's kernels walk. host_round.h defines them.

Negations disappear into literals, a disjunction becomes a negated conjunction, and a chain of
conjunctions becomes one node. Steps that no output or watch reads are left out.
"""

import bisect
import enum
import math
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .host_classes import Classes, classes_of
from .program import Between, Operation, RowProgram, Step, Variable

VARIABLE = np.dtype(
    [("low", "f8"), ("high", "f8")]
    + [(name, "u4") for name in ("first_test", "tests", "first_point", "points", "slot", "tree")]
    + [("digits", "u4")]
    + [(f"class_of_{value}", "u4") for value in ("low", "high", "zero", "one")]
    + [("has_small_cuts", "u4"), ("has_gaps", "u4"), ("between", "u4")],
    align=True,
)
NODE = np.dtype(
    [(name, "u4") for name in ("operation", "first", "second", "slot")]
    + [("low", "f8"), ("high", "f8")]
)
NO_SLOT = 2**32 - 1
_NOTHING_BETWEEN = len(Between)

Kind = enum.IntEnum(
    "Kind",
    "TRUE TEST ALL POSITIVE NOT_NEGATIVE CONSTANT VALUE INDICATOR SHIFT SCALE ABS SQRT LN EXP "
    "ADD MULTIPLY DIVIDE QUOTIENT MIN MAX",
    start=0,
)
_LEAVES = {Operation.FALSE, Operation.AT_LEAST, Operation.CONSTANT, Operation.VALUE}
_JUNCTIONS = {Operation.AND, Operation.OR}
_BINARY = _JUNCTIONS | {Operation[kind.name] for kind in Kind if kind >= Kind.ADD}


class Node(NamedTuple):
    kind: int
    first: int = 0
    second: int = 0
    slot: int = NO_SLOT
    low: float = 0.0
    high: float = 0.0

    def numbers_read(self) -> set[int]:
        if self.kind >= Kind.ADD:
            return {self.first, self.second}
        is_comparison = self.kind in (Kind.POSITIVE, Kind.NOT_NEGATIVE)
        return {self.first} if is_comparison or self.kind >= Kind.SHIFT else set()


class HostCode(NamedTuple):
    nodes: NDArray[Any]
    operands: NDArray[np.uint32]
    lines: NDArray[np.uint32]
    variables: NDArray[Any]
    points: NDArray[np.float64]
    cuts: NDArray[np.float64]
    whole_cuts: NDArray[np.int32]
    classes: list[Classes]
    number_slots: int
    variable_slots: int
    numbers: int
    """How many of the nodes are numbers."""


def compile_for_host(program: RowProgram) -> HostCode:
    readers = _readers(program)
    cuts: list[set[float]] = [set() for _ in program.variables]
    computed: dict[int, int] = {}
    for step in (program.steps[position] for position in sorted(readers)):
        if step.operation == Operation.AT_LEAST:
            cuts[step.first].add(step.low)
        elif step.operation == Operation.VALUE:
            computed.setdefault(step.first, len(computed))

    writer = _Writer(readers)
    variables, classes, points, trees = [], [], list[float](), list[float]()
    for number, variable in enumerate(program.variables):
        own = classes_of(variable, cuts[number], number in computed)
        tree = own.tree()
        variables.append(
            (
                *(variable.low, variable.high, len(writer.nodes), len(own.cuts)),
                *(len(points), len(own.points), computed.get(number, NO_SLOT)),
                *(len(trees) if tree else NO_SLOT, own.digits),
                *map(own.of, (variable.low, variable.high, 0, 1)),
                *(own.has_small_cuts, own.has_gaps, _between(variable)),
            )
        )
        classes.append(own)
        points += own.points
        trees += tree
        writer.add_tests(number, own)
    for position in sorted(readers):
        writer.add_step(position, program.steps[position])
    lines = [writer.literal(gate) for gate in program.outputs + program.watches]
    nodes, number_slots = _with_slots(writer.nodes)
    return HostCode(
        nodes=np.array([tuple(node) for node in nodes], NODE),
        operands=np.array(writer.operands, np.uint32),
        lines=np.array(lines, np.uint32),
        variables=np.array(variables, VARIABLE),
        points=np.array(points, np.float64),
        cuts=np.array(trees, np.float64),
        whole_cuts=np.ceil(trees).clip(-(2**31), 2**31 - 1).astype(np.int32),
        classes=classes,
        number_slots=number_slots,
        variable_slots=len(computed),
        numbers=sum(node.kind >= Kind.CONSTANT for node in nodes),
    )


def _readers(program: RowProgram) -> Counter[int]:
    """Counts how often each step is read. The kernels trust their tables, so it also checks."""
    steps = program.steps
    readers = Counter(program.outputs + program.watches)
    if not all(0 <= gate < len(steps) and steps[gate].operation.is_gate for gate in readers):
        raise ValueError("An output or a watch of a row program is not one of its gates.")
    for position in reversed(range(len(steps))):
        operation, first, second, low, high = steps[position]
        if position not in readers:
            continue
        is_sound = not (math.isnan(low) or math.isnan(high))
        if operation in (Operation.AT_LEAST, Operation.VALUE):
            is_sound &= 0 <= first < len(program.variables)
        elif operation not in _LEAVES:
            reads_gates = operation in (*_JUNCTIONS, Operation.NOT, Operation.INDICATOR)
            for read in (first, second) if operation in _BINARY else (first,):
                is_sound &= 0 <= read < position and steps[read].operation.is_gate == reads_gates
                readers[read] += 1
        if not is_sound:
            raise ValueError(f"Step {position} of a row program is malformed: {steps[position]}.")
    return readers


def _between(variable: Variable) -> int:
    if not variable.points:
        return Between.UNKNOWN
    return _NOTHING_BETWEEN if variable.is_listed else variable.between


class _Writer:
    """Writes the nodes. A conjunction or a constant waits until its reader cannot take it in."""

    def __init__(self, readers: Counter[int]) -> None:
        self.nodes = [Node(Kind.TRUE)]
        self.operands: list[int] = []
        self._readers = readers
        self._tests: dict[tuple[int, float], int] = {}
        self._written: dict[int, int] = {}
        """For a step, its literal if it is a gate, and its node if it is a number."""
        self._conjunctions: dict[int, tuple[list[int], int]] = {}
        """For a waiting gate, the literals, and 1 if it is their conjunction's negation."""
        self._constants: dict[int, Step] = {}

    def add_tests(self, variable: int, classes: Classes) -> None:
        for cut in classes.cuts:
            rank = bisect.bisect_left(classes.points, cut)
            self._tests[variable, cut] = 2 * self._add(Node(Kind.TEST, variable, rank, low=cut))

    def add_step(self, position: int, step: Step) -> None:
        operation, first = step.operation, step.first
        if operation in _JUNCTIONS:
            negated = int(operation == Operation.OR)
            parts = [self._conjuncts(gate, negated) for gate in (first, step.second)]
            shorter, longer = sorted(parts, key=len)
            longer += shorter
            self._conjunctions[position] = longer, negated
        elif operation == Operation.NOT and self._is_waiting_for_one(first):
            literals, negated = self._conjunctions.pop(first)
            self._conjunctions[position] = literals, negated ^ 1
        elif operation == Operation.CONSTANT:
            self._constants[position] = step
        else:
            self._written[position] = self._write(step)

    def literal(self, gate: int) -> int:
        if gate in self._conjunctions:
            literals, negated = self._conjunctions.pop(gate)
            node = self._add(Node(Kind.ALL, len(self.operands), len(literals)))
            self.operands += literals
            self._written[gate] = 2 * node + negated
        return self._written[gate]

    def _is_waiting_for_one(self, gate: int) -> bool:
        return gate in self._conjunctions and self._readers[gate] == 1

    def _conjuncts(self, gate: int, negated: int) -> list[int]:
        if self._is_waiting_for_one(gate) and self._conjunctions[gate][1] == negated:
            return self._conjunctions.pop(gate)[0]
        return [self.literal(gate) ^ negated]

    def _number(self, position: int) -> int:
        if position not in self._written:
            step = self._constants[position]
            self._written[position] = self._add(Node(Kind.CONSTANT, low=step.low, high=step.high))
        return self._written[position]

    def _write(self, step: Step) -> int:
        operation, first, second = step[:3]
        match operation:
            case Operation.FALSE:
                return 1
            case Operation.AT_LEAST:
                return self._tests[first, step.low]
            case Operation.NOT:
                return self.literal(first) ^ 1
            case Operation.VALUE:
                return self._add(Node(Kind.VALUE, first))
            case Operation.INDICATOR:
                return self._add(Node(Kind.INDICATOR, self.literal(first)))
            case Operation.ADD | Operation.MULTIPLY:
                for operand, other in (first, second), (second, first):
                    if node := self._with_constant(operation, operand, other):
                        return self._add(node)
        operands = (first, second) if operation in _BINARY else (first,)
        first, second, *_ = *map(self._number, operands), 0
        node = self._add(Node(Kind[operation.name], first, second))
        return 2 * node if operation.is_gate else node

    def _with_constant(self, operation: Operation, operand: int, other: int) -> Node | None:
        if other not in self._constants:
            return None
        low, high = self._constants[other][3:]
        if operation == Operation.ADD:
            return Node(Kind.SHIFT, self._number(operand), low=low, high=high)
        if low == high != 0 and math.isfinite(low):
            return Node(Kind.SCALE, self._number(operand), low=low)
        return None

    def _add(self, node: Node) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1


def _with_slots(nodes: list[Node]) -> tuple[list[Node], int]:
    """Gives each number a slot, which is free again after its last reader, to stay in the cache."""
    last_reader = {read: at for at, node in enumerate(nodes) for read in node.numbers_read()}
    placed, free, count = list[Node](), list[int](), 0
    for at, node in enumerate(nodes):
        if node.kind >= Kind.CONSTANT and not free:
            free, count = [count], count + 1
        placed.append(node._replace(slot=free.pop()) if node.kind >= Kind.CONSTANT else node)
        free += [placed[read].slot for read in node.numbers_read() if last_reader[read] == at]
    return placed, count

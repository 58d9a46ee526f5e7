"""Writes a row program as straight-line CUDA, so that its steps live in registers.

The code holds the ranks of the thresholds, and not their values. So two policies that differ only
in their thresholds are often one entry of CuPy's cache.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from .program import Operation, RowProgram, Step, Variable

_UNARY = {
    Operation.POSITIVE: "positive",
    Operation.NOT_NEGATIVE: "not_negative",
    Operation.NOT: "negation",
    Operation.INDICATOR: "indicator",
    Operation.ABS: "magnitude",
    Operation.SQRT: "square_root",
    Operation.LN: "logarithm",
    Operation.EXP: "exponential",
}
_BINARY = {
    Operation.AND: "both",
    Operation.OR: "either",
    Operation.ADD: "add",
    Operation.MULTIPLY: "multiply",
    Operation.DIVIDE: "divide",
    Operation.QUOTIENT: "quotient",
    Operation.MIN: "minimum",
    Operation.MAX: "maximum",
}


class Usage(NamedTuple):
    """Says how a program uses a variable. cuda_batch.h explains cuts and ranks."""

    cuts: list[float]
    points: list[float]
    """Where the variable is only tested, there is one for each rank."""
    point_ranks: list[int]
    is_sliced: bool
    ends_line: int | None
    """Its number among the variables that are computed with, if it is one."""


class PolicyCode(NamedTuple):
    text: str
    usages: list[Usage]
    step_count: int


def policy_code(program: RowProgram) -> PolicyCode:
    steps, lines = program.steps, (*program.outputs, *program.watches)
    order = _depth_first(steps, lines)
    usages = _usages(program, order)
    lines_of = defaultdict[int, list[int]](list)
    for line, gate in enumerate(lines):
        lines_of[gate].append(line)
    body = []
    for number in order:
        kind = "Gate" if steps[number].operation.is_gate else "Interval"
        body.append(f"const {kind} s{number} = {_expression(steps[number], steps, usages)};")
        body += [f"seen.put({line}, s{number});" for line in lines_of[number]]
    text = "\n".join(
        [
            "namespace kenflow {",
            f"constexpr u32 kVariableCount = {len(usages)}, kOutputCount = {len(program.outputs)};",
            "template <class Box, class Sink>",
            "KENFLOW_INLINE void evaluate_policy(const Box& box, Sink& seen) {",
            *body,
            "}",
            "}  // namespace kenflow",
        ]
    )
    return PolicyCode(text + "\n", usages, len(order))


def _operands(step: Step) -> tuple[int, ...]:
    if step.operation in _BINARY:
        return step.first, step.second
    return (step.first,) if step.operation in _UNARY else ()


def _depth_first(steps: Sequence[Step], roots: Iterable[int]) -> list[int]:
    """Returns the steps that some roots read, each as shortly before its first reader as it can be.

    The deeper operand comes first, as in Sethi and Ullman's order, so few values are live at once.
    """
    depths: list[int] = []
    for step in steps:
        depths.append(1 + max((depths[operand] for operand in _operands(step)), default=0))
    order: dict[int, None] = {}
    pending = list(roots)[::-1]
    while pending:
        missing = [operand for operand in _operands(steps[pending[-1]]) if operand not in order]
        if missing:
            pending.append(max(missing, key=depths.__getitem__))
        else:
            order[pending.pop()] = None
    return list(order)


def _usages(program: RowProgram, order: Sequence[int]) -> list[Usage]:
    steps = program.steps
    cuts, ends_lines = defaultdict[int, set[float]](set), dict[int, int]()
    for step in map(steps.__getitem__, order):
        if step.operation == Operation.AT_LEAST:
            cuts[step.first].add(step.low)
        elif step.operation == Operation.VALUE:
            ends_lines.setdefault(step.first, len(ends_lines))
    # A thread has one interval for its 32 boxes, so they cannot differ in what a number reads.
    indicators = (number for number in order if steps[number].operation == Operation.INDICATOR)
    counted = {
        steps[number].first
        for number in _depth_first(steps, indicators)
        if steps[number].operation == Operation.AT_LEAST
    }
    return [
        _usage(variable, sorted(cuts[number]), ends_lines.get(number), number in counted)
        for number, variable in enumerate(program.variables)
    ]


def _usage(variable: Variable, cuts: list[float], ends_line: int | None, is_counted: bool) -> Usage:
    points = list(variable.points)
    if ends_line is None:
        points = list({bisect_right(cuts, point): point for point in points}.values())
    is_sliced = ends_line is None and not is_counted and len(cuts) == 1 and len(points) == 2
    ranks = [bisect_right(cuts, point) for point in points]
    return Usage(cuts, points, ranks, is_sliced, ends_line)


def _expression(step: Step, steps: Sequence[Step], usages: Sequence[Usage]) -> str:
    operation, first, second = step.operation, step.first, step.second
    match operation:
        case Operation.FALSE:
            return "gate_of(false, true)"
        case Operation.AT_LEAST if usages[first].is_sliced:
            return f"box.sliced({first})"
        case Operation.AT_LEAST:
            return f"box.ranks({first}).at_least({bisect_left(usages[first].cuts, step.low)})"
        case Operation.CONSTANT:
            return f"{{{_literal(step.low)}, {_literal(step.high)}}}"
        case Operation.VALUE:
            return f"box.value({first}, {usages[first].ends_line})"
        case Operation.MULTIPLY if _is_factor(steps[first]):
            return f"scale(s{second}, s{first}.low)"
        case Operation.MULTIPLY if _is_factor(steps[second]):
            return f"scale(s{first}, s{second}.low)"
    operands = ", ".join(f"s{operand}" for operand in _operands(step))
    return f"{(_UNARY | _BINARY)[operation]}({operands})"


def _is_factor(step: Step) -> bool:
    is_exact = step.operation == Operation.CONSTANT and step.low == step.high
    return is_exact and step.low != 0 and math.isfinite(step.low)


def _literal(number: float) -> str:
    if math.isinf(number):
        return "infinity()" if number > 0 else "-infinity()"
    return float(number).hex()

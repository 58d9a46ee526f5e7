"""Says slowly and plainly what a row program means, with exact fractions.

`decide` can stand in for the chain. `assert_exact` holds any path's answers to every filling.
"""

import itertools
import math
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np

from kenflow.kernels.rows.program import Bits, Decided, Operation

INFINITY = math.inf
ANY = (-INFINITY, INFINITY)
PRECISE = Context(prec=60)


def packed(flags):
    """Returns booleans as words, along the last axis."""
    flags = np.asarray(flags, bool)
    padding = [(0, 0)] * (flags.ndim - 1) + [(0, -flags.shape[-1] % 64)]
    bytes_ = np.packbits(np.pad(flags, padding), axis=-1, bitorder="little")
    return np.ascontiguousarray(bytes_).view(np.uint64)


def unpacked(words, rows):
    bytes_ = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(bytes_, axis=-1, bitorder="little")[..., :rows].astype(bool)


def bits(flags):
    return Bits(np.packbits(np.asarray(flags, bool), bitorder="little"))


def _at(column, row):
    if isinstance(column, Bits):
        return int(column.data[row // 8]) >> row % 8 & 1
    return column[row].item()


def box_of(job, row):
    """Returns each variable's range in a row, and the positions of the blank ones."""
    box, blanks = [], []
    for number, (variable, cells) in enumerate(zip(job.program.variables, job.cells, strict=True)):
        if cells.filled is None or _at(cells.filled, row):
            value = _at(cells.values, row)
            box.append((value if cells.codes is None else _at(cells.codes, value),) * 2)
            continue
        low = variable.low if cells.low is None else max(variable.low, _at(cells.low, row))
        high = variable.high if cells.high is None else min(variable.high, _at(cells.high, row))
        box.append((low, high))
        blanks.append(number)
    return tuple(box), tuple(blanks)


def _exact(number):
    return number if number in ANY else Fraction(number)


def _widened(number, towards):
    """Returns the end of what a cell stands for. Only an integer or a whole double is itself."""
    if isinstance(number, int) or number in ANY or (number % 1 == 0 and abs(number) <= 2**53):
        return _exact(number)
    return _exact(math.nextafter(number, towards))


def _plus(a, b):
    """A fraction that meets an open end would become a float, and may be too large for one."""
    return a if a in ANY else b if b in ANY else a + b


def _times(a, b):
    if a and b and (a in ANY or b in ANY):
        return ANY[(a > 0) == (b > 0)]
    return a * b if a and b else 0


def _product(first, second):
    ends = [_times(a, b) for a in first for b in second]
    return min(ends), max(ends)


def _quotient(first, second):
    if second[0] <= 0 <= second[1]:
        return ANY
    return _product(first, [0 if end in ANY else 1 / Fraction(end) for end in second])


def _irrational(name, number, side):
    """Returns an end, below for the `side` -1 and above for 1, of a square root, ln or exp."""
    if number == INFINITY or (name == "exp" and number > 10**4):
        return INFINITY if side > 0 else Fraction(10**400 if name == "exp" else 0)
    if name == "exp" and number < -(10**4):
        return Fraction(1, 10**400) if side > 0 else 0
    number = Fraction(number)
    decimal = PRECISE.divide(Decimal(number.numerator), Decimal(number.denominator))
    near = Fraction(getattr(PRECISE, name)(decimal))
    if near * near == number if name == "sqrt" else number == (1 if name == "ln" else 0):
        return near
    return near + side * (abs(near) + (name == "ln")) / 10**50


def _number(step, values, box):
    operation = step.operation
    if operation == Operation.CONSTANT:
        return _exact(step.low), _exact(step.high)
    if operation == Operation.VALUE:
        return _widened(box[step.first][0], -INFINITY), _widened(box[step.first][1], INFINITY)
    first = low, high = values[step.first]
    match operation:
        case Operation.INDICATOR:
            may_hold, may_fail = first
            return int(not may_fail), int(may_hold)
        case Operation.ADD:
            return tuple(map(_plus, first, values[step.second]))
        case Operation.MULTIPLY:
            return _product(first, values[step.second])
        case Operation.DIVIDE:
            return _quotient(first, values[step.second])
        case Operation.QUOTIENT:
            ends = _quotient(first, values[step.second])
            return tuple(end if end in ANY else math.trunc(end) for end in ends)
        case Operation.MIN | Operation.MAX:
            return tuple(
                map(min if operation == Operation.MIN else max, first, values[step.second])
            )
        case Operation.ABS:
            return max(low, -high, 0), max(-low, high)
    if (operation == Operation.SQRT and low < 0) or (operation == Operation.LN and low <= 0):
        return ANY
    name = operation.name.lower()
    return _irrational(name, low, -1), _irrational(name, high, 1)


def _gate(step, values, box):
    match step.operation:
        case Operation.FALSE:
            return False, True
        case Operation.AT_LEAST:
            return box[step.first][1] >= step.low, box[step.first][0] < step.low
        case Operation.POSITIVE:
            return values[step.first][1] > 0, values[step.first][0] <= 0
        case Operation.NOT_NEGATIVE:
            return values[step.first][1] >= 0, values[step.first][0] < 0
        case Operation.NOT:
            return values[step.first][::-1]
    first, second = values[step.first], values[step.second]
    if step.operation == Operation.AND:
        return first[0] and second[0], first[1] or second[1]
    return first[0] or second[0], first[1] and second[1]


def values_of(program, box):
    """Returns each step's value over a box: a number's two ends, or a gate's two bits."""
    values = []
    for step in program.steps:
        values.append((_gate if step.operation.is_gate else _number)(step, values, box))
    return values


def evaluate(program, box):
    """Returns "may hold" and "may fail" over a box, for each output and then each watch."""
    values = values_of(program, box)
    return [values[gate] for gate in program.outputs + program.watches]


def fillings(program, box, blanks):
    """Yields the box narrowed to each combination of its blanks' points."""
    choices = [[ends] for ends in box]
    for number in blanks:
        low, high = box[number]
        points = sorted({min(max(point, low), high) for point in program.variables[number].points})
        choices[number] = [(point, point) for point in points] or choices[number]
    yield from itertools.product(*choices)


def decide_row(program, box, blanks):
    """Returns both bits of each line, with None for an output that the points leave open."""
    lines = evaluate(program, box)
    is_complete = all(program.variables[number].is_listed for number in blanks)
    unsure = [line for line in range(len(program.outputs)) if all(lines[line])]
    seen = {line: set() for line in unsure}
    for filling in fillings(program, box, blanks):
        if all({(True, False), (False, True)} <= outcomes for outcomes in seen.values()):
            break
        values = evaluate(program, filling)
        for line in unsure:
            seen[line].add(values[line])
    for line, outcomes in seen.items():
        if not {(True, False), (False, True)} <= outcomes:
            is_sure = is_complete and (True, True) not in outcomes
            lines[line] = outcomes.pop() if is_sure else None
    return lines


def _decided_rows(job):
    boxes = [box_of(job, row) for row in range(job.rows)]
    answers = {box: decide_row(job.program, *box) for box in set(boxes)}
    return [answers[box] for box in boxes]


def decide(job, _label=None):
    """Decides a job by trying every filling."""
    outputs = len(job.program.outputs)
    flags = np.zeros((2, outputs + len(job.program.watches), job.rows), bool)
    aside = np.zeros(job.rows, bool)
    for row, lines in enumerate(_decided_rows(job)):
        aside[row] = None in lines
        for line in range(outputs if aside[row] else 0, len(lines)):
            flags[:, line, row] = lines[line]
    return Decided(packed(flags[0]), packed(flags[1]), packed(aside))


def assert_exact(job, decided):
    """Holds the answers to every filling, and returns the rows that were set aside needlessly.

    Where the points leave an output open, a path may still prove that it is known or false. No
    filling may then say otherwise. A watch may be wider than the exact one, by rounding.
    """
    program, outputs = job.program, len(job.program.outputs)
    may_hold, may_fail, aside = (unpacked(words, job.rows) for words in decided)
    for words, flags in zip(decided, (may_hold, may_fail, aside), strict=True):
        assert np.array_equal(words, packed(flags)), "a bit is set past the last row"
    needless = []
    for row, lines in enumerate(_decided_rows(job)):
        found = list(zip(may_hold[:, row].tolist(), may_fail[:, row].tolist(), strict=True))
        if aside[row] and None not in lines:
            needless.append(row)
        for line, (got, expected) in enumerate(zip(found, lines, strict=True)):
            place = f"row {row}, line {line}: {got}, not {expected}, over {box_of(job, row)}"
            if line >= outputs:
                assert got in (expected, (True, True)), place
            elif aside[row]:
                assert got == (False, False), place
            elif expected is None:
                assert got[0] != got[1], place
                for filling in fillings(program, *box_of(job, row)):
                    assert evaluate(program, filling)[line] != got[::-1], place
            else:
                assert got == expected, place
    return needless

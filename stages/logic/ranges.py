"""Bounds what arithmetic can make of table columns, since clingo's 32 bits wrap without a word."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .clauses import Constant
from .columns import Column

# Recursion can compute without end. Past this many steps, a number's range is unknown.
_DEEPEST = 12
_HUGE = 2**64


@dataclass(frozen=True)
class Computed:
    ends: tuple[int, int] | None = None
    """The least and the greatest value, if they are known."""
    column: Column | None = None
    """One that went into it."""
    depth: int = 0

    @property
    def overflows(self) -> bool:
        return bool(
            self.column and self.ends and (self.ends[0] < -(2**31) or self.ends[1] >= 2**31)
        )


def spanning(origins: Iterable[object]) -> Computed:
    """One range that holds all the numbers among these origins."""
    parts = []
    for origin in origins:
        if isinstance(origin, Computed):
            parts.append(origin)
        elif isinstance(origin, Constant) and isinstance(origin.value, int):
            parts.append(Computed((origin.value, origin.value)))
        elif isinstance(origin, Column) and origin.ends:
            parts.append(Computed(origin.ends, origin))
    ends = [end for part in parts for end in part.ends or ()]
    if not parts or any(part.ends is None for part in parts):
        return Computed()
    return Computed((min(ends), max(ends)), _first_column(parts), max(p.depth for p in parts))


def _first_column(parts: Sequence[Computed]) -> Column | None:
    columns = [part.column for part in parts if part.column]
    return min(columns, key=lambda column: (column.table, column.name), default=None)


def apply(operator: str, operands: Sequence[Computed]) -> Computed:
    ranges = [operand.ends for operand in operands if operand.ends]
    depth = 1 + max((operand.depth for operand in operands), default=0)
    if not ranges or len(ranges) < len(operands) or depth > _DEEPEST:
        return Computed()
    sizes = [max(map(abs, ends)) for ends in ranges]
    corners = list(itertools.product(*ranges))
    if operator == "Interval":
        reached = [ranges[0][0], ranges[1][1]]
    elif operator == "Plus":
        reached = [left + right for left, right in corners]
    elif operator == "Minus":
        reached = [corner[0] - corner[1] if len(corner) == 2 else -corner[0] for corner in corners]
    elif operator == "Multiplication":
        reached = [left * right for left, right in corners]
    elif operator == "Power":
        reached = [sign * sizes[0] ** min(sizes[1], 64) for sign in (-1, 1)]
    elif operator == "Division":
        divisor = 1 if ranges[1][0] <= 0 <= ranges[1][1] else min(map(abs, ranges[1]))
        reached = [sign * (sizes[0] // divisor) for sign in (-1, 1)]
    elif operator in ("Modulo", "Absolute"):
        reached = [-min(sizes), min(sizes)]
    else:  # bitwise
        reached = [-(1 << max(sizes).bit_length()), (1 << max(sizes).bit_length()) - 1]
    ends = max(min(reached), -_HUGE), min(max(reached), _HUGE)
    return Computed(ends, _first_column(operands), depth)


def summed(origins: Sequence[object]) -> Computed:
    """The range of a sum that takes each row of its weights' table once."""
    weight = spanning(origins)
    if weight.column is None or weight.ends is None:
        return Computed()
    if origins == [weight.column]:
        return Computed(weight.column.sum_ends, weight.column, 1)
    rows = len(weight.column.values)
    return apply("Multiplication", [weight, Computed((0, rows))])

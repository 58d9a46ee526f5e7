"""Proves that two sides are equal somewhere, though perhaps only at an irrational point."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from ..core.formulas import AND, RELATIONS, Blank, Formula, parts_of
from ..core.numbers import PLACES, Number, simplest
from ..language.arithmetic import EXACT_POWER
from . import intervals
from .fillings import Filling, Pattern, intervals_between, intervals_over, pattern_at
from .intervals import Intervals


def crossing(
    tests: Sequence[Formula], filling: Filling, blank: Blank, other: Number
) -> tuple[Pattern, Filling] | None:
    """Returns the pattern where two sides meet as one blank moves, and a filling close to there.

    They do meet if they change places and are continuous. No other comparison may change.
    """
    start, end = sorted((filling[blank], other))
    ends = {own: intervals_between([value] * 3, [value] * 3) for own, value in filling.items()}
    found = intervals_over(
        tests, ends | {blank: intervals_between([start, start, end], [end, start, end])}
    )
    parts = [part for part in parts_of(tests) if isinstance(part, Formula)]
    moving = [part for part in parts if found[part].low[0] < found[part].high[0]]
    pairs = {frozenset(part.operands): part.operands for part in moving if part.sign in RELATIONS}
    if len(pairs) != 1 or any(_may_jump(part, found) for part in moving):
        return None
    ((left, right),) = pairs.values()
    low, high, may_fail = intervals.apply("-", found[left], found[right])
    rises = high[1] < 0 < low[2]
    if may_fail[0] or not (rises or high[2] < 0 < low[1]):
        return None
    holds: dict[Any, bool] = {True: True, False: False}
    for part in parts:
        if part.sign == AND:
            holds[part] = all(holds[operand] for operand in part.operands)
        elif part.sign in RELATIONS:
            holds[part] = part.sign in ("<=", "=") if part in moving else bool(found[part].low[0])
    while (end - start) * 10**PLACES > 1:
        middle = simplest(Fraction(start + end, 2))
        is_before = pattern_at([Formula("<", (left, right))], filling | {blank: middle}) == (rises,)
        start, end = (middle, end) if is_before else (start, middle)
    return tuple(holds[test] for test in tests), filling | {blank: start}


def _may_jump(part: Formula, found: Mapping[Any, Intervals]) -> bool:
    if part.sign in ("**", EXACT_POWER) and isinstance(part.operands[1], int | Fraction):
        return part.sign == "**" and part.operands[1] < 0
    if part.sign == EXACT_POWER:
        return not found[part.operands[0]].low[0] > 0
    return part.sign in intervals.JUMPING

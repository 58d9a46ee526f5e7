"""Reads and writes what each value of a blank stands for.

A run tries one value from each equivalence class, such as 41 for all ages from 41 to 64. Its
meaning is that class as text: a term, an interval such as `41..64`, or `other`.
"""

import math
import re
from collections.abc import Iterable, Sequence

from ..engine.core.names import OTHER
from ..engine.language.values import Value, spell

_NUMBERS = re.compile(r"(-?\d+)|(-?\d+)?\.\.(-?\d+)?")

Ends = tuple[float, float]
"""Integers, or infinite."""


def ends_of(meaning: str) -> Ends | None:
    if not (found := _NUMBERS.fullmatch(meaning)):
        return None
    low, high = found[1] or found[2], found[1] or found[3]
    return int(low) if low else -math.inf, int(high) if high else math.inf


def _interval(low: float, high: float) -> str:
    texts = ["" if end in (math.inf, -math.inf) else str(end) for end in (low, high)]
    return texts[0] if low == high else "..".join(texts)


def with_own_meaning(values: dict[Value, str], asked: Value) -> dict[Value, str]:
    """The same domain, in which this value, if a blank can hold it, stands for itself."""
    if isinstance(asked, str) and OTHER in values.values():
        return values | {asked: spell(asked)}
    for meaning in set(values.values()) if isinstance(asked, int) else ():
        ends = ends_of(meaning)
        if isinstance(asked, int) and ends and ends[0] <= asked <= ends[1]:
            kept = {value: text for value, text in values.items() if text != meaning}
            # Rules under braces may tell as many values apart as the interval had.
            steps = range(1, len(values) - len(kept) + 1)
            below = {
                asked - n: _interval(ends[0], asked - 1) for n in steps if asked - n >= ends[0]
            }
            above = {
                asked + n: _interval(asked + 1, ends[1]) for n in steps if asked + n <= ends[1]
            }
            return kept | below | {asked: str(asked)} | above
    return values


def in_steps(numbers: Sequence[int], meanings: Iterable[str]) -> dict[Value, str]:
    """Lets each of some rising numbers stand for all up to the next, as far as `meanings` go."""
    ends = [end for meaning in meanings for end in ends_of(meaning) or ()]
    lows, highs = [min(ends), *numbers[1:]], [*(number - 1 for number in numbers[1:]), max(ends)]
    return {n: _interval(low, high) for n, low, high in zip(numbers, lows, highs, strict=True)}


def joined(meanings: Iterable[str]) -> list[str]:
    """Returns each meaning once, and intervals that touch as one."""
    distinct = {meaning: ends_of(meaning) for meaning in meanings}
    runs: list[Ends] = []
    for low, high in sorted(ends for ends in distinct.values() if ends):
        touches = bool(runs) and runs[-1][1] + 1 >= low
        runs.append((runs.pop()[0] if touches else low, high))
    return [*(_interval(*run) for run in runs), *(m for m, ends in distinct.items() if not ends)]

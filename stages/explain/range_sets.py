"""Joins and intersects sets of numbers, each of which is a list of ranges in rising order."""

from collections.abc import Iterable, Sequence

from ..engine.analysis.blank_ranges import intersection, is_empty, whole_part
from ..engine.core.numbers import Range


def united(ranges: Iterable[Range], is_whole: bool) -> list[Range]:
    """Returns the same numbers as ranges that do not touch."""
    tidy = (whole_part(numbers) if is_whole else numbers for numbers in ranges)
    runs: list[Range] = []
    for numbers in sorted((numbers for numbers in tidy if not is_empty(numbers)), key=_start):
        if not runs or _has_gap(runs[-1], numbers, is_whole):
            runs.append(numbers)
        elif _end(numbers) > _end(runs[-1]):
            runs[-1] = runs[-1]._replace(high=numbers.high, is_high_strict=numbers.is_high_strict)
    return runs


def common(first: Sequence[Range], second: Sequence[Range], is_whole: bool) -> list[Range]:
    return united((intersection(one, other) for one in first for other in second), is_whole)


def without(kept: Sequence[Range], removed: Sequence[Range], is_whole: bool) -> list[Range]:
    for low, high, is_low_strict, is_high_strict in removed:
        below = [] if low is None else [Range(high=low, is_high_strict=not is_low_strict)]
        above = [] if high is None else [Range(low=high, is_low_strict=not is_high_strict)]
        kept = common(kept, below + above, is_whole)
    return list(kept)


def hull(ranges: Sequence[Range]) -> Range:
    return ranges[0]._replace(high=ranges[-1].high, is_high_strict=ranges[-1].is_high_strict)


def _start(numbers: Range) -> tuple[object, ...]:
    return (0,) if numbers.low is None else (1, numbers.low, numbers.is_low_strict)


def _end(numbers: Range) -> tuple[object, ...]:
    return (1,) if numbers.high is None else (0, numbers.high, not numbers.is_high_strict)


def _has_gap(first: Range, second: Range, is_whole: bool) -> bool:
    if first.high is None or second.low is None:
        return False
    is_left_out = first.high == second.low and first.is_high_strict and second.is_low_strict
    return is_left_out or first.high + is_whole < second.low

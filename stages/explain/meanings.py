"""Reads and writes what each value of a listed blank stands for.

A run tries one value from each equivalence class, such as 41 for all ages from 41 to 64. Its
meaning is that class as text: a term, a range such as `41..64` or `..<2.5`, or `other`.
"""

import re
from collections.abc import Iterable
from fractions import Fraction

from ..engine.analysis.blank_ranges import intersection, is_empty
from ..engine.analysis.classes import range_text
from ..engine.core.names import OTHER
from ..engine.core.numbers import Kind, Number, Range, days_of, moment_text, simplest
from ..engine.language.values import Value, quantity_of, spell
from .range_sets import united, without

MOMENTS = ("date", "timestamp")

_END = r"\d{4}-\d\d-\d\d(?: [\d:]{8}(?:\.\d+)?)?|-?\d+(?:[./]\d+)?"
_RANGE = re.compile(rf"({_END})|({_END})?(<)?\.\.(<)?({_END})?")


def is_whole(kind: Kind) -> bool:
    """The numbers that a column with no cell and no type may hold are whole too."""
    return kind not in ("decimal", "timestamp")


def range_of(meaning: str, kind: Kind) -> Range | None:
    if not (found := _RANGE.fullmatch(meaning.strip('"') if kind in MOMENTS else meaning)):
        return None
    low, high = (
        _number(end) if end else None for end in (found[1] or found[2], found[1] or found[5])
    )
    return Range(low, high, bool(found[3]), bool(found[4]))


def _number(text: str) -> Number:
    return simplest(Fraction(text)) if (days := days_of(text)) is None else days


def value_of(number: Number, kind: Kind) -> Value:
    return moment_text(number) if kind in MOMENTS else number


def with_own_meaning(values: dict[Value, str], asked: Value, kind: Kind) -> dict[Value, str]:
    """The same domain, in which this value, if a blank can hold it, stands for itself."""
    if isinstance(asked, str) and OTHER in values.values():
        return values | {asked: spell(asked)}
    number = quantity_of(asked) if isinstance(asked, str) == (kind in MOMENTS) else None
    if not isinstance(number, int if is_whole(kind) else int | Fraction):
        return values
    point = Range(number, number)
    for meaning in set(values.values()):
        if (whole := range_of(meaning, kind)) and not is_empty(intersection(whole, point)):
            kept = {value: text for value, text in values.items() if text != meaning}
            # Rules under braces may tell as many values apart as the range had.
            count = len(values) - len(kept)
            for side in without([whole], [point], is_whole(kind)):
                members = _members(side, number, count, kind)
                kept |= dict.fromkeys(members, range_text(side, kind))
            return kept | {asked: range_text(point, kind)}
    return values


def _members(side: Range, start: Number, count: int, kind: Kind) -> list[Value]:
    """Returns up to so many values of a range that lies beside a number."""
    way = -1 if side.high is not None and side.high <= start else 1
    step, far = Fraction(1), side.low if way < 0 else side.high
    while not is_whole(kind) and far is not None and step * count >= abs(far - start):
        step /= 10
    numbers = (simplest(start + way * step * turn) for turn in range(1, count + 1))
    return [value_of(n, kind) for n in numbers if not is_empty(intersection(side, Range(n, n)))]


def joined(meanings: Iterable[str], kind: Kind) -> list[Range | str]:
    """Returns each meaning once, and ranges that touch as one."""
    distinct = {meaning: range_of(meaning, kind) for meaning in meanings}
    runs = united(filter(None, distinct.values()), is_whole(kind))
    return [*runs, *(meaning for meaning, numbers in distinct.items() if not numbers)]

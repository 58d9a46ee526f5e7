"""Defines what the checker cannot work out while it grounds: blanks, and formulas over them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from ..engine.core.numbers import Range
from .arithmetic import Number

RELATIONS = ("<", "<=", "=", "!=")
"""None of them holds of an undefined value."""
AND, OR, NOT = "and", "or", "not"
IF = "if"
"""Is its second operand where its first holds, and otherwise its third."""
HOLDS, CHOSEN = "holds", "chosen"
"""The truth of a ground atom, by its number, and a truth that is free, by any key."""


@dataclass(eq=False, slots=True)
class Unknown:
    """One blank cell whose values are a range. That of a date holds days."""

    range: Range
    is_whole: bool
    is_moment: bool = False
    has_blank = True
    depth = 0


class Formula:
    """An operation on numbers, a comparison of them, or a combination of truths."""

    __slots__ = ("_hash", "depth", "has_blank", "is_moment", "operands", "sign")

    def __init__(self, sign: str, operands: tuple[Any, ...], is_moment: bool = False) -> None:
        self.sign, self.operands, self.is_moment = sign, operands, is_moment
        inner = [operand for operand in operands if isinstance(operand, Open)]
        self.has_blank: bool = sign in (HOLDS, CHOSEN) or any(part.has_blank for part in inner)
        self.depth: int = 1 + max((part.depth for part in inner), default=0)
        self._hash = hash((sign, operands))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Formula)
            and self._hash == other._hash
            and (self.sign, self.is_moment) == (other.sign, other.is_moment)
            and self.operands == other.operands
        )


Open = Unknown | Formula
Quantity = Number | Open
Truth = bool | Formula


def all_of(truths: Iterable[Truth]) -> Truth:
    return _joined(AND, truths, True)


def any_of(truths: Iterable[Truth]) -> Truth:
    return _joined(OR, truths, False)


def _joined(sign: str, truths: Iterable[Truth], neutral: bool) -> Truth:
    kept = []
    for truth in truths:
        if isinstance(truth, Formula):
            kept.append(truth)
        elif truth != neutral:
            return truth
    return Formula(sign, tuple(kept)) if kept[1:] else kept[0] if kept else neutral


def negation(truth: Truth) -> Truth:
    return Formula(NOT, (truth,)) if isinstance(truth, Formula) else not truth


def is_variable(part: Open) -> bool:
    return isinstance(part, Unknown) or part.sign in (HOLDS, CHOSEN)


def parts_of(roots: Iterable[Open]) -> Iterator[Open]:
    """Yields each blank and formula once, after its operands."""
    seen: set[Open] = set()
    waiting = list(roots)[::-1]
    while waiting:
        part = waiting[-1]
        operands = part.operands if isinstance(part, Formula) and part not in seen else ()
        if missing := [x for x in operands if isinstance(x, Open) and x not in seen]:
            waiting += reversed(missing)
        elif waiting.pop() not in seen:
            seen.add(part)
            yield part

"""Decides conditions on blank numbers: whether they can hold together, and for which values.

Most are limits on single blanks, with at most one inequality over a sum of several. Those are
solved here at once. All others go to the exact solver.
"""

import contextlib
import functools
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from ..engine.core.formulas import AND, Blank, Formula, blanks_in
from ..engine.core.numbers import Number, Range, simplest
from ..engine.language import values
from ..engine.language.dependencies import Dependencies
from ..engine.language.enclosures import UnsettledError
from ..engine.language.values import Value
from .errors import CannotExplainError
from .linear import REMEMBERED, Linear, difference, enclosure
from .range_sets import common, hull, without

_MOST_WITNESSES = 40
OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}


class Condition(NamedTuple):
    """That a test holds, or that it does not."""

    test: Formula
    holds: bool = True


def is_pending(value: Any) -> bool:
    """Whether it is a blank or a formula, or a compound term with one in it."""
    if isinstance(value, tuple):
        return any(map(is_pending, value))
    return isinstance(value, Blank | Formula)


@functools.lru_cache(REMEMBERED)
def blanks_of(value: Any) -> tuple[Blank, ...]:
    if isinstance(value, tuple):
        return tuple(dict.fromkeys(blank for inner in value for blank in blanks_of(inner)))
    return tuple(blanks_in(value))


def is_rounded(number: Number | None) -> bool:
    """Whether it stands for an irrational end of a range."""
    return type(number) not in (int, Fraction, type(None))


def is_exact(numbers: Range) -> bool:
    return not is_rounded(numbers.low) and not is_rounded(numbers.high)


def may_be_undefined(test: Formula) -> bool:
    return any(enclosure(side).may_fail[0] for side in test.operands)


def compared(left: Value, relation: str, right: Value) -> bool | Formula:
    """Compares two values. Returns the test if the ranges of their blanks leave it open."""
    if isinstance(left, int) and isinstance(right, int):
        return values.COMPARISONS[relation](left, right)
    if isinstance(left, tuple) and isinstance(right, tuple) and is_pending((left, right)):
        if relation != "=":
            return _ordered(left, relation, right)
        if (left[0], len(left)) != (right[0], len(right)):
            return False
        pairs = zip(left[1:], right[1:], strict=True)
        return values.all_of(*(compared(one, "=", other) for one, other in pairs))
    if isinstance(left, tuple) != isinstance(right, tuple):
        left, right = (
            (v[0], *[0] * len(v[1:])) if isinstance(v, tuple) else v for v in (left, right)
        )
    test = values.test(left, relation, right)
    return test if isinstance(test, bool) else _settled(test)


def _ordered(left: tuple[Any, ...], relation: str, right: tuple[Any, ...]) -> bool | Formula:
    """Compares compound terms by the one argument in which they differ."""
    if (left[0], len(left)) != (right[0], len(right)):
        shapes = ((side[0], *[0] * len(side[1:])) for side in (left, right))
        return values.compare(next(shapes), relation, next(shapes))
    pairs = [pair for pair in zip(left[1:], right[1:], strict=True) if pair[0] != pair[1]]
    if not pairs:
        return values.compare(0, relation, 0)
    if len(pairs) > 1 and is_pending(pairs[0]):
        raise CannotExplainError("a rule below it compares compound terms that hold several blanks")
    return compared(pairs[0][0], relation, pairs[0][1])


@functools.lru_cache(REMEMBERED)
def _settled(test: Formula) -> bool | Formula:
    if (form := difference(test)).is_pure:
        reach = [form.span()]
        holding, failing = (_signs(sign) for sign in (test.sign, OPPOSITE[test.sign]))
        can_hold, can_fail = (bool(common(reach, signs, False)) for signs in (holding, failing))
    elif test.sign == "=" and test.operands[0] == test.operands[1]:
        can_hold, can_fail = True, may_be_undefined(test)
    else:
        can_hold, can_fail = bool(enclosure(test).high[0]), not enclosure(test).low[0]
    return test if can_hold and can_fail else can_hold


def _signs(relation: str, limit: Number = 0) -> list[Range]:
    """Returns the numbers that stand in this relation to the limit."""
    is_strict = relation in ("<", ">", "!=")
    below, above = Range(None, limit, False, is_strict), Range(limit, None, is_strict, False)
    if relation in ("=", "!="):
        return [below, above] if is_strict else [Range(limit, limit)]
    return [below if "<" in relation else above]


def limits_of(blank: Blank, numbers: Range) -> list[Formula]:
    """Returns tests that all hold just where the blank lies in the range."""
    low, high, is_low_strict, is_high_strict = numbers
    tests = [] if low is None else [compared(low, "<" if is_low_strict else "<=", blank)]
    tests += [] if high is None else [compared(blank, "<" if is_high_strict else "<=", high)]
    return [test for test in tests if isinstance(test, Formula)]


def clusters(conditions: Iterable[Condition]) -> list[list[Condition]]:
    """Groups the conditions that share blanks."""
    conditions = list(conditions)
    blanks = [blanks_of(condition.test) for condition in conditions]
    level, groups = Dependencies((own, ()) for own in blanks).level, defaultdict(list)
    for condition, own in zip(conditions, blanks, strict=True):
        groups[level[own[0]]].append(condition)
    return list(groups.values())


def linked_to(blank: Blank, conditions: Iterable[Condition]) -> list[Condition]:
    groups = clusters(conditions)
    return next((g for g in groups if any(blank in blanks_of(test) for test, _ in g)), [])


@functools.lru_cache(REMEMBERED)
def can_all_hold(conditions: tuple[Condition, ...]) -> bool:
    if (box := _Box.of(conditions)) is None:
        return _has_witness(conditions)
    return box.has_filling()


def _has_witness(conditions: tuple[Condition, ...]) -> bool:
    """Tries the fillings that were last found for the same blanks, before the solver."""
    witnesses = _witnesses(frozenset(blanks_of(conditions)))
    with contextlib.suppress(UnsettledError):
        for witness in witnesses:
            if all(witness(test) == holds for test, holds in conditions):
                return True
    if (filling := example(conditions)) is not None:
        witnesses.appendleft(functools.cache(lambda test: values.filled(test, filling)))
    return filling is not None


@functools.lru_cache(REMEMBERED)
def _witnesses(_blanks: frozenset[Blank]) -> deque[Callable[[Formula], object]]:
    """Each gives the outcome of a test under one filling."""
    return deque(maxlen=_MOST_WITNESSES)


def example(conditions: Collection[Condition]) -> dict[Blank, Number] | None:
    from ..engine.exact.solver import find_filling

    return find_filling(*_by_outcome(conditions))


@functools.lru_cache(REMEMBERED)
def values_where(blank: Blank, conditions: tuple[Condition, ...]) -> list[Range]:
    """Returns the values of a blank for which the conditions can hold."""
    if (box := _Box.of(conditions)) is not None:
        return box.values_of(blank)
    from ..engine.exact.solver import ranges_where

    if len(blanks_of(conditions)) > 1:
        return ranges_where(blank, *_by_outcome(conditions))
    # Each test is solved once, since finding where it changes takes many questions.
    (test, holds), *rest = conditions
    if rest:
        sets = (values_where(blank, (condition,)) for condition in conditions)
        return functools.reduce(functools.partial(common, is_whole=blank.is_whole), sets)
    if holds:
        return ranges_where(blank, [test], [])
    return without([blank.range], values_where(blank, (Condition(test),)), blank.is_whole)


def _by_outcome(conditions: Collection[Condition]) -> tuple[list[Formula], list[Formula]]:
    holding = [test for test, holds in conditions if holds]
    return holding, [test for test, holds in conditions if not holds]


def links(conditions: Iterable[Condition]) -> Iterator[Condition]:
    """Yields the conditions, and for one that several tests all hold, each of those."""
    for test, holds in conditions:
        if holds and test.sign == AND:
            yield from links(Condition(part) for part in test.operands)  # pyright: ignore
        else:
            yield Condition(test, holds)


class _Box(NamedTuple):
    """The values that each blank has left, and perhaps one sum that must be below zero."""

    allowed: dict[Blank, list[Range]]
    sums: Sequence[tuple[Linear, str]]

    @classmethod
    def of(cls, conditions: Iterable[Condition]) -> "_Box | None":
        allowed, sums = {}, []
        for test, holds in links(conditions):
            if test.sign == AND or not (form := difference(test)).is_pure or not form.weights:
                return None
            relation = test.sign if holds else OPPOSITE[test.sign]
            if len(form.weights) == 1:
                ((blank, weight),) = form.weights.items()
                own = _solved(weight, relation, -form.constant)
                allowed[blank] = common(allowed.get(blank, [blank.range]), own, blank.is_whole)
            elif ">" in relation:
                sums.append((form.times(-1), relation.replace(">", "<")))
            else:
                sums.append((form, relation))
        is_easy = not sums or (len(sums) == 1 and "<" in sums[0][1])
        return cls(allowed, sums) if is_easy else None

    def _span(self, form: Linear) -> Range:
        return form.span(lambda blank: hull(self.allowed.get(blank, [blank.range])))

    def has_filling(self) -> bool:
        return all(self.allowed.values()) and all(
            common([self._span(form)], _signs(relation), False) for form, relation in self.sums
        )

    def values_of(self, blank: Blank) -> list[Range]:
        allowed = self.allowed.get(blank, [blank.range]) if self.has_filling() else []
        for form, relation in self.sums if allowed else ():
            others = {other: weight for other, weight in form.weights.items() if other != blank}
            rest = self._span(Linear(form.constant, others))
            if blank in form.weights and rest.low is not None:
                own = _solved(
                    form.weights[blank], "<" if rest.is_low_strict else relation, -rest.low
                )
                allowed = common(allowed, own, blank.is_whole)
        return allowed


def _solved(weight: Number, relation: str, limit: Number) -> list[Range]:
    """Returns the numbers which, times the weight, stand in this relation to the limit."""
    turned = relation if weight > 0 else relation.translate(str.maketrans("<>", "><"))
    return _signs(turned, simplest(Fraction(limit, weight)))

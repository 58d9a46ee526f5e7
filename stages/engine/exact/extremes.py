"""Finds how far the fillings that fit some tests reach, by asking which thresholds they pass."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from ..core.formulas import Blank, Formula, Quantity, blanks_in
from ..core.numbers import PLACES, Number, Range, simplest
from ..language.arithmetic import UndefinedError
from ..language.enclosures import UnsettledError, narrowing
from ..language.values import filled
from .encoding import within
from .fillings import Filling, corners, is_within, may_hold, pattern_at
from .linear import any_filling
from .problem import Problem
from .z3_session import QUANTIFIED_LINEAR, QUANTIFIED_POLYNOMIAL, Z3Session

_FAR = (1, 10**2, 10**4, 10**8, 10**16, 10**40)
_NARROW, _TOUCHING = Fraction(1, 10 ** (PLACES + 3)), Fraction(1, 10 ** (2 * PLACES))
_MOST_RANGES = _MOST_WITNESSES = 32
_MOST_CORNERS, _MOST_GUESSES = 8, 3

Reaches = Callable[[Range], bool]
"""Says whether a set of numbers has a member in a range."""


class Rounded(Fraction):
    """A bound that is no simple fraction, to 12 places."""


class _Edge(NamedTuple):
    """The infimum of a set."""

    value: Number | None
    is_member: bool = False
    inner: Number | None = None
    """Where `value` is rounded: a number just above the infimum."""


class Region:
    """The fillings under which some tests hold and others fail."""

    def __init__(
        self, holding: Sequence[Formula], failing: Sequence[Formula], session: Z3Session
    ) -> None:
        self._tests = [*holding, *failing]
        self._pattern = (True,) * len(holding) + (False,) * len(failing)
        self._session, self._problem = session, Problem(session)
        self._witnesses: list[Filling] = []
        """Fillings that are likely to fit, if one blank is moved."""
        self._members: list[Number] = []
        self._gaps: list[Number] = []
        """Values that are known to be reached, and known not to be."""

    def extreme(self, quantity: Quantity, greatest: bool) -> Number | None:
        lowered = Formula("-", (quantity,)) if greatest else quantity
        for corner in corners(any_filling(blanks_in(quantity, *self._tests)), _MOST_CORNERS):
            if self._fits(corner):
                self._note(lowered, corner)
        reaches = functools.partial(self._reaches, lowered)
        guess = self._problem.guess_least(lowered, self._tests, self._pattern)
        guesses = [] if guess is None else [guess]
        edge = _guessed_infimum(reaches, lambda own: _any_in(guesses + self._members, own), Range())
        if edge is None:
            raise ValueError("no filling fits")
        if (value := edge.value) is not None and edge.inner is not None:
            value = math.floor((edge.inner - _NARROW) * 10**PLACES)
            return Rounded(-value if greatest else value, 10**PLACES)
        return -value if greatest and value else value

    def ranges_of(self, blank: Blank) -> list[Range]:
        """Goes up from below, to the next value that fits and then to the next that does not."""
        others = [other for other in blanks_in(*self._tests) if other != blank]
        self._witnesses = list(corners(any_filling(others), _MOST_CORNERS))

        def seems_to_fit(range_: Range) -> bool:
            return _any_in(self._members, range_) or self._fits_at_top(blank, range_) is True

        def seems_to_have_gap(range_: Range) -> bool:
            return _any_in(self._gaps, range_) or self._fits_at_top(blank, range_) is False

        def reaches(range_: Range) -> bool:
            return seems_to_fit(range_) or self._reaches(blank, range_)

        has_gap = functools.partial(self._has_gap, blank, others)
        ranges: list[Range] = []
        rest = Range()
        while start := _guessed_infimum(reaches, seems_to_fit, rest):
            end = _guessed_infimum(has_gap, seems_to_have_gap, _beyond(start))
            if len(ranges) == _MOST_RANGES or (end and end.value is None):
                raise UnsettledError(f"the values that fit lie in over {_MOST_RANGES} ranges")
            is_low_strict = start.value is not None and not start.is_member
            if end is None or end.value is None:
                high, is_high_strict = blank.range.high, blank.range.is_high_strict
                return [*ranges, Range(start.value, high, is_low_strict, is_high_strict)]
            high = end.value - 1 if blank.is_whole else end.value
            is_high_strict = end.is_member and not blank.is_whole and end.inner is None
            ranges.append(Range(start.value, high, is_low_strict, is_high_strict))
            rest = _beyond(end)
        return ranges

    def _fits(self, filling: Filling) -> bool:
        return pattern_at(self._tests, filling) == self._pattern

    def _fits_at_top(self, blank: Blank, range_: Range) -> bool | None:
        """Tries the witnesses with a blank at the top of a range. None if it has no such value."""
        if (top := _top(blank, range_)) is None:
            return None
        return any(self._fits(witness | {blank: top}) for witness in self._witnesses)

    def _note(self, quantity: Quantity, filling: Filling) -> None:
        with contextlib.suppress(UndefinedError, StopIteration):
            if (value := filled(quantity, filling)) is not None:
                self._members.append(
                    next(narrowing(value))[1] if isinstance(value, Formula) else value
                )

    def _reaches(self, quantity: Quantity, range_: Range) -> bool:
        """Says whether a filling that fits gives a quantity a value in a range."""
        if _any_in(self._members, range_):
            return True
        inside = _tests_of(quantity, range_)
        pattern = self._pattern + (True,) * len(inside)
        if (found := self._problem.filling_for([*self._tests, *inside], pattern)) is None:
            return False
        if self._fits(found):  # it may only be close to an irrational point
            self._note(quantity, found)
            witness = {blank: value for blank, value in found.items() if blank != quantity}
            if witness not in self._witnesses and len(self._witnesses) < _MOST_WITNESSES:
                self._witnesses.append(witness)
        return True

    def _has_gap(self, blank: Blank, others: list[Blank], range_: Range) -> bool:
        """Says whether some value of a blank in a range fits with no filling of the others."""
        if _any_in(self._gaps, range_):
            return True
        with contextlib.suppress(UnsettledError):
            if others:
                return self._has_gap_for_all(blank, range_)
        value = _top(blank, range_) if self._fits_at_top(blank, range_) is False else None
        for _ in range(_MOST_WITNESSES):
            if (value := self._uncovered(blank, range_) if value is None else value) is None:
                return False
            if not others or not self._reaches(blank, Range(value, value)):
                self._gaps += [value] * (not self._fits_at_top(blank, Range(value, value)))
                return True
            value = None
        raise UnsettledError("the values that fit depend too closely on other blanks")

    def _has_gap_for_all(self, blank: Blank, range_: Range) -> bool:
        problem = Problem(self._session)
        encoding, fits = problem.encoding, problem.condition(self._tests, self._pattern)
        name = encoding.term(blank).text
        if encoding.loose or (not encoding.is_linear and "Int" in encoding.sorts.values()):
            raise UnsettledError("z3 cannot decide this with a quantifier")
        bound = " ".join(f"({own} {sort})" for own, sort in encoding.sorts.items() if own != name)
        never = f"(forall ({bound}) (not (and {' '.join(encoding.conditions)} {fits})))"
        methods = QUANTIFIED_LINEAR if encoding.is_linear else QUANTIFIED_POLYNOMIAL
        claim = f"(and {within(name, range_)} {never})"
        return self._session.model(encoding.premises, claim, [], methods) is not None

    def _uncovered(self, blank: Blank, range_: Range) -> Number | None:
        """Returns a value in a range that fits with none of the witnesses."""
        inside = _tests_of(blank, range_)
        groups = [[filled(test, witness) for test in self._tests] for witness in self._witnesses]
        problem, size = Problem(self._session), len(self._tests)
        misfits = " ".join(f"(not {problem.condition(tests, self._pattern)})" for tests in groups)
        claim = f"(and {problem.condition(inside, (True,) * len(inside))} {misfits})"

        def is_wanted(pattern: tuple[bool, ...]) -> bool:
            starts = (len(inside) + size * turn for turn in range(len(groups)))
            fits = any(pattern[start : start + size] == self._pattern for start in starts)
            return all(pattern[: len(inside)]) and not fits

        found = problem.search([*inside, *itertools.chain(*groups)], claim, is_wanted)
        return None if found is None else found[1][blank]


def _any_in(values: list[Number], range_: Range) -> bool:
    return any(is_within(value, range_) for value in values)


def _top(blank: Blank, range_: Range) -> Number | None:
    """Returns the greatest value that a blank can hold in a range, or one very close to it."""
    if range_.high is None:
        return None
    top = range_.high if blank.range.high is None else min(range_.high, blank.range.high)
    top = top if is_within(top, range_) and may_hold(blank, top) else top - _TOUCHING / 10
    top = math.floor(top) if blank.is_whole else simplest(top)
    return top if is_within(top, range_) and may_hold(blank, top) else None


def _tests_of(quantity: Quantity, range_: Range) -> list[Formula]:
    low, high, is_low_strict, is_high_strict = range_
    tests = [] if low is None else [Formula("<" if is_low_strict else "<=", (low, quantity))]
    tests += [] if high is None else [Formula("<" if is_high_strict else "<=", (quantity, high))]
    return tests or [Formula("=", (quantity, quantity))]


def _beyond(edge: _Edge) -> Range:
    return Range(edge.value if edge.inner is None else edge.inner, is_low_strict=True)


def _guessed_infimum(reaches: Reaches, seems_to_reach: Reaches, inside: Range) -> _Edge | None:
    """Searches with a cheap guess, and asks exactly only for its last "yes" and its last "no".

    The ranges that a search asks about are nested, so those two imply all its other answers.
    """
    if not reaches(inside):
        return None
    for _ in range(_MOST_GUESSES):
        asked: dict[bool, list[Range]] = {False: [], True: []}

        def noting(range_: Range, asked: dict[bool, list[Range]] = asked) -> bool:
            asked[answer := seems_to_reach(range_)].append(range_)
            return answer

        edge = _infimum(noting, inside)
        no, yes = (sorted(asked[answer], key=_reach_of) for answer in (False, True))
        if yes and not (no and reaches(no[-1])) and reaches(yes[0]):
            return edge
    if (edge := _infimum(reaches, inside)) is None:
        raise UnsettledError("the values that fit are all beyond 10**40")
    return edge


def _reach_of(range_: Range) -> tuple[Any, bool]:
    return range_.high, not range_.is_high_strict


def _infimum(reaches: Reaches, inside: Range) -> _Edge | None:
    """Returns the infimum of a set's members in a range with no high end. None if none is near.

    A member lies below `high`, and none at or below `low`. Simple fractions are tried first.
    """

    def has_member(up_to: Number, is_strict: bool = False) -> bool:
        return reaches(inside._replace(high=up_to, is_high_strict=is_strict))

    low, high = inside.low, None
    if low is not None and has_member(low + _TOUCHING):
        return _Edge(low)
    for turn in itertools.count():
        if (point := _next_point(low, high, turn)) is None:
            break
        if not has_member(point):
            low = point
            if has_member(point + _TOUCHING):
                return _Edge(point)
        elif has_member(point, is_strict=True):
            high = point
        else:
            return _Edge(point, is_member=True)
    if high is None:
        return None
    if low is None:
        return _Edge(None)
    value = simplest(round(Fraction(high), PLACES))
    is_member = has_member(value)
    if not has_member(value, is_strict=True) and (is_member or has_member(value + _TOUCHING)):
        return _Edge(value, is_member)
    return _Edge(Rounded(value), True, high)


def _next_point(low: Number | None, high: Number | None, turn: int) -> Number | None:
    if low is None:
        return 0 if high is None else next((-far for far in _FAR if -far < high), None)
    if high is None:
        return next((far for far in _FAR if far > low), None)
    if high - low < _NARROW:
        return None
    margin = Fraction(high - low, 3) if turn % 3 else 0
    return _simplest_between(low + margin, high - margin)


def _simplest_between(low: Number, high: Number) -> Number:
    """Returns the fraction with the least denominator that lies strictly between two numbers."""
    whole = math.floor(low)
    if whole + 1 < high:
        return max(whole + 1, min(0, math.ceil(high) - 1))
    start = 1 / Fraction(high - whole)
    inverse = _simplest_between(start, 1 / Fraction(low - whole) if low > whole else start + 2)
    return simplest(whole + 1 / Fraction(inverse))

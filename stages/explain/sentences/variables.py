"""Cuts the values of something unknown into the classes that its tests tell apart."""

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from ...engine.language.values import test as holds_of
from .batch import Batch
from .claims import Statement, Test
from .comparing import listed, truth_of
from .expressions import Blank, Hole, Named, Opaque, Value, blanks_of, is_moment, is_text, is_whole
from .sums import added, as_sum, is_negative, times
from .words import Several

Ways = list[list[Statement]]
"""Alternatives, each of which is some statements that all hold."""


class Variable:
    """Whether one statement holds. Class 1 is where it does."""

    size = 2

    def __init__(self, tests: Sequence[Test]) -> None:
        self._statement = tests[0].statement
        self.blanks: Sequence[Blank] = tests[0].blanks
        self.classes: dict[Test, Collection[int]] = {
            own: [int(own.statement.relation == self._statement.relation)] for own in tests
        }
        """Those in which each test holds."""

    def ways(self, classes: Collection[int]) -> Ways:
        """Says that it lies in these classes."""
        return [[self._statement if 1 in classes else self._statement.denied]]


class _Solved(Variable):
    def __init__(self, subject: Value) -> None:
        self._subject, self.blanks = subject, blanks_of(subject)

    def _said(self, limit: Value) -> Value:
        is_ours = isinstance(self._subject, Opaque)
        return Named((Hole(limit, is_moment(self._subject), not is_ours),), limit)

    def _compared(self, relation: str, limit: Value) -> Statement:
        """A difference that is compared with 0 is said as its two sides."""
        if limit == 0 and len(terms := as_sum(self._subject).terms) == 2:
            (left, first), (right, second) = terms.items()
            if is_negative(second) and not is_negative(first):
                return Statement(times(left, first), relation, times(right, times(second, -1)))
        return Statement(self._subject, relation, self._said(limit))

    def _among(self, relation: str, values: Sequence[Value]) -> Ways:
        if len(values) == 1:
            return [[self._compared(relation, values[0])]]
        return [[Statement(self._subject, relation, Several(list(map(self._said, values))))]]


class _Listed(_Solved):
    """A blank with a list of values. Those that pass the same tests are one class."""

    def __init__(self, batch: Batch, subject: Value, tests: Sequence[Test]) -> None:
        super().__init__(subject)
        asked = [(own.relation, batch.fixed(_limit(own))) for own in tests]
        alike: dict[tuple[bool, ...], list[Value]] = {}
        for value in listed(subject) or ():
            outcomes = tuple(bool(holds_of(value, *pair)) for pair in asked)
            alike.setdefault(outcomes, []).append(value)
        self.size, self._values = len(alike), list(alike.values())
        self.classes = {
            own: {number for number, outcomes in enumerate(alike) if outcomes[at]}
            for at, own in enumerate(tests)
        }

    def ways(self, classes: Collection[int]) -> Ways:
        inside, outside = [], []
        for number, values in enumerate(self._values):
            (inside if number in classes else outside).extend(values)
        is_shorter = len(outside) < len(inside) - isinstance(self._subject, Blank)
        return self._among("!=", outside) if is_shorter else self._among("=", inside)


class _Text(_Solved):
    """A blank that may hold any text. The last class is all that no test names."""

    def __init__(self, batch: Batch, subject: Value, tests: Sequence[Test]) -> None:
        super().__init__(subject)
        self._texts: list[Value] = []
        places = []
        for limit in map(_limit, tests):
            same = (at for at, own in enumerate(self._texts) if batch.holds(own, "=", limit))
            places.append(next(same, len(self._texts)))
            self._texts += [limit] * (places[-1] == len(self._texts))
        self.size = len(self._texts) + 1
        self.classes = {
            own: {n for n in range(self.size) if (n == at) == (own.relation == "=")}
            for own, at in zip(tests, places, strict=True)
        }

    def ways(self, classes: Collection[int]) -> Ways:
        is_inside = len(self._texts) not in classes
        texts = [own for at, own in enumerate(self._texts) if (at in classes) == is_inside]
        return self._among("=" if is_inside else "!=", texts)


class _Cut(NamedTuple):
    """Divides the numbers just before a limit, or just after it."""

    limit: Value
    is_after: bool


class _Number(_Solved):
    """A number. Its classes lie between its cuts."""

    def __init__(self, batch: Batch, subject: Value, tests: Sequence[Test]) -> None:
        super().__init__(subject)
        self._batch, self._cuts = batch, list[_Cut]()
        # For each cut, how many classes lie below it. That of an `=` may be at an end of the range.
        below: dict[_Cut, float] = {}
        for own, is_after in itertools.product(tests, (False, True)):
            if own.relation in "!=":
                truth = truth_of(batch, subject, "<=" if is_after else "<", _limit(own))
                below[_Cut(_limit(own), is_after)] = {None: -1, False: 0, True: float("inf")}[truth]
            elif is_after == (own.relation in ("<=", ">")):
                below[_Cut(_limit(own), is_after)] = -1
        for cut in sorted(
            (own for own in below if below[own] < 0), key=functools.cmp_to_key(self._order)
        ):
            self._cuts += [cut] * (not self._cuts or self._order(self._cuts[-1], cut) != 0)
            below[cut] = len(self._cuts)
        self.size = len(self._cuts) + 1

        def holds(own: Test, number: int) -> bool:
            before, after = (
                number < below.get(_Cut(_limit(own), side), 0) for side in (False, True)
            )
            if own.relation in "!=":
                return (after and not before) == (own.relation == "=")
            return {"<": before, "<=": after, ">": not after, ">=": not before}[own.relation]

        self.classes = {own: {n for n in range(self.size) if holds(own, n)} for own in tests}

    def _order(self, first: _Cut, second: _Cut) -> int:
        left, right, tie = first.limit, second.limit, first.is_after - second.is_after
        if is_whole(self._subject):
            left, tie = added(left, tie), 0
        if self._batch.holds(left, "<", right):
            return -1
        return 1 if self._batch.holds(left, ">", right) else tie

    def ways(self, classes: Collection[int]) -> Ways:
        others = set(range(self.size)).difference(classes)
        if len(others) == 1 and (point := self._point(*others)) is not None:
            return self._among("!=", [point])
        runs = itertools.groupby(range(self.size), classes.__contains__)
        return [self._between(list(run)) for is_inside, run in runs if is_inside]

    def _point(self, number: int) -> Value | None:
        """Returns the one number that a class holds, if it lies between the cuts at that."""
        limits = [cut.limit for cut in self._cuts[max(number - 1, 0) : number + 1]]
        return limits[0] if limits[1:] == limits[:1] else None

    def _between(self, run: Sequence[int]) -> list[Statement]:
        if len(run) == 1 and (point := self._point(run[0])) is not None:
            return self._among("=", [point])[0]
        lows = [(">" if own.is_after else ">=", own) for own in self._cuts[: run[0]][-1:]]
        highs = [("<=" if own.is_after else "<", own) for own in self._cuts[run[-1] :][:1]]
        return [self._compared(sign, cut.limit) for sign, cut in lows + highs]


def _limit(test: Test) -> Value:
    assert test.limit is not None
    return test.limit


def solved_variable(batch: Batch, subject: Value, tests: Sequence[Test]) -> Variable:
    kind = _Listed if listed(subject) else _Text if is_text(subject) else _Number
    return kind(batch, subject, tests)

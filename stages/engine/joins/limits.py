"""Finds where the search for a variable may start and end, from a query's comparisons.

`S < T, T < S+20` then walks a short range of T for each S, where a plain join tries every pair.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ....kernels.joins.join_plan import Operation
from .fragment import ORDERS, Comparison, Computation, Term, variables_in
from .query import Match, Query
from .relation import Ends, Relation, ends_of

# Below the symbols' codes, and so far within 64 bits that the difference of two such fits.
_LARGEST = 2**62
_ONE = ""

Sum = Mapping[str, int]
"""A factor for each variable, and under `_ONE` a constant."""


class Limit(NamedTuple):
    """A term that a variable cannot be below, or above."""

    variable: str
    is_lower: bool
    term: Term
    is_strict: bool = False
    comparison: Comparison | None = None
    """One that says just this. A limit without test is implied, and spares no test."""


def limits_of(query: Query) -> list[Limit]:
    """Those that move with other variables come first, since they narrow a join the most."""
    tests = (test for test in query.conditions if isinstance(test, Comparison))
    orders = [test for test in tests if test.operation in ORDERS]
    if not orders or len(query.matches) < 2:
        return []
    limits = [
        Limit(name, is_lower, other, test.operation == Operation.LESS, test)
        for test in orders
        for name, other, is_lower in ((test.right, test.left, True), (test.left, test.right, False))
        if isinstance(name, str) and isinstance(other, str | int)
    ]
    integers = _Integers(query)
    sums = [total for test in orders for total in integers.at_most_zero(test)]
    for total in [*sums, *_by_gaps(sums, query.matches)]:
        if integers.cannot_overflow(total):
            limits += _solved(total)
    return sorted(limits, key=lambda limit: not variables_in([limit.term]))


class _Integers:
    """Reads terms as sums of the variables that only ever hold integers."""

    def __init__(self, query: Query) -> None:
        self._query = query
        matched = {name for match in query.matches for name in match.variables}
        self._computed = {
            name: term
            for test in query.conditions
            if isinstance(test, Comparison) and test.operation == Operation.EQUAL
            for name, term in (test[1:], test[:0:-1])
            if isinstance(name, str) and name not in matched
        }

    def cannot_overflow(self, total: Sum) -> bool:
        return sum(abs(factor) * self._size(name) for name, factor in total.items()) < _LARGEST

    def _size(self, name: str) -> int:
        """By its widest column, since a limit is computed before every atom has been matched."""
        columns = [(-1, 1)] if name == _ONE else self._query.ends_of_columns(name) or [None]
        return max(max(1, *map(abs, ends)) if ends else _LARGEST for ends in columns)

    def at_most_zero(self, comparison: Comparison) -> Iterator[Sum]:
        """Sums that cannot be positive where it holds."""
        operation, left, right = comparison
        left, signs = self._computed.get(left, left) if isinstance(left, str) else left, [1]
        if isinstance(left, Computation) and left.operation == Operation.ABSOLUTE:
            left, signs = left.operands[0], [1, -1]
        low, high = self._sum(left), self._sum(right)
        if low is not None and high is not None:
            for sign in signs:
                yield _added((sign, low), (-1, high), (operation == Operation.LESS, {_ONE: 1}))

    def _sum(self, term: Term, is_expanded: bool = False) -> Sum | None:
        if isinstance(term, int):
            return {_ONE: term} if abs(term) < _LARGEST else None
        if isinstance(term, str) and term in self._computed:
            return None if is_expanded else self._sum(self._computed[term], is_expanded=True)
        if isinstance(term, str):
            return {term: 1} if self._size(term) < _LARGEST else None
        assert isinstance(term, Computation)
        match term.operation, [self._sum(part, is_expanded) for part in term.operands]:
            case Operation.ADD, [{**left}, {**right}]:
                return _added((1, left), (1, right))
            case Operation.SUBTRACT, [{**left}, {**right}]:
                return _added((1, left), (-1, right))
            case Operation.NEGATE, [{**operand}]:
                return _added((-1, operand))
            case Operation.MULTIPLY, [{**left}, {**right}]:
                for factor, other in ((left, right), (right, left)):
                    if factor.keys() <= {_ONE}:
                        return _added((factor.get(_ONE, 0), other))
        return None


def _added(*parts: tuple[int, Sum]) -> Sum:
    names = dict.fromkeys(name for _, part in parts for name in part)
    factors = {name: sum(times * part.get(name, 0) for times, part in parts) for name in names}
    return {name: factor for name, factor in factors.items() if factor}


def _by_gaps(sums: Sequence[Sum], matches: Sequence[Match]) -> Iterator[Sum]:
    """If every interval is short, one that ends after X cannot have started long before X."""
    capped = {
        name
        for total in sums
        if len(total.keys() - {_ONE}) > 1
        for name in total
        if total[name] > 0
    }
    for total, (relation, arguments, _) in itertools.product(sums, matches):
        inside = [name for name in total if name in arguments]
        if not isinstance(relation, Relation) or len(inside) != 1 or total[end := inside[0]] > 0:
            continue
        for at, start in enumerate(arguments):
            if isinstance(start, str) and start in capped and start != end:
                least, greatest = relation.ends(at)
                shortest, longest = _gaps(relation, at, arguments.index(end))
                if 2 * (longest - shortest) < greatest - least:
                    yield _added((1, total), (total[end], {end: -1, start: 1, _ONE: longest}))


def _gaps(relation: Relation, start: int, end: int) -> Ends:
    return relation.kept(
        ("gaps", start, end), lambda: ends_of(relation.wide(end) - relation.cells[start])
    )


def _solved(total: Sum) -> Iterator[Limit]:
    for variable, own in total.items():
        if variable != _ONE and abs(own) == 1:
            rest = dict(_added((-own, total), (1, {variable: 1})))
            term: Term = rest.pop(_ONE, 0)
            for name, factor in rest.items():
                product = Computation(Operation.MULTIPLY, (factor, name), None)
                term = Computation(Operation.ADD, (term, name if factor == 1 else product), None)
            yield Limit(variable, own < 0, term)

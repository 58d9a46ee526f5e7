"""Works out what an aggregate can come to, when some of its literals or weights are still open."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from ..engine.core.formulas import Blank, Formula
from ..engine.core.numbers import simplest
from ..engine.language.values import GREATEST, LEAST, Value, compare, compute, quantity_of, rank
from .conditions import compared, is_pending
from .errors import CannotExplainError
from .ground import GroundAggregate, GroundElement, GroundLiteral, Tally, Terms, outcome_of
from .linear import span

MOST_VALUES = 100_000
MOST_FORMULAS = 4096
EXTREMES = ("#min", "#max")

Truth = Callable[[GroundLiteral], bool | None]
"""None where a literal is open."""
Twins = Mapping[Terms, Sequence[tuple[Terms, GroundLiteral | None]]]
"""For a tuple: each earlier one that it may equal, and the test of that, unless it always does."""


def conjunction(truths: set[bool | None]) -> bool | None:
    return False if False in truths else None if None in truths else True


def counts(element: GroundElement, truth: Truth) -> bool | None:
    """Says whether an element counts. One of a conditional literal does if it is an exception."""
    truths, last = set(map(truth, element.condition)), element.consequence
    if last is not None:
        holds = last if isinstance(last, bool) else truth(last)
        truths.add(None if holds is None else not holds)
    return conjunction(truths)


class Extent(NamedTuple):
    """The least and the greatest value of an aggregate. `open` has the tuples that may count."""

    function: str
    open: dict[Terms, list[GroundElement]]
    base: Any
    """The value of those that surely count."""
    least: Any
    greatest: Any
    is_pending: bool = False
    """Whether a weight is. Then the two ends are only bounds, with `#inf` or `#sup` for none."""
    sure: Collection[Terms] = ()
    twins: Twins = MappingProxyType({})

    def value(self, counted: Iterable[Terms]) -> Value:
        """Returns what it comes to if just these of the open tuples count."""
        return _combined(self.function, [self.base, *(weight(self.function, t) for t in counted)])

    def values(self) -> Iterable[tuple[Value, frozenset[Terms] | None]]:
        """Returns each value, and where that is pending, all the tuples that count for it."""
        if not self.is_pending:
            return ((value, None) for value in self._firm_values())
        if 2 ** len(self.open) > MOST_FORMULAS:
            raise CannotExplainError(f"a total below it is one of over {MOST_FORMULAS:,} formulas")
        sizes = range(len(self.open) + 1)
        subsets = (some for size in sizes for some in itertools.combinations(self.open, size))
        return ((self.value(some), frozenset([*self.sure, *some])) for some in subsets)

    def _firm_values(self) -> Sequence[Value]:
        weights = [weight(self.function, terms) for terms in self.open]
        if self.function in EXTREMES:
            between = {w for w in weights if rank(self.least) <= rank(w) <= rank(self.greatest)}
            return sorted(between | {self.base}, key=rank)
        if set(weights) <= {0, 1} and isinstance(self.base, int):
            return range(self.least, self.greatest + 1)
        sums = {self.base}
        for added in weights:
            sums |= {total + added for total in sums}
            if len(sums) > MOST_VALUES:
                raise CannotExplainError(f"a sum below it can take over {MOST_VALUES:,} values")
        return sorted(map(simplest, sums))

    def is_plain_against(self, bound: Value) -> bool:
        """Whether clingo's order of values tells how it compares with the bound."""
        if self.is_pending or is_pending(bound):
            return False
        sizes = [v for v in (self.least, self.greatest, bound) if quantity_of(v) is not None]
        return len({isinstance(size, str) for size in sizes}) < 2

    def satisfies(self, relation: str, bound: Value) -> bool | None:
        own, limits = (self.least, self.greatest), (bound, bound)
        if not self.is_plain_against(bound):
            if not self.open:
                return (
                    holds
                    if isinstance(holds := compared(self.base, relation, bound), bool)
                    else None
                )
            own, limits = (ends_of(own[0])[0], ends_of(own[1])[1]), ends_of(bound)
        if relation in ("=", "!=") and (own[0] != own[1] or limits[0] != limits[1]):
            meet = rank(own[0]) <= rank(limits[1]) and rank(limits[0]) <= rank(own[1])
            return None if meet else relation == "!="
        ends = {compare(end, relation, limit) for end in own for limit in limits}
        return ends.pop() if len(ends) == 1 else None


def ends_of(value: Value) -> tuple[Any, Any]:
    """Returns the least and the greatest that a value can be. A date is its days."""
    if (quantity := quantity_of(value)) is None:
        if is_pending(value):
            raise CannotExplainError("a total below it ranks compound terms that hold blanks")
        return value, value
    low, high = span(quantity)[:2]
    return LEAST if low is None else low, GREATEST if high is None else high


def weight(function: str, terms: Terms) -> Any:
    if function in ("#count", ""):
        return 1
    if function in EXTREMES:
        return terms[0] if terms else GREATEST if function == "#min" else LEAST
    first = terms[0] if terms and not isinstance(terms[0], str | tuple) else 0
    if function == "#sum" or compared(first, ">=", 0) is True:
        return first
    return compute("@max", first, 0)


def _combined(function: str, weights: Sequence[Any]) -> Any:
    pending = [w for w in weights if isinstance(w, Blank | Formula)]
    firm = [w for w in weights if not isinstance(w, Blank | Formula)]
    if function not in EXTREMES:
        total = simplest(sum(firm))
        return _paired("+", pending + [total] * bool(total)) if pending else total
    best = (min if function == "#min" else max)(firm, key=rank, default=weight(function, ()))
    if not pending:
        return best
    if quantity_of(best) is not None:
        return _paired(f"@{function[1:]}", [*pending, best])
    beats_numbers = compare(best, "<" if function == "#min" else ">", 0)
    return best if beats_numbers else _paired(f"@{function[1:]}", pending)


def _paired(sign: str, operands: Sequence[Value]) -> Value:
    """Halves the operands, so that a long sum makes no deep formula."""
    if not (half := len(operands) // 2):
        return operands[0]
    return compute(sign, _paired(sign, operands[:half]), _paired(sign, operands[half:]))


def extent(tally: Tally, truth: Truth) -> Extent:
    function = tally.function
    if tally.value is not None:
        return Extent(function, {}, tally.value, tally.value, tally.value)
    sure: dict[Terms, GroundElement] = {}
    maybe: dict[Terms, list[GroundElement]] = {}
    for number, element in enumerate(tally.elements):
        terms = element.terms if function else (number,)
        if counted := counts(element, truth):
            sure[terms] = element
        elif counted is None:
            maybe.setdefault(terms, []).append(element)
    maybe = {terms: elements for terms, elements in maybe.items() if terms not in sure}
    twins = {} if function in EXTREMES else _twins([*sure, *maybe], truth)
    maybe |= {terms: [sure.pop(terms)] for terms in twins if terms in sure}
    sure_weights, open_weights = ([weight(function, t) for t in some] for some in (sure, maybe))
    base = _combined(function, sure_weights)
    has_pending = any(map(is_pending, [base, *open_weights]))
    ends = functools.cache(ends_of) if has_pending else lambda value: (value, value)
    least, greatest = (
        _reach(function, ends(base)[side], [ends(w)[side] for w in open_weights], side)
        for side in (0, 1)
    )
    return Extent(function, maybe, base, least, greatest, has_pending, sure.keys(), twins)


def _reach(function: str, base: Any, weights: Sequence[Any], side: int) -> Any:
    """Returns the least value, or with a `side` of 1 the greatest, that any of them can give."""
    extreme = (min, max)[side]
    if function in EXTREMES:
        return extreme([base, *weights], key=rank) if function == EXTREMES[side] else base
    useful = [base, *(extreme(w, 0, key=rank) for w in weights)]
    return (
        (LEAST, GREATEST)[side]
        if any(isinstance(w, tuple) for w in useful)
        else simplest(sum(useful))
    )


def _twins(tuples: Sequence[Terms], truth: Truth) -> Twins:
    """Equal tuples count once, and those with a blank in them may turn out equal."""
    pending = [terms for terms in tuples if is_pending(terms)]
    if not pending:
        return {}
    loose = {n for terms in pending for n, term in enumerate(terms) if is_pending(term)}
    earlier: dict[Any, list[Terms]] = defaultdict(list)
    twins = {}
    for terms in sorted(tuples, key=is_pending):
        alike = earlier[len(terms), *(term for n, term in enumerate(terms) if n not in loose)]
        if is_pending(terms) and (found := list(_equal_ones(terms, alike, truth))):
            twins[terms] = found
        alike.append(terms)
    return twins


def _equal_ones(
    terms: Terms, others: Iterable[Terms], truth: Truth
) -> Iterator[tuple[Terms, GroundLiteral | None]]:
    for other in others:
        if (test := compared(("", *terms), "=", ("", *other))) is True:
            yield other, None
        elif test and truth(outcome_of(test)) is not False:
            yield other, outcome_of(test)


def verdict(aggregate: GroundAggregate, found: Extent) -> bool | None:
    if aggregate.counted is not None:
        is_reached = set(found.sure) <= aggregate.counted <= {*found.sure, *found.open}
        if found.open or not is_reached:
            return None if is_reached else False
    guards = aggregate.guards if found.function else [("=", 0)]
    holds = conjunction({found.satisfies(*guard) for guard in guards})
    return None if holds is None else holds != (aggregate.nots == 1)

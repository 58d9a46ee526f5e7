"""Works out what an aggregate can come to, when some of its literals are still open."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..engine.language.values import GREATEST, LEAST, Value, compare, rank
from .errors import CannotExplainError
from .ground import GroundAggregate, GroundElement, GroundLiteral, Tally

MOST_VALUES = 100_000

Truth = Callable[[GroundLiteral], bool | None]
"""None where a literal is open."""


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
    open: dict[tuple[Value, ...], list[GroundElement]]
    base: Any
    """The value of those that surely count."""
    least: Any
    greatest: Any

    def values(self) -> Sequence[Value]:
        weights = [weight(self.function, terms) for terms in self.open]
        if self.function in ("#min", "#max"):
            between = {w for w in weights if rank(self.least) <= rank(w) <= rank(self.greatest)}
            return sorted(between | {self.base}, key=rank)
        if set(weights) <= {0, 1}:
            return range(self.least, self.greatest + 1)
        sums = {self.base}
        for added in weights:
            sums |= {total + added for total in sums}
            if len(sums) > MOST_VALUES:
                raise CannotExplainError(f"a sum below it can take over {MOST_VALUES:,} values")
        return sorted(sums)

    def satisfies(self, relation: str, bound: Value) -> bool | None:
        if relation in ("=", "!=") and self.least != self.greatest:
            inside = rank(self.least) <= rank(bound) <= rank(self.greatest)
            return None if inside else relation == "!="
        ends = {compare(end, relation, bound) for end in (self.least, self.greatest)}
        return ends.pop() if len(ends) == 1 else None


def weight(function: str, terms: tuple[Value, ...]) -> Any:
    if function in ("#count", ""):
        return 1
    if function in ("#min", "#max"):
        return terms[0] if terms else GREATEST if function == "#min" else LEAST
    first = terms[0] if terms and isinstance(terms[0], int) else 0
    return max(first, 0) if function == "#sum+" else first


def extent(tally: Tally, truth: Truth) -> Extent:
    function, sure, maybe = tally.function, set(), {}
    if tally.value is not None:
        return Extent(function, maybe, tally.value, tally.value, tally.value)
    for number, element in enumerate(tally.elements):
        terms = element.terms if function else (number,)
        if counted := counts(element, truth):
            sure.add(terms)
        elif counted is None:
            maybe.setdefault(terms, []).append(element)
    maybe = {terms: elements for terms, elements in maybe.items() if terms not in sure}
    sure_weights, open_weights = ([weight(function, t) for t in some] for some in (sure, maybe))
    if function in ("#min", "#max"):
        extreme = min if function == "#min" else max
        base = extreme(sure_weights, key=rank, default=weight(function, ()))
        ends = sorted([base, extreme([base, *open_weights], key=rank)], key=rank)
        return Extent(function, maybe, base, *ends)
    total = sum(sure_weights)
    least, greatest = (total + sum(side(w, 0) for w in open_weights) for side in (min, max))
    return Extent(function, maybe, total, least, greatest)


def verdict(aggregate: GroundAggregate, found: Extent) -> bool | None:
    guards = aggregate.guards if found.function else [("=", 0)]
    holds = conjunction({found.satisfies(*guard) for guard in guards})
    return None if holds is None else holds != (aggregate.nots == 1)

"""Follows how the parts of a body bind its variables, and finds the span of each."""

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TypeGuard

from ...core.names import Signature
from ...language.tree import (
    OPPOSITES,
    Aggregate,
    Comparison,
    Element,
    Function,
    Literal,
    Operation,
    Part,
    Term,
    Variable,
    subterms,
    variables_in,
    variables_of,
)
from .spans import (
    EMPTY,
    ENDLESS,
    EXACT,
    NARROW,
    TEXT,
    WIDE,
    Span,
    Spans,
    between,
    linear,
    solvable,
    span_of,
)

Positions = Callable[[Signature], Sequence[Span]]
"""Gives the span of each argument of a predicate."""

# One aggregate with more tuples would take clingo over 100 GB.
_MOST_TUPLES = NARROW // 2


def is_interval(term: Term) -> TypeGuard[Operation]:
    return isinstance(term, Operation) and term.sign == ".."


def links(comparison: Comparison) -> Iterator[tuple[Term, str, Term]]:
    """Yields the relations between two terms that must all hold for a comparison to."""
    if not (comparison.negated and comparison.relations[1:]):
        pairs = itertools.pairwise(comparison.terms)
        for (left, right), relation in zip(pairs, comparison.relations, strict=True):
            yield left, OPPOSITES[relation] if comparison.negated else relation, right


def binders_of(element: Element, aggregate: Aggregate | None) -> list[Part]:
    """The atom that a body's `{ p(X) : q }` counts binds variables as its condition does."""
    is_counted = aggregate and aggregate.of_atoms and element.consequence
    return [*element.condition, *([element.consequence] if is_counted else [])]  # pyright: ignore


def _patterns(part: Part) -> Iterator[tuple[Term, set[str]]]:
    """Yields each term that the part can match with a value, and the variables that that takes."""
    if isinstance(part, Literal):
        yield from [] if part.nots else [(part.atom, set())]
    elif isinstance(part, Comparison):
        for left, relation, right in links(part):
            if relation == "=":
                yield from ((left, variables_in(right)), (right, variables_in(left)))
    elif not part.nots:
        yield from ((term, set(part.shared)) for sign, term in part.guards if sign == "=")


def _matched(term: Term, solves: bool) -> set[str]:
    if isinstance(term, Function):
        return set().union(*(_matched(argument, solves) for argument in term.arguments))
    if isinstance(term, Operation):
        return {found[0].name} if solves and (found := solvable(term)) else set()
    return {term.name} if isinstance(term, Variable) else set()


def first_bound(parts: Sequence[Part], outside: Collection[str]) -> list[set[str]]:
    """Returns the variables that each part binds. Atoms come first, and solving for one last."""
    found, bound = [set[str]() for _ in parts], set(outside)
    ways = [
        ((solves, not isinstance(part, Literal)), at, names, needed)
        for at, part in enumerate(parts)
        for term, needed in _patterns(part)
        for solves in (False, True)
        if (names := _matched(term, solves))
    ]
    ways.sort(key=lambda way: way[0])
    while way := next((way for way in ways if way[3] <= bound and way[2] - bound), None):
        found[way[1]] |= way[2] - bound
        bound |= way[2]
    return found


class Scope:
    """The spans of the variables of a body, or of a condition inside one.

    If `is_tight`, they cover the instances that hold. If not, they cover all that clingo may try
    on the way: it can bind a variable by any part, and compute with it before it checks the others.
    """

    def __init__(
        self, parts: Sequence[Part], positions: Positions, outside: Spans, is_tight: bool
    ) -> None:
        self._positions, self._is_tight = positions, is_tight
        self.spans = dict(outside)
        self.ranged: dict[str, Span] = {}
        """The variables that only inequalities bind, as in `0 < X < 5`."""
        for part in parts:
            if isinstance(part, Literal) and not part.nots:
                self.match_atom(part.atom)
        others = [part for part in parts if not isinstance(part, Literal)]
        names = set().union(*map(variables_of, others))
        self._follow(others, len(names))
        if free := names - self.spans.keys():
            tight = self if is_tight else Scope(parts, positions, outside, is_tight=True)
            ordered = set().union(*(variables_of(part) for part in others if _orders(part)))
            for name in sorted(free, key=lambda name: (name not in ordered, name)):
                # One that an equation binds from the others needs no range of its own.
                if name not in self.spans:
                    self.ranged[name] = self.spans[name] = tight.spans.get(name, WIDE)
                    self._follow(others, len(names))
            for _ in names if is_tight else ():
                self._follow(others, 1)

    def inside(self, element: Element, aggregate: Aggregate | None) -> "Scope":
        """Returns the scope of an element. `aggregate` is None in a head."""
        parts = binders_of(element, aggregate)
        return Scope(parts, self._positions, self.spans, self._is_tight)

    def match_atom(self, atom: Function) -> None:
        for term, span in zip(atom.arguments, self._positions(atom.signature), strict=True):
            self._match(term, span)

    def _tuple_count(self, aggregate: Aggregate, element: Element, inner: Spans) -> int:
        """Returns at most how many tuples an element gives one instance of its aggregate."""
        terms = [*element.terms]
        if aggregate.of_atoms and isinstance(element.consequence, Literal):
            terms.append(element.consequence.atom)
        elif aggregate.of_atoms:
            return _MOST_TUPLES
        # Tuples differ by their local variables, and by the members of their intervals.
        count, varying = 1, [*map(Variable, variables_in(*terms).difference(aggregate.shared))]
        for part in [*varying, *filter(is_interval, subterms(terms))]:
            span = span_of(part, inner)
            count *= _MOST_TUPLES if span.has_text else max(span.high - span.low + 1, 0)
        return min(count, _MOST_TUPLES)

    def total(self, aggregate: Aggregate, in_head: bool = False) -> tuple[Span, Span]:
        """Returns the span of an aggregate's value and partial sums, and that of its weights."""
        low, high, weights = 0, 0, EMPTY
        for element in aggregate.elements:
            inner = self.inside(element, None if in_head else aggregate).spans
            is_counted = aggregate.function == "#count" or not element.terms
            weight = Span(1, 1) if is_counted else span_of(element.terms[0], inner)
            count, weights = self._tuple_count(aggregate, element, inner), weights.joined(weight)
            low, high = low + count * min(weight.low, 0), high + count * max(weight.high, 0)
        if aggregate.function in ("#min", "#max"):
            return weights.joined(TEXT), weights
        if weights.size <= 1:
            low, high = max(low, -_MOST_TUPLES), min(high, _MOST_TUPLES)
        return between(low, high), weights

    def _follow(self, parts: Sequence[Comparison | Aggregate], rounds: int) -> None:
        """Each round takes values one step further, and no variable is bound twice."""
        for _ in range(rounds):
            before = dict(self.spans)
            for part in parts:
                if isinstance(part, Comparison):
                    self._compare(part)
                elif terms := [term for term, needs in _patterns(part) if needs <= before.keys()]:
                    # A total that does not fit is refused, and so never matters.
                    total, _ = self.total(part)
                    total = total if total.has_text else total.met(Span(-NARROW, NARROW))
                    for term in terms:
                        self._match(term, total, is_exact=part.is_exact)
            if self.spans == before:
                return

    def _compare(self, comparison: Comparison) -> None:
        for left, relation, right in links(comparison):
            for target, source in ((left, right), (right, left)) if relation == "=" else ():
                if variables_in(source) <= self.spans.keys():
                    span = span_of(source, self.spans)
                    span = span.joined(EXACT) if comparison.is_exact else span
                    self._match(target, span, comparison.is_exact)
            if self._is_tight and not comparison.is_exact:
                if relation in ("<", "<=", "="):
                    self._narrow(left, right, relation == "<")
                if relation in (">", ">=", "="):
                    self._narrow(right, left, relation == ">")

    def _narrow(self, less: Term, greater: Term, is_strict: bool) -> None:
        """Bounds each variable of a linear inequality by the bounds of the others."""
        if not (left := linear(less)) or not (right := linear(greater)):
            return
        factors, constant = left.plus(right, -1)
        if not factors.keys() <= self.spans.keys():
            return
        for name, factor in factors.items():
            own, rest = self.spans[name], constant + is_strict
            for other, weight in factors.items():
                span = self.spans[other]
                end = span.low if weight > 0 else span.high
                if other != name and (span.has_text or abs(end) >= ENDLESS):
                    break
                rest += weight * end * (other != name)
            else:
                if factor and not (own.depth or own.is_exact):
                    limit = -rest // abs(factor)
                    ends = (-ENDLESS, limit) if factor > 0 else (-limit, ENDLESS)
                    self.spans[name] = own.met(between(*ends)._replace(has_text=True))

    def _match(self, term: Term, span: Span, is_exact: bool = False) -> None:
        """An exact equation may hold of values that differ, so it says nothing of a bound one."""
        if isinstance(term, Function):
            inner = span._replace(depth=span.depth - 1) if span.depth else EMPTY
            for argument in term.arguments:
                self._match(argument, inner, is_exact)
        elif isinstance(term, Operation) and (found := solvable(term)):
            self._match(found[0], _solutions(span, *found[1:]), is_exact)
        elif isinstance(term, Variable):
            if (old := self.spans.get(term.name)) is None:
                self.spans[term.name] = span
            elif not is_exact:
                self.spans[term.name] = old.met(span) if self._is_tight else old.joined(span)


def _orders(part: Part) -> bool:
    return isinstance(part, Comparison) and any(sign not in "!=" for _, sign, _ in links(part))


def _solutions(span: Span, factor: int, constant: int) -> Span:
    """Covers each X for which `factor * X + constant` is in the span."""
    if span.depth or span.is_exact:  # `-X` also matches a compound term
        most = min(span.size + abs(constant), ENDLESS)
        return span._replace(low=-most, high=most)
    if span.size >= ENDLESS:
        return span.joined(WIDE)
    if span.low > span.high:
        return span
    ends = [(end - constant) // factor for end in span[:2]]
    return between(min(ends), max(ends) + (abs(factor) > 1))._replace(has_text=span.has_text)

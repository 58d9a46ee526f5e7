"""Rewrites a rule so that each computation that clingo could get wrong is a call to `Callbacks`.

`p(X*Y) :- q(X,Y).` stays as it is if the product surely fits in 32 bits. If not, it becomes
`p(@compute(0,X,Y)) :- q(X,Y).`, where task 0 is that product.
"""

import dataclasses
import itertools
from collections.abc import Collection, Iterator, Sequence
from fractions import Fraction
from typing import Any

from ...core.names import Constant
from ...language.tree import (
    Aggregate,
    Comparison,
    Element,
    Function,
    Literal,
    Operation,
    Part,
    Rule,
    Term,
    Variable,
    subterms,
    variables_in,
)
from .bindings import Positions, Scope, first_bound, is_interval, links
from .callbacks import TRUE, Callbacks, Task
from .positions import STORABLE
from .spans import ENDLESS, Spans, is_safe, solvable, span_of
from .watches import Watches, equation

_TRUE = Constant(TRUE)


class GuardedRule:
    """Rewrites one expanded rule. `rules` has the result, and then the rules that serve it."""

    def __init__(self, rule: Rule, positions: Positions, callbacks: Callbacks) -> None:
        self._rule, self._callbacks, self._numbers = rule, callbacks, itertools.count()
        self._watches = Watches(rule.place, callbacks)
        scope = Scope(rule.body, positions, {}, is_tight=False)
        body = self._conjunction(rule.body, scope, ())
        if isinstance(rule.head, Aggregate):
            head: Any = self._aggregate(rule.head, scope, (), None)
        else:
            head = tuple(self._element(member, scope, None, None) for member in rule.head)
        value = rule.value and self._term(rule.value, scope.spans)
        self.rules = [Rule(head, body, rule.place, rule.directive, value)]
        self.rules += self._watches.rules(body)

    def _conjunction(
        self, parts: Sequence[Part], scope: Scope, bound: Collection[str]
    ) -> list[Any]:
        """Rewrites a body or a condition. The variables in `bound` get their values outside it."""
        spans, plain = scope.spans, list[Part]()
        for name, span in scope.ranged.items():
            # The inequalities that bind it may become calls, which bind nothing.
            if span.size < ENDLESS:
                ends = Operation("..", (Constant(span.low), Constant(span.high)))
                plain.append(equation(Variable(name), ends))
        for part in parts:
            plain += self._separated(part, spans)
        new: list[Part] = []
        for part, binds in zip(plain, first_bound(plain, bound), strict=True):
            if isinstance(part, Literal):
                new.append(self._literal(part, spans))
            elif isinstance(part, Aggregate):
                new.append(self._aggregate(part, scope, binds, len(new)))
            elif binds:
                new += self._assignment(part, binds, spans)
            else:
                new.append(self._comparison(part, spans, may_be_open=True))
        return new

    def _separated(self, part: Part, spans: dict[str, Any]) -> list[Part]:
        """Splits a chain, and gives unsafe arithmetic in a pattern an equation of its own."""
        equations: list[Part] = []

        def named(term: Term) -> Term:
            spans[name := f"__Guarded{next(self._numbers)}"] = span_of(term, spans)
            equations.append(equation(Variable(name), term))
            return Variable(name)

        def pattern(term: Term) -> Term:
            if isinstance(term, Function):
                return dataclasses.replace(term, arguments=tuple(map(pattern, term.arguments)))
            return named(term) if isinstance(term, Operation) and not is_safe(term, spans) else term

        def side(term: Term) -> Term:
            return pattern(term) if isinstance(term, Function) else term

        if isinstance(part, Literal):
            new: list[Part] = [part if part.nots else part._replace(atom=pattern(part.atom))]
        elif isinstance(part, Aggregate):
            guards = ((sign, pattern(t) if sign == "=" else t) for sign, t in part.guards)
            new = [part._replace(guards=tuple(guards))]
        elif not any(links(part)):
            new = [part]
        else:
            first, *middle, last = part.terms
            middle = [named(t) if any(map(is_interval, subterms([t]))) else t for t in middle]
            new = []
            for left, sign, right in links(part._replace(terms=(first, *middle, last))):
                sides = (side(left), side(right)) if sign == "=" else (left, right)
                new.append(Comparison(sides, (sign,), is_exact=part.is_exact))
        return [*new, *equations]

    def _assignment(self, part: Comparison, binds: set[str], spans: Spans) -> Iterator[Part]:
        target, source = part.terms if variables_in(part.terms[0]) & binds else part.terms[::-1]
        if isinstance(target, Operation) and (part.is_exact or not is_safe(target, spans)):
            if any(map(is_interval, subterms([source]))):
                member = Variable(f"__Guarded{next(self._numbers)}")
                yield equation(member, self._term(source, spans))
                source = member
            yield from self._solved(target, source, spans, part.is_exact)
            return
        computes = part.is_exact and isinstance(source, Operation) and not is_interval(source)
        value = self._call("@compute", [source], spans) if computes else self._term(source, spans)
        yield equation(self._term(target, spans), value)
        if computes and self._callbacks.has_blanks:
            yield self._watches.test(self._callbacks.call("@is_defined", self._task(), target))

    def _solved(self, term: Operation, value: Term, spans: Spans, is_exact: bool) -> Iterator[Part]:
        """Binds the variable of a linear term, such as `2*X+1`, from the term's value."""
        found = solvable(term)
        assert found
        variable, factor, constant = found
        if term == Operation("-", (variable,)):
            yield equation(variable, self._call("@compute", [Operation("-", (value,))], spans))
            return
        operands = Operation("-", (value, Constant(constant))), Constant(factor)
        if abs(factor) == 1:  # the value may be a decimal; with another factor X is whole
            yield equation(variable, self._call("@compute", [Operation("*", operands)], spans))
            return
        yield equation(variable, self._call("@compute", [Operation("/", operands)], spans))
        divides = Comparison((Operation("\\", operands), Constant(0)), ("=",), is_exact=is_exact)
        yield self._tested(divides, spans, may_be_open=True)

    def _comparison(self, part: Comparison, spans: Spans, may_be_open: bool) -> Part:
        """Rewrites one that binds nothing."""
        if part.relations == ("=",) and not part.negated:
            for member, ends in (part.terms, part.terms[::-1]):
                if is_interval(ends) and not is_safe(ends, spans):
                    return equation(self._call("@within", [member, *ends.arguments], spans), _TRUE)
        orders = not {"=", "!="}.issuperset(part.relations)
        if part.is_exact or (orders and not all(span_of(t, spans).fits for t in part.terms)):
            return self._tested(part, spans, may_be_open)
        return part._replace(terms=tuple(self._term(term, spans) for term in part.terms))

    def _tested(self, part: Comparison, spans: Spans, may_be_open: bool) -> Part:
        is_open = may_be_open and part.is_exact and self._callbacks.has_blanks
        how = {"relations": part.relations, "negated": part.negated}
        call = self._call("@ask" if is_open else "@test", part.terms, spans, **how)
        return self._watches.test(call) if is_open else equation(call, _TRUE)

    def _aggregate(
        self, part: Aggregate, scope: Scope, binds: Collection[str], at: int | None
    ) -> Aggregate:
        """`at` is its place in the new body, or None for a head."""
        guards = []
        for relation, old in part.guards:
            term = self._term(old, scope.spans)
            is_plain = span_of(old, scope.spans).fits and not part.is_exact
            if is_plain or not variables_in(old).isdisjoint(binds):
                pass
            elif part.function in ("#min", "#max"):
                self._watches.require_plain(term, part, (), at)
            else:
                term = self._callbacks.call("@guard", self._task(relations=(relation,)), term)
            guards.append((relation, term))
        within = None if at is None else part
        elements = tuple(self._element(element, scope, within, at) for element in part.elements)
        new = part._replace(guards=tuple(guards), elements=elements)
        if part.function and (part.is_exact or part.function != "#count"):
            self._watches.aggregate(new, at, *scope.total(part, in_head=at is None))
        return new

    def _element(
        self, element: Element, outer: Scope, aggregate: Aggregate | None, at: int | None
    ) -> Element:
        """`aggregate` is None in a head."""
        scope = outer.inside(element, aggregate)
        last: Any = element.consequence
        is_read = aggregate and isinstance(last, Literal) and not last.nots
        is_counted = aggregate and is_read and aggregate.of_atoms
        parts: list[Any] = [*element.condition, *[last] * bool(is_counted)]
        condition = self._conjunction(parts, scope, outer.spans.keys())
        self._watches.inside([*condition], at)
        if is_counted:
            atoms = [number for number, part in enumerate(condition) if isinstance(part, Literal)]
            last = condition.pop(atoms[-1])
        elif isinstance(last, Comparison):
            last = self._comparison(last, scope.spans, may_be_open=False)
        elif isinstance(last, Literal):
            if is_read:  # the atom of a conditional literal can bind what its condition does not
                scope.match_atom(last.atom)
            is_derived = not aggregate and not last.nots and self._rule.directive != "#project"
            last = (self._derived if is_derived else self._literal)(last, scope.spans)
        terms = tuple(self._term(term, scope.spans) for term in element.terms)
        return Element(terms, tuple(condition), last)

    def _derived(self, literal: Literal, spans: Spans) -> Literal:
        """Has each argument checked that may be too large or too deep for an atom."""
        is_shown = self._rule.directive in ("#show", "#edge")

        def checked(term: Term) -> Term:
            span = span_of(term, spans)
            if span.joined(STORABLE) == STORABLE or isinstance(term, Constant):
                return self._term(term, spans)
            if not is_shown and span.depth <= STORABLE.depth:  # one call can do both
                if isinstance(term, Function):
                    return dataclasses.replace(term, arguments=tuple(map(checked, term.arguments)))
                if not is_interval(term) and not span.depth:
                    return self._call("@result", [term], spans)
            kind = "@shown" if is_shown else "@stored"
            return self._callbacks.call(kind, self._task(), self._term(term, spans))

        arguments = tuple(map(checked, literal.atom.arguments))
        return Literal(dataclasses.replace(literal.atom, arguments=arguments))

    def _literal(self, literal: Literal, spans: Spans) -> Literal:
        return literal._replace(atom=self._term(literal.atom, spans))

    def _term(self, term: Term, spans: Spans) -> Term:
        if isinstance(term, Function):
            arguments = tuple(self._term(argument, spans) for argument in term.arguments)
            return dataclasses.replace(term, arguments=arguments)
        if isinstance(term, Operation) and not is_safe(term, spans):
            if is_interval(term):
                return self._call("@interval", term.arguments, spans)
            return self._call("@compute", [term], spans)
        is_decimal = isinstance(term, Constant) and isinstance(term.value, Fraction)
        return self._call("@compute", [term], spans) if is_decimal else term

    def _call(self, kind: str, terms: Sequence[Term], spans: Spans, **more: Any) -> Operation:
        """Returns a call that works out these terms. clingo supplies variables and intervals."""
        holes: dict[str, Term] = {}

        def with_holes(term: Term) -> Term:
            if isinstance(term, Variable):
                holes[term.name] = term
            elif is_interval(term):
                holes[name := f"..#{len(holes)}"] = self._term(term, spans)
                return Variable(name)
            elif isinstance(term, Function | Operation):
                return dataclasses.replace(term, arguments=tuple(map(with_holes, term.arguments)))
            return term

        task = self._task(terms=tuple(map(with_holes, terms)), holes=tuple(holes), **more)
        return self._callbacks.call(kind, task, *holes.values())

    def _task(self, **fields: Any) -> Task:
        return Task(self._rule.place, **fields)

"""Rewrites the terms and comparisons of one rule as calls of `callbacks.py`, where they need it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..engine.core.names import Constant
from ..engine.language.tree import (
    Comparison,
    Function,
    Literal,
    Operation,
    Part,
    Term,
    Variable,
    subterms,
    variables_in,
)
from .callbacks import FAILS, Calculation, Expression, Site, Slot, Step
from .kinds import NATIVE, PENDING, Kinds, Path, are_matched_alike, kinds_of

_ALWAYS_DEFINED = ("+", "-", "*", "|", "@min", "@max", "@exp")


class TermRewriter:
    """Knows the kinds of a rule's variables, as far as they are bound.

    A method that takes `body` adds to it whatever else must hold.
    """

    def __init__(self, number: int, is_wide: bool, sites: list[Site]) -> None:
        self.number, self.is_wide, self._sites = number, is_wide, sites
        self.bound: dict[str, Kinds] = {}
        self.is_changed = False
        self._fresh = 0

    def kinds(self, *terms: Term) -> Kinds:
        return kinds_of(Function("", terms), self.bound, self.is_wide)

    def is_bound(self, *terms: Term) -> bool:
        return variables_in(*terms) <= self.bound.keys()

    def fresh(self, kinds: Kinds = 0) -> Variable:
        self._fresh += 1
        self.bound[name := f"Fresh#{self._fresh}#"] = kinds
        return Variable(name)

    def call(self, name: str, site: Site | None, *arguments: Term) -> Function:
        self.is_changed = True
        if site is None:
            return Function(f"@{name}", arguments)
        self._sites.append(site)
        return Function(f"@{name}", (Constant(len(self._sites) - 1), *arguments))

    def stored(self, term: Term, body: list[Any]) -> Term:
        """Returns a term that clingo evaluates to the same value."""
        if not isinstance(term, Function | Operation):
            return term
        if isinstance(term, Function):
            return Function(term.name, self.all_stored(term.arguments, body))
        if term.sign == "..":
            ends = self.all_stored(term.arguments, body)
            return self.call("between", None, *ends) if self.kinds(term) else Operation("..", ends)
        kinds, operations = self.kinds(term), _operations(term)
        if not kinds and all((step.sign, len(step.arguments)) in NATIVE for step in operations):
            return term
        given: list[Term] = []
        site = Calculation((self._expression(term, given, body),), narrow_rule=self._narrow(kinds))
        value = self.call("value", site, *given)
        if not kinds & PENDING or all(step.sign in _ALWAYS_DEFINED for step in operations):
            return value
        result = self.fresh(kinds)
        body += [equation(result, value), self.test(equation(result, result), body)]
        return result

    def all_stored(self, terms: Iterable[Term], body: list[Any]) -> tuple[Term, ...]:
        return tuple(self.stored(term, body) for term in terms)

    def without_operations(self, term: Term, equations: list[Comparison]) -> Term:
        """Returns a term with a new variable for each operation, which an equation defines."""
        if isinstance(term, Function):
            inner = (self.without_operations(part, equations) for part in term.arguments)
            return Function(term.name, tuple(inner))
        if not isinstance(term, Operation):
            return term
        del self.bound[(result := self.fresh()).name]
        equations.append(equation(result, term))
        return result

    def named(self, term: Term, body: list[Any]) -> Term:
        """Likewise for a term whose variables are bound, with the equations rewritten."""
        named = self.without_operations(term, equations := [])
        for definition in equations:
            self.assigned(definition, body, [])
        return named

    def _narrow(self, kinds: Kinds) -> int | None:
        return None if kinds else self.number

    def _expression(self, term: Term, given: list[Term], body: list[Any]) -> Expression:
        if isinstance(term, Constant) and not term.bare:
            return term.value
        if isinstance(term, Operation) and term.sign != "..":
            return Step(term.sign, tuple(self._expression(x, given, body) for x in term.arguments))
        if not isinstance(term, Variable) or term not in given:
            given.append(self.stored(term, body))
            return Slot(len(given) - 1)
        return Slot(given.index(term))

    def is_native(self, comparison: Comparison) -> bool:
        if comparison.relations not in (("=",), ("!=",)):
            return not self.kinds(*comparison.terms)
        return are_matched_alike(*map(self.kinds, comparison.terms))

    def compared(self, comparison: Comparison, body: list[Any]) -> Part:
        """Takes a comparison whose variables are all bound."""
        if (found := comparison.range) and self.kinds(*found):
            member, low, high = self.named(found[0], body), *found[1:]
            whole = Operation("@round", (member, Constant(0)))
            return self.test(Comparison((low, member, whole, high), ("<=", "=", "<=")), body)
        if self.is_native(comparison):
            return comparison._replace(terms=self.all_stored(comparison.terms, body))
        return self.test(comparison, body)

    def test(self, comparison: Comparison, body: list[Any]) -> Literal:
        given: list[Term] = []
        sides = tuple(self._expression(term, given, body) for term in comparison.terms)
        site = Calculation(sides, comparison.relations, comparison.negated)
        return holding(self.call("test", site, *given))

    def matched(
        self, pattern: Term, held: Callable[[Path], Kinds], left: list[Any], path: Path = ()
    ) -> Term:
        """Binds a pattern's new variables. `left` gets an equation for what clingo cannot match."""
        if isinstance(pattern, Function):
            inner = enumerate(pattern.arguments)
            arguments = tuple(self.matched(term, held, left, (*path, at)) for at, term in inner)
            return Function(pattern.name, arguments)
        kinds = held(path)
        if isinstance(pattern, Variable) and pattern.name not in self.bound:
            self.bound[pattern.name] = kinds
            return pattern
        if not isinstance(pattern, Operation) and are_matched_alike(kinds, self.kinds(pattern)):
            return pattern
        left.append(equation(other := self.fresh(kinds), pattern))
        return other

    def assigned(self, comparison: Comparison, body: list[Any], left: list[Any]) -> bool:
        """Binds variables by an equation, and says whether it could."""
        if comparison.relations != (("!=",) if comparison.negated else ("=",)):
            return False
        for pattern, source in (comparison.terms, comparison.terms[::-1]):
            if not self.is_bound(source):
                continue
            kinds = self.kinds(source)
            if not isinstance(pattern, Operation):
                value = self.stored(source, body)
                body.append(equation(self.matched(pattern, lambda _, k=kinds: k, left), value))
                return True
            if unknown := _linear_variable(pattern, self.bound):
                kinds |= self.kinds(pattern)
                given: list[Term] = [unknown]
                term = self._expression(pattern, given, body)
                site = Calculation((term,), narrow_rule=self._narrow(kinds))
                value = self.call("solved", site, self.stored(source, body), *given[1:])
                body.append(equation(unknown, value))
                self.bound[unknown.name] = kinds
                return True
        return False


def equation(left: Term, right: Term) -> Comparison:
    return Comparison((left, right), ("=",))


def holding(number: Term) -> Literal:
    """The literal for a numbered truth. Under `not`, it cannot make clingo try every number."""
    return Literal(Function(FAILS, (number,)), nots=1)


def _operations(term: Term) -> Sequence[Operation]:
    return [inner for inner in subterms([term]) if isinstance(inner, Operation)]


def _linear_variable(term: Operation, bound: Iterable[str]) -> Variable | None:
    """Returns the term's only variable, if the term can be solved for it."""
    found = [inner for inner in subterms([term]) if isinstance(inner, Variable)]
    if len(found) != 1 or found[0].name in bound:
        return None
    around = (step for step in _operations(term) if variables_in(step))
    return found[0] if all(step.sign in ("+", "-", "*") for step in around) else None

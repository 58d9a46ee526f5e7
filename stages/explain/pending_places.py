"""Finds where atoms can hold a pending value, and rewrites the rules so that none is joined on.

A blank may equal any value, so looking one up would miss matches. In `income(P,X), band(X)` the
first atom therefore gets a variable of its own, and an equation that is only ever tested. Each
variable that can be pending is left with one literal or equation that binds it.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..engine.core.names import HIDDEN, Signature
from ..engine.language.arithmetic import IRRATIONAL
from ..engine.language.tree import (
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
    is_plain_fact,
    subterms,
    terms_in,
    variables_in,
)
from ..engine.language.values import Atom, signature_of
from .lowering import Projection
from .matching import bindable

Path = tuple[tuple[Signature, int], ...]
"""The way from an atom down to a term in it: each function, and the position of its argument."""

_ALWAYS_DEFINED = ("+", "-", "*", "|", "@min", "@max", "@exp", "..")


class PendingPlaces:
    """The places that can be pending. `ranged` has the predicates whose last argument can."""

    def __init__(self, rules: Sequence[Rule], ranged: Iterable[Signature]) -> None:
        self._paths: set[Path] = set()
        self._above: set[Path] = set()
        self.signatures: set[Signature] = set()
        self.numbers = itertools.count()
        for signature in ranged:
            self._add(((signature, signature.arity - 1),))
        proper = [rule for rule in rules if not is_plain_fact(rule)]
        users = defaultdict(list)
        for rule in proper:
            for literal in rule.literals():
                users[literal.atom.signature].append(rule)
        left = dict.fromkeys(rule for rule in proper if _has_sign(rule.terms(), IRRATIONAL))
        left |= dict.fromkeys(rule for signature in self.signatures for rule in users[signature])
        rewritten: dict[Rule, list[Rule]] = {}
        while left:
            scope = _Scope(self, rule := left.popitem()[0])
            rewritten[rule] = scope.rules()
            for path in set(scope.gives) - self._paths:
                self._add(path)
                left |= dict.fromkeys(users[path[0][0]])
        self.rules = [new for rule in rules for new in rewritten.get(rule, (rule,))]

    def _add(self, path: Path) -> None:
        self._paths.add(path)
        self._above.update(path[:length] for length in range(1, len(path)))
        self.signatures.add(path[0][0])

    def may_hold(self, path: Path) -> bool:
        return path in self._above or any(path[: n + 1] in self._paths for n in range(len(path)))

    def opened(self, call: Atom, path: Path = ()) -> Atom:
        """Returns the call with None wherever a pending value can stand."""
        signature = signature_of(call)
        if not path and signature not in self.signatures:
            return call
        places = (((*path, (signature, n)), value) for n, value in enumerate(call[1:]))
        return (call[0], *(None if self.may_hold(at) else value for at, value in places))


def _has_sign(terms: Iterable[Term], signs: Sequence[str]) -> bool:
    return any(isinstance(term, Operation) and term.sign in signs for term in terms)


def _with_leaves(atom: Function, change: Callable[[Path, Term], Term], path: Path = ()) -> Function:
    """Returns the atom with `change` applied to each term in it that is not compound."""
    arguments = []
    for position, term in enumerate(atom.arguments):
        at = (*path, (atom.signature, position))
        is_compound = isinstance(term, Function)
        arguments.append(_with_leaves(term, change, at) if is_compound else change(at, term))
    return Function(atom.name, tuple(arguments))


def _leaves(atom: Function) -> list[tuple[Path, Term]]:
    found: list[tuple[Path, Term]] = []
    _with_leaves(atom, lambda path, term: found.append((path, term)) or term)
    return found


class _Scope:
    """Rewrites a rule's body, or the condition of one element, given the variables around it."""

    def __init__(self, places: PendingPlaces, rule: Rule, outer: "_Scope | None" = None) -> None:
        self._places, self._rule = places, rule
        self._bound: set[str] = set(outer._bound) if outer else set()
        self._pending: set[str] = set(outer._pending) if outer else set()
        self._added: list[Rule] = outer._added if outer else []
        self.gives: list[Path] = outer.gives if outer else []
        """Where the rule's heads can be pending."""

    def rules(self) -> list[Rule]:
        rule = self._rule
        body = self._conjunction(rule.body)
        members = []
        for member in rule.members:
            scope = _Scope(self._places, rule, self)
            condition = scope._conjunction(member.condition)
            head = member.consequence
            assert isinstance(head, Literal)
            self.gives += [path for path, term in _leaves(head.atom) if scope._is_pending(term)]
            (condition if condition else body).extend(scope._defined([head.atom]))
            members.append(member._replace(condition=tuple(condition)))
        is_choice = isinstance(rule.head, Aggregate)
        whole = rule.head._replace(elements=tuple(members)) if is_choice else tuple(members)  # pyright: ignore
        return [Rule(whole, body, rule.place), *self._added]

    def _is_pending(self, *terms: Term) -> bool:
        return bool(variables_in(*terms) & self._pending) or _has_sign(subterms(terms), IRRATIONAL)

    def _conjunction(self, given: Sequence[Part]) -> list[Any]:
        parts, may_hold = list(given), self._places.may_hold
        binders = [n for n, part in enumerate(parts) if isinstance(part, Literal) and not part.nots]
        leaves = [leaf for n in binders for leaf in _leaves(given[n].atom)]  # pyright: ignore
        self._bound |= {
            t.name for path, t in leaves if isinstance(t, Variable) and not may_hold(path)
        }
        firm = self._bound - self._pending

        def own(term: Term) -> Variable:
            variable = Variable(f"V#same{next(self._places.numbers)}")
            parts.append(Comparison((variable, term), ("=",)))
            self._bound.add(variable.name)
            return variable

        def at_pending_place(path: Path, term: Term) -> Term:
            if may_hold(path):
                term = (
                    term
                    if isinstance(term, Variable) and term.name not in self._bound
                    else own(term)
                )
                self._bound.add(term.name)
                self._pending.add(term.name)
            return term

        def at_firm_place(path: Path, term: Term) -> Term:
            return own(term) if not may_hold(path) and self._is_pending(term) else term

        def change(position: int, how: Callable[[Path, Term], Term]) -> None:
            literal: Any = parts[position]
            parts[position] = literal._replace(atom=_with_leaves(literal.atom, how))

        for position in binders:
            literal = parts[position]
            assert isinstance(literal, Literal)
            met = [term for path, term in _leaves(literal.atom) if may_hold(path)]
            if literal.modality and variables_in(*met) <= firm:
                parts[position] = self._asked(literal, met) if met else literal
            else:
                change(position, at_pending_place)
        assigning = self._assignments(parts, [term for path, term in leaves if not may_hold(path)])
        for position in binders:
            change(position, at_firm_place)
        checks: list[Comparison] = []
        for position, part in enumerate(parts):
            if isinstance(part, Comparison) and position not in assigning:
                parts[position] = part._replace(is_exact=self._is_pending(*part.terms))
                checks += self._defined(part.terms if part.negated else ())
            elif position not in binders:
                checks += self._defined(terms_in([part], local=False))
                if isinstance(part, Aggregate):
                    elements = tuple(self._element(element)[0] for element in part.elements)
                    is_tested = position not in assigning and self._is_pending(*terms_in([part]))
                    is_tested |= position not in assigning and self._gives_pending(part)
                    parts[position] = part._replace(elements=elements, is_exact=is_tested)
                elif isinstance(part, Literal):
                    parts[position] = self._tested(part)
        return [*parts, *dict.fromkeys(checks)]

    def _assignments(self, parts: Sequence[Part], matched: Sequence[Term]) -> set[int]:
        """Picks the equations and aggregates that bind the remaining variables."""
        chosen: set[int] = set()
        while True:
            for position, term, source in self._ways_to_bind(parts, matched):
                new = variables_in(term) - self._bound
                if new and new <= bindable(term, self._bound):
                    is_total = isinstance(source, Aggregate)
                    if self._is_pending(term) or (
                        self._gives_pending(source) if is_total else self._is_pending(source)
                    ):
                        self._pending |= new
                    self._bound |= new
                    chosen.add(position)
                    break
            else:
                return chosen

    def _ways_to_bind(
        self, parts: Sequence[Part], matched: Sequence[Term]
    ) -> Iterator[tuple[int, Term, Any]]:
        for position, part in enumerate(parts):
            if isinstance(part, Aggregate) and not part.nots and set(part.shared) <= self._bound:
                yield from ((position, term, part) for sign, term in part.guards if sign == "=")
            elif isinstance(part, Comparison) and part.relations == ("=",) and not part.negated:
                for term, source in (part.terms, part.terms[::-1]):
                    if variables_in(source) <= self._bound:
                        yield position, term, source
        yield from ((-1, term, Function("")) for term in matched)

    def _gives_pending(self, aggregate: Aggregate) -> bool:
        scope = _Scope(self._places, self._rule, self)
        scope._added = []
        weighs = aggregate.function != "#count"
        return weighs and any(scope._element(element)[1] for element in aggregate.elements)

    def _element(self, element: Element) -> tuple[Element, bool]:
        """Returns it rewritten, and whether its weight can be pending."""
        scope, (terms, condition, last) = _Scope(self._places, self._rule, self), element
        condition = scope._conjunction(condition)
        condition += scope._defined([*terms, *terms_in([last])])
        last = scope._tested(last) if isinstance(last, Literal) else last
        return Element(terms, tuple(condition), last), scope._is_pending(*terms[:1])

    def _tested(self, literal: Literal) -> Literal:
        """Rewrites a literal that binds nothing."""
        leaves = _leaves(literal.atom)
        met = [
            term for path, term in leaves if self._places.may_hold(path) or self._is_pending(term)
        ]
        return self._asked(literal, met) if met else literal

    def _asked(self, literal: Literal, met: Sequence[Term]) -> Literal:
        """Gives way to an atom that holds if some atom equal to this one does."""
        name = Projection(f"{HIDDEN}equal{next(self._places.numbers)}")
        name.pattern, name.variables = literal.atom, sorted(variables_in(literal.atom))
        name.given = frozenset(variables_in(*met))
        atom = Function(name, tuple(map(Variable, name.variables)))
        # A belief is about one value, so braces around a pending one move into the new rule.
        moves = bool(literal.modality) and self._is_pending(*met)
        inner = Literal(literal.atom, 0, literal.modality, f"&{literal.modality}{{" * moves)
        scope = _Scope(self._places, self._rule, self)
        scope._bound, scope._pending = set(name.given), self._pending & name.given
        body = scope._conjunction([inner if moves else Literal(literal.atom)])
        self._added.append(Rule(atom, body, self._rule.place))
        return Literal(atom, literal.nots) if moves else literal._replace(atom=atom)

    def _defined(self, terms: Iterable[Term]) -> Iterator[Comparison]:
        """Yields `T = T` for arithmetic that some filling may leave undefined."""
        for term in terms:
            if isinstance(term, Function):
                yield from self._defined(term.arguments)
            elif self._is_pending(term) and any(
                isinstance(inner, Operation) and inner.sign not in _ALWAYS_DEFINED
                for inner in subterms([term])
            ):
                yield Comparison((term, term), ("=",), is_exact=True)

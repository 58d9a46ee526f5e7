"""Rewrites one rule, so that clingo matches, orders and adds only the values that it gets right."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

from ..engine.core.names import HIDDEN, Constant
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
    subterms,
    terms_in,
    variables_in,
)
from .callbacks import Gathering, Site
from .kinds import EXACT, PENDING, Arguments, Kinds, are_matched_alike, leaves_of
from .limits import CannotCheckError
from .term_rewriting import TermRewriter, equation, holding

SAMPLED = f"{HIDDEN}sampled"
CONTEXT = "_context"
"""Ends the name of the predicate that lists an aggregate's groups."""


class RuleRewriter:
    """Takes an expanded rule. `rules` has the result, after the rules that it needs.

    `around` is always the body around a condition, which binds its global variables.
    """

    def __init__(
        self, rule: Rule, number: int, is_wide: bool, arguments: Arguments, sites: list[Site]
    ) -> None:
        self._rule, self._arguments = rule, arguments
        self._terms = TermRewriter(number, is_wide, sites)
        self._names = (f"{HIDDEN}part{number}_{own}" for own in itertools.count())
        self.rules: list[Rule] = []
        self._head_kinds = 0
        body = self._conjunction(rule.body, ())
        head = self._head(body)
        value = rule.value and self._terms.stored(rule.value, body)
        self.rules.append(Rule(head, body, rule.place, rule.directive, value))
        self.is_changed = self._terms.is_changed

    def _head(self, body: list[Part]) -> Any:
        rule, terms = self._rule, self._terms
        head, members, weights = rule.head, [], 0
        for member in rule.members:
            is_local, last = rule.is_choice or bool(member.condition), member.consequence
            if not is_local and isinstance(last, Comparison) and not terms.is_native(last):
                body.append(terms.test(last._replace(negated=not last.negated), body))
                continue
            new, kinds = self._element(member, body, is_local, in_head=True)
            members.append(new)
            weights |= kinds[0] if kinds else 0
        has_rivals = head.guards if isinstance(head, Aggregate) else members[1:]
        if self._head_kinds & PENDING and (has_rivals or rule.directive == "#edge"):
            raise CannotCheckError(f"{rule.place} chooses among atoms that hold a blank number")
        if not isinstance(head, Aggregate):
            return tuple(members)
        if not self._weighs_exactly(head, weights):
            return self._native(head, members, body)
        broken = list(body)
        broken.append(self._aggregate(head._replace(nots=1), body, broken))
        self.rules.append(Rule((), broken, rule.place))
        return Aggregate("#count", tuple(new._replace(terms=()) for new in members), of_atoms=True)

    def _conjunction(self, parts: Sequence[Part], around: Sequence[Part]) -> list[Any]:
        terms, body, left = self._terms, list[Part](), list[Any]()
        positive = [part for part in parts if isinstance(part, Literal) and not part.nots]
        # A variable takes its value from an argument that is never pending, if it has one.
        for atom in (literal.atom for literal in positive if literal.atom.name != SAMPLED):
            for path, leaf in leaves_of(atom):
                kinds = self._arguments.at(atom.signature, path)
                if isinstance(leaf, Variable) and not kinds & PENDING:
                    terms.bound.setdefault(leaf.name, kinds)
        for literal in positive:
            atom: Any = literal.atom
            if atom.name != SAMPLED:
                atom = terms.matched(
                    atom, functools.partial(self._arguments.at, atom.signature), left
                )
            body.append(Literal(atom))
        for part in parts:
            if isinstance(part, Comparison):
                left += self._links(part)
            elif isinstance(part, Aggregate) and part.function:
                left.append(part)
        while left:
            part = next((part for part in left if self._settle(part, body, around, left)), None)
            if part is None:
                self._bind_by_ranges(left, body)
            else:
                left.remove(part)
        binders = [*around, *body]
        for part in parts:
            if isinstance(part, Literal) and part.nots:
                body.append(self._looked_up(part, body, binders))
            elif isinstance(part, Aggregate) and not part.function:
                body.append(part._replace(elements=self._element(part.elements[0], binders)[:1]))
        return body

    def _links(self, chain: Comparison) -> list[Comparison]:
        middle = subterms(chain.terms[1:-1])
        has_interval = any(isinstance(term, Operation) and term.sign == ".." for term in middle)
        if chain.negated or has_interval or len(chain.relations) < 2:
            return [chain]
        links = zip(itertools.pairwise(chain.terms), chain.relations, strict=True)
        return [Comparison(sides, (relation,)) for sides, relation in links]

    def _settle(self, part: Any, body: list[Part], around: Sequence[Part], left: list[Any]) -> bool:
        """Adds a comparison or an aggregate to the body, if enough of its variables are bound."""
        terms = self._terms
        if isinstance(part, Comparison):
            if not terms.is_bound(*part.terms):
                return terms.assigned(part, body, left)
            body.append(terms.compared(part, body))
            return True
        unbound = [guard for guard in part.guards if not terms.is_bound(guard[1])]
        if not terms.is_bound(*map(Variable, part.shared)):
            return False
        if not unbound:
            body.append(self._aggregate(part, body, body))
            return True
        if part.nots or "=" not in dict(unbound):
            return False
        total = terms.fresh()
        body.append(self._aggregate(part._replace(guards=(("=", total),)), body, body, total))
        left += [Comparison((total, term), (relation,)) for relation, term in part.guards]
        return True

    def _bind_by_ranges(self, left: list[Any], body: list[Part]) -> None:
        """clingo binds X by `1 < X, X < 5`. Those stay as written, and are then tested again."""
        terms = self._terms
        plain = [p for p in left if isinstance(p, Comparison) and not terms.kinds(*p.terms)]
        if not (names := variables_in(*terms_in(plain)) - terms.bound.keys()):
            raise CannotCheckError(f"the variables at {self._rule.place} could not be bound")
        body += plain
        terms.bound |= dict.fromkeys(names, 0)

    def _looked_up(self, literal: Literal, body: list[Any], binders: Sequence[Part]) -> Literal:
        """Rewrites a literal that binds nothing, such as one under `not`."""
        terms, atom = self._terms, literal.atom
        if all(
            _is_anonymous(leaf)
            or are_matched_alike(self._arguments.at(atom.signature, path), terms.kinds(leaf))
            for path, leaf in leaves_of(atom)
        ):
            return literal._replace(
                atom=Function(atom.name, terms.all_stored(atom.arguments, body))
            )
        named: Any = terms.named(atom, assignments := [])
        names = sorted(name for name in variables_in(named) if name in terms.bound)
        some = Function(next(self._names), tuple(map(Variable, names)))
        found = self._conjunction([Literal(named)], ())
        self.rules.append(Rule(some, [*binders, *assignments, *found], self._rule.place))
        body += assignments
        return literal._replace(atom=some)

    def _element(
        self, element: Element, around: Any, is_local: bool = True, in_head: bool = False
    ) -> tuple[Element, list[Kinds]]:
        """Returns it with the kinds of its terms. Unless `is_local`, `around` gets its needs."""
        terms, outer = self._terms, dict(self._terms.bound)
        condition = self._conjunction(element.condition, around)
        needs, last = condition if is_local else around, element.consequence
        if isinstance(last, Comparison) and not terms.is_native(last):
            if in_head:
                raise CannotCheckError(f"{self._rule.place} chooses among exact comparisons")
            needs.append(terms.test(last._replace(negated=not last.negated), needs))
            last = Comparison((), (), negated=True)
        elif isinstance(last, Comparison):
            last = last._replace(terms=terms.all_stored(last.terms, needs))
        elif last is not None and in_head and not last.nots:
            for path, leaf in leaves_of(last.atom):
                self._arguments.add(last.atom.signature, path, terms.kinds(leaf))
            self._head_kinds |= terms.kinds(last.atom)
            last = Literal(Function(last.atom.name, terms.all_stored(last.atom.arguments, needs)))
        elif last is not None:
            last = self._looked_up(last, needs, [*around, *condition])
        kinds = [terms.kinds(term) for term in element.terms]
        stored = terms.all_stored(element.terms, needs)
        if is_local:
            terms.bound = outer
        return Element(stored, tuple(condition), last), kinds

    def _weighs_exactly(self, aggregate: Aggregate, weights: Kinds) -> bool:
        is_wide = self._terms.is_wide and aggregate.function.startswith("#sum")
        guards = self._terms.kinds(*(term for _, term in aggregate.guards))
        return bool(is_wide or guards or (weights and aggregate.function != "#count"))

    def _aggregate(
        self,
        written: Aggregate,
        binders: list[Part],
        body: list[Any],
        total: Variable | None = None,
    ) -> Part:
        """If `total` is given, the aggregate assigns it."""
        terms, aggregate = self._terms, self._over_tuples(written)
        elements, weights, is_pending = [], 0, False
        for element in aggregate.elements:
            new, kinds = self._element(element, binders)
            elements.append(new)
            weights |= kinds[0] if kinds else 0
            is_pending |= any(own & PENDING for own in kinds)
        if not is_pending and not self._weighs_exactly(aggregate, weights):
            return self._native(aggregate, elements, body)
        function, group = aggregate.function, Function("", tuple(map(Variable, aggregate.shared)))
        relations = tuple(relation for relation, _ in aggregate.guards)
        site = Gathering(
            function, self._gather(elements, group, binders), relations, aggregate.nots
        )
        if total is None:
            bounds = terms.all_stored((term for _, term in aggregate.guards), body)
            return holding(terms.call("meets", site, group, *bounds))
        of_sums = weights & PENDING | EXACT
        terms.bound[total.name] = {"#count": 0, "#min": weights, "#max": weights}.get(
            function, of_sums
        )
        number = terms.fresh()
        body.append(equation(Function("", (total, number)), terms.call("totals", site, group)))
        return holding(number)

    def _over_tuples(self, aggregate: Aggregate) -> Aggregate:
        """Moves the literal of each element, as in `{ p(X) : q(X) }`, into its condition."""
        elements = []
        for number, (own, condition, last) in enumerate(aggregate.elements):
            if isinstance(last, Literal):
                atom: Any = self._terms.without_operations(last.atom, equations := [])
                condition, last = (*condition, *equations), last._replace(atom=atom)
                named = [x for _, x in leaves_of(atom) if not _is_anonymous(x)]
                counted = Function(atom.name, tuple(named)) if last.nots else atom
                own = (Constant(last.nots), counted) if aggregate.of_atoms else own
            elif last is not None and aggregate.of_atoms:
                own = Constant(-1 - number), *map(Variable, sorted(variables_in(*last.terms)))
            elements.append(Element(own, condition if last is None else (*condition, last)))
        return aggregate._replace(elements=tuple(elements), of_atoms=False)

    def _native(
        self, aggregate: Aggregate, elements: Sequence[Element], body: list[Any]
    ) -> Aggregate:
        """Leaves an aggregate to clingo, and watches that a sum fits."""
        terms = self._terms
        if aggregate.function in ("#sum", "#sum+"):
            rule = Constant(terms.number)
            group = Function(next(self._names), tuple(map(Variable, aggregate.shared)))

            def watched(own: tuple[Term, ...]) -> tuple[Term, ...]:
                return own and (terms.call("weight", None, rule, group, *own), *own[1:])

            elements = [element._replace(terms=watched(element.terms)) for element in elements]
        guards = tuple((relation, terms.stored(term, body)) for relation, term in aggregate.guards)
        return aggregate._replace(elements=tuple(elements), guards=guards)

    def _gather(self, elements: Sequence[Element], group: Function, binders: list[Part]) -> str:
        """Adds rules that give each tuple an atom, and returns the name of their predicate."""
        name = next(self._names)
        context, place = Function(name + CONTEXT, group.arguments), self._rule.place
        needs_context = False
        for own, condition, _ in elements:
            atoms = [part.atom for part in condition if isinstance(part, Literal) and not part.nots]
            is_alone = variables_in(group) <= variables_in(*atoms)
            needs_context |= not is_alone
            body = condition if is_alone else (Literal(context), *condition)
            self.rules.append(Rule(Function(name, (group, Function("", own))), body, place))
        if needs_context:
            self.rules.append(Rule(context, binders, place))
        return name


def _is_anonymous(term: Term) -> bool:
    return isinstance(term, Variable) and term.name.startswith("_#")

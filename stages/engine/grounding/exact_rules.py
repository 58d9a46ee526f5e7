"""Rewrites a rule so that all its exact work stands in comparisons and aggregates marked so.

The grounders join and order codes. That is right for integers and text, and for the equality of
decimals. So arithmetic on other values moves out of the atoms, and an argument that may be pending
is matched by a comparison: `age(P,A), limit(A)` becomes `age(P,L), limit(A), L = A`.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ..core.names import HIDDEN, Constant
from ..joins.fragment import KEY, LOOSE
from ..language.places import Place
from ..language.tree import (
    OPPOSITES,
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
    terms_in,
    variables_in,
    variables_of,
    with_terms,
)
from .day_counts import FIRST_DAY, in_days
from .kinds import (
    BLANK,
    INTEGER,
    MOMENT,
    NUMBER,
    PENDING,
    TEXT,
    UNORDERED,
    KindFlow,
    Kinds,
    computes_exactly,
    kinds_of,
    matched_variables,
)


class ExactRule:
    """Rewrites one expanded rule. `rules` has the result, and any rules that it needs before it."""

    def __init__(self, rule: Rule, flow: KindFlow, numbers: Iterator[int]) -> None:
        self._flow, self._numbers, self._place = flow, numbers, rule.place
        self._kinds = flow.variables(rule)
        self.rules: list[Rule] = []
        body = self._conjunction(rule.body, ())
        head = self._head(rule, body)
        self.rules.append(Rule(head, body, rule.place, rule.directive, rule.value))
        self.has_blanks = any(kinds & BLANK for kinds in self._kinds.values())

    @property
    def is_exact(self) -> bool:
        """Whether the rule has any value or any work that clingo cannot be given as written."""
        for rule in self.rules:
            aggregates = [part for part in (rule.head, *rule.body) if isinstance(part, Aggregate)]
            elements = [*rule.members, *(e for part in aggregates for e in part.elements)]
            parts = [*rule.body, *(p for e in elements for p in (*e.condition, e.consequence))]
            if any(getattr(part, "is_exact", False) for part in parts) or any(
                isinstance(term, Constant) and term.is_decimal for term in rule.terms()
            ):
                return True
        return False

    def _of(self, term: Term) -> Kinds:
        return kinds_of(term, self._kinds)

    def _fresh(self, kinds: Kinds, prefix: str = "__Exact") -> Variable:
        self._kinds[name := f"{prefix}{next(self._numbers)}"] = kinds
        return Variable(name)

    def _head(self, rule: Rule, body: list[Part]) -> Any:
        """Returns the head. What its arithmetic needs is added to `body`."""
        head, members = rule.head, []
        is_bounded = isinstance(head, Aggregate) and head.guards
        are_rivals = is_bounded or (not rule.is_choice and len(rule.members) > 1)
        if are_rivals and any(self._of(atom) & PENDING for atom, _ in rule.heads):
            raise self._place.error(
                "this rule chooses among atoms that hold a blank number, or what is computed from "
                "one, and two of them could be the same.\nLeave that value out of the head."
            )
        for member in rule.members:
            if rule.is_choice or member.condition:
                members.append(self._element(member, body, in_head=True))
            elif isinstance(test := member.consequence, Comparison) and self._is_exact(test):
                body += self._conjunction([test._replace(negated=not test.negated)], body)
            else:
                members.append(with_terms(member, functools.partial(self._stored, new=body)))
        if not isinstance(head, Aggregate):
            return tuple(members)
        guards = tuple((relation, self._stored(term, body)) for relation, term in head.guards)
        return head._replace(elements=tuple(members), guards=guards)

    def _conjunction(self, parts: Sequence[Part], outer: Sequence[Part]) -> list[Part]:
        """`outer` is the body around an element's condition, which binds its global variables."""
        new: list[Part] = []
        positive = [part for part in parts if isinstance(part, Literal) and not part.nots]
        # A variable is bound outside, by an argument that is never pending, or else by its first.
        bound = variables_in(*terms_in(outer, local=False))
        firm = {
            name: kinds
            for literal in positive
            for term, kinds in self._arguments(literal.atom)
            for name in matched_variables(term)
            if not kinds & PENDING and name not in bound
        }
        self._kinds |= {name: kinds for name, kinds in firm.items() if _is_pure(kinds)}
        bound |= firm.keys()
        for literal in positive:
            pairs = self._arguments(literal.atom)
            arguments = tuple(self._matched(term, kinds, bound, new) for term, kinds in pairs)
            new.append(literal._replace(atom=_with_arguments(literal.atom, arguments)))
        for part in parts:
            if isinstance(part, Comparison) and not (part.negated and part.relations[1:]):
                joined = {name: self._kinds[name] for name in bound & self._kinds.keys()}
                if days := self._is_exact(part) and in_days(part, joined):
                    new += [test for test in days if test not in new]
                    self._kinds |= dict.fromkeys(
                        variables_in(*days[-1].terms) - joined.keys(), INTEGER
                    )
                else:
                    self._compare(part, new)
        for part in parts:
            if isinstance(part, Aggregate):
                new.append(self._aggregate(part, new))
        for part in parts:
            if isinstance(part, Literal) and part.nots:
                new.append(self._looked_up(part, new, outer))
            elif isinstance(part, Comparison) and part.negated and part.relations[1:]:
                holds = part._replace(negated=False)
                is_exact = self._is_exact(holds)
                new.append(Literal(self._some(holds, new, outer), 1) if is_exact else part)
        return new

    def _arguments(self, atom: Function) -> Iterator[tuple[Term, Kinds]]:
        return zip(atom.arguments, self._flow.at(atom.signature), strict=True)

    def _matched(self, term: Term, held: Kinds, bound: set[str], new: list[Part]) -> Term:
        """Returns what stands for an argument of a positive atom that holds those kinds."""
        if isinstance(term, Function):
            inner = (self._matched(part, held | TEXT, bound, new) for part in term.arguments)
            return _with_arguments(term, tuple(inner))
        if isinstance(term, Variable) and term.name not in bound:
            bound.add(term.name)
            return term
        own = self._of(term)
        term = _in_units_of(held, term, own)
        if (held | own) & PENDING:
            self._link(other := self._fresh(held, LOOSE), "=", term, new)
            return other
        if not computes_exactly(term, self._kinds):
            return term
        self._link(key := self._fresh(self._of(term), KEY), "=", term, new)
        return key

    def _is_loose(self, literal: Literal) -> bool:
        """Whether looking its atom up takes more than comparing codes."""
        return any(
            (held | self._of(term)) & PENDING
            or computes_exactly(_in_units_of(held, term, self._of(term)), self._kinds)
            for term, held in self._arguments(literal.atom)
        )

    def _looked_up(self, literal: Literal, new: list[Part], outer: Sequence[Part]) -> Literal:
        """Rewrites a literal under `not`, which binds nothing."""
        pairs = list(self._arguments(literal.atom))
        if any((held | self._of(t)) & PENDING and not _is_anonymous(t) for t, held in pairs):
            return literal._replace(atom=self._some(Literal(literal.atom), new, outer))
        terms = (_in_units_of(held, term, self._of(term)) for term, held in pairs)
        arguments = tuple(self._stored(term, new) for term in terms)
        return literal._replace(atom=_with_arguments(literal.atom, arguments))

    def _some(self, part: Literal | Comparison, new: list[Part], outer: Sequence[Part]) -> Function:
        """As `_atom_for`, but the arithmetic stays in `new`, to drop an undefined instance."""

        def computed(term: Term) -> Term:
            if isinstance(term, Function):
                return _with_arguments(term, tuple(map(computed, term.arguments)))
            if isinstance(term, Operation):
                result = self._fresh(self._of(term))
                self._compare(Comparison((result, term), ("=",)), new)
                return result
            return term

        (part,) = with_terms(Element((), (part,)), computed).condition
        return self._atom_for(part, [*outer, *new])

    def _atom_for(self, part: Literal | Comparison, around: Sequence[Part]) -> Function:
        """Returns an atom that holds where a part does, and adds the rule that says so."""
        binders = _binders_among(around)
        names = sorted(name for name in variables_in(*terms_in([part])) if name[:2] != "_#")
        atom = Function(f"{HIDDEN}matched{next(self._numbers)}", tuple(map(Variable, names)))
        rule = Rule(atom, [*binders, *self._conjunction([part], binders)], self._place)
        # An element's variables are global in the new rule, so they need names of their own.
        self.rules.append(rule.rebuilt(_made_global, lambda element: element))
        return atom

    def _stored(self, term: Term, new: list[Part]) -> Term:
        """Returns a term with variables in place of its exact arithmetic, which `new` assigns."""
        if not computes_exactly(term, self._kinds):
            return term
        assert isinstance(term, Function | Operation)
        if isinstance(term, Function) or term.sign == "..":
            return _with_arguments(term, tuple(self._stored(part, new) for part in term.arguments))
        self._link(result := self._fresh(self._of(term)), "=", term, new)
        return result

    def _is_exact(self, comparison: Comparison) -> bool:
        links = zip(itertools.pairwise(comparison.terms), comparison.relations, strict=True)
        for sides, relation in links:
            left, right = map(self._of, sides)
            if (
                any(computes_exactly(side, self._kinds) for side in sides)
                or (left | right) & (PENDING if relation in ("=", "!=") else UNORDERED)
                or (left & MOMENT and right & NUMBER)
                or (left & NUMBER and right & MOMENT)
            ):
                return True
        return False

    def _compare(self, comparison: Comparison, new: list[Part]) -> None:
        if not self._is_exact(comparison):
            new.append(comparison)
            return
        links = zip(itertools.pairwise(comparison.terms), comparison.relations, strict=True)
        for (left, right), written in links:
            relation = OPPOSITES[written] if comparison.negated else written
            link = Comparison((left, right), (relation,))
            match left, relation, right:
                case Function(), "=", Function() if left.signature == right.signature:
                    for pair in zip(left.arguments, right.arguments, strict=True):
                        self._compare(Comparison(pair, ("=",)), new)
                case _ if self._is_exact(link):
                    self._link(left, relation, right, new, comparison.place)
                case _:
                    new.append(link)

    def _link(
        self, left: Term, relation: str, right: Term, new: list[Part], place: Place | None = None
    ) -> None:
        """Adds an exact comparison. Each interval in it gets a plain equation of its own."""

        def without_intervals(term: Term) -> Term:
            if isinstance(term, Operation) and term.sign == "..":
                each = self._fresh(self._of(term))
                new.append(Comparison((each, self._stored(term, new)), ("=",)))
                return each
            if isinstance(term, Function | Operation):
                return _with_arguments(term, tuple(map(without_intervals, term.arguments)))
            return term

        sides = without_intervals(left), without_intervals(right)
        new.append(Comparison(sides, (relation,), is_exact=True, place=place))

    def _aggregate(self, aggregate: Aggregate, body: list[Part]) -> Aggregate:
        function, elements = aggregate.function, aggregate.elements
        weights = [self._of(terms[0]) for terms, *_ in elements if terms and function != "#count"]
        unplain = UNORDERED if function in ("#min", "#max") else UNORDERED | MOMENT
        counted = (term for e in elements for term in (*e.terms, *terms_in([e.consequence])))
        total = self._flow.of_total(aggregate, self._kinds)
        guards = [self._of(term) for _, term in aggregate.guards]
        is_exact = bool(function) and (
            any(kinds & unplain for kinds in weights)
            or any(self._of(term) & PENDING for term in counted)
            or any(kinds & UNORDERED for kinds in guards)
            or any(kinds & (NUMBER if total & MOMENT else MOMENT) for kinds in guards)
        )
        if aggregate.of_atoms:
            aggregate = _counting(aggregate)
        elif is_exact and function == "#sum+":
            aggregate = _of_positive_weights(aggregate)
        guards = tuple((relation, self._stored(term, body)) for relation, term in aggregate.guards)
        elements = aggregate.elements
        if function.startswith("#sum") and any(kinds & BLANK for kinds in weights):
            elements = tuple(map(_with_floor, elements))
        elements = tuple(self._element(element, body) for element in elements)
        return aggregate._replace(elements=elements, guards=guards, is_exact=is_exact)

    def _element(self, element: Element, body: Sequence[Part], in_head: bool = False) -> Element:
        condition: list[Any] = self._conjunction(element.condition, body)
        last = element.consequence
        if isinstance(last, Literal) and in_head and not last.nots:
            arguments = tuple(self._stored(term, condition) for term in last.atom.arguments)
            last = last._replace(atom=_with_arguments(last.atom, arguments))
        elif last and (
            self._is_exact(last) if isinstance(last, Comparison) else self._is_loose(last)
        ):
            holds = self._atom_for(last, [*body, *condition])
            last = Literal(holds, nots=2 * in_head)  # a head must not derive it
        terms = tuple(self._stored(term, condition) for term in element.terms)
        return Element(terms, tuple(condition), last)


def _binders_among(parts: Sequence[Part]) -> list[Part]:
    """Returns the positive atoms, and the equations and aggregates that bind further variables."""
    binders: list[Part] = [part for part in parts if isinstance(part, Literal) and not part.nots]
    bound = set().union(*(matched_variables(atom) for atom in terms_in(binders)))
    while part := next((part for part in parts if _assigns(part, bound)), None):
        binders.append(part)
        bound |= variables_of(part)
    return binders


def _assigns(part: Part, bound: set[str]) -> bool:
    if isinstance(part, Aggregate):
        is_equated = any(relation == "=" for relation, _ in part.guards)
        return is_equated and set(part.shared) <= bound and not variables_of(part) <= bound
    if not isinstance(part, Comparison) or part.negated or "=" not in part.relations:
        return False
    are_bound = [variables_in(term) <= bound for term in part.terms]
    return any(are_bound) and not all(are_bound)


def _is_pure(kinds: Kinds) -> bool:
    """Whether they are all numbers, or all moments."""
    return not kinds & TEXT and bool(kinds & NUMBER) != bool(kinds & MOMENT)


def _in_units_of(held: Kinds, term: Term, own: Kinds) -> Term:
    """Turns a date into its day number, or the reverse, where an argument holds the other."""
    if _is_pure(held) and _is_pure(own) and bool(held & MOMENT) != bool(own & MOMENT):
        return Operation("+" if held & MOMENT else "-", (term, FIRST_DAY))
    return term


def _is_anonymous(term: Term) -> bool:
    return isinstance(term, Variable) and term.name.startswith("_#")


def _with_arguments(term: Any, arguments: tuple[Term, ...]) -> Any:
    return dataclasses.replace(term, arguments=arguments)


def _made_global(term: Term) -> Term:
    if isinstance(term, Variable) and "#" in term.name and not _is_anonymous(term):
        name, _, scope = term.name.partition("#")
        return Variable(f"__Local{scope}{name}", term.offset)
    if isinstance(term, Function | Operation):
        return _with_arguments(term, tuple(map(_made_global, term.arguments)))
    return term


def _counting(aggregate: Aggregate) -> Aggregate:
    """Turns `{ p(X) : q(X) }` into a count of tuples, whose conditions can be rewritten."""
    elements = []
    for number, (_, condition, last) in enumerate(aggregate.elements):
        assert last is not None
        if isinstance(last, Literal):
            terms = Constant(f"{last.nots} {last.atom.signature}"), *last.atom.arguments
        else:
            terms = Constant(number), *map(Variable, sorted(variables_in(*last.terms)))
        elements.append(Element(terms, (last, *condition)))
    return aggregate._replace(elements=tuple(elements), of_atoms=False)


def _with_floor(element: Element) -> Element:
    """Where a condition keeps a blank weight from being negative, says so in the weight itself."""
    weight = element.terms[:1]
    for part in element.condition:
        match part:
            case Comparison((Constant(floor), term), ("<" | "<=",), False) | Comparison(
                (term, Constant(floor)), (">" | ">=",), False
            ) if (term,) == weight and not isinstance(floor, str) and floor >= 0:
                floored = Operation("@max", (term, Constant(0)))
                return element._replace(terms=(floored, *element.terms[1:]))
    return element


def _of_positive_weights(aggregate: Aggregate) -> Aggregate:
    """Turns `#sum+` into `#sum`."""
    elements = tuple(
        Element(terms, (*condition, Comparison((Constant(0), terms[0]), ("<",))))
        for terms, condition, _ in aggregate.elements
        if terms
    )
    return aggregate._replace(function="#sum", elements=elements)

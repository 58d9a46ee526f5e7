"""Brings a program's rules into the few forms of the tree that the top-down grounder takes.

Each is then a constraint, a disjunction of atoms, or the choice of one atom. An interval stands
only in a comparison `N = low..high`, and a `_` under `not` or in braces has a rule of its own.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ..engine.core.formulas import Formula
from ..engine.core.names import HIDDEN, Constant
from ..engine.language.arithmetic import UndefinedError
from ..engine.language.expansion import Definitions, expand
from ..engine.language.places import Place
from ..engine.language.source import Source, rules_in
from ..engine.language.tree import (
    EDGE,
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
    variables_in,
    variables_of,
    with_terms,
)
from ..engine.language.values import evaluate, term_of
from .errors import CannotExplainError


class Projection(str):
    """The name of an atom that holds if any instance of a pattern with `_` in it does."""

    pattern: Function
    variables: list[str]
    """Those of the pattern that are the atom's arguments."""
    given: frozenset[str] | None = None
    """If it stands for an atom that may equal the pattern: the variables that a call must give."""


def lowered_rules(sources: Sequence[Source], definitions: Definitions) -> list[Rule]:
    rules, numbers = [], itertools.count()
    for written in rules_in(sources, facts=True):
        if not definitions and is_plain_fact(written):  # there can be millions
            rules.append(written)
            continue
        for rule in expand(written, definitions):
            rules += [rule] if is_plain_fact(rule) else _Lowering(rule.place, numbers).rules(rule)
    edges = [rule.place for rule in rules if rule.heads and rule.heads[0].atom.name == EDGE]
    return rules + (_no_cycle(edges[0]) if edges else [])


def _no_cycle(place: Place) -> list[Rule]:
    """What `#edge` means."""

    def atom(name: str, ends: str) -> Function:
        return Function(name, tuple(map(Variable, ends)))

    path, edge = f"{HIDDEN}path", Literal(atom(EDGE, "XY"))
    return [
        Rule(atom(path, "XY"), [edge], place),
        Rule(atom(path, "XZ"), [edge, Literal(atom(path, "YZ"))], place),
        Rule((), [Literal(atom(path, "XX"))], place),
    ]


class _Lowering:
    """Lowers one expanded rule."""

    def __init__(self, place: Place, numbers: Iterator[int]) -> None:
        self._place, self._numbers = place, numbers
        self._added: list[Rule] = []

    def rules(self, rule: Rule) -> list[Rule]:
        ranges: list[Comparison] = []
        rule = rule.rebuilt(lambda term: self._term(term, ranges), self._element)
        body = [*self._parts(rule.body), *ranges]
        if rule.directive == "#external":
            value = rule.value.value if isinstance(rule.value, Constant) else None
            head = Aggregate("#count", rule.members) if value == "free" else rule.members
            found = [Rule(head, body, rule.place)] * (value in ("true", "free"))
        elif isinstance(rule.head, Aggregate):
            found = list(self._choices(rule.head, body))
        else:
            found = list(self._disjunction(rule.head, body))
        return found + self._added

    def _disjunction(self, members: Sequence[Element], body: list[Part]) -> Iterator[Rule]:
        """A member that is no plain atom goes into the body, negated."""
        heads = []
        for member in members:
            part = member.consequence
            if isinstance(part, Literal) and not part.nots:
                heads.append(member)
            elif member.condition:
                raise CannotExplainError(
                    f"{self._place.file.path}:{self._place.line} has a condition on something "
                    "other than an atom in a disjunction"
                )
            elif isinstance(part, Literal):
                body.append(self._projected(part)._replace(nots=3 - part.nots))
            elif part and (part.terms or not part.negated):
                body.append(part._replace(negated=not part.negated))
        yield Rule(tuple(sorted(heads, key=lambda head: bool(head.condition))), body, self._place)

    def _choices(self, head: Aggregate, body: list[Part]) -> Iterator[Rule]:
        for _, condition, part in head.elements:
            if isinstance(part, Literal) and not part.nots:
                chosen = Aggregate("#count", (Element((), (), part),), of_atoms=True)
                yield Rule(chosen, [*body, *condition], self._place)
        if head.guards:
            yield Rule((), [*body, _counting(head)._replace(nots=1)], self._place)

    def _element(self, element: Element) -> Element:
        ranges: list[Comparison] = []
        terms, condition, last = with_terms(element, lambda term: self._term(term, ranges))
        last = self._projected(last) if isinstance(last, Literal) else last
        return Element(terms, (*self._parts(condition), *ranges), last)

    def _parts(self, parts: Iterable[Part]) -> Iterator[Any]:
        for part in parts:
            if isinstance(part, Aggregate):
                yield _counting(part) if part.function else part
            elif isinstance(part, Literal):
                yield self._projected(part)
            elif part.negated or not part.relations:
                is_equation = part.relations == ("!=",)
                yield part._replace(relations=("=",), negated=False) if is_equation else part
            else:  # each link of `1 < X = Y` on its own, since an equation can bind
                links = zip(itertools.pairwise(part.terms), part.relations, strict=True)
                yield from (Comparison(pair, (sign,), place=part.place) for pair, sign in links)

    def _projected(self, literal: Literal) -> Literal:
        """An atom with `_` in it gives way to one that holds if any of its instances does."""
        names = variables_in(literal.atom) if literal.nots or literal.modality else set()
        if len(kept := sorted(name for name in names if not name.startswith("_#"))) == len(names):
            return literal
        name = Projection(f"{HIDDEN}some{next(self._numbers)}")
        name.pattern, name.variables = literal.atom, kept
        atom = Function(name, tuple(map(Variable, kept)))
        self._added.append(Rule(atom, [Literal(literal.atom)], self._place))
        return literal._replace(atom=atom)

    def _term(self, term: Term, ranges: list[Comparison]) -> Term:
        """Does the arithmetic that has no variable, and moves intervals to `ranges`."""
        if not isinstance(term, Function | Operation):
            return term
        arguments = tuple(self._term(argument, ranges) for argument in term.arguments)
        if isinstance(term, Function):
            return Function(term.name, arguments)
        operation = Operation(term.sign, arguments)
        if term.sign == "..":
            each = Variable(f"N#range{next(self._numbers)}")
            ranges.append(Comparison((each, operation), ("=",)))
            return each
        try:
            value = None if variables_in(operation) else evaluate(operation)
        except UndefinedError:
            return operation
        return operation if value is None or isinstance(value, Formula) else term_of(value)


def _counting(aggregate: Aggregate) -> Aggregate:
    """Makes each element a tuple under a condition, even where the aggregate counts literals."""
    elements = []
    for number, (terms, condition, last) in enumerate(aggregate.elements):
        if aggregate.of_atoms and isinstance(last, Literal):
            terms = (Constant(last.nots), last.atom)
        elif aggregate.of_atoms and last is not None:
            terms = (Constant(number), *map(Variable, sorted(variables_of(last))))
        elements.append(Element(terms, (last, *condition) if last else condition))
    return aggregate._replace(elements=tuple(elements))

"""Brings rules into the form that the analyses, the join engine and `explain` all read.

An expanded rule has no pool, and no name that `#const` defines. Each `_` has become a variable of
its own, and so has each variable that is local to one element of an aggregate.
"""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.names import Constant
from .term_parser import negated
from .tree import (
    Aggregate,
    Comparison,
    Element,
    Function,
    Literal,
    Operation,
    Part,
    Pool,
    Rule,
    Term,
    Variable,
    terms_in,
    variables_in,
    with_terms,
)

Definitions = Mapping[str, Term]
"""The value of each name that `#const` or `-c` defines."""


def expand(rule: Rule, definitions: Definitions) -> list[Rule]:
    terms = list(rule.terms())
    if any(isinstance(term, Pool) for term in terms):
        return [_scoped(instance, definitions) for instance in _unpooled(rule)]
    is_expanded = not any(
        isinstance(term, Variable) or (isinstance(term, Constant) and term.value in definitions)
        for term in terms
    )
    return [rule if is_expanded else _scoped(rule, definitions)]


def global_variables(rule: Rule) -> set[str]:
    """Those that stand outside all elements, and so have one value in each instance."""
    head = [rule.head] if isinstance(rule.head, Aggregate) else rule.head
    outside = [part for part in head if isinstance(part, Aggregate) or not part.condition]
    return variables_in(*terms_in([*outside, *rule.body], local=False)) - {"_"}


def _scoped(rule: Rule, definitions: Definitions) -> Rule:
    names, numbers = global_variables(rule), itertools.count(1)

    def renamed(term: Term, scope: str = "") -> Term:
        if isinstance(term, Constant):
            return definitions.get(str(term.value), term) if term.bare else term
        if isinstance(term, Variable):
            own = f"#{next(numbers)}" if term.name == "_" else "" if term.name in names else scope
            return Variable(term.name + own, term.offset)
        assert not isinstance(term, Pool)
        arguments = tuple(renamed(argument, scope) for argument in term.arguments)
        if isinstance(term, Function):
            return Function(term.name, arguments, term.offset)
        if term.sign == "-" and len(arguments) == 1:
            return negated(arguments[0], term.offset)
        return Operation(term.sign, arguments, term.offset)

    def local(element: Element) -> Element:
        scope = f"#{next(numbers)}"
        return with_terms(element, lambda term: renamed(term, scope))

    def sharing(part: Any) -> Any:
        if not isinstance(part, Aggregate):
            return part
        return part._replace(shared=tuple(sorted(variables_in(*terms_in(part.elements)) & names)))

    new = rule.rebuilt(renamed, local)
    return Rule(sharing(new.head), map(sharing, new.body), rule.place, rule.directive, new.value)


def _unpooled(rule: Rule) -> list[Rule]:
    """A pool makes several rules, or inside an element several elements."""
    heads = _aggregates(rule.head) if isinstance(rule.head, Aggregate) else _conjuncts(rule.head)
    choices: list[list[tuple[Part, ...]]] = []
    for part in rule.body:
        if not isinstance(part, Aggregate):
            choices.append([(literal,) for literal in _literals(part)])
        elif part.function:
            choices.append([(aggregate,) for aggregate in _aggregates(part)])
        else:  # a conditional literal
            lists = _conjuncts(part.elements)
            choices.append([tuple(part._replace(elements=(e,)) for e in some) for some in lists])
    values = [value for (value,) in term_lists([rule.value])] if rule.value else [None]
    return [
        Rule(head, itertools.chain(*body), rule.place, rule.directive, value)
        for value, head, body in itertools.product(values, heads, itertools.product(*choices))
    ]


def term_lists(terms: Iterable[Term]) -> list[tuple[Term, ...]]:
    """Each list without pools that these terms stand for."""
    return [tuple(itertools.chain(*lists)) for lists in itertools.product(*map(_choices, terms))]


def _choices(term: Term) -> list[tuple[Term, ...]]:
    if isinstance(term, Pool):
        return [terms for alternative in term.alternatives for terms in term_lists(alternative)]
    if isinstance(term, Function):
        return [
            (Function(term.name, terms, term.offset) if terms or term.name in "-" else _bare(term),)
            for terms in term_lists(term.arguments)
        ]
    if isinstance(term, Operation):
        return [(Operation(term.sign, terms, term.offset),) for terms in term_lists(term.arguments)]
    return [(term,)]


def _bare(function: Function) -> Term:
    """`f()` is the constant `f`."""
    name = Constant(function.name.lstrip("-"), bare=True)
    return negated(name, function.offset) if function.name.startswith("-") else name


def _literals(part: Literal | Comparison) -> list[Literal | Comparison]:
    if isinstance(part, Comparison):
        return [part._replace(terms=terms) for terms in term_lists(part.terms)]
    name, offset, lists = part.atom.name, part.atom.offset, term_lists(part.atom.arguments)
    return [part._replace(atom=Function(name, terms, offset)) for terms in lists]


def _elements(element: Element) -> list[list[Element]]:
    """For each choice in its terms and its condition, an element for each in its consequence."""
    consequences = _literals(element.consequence) if element.consequence else [None]
    return [
        [Element(terms, condition, consequence) for consequence in consequences]
        for terms in term_lists(element.terms)
        for condition in itertools.product(*map(_literals, element.condition))
    ]


def _conjuncts(elements: Iterable[Element]) -> list[tuple[Element, ...]]:
    return list(itertools.product(*(some for old in elements for some in _elements(old))))


def _aggregates(aggregate: Aggregate) -> list[Aggregate]:
    elements = tuple(
        new
        for old in aggregate.elements
        for some in zip(*_elements(old), strict=True)
        for new in some
    )
    relations = [relation for relation, _ in aggregate.guards]
    return [
        aggregate._replace(elements=elements, guards=tuple(zip(relations, terms, strict=True)))
        for terms in term_lists(term for _, term in aggregate.guards)
    ]

"""The one representation of rules: a typed tree, with places in the user's files.

The front ends (`parser.py` for `.lp`, `xlog/` for `.xlog`) build it. The analyses, the join engine
and `explain` read it, and `printer.py` writes it out for clingo. Terms are equal if they are
written alike, wherever they stand.
"""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from ..core.names import HIDDEN, Constant, Signature, is_wide, variables
from .places import NOWHERE, Place

SHOWN, EDGE = f"{HIDDEN}shown", f"{HIDDEN}edge"
"""The names of the heads of `#show term : body.` and of `#edge (from, to) : body.`"""

MIRRORED = {">": "<", "<": ">", "<=": ">=", ">=": "<=", "!=": "!=", "=": "="}
OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
NOTS = ("", "not ", "not not ")


@dataclass(unsafe_hash=True)
class Variable:
    """After `expansion.py`, a `#` and a number tell a local one from others written alike."""

    name: str
    offset: int = field(default=-1, compare=False)


@dataclass(unsafe_hash=True)
class Function:
    """An atom, a compound term, or with no name a tuple. A leading `-` is classical negation."""

    name: str
    arguments: "tuple[Term, ...]" = ()
    offset: int = field(default=-1, compare=False)

    @functools.cached_property
    def signature(self) -> Signature:
        return Signature(self.name, len(self.arguments))

    @property
    def signatures(self) -> list[Signature]:
        """More than one where a pool has lists of several lengths."""
        pool = self.arguments[0] if len(self.arguments) == 1 else None
        lists = pool.alternatives if isinstance(pool, Pool) else [self.arguments]
        return [Signature(self.name, len(arguments)) for arguments in lists]

    @functools.cached_property
    def plain_first(self) -> "list[tuple[int, Term]]":
        """The arguments, numbered from 1. Arithmetic comes last, since it needs their values."""

        def computes(numbered: tuple[int, Term]) -> bool:
            return any(isinstance(term, Operation) for term in subterms(numbered[1:]))

        return sorted(enumerate(self.arguments, 1), key=computes)


@dataclass(unsafe_hash=True)
class Operation:
    """Arithmetic on one term or two, by its sign as clingo writes it. `..` is an interval."""

    sign: str
    arguments: "tuple[Term, ...]"
    offset: int = field(default=-1, compare=False)


@dataclass(unsafe_hash=True)
class Pool:
    """Alternatives, as in `p(1; 2, 3)`. Each is a list of terms that can take the pool's place."""

    alternatives: "tuple[tuple[Term, ...], ...]"


Term = Constant | Variable | Function | Operation | Pool


class Literal(NamedTuple):
    """An atom after up to two `not`. With a modality it is a subjective literal.

    Any `not` inside the braces has been moved before them, so `&k{not a}` is `not &m{a}`. Only a
    literal with no `not` at all binds variables, and `not &k{not a}` so becomes `not not &m{a}`.
    """

    atom: Function
    nots: int = 0
    modality: str = ""
    """`k` or `m`."""
    opening: str = ""
    """What the user wrote before the atom of a subjective literal."""

    @classmethod
    def subjective(cls, outer: int, modality: str, inner: list[str], atom: Function) -> Self:
        """`outer` counts the `not` before the braces, and `inner` lists those inside them."""
        opening, count = f"{NOTS[outer]}&{modality}{{{''.join(inner)}", outer + len(inner)
        meant = {"k": "m", "m": "k"}[modality] if len(inner) == 1 else modality
        return cls(atom, count and 2 - count % 2, meant, opening)


class Comparison(NamedTuple):
    """A chain such as `1 < X <= 5`. With no terms it is `#true`, or if negated `#false`."""

    terms: tuple[Term, ...]
    relations: tuple[str, ...]
    negated: bool = False
    is_exact: bool = False
    """Whether it needs more than 64-bit integers. `grounding/exact_rules.py` marks those."""
    place: Place | None = None
    """In a rule that a query became, the condition or the value that it says."""

    @property
    def range(self) -> tuple[Term, Term, Term] | None:
        """For `X = low..high`, those three terms."""
        match self:
            case ((member, Operation("..", (low, high))), ("=",), False, _, _):
                return member, low, high
        return None


class Element(NamedTuple):
    """One of the parts between an aggregate's braces, or one member of a disjunction."""

    terms: tuple[Term, ...]
    condition: tuple[Literal | Comparison, ...]
    consequence: Literal | Comparison | None = None
    """What stands before the condition: the atom of a choice, say."""


class Aggregate(NamedTuple):
    """An aggregate or a choice. With no function, it is a conditional literal such as `a : b`."""

    function: str
    """`#count`, `#sum`, `#sum+`, `#min` or `#max`."""
    elements: tuple[Element, ...]
    guards: tuple[tuple[str, Term], ...] = ()
    """How its value must compare with each term."""
    nots: int = 0
    of_atoms: bool = False
    """Whether it counts literals, as `{ a; b } = 1` does."""
    offset: int = -1
    shared: tuple[str, ...] = ()
    """After `expansion.py`: the rule's global variables that occur in the elements."""
    is_exact: bool = False
    """As in a `Comparison`."""


Part = Literal | Comparison | Aggregate


class Head(NamedTuple):
    """An atom that a rule can derive, and its condition."""

    atom: Function
    condition: tuple[Literal | Comparison, ...]


class Rule:
    """A statement with a body. Its head is a disjunction, which may be empty, or a choice.

    A directive with a body is a rule too. `#external` and `#project` have their atom for a head,
    and `#show` and `#edge` have their terms inside an atom named SHOWN or EDGE.
    """

    def __init__(
        self,
        head: tuple[Element, ...] | Aggregate | Function,
        body: Iterable[Part],
        place: Place,
        directive: str = "",
        value: Term | None = None,
    ) -> None:
        self.head = (Element((), (), Literal(head)),) if isinstance(head, Function) else head
        self.body = tuple(body)
        self.place = place
        self.directive = directive
        self.value = value
        """That of an `#external`, as in `[free]`."""
        self.is_choice = isinstance(head, Aggregate)
        self.members = self.head.elements if isinstance(self.head, Aggregate) else self.head
        """The elements of the head, whichever form it has."""

    @functools.cached_property
    def heads(self) -> list[Head]:
        return [
            Head(literal.atom, condition)
            for _, condition, literal in self.members
            if isinstance(literal, Literal) and not literal.nots
        ]

    @functools.cached_property
    def is_definite(self) -> bool:
        """Whether it derives exactly one atom."""
        is_single = not self.is_choice and len(self.members) == len(self.heads) == 1
        return is_single and not self.heads[0].condition

    def with_body(self, body: Iterable[Part]) -> "Rule":
        return Rule(self.head, body, self.place, self.directive, self.value)

    def rebuilt(
        self, change: Callable[[Term], Term], change_element: Callable[[Element], Element]
    ) -> "Rule":
        """Applies `change` to the global terms, and `change_element` to each local scope."""

        def part(old: Part) -> Part:
            return aggregate(old) if isinstance(old, Aggregate) else _with_terms(old, change)

        def aggregate(old: Aggregate) -> Aggregate:
            guards = tuple((relation, change(term)) for relation, term in old.guards)
            return old._replace(guards=guards, elements=tuple(map(change_element, old.elements)))

        def member(old: Element) -> Element:
            return change_element(old) if old.condition else with_terms(old, change)

        old = self.head
        head = aggregate(old) if isinstance(old, Aggregate) else tuple(map(member, old))
        value = self.value and change(self.value)
        return Rule(head, map(part, self.body), self.place, self.directive, value)

    @property
    def is_subjective(self) -> bool:
        return any(isinstance(part, Literal) and part.modality for part in self.body)

    @functools.cached_property
    def variables(self) -> list[str]:
        """The global variables of the body."""
        return sorted(set().union(*map(variables_of, self.body)))

    def literals(self) -> Iterator[Literal]:
        """All that the rule reads, in its body and in its head's conditions."""
        yield from literals_in(self.body)
        for _, condition, literal in self.members:
            is_derived = isinstance(literal, Literal) and not literal.nots
            yield from literals_in(condition if is_derived else (literal, *condition))

    def outermost_terms(self) -> Iterator[Term]:
        head = [self.head] if isinstance(self.head, Aggregate) else self.head
        yield from terms_in([*head, *self.body])
        yield from [self.value] if self.value else ()

    def terms(self) -> Iterator[Term]:
        """Every atom and term in it, however deep."""
        return subterms(self.outermost_terms())


class PlainFacts(NamedTuple):
    """A stretch of facts over integers, names and strings. There can be millions, left as text."""

    place: Place


class Unread(NamedTuple):
    """In a very long file, a stretch of ordinary rules that clingo can be given as they stand."""

    place: Place


class Declaration(NamedTuple):
    """A directive that makes no rule, such as `#show p/1.`, `#const` or `#include`."""

    directive: str
    place: Place
    signature: Signature | None = None
    name: str = ""
    """Of a constant, or of an included file."""
    value: Term | None = None
    overrides: bool = False


Statement = Rule | PlainFacts | Unread | Declaration


def is_plain_fact(statement: Statement) -> bool:
    """Whether it is, or could be, part of a stretch of plain facts."""
    if not isinstance(statement, Rule):
        return isinstance(statement, PlainFacts)
    if statement.body or statement.directive or not statement.is_definite:
        return False
    return all(
        isinstance(term, Constant)
        and not (term.is_decimal or is_wide(term.value))
        and not (term.bare and term.value in ("#inf", "#sup"))
        for term in statement.heads[0].atom.arguments
    )


def general_atom(signature: Signature) -> Function:
    """The atom that matches all of a predicate, such as `p(V0,V1)`."""
    return Function(signature.name, tuple(map(Variable, variables(signature.arity))))


def contradiction(negated: Signature, place: Place = NOWHERE) -> Rule:
    """The constraint, which nobody writes, that `p` and `-p` never hold together."""
    pair = negated._replace(name=negated.name[1:]), negated
    return Rule((), [Literal(general_atom(signature)) for signature in pair], place)


def _with_terms(part: Literal | Comparison, change: Callable[[Term], Term]) -> Literal | Comparison:
    if isinstance(part, Comparison):
        return part._replace(terms=tuple(map(change, part.terms)))
    atom = part.atom
    return part._replace(atom=Function(atom.name, tuple(map(change, atom.arguments)), atom.offset))


def with_terms(element: Element, change: Callable[[Term], Term]) -> Element:
    """A copy, with `change` applied to each argument of an atom and each other outermost term."""
    terms, condition, consequence = element
    return Element(
        tuple(map(change, terms)),
        tuple(_with_terms(part, change) for part in condition),
        consequence and _with_terms(consequence, change),
    )


def with_literals(rule: Rule, change: Callable[[Literal], Literal]) -> Rule:
    """A copy, with `change` applied to each literal of the body, in its aggregates too."""

    def plain(old: Literal | Comparison) -> Literal | Comparison:
        return change(old) if isinstance(old, Literal) else old

    def element(old: Element) -> Element:
        consequence = old.consequence and plain(old.consequence)
        return Element(old.terms, tuple(map(plain, old.condition)), consequence)

    def part(old: Part) -> Part:
        is_aggregate = isinstance(old, Aggregate)
        return (
            old._replace(elements=tuple(map(element, old.elements))) if is_aggregate else plain(old)
        )

    return rule.with_body(map(part, rule.body))


def terms_in(parts: Iterable[Part | Element | None], local: bool = True) -> Iterator[Term]:
    """The atoms and the outermost terms. Without `local`, an aggregate gives just its guards."""
    for part in parts:
        if isinstance(part, Literal):
            yield part.atom
        elif isinstance(part, Comparison):
            yield from part.terms
        elif isinstance(part, Aggregate):
            yield from (term for _, term in part.guards)
            yield from terms_in(part.elements if local else ())
        elif part is not None:
            yield from part.terms
            yield from terms_in((part.consequence, *part.condition))


def subterms(terms: Iterable[Term]) -> Iterator[Term]:
    """These terms and all that are inside them, the outer first."""
    found = list(terms)
    for term in found:
        if isinstance(term, Function | Operation):
            found += term.arguments
        elif isinstance(term, Pool):
            found += (inner for alternative in term.alternatives for inner in alternative)
    return iter(found)


def variables_in(*terms: Term) -> set[str]:
    return {term.name for term in subterms(terms) if isinstance(term, Variable)}


def variables_of(part: Part) -> set[str]:
    """Those that it shares with the rest of its rule."""
    shared = part.shared if isinstance(part, Aggregate) else ()
    return variables_in(*terms_in([part], local=False)).union(shared)


def literals_in(parts: Iterable[Part | None]) -> Iterator[Literal]:
    for part in parts:
        if isinstance(part, Literal):
            yield part
        elif isinstance(part, Aggregate):
            for element in part.elements:
                yield from literals_in((*element.condition, element.consequence))

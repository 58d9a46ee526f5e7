"""Lists, for each rule, where values go and what is done with them. All analyses read this."""

import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ..core.names import HIDDEN, MARKERS, Constant, Signature
from ..language.dependencies import Dependencies
from ..language.places import Place
from ..language.rules import Rules
from ..language.tree import (
    Aggregate,
    Comparison,
    Element,
    Function,
    Literal,
    Operation,
    Rule,
    Term,
    Variable,
    contradiction,
    subterms,
    terms_in,
    variables_in,
)

_MODALITIES = {marker: modality for modality, marker in MARKERS.items()}


class Reading(NamedTuple):
    """An atom that a rule reads, in its body or in a condition."""

    atom: Function
    positive: bool
    modality: str = ""
    """`k` or `m` inside braces."""
    element: int = 0
    """Which of its rule's aggregate elements and conditional literals holds it, if any."""
    implied: bool = False
    """Before the colon of a conditional literal, where it binds nothing."""


class Order(NamedTuple):
    """`low < high` or `low <= high`, or the negation, which draws the same line."""

    low: Term
    high: Term
    strict: bool


class Counting(NamedTuple):
    """What one aggregate or choice counts."""

    counts: bool
    """False for `#min` and `#max`, and for a choice without bounds."""
    in_head: bool
    guards: list[Term]
    equated: list[Term]
    tuples: dict[int, Function]
    """By the numbers of its elements."""
    is_sum: bool


@dataclass(eq=False)
class Summary:
    """The terms of one expanded rule, sorted by what the rule does with them."""

    rule: Rule
    heads: list[Function] = field(default_factory=list)
    literals: list[Reading] = field(default_factory=list)
    equal: list[tuple[Term, Term]] = field(default_factory=list)
    unequal: list[tuple[Term, Term]] = field(default_factory=list)
    ordered: list[Order] = field(default_factory=list)
    computed: list[Term] = field(default_factory=list)
    """Terms that must be numbers."""
    results: list[Operation] = field(default_factory=list)
    """Its arithmetic. The value of a sum is here too, with the sign `#sum`."""
    intervals: list[Operation] = field(default_factory=list)
    choice_guards: list[Term] = field(default_factory=list)
    extremes: list[Term] = field(default_factory=list)
    """The weights of `#min` and `#max`."""
    never: set[tuple[Term, Constant]] = field(default_factory=set)
    """Variables, and what a `!=` keeps them from holding."""
    aggregates: list[Counting] = field(default_factory=list)
    shown: list[Term] = field(default_factory=list)
    rivals: list[Function] = field(default_factory=list)
    """Heads whose effect depends on what else holds, as those of a disjunction."""
    guesses: bool = False
    is_constraint: bool = False
    is_nested: bool = False
    """Whether it has a compound term, or arithmetic before a conditional literal's colon."""
    has_conditional: bool = False
    is_bridge: bool = False
    """Whether it is the rule that stands for braces with a `_` inside."""
    global_names: set[str] = field(default_factory=set)

    @property
    def place(self) -> Place:
        return self.rule.place

    @property
    def has_work(self) -> bool:
        """False for a plain fact, of which there can be very many."""
        return bool(
            self.rule.body or self.computed or self.guesses or self.rivals or self.is_constraint
        )

    @property
    def positive(self) -> list[Function]:
        return [literal.atom for literal in self.literals if literal.positive]

    def place_of(self, column: str, against: Collection[object] = ()) -> Place:
        """One rule may hold all of a long WHERE. This finds the condition that tests a column."""
        parts = self.rule.body if self.place.file.is_query else ()
        tests = [part for part in parts if isinstance(part, Comparison)]
        tests.sort(key=lambda test: not any(term in against for term in test.terms))
        name = re.compile(r"(?i)\b" + r"[\W_]*".join(filter(str.isalnum, column)) + r"\b")
        places = (test.place for test in tests if test.place and name.search(test.place.text))
        return next(places, self.place)

    def warning(self, text: str) -> str:
        return f"{self.place}: {text}"

    def with_sources(self, names: Iterable[str]) -> set[str]:
        """Returns these variables, and those from which its equations work them out."""
        found, size = set(names), -1
        while size < (size := len(found)):
            for side, other in (sides for pair in self.equal for sides in (pair, pair[::-1])):
                if isinstance(side, Variable) and side.name in found:
                    found |= variables_in(other)
        return found

    def is_fixed(self, term: Term) -> bool:
        """Whether it has one value in each instance of the rule."""
        return isinstance(term, Constant) or (
            isinstance(term, Variable) and term.name in self.global_names
        )


def summarise(rules: Rules) -> list[Summary]:
    """A bridge is read as the predicate that it stands for, so its own rule is left out."""
    bridges, numbers = rules.bridged.predicates, itertools.count()
    return [
        _Pass(rule, bridges, numbers).summary
        for rule in rules.expanded
        if rule.directive != "#project"
        and not any(head.atom.name in bridges for head in rule.heads)
    ]


def graph_of(summaries: Iterable[Summary]) -> Dependencies[Signature]:
    return Dependencies(
        ([head.signature], [read.atom.signature for read in summary.literals])
        for summary in summaries
        for head in summary.heads
        if summary.literals
    )


def rules_by_head(summaries: Iterable[Summary]) -> dict[Signature, list[tuple[Summary, Function]]]:
    found = {}
    for summary in summaries:
        for head in summary.heads:
            found.setdefault(head.signature, []).append((summary, head))
    return found


def contradictions(summaries: list[Summary]) -> list[Summary]:
    """Those of the constraints that `p` and `-p` never hold together."""
    heads = ((head.signature, rule.place) for rule in summaries for head in rule.heads)
    negated = {signature: place for signature, place in heads if signature.name[0] == "-"}
    return [_Pass(contradiction(*pair), {}, iter(())).summary for pair in negated.items()]


class _Pass:
    """Fills in a summary as it walks over a rule."""

    def __init__(self, rule: Rule, bridges: Mapping[str, str], numbers: Iterator[int]) -> None:
        self.summary = summary = Summary(rule)
        self._bridges, self._numbers = bridges, numbers
        self._scope = 0
        """The number of the element that is being read, or 0 outside all."""
        self._elements: list[Callable[[], object]] = []
        """Each reads one. They wait until the rest of the rule has been read."""
        self._head(rule)
        for part in rule.body:
            if not isinstance(part, Aggregate):
                self._literal(part)
            elif part.function:
                self._aggregate(part, in_head=False)
            else:
                inside = subterms(terms_in([part.elements[0].consequence]))
                summary.is_nested |= any(isinstance(term, Operation) for term in inside)
                summary.has_conditional = True
                self._elements.append(partial(self._conditional, part.elements[0], False, False))
        for read_element in self._elements:
            self._scope += 1
            read_element()
        if summary.guesses and not rule.is_choice and not rule.directive:
            summary.rivals += summary.heads
        if summary.literals and (marked := _MODALITIES.get(summary.literals[-1].atom.name)):
            summary.is_bridge = True
            summary.literals = [read._replace(modality=marked) for read in summary.literals[:-1]]

    def _head(self, rule: Rule) -> None:
        summary, head = self.summary, rule.head
        if isinstance(head, Aggregate):
            self._aggregate(head, in_head=True)
            summary.choice_guards += [term for _, term in head.guards]
        elif rule.directive == "#show":
            summary.shown += map(self._term, rule.heads[0].atom.arguments)
        elif rule.directive == "#edge":  # its ends meet those of all others
            ends = map(self._term, rule.heads[0].atom.arguments)
            summary.heads += [Function(f"{HIDDEN}node", (end,)) for end in ends]
            summary.rivals += summary.heads
        else:
            for member in head:
                if member.condition:
                    self._elements.append(partial(self._conditional, member, True, False))
                elif member.consequence:
                    self._literal(member.consequence, in_head=True)
        has_options = len(rule.members) > 1 or any(member.condition for member in rule.members)
        summary.guesses = rule.is_choice or has_options or rule.directive == "#external"
        summary.is_constraint = not summary.guesses and not rule.heads

    def _term(self, term: Term) -> Term:
        """Notes the variables and the arithmetic in a term, and returns it."""
        if isinstance(term, Variable) and "#" not in term.name:
            self.summary.global_names.add(term.name)
        for argument in term.arguments if isinstance(term, Function | Operation) else ():
            self._term(argument)
        self.summary.is_nested |= isinstance(term, Function)
        if isinstance(term, Operation):
            self.summary.computed += term.arguments
            (self.summary.intervals if term.sign == ".." else self.summary.results).append(term)
        return term

    def _literal(
        self, part: Literal | Comparison, in_head: bool = False, binds: bool = True
    ) -> Function | None:
        """Returns its atom, if any. Without `binds`, the rest matters even where it fails."""
        summary = self.summary
        if isinstance(part, Comparison):
            negated = in_head != part.negated
            # A negated chain fails at any one of its links.
            filters = binds and not in_head and not (negated and len(part.relations) > 1)
            pairs = itertools.pairwise(map(self._term, part.terms))
            for (left, right), relation in zip(pairs, part.relations, strict=True):
                self._compare(left, relation, right, negated, filters)
            return None
        name = part.atom.name
        atom = Function(self._bridges.get(name, name), tuple(map(self._term, part.atom.arguments)))
        if in_head and not part.nots:
            summary.heads.append(atom)
        else:
            modality = name[len(HIDDEN)] if name in self._bridges else ""
            summary.literals.append(Reading(atom, not part.nots, modality, self._scope, not binds))
        return atom

    def _compare(
        self, left: Term, relation: str, right: Term, negated: bool = False, filters: bool = True
    ) -> None:
        summary = self.summary
        if relation not in ("=", "!="):
            low, high = (left, right) if "<" in relation else (right, left)
            summary.ordered.append(Order(low, high, strict="=" not in relation))
        elif (relation == "=") != negated:
            self._equate(left, right)
        else:
            summary.unequal.append((left, right))
            # Inside a condition, the test guards only that element's own variables.
            summary.never |= {
                (term, other)
                for term, other in ((left, right), (right, left))
                if filters
                and isinstance(term, Variable)
                and isinstance(other, Constant)
                and not (self._scope and summary.is_fixed(term))
            }

    def _equate(self, left: Term, right: Term) -> None:
        if isinstance(left, Function) and isinstance(right, Function):
            for pair in zip(left.arguments, right.arguments, strict=False):
                self._equate(*pair)
        else:
            self.summary.equal.append((left, right))

    def _aggregate(self, aggregate: Aggregate, in_head: bool) -> None:
        summary, is_extreme = self.summary, aggregate.function in ("#min", "#max")
        # The elements' weights reach the aggregate's value through an atom that is made up here.
        weight = Variable(f"#weight{next(self._numbers)}")
        name, value = HIDDEN + weight.name, weight if is_extreme else Operation("#count", ())
        if aggregate.function != "#count":
            summary.literals.append(Reading(Function(name, (weight,)), positive=True))
            if not is_extreme:
                summary.results.append(value := Operation("#sum", (weight,)))
        for relation, term in aggregate.guards:
            self._compare(value, relation, self._term(term))
        equated = [term for relation, term in aggregate.guards if relation == "="]
        guards = [term for _, term in aggregate.guards]
        counts, is_sum = bool(guards) and not is_extreme, aggregate.function.startswith("#sum")
        counting = Counting(counts, in_head, guards, equated, {}, is_sum)
        summary.aggregates.append(counting)

        def read(element: Element) -> None:
            terms = tuple(map(self._term, element.terms))
            atom = self._conditional(element, in_head, binds=not in_head)
            counted = (atom,) if aggregate.of_atoms and atom else terms
            counting.tuples[self._scope] = Function(name, counted)
            if terms and aggregate.function != "#count":
                summary.heads.append(Function(name, terms[:1]))
                (summary.extremes if is_extreme else summary.computed).append(terms[0])

        self._elements += [partial(read, element) for element in aggregate.elements]

    def _conditional(self, element: Element, in_head: bool, binds: bool) -> Function | None:
        for literal in element.condition:
            self._literal(literal)
        return element.consequence and self._literal(element.consequence, in_head, binds)

"""Defines the relational fragment: the form that `lowering.py` gives a rule for the join engine.

Its atoms hold only variables and plain values, so that each is a relation to join.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Literal, NamedTuple

from ....kernels.joins.join_plan import Operation
from ..core.names import Constant, Signature
from ..language import tree
from ..language.places import Place

ORDERS = (Operation.LESS, Operation.AT_MOST)
KEY, LOOSE = "__Key", "__Loose"
"""How the variables start that `exact_rules.py` puts in a positive atom: one that should be
computed before the atom is joined, and one that an exact comparison then matches."""
DAY = "__Day"
"""Before a variable that holds a date, this names its day number."""


class Computation(NamedTuple):
    """Arithmetic on one term or two."""

    operation: Operation
    operands: "tuple[Term, ...]"
    place: Place | None
    """None where the engine made it up, and a fault in it is not the user's."""
    written: str = ""
    """Its text, for a warning."""


Plain = str | int | Constant
"""A variable's name, an integer, or any other value."""
Term = Plain | Computation


class Atom(NamedTuple):
    signature: Signature
    arguments: tuple[Plain, ...]


class Comparison(NamedTuple):
    operation: Operation
    left: Term
    right: Term


class Interval(NamedTuple):
    """Binds a variable to each integer from `low` to `high`."""

    variable: str
    low: Computation | int
    high: Computation | int


class Body(NamedTuple):
    """A conjunction, with its literals sorted by kind."""

    positive: tuple[Atom, ...] = ()
    negative: tuple[Atom, ...] = ()
    doubly_negative: tuple[Atom, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    intervals: tuple[Interval, ...] = ()
    aggregates: "tuple[Aggregate, ...]" = ()

    def joined(self, other: "Body") -> "Body":
        return Body._make((*mine, *theirs) for mine, theirs in zip(self, other, strict=True))

    @property
    def atoms(self) -> tuple[Atom, ...]:
        """Those outside aggregates."""
        return self.positive + self.negative + self.doubly_negative

    @property
    def aggregated(self) -> set[Signature]:
        elements = (element for aggregate in self.aggregates for element in aggregate.elements)
        return {atom.signature for element in elements for atom in element.condition.atoms}

    @property
    def negated(self) -> set[Signature]:
        return {atom.signature for atom in self.negative + self.doubly_negative}

    def is_safe(self, outputs: Iterable[Term], given: Iterable[str] = ()) -> bool:
        """Whether the engine can find values for all of its variables, and for the outputs."""
        terms = [*outputs, *(term for atom in self.atoms for term in atom.arguments)]
        terms += [term for test in (*self.comparisons, *self.intervals) for term in test]
        terms += [name for found in self.aggregates for name in (found.result, *found.group)]
        return variables_in(terms) <= bound_by(self, given)


class Element(NamedTuple):
    terms: tuple[Plain, ...]
    condition: Body


class Aggregate(NamedTuple):
    """Binds the variable `result`. The aggregate's guards have become comparisons with that."""

    function: Literal["count", "sum", "min", "max"]
    result: str
    group: tuple[str, ...]
    """The variables that it shares with the rest of its rule."""
    elements: tuple[Element, ...]
    place: Place
    binds_group: bool = False
    """As in xlog's heads: there is a result for just the groups that have a match."""


class Quota(NamedTuple):
    """The bounds of a choice: how many of some atoms must hold, each under its condition."""

    elements: tuple[tuple[Atom, Body], ...]
    least: int | None
    most: int | None
    group: tuple[str, ...] = ()


class Calculation(NamedTuple):
    """A step that keeps the matches which pass some exact comparisons, or assign by them."""

    inputs: tuple[str, ...]
    comparisons: tuple[tree.Comparison, ...] = ()
    """An equation assigns to a variable on its left that has no value yet."""
    has_blanks: bool = False
    wants_pending: bool = False
    """Whether to keep only the matches whose first input is pending."""


class Total(NamedTuple):
    """A step that adds up, or takes the extreme of, elements that may be uncertain or exact.

    The rule's head has the group, and then the total, or a limit that the total must reach.
    """

    function: Literal["sum", "min", "max"]
    elements: Signature
    """The predicate that has the group, a weight, and the rest of each tuple."""
    relation: str | None
    """How the total must compare with the limit, in the direction that more elements take it."""
    has_blanks: bool


class JoinRule(NamedTuple):
    """A rule as the join engine takes it. Several heads are a disjunction."""

    heads: tuple[Atom, ...]
    body: Body
    place: Place
    is_choice: bool = False
    modality: str | None = None
    """Set in a bridge, whose head is K or M of its body."""
    quota: Quota | None = None
    """Of a constraint that applies only where this is missed."""
    step: Calculation | Total | None = None
    """What is done outside the kernels, to all that may match the body, to give the head's rows."""

    @property
    def reads(self) -> set[Signature]:
        counted = (atom for atom, _ in self.quota.elements) if self.quota else ()
        read = {atom.signature for atom in (*self.body.atoms, *counted)} | self.needs_certain
        return read | self.rests_on if self.step else read

    @property
    def rests_on(self) -> set[Signature]:
        """The predicates on whose truth its head's depends. A step's body only says which rows."""
        if self.step is None:
            return self.reads
        return {self.step.elements} if isinstance(self.step, Total) else set()

    @property
    def needs_certain(self) -> set[Signature]:
        conditions = (condition for _, condition in self.quota.elements) if self.quota else ()
        return self.body.aggregated | {atom.signature for body in conditions for atom in body.atoms}

    @property
    def guesses(self) -> bool:
        return self.is_choice or len(self.heads) > 1 or bool(self.step and self.step.has_blanks)


def variables_in(terms: Iterable[Term]) -> set[str]:
    names = set()
    for term in terms:
        if isinstance(term, str):
            names.add(term)
        elif isinstance(term, Computation):
            names |= variables_in(term.operands)
    return names


def substituted(term: Term, change: Callable[[Plain], Plain]) -> Term:
    """Returns the term with `change` applied to each variable and value in it."""
    if isinstance(term, Computation):
        return term._replace(operands=tuple(substituted(part, change) for part in term.operands))
    return change(term)


def assignment(comparison: Comparison, bound: Collection[str]) -> tuple[str, Term] | None:
    """The variable that an equation gives a value to, and that value."""
    if comparison.operation != Operation.EQUAL:
        return None

    def is_known(term: Term) -> bool:
        return all(name in bound for name in variables_in([term]))

    unknown, value = comparison[1:] if is_known(comparison.right) else comparison[:0:-1]
    if not is_known(value) or is_known(unknown):
        return None
    while isinstance(unknown, Computation):
        if unknown.operation not in (Operation.ADD, Operation.SUBTRACT):
            return None
        adds, (left, right) = unknown.operation == Operation.ADD, unknown.operands
        if is_known(right):
            undo = Operation.SUBTRACT if adds else Operation.ADD
            unknown, value = left, Computation(undo, (value, right), None)
        elif is_known(left):
            operands = (value, left) if adds else (left, value)
            unknown, value = right, Computation(Operation.SUBTRACT, operands, None)
        else:
            return None
    assert isinstance(unknown, str)
    return unknown, value


def bound_by(body: Body, given: Iterable[str] = ()) -> set[str]:
    """The variables that the engine can find values for."""
    bound = variables_in(term for atom in body.positive for term in atom.arguments) | set(given)
    while True:
        before = len(bound)
        bound |= {found[0] for test in body.comparisons if (found := assignment(test, bound))}
        bound |= {name for name, *ends in body.intervals if variables_in(ends) <= bound}
        for aggregate in body.aggregates:
            if aggregate.binds_group or bound.issuperset(aggregate.group):
                bound |= {aggregate.result, *aggregate.group}
        if len(bound) == before:
            return bound

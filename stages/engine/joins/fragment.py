"""The relational fragment: the form that `lowering.py` gives a rule for the join engine.

Its atoms hold only variables and plain values, so that each is a relation to join.
"""

from collections.abc import Collection, Iterable, Iterator
from typing import Literal, NamedTuple

from ....kernels.joins.join_plan import Operation
from ..core.names import Constant, Signature
from ..language.places import Place


class Symbol(NamedTuple):
    """A value that is no integer."""

    kind: Literal["constant", "negated", "string", "#inf", "#sup"]
    text: str = ""

    @classmethod
    def of(cls, constant: Constant) -> "int | Symbol":
        if isinstance(value := constant.value, int):
            return value
        if not constant.bare:
            return cls("string", value)
        if value in ("#inf", "#sup"):
            return cls(value)
        return cls("negated", value[1:]) if value[0] == "-" else cls("constant", value)


class Computation(NamedTuple):
    operation: Operation
    operands: "tuple[Term, ...]"
    place: Place | None
    """None where the engine made it up, and a fault in it is not the user's."""
    written: str = ""
    """Its text, for a warning."""


Plain = str | int | Symbol
"""A text is the name of a variable."""
Term = Plain | Computation


class Atom(NamedTuple):
    signature: Signature
    arguments: tuple[Plain, ...]


class Comparison(NamedTuple):
    operation: Operation
    left: Term
    right: Term


class Interval(NamedTuple):
    variable: str
    low: Computation | int
    high: Computation | int


class Body(NamedTuple):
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

    def variables(self) -> set[str]:
        terms: list[Term] = [term for atom in self.atoms for term in atom.arguments]
        terms += [side for comparison in self.comparisons for side in comparison[1:]]
        terms += [term for interval in self.intervals for term in interval]
        terms += [name for one in self.aggregates for name in (one.result, *one.group)]
        return variables_in(terms)


class Element(NamedTuple):
    terms: tuple[Plain, ...]
    condition: Body


class Aggregate(NamedTuple):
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

    @property
    def conditions(self) -> set[Signature]:
        return {atom.signature for _, condition in self.elements for atom in condition.atoms}


class JoinRule(NamedTuple):
    heads: tuple[Atom, ...]
    body: Body
    place: Place
    is_choice: bool = False
    modality: str | None = None
    """Set in a bridge, whose head is K or M of its body."""
    quota: Quota | None = None
    """Of a constraint that applies only where this is missed."""

    @property
    def reads(self) -> set[Signature]:
        counted = (atom for atom, _ in self.quota.elements) if self.quota else ()
        return {atom.signature for atom in (*self.body.atoms, *counted)} | self.needs_certain

    @property
    def needs_certain(self) -> set[Signature]:
        return self.body.aggregated | (self.quota.conditions if self.quota else set())

    @property
    def guesses(self) -> bool:
        return self.is_choice or len(self.heads) > 1


def variables_in(terms: Iterable[Term]) -> set[str]:
    return {leaf for term in terms for leaf in leaves(term) if isinstance(leaf, str)}


def leaves(term: Term) -> Iterator[Plain]:
    if isinstance(term, Computation):
        for operand in term.operands:
            yield from leaves(operand)
    else:
        yield term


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
        bound |= {found[0] for one in body.comparisons if (found := assignment(one, bound))}
        bound |= {one.variable for one in body.intervals if variables_in(one[1:]) <= bound}
        for aggregate in body.aggregates:
            if aggregate.binds_group or bound.issuperset(aggregate.group):
                bound |= {aggregate.result, *aggregate.group}
        if len(bound) == before:
            return bound

"""Lowers a rule of the tree into the relational fragment, or says why it lies outside that."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from ....kernels.joins.join_plan import Operation
from ..core.names import HIDDEN, MARKERS, Constant, Signature
from ..language import tree
from ..language.values import spell
from .fragment import (
    Aggregate,
    Atom,
    Body,
    Comparison,
    Computation,
    Element,
    Interval,
    JoinRule,
    Plain,
    Quota,
    Term,
    variables_in,
)

SHOWN = "#show "
"""Before a predicate's name, it stands for the terms of that form which `#show` statements give."""

_OPERATIONS = {
    ("-", 1): Operation.NEGATE,
    ("~", 1): Operation.COMPLEMENT,
    ("|", 1): Operation.ABSOLUTE,
    ("+", 2): Operation.ADD,
    ("-", 2): Operation.SUBTRACT,
    ("*", 2): Operation.MULTIPLY,
    ("/", 2): Operation.DIVIDE,
    ("\\", 2): Operation.REMAINDER,
    ("**", 2): Operation.POWER,
    ("&", 2): Operation.AND,
    ("?", 2): Operation.OR,
    ("^", 2): Operation.XOR,
}
_RELATIONS = {
    "=": Operation.EQUAL,
    "!=": Operation.UNEQUAL,
    "<": Operation.LESS,
    "<=": Operation.AT_MOST,
}
_MODALITIES = {Signature(marker, 0): modality for modality, marker in MARKERS.items()}
# Choosing an order takes the cube of this.
_MOST_PARTS = 128
UNBOUND = "a variable that only an equation or a pair of bounds can bind"
_TRUE = (tree.Element((), (), tree.Comparison((), ())),)
_FALSE = Comparison(Operation.EQUAL, 0, 1)


class OutsideError(Exception):
    """A rule cannot be lowered. The message names what it has that the fragment lacks."""


class Lowering:
    """Lowers a program's expanded rules. Arithmetic and intervals move into the body."""

    def __init__(self) -> None:
        self.values: set[Constant] = set()
        """The values that the codes must leave room for."""
        self._numbers = itertools.count()
        self._added: list[JoinRule] = []
        self._body = Body()

    def lower(self, rule: tree.Rule) -> list[JoinRule]:
        self._place, self._added = rule.place, []
        if rule.directive not in ("", "#show"):
            raise OutsideError(f"a {rule.directive} statement")
        body = self._conjunction(rule.body)
        markers = [atom for atom in body.positive if atom.signature in _MODALITIES]
        self._body = body._replace(positive=tuple(a for a in body.positive if a not in markers))
        modality = _MODALITIES[markers[0].signature] if markers else None
        found = list(self._rules_of(rule))
        for heads, whole, *_ in found:
            if not whole.is_safe(term for atom in heads for term in atom.arguments):
                raise OutsideError(UNBOUND)
        return self._added + [lowered._replace(modality=modality) for lowered in found]

    def _rules_of(self, rule: tree.Rule) -> Iterator[JoinRule]:
        head, body, place = rule.head, self._body, rule.place
        if rule.directive:
            if not (shown := shown_atom(rule)):
                raise OutsideError("a shown term that is no atom")
            atom = self._atom(shown)._replace(signature=shown_as(shown.signature))
            yield JoinRule((atom,), self._body, place)
        elif head == _TRUE:
            return
        elif not isinstance(head, tree.Aggregate):
            if any(member.condition for member in head):
                raise OutsideError("a condition in a disjunction")
            atoms = tuple(map(self._head_atom, head))
            if atoms[1:] and self._body is not body:
                raise OutsideError("arithmetic or an interval in a disjunction")
            yield JoinRule(atoms, self._body, place)
        elif head.of_atoms:
            elements = []
            for element in head.elements:
                self._body = self._conjunction(element.condition)
                elements.append((self._head_atom(element), self._body))
            self._body = body
            yield from (JoinRule((atom,), body.joined(own), place, True) for atom, own in elements)
            if head.guards:
                yield JoinRule((), body, place, quota=self._quota(head, elements))
        else:
            raise OutsideError("an aggregate in the head")

    def _quota(self, head: tree.Aggregate, elements: Sequence[tuple[Atom, Body]]) -> Quota:
        lower, upper = [], []
        for relation, term in head.guards:
            if not isinstance(bound := self._term(term), int) or relation == "!=":
                raise OutsideError("a choice whose bound is not a plain number")
            lower += [bound + (relation == ">")] * ("<" not in relation)
            upper += [bound - (relation == "<")] * (">" not in relation)
        least, most = max(lower, default=None), min(upper, default=None)
        return Quota(tuple(elements), least, most, head.shared)

    def _head_atom(self, element: tree.Element) -> Atom:
        if not isinstance(literal := element.consequence, tree.Literal) or literal.nots:
            raise OutsideError("a comparison or a negation in the head")
        return self._atom(literal.atom)

    def _conjunction(self, parts: Sequence[tree.Part]) -> Body:
        around, self._body = self._body, Body()
        for part in parts:
            if isinstance(part, tree.Aggregate):
                self._aggregate(part)
            elif isinstance(part, tree.Literal):
                atom = self._atom(part.atom)
                atom = self._projected(atom) if part.nots else atom
                self._add(**{Body._fields[part.nots]: (atom,)})
            elif part.terms:
                terms = list(map(self._term, part.terms))
                links = list(zip(terms, part.relations, terms[1:], strict=False))
                self._compare(links, part.negated)
            else:
                self._add(comparisons=(_FALSE,) * part.negated)
        body, self._body = self._body, around
        return body

    def _add(self, **parts: Any) -> None:
        self._body = self._body.joined(Body(**parts))
        if sum(map(len, self._body)) > _MOST_PARTS:
            raise OutsideError(f"over {_MOST_PARTS} literals and intervals")

    def _compare(self, links: Sequence[tuple[Term, str, Term]], negated: bool) -> None:
        if negated and len(links) != 1:
            raise OutsideError("`not` before several bounds, or none")
        for left, relation, right in links:
            relation = tree.OPPOSITES[relation] if negated else relation
            if relation not in _RELATIONS:
                left, relation, right = right, tree.MIRRORED[relation], left
            self._add(comparisons=(Comparison(_RELATIONS[relation], left, right),))

    def _projected(self, atom: Atom) -> Atom:
        """Under `not`, `_` means that there is no such value at all."""
        kept = [term for term in atom.arguments if not _is_anonymous(term)]
        if len(kept) == len(atom.arguments):
            return atom
        names = tuple(sorted(variables_in(kept)))
        some = Atom(Signature(f"{HIDDEN}any{next(self._numbers)}", len(names)), names)
        self._added.append(JoinRule((some,), Body((atom,)), self._place))
        return some

    def _aggregate(self, aggregate: tree.Aggregate) -> None:
        function: Any = aggregate.function.strip("#+")
        elements = self._tuples(aggregate)
        result, place = self._fresh(), self._place.at(aggregate.offset)
        self._add(aggregates=[Aggregate(function, result, aggregate.shared, (*elements,), place)])
        links = [(result, relation, self._term(term)) for relation, term in aggregate.guards]
        self._compare(links, aggregate.nots == 1)

    def _tuples(self, aggregate: tree.Aggregate) -> list[Element]:
        if not aggregate.function:
            raise OutsideError("a conditional literal")
        elements, kinds = [], {}
        for element in aggregate.elements:
            around, self._body = self._body, self._conjunction(element.condition)
            if aggregate.of_atoms:
                atom = self._head_atom(element)
                self._add(positive=(atom,))
                terms = (kinds.setdefault(atom.signature, len(kinds)), *atom.arguments)
                if any(map(_is_anonymous, terms)):
                    raise OutsideError("`_` in a counted atom")
            else:
                terms = tuple(map(self._plain, element.terms))
            if aggregate.function != "#count" and not terms:
                raise OutsideError("an aggregate's element with no weight")
            if aggregate.function == "#sum+":
                self._add(comparisons=(Comparison(Operation.LESS, 0, terms[0]),))
            condition, self._body = self._body, around
            if not condition.is_safe(terms, aggregate.shared):
                raise OutsideError(UNBOUND)
            elements.append(Element(terms, condition))
        return elements

    def _atom(self, atom: tree.Function) -> Atom:
        return Atom(atom.signature, tuple(map(self._plain, atom.arguments)))

    def _fresh(self, mark: str = "#") -> str:
        return f"{mark}{next(self._numbers)}"

    def _plain(self, written: tree.Term) -> Plain:
        term = self._term(written)
        if not isinstance(term, Computation):
            return term
        if any(map(_is_anonymous, variables_in([term]))):
            raise OutsideError("arithmetic on `_`")
        self._add(comparisons=(Comparison(Operation.EQUAL, name := self._fresh(), term),))
        return name

    def _term(self, term: tree.Term) -> Term:
        if isinstance(term, tree.Variable):
            # Each element is joined by itself, so its variables can keep their own names.
            name = term.name.partition("#")[0]
            return self._fresh("?") if name == "_" else name
        if isinstance(term, Constant):
            self.values.add(term)
            return term.value if isinstance(term.value, int) else term
        if not isinstance(term, tree.Operation):
            raise OutsideError("a compound term")
        operands = tuple(map(self._term, term.arguments))
        place, text = self._place.at(term.offset), spell(term, nested=True)
        if term.sign != "..":
            return Computation(_OPERATIONS[term.sign, len(operands)], operands, place, text)
        # Adding nothing is how a bound is made to be a number.
        low, high = (
            end if isinstance(end, int) else Computation(Operation.ADD, (end, 0), place, text)
            for end in operands
        )
        self._add(intervals=(Interval(name := self._fresh(), low, high),))
        return name


def _is_anonymous(term: Plain) -> bool:
    return isinstance(term, str) and term[0] == "?"


def shown_atom(show: tree.Rule) -> tree.Function | None:
    """Returns the term of a `#show`, if it has the form of an atom."""
    (term,) = show.heads[0].atom.arguments
    return term if isinstance(term, tree.Function) and term.name not in ("", "-") else None


def shown_as(signature: Signature) -> Signature:
    return signature._replace(name=SHOWN + signature.name)

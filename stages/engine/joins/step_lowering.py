"""Lowers the parts of a rule that the kernels cannot do, to *steps* between the joins.

A step is a rule of its own. It lists what may match the body so far, computes on those columns,
and gives a predicate that the rest of the body is joined with.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..core.names import HIDDEN, Signature
from ..language import tree
from .fragment import (
    DAY,
    KEY,
    LOOSE,
    Atom,
    Body,
    Calculation,
    JoinRule,
    Plain,
    Total,
    bound_by,
    variables_in,
)
from .lowering import UNBOUND, Lowering, OutsideError

# For a total that more elements raise: each relation, as whether it reaches or passes its limit.
_AS_RISING = {
    ">=": [(">=", False)],
    ">": [(">", False)],
    "<": [(">=", True)],
    "<=": [(">", True)],
    "=": [(">=", False), (">", True)],
}


class StepLowering(Lowering):
    """Also takes exact comparisons, and the aggregates for which `is_step` is true."""

    def __init__(self) -> None:
        super().__init__()
        self.is_step: Callable[[tree.Aggregate], bool] = lambda aggregate: aggregate.is_exact
        self.has_blanks = False
        """Whether a variable of the next rule can hold a blank number."""
        self._outer = Body()

    def lower(self, rule: tree.Rule) -> list[JoinRule]:
        self._outer = Body()
        return super().lower(rule)

    def _rules_of(self, rule: tree.Rule) -> Iterator[JoinRule]:
        self._outer = self._body
        return super()._rules_of(rule)

    def _conjunction(self, parts: Sequence[tree.Part]) -> Body:
        waiting = [p for p in parts if isinstance(p, tree.Aggregate) or getattr(p, "is_exact", 0)]
        around = self._body
        self._body = super()._conjunction([part for part in parts if part not in waiting])
        for part in waiting:
            self._bind_shared(part)
            self._pair_up(part)
        waiting = [part for part in waiting if not self._count_days(part)]
        while waiting:
            done = next(
                filter(None, (self._take(waiting, body) for body in self._contexts())), None
            )
            if not done:
                raise OutsideError(UNBOUND)
            waiting = [part for part in waiting if not any(part is other for other in done)]
        body, self._body = self._body, around
        return body

    def _contexts(self) -> Iterator[Body]:
        """Yields what a step could be computed on, from the least to the most."""
        for body in (self._body, self._body.joined(self._outer)):
            keys = {name for name in _variables(body.positive) if name.startswith(KEY)}
            keys -= _variables(atom for atom in body.positive if _is_step(atom))
            ready = tuple(atom for atom in body.positive if keys.isdisjoint(atom.arguments))
            yield from (_evaluable(body._replace(positive=ready)), _evaluable(body))

    def _take(self, waiting: Sequence[Any], context: Body) -> list[tree.Part]:
        """Lowers all the comparisons that a context allows, or else one aggregate."""
        inputs = sorted(name for name in bound_by(context) if name[0] != "?")
        bound, taken, comparisons = dict.fromkeys(inputs), [], []
        others = [part for part in waiting if isinstance(part, tree.Comparison)]
        # Each test goes as early as it can, since it may guard what is computed after it.
        while ready := [(p, found) for p in others if (found := _oriented(p, bound))]:
            part, found = min(ready, key=lambda pair: not _names(pair[1].terms) <= bound.keys())
            others = [other for other in others if other is not part]
            bound |= dict.fromkeys(_names(found.terms))
            taken.append(part)
            comparisons.append(found)
        if taken:
            self._note_values(comparisons)
            step = Calculation(tuple(inputs), tuple(comparisons), self.has_blanks)
            self._add(positive=(self._step(step, context, bound),))
            return taken
        for aggregate in (part for part in waiting if isinstance(part, tree.Aggregate)):
            limits = [term for sign, term in aggregate.guards if sign != "=" or aggregate.nots]
            needed = {*aggregate.shared, *(_names(limits) if self.is_step(aggregate) else ())}
            if needed <= bound.keys():
                outer, self._outer = self._outer, context
                (self._total if self.is_step(aggregate) else self._aggregate)(aggregate)
                self._outer = outer
                return [aggregate]
        return []

    def _note_values(self, comparisons: Iterable[tree.Comparison]) -> None:
        for term in tree.subterms(term for test in comparisons for term in test.terms):
            if isinstance(term, tree.Function):
                raise OutsideError("a compound term")
            if isinstance(term, tree.Constant):
                self.values.add(term)

    def _new_atom(self, role: str, arguments: Iterable[Plain]) -> Atom:
        terms = tuple(arguments)
        return Atom(Signature(f"{HIDDEN}{role}{next(self._numbers)}", len(terms)), terms)

    def _step(self, step: Calculation | Total, context: Body, arguments: Iterable[Plain]) -> Atom:
        atom = self._new_atom("step", arguments)
        self._added.append(JoinRule((atom,), context, self._place, step=step))
        return atom

    def _count_days(self, part: tree.Part) -> bool:
        """Lowers the assignment of a day number, over just its date's atom. Says if it did."""
        match part:
            case tree.Comparison((tree.Variable(name), _)) if name.startswith(DAY):
                days = name.partition("#")[0]
            case _:
                return False
        date = days.removeprefix(DAY)
        body = self._body.joined(self._outer)
        if not (atom := next((a for a in body.positive if date in a.arguments), None)):
            return False
        self._note_values([part])
        context = _evaluable(Body((atom,), comparisons=body.comparisons))
        self._add(positive=(self._step(Calculation((date,), (part,)), context, (date, days)),))
        return True

    def _bind_shared(self, part: tree.Part) -> None:
        """In an element, has `L = X` test each value that X has outside, and not assign to it.

        A pending value may equal one that has another code.
        """
        if self.has_blanks and isinstance(part, tree.Comparison) and part.relations == ("=",):
            shared = _names(part.terms) & bound_by(self._outer) - bound_by(self._body)
            if names := tuple(sorted(shared)):
                self._add(
                    positive=(self._step(Calculation(names), _evaluable(self._outer), names),)
                )

    def _pair_up(self, part: tree.Part) -> None:
        """Keeps `p(L), q(X), L = X` from trying all pairs: only a pending value needs to."""
        match part:
            case tree.Comparison((tree.Variable(loose), tree.Variable(other)), ("=",)):
                names = (loose := loose.partition("#")[0]), other.partition("#")[0]
            case _:
                return
        atoms = [next((a for a in self._body.positive if n in a.arguments), None) for n in names]
        # Elsewhere, a date may equal a number. A query never compares those.
        is_alike = loose.startswith(LOOSE) or self._place.file.is_query
        if not (is_alike and atoms[0] and atoms[1]):
            return
        if _variables([atoms[0]]) & _variables([atoms[1]]):
            return
        every, pending = (
            [
                self._step(Calculation((name,), wants_pending=wanted), Body((atom,)), [name])
                for name, atom in zip(names, atoms, strict=True)
                if atom
            ]
            for wanted in (False, True)
        )
        pair = self._new_atom("pair", names)
        rules = [(pair._replace(arguments=(loose, loose)), every[:1])]
        rules += [(pair, [pending[0], every[1]]), (pair, [every[0], pending[1]])]
        self._added += [JoinRule((head,), Body((*body,)), self._place) for head, body in rules]
        self._add(positive=(pair,))

    def _total(self, aggregate: tree.Aggregate) -> None:
        context, group = self._outer, aggregate.shared
        function: Any = {"#min": "min", "#max": "max"}.get(aggregate.function, "sum")
        total = Total(function, self._elements(aggregate), None, self.has_blanks)
        guards = list(aggregate.guards)
        for relation, term in guards:
            if not _names([term]) <= bound_by(context):  # the total is assigned
                guards.remove((relation, term))
                result = self._plain(term)
                self._add(positive=(self._step(total, context, (*group, result)),))
                tests = [
                    tree.Comparison((term, other), (sign,), False, True) for sign, other in guards
                ]
                outer, self._outer = self._outer, self._body.joined(context)
                self._body = self._body.joined(self._conjunction(tests))
                self._outer = outer
                return
        holds = Body()
        for relation, term in guards:
            around, self._body = self._body, Body()
            limit = self._plain(term)
            computed, self._body = self._body, around.joined(self._body)
            context = context.joined(computed)
            reached = self._reached(total, relation.replace("!", ""), context, (*group, limit))
            holds = holds.joined(self._negation(reached, context) if relation == "!=" else reached)
        for _ in range(aggregate.nots):
            holds = self._negation(holds, context)
        self._body = self._body.joined(holds)

    def _reached(self, total: Total, relation: str, context: Body, terms: Sequence[Plain]) -> Body:
        """Returns the literals which say that a total compares so with its limit."""
        turned = (
            tree.MIRRORED if total.function == "min" else {sign: sign for sign in tree.MIRRORED}
        )
        found = Body()
        for sign, is_negated in _AS_RISING[turned[relation]]:
            atom = self._step(total._replace(relation=turned[sign]), context, terms)
            found = found.joined(Body(negative=(atom,)) if is_negated else Body((atom,)))
        return found

    def _negation(self, literals: Body, context: Body) -> Body:
        if len(literals.atoms) == 1 and literals.positive:
            return Body(negative=literals.positive)
        names = tuple(sorted(_variables(literals.atoms)))
        domain = self._step(Calculation(names), context, names)
        atom = self._new_atom("all", names)
        self._added.append(JoinRule((atom,), literals.joined(Body((domain,))), self._place))
        return Body(negative=(atom,))

    def _elements(self, aggregate: tree.Aggregate) -> Signature:
        """Adds the rules for a predicate with a row for each tuple of each group."""
        group, domain, tuples = aggregate.shared, None, self._tuples(aggregate)
        longest = max((len(terms) for terms, _ in tuples), default=0)
        is_count = aggregate.function == "#count"
        signature = self._new_atom("element", [0] * (len(group) + is_count + longest + 1)).signature
        for terms, condition in tuples:
            if not condition.is_safe((*terms, *group)):
                domain = domain or self._step(Calculation(group), self._outer, group)
                condition = condition.joined(Body((domain,)))
            padded = (*[1] * is_count, *terms, *[0] * (longest - len(terms)), len(terms))
            head = Atom(signature, (*group, *padded))
            self._added.append(JoinRule((head,), condition, self._place))
        return signature


def _is_step(atom: Atom) -> bool:
    return atom.signature.name.startswith(f"{HIDDEN}step")


def _variables(atoms: Iterable[Atom]) -> set[str]:
    return variables_in(term for atom in atoms for term in atom.arguments)


def _names(terms: Iterable[tree.Term]) -> set[str]:
    return {name.partition("#")[0] for name in tree.variables_in(*terms)}


def _evaluable(body: Body) -> Body:
    """Returns the positive part of a body, without what needs a variable that it does not bind."""
    bound = bound_by(body)
    return Body(
        body.positive,
        comparisons=tuple(test for test in body.comparisons if variables_in(test) <= bound),
        intervals=tuple(test for test in body.intervals if variables_in(test) <= bound),
        aggregates=tuple(found for found in body.aggregates if found.result in bound),
    )


def _oriented(comparison: tree.Comparison, bound: Iterable[str]) -> tree.Comparison | None:
    """Returns the comparison if it can be done, with any variable that it assigns on its left."""
    known = set(bound)
    if _names(comparison.terms) <= known:
        return comparison
    unknown, value = sorted(comparison.terms, key=lambda term: _names([term]) <= known)
    if comparison.relations != ("=",) or not _names([value]) <= known:
        return None
    while isinstance(unknown, tree.Operation) and unknown.sign in "+-" and unknown.arguments[1:]:
        (left, right), adds = unknown.arguments, unknown.sign == "+"
        if _names([right]) <= known:
            unknown, value = left, tree.Operation("-" if adds else "+", (value, right))
        elif _names([left]) <= known:
            unknown, value = right, tree.Operation("-", (value, left) if adds else (left, value))
        else:
            return None
    is_variable = isinstance(unknown, tree.Variable)
    return comparison._replace(terms=(unknown, value)) if is_variable else None

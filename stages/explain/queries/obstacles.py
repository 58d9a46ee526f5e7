"""Says why an atom of a query's rules does not hold: what stops each way of deriving it."""

import itertools
from collections.abc import Iterable, Sequence

from ...engine.language.tree import (
    Aggregate,
    Comparison,
    Head,
    Literal,
    Operation,
    Part,
    Rule,
    Variable,
    variables_in,
)
from ...engine.language.values import Atom, Binding, evaluate, signature_of
from ..ground import GroundAggregate, GroundLiteral, GroundPart, Instance
from ..reasons import MOST_INSTANCES, MOST_RULES, Scope
from ..stops import Stop, stops
from ..wording import Reason, label, more, reason
from .asked_rows import QUESTION
from .derivations import Derivations
from .statements import placed


class QueryReasons(Derivations):
    """Builds the whole tree of reasons for a program that has queries."""

    def _fails(self, call: Atom, scope: Scope) -> list[Reason]:
        if not self._is_of_a_query(call):
            return super()._fails(call, scope)
        demand, opened = self._demand, self._demand.index.places.opened(call)
        live = demand.instances_of(call) if call in self._slice.atoms else []
        if opened != call and not live and (others := list(demand.answers(opened))):
            return [node for atom in others[:MOST_INSTANCES] for node in self._given(atom, scope)]
        if (gloss := self._gloss(call)) and gloss.kind == "value" and None not in call:
            for other in demand.answers((*call[:-1], None)):
                if self._truth(GroundLiteral(other), scope):
                    return self._atom(other, scope)
        below, definitions = [], list(demand.rules_for(opened))
        for rule, head, given in definitions[:MOST_RULES]:
            own = list(dict.fromkeys(instance for instance in live if instance.source is rule))
            below += self._obstacles(rule, head, given, opened, own, scope)
        below += more(len(definitions) - MOST_RULES, "ways")
        return self._node(call, False, below)

    def _obstacles(
        self,
        rule: Rule,
        head: Head,
        given: Binding,
        call: Atom,
        live: Sequence[Instance],
        scope: Scope,
    ) -> list[Reason]:
        """Says what stops each instance of a rule, but for those that suppose another filling."""
        at_literals, are_all = stops(self._demand, rule, head, given, call, kept="=")
        ways = [*live, *(stop for some in at_literals for stop in some)]
        ways = [way for way in ways if not self._supposes_otherwise(way, scope)] or ways
        found = []
        for way in ways[:MOST_INSTANCES]:
            is_stop = isinstance(way, Stop)
            found += self._ended(rule, way, scope) if is_stop else self._hindered(rule, way, scope)
        found += more(len(ways) - MOST_INSTANCES, "like these")
        return found + ([] if are_all else [reason("omitted", "and further rows, not followed")])

    def _supposes_otherwise(self, way: Instance | Stop, scope: Scope) -> bool:
        """Whether it gives a blank or a value what that does not have here."""

        def is_false(atom: Atom) -> bool:
            return self._truth(GroundLiteral(atom), scope) is False

        for atom in way.matched if isinstance(way, Stop) else _needed_by(way):
            gloss, predicate = self._gloss(atom), self._demand.tables.get(signature_of(atom))
            if gloss and gloss.kind == "value" and is_false(atom):
                if not all(map(is_false, self._demand.answers((*atom[:-1], None)))):
                    return True
            elif predicate and predicate.is_cell:
                fact = next(predicate.facts(atom), None)
                if fact and fact.blank and is_false(fact.blank.atom(atom[-1])):
                    return True
        return False

    def _hindered(self, rule: Rule, instance: Instance, scope: Scope) -> list[Reason]:
        """Says why an instance that grounding kept does not hold here."""
        parts, beliefs = sorted(instance.parts.items()), self._beliefs
        for position, ground in parts:
            if self._truth(ground, scope) is False:
                if not isinstance(part := rule.body[position], Comparison):
                    found = self._of_part(part, ground, scope)
                    return self._sought(part, rule, instance.binding, scope, found)
                found = self._comparison(part, rule, instance.binding, scope, False, ground)
                return found or self._unmet(part, rule, instance.binding, scope)
        by_literal = {beliefs.literal(ground): position for position, ground in parts}
        clash = [by_literal[n] for n in beliefs.least(scope.assumptions, list(by_literal))]
        below = [self._needed(rule.body[n], instance.parts[n], rule, scope) for n in clash]
        return [reason("clash", "these never hold together", below)]

    def _needed(self, part: Part, ground: GroundPart, rule: Rule, scope: Scope) -> Reason:
        """Says what a part of a body asks for."""
        words = self._words
        if isinstance(part, Comparison) and part.place:
            state = {True: "is true", False: "is false", None: "has the outcome that is needed"}
            text = f"{words.quoted(part.place)} {state[words.truth_of(part)]}"
            return placed("condition", text, part.place)
        if isinstance(ground, GroundAggregate):
            assert isinstance(part, Aggregate)
            text = f"the total is as {words.quoted(rule.place)} needs it"
            return placed("condition", text, rule.place, self._total(part, ground, scope))
        if self._gloss(ground.atom) or signature_of(ground.atom) in words.feeds:
            return reason("condition", words.said(ground.atom, not ground.nots))
        return reason("condition", "it is not so that " * ground.nots + label(ground.atom))

    def _ended(self, rule: Rule, stop: Stop, scope: Scope) -> list[Reason]:
        """Says why grounding dropped an instance."""
        step, binding, matched, is_undefined = stop
        for atom in (own for own in matched if self._truth(GroundLiteral(own), scope) is False):
            return self._atom(atom, scope)
        part = step.part if step else None
        if isinstance(part, Comparison):
            found = self._comparison(part, rule, binding, scope, False)
            return found or self._unmet(part, rule, binding, scope)
        if step is None or is_undefined:
            below = [node for atom in matched for node in self._given(atom, scope)]
            return self._undefined(rule, below) if is_undefined else below
        if isinstance(part, Aggregate):
            return self._read(part, binding, scope)
        assert isinstance(part, Literal)
        if variables_in(part.atom) <= binding.keys():
            ground = GroundLiteral(evaluate(part.atom, binding), part.nots, part.modality)
            found = self._of_part(part, ground, scope)
        else:
            call = list(step.call(binding))
            for at, _, value in step.limits_under(binding) if self._kind_of(part) == "cell" else ():
                call[at + 1] = value
            found = self._atom(tuple(call), scope)
        return self._sought(part, rule, binding, scope, found)

    def _sought(
        self, literal: Part, rule: Rule, binding: Binding, scope: Scope, found: list[Reason]
    ) -> list[Reason]:
        """Puts the reasons why a literal fails under the equation whose value it looked for."""
        if not isinstance(literal, Literal) or literal.nots or literal.modality:
            return found
        kind, arguments = self._kind_of(literal), literal.atom.arguments
        is_a_row = kind is None and literal.atom.signature in self._words.feeds
        names = variables_in(*(arguments if is_a_row else arguments[-1:])) & binding.keys()
        for part in rule.body:
            if not isinstance(part, Comparison) or part.relations != ("=",) or not part.place:
                continue
            if not any(isinstance(term, Variable) and term.name in names for term in part.terms):
                continue
            others = (rule.body[position] for position in self._read_by(part, rule))
            read = (self._read(own, binding, scope) for own in others if own is not literal)
            below, truth = [*found, *itertools.chain(*read)], self._words.truth_of(part)
            is_plumbing = part.place.file.path == QUESTION or part.place in self._words.measures
            if is_plumbing or not (is_a_row or kind in ("cell", "value")):
                return below
            if truth is None:
                return self._resting_on(part.place, below)
            text = f"{self._words.quoted(part.place)} is not {str(truth).lower()}"
            return [placed("condition", text, part.place, below)]
        return found

    def _unmet(self, part: Comparison, rule: Rule, binding: Binding, scope: Scope) -> list[Reason]:
        """Explains the failure of a comparison that the query does not have, by what it reads."""
        names = variables_in(*part.terms)
        below = [
            node
            for other in rule.body
            if isinstance(other, Literal) and not other.nots and variables_in(other.atom) & names
            for node in self._read(other, binding, scope)
        ]
        is_a_value = (
            part.terms[0] == part.terms[-1] or not variables_in(*part.terms) <= binding.keys()
        )
        is_computed = any(isinstance(term, Operation) for term in part.terms) and not part.range
        return self._undefined(rule, below) if is_a_value and is_computed else below

    def _undefined(self, rule: Rule, below: Iterable[Reason]) -> list[Reason]:
        text = f"the arithmetic in {self._words.quoted(rule.place)} is undefined, and gives null"
        return [placed("value", text, rule.place, below)]


def _needed_by(instance: Instance) -> list[Atom]:
    literals = (part for part in instance.parts.values() if isinstance(part, GroundLiteral))
    return [literal.atom for literal in literals if not literal.nots and not literal.modality]

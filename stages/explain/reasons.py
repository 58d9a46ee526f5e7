"""Builds the tree that says why an atom is known, possible or false."""

import functools
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ..engine.language.tree import Aggregate, Comparison, Head, Literal, Part, Rule, variables_in
from ..engine.language.values import Atom, Binding, evaluate, signature_of
from .aggregates import counts, extent
from .asked_atoms import Question
from .beliefs import Beliefs
from .conditions import Condition
from .decider_text import decider_reason
from .deciders import deciders
from .filling_text import (
    example_fields,
    example_text,
    filling_fields,
    filling_text,
    unknown_fields,
    unknown_text,
    values_text,
)
from .fillings import Filling, Fillings
from .formula_text import column_names, condition_words, total_remark
from .founding import Founding, foundings
from .ground import GroundAggregate, GroundLiteral, GroundPart, Instance, test_of
from .lowering import Projection
from .proofs import Proof, needs, smallest_proof
from .rows import TableFact
from .stops import Stop, stops
from .wording import (
    Reason,
    asks_if_defined,
    instance_reason,
    is_of_filled_cells,
    label,
    literal_reason,
    more,
    part_text,
    place,
    ranges_remark,
    reason,
    row_reason,
    rule_fields,
    values_remark,
)

MOST_CASES, MOST_INSTANCES, MOST_ELEMENTS, MOST_RULES = 12, 3, 10, 20
# How far a failure is followed down, and within one recursion.
_FAILURE_DEPTH, _RECURSION_DEPTH, _DEPTH = 8, 3, 40
_MOST_ASKED_ELEMENTS = 500


@dataclass
class Scope:
    """The belief sets that some assumptions leave. What is said within it holds in them all."""

    assumptions: Sequence[int]
    proof: Proof
    truths: dict[int, bool | None] = field(default_factory=dict)
    told: set[Atom] = field(default_factory=set)
    foundings: dict[Atom, Founding] = field(default_factory=dict)
    left_out: dict[GroundPart, Collection[Atom]] = field(default_factory=dict)
    """For an aggregate in a recursion: the atoms that its derivation does without."""


class Reasons:
    """Explains atoms within one world view. What it has said once, it only refers to."""

    def __init__(self, beliefs: Beliefs) -> None:
        self._beliefs = beliefs
        self._slice = beliefs.slice
        self._demand = beliefs.slice.demand
        self._fillings = Fillings(beliefs)
        self._whole = Scope([beliefs.everywhere], {})
        self._path: list[tuple[Atom, bool]] = []

    def status(self, atom: Atom) -> str:
        truth = self._truth(GroundLiteral(atom), self._whole)
        return "possible" if truth is None else "known" if truth else "false"

    def about(self, atom: Atom) -> list[Reason]:
        return self._atom(atom, self._whole)

    def totals_in(self, instance: Instance) -> list[Reason]:
        """What the aggregates in a rule's body come to, where facts alone make them hold."""
        rule = instance.source
        assert isinstance(rule, Rule)
        return [
            found
            for position, part in instance.parts.items()
            if isinstance(part, GroundAggregate) and self._demand.truth(part)
            for found in self._part(rule.body[position], part, instance.binding, self._whole)
        ]

    def _truth(self, part: GroundPart, scope: Scope) -> bool | None:
        if (truth := self._demand.truth(part)) is not None or not self._beliefs.covers(part):
            return truth
        if (literal := self._beliefs.literal(part)) not in scope.truths:
            holds, fails = (self._beliefs.can(*scope.assumptions, n * literal) for n in (1, -1))
            scope.truths[literal] = None if holds and fails else holds
        return scope.truths[literal]

    def _atom(self, atom: Atom, scope: Scope) -> list[Reason]:
        """Explains an atom. An argument of None stands for any, and then none is derivable."""
        truth = None not in atom and self._truth(GroundLiteral(atom), scope)
        if isinstance(fact := self._demand.certain.get(atom), TableFact):
            return [row_reason(fact)]
        if truth is None and (scope is not self._whole or atom not in self._slice.atoms):
            return []
        if atom in scope.told:
            return self._repeated(atom, truth, ", as above")
        if self._is_too_deep(atom, truth is False):
            return self._repeated(atom, truth, "; ask about it to see why")
        scope.told.add(atom)
        self._path.append((atom, truth is False))
        if truth is None:
            found = self._possible(atom)
        else:
            found = self._derivations(atom, scope) if truth else self._fails(atom, scope)
        self._path.pop()
        return found

    def _repeated(self, atom: Atom, truth: bool | None, where: str) -> list[Reason]:
        state = "is possible" if truth is None else "holds" if truth else "does not hold"
        return [reason("reference", f"{label(atom)} {state}{where}", atom=label(atom))]

    def _is_too_deep(self, atom: Atom, fails: bool) -> bool:
        level = self._demand.index.level.get
        failures = [level(signature_of(above)) for above, failed in self._path if failed]
        is_far = len(failures) >= _FAILURE_DEPTH
        is_far |= failures.count(level(signature_of(atom))) >= _RECURSION_DEPTH
        return len(self._path) >= _DEPTH or (fails and is_far)

    def _derivations(self, atom: Atom, scope: Scope) -> list[Reason]:
        """The steps of a recursion follow each other, so that a long path makes no deep tree."""
        found, pending = [], deque([atom])
        while pending:
            found += self._derivation(pending.popleft(), scope, pending)
        return found

    def _support(self, atom: Atom, scope: Scope) -> Instance | TableFact | None:
        if atom in self._demand.certain:
            return self._demand.certain[atom]

        def is_sure(part: GroundPart) -> bool:
            return bool(self._truth(part, scope))

        if atom not in scope.foundings and self._demand.index.rises_by_totals(signature_of(atom)):
            truth = functools.partial(self._truth, scope=scope)
            scope.foundings = (
                foundings(self._beliefs, atom, scope.assumptions, truth) | scope.foundings
            )
        if founding := scope.foundings.get(atom):
            scope.left_out |= dict.fromkeys(founding.instance.parts.values(), founding.later)
            return founding.instance
        if atom not in scope.proof:
            scope.proof = (smallest_proof(self._slice, atom, is_sure) or {}) | scope.proof
        flat = (
            instance
            for instance in self._demand.instances_of(atom)
            if instance.source not in self._demand.index.recursive
            and all(map(is_sure, needs(atom, instance)))
        )
        return scope.proof.get(atom) or next(flat, None)

    def _derivation(self, atom: Atom, scope: Scope, pending: deque[Atom]) -> list[Reason]:
        if (instance := self._support(atom, scope)) is None:
            return [self._cases(atom, scope)]
        if isinstance(instance, TableFact):
            return [row_reason(instance)]
        if isinstance(rule := instance.source, TableFact):
            return [row_reason(rule) | {"reasons": self._forbidding(GroundLiteral(atom, 1), scope)}]
        if isinstance(atom[0], Question):
            return self._conjuncts(instance, scope)
        below, level = [], self._demand.index.level
        for position, part in enumerate(rule.body):
            ground = instance.parts.get(position)
            is_plain = isinstance(part, Literal) and not part.modality and not part.nots
            if (
                is_plain
                and isinstance(ground, GroundLiteral)
                and level[signature_of(ground.atom)] == level[signature_of(atom)]
                and ground.atom not in scope.told
            ):
                scope.told.add(ground.atom)
                pending.append(ground.atom)
                below += self._repeated(ground.atom, True, ", as below")
            else:
                below += self._part(part, ground, instance.binding, scope)
        if isinstance(atom[0], Projection):
            return below
        fields = rule_fields(rule, instance.binding)
        if not instance.is_definite:
            below += self._forbidding(GroundLiteral(atom, 1), scope)
        elif all(isinstance(part, Comparison) and part.range for part in rule.body):
            text = f"{label(atom)}, a fact at {place(fields)}"
            return [reason("fact", text, atom=label(atom), **fields)]
        how = "by" if instance.is_definite else "chosen by"
        text = f"{label(atom)}, {how} {place(fields)}: {fields['rule']}"
        kind = "rule" if instance.is_definite else "choice"
        return [reason(kind, text, below, atom=label(atom), **fields)]

    def _forbidding(self, part: GroundPart, scope: Scope) -> list[Reason]:
        """Names the constraints without which the part could hold."""
        beliefs = self._beliefs
        otherwise = [*scope.assumptions[1:], beliefs.literal(part)]
        if not beliefs.switches:
            return []
        needed = [beliefs.switches[n] for n in beliefs.least(otherwise, list(beliefs.switches))]
        found = [instance_reason("constraint", instance) for instance in needed[:MOST_RULES]]
        for node in found:
            node["text"] = f"it cannot be otherwise, by {node['text']}"
        return found + more(len(needed) - MOST_RULES, "constraints")

    def _within(self, scope: Scope, filling: Filling, proof: Proof) -> Scope:
        return Scope([*scope.assumptions, *self._fillings.assumptions(filling)], proof)

    def _cases(self, atom: Atom, scope: Scope) -> Reason:
        cases, are_all = self._fillings.cases(atom, scope.assumptions)
        below = []
        for filling, example, proof in cases[:MOST_CASES]:
            inner = self._within(scope, example, proof)
            inner.told.add(atom)
            text = f"if {filling_text(filling)}{_shown_where(filling, example)}"
            fields = {"filling": filling_fields(filling), "example": filling_fields(example)}
            below.append(reason("case", text, self._derivations(atom, inner), **fields))
        below += more(len(cases) - MOST_CASES, "cases")
        below += [] if are_all else [reason("omitted", "and further cases, not looked for")]
        return reason("cases", f"{label(atom)} holds in every case", below, atom=label(atom))

    def _possible(self, atom: Atom) -> list[Reason]:
        deciding, are_all = deciders(self._beliefs, atom)
        below = list(map(decider_reason, deciding))
        below += [] if are_all else [reason("omitted", "and perhaps more, not looked for")]
        found = reason("deciders", f"what decides {label(atom)}", below, atom=label(atom))
        return [found, self._filling(atom, True), self._filling(atom, False)]

    def _filling(self, atom: Atom, holds: bool) -> Reason:
        """Gives a filling under which a possible atom holds, or one under which it fails."""
        whole, name, verb = self._whole, label(atom), "holds" if holds else "fails"
        if holds:
            filling, shown, proof = self._fillings.holding(atom, whole.assumptions)
        else:
            filling = shown = self._fillings.failing(atom, whole.assumptions)
            proof = {}
        text = f"{name} {verb} if {filling_text(filling)}{_shown_where(filling, shown)}"
        fields = {"atom": name, "filling": filling_fields(filling)}
        values = self._fillings.example(shown, whole.assumptions)
        text += f" (for example, {example_text(values)})" * bool(values)
        if values or shown != filling:
            fields["example"] = filling_fields(shown) + example_fields(values)
        return reason(verb, text, self._atom(atom, self._within(whole, shown, proof)), **fields)

    def _conjuncts(self, instance: Instance, scope: Scope) -> list[Reason]:
        """Explains an atom that a question may mean, and whether its values are those asked."""
        literals = (part for part in instance.parts.values() if isinstance(part, GroundLiteral))
        return [found for literal in literals for found in self._signed(literal, scope)]

    def _part(
        self, part: Part, ground: GroundPart | None, binding: Binding, scope: Scope
    ) -> list[Reason]:
        """Why a literal of a body holds."""
        if not ground and asks_if_defined(part):
            return []
        below = self._beneath(ground, scope) if ground else []
        if isinstance(part, Literal) and not part.modality and not part.nots:
            return below
        remark = self._remark(ground, scope) if ground else ranges_remark(part, binding)
        return [literal_reason(part_text(part, binding), below, remark)]

    def _remark(self, ground: GroundPart | None, scope: Scope) -> str:
        if isinstance(ground, GroundAggregate) and ground.tally.function:
            found = extent(ground.tally, lambda read: self._element_truth(ground, read, scope))
            remark = total_remark(found, self._demand.truth(ground) is not None)
            is_partial = any(
                self._truth(GroundLiteral(a), scope) is not False
                for a in scope.left_out.get(ground, ())
            )
            return (
                remark.replace("as it comes", "as the elements below come")
                if is_partial
                else remark
            )
        if isinstance(ground, GroundLiteral) and test_of(ground.atom):
            literal = self._beliefs.literal(ground)
            is_open = self._beliefs.can(literal) and self._beliefs.can(-literal)
            return "" if is_open else ", whatever the blanks hold"
        if not isinstance(ground, GroundLiteral) or not ground.modality:
            return ""
        if is_of_filled_cells(ground.atom) and not self._demand.is_derivable(ground.atom):
            return ", as no filled cell gives it"
        return f", as {label(ground.atom)} is {self.status(ground.atom)}"

    def _element_truth(
        self, aggregate: GroundAggregate, literal: GroundLiteral, scope: Scope
    ) -> bool | None:
        if literal.atom in scope.left_out.get(aggregate, ()):
            return False
        is_small = len(aggregate.tally.elements) <= _MOST_ASKED_ELEMENTS
        return self._truth(literal, scope) if is_small else self._demand.truth(literal)

    def _beneath(self, ground: GroundPart, scope: Scope) -> list[Reason]:
        if isinstance(ground, GroundLiteral) and test_of(ground.atom):
            holds = self._truth(GroundLiteral(ground.atom), scope)
            return (
                [] if holds is None else self._forbidding(GroundLiteral(ground.atom, holds), scope)
            )
        if isinstance(ground, GroundLiteral):
            if is_of_filled_cells(ground.atom) and not self._demand.is_derivable(ground.atom):
                return []
            return self._atom(ground.atom, self._whole if ground.modality else scope)
        return self._elements(ground, scope)

    def _elements(self, ground: GroundAggregate, scope: Scope) -> list[Reason]:
        below, is_conditional = [], not ground.tally.function
        elements = [
            (counted, element)
            for element in ground.tally.elements
            if (counted := counts(element, lambda read: self._element_truth(ground, read, scope)))
            is not False
            or is_conditional
        ]
        elements.sort(key=lambda pair: not pair[0])
        for counted, (_, condition, last) in elements[:MOST_ELEMENTS]:
            literals = [*condition, *([last] if isinstance(last, GroundLiteral) else [])]
            if counted is None:
                text = ", ".join("not " * nots + label(atom) for atom, nots, _ in literals)
                below.append(literal_reason(text, remark=" may hold"))
            else:
                below += [found for literal in literals for found in self._signed(literal, scope)]
        return below + more(len(elements[MOST_ELEMENTS:]) + ground.tally.unlisted, "elements")

    def _signed(self, literal: GroundLiteral, scope: Scope) -> list[Reason]:
        if test := test_of(literal.atom):
            holds = self._truth(GroundLiteral(literal.atom), scope)
            text = condition_words(Condition(test, holds is not False), column_names(test))
            return [] if holds is None else [literal_reason(text, self._beneath(literal, scope))]
        below = self._atom(literal.atom, scope)
        if self._truth(GroundLiteral(literal.atom), scope) is not False:
            return below
        return [literal_reason(f"not {label(literal.atom)}", below)]

    def _fails(self, call: Atom, scope: Scope) -> list[Reason]:
        demand, opened = self._demand, self._demand.index.places.opened(call)
        live = demand.instances_of(call) if call in self._slice.atoms else []
        if isinstance(call[0], Question):
            below = [found for own in live[:MOST_ELEMENTS] for found in self._conjuncts(own, scope)]
            return below + more(len(live) - MOST_ELEMENTS, "atoms that it may mean")
        if opened != call and not live and list(demand.answers(opened)):
            return self._unmatched(opened, scope)
        found, definitions = self._not_in_table(call, scope), list(demand.rules_for(opened))
        most = MOST_INSTANCES if len(self._path) == 1 else 1
        for rule, head, given in definitions[:MOST_RULES]:
            own = list(dict.fromkeys(instance for instance in live if instance.source is rule))
            found += [self._blocked(call, instance, scope) for instance in own[:most]]
            found += more(len(own) - most, "of that rule's instances")
            at_literals, are_all = stops(demand, rule, head, given, opened)
            for some in at_literals:
                found += [self._stopped(rule, head, stop, scope) for stop in some[:most]]
                found += more(len(some) - most, "stopped at that literal")
            found += [] if are_all else [reason("omitted", "and further instances, not followed")]
        found += more(len(definitions) - MOST_RULES, "rules")
        return found or [reason("underived", f"no rule or fact gives {label(call)}")]

    def _not_in_table(self, call: Atom, scope: Scope) -> list[Reason]:
        if (predicate := self._demand.tables.get(signature_of(call))) is None:
            return []
        rows = list(predicate.facts(call))
        if not rows and predicate.is_cell and None not in call[:-1]:
            rows = list(predicate.facts((*call[:-1], None)))[:1]
        found = []
        for fact in rows[:MOST_INSTANCES]:
            if fact.atom == call:
                row = row_reason(fact, f"here, not {label(call)}")
                found.append(row | {"reasons": self._forbidding(GroundLiteral(call), scope)})
            elif fact.blank:
                fields = unknown_fields(fact.blank)
                values = values_text(fact.blank, list(fact.blank.values))
                text = f"{unknown_text(fact.blank)} is blank, and the run tried only {values}"
                found.append(reason("row", text, **fields))
            else:
                found.append(row_reason(fact, f"there is {label(fact.atom)} instead"))
        source = predicate.description.source
        return found or [reason("no_row", f"no row of {source} gives {label(call)}", file=source)]

    def _blocked(self, atom: Atom, instance: Instance, scope: Scope) -> Reason:
        """Says why an instance that grounding kept does not give the atom."""
        rule, binding, beliefs = instance.source, instance.binding, self._beliefs
        assert isinstance(rule, Rule)
        texts = {ground: part_text(rule.body[n], binding) for n, ground in instance.parts.items()}
        for ground, text in texts.items():
            if self._truth(ground, scope) is False:
                remark, below = self._remark(ground, scope), self._beneath(ground, scope)
                if isinstance(ground, GroundAggregate):
                    below += self._forbidding(ground, scope)
                return _stop(rule, binding, text, f"is stopped by {text}{remark}", below)
        by_literal = {beliefs.literal(ground): text for ground, text in texts.items()}
        literal, text = None, f"offers {label(atom)}, but no belief set here takes it"
        if not beliefs.can(*scope.assumptions, *by_literal):
            clash = [by_literal[n] for n in beliefs.least(scope.assumptions, list(by_literal))]
            literal = ", ".join(clash)
            text = f"is stopped by {' and '.join(clash)}, which never hold together"
        return _stop(rule, binding, literal, text, self._forbidding(GroundLiteral(atom), scope))

    def _stopped(self, rule: Rule, head: Head, stop: Stop, scope: Scope) -> Reason:
        """Says why grounding dropped an instance."""
        step, binding, matched, is_undefined = stop
        part = step.part if step else Literal(head.atom)
        text, below, ground = part_text(part, binding), [], None
        if is_undefined:
            remark = ", whose arithmetic is undefined"
        elif not step:
            remark = ", which is what it gives instead"
        else:
            if isinstance(part, Aggregate):
                tally = self._demand.tally(part, binding, step.is_recursive)
                ground = GroundAggregate(tally, (), 0)
            elif isinstance(part, Literal) and variables_in(part.atom) <= binding.keys():
                ground = GroundLiteral(evaluate(part.atom, binding), part.nots, part.modality)
            elif isinstance(part, Literal):
                below = self._unmatched(step.call(binding), scope)
            remark = self._remark(ground, scope) if ground else ranges_remark(part, binding)
        below += self._beneath(ground, scope) if ground else []
        if not isinstance(part, Literal) or len(binding) > len(head.atom.arguments):
            below += [node for atom in matched for node in self._given(atom, scope)]
        verb = "is stopped by" if step else "ends at"
        return _stop(rule, binding, text, f"{verb} {text}{remark}", below)

    def _unmatched(self, call: Atom, scope: Scope) -> list[Reason]:
        if others := list(self._demand.answers(call)):
            shown = ", ".join(map(label, others[:MOST_INSTANCES]))
            rest = ", and more" * (len(others) > MOST_INSTANCES)
            remark = values_remark(others[0]) if len(others) == 1 else ""
            below = [node for atom in others[:1] for node in self._atom(atom, scope)]
            return [reason("underived", f"it matches none of {shown}{rest}{remark}", below)]
        return self._atom(call, scope)

    def _given(self, atom: Atom, scope: Scope) -> list[Reason]:
        """Explains an atom that gave a variable its value."""
        if atom in self._demand.certain:
            return self._atom(atom, scope)
        rows = (instance.source for instance in self._demand.instances_of(atom))
        if fact := next((source for source in rows if isinstance(source, TableFact)), None):
            return [row_reason(fact, f"supposing {label(atom)}")]
        return [reason("literal", f"supposing {label(atom)}", literal=label(atom))]


def _shown_where(filling: Filling, example: Filling) -> str:
    differing = {subject: v for subject, v in example.items() if v != filling[subject]}
    return f" (shown where {filling_text(differing)})" if differing else ""


def _stop(rule: Rule, binding: Binding, part: str | None, text: str, below: list[Reason]) -> Reason:
    fields = rule_fields(rule, binding)
    return reason("stopped", f"{place(fields)} {text}", below, literal=part, **fields)

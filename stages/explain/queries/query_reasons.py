"""Builds the tree of reasons for the rules that queries became. Each node is a true statement.

An atom that is only a step of the translation gets no node: its reasons stand in its place. A
comparison has under it the cells and the values that it reads.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ...engine.core.formulas import Blank
from ...engine.language.arithmetic import UndefinedError
from ...engine.language.places import Place
from ...engine.language.tree import (
    OPPOSITES,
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
from ..aggregates import counts
from ..beliefs import Beliefs
from ..ground import GroundAggregate, GroundLiteral, GroundPart, Instance, test_of
from ..lowering import Projection
from ..reasons import MOST_ELEMENTS, MOST_INSTANCES, MOST_RULES, Reasons, Scope
from ..rows import TableFact
from ..stops import Stop, stops
from ..wording import Reason, asks_if_defined, label, more, ranges_remark, reason, row_fields
from .asked_rows import QUESTION
from .statements import Statements, quoted, values_text

_DEEPEST = 60


class QueryReasons(Reasons):
    """Explains the atoms of queries, and leaves those of `.lp` and `.xlog` files to its base."""

    def __init__(self, beliefs: Beliefs, words: Statements) -> None:
        super().__init__(beliefs)
        self._words = words

    def _is_of_a_query(self, atom: Atom) -> bool:
        name = atom[0]
        if isinstance(name, Projection):
            ((rule, _),) = self._demand.index.definitions[signature_of(atom)]
            return rule.place.file.is_query
        return signature_of(atom) in self._words.glossary

    def _is_step(self, atom: Atom) -> bool:
        gloss = self._words.glossary.get(signature_of(atom))
        return gloss.kind in ("step", "result") if gloss else self._is_of_a_query(atom)

    def _is_too_deep(self, atom: Atom, fails: bool) -> bool:
        if self._is_of_a_query(atom):
            again = sum(above[0] == atom[0] for above, _ in self._path)
            return len(self._path) >= _DEEPEST or (fails and again >= MOST_INSTANCES)
        return super()._is_too_deep(atom, fails)

    def _atom(self, atom: Atom, scope: Scope) -> list[Reason]:
        if signature_of(atom) in self._words.feeds:
            return self._of_table(atom, scope)
        if self._is_step(atom):  # it has no words by which to refer to it
            scope.told.discard(atom) if all(atom != above for above, _ in self._path) else None
        return super()._atom(atom, scope)

    def _repeated(self, atom: Atom, truth: bool | None, where: str) -> list[Reason]:
        if not self._is_of_a_query(atom):
            return super()._repeated(atom, truth, where)
        if self._is_step(atom):
            return []
        return [reason("reference", self._words.said(atom, truth is not False) + where)]

    def _node(self, atom: Atom, holds: bool, below: Iterable[Reason]) -> list[Reason]:
        below = list({repr(node): node for node in below}.values())
        if self._is_step(atom):
            return below
        gloss = self._words.glossary[signature_of(atom)]
        kind = {"holds": "condition", "fails": "condition", "row": "view_row"}.get(gloss.kind)
        return [_placed(kind or "value", self._words.said(atom, holds), gloss.place, below)]

    def _of_table(self, atom: Atom, scope: Scope) -> list[Reason]:
        """Says what a table has. That a certain row exists goes without saying."""
        table, column = self._words.feeds[signature_of(atom)]
        predicate = self._demand.tables[signature_of(atom)]
        is_false = None in atom or self._truth(GroundLiteral(atom), scope) is False
        is_one_cell = column and None not in atom[:-1]
        facts = list(zip(range(1), predicate.facts(atom), strict=False))
        if not facts and is_one_cell:
            facts = list(zip(range(1), predicate.facts((*atom[:-1], None)), strict=False))
        if not facts:
            text = self._words.said((*atom[:-1], None) if is_one_cell else atom, False)
            if is_one_cell and column and column.is_as_it_is:
                text = text.replace(" is null in ", " is not filled in ", 1)
            return [reason("no_row", text, file=table.description.source)]
        ((_, fact),) = facts
        fields, place = row_fields(fact), fact.predicate.description.place(fact.row)
        if fact.optional and self._truth(GroundLiteral(fact.optional.atoms[0]), scope) is False:
            return [reason("row", f"{place} does not exist here", **fields)]
        if not column:
            return [reason("row", f"{place} exists here", **fields)] if fact.optional else []
        fields["column"] = name = self._words.column_name(column)
        if not fact.is_blank:
            return [reason("row", self._words.said(fact.atom), **fields)]
        text = f"`{name}` is blank in {place}"
        if not isinstance(fact.atom[-1], Blank) and atom[-1] is not None:
            text += f", and {'is not' if is_false else 'taken as'} {values_text(atom[-1])[0]}"
        return [reason("row", text, **fields)]

    def _derivation(self, atom: Atom, scope: Scope, pending: deque[Atom]) -> list[Reason]:
        if not self._is_of_a_query(atom):
            return super()._derivation(atom, scope, pending)
        if not isinstance(instance := self._support(atom, scope), Instance):
            cases = self._cases(atom, scope)
            if atom in self._words.asked:
                return [cases]
            for case in cases["reasons"] if not self._is_step(atom) else ():
                case["reasons"] = [own for node in case["reasons"] for own in node["reasons"]]
            return self._node(atom, True, [reason("cases", "in every case", cases["reasons"])])
        rule, binding, level = instance.source, instance.binding, self._demand.index.level
        assert isinstance(rule, Rule)
        below, read = [], {n for part in rule.body for n in self._read_by(part, rule)}
        for position, part in enumerate(rule.body):
            ground = instance.parts.get(position)
            if isinstance(part, Comparison):
                below += self._comparison(part, rule, binding, scope, True, ground)
            elif (
                isinstance(ground, GroundLiteral)
                and level[signature_of(ground.atom)] == level[signature_of(atom)]
                and not (self._is_step(ground.atom) or self._is_step(atom))
                and ground.atom not in scope.told
            ):  # The steps of a recursion follow each other.
                scope.told.add(ground.atom)
                pending.append(ground.atom)
                below += self._repeated(ground.atom, True, ", as below")
            elif ground and position not in read:
                below += self._of_part(part, ground, scope)
        return self._node(atom, True, below)

    def _of_part(self, part: Part, ground: GroundPart, scope: Scope) -> list[Reason]:
        """Says why a literal or an aggregate holds, or why it does not."""
        if isinstance(ground, GroundAggregate):
            assert isinstance(part, Aggregate)
            return self._total(part, ground, scope)
        if not ground.modality:
            return self._atom(ground.atom, scope)
        if self.status(ground.atom) != "possible":
            return self._atom(ground.atom, self._whole)
        found = self._filling(ground.atom, True)
        text = found["text"].removeprefix(f"{found.pop('atom')} holds ")
        return [found | {"kind": "case", "text": f"for example, {text}"}]

    def _read_by(self, part: Part, rule: Rule) -> list[int]:
        """Returns the positions of the cells, values and totals that a comparison reads."""
        if not isinstance(part, Comparison) or not part.place:
            return []
        names = variables_in(*part.terms)

        def is_read(other: Part) -> bool:
            if isinstance(other, Aggregate):
                return any(variables_in(term) & names for _, term in other.guards)
            if not isinstance(other, Literal) or other.nots or other.modality:
                return False
            gloss = self._words.glossary.get(other.atom.signature)
            has_value = self._words.feeds.get(other.atom.signature, (None, None))[1] is not None
            has_value |= bool(gloss and gloss.kind in ("value", "total", "step"))
            return has_value and bool(variables_in(*other.atom.arguments[-1:]) & names)

        return [position for position, other in enumerate(rule.body) if is_read(other)]

    def _comparison(
        self,
        part: Comparison,
        rule: Rule,
        binding: Binding,
        scope: Scope,
        holds: bool,
        ground: GroundPart | None = None,
    ) -> list[Reason]:
        if asks_if_defined(part) or not part.place or part.range:
            return []
        below = [
            found
            for position in self._read_by(part, rule)
            for found in self._read(rule.body[position], binding, scope)
        ]
        place, truth = part.place, self._words.truth_of(part)
        if holds and place.file.path == QUESTION and part.relations == ("=",):
            return below
        if any(self._gloss_kind(other) == "total" for other in rule.body):
            truth = None  # It compares one member, in place of the least or the greatest.
        try:
            sides = values_text(*(evaluate(term, binding) for term in part.terms))
        except UndefinedError:
            text = f"{quoted(place)} is null, as its arithmetic is undefined"
            return [_placed("condition", text, place, below)]
        fact = f" {part.relations[0] if holds else OPPOSITES[part.relations[0]]} ".join(sides)
        fact += self._remark(ground, scope) if ground else ranges_remark(part, binding)
        verdict = "" if truth is None else "true" if truth == holds else "false"
        text = f"{quoted(place)} is {verdict}: {fact}" if verdict else f"in {quoted(place)}, {fact}"
        return [_placed("condition", text, place, below)]

    def _gloss_kind(self, part: Part) -> str | None:
        gloss = self._words.glossary.get(part.atom.signature) if isinstance(part, Literal) else None
        return gloss and gloss.kind

    def _read(self, part: Part, binding: Binding, scope: Scope) -> list[Reason]:
        """Says where a value that is compared comes from."""
        if isinstance(part, Aggregate):
            if not set(part.shared) <= binding.keys():
                return []
            tally = self._demand.tally(part, binding, False)
            return self._total(part, GroundAggregate(tally, (), 0), scope)
        assert isinstance(part, Literal)
        if not variables_in(part.atom) <= binding.keys():
            return []
        return self._given(evaluate(part.atom, binding), scope)

    def _given(self, atom: Atom, scope: Scope) -> list[Reason]:
        if signature_of(atom) in self._words.feeds:
            return self._of_table(atom, scope)
        if not self._is_of_a_query(atom):
            return super()._given(atom, scope)
        if self._truth(GroundLiteral(atom), scope) is not None:
            return self._atom(atom, scope)
        return (
            [] if self._is_step(atom) else [reason("value", f"supposing {self._words.said(atom)}")]
        )

    def _total(self, part: Aggregate, ground: GroundAggregate, scope: Scope) -> list[Reason]:
        element = part.elements[0]
        members = (own.atom.signature for own in element.condition if isinstance(own, Literal))
        gloss = self._words.glossary[next(members)]
        subject = quoted(gloss.place)
        if isinstance(weight := element.terms[0], Operation):
            subject = f"the sum of the values of {subject}, each less {values_text(evaluate(weight.arguments[1]))[0]},"
        elif gloss.name == "avg":
            subject = f"the {part.function[1:]} in {subject}"
        remark = self._remark(ground, scope).removeprefix(", as it").removeprefix(", where it")
        truths = {
            member.condition[0].atom: counts(
                member, lambda read: self._element_truth(ground, read, scope)
            )
            for member in ground.tally.elements
            if member.condition
        }
        listed = sorted(
            (atom for atom in truths if truths[atom] is not False), key=lambda a: not truths[a]
        )
        below = [
            found
            for atom in listed[:MOST_ELEMENTS]
            for found in (
                self._atom(atom, scope)
                if truths[atom]
                else [reason("value", f"perhaps {self._words.said(atom)}")]
            )
        ]
        below += more(len(listed) - MOST_ELEMENTS, "rows")
        return [_placed("total", subject + (remark or " rests on blanks"), gloss.place, below)]

    def _fails(self, call: Atom, scope: Scope) -> list[Reason]:
        if not self._is_of_a_query(call):
            return super()._fails(call, scope)
        demand, opened = self._demand, self._demand.index.places.opened(call)
        live = demand.instances_of(call) if call in self._slice.atoms else []
        if opened != call and not live and (others := list(demand.answers(opened))):
            return [node for atom in others[:MOST_INSTANCES] for node in self._given(atom, scope)]
        below, definitions = [], list(demand.rules_for(opened))
        for rule, head, given in definitions[:MOST_RULES]:
            below += self._obstacles(rule, head, given, opened, live, scope)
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
        own = list(dict.fromkeys(instance for instance in live if instance.source is rule))
        at_literals, are_all = stops(self._demand, rule, head, given, call)
        ended = [stop for some in at_literals for stop in some]
        blocked = [i for i in own if not self._is_of_another_filling(_atoms_in(i.parts), scope)]
        stopped = [stop for stop in ended if not self._is_of_another_filling(stop.matched, scope)]
        ways: list[Any] = [*blocked, *stopped] or [*own, *ended]
        found = [
            node
            for way in ways[:MOST_INSTANCES]
            for node in (
                self._ended(rule, head, way, scope)
                if isinstance(way, Stop)
                else self._hindered(rule, way, scope)
            )
        ]
        found += more(len(ways) - MOST_INSTANCES, "like these")
        return found + ([] if are_all else [reason("omitted", "and further rows, not followed")])

    def _is_of_another_filling(self, atoms: Iterable[Atom], scope: Scope) -> bool:
        """Whether one of these gives a cell or a value what it does not have here."""
        for atom in atoms:
            gloss = self._words.glossary.get(signature_of(atom))
            if gloss and gloss.kind == "value" and self._truth(GroundLiteral(atom), scope) is False:
                others = self._demand.answers((*atom[:-1], None))
                if any(self._truth(GroundLiteral(own), scope) is not False for own in others):
                    return True
            elif predicate := self._demand.tables.get(signature_of(atom)):
                fact = next(predicate.facts(atom), None) if predicate.is_cell else None
                if fact and fact.blank and self._is_not(fact, scope):
                    return True
        return False

    def _is_not(self, fact: TableFact, scope: Scope) -> bool:
        assert fact.blank
        return self._truth(GroundLiteral(fact.blank.atom(fact.atom[-1])), scope) is False

    def _hindered(self, rule: Rule, instance: Instance, scope: Scope) -> list[Reason]:
        """Says why an instance that grounding kept does not hold here."""
        parts, beliefs = sorted(instance.parts.items()), self._beliefs
        for position, ground in parts:
            if self._truth(ground, scope) is False:
                part = rule.body[position]
                if not isinstance(part, Comparison):
                    return self._of_part(part, ground, scope)
                found = self._comparison(part, rule, instance.binding, scope, False, ground)
                return found or self._unequal(part, rule, instance.binding, scope)
        by_literal = {beliefs.literal(ground): position for position, ground in parts}
        clash = [by_literal[n] for n in beliefs.least(scope.assumptions, list(by_literal))]
        texts = (self._part_text(rule.body[n], instance.parts[n], rule) for n in clash)
        text = f"these never hold together: {'; '.join(dict.fromkeys(texts))}"
        return [_placed("condition", text, rule.place, [])]

    def _part_text(self, part: Part, ground: GroundPart, rule: Rule) -> str:
        if isinstance(part, Comparison) and part.place:
            return quoted(part.place) + " is false" * (self._words.truth_of(part) is False)
        if isinstance(ground, GroundAggregate):
            return quoted(rule.place)
        is_own = self._is_of_a_query(ground.atom) or signature_of(ground.atom) in self._words.feeds
        if is_own and not test_of(ground.atom) and not isinstance(ground.atom[0], Projection):
            return self._words.said(ground.atom, not ground.nots)
        return "not " * ground.nots + label(ground.atom)

    def _ended(self, rule: Rule, head: Head, stop: Stop, scope: Scope) -> list[Reason]:
        """Says why grounding dropped an instance."""
        step, binding, matched, is_undefined = stop
        part = step.part if step else None
        if isinstance(part, Comparison):
            found = self._comparison(part, rule, binding, scope, False)
            return found or self._unequal(part, rule, binding, scope)
        if step is None or is_undefined:
            below = [node for atom in matched for node in self._given(atom, scope)]
            text = f"{quoted(rule.place)} is null, as its arithmetic is undefined"
            return [_placed("value", text, rule.place, below)] if is_undefined else below
        if isinstance(part, Aggregate):
            return self._read(part, binding, scope)
        assert isinstance(part, Literal)
        if variables_in(part.atom) <= binding.keys():
            ground = GroundLiteral(evaluate(part.atom, binding), part.nots, part.modality)
            found = self._of_part(part, ground, scope)
        else:
            found = self._atom(step.call(binding), scope)
        return found + self._equated(part, rule, binding, scope)

    def _equated(
        self, literal: Literal, rule: Rule, binding: Binding, scope: Scope
    ) -> list[Reason]:
        """Says where the values come from that a join looked for in vain."""
        sought = variables_in(literal.atom)
        return [
            found
            for part in rule.body
            if isinstance(part, Comparison) and part.relations == ("=",)
            if any(isinstance(term, Variable) and term.name in sought for term in part.terms)
            for position in self._read_by(part, rule)
            if rule.body[position] is not literal
            for found in self._read(rule.body[position], binding, scope)
        ]

    def _unequal(
        self, part: Comparison, rule: Rule, binding: Binding, scope: Scope
    ) -> list[Reason]:
        """Explains the failure of a comparison that the query does not have, by what it reads."""
        names = variables_in(*part.terms)
        below = [
            found
            for other in rule.body
            if isinstance(other, Literal) and not other.nots and variables_in(other.atom) & names
            for found in self._read(other, binding, scope)
        ]
        text = f"{quoted(rule.place)} is null, as its arithmetic is undefined"
        is_undefined = any(isinstance(term, Operation) for term in part.terms) and not part.range
        return [_placed("value", text, rule.place, below)] if is_undefined else below


def _atoms_in(parts: Mapping[int, GroundPart]) -> Iterator[Atom]:
    literals = (part for part in parts.values() if isinstance(part, GroundLiteral))
    return (literal.atom for literal in literals if not literal.nots and not literal.modality)


def _placed(kind: str, text: str, place: Place, below: Iterable[Reason]) -> Reason:
    if place.file.path == QUESTION or not place.file.is_query:
        return reason(kind, text, below)
    fields = {"file": str(place.file.path), "line": place.line, "sql": place.text}
    return reason(kind, f"{text} ({place})", below, **fields)

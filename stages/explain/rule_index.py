"""Indexes a program's rules by what they derive and read, and finds those that can fail."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ..engine.core.names import Constant, Signature
from ..engine.language.dependencies import Dependencies
from ..engine.language.tree import (
    Aggregate,
    Function,
    Head,
    Literal,
    Rule,
    Term,
    contradiction,
    literals_in,
)
from ..engine.language.values import Atom, evaluate, signature_of
from .monotony import Monotony
from .pending_places import PendingPlaces
from .rows import Predicate

Definition = tuple[Rule, Head]


class RuleIndex:
    """The lowered rules, arranged for the grounder. `fed` has the predicates that tables give."""

    def __init__(self, rules: Sequence[Rule], fed: Mapping[Signature, Predicate]) -> None:
        given = dict.fromkeys([*(head.atom.signature for r in rules for head in r.heads), *fed])
        negated = (name for name in given if name._replace(name=name.name[1:]) in given)
        rules = [*rules, *(contradiction(name) for name in negated if name.name[0] == "-")]
        self.places = PendingPlaces(rules, (name for name in fed if fed[name].is_compared))
        rules = self.places.rules
        self.definitions: dict[Signature, list[Definition]] = defaultdict(list)
        for rule in rules:
            for head in rule.heads:
                self.definitions[head.atom.signature].append((rule, head))
        self.definitions = dict(self.definitions)
        defined = dict.fromkeys([*self.definitions, *fed])
        self._indexes: dict[tuple[Signature, int], dict[object, list[Definition]]] = {}

        proper = [rule for rule in rules if rule.body or not rule.is_definite]
        self.uses = _uses(proper)
        edges = [([head.atom.signature for head in rule.heads], _reads(rule)) for rule in proper]
        graph = Dependencies([*edges, *(([name], []) for name in (*defined, *self.uses))])
        self.level = graph.level
        """Predicates that depend on each other have the same."""
        self.derived = {head.atom.signature for rule in proper if rule.body for head in rule.heads}
        self.recursive = {
            rule for rule in proper if self.level_of(rule) in map(self.level.get, _reads(rule))
        }
        self._monotony = Monotony(
            self.definitions, lambda name, at: name in fed and fed[name].may_be_negative(at)
        )
        self._totalled = {
            self.level_of(rule)
            for rule in self.recursive
            for read in literals_in(part for part in rule.body if isinstance(part, Aggregate))
            if self._is_in_recursion(read, rule)
        }
        self.unstratified = {
            self.level_of(rule) for rule in self.recursive if self._is_unstratified(rule)
        }

        # Any other rule has a stable model over whatever holds below it.
        self.conflicting = [
            rule for rule in proper if not rule.heads or self.level_of(rule) in self.unstratified
        ]
        constrained = graph.below(name for rule in self.conflicting for name in _reads(rule))
        self.constraining_uses = _uses(
            rule for rule in proper if not rule.heads or rule.heads[0].atom.signature in constrained
        )
        """The uses through which a constraint, or a cycle through negation, may feel an atom."""

    def level_of(self, rule: Rule) -> int | None:
        return self.level[rule.heads[0].atom.signature] if rule.heads else None

    def rises_by_totals(self, signature: Signature) -> bool:
        """Whether it is in a recursion through aggregates that has one least model."""
        level = self.level[signature]
        return level in self._totalled and level not in self.unstratified

    def _is_unstratified(self, rule: Rule) -> bool:
        plain = [p for p in rule.body if isinstance(p, Literal) and not p.nots and not p.modality]
        for part in (part for part in rule.body if isinstance(part, Aggregate)):
            inside = [read for read in literals_in([part]) if self._is_in_recursion(read, rule)]
            if inside and self._monotony.only_rises(part, rule):
                plain += [read for read in inside if not read.nots]
        return any(
            self._is_in_recursion(literal, rule) and not any(literal is other for other in plain)
            for literal in rule.literals()
        )

    def _is_in_recursion(self, literal: Literal, rule: Rule) -> bool:
        return self.level[literal.atom.signature] == self.level_of(rule)

    def definitions_of(self, call: Atom) -> Sequence[Definition]:
        """Returns the heads that may match the call. An argument of None stands for any."""
        every = self.definitions.get(signature := signature_of(call), [])
        position = next((n for n, value in enumerate(call[1:]) if value is not None), None)
        if position is None or len(every) < 16:
            return every
        if (index := self._indexes.get((signature, position))) is None:
            index = self._indexes[signature, position] = defaultdict(list)
            for definition in every:
                term = definition[1].atom.arguments[position]
                index[evaluate(term) if _is_value(term) else None].append(definition)
        return index.get(call[position + 1], []) + index.get(None, [])


def _is_value(term: Term) -> bool:
    if isinstance(term, Function):
        return all(map(_is_value, term.arguments))
    return isinstance(term, Constant)


def _reads(rule: Rule) -> list[Signature]:
    return [literal.atom.signature for literal in rule.literals()]


def _uses(rules: Iterable[Rule]) -> dict[Signature, list[tuple[Rule, Literal]]]:
    uses = defaultdict(list)
    for rule in rules:
        for literal in rule.literals():
            uses[literal.atom.signature].append((rule, literal))
    return dict(uses)

"""Proves that one rule reads a single unit, and says where its head names that unit.

An *anchor* is a list of arguments that holds the key of a unit, or of one of its members. Two atoms
that have the same variables in anchors of the same table are about the same unit.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from ..core.names import HIDDEN, Signature
from ..language.tree import (
    Aggregate,
    Comparison,
    Function,
    Literal,
    Part,
    Rule,
    Term,
    Variable,
    literals_in,
)
from ..language.values import spell


class Anchor(NamedTuple):
    table: str
    """GROUP for the key of the unit itself."""
    positions: tuple[int, ...]


Anchors = frozenset[Anchor]
_Key = tuple[str, tuple[Term, ...]]


class LocalRule(NamedTuple):
    rule: Rule
    lookups: frozenset[Function]
    """The atoms in its body that are looked up. All others are the unit's own."""
    anchors: Anchors
    """Those of its head."""


def local_rule(
    rule: Rule, anchors: Mapping[Signature, Anchors], can_look_up: Callable[[Signature], bool]
) -> LocalRule | str:
    """Returns the rule as a local one, or why it is not. `anchors` has the local predicates."""
    reader = _Reader(rule, anchors)
    starts = [atom for atom in _binding_atoms(rule.body) if reader.keys_of(atom)]
    if not starts:
        return "no atom outside its aggregates and negations names a row or small group"
    reasons, seen = [], set[_Key]()
    for start in starts:
        if not seen.isdisjoint(keys := reader.keys_of(start)):
            continue
        seen |= (keys := reader.connected(keys, starts))
        strays = reader.strays(keys)
        uncertain = next((atom for atom in strays if not can_look_up(atom.signature)), None)
        if uncertain is not None:
            where = "may be about another row" if uncertain.signature in anchors else "is no lookup"
            what = "its aggregate" if uncertain.name.startswith(HIDDEN) else f"`{spell(uncertain)}`"
            reasons.append(f"{what} {where}")
        elif head := reader.head_anchors(keys):
            return LocalRule(rule, frozenset(strays), head)
        else:
            reasons.append("its head names no row or small group")
    return reasons[0]


class _Reader:
    """Finds the keys that the atoms of one rule hold."""

    def __init__(self, rule: Rule, anchors: Mapping[Signature, Anchors]) -> None:
        self._rule, self._anchors = rule, anchors
        self._aliases: dict[Term, Term] = {}
        for part in rule.body:
            match part:
                case Comparison((Variable() as left, Variable() as right), ("=",), False):
                    left, right = self._named(left), self._named(right)
                    if left != right:
                        self._aliases[left] = right

    def _named(self, term: Term) -> Term:
        """Variables that the rule says are equal get one name."""
        while term in self._aliases:
            term = self._aliases[term]
        return term

    def keys_of(self, atom: Function) -> set[_Key]:
        keys = (
            (table, tuple(self._named(atom.arguments[at]) for at in positions))
            for table, positions in self._anchors.get(atom.signature, ())
        )
        return {key for key in keys if all(isinstance(term, Variable) for term in key[1])}

    def connected(self, keys: set[_Key], atoms: Iterable[Function]) -> set[_Key]:
        """Adds the keys of each atom that shares one with these, until there are no more."""
        keys, waiting = set(keys), list(map(self.keys_of, atoms))
        while joining := [own for own in waiting if own & keys]:
            waiting = [own for own in waiting if not own & keys]
            keys.update(*joining)
        return keys

    def strays(self, keys: set[_Key]) -> list[Function]:
        """Returns the atoms that have none of the unit's keys."""
        scopes = [([part for part in self._rule.body if isinstance(part, Literal)], keys)]
        for part in (part for part in self._rule.body if isinstance(part, Aggregate)):
            for element in part.elements:
                parts = [*element.condition, element.consequence]
                # The literal that `{ a : b }` counts binds variables, and that of `a : b` does not.
                binding = _binding_atoms(parts if part.of_atoms else element.condition)
                scopes.append((list(literals_in(parts)), self.connected(keys, binding)))
        return [
            literal.atom
            for literals, known in scopes
            for literal in literals
            if known.isdisjoint(self.keys_of(literal.atom))
        ]

    def head_anchors(self, keys: set[_Key]) -> Anchors:
        arguments = list(map(self._named, self._rule.heads[0].atom.arguments))
        return frozenset(
            Anchor(table, tuple(map(arguments.index, terms)))
            for table, terms in keys
            if set(terms) <= set(arguments)
        )


def _binding_atoms(parts: Sequence[Part | None]) -> list[Function]:
    return [part.atom for part in parts if isinstance(part, Literal) and not part.nots]

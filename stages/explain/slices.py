"""Collects the ground rules that settle some atoms, and nothing that cannot matter to them.

A slice has every rule for each of its open atoms, so the rest of the program lies above it. It also
has each constraint, and each cycle through negation, that such an atom can reach. What remains
above has a stable model over every belief set of the slice, and so rules none out.
"""

from collections.abc import Iterable, Iterator

from ..engine.language.tree import Literal, Rule
from ..engine.language.values import Atom, Binding, signature_of
from .demand import Demand
from .ground import GroundLiteral, GroundPart, Instance, Tally, literals_of
from .matching import match
from .rows import FILLING, Unknown


class Slice:
    """The part of the ground program that some atoms and instances rest on, and are bound by."""

    def __init__(
        self, demand: Demand, starts: Iterable[Atom | Instance], upward: str = "nothing"
    ) -> None:
        """`upward` follows `nothing`, `constraints` (also `braces`), or `everything` above."""
        self.demand = demand
        self.atoms: dict[Atom, int] = {}
        """Those that grounding leaves open, numbered from 1."""
        self.instances: dict[Instance, None] = {}
        self.unknowns: dict[Unknown, None] = {}
        self._upward = upward
        self._fringe: list[Atom] = []
        self._tallies: set[Tally] = set()
        self._asked: set[tuple[object, ...]] = set()
        self._users: dict[Atom, list[Instance]] = {}
        self._indexed: set[Instance] = set()
        for start in starts:
            self._take(start) if isinstance(start, Instance) else self._meet(start)
        while self._fringe:
            atom = self._fringe.pop()
            for instance in (*self.demand.instances_of(atom), *self._above(atom)):
                self._take(instance)

    def parts(self) -> Iterator[GroundPart]:
        """Yields all that stands in the bodies of its instances."""
        return (part for instance in self.instances for part in instance.parts.values())

    def _meet(self, atom: Atom) -> None:
        if atom in self.atoms:
            return
        if atom[0] == FILLING:
            self._meet_unknown(atom[1])
        elif self.demand.is_derivable(atom) and atom not in self.demand.certain:
            self.atoms[atom] = len(self.atoms) + 1
            self._fringe.append(atom)

    def _meet_unknown(self, unknown: Unknown) -> None:
        self.unknowns[unknown] = None
        for atom in unknown.atoms:
            self.atoms[atom] = len(self.atoms) + 1
        uses = self.demand.index.uses
        predicates = [unknown.predicate] if unknown.column else unknown.predicate.table.predicates
        for predicate in (fed for fed in predicates if fed.signature in uses):
            for fact in predicate.facts_of_row(unknown.row):
                self._meet(fact.atom)

    def _take(self, instance: Instance) -> None:
        if instance in self.instances:
            return
        self.instances[instance] = None
        for atom, condition in instance.heads:
            for met in (atom, *(literal.atom for literal in condition)):
                self._meet(met)
        for part in instance.parts.values():
            if isinstance(part, GroundLiteral):
                self._meet(part.atom)
            elif part.tally not in self._tallies and self.demand.truth(part) is None:
                self._tallies.add(part.tally)
                for literal in literals_of(part):
                    self._meet(literal.atom)

    def _above(self, atom: Atom) -> Iterator[Instance]:
        index = self.demand.index
        uses = index.uses if self._upward == "everything" else index.constraining_uses
        for rule, literal in uses.get(signature_of(atom), ()) if self._upward != "nothing" else ():
            if not literal.modality or self._upward != "constraints":
                self._ground_use(rule, literal, atom)
        for instance in self._users.pop(atom, ()):
            is_idle = instance.is_definite and instance.heads[0][0] in self.demand.certain
            if not is_idle:
                yield instance

    def _ground_use(self, rule: Rule, literal: Literal, atom: Atom) -> None:
        found: Binding = {}
        if not match(literal.atom, atom, found):
            return
        given = {name: found[name] for name in rule.variables if name in found}
        if (key := (rule, *given.items())) not in self._asked:
            self._asked.add(key)
            self.demand.ground_rule(rule, given, self._index)

    def _index(self, instance: Instance) -> None:
        if instance not in self._indexed:
            self._indexed.add(instance)
            for literal in instance.literals():
                if not literal.modality or self._upward != "constraints":
                    self._users.setdefault(literal.atom, []).append(instance)

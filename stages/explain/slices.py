"""Collects the ground rules that settle some atoms, and nothing that cannot matter to them.

A slice has every rule for each of its open atoms, so the rest of the program lies above it. It also
has each constraint, and each cycle through negation, that such an atom can reach. What remains
above has a stable model over every belief set of the slice, and so rules none out.
"""

from collections.abc import Iterable, Iterator

from ..engine.core.formulas import Formula
from ..engine.language.tree import Literal, Rule
from ..engine.language.values import Atom, Binding, Value, signature_of
from .conditions import blanks_of
from .demand import Demand
from .ground import (
    GroundAggregate,
    GroundLiteral,
    GroundPart,
    Instance,
    Tally,
    literals_of,
    test_of,
)
from .lowering import Projection
from .matching import match
from .rows import FILLING, Unknown, cell_of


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
        self._carriers: set[Atom] = set()
        self._tallies: set[Tally] = set()
        self._asked: set[tuple[object, ...]] = set()
        self._users: dict[Atom, list[Instance]] = {}
        self._indexed: set[Instance] = set()
        for start in starts:
            self._take(start) if isinstance(start, Instance) else self._meet(start)
        while self._fringe:
            atom = self._fringe.pop()
            own = self.demand.instances_of(atom) if atom in self.atoms else ()
            for instance in (*own, *self._above(atom)):
                self._take(instance)

    @property
    def tests(self) -> dict[Atom, Formula]:
        return {atom: test for atom in self.atoms if (test := test_of(atom))}

    def parts(self) -> Iterator[GroundPart]:
        """Yields all that stands in the bodies of its instances."""
        return (part for instance in self.instances for part in instance.parts.values())

    def _meet(self, atom: Atom) -> None:
        if atom in self.atoms:
            return
        if test := test_of(atom):
            self.atoms[atom] = len(self.atoms) + 1
            self._meet_blanks(test)
        elif atom[0] == FILLING:
            self._meet_unknown(atom[1])
        elif self.demand.is_derivable(atom) and atom not in self.demand.certain:
            self.atoms[atom] = len(self.atoms) + 1
            self._fringe.append(atom)

    def _meet_blanks(self, value: Value) -> None:
        """A constraint on a blank number lies above its cell's fact, although that is certain."""
        for blank in blanks_of(value) if self._upward != "nothing" else ():
            cell = cell_of(blank)
            self._carry((cell.predicate.signature.name, *cell.key, blank))

    def _carry(self, atom: Atom) -> None:
        if atom not in self._carriers:
            self._carriers.add(atom)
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
            elif self.demand.truth(part) is None:
                self._meet_blanks(part.guards)
                self._take_tally(part)

    def _take_tally(self, part: GroundAggregate) -> None:
        if part.tally in self._tallies:
            return
        self._tallies.add(part.tally)
        for literal in literals_of(part):
            self._meet(literal.atom)
        if self.demand.index.places.signatures:
            for element in part.tally.elements:
                self._meet_blanks(element.terms)
            for others in self.demand.extent(part.tally).twins.values():
                for test in (test for _, test in others if test):
                    self._meet(test.atom)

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
            elif blanks_of(instance.heads[0][0]):
                self._carry(instance.heads[0][0])

    def _ground_use(self, rule: Rule, literal: Literal, atom: Atom) -> None:
        found: Binding = {}
        index = self.demand.index
        if not match(literal.atom, index.places.opened(atom), found, narrows=True):
            return
        head = rule.heads[0].atom.name if rule.heads else None
        if isinstance(head, Projection) and head.given is not None:
            # Only the rules that read it know which values it is asked about.
            call = (head, *(None if n in head.given else found.get(n) for n in head.variables))
            for user, use in index.uses[signature_of(call)]:
                self._ground_use(user, use, call)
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
                if isinstance(name := literal.atom[0], Projection) and name.given is not None:
                    for own in self.demand.instances_of(literal.atom):
                        self._index(own)

"""Finds conditions on blanks, optional rows and choices under which an atom holds or fails."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..engine.core.formulas import Blank, Formula
from ..engine.core.numbers import Number
from ..engine.language.enclosures import UnsettledError
from ..engine.language.tree import Rule
from ..engine.language.values import Atom, Value, signature_of
from .beliefs import Beliefs
from .conditions import Condition, blanks_of, example, is_exact, limits_of, linked_to, values_where
from .cut_offs import sure_values
from .errors import GaveUpError
from .ground import GroundLiteral, Instance
from .proofs import Proof, needs, smallest_proof
from .range_sets import common
from .rows import Unknown
from .slices import Slice

MOST_CASES = 300
_MOST_TRIES, _MOST_WIDENED = 300, 8

Subject = Unknown | Atom | Formula
Filling = Mapping[Subject, tuple[Value, ...] | bool]
"""The values that a cell may hold; whether a row exists, an atom is chosen, or a test holds."""


class Case(NamedTuple):
    """A condition under which an atom surely holds, with a derivation that shows it."""

    filling: Filling
    example: Filling
    """Where `proof` holds. In the rest of `filling`, the same rules take other values."""
    proof: Proof


def guessed_atoms(part: Slice) -> tuple[list[Instance], list[Atom]]:
    """The choices, and the atoms that may be guessed by a cycle through negation.

    With the unknowns, they settle a belief set.
    """
    index, looping = part.demand.index, {}
    for instance in part.instances:
        if isinstance(rule := instance.source, Rule) and rule in index.recursive:
            level = index.level_of(rule)
            for literal in instance.literals() if level in index.unstratified else ():
                if index.level.get(signature_of(literal.atom)) == level:
                    looping[literal.atom] = None
    choices = [choice for choice in part.instances if choice.heads and not choice.is_definite]
    return choices, [atom for atom in looping if atom in part.atoms]


class Fillings:
    """Takes belief sets from clingo, and keeps as little of each as settles an atom."""

    def __init__(self, beliefs: Beliefs) -> None:
        self._beliefs = beliefs
        part = beliefs.slice
        choices, looping = guessed_atoms(part)
        chosen = (atom for choice in choices for atom, _ in choice.heads if atom in part.atoms)
        self._guessed = list(dict.fromkeys([*looping, *chosen]))
        literals = {*map(beliefs.literal, part.parts()), *map(beliefs.atom, part.atoms)}
        self._asked = {sign * literal for literal in {*literals, beliefs.true} for sign in (1, -1)}

    def assumptions(self, filling: Filling) -> list[int]:
        literals = []
        for subject, value in filling.items():
            if isinstance(subject, Formula):
                literals.append(self._beliefs.condition(Condition(subject, bool(value))))
            elif isinstance(value, bool):
                atom = subject.atoms[0] if isinstance(subject, Unknown) else subject
                literals.append(self._beliefs.literal(GroundLiteral(atom, not value)))
            elif isinstance(subject, Unknown):
                others = subject.values.keys() - value
                literals += [-self._beliefs.atom(subject.atom(other)) for other in others]
        return literals

    def holding(self, atom: Atom, given: Sequence[int]) -> Case:
        """Returns the case with the shortest derivation, where that is quick to find."""
        beliefs = self._beliefs
        hoped = smallest_proof(beliefs.slice, atom, lambda p: beliefs.literal(p) != -beliefs.true)
        case = self._case(atom, given, self._literals(hoped)) if hoped else None
        case = case or self._case(atom, given, [beliefs.atom(atom)])
        assert case
        # The derivation is for one class of a number's values, and the cut-off may lie further on.
        filling = dict(case.filling)
        for cell in filling if len(filling) <= _MOST_WIDENED else ():
            if isinstance(cell, Unknown) and cell.column and cell.predicate.has_classes:
                filling[cell] = self._sure_options(filling, cell, given, -beliefs.atom(atom))
        return case._replace(filling=filling)

    def failing(self, atom: Atom, given: Sequence[int]) -> Filling:
        literal = self._beliefs.atom(atom)
        model = self._beliefs.model([*given, -literal], self._asked)
        assert model is not None
        return self._enough(model, given, [-literal])

    def cases(self, atom: Atom, given: Sequence[int]) -> tuple[list[Case], bool]:
        """Returns the cases of an atom that always holds, and whether they cover all."""
        cases: list[Case] = []
        elsewhere: list[int] = []
        while len(elsewhere) < MOST_CASES:
            if (case := self._case(atom, given, elsewhere)) is None:
                return _merged(cases), True
            cases.append(case)
            elsewhere.append(self._beliefs.any_of(-held for held in self.assumptions(case.filling)))
        return _merged(cases), False

    def _literals(self, proof: Proof) -> list[int]:
        parts = (part for atom, instance in proof.items() for part in needs(atom, instance))
        return list(dict.fromkeys(map(self._beliefs.literal, parts)))

    def _case(self, atom: Atom, given: Sequence[int], wanted: Sequence[int]) -> Case | None:
        beliefs = self._beliefs
        if (model := beliefs.model([*given, *wanted], self._asked)) is None:
            return None
        proof = smallest_proof(beliefs.slice, atom, lambda part: beliefs.literal(part) in model)
        assert proof, "every atom of a stable model has a derivation"
        filling = self._enough(model, given, self._literals(proof))
        return Case(filling, filling, proof)

    def _enough(self, model: set[int], given: Sequence[int], wanted: Sequence[int]) -> Filling:
        """Returns as little of the model as makes sure of the wanted literals."""
        beliefs = self._beliefs
        said: dict[int, tuple[Subject, tuple[Value, ...] | bool]] = {}
        for condition in beliefs.conditions_under([]) if beliefs.checks else ():
            said[beliefs.condition(condition)] = condition
        for subject in (*self._guessed, *beliefs.slice.unknowns):
            is_cell = isinstance(subject, Unknown) and subject.column
            for atom in subject.atoms if isinstance(subject, Unknown) else [subject]:
                holds = (literal := beliefs.atom(atom)) in model
                if holds or not is_cell:
                    said.pop(signed := literal if holds else -literal, None)
                    said[signed] = subject, (atom[-1],) if is_cell else holds
        otherwise = [*given, beliefs.any_of(-literal for literal in wanted)]
        # Dropped first: what was not chosen, then what was, then what the tables leave open.
        order = sorted(said, key=lambda n: _lateness(*said[n]))
        kept = beliefs.least(otherwise, order, _MOST_TRIES)
        filling: dict[Subject, Any] = dict(said[literal] for literal in kept)
        for literal in kept:
            cell = said[literal][0]
            if isinstance(cell, Unknown) and cell.column and literal not in wanted:
                filling[cell] = self._sure_options(filling, cell, given, otherwise[-1])
        for blank in dict.fromkeys(
            b for test, _ in conditions_in(filling) for b in blanks_of(test)
        ):
            with contextlib.suppress(GaveUpError, UnsettledError):
                filling = dict(self._widened(filling, blank, given, -otherwise[-1]))
        return filling

    def _sure_options(
        self, filling: Filling, cell: Unknown, given: Sequence[int], unwanted: int
    ) -> tuple[Value, ...]:
        """Returns all the values of a listed blank which, with the rest, rule a literal out."""
        beliefs = self._beliefs
        rest = [*given, *self.assumptions({s: v for s, v in filling.items() if s is not cell})]
        options = {value: beliefs.atom(cell.atom(value)) for value in cell.values}
        good = beliefs.attainable(rest, options.values())
        good -= beliefs.attainable([*rest, unwanted], good)
        return tuple(value for value, option in options.items() if option in good)

    def _widened(
        self, filling: Filling, blank: Blank, given: Sequence[int], wanted: int
    ) -> Filling:
        """Gives a blank that is tested on its own the whole range that makes sure of a literal."""
        own = tuple(c for c in conditions_in(filling) if blank in blanks_of(c.test))
        if len(filling) > _MOST_WIDENED or any(len(blanks_of(test)) > 1 for test, _ in own):
            return filling
        rest = {s: value for s, value in filling.items() if all(s != test for test, _ in own)}
        narrow = values_where(blank, own)
        sure, _ = sure_values(self._beliefs, blank, [*given, *self.assumptions(rest)], wanted)
        for numbers in filter(is_exact, sure):
            if common([numbers], narrow, blank.is_whole) and (len(narrow) == 1 or len(sure) == 1):
                return rest | dict.fromkeys(limits_of(blank, numbers), True)
        return filling

    def example(self, filling: Filling, given: Sequence[int]) -> dict[Blank, Number]:
        """Returns values for the blanks that the filling ties to each other."""
        tied = [blanks_of(test) for test, _ in conditions_in(filling) if len(blanks_of(test)) > 1]
        assumptions, values = [*given, *self.assumptions(filling)], {}
        if tied and self._beliefs.can(*assumptions):
            conditions = self._beliefs.conditions_under(assumptions)
            for blank in (blank for blanks in tied for blank in blanks if blank not in values):
                values |= example(linked_to(blank, conditions)) or {}
        return {blank: values[blank] for blanks in tied for blank in blanks}


def conditions_in(filling: Filling) -> list[Condition]:
    return [Condition(s, bool(holds)) for s, holds in filling.items() if isinstance(s, Formula)]


def _lateness(subject: Subject, value: object) -> tuple[bool, bool]:
    is_test = isinstance(subject, Formula)
    return is_test or isinstance(subject, Unknown), is_test or bool(value)


def _merged(cases: Iterable[Case]) -> list[Case]:
    """Joins those that use the same rules, and differ in the value of one cell."""

    def rules(case: Case) -> list[object]:
        return [step.source for step in case.proof.values() if isinstance(step.source, Rule)]

    merged: list[Case] = []
    for case in cases:
        for index, other in enumerate(merged):
            if other.filling.keys() != case.filling.keys() or rules(other) != rules(case):
                continue
            cell, *more = [s for s, v in case.filling.items() if v != other.filling[s]]
            pair = case.filling[cell], other.filling[cell]
            if not more and isinstance(cell, Unknown) and cell.column:
                held = {value for values in pair if isinstance(values, tuple) for value in values}
                union = tuple(value for value in cell.values if value in held)
                merged[index] = other._replace(filling={**other.filling, cell: union})
                break
        else:
            merged.append(case)
    return merged

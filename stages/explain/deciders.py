"""Finds the blanks, optional rows and choices that decide whether a possible atom holds.

Two copies of the program are made to disagree on the atom, and to agree on as much else as they
can. What they must still differ in decides it. That is repeated until those found settle the atom.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..engine.language.values import Atom
from .beliefs import Beliefs
from .bisection import must_differ
from .errors import GaveUpError
from .fillings import guessed_atoms
from .ground import Instance
from .questions import Solver
from .rows import Unknown

MOST_DECIDERS = 40
_MOST_CONFLICTS = 2000
_MOST_PROBED = 200

Subject = Unknown | Instance | Atom


class Decider(NamedTuple):
    """A blank, an optional row or a choice on which an atom depends."""

    subject: Subject
    holds_if: list[Atom | None]
    """The unknown's atoms that are enough alone. None stands for a row's absence."""
    fails_if: list[Atom | None]


def deciders(beliefs: Beliefs, atom: Atom) -> tuple[list[Decider], bool]:
    """Returns what decides the atom, and whether the list is complete."""
    unknowns = list(beliefs.slice.unknowns)
    found: list[Subject] = []
    try:
        is_complete = _differing(beliefs, atom, found)
    except GaveUpError:
        is_complete = False
    probed = unknowns if len(unknowns) <= _MOST_PROBED else [u for u in unknowns if u in found]
    settling = _settling(beliefs, atom, probed)
    # A blank that allows or forbids a choice can settle the atom, though the choice explains it.
    more = [unknown for unknown in probed if unknown not in found and any(settling[unknown])]
    ordered = sorted([*found, *more], key=_position)
    return [Decider(subject, *settling.get(subject, ([], []))) for subject in ordered], is_complete


def _position(subject: Subject) -> tuple[object, ...]:
    if isinstance(subject, Unknown):
        return (0, subject.predicate.table.name, subject.row, subject.column or "")
    return (1,)


def _differing(beliefs: Beliefs, atom: Atom, found: list[Subject]) -> bool:
    numbers = beliefs.slice.atoms
    choices, looping = guessed_atoms(beliefs.slice)
    groups: dict[Subject, list[Atom]] = {looped: [looped] for looped in looping}
    groups |= {choice: [a for a, _ in choice.heads if a in numbers] for choice in choices}
    groups |= {unknown: unknown.atoms for unknown in beliefs.slice.unknowns}
    if len(groups) == 1:
        found += groups
        return True
    lines = [*beliefs.lines, *(line.replace("a(", "b(") for line in beliefs.lines)]
    lines.append(f":- not a({numbers[atom]}). :- b({numbers[atom]}).")
    for index, atoms in enumerate(groups.values()):
        lines.append(f"{{e({index})}}.")
        for n in map(numbers.__getitem__, atoms):
            lines.append(f":- e({index}), a({n}), not b({n}). :- e({index}), b({n}), not a({n}).")
    twins = Solver(lines, _MOST_CONFLICTS)
    subjects = list(groups)
    alike = {literal: subjects[index] for index, literal in sorted(twins.numbered("e").items())}
    candidates = list(alike)
    if not twins.can(*candidates[len(looping) :]):
        candidates = candidates[len(looping) :]

    settled: list[int] = []
    while twins.can(*settled):
        if len(found) >= MOST_DECIDERS:
            return False
        others = [literal for literal in candidates if literal not in settled]
        new = must_differ(list(settled), others, lambda some: twins.can(*some))
        assert new, "the unknowns and the guesses settle a belief set"
        settled += new
        found += map(alike.__getitem__, new)
    return True


def _settling(
    beliefs: Beliefs, atom: Atom, unknowns: Sequence[Unknown]
) -> dict[Subject, list[list[Atom | None]]]:
    """Returns each unknown's options that alone make the atom hold, and those that make it fail."""
    options: dict[Subject, dict[int, Atom | None]] = {}
    for unknown in unknowns:
        options[unknown] = {beliefs.atom(option): option for option in unknown.atoms}
        if not unknown.column:
            options[unknown][-beliefs.atom(unknown.atoms[0])] = None
    literals = [literal for some in options.values() for literal in some]
    holding, failing = (
        beliefs.attainable([beliefs.everywhere, sign * beliefs.atom(atom)], literals)
        for sign in (1, -1)
    )
    enough = holding - failing, failing - holding
    return {
        unknown: [[some[literal] for literal in some if literal in side] for side in enough]
        for unknown, some in options.items()
    }

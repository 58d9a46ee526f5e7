"""Finds the blanks, optional rows and choices that decide whether a possible atom holds.

Two copies of the program are made to disagree on the atom, and to agree on as much else as they
can. What they must still differ in decides it. That is repeated until those found settle the atom.
"""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..engine.core.formulas import Blank
from ..engine.language.enclosures import UnsettledError
from ..engine.language.values import Atom
from .beliefs import Beliefs
from .bisection import must_differ
from .cut_offs import sure_values
from .errors import GaveUpError
from .fillings import guessed_atoms
from .ground import Instance
from .rows import Unknown
from .twins import Alike, Twins, alike_blanks, copied

MOST_DECIDERS = 40
_MOST_PROBED, _MOST_PROBED_NUMBERS = 200, 8

Subject = Unknown | Blank | Instance | Atom


class Decider(NamedTuple):
    """A blank, an optional row or a choice on which an atom depends."""

    subject: Subject
    holds_if: Sequence[Any] | None
    """The unknown's atoms, or the blank's ranges, that are enough alone.

    Among atoms, None stands for a row's absence. Both lists are None if they were not found.
    """
    fails_if: Sequence[Any] | None


def deciders(beliefs: Beliefs, atom: Atom) -> tuple[list[Decider], bool]:
    """Returns what decides the atom, and whether the list is complete."""
    unknowns, groups = list(beliefs.slice.unknowns), alike_blanks(beliefs)
    found: list[Subject] = []
    try:
        is_complete = _differing(beliefs, atom, groups, found)
    except (GaveUpError, UnsettledError):
        is_complete = False
    found = [own for subject in found for own in _members(subject, groups)]
    is_complete &= len(found) <= MOST_DECIDERS or not groups
    found = found[:MOST_DECIDERS] if groups else found
    probed = unknowns if len(unknowns) <= _MOST_PROBED else [u for u in unknowns if u in found]
    settling: dict[Subject, Any] = _settling(beliefs, atom, probed)
    blanks = [blank for alike in groups for blank in alike]
    may_bar = bool(beliefs.switches) and len(blanks) <= _MOST_PROBED_NUMBERS
    for blank in (blank for blank in blanks if may_bar or blank in found):
        settling[blank] = None, None
        with contextlib.suppress(GaveUpError, UnsettledError):
            settling[blank] = sure_values(beliefs, blank, [beliefs.everywhere], beliefs.atom(atom))
    # A blank that allows or forbids a choice can settle the atom, though the choice explains it.
    more = [subject for subject, sides in settling.items() if subject not in found and any(sides)]
    ordered = sorted([*found, *more], key=_position)
    return [Decider(subject, *settling.get(subject, ([], []))) for subject in ordered], is_complete


def _members(subject: Any, groups: Sequence[Alike]) -> Sequence[Subject]:
    return subject if subject in groups else [subject]


def _position(subject: Subject) -> tuple[object, ...]:
    if isinstance(subject, Unknown):
        return (0, subject.predicate.table.name, subject.row, subject.column or "")
    if isinstance(subject, Blank):
        return (0, subject.column.table, subject.row, subject.column.name)
    return (1,)


def _differing(beliefs: Beliefs, atom: Atom, blanks: list[Alike], found: list[Subject]) -> bool:
    numbers = beliefs.slice.atoms
    choices, looping = guessed_atoms(beliefs.slice)
    groups: dict[Subject, list[Atom]] = {looped: [looped] for looped in looping}
    groups |= {choice: [a for a, _ in choice.heads if a in numbers] for choice in choices}
    groups |= {unknown: unknown.atoms for unknown in beliefs.slice.unknowns}
    groups |= {alike: [] for alike in blanks}
    if len(groups) == 1:
        found += groups
        return True
    lines = [*beliefs.lines, *map(copied, beliefs.lines)]
    lines.append(f":- not a({numbers[atom]}). :- b({numbers[atom]}).")
    for index, atoms in enumerate(groups.values()):
        lines.append(f"{{e({index})}}.")
        for n in map(numbers.__getitem__, atoms):
            lines.append(f":- e({index}), a({n}), not b({n}). :- e({index}), b({n}), not a({n}).")
    subjects = list(groups)
    twins = Twins(lines, beliefs.checks, dict(enumerate(blanks, len(groups) - len(blanks))))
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

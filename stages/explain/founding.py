"""Orders the atoms of a recursion through aggregates, so that none is explained by itself."""

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ..engine.core.formulas import Formula
from ..engine.language.values import Atom, signature_of
from .aggregates import extent
from .beliefs import Beliefs
from .conditions import compared
from .ground import GroundAggregate, GroundLiteral, GroundPart, Instance, literals_of


class Founding(NamedTuple):
    """An instance that derives an atom, and the atoms of its recursion that it leaves out."""

    instance: Instance
    later: Collection[Atom]


def foundings(
    beliefs: Beliefs, goal: Atom, given: Sequence[int], truth: Callable[[GroundPart], bool | None]
) -> dict[Atom, Founding]:
    """Derives what it can of the goal's recursion, each atom only from those derived before it."""
    demand = beliefs.slice.demand
    level = demand.index.level[signature_of(goal)]
    found: dict[Atom, Founding] = {}

    @functools.cache
    def loops(part: GroundPart) -> list[Atom]:
        atoms = (
            literal.atom for literal in literals_of(part) if not (literal.nots or literal.modality)
        )
        own = (atom for atom in atoms if demand.index.level.get(signature_of(atom)) == level)
        return [atom for atom in own if atom in beliefs.slice.atoms]

    def is_met(part: GroundPart, later: Collection[Atom]) -> bool:
        if not isinstance(part, GroundAggregate) or not loops(part):
            return not any(atom in later for atom in loops(part)) and bool(truth(part))

        def earlier(literal: GroundLiteral) -> bool:
            return literal.atom not in later and bool(truth(literal))

        if (total := extent(part.tally, earlier)).open:
            return False
        tests = [compared(total.base, *guard) for guard in part.guards]
        return all(
            not beliefs.can(*given, -beliefs.test(test)) if isinstance(test, Formula) else test
            for test in tests
        )

    users, seen, waiting = defaultdict(list), {goal: None}, deque[tuple[Atom, Instance]]()
    for atom in (fringe := [goal]):
        instances = demand.instances_of(atom) if truth(GroundLiteral(atom)) else []
        # Instances that differ only in their facts are as good as each other.
        distinct = {
            tuple(part for part in instance.parts.values() if demand.truth(part) is None): instance
            for instance in reversed(instances)
            if instance.is_definite
        }
        for instance in distinct.values():
            waiting.appendleft((atom, instance))
            for read in (read for part in instance.parts.values() for read in loops(part)):
                users[read].append((atom, instance))
                fringe += [] if read in seen else [read]
                seen[read] = None
    while waiting and goal not in found:
        atom, instance = waiting.popleft()
        parts = instance.parts.values()
        later = {read for part in parts for read in loops(part) if read not in found}
        if atom not in found and all(is_met(part, later) for part in parts):
            found[atom] = Founding(instance, later)
            waiting += users[atom]
    return found

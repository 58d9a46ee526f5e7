"""Finds the smallest derivation of an atom, so that an explanation takes no detour."""

import heapq
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator

from ..engine.language.values import Atom, signature_of
from .ground import GroundLiteral, GroundPart, Instance, literals_of
from .rows import FILLING
from .slices import Slice

Proof = dict[Atom, Instance]

# What may rest on the very atom that it derives is used only where nothing else will do.
_CIRCULAR = 10**9


def needs(atom: Atom, instance: Instance) -> Iterator[GroundPart]:
    """What must hold for the instance to give the atom."""
    yield from instance.parts.values()
    if not instance.is_definite:
        yield from next(condition for head, condition in instance.heads if head == atom)
        yield GroundLiteral(atom, 2)


def _premises(part: Slice, atom: Atom, instance: Instance) -> set[Atom]:
    literals = (need for need in needs(atom, instance) if isinstance(need, GroundLiteral))
    plain = (literal.atom for literal in literals if not literal.nots and not literal.modality)
    return {premise for premise in plain if premise in part.atoms and premise[0] != FILLING}


def smallest_proof(part: Slice, goal: Atom, accepts: Callable[[GroundPart], bool]) -> Proof | None:
    """Derives the goal from accepted parts, by Knuth's generalisation of Dijkstra's algorithm."""
    waiting: dict[Atom, list[tuple[Atom, Instance, set[Atom]]]] = defaultdict(list)
    heap: list[tuple[int, int, Atom, Instance]] = []
    costs: dict[Atom, int] = {}
    numbers, level = itertools.count(), part.demand.index.level

    def offer(atom: Atom, instance: Instance) -> None:
        loops = any(
            level.get(signature_of(literal.atom)) == level[signature_of(atom)]
            for read in instance.parts.values()
            if not isinstance(read, GroundLiteral) or read.modality
            for literal in literals_of(read)
        )
        cost = sum(costs[premise] for premise in _premises(part, atom, instance))
        cost += len(instance.parts) + len(instance.heads) + (not instance.is_definite)
        heapq.heappush(heap, (cost + _CIRCULAR * loops, next(numbers), atom, instance))

    seen, fringe = {goal}, [goal]
    while fringe:
        for instance in part.demand.instances_of(atom := fringe.pop()):
            premises = _premises(part, atom, instance)
            fringe += sorted(premises - seen, key=part.atoms.__getitem__)
            seen |= premises
            for premise in premises:
                waiting[premise].append((atom, instance, premises))
            if not premises:
                offer(atom, instance)
    found: Proof = {}
    while heap and goal not in found:
        cost, _, atom, instance = heapq.heappop(heap)
        if atom not in found and all(map(accepts, needs(atom, instance))):
            found[atom], costs[atom] = instance, cost
            for head, user, premises in waiting[atom]:
                premises.remove(atom)
                if not premises:
                    offer(head, user)
    if goal not in found:
        return None
    used, fringe = {}, [goal]
    while fringe:
        if (atom := fringe.pop()) not in used:
            used[atom] = found[atom]
            fringe += sorted(_premises(part, atom, found[atom]), key=part.atoms.__getitem__)
    return used

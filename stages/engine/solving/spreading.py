"""Spreads a program's independent parts over a cluster, and multiplies their world views."""

import heapq
from collections.abc import Callable, Iterator

import numpy as np

from ..core.observer import Observer
from ..core.program import (
    FALSE,
    KNOWN,
    Cut,
    Indices,
    Program,
    Statuses,
    cut_independent_parts,
    propagate,
)
from .views import Factors, OutOfTimeError, Views, product

# More than one, so that a worker that is done early finds more to do.
SHARES_PER_WORKER = 2

SolveShare = Callable[[Program, Observer], tuple[list[Statuses], bool]]
"""Gives as many world views as are wanted, and whether those are all."""


def spread_world_views(
    program: Program, solve: SolveShare, observer: Observer
) -> Iterator[Statuses]:
    statuses = np.full(program.watched_count, FALSE, np.uint8)
    whole = propagate(program)
    if whole is None:
        return
    statuses[whole.facts] = KNOWN
    programs: list[Program] = []
    atoms: list[Indices] = []
    if whole.program.rule_count:
        parts = cut_independent_parts(whole.program)
        share_of_part = _deal(parts, observer.workers * SHARES_PER_WORKER)[parts.shape_of]
        for number in sorted(set(share_of_part.tolist())):
            rules = parts.rules_in(share_of_part == number)
            if (share := propagate(whole.program, rules)) is None:
                return
            statuses[whole.origins[share.facts]] = KNOWN
            programs.append(share.program)
            atoms.append(whole.origins[share.origins])

    solved = observer.spread(solve, programs)
    if any(complete and not views for views, complete in solved):
        return
    if all(views for views, _ in solved):
        factors = []
        for own, (views, _) in zip(atoms, solved, strict=True):
            statuses[own] = views[0]
            only, ends = np.zeros(1, np.int32), np.array([0, len(own)])
            factors.append(Factors([Views("spread", views)], only, np.arange(1), own, ends))
        yield from product(statuses, factors)
    if not all(complete for _, complete in solved):
        raise OutOfTimeError


def _deal(parts: Cut, share_count: int) -> Indices:
    """A share for each shape, the largest first. Equal parts stay together, to be solved once."""
    sizes = np.diff(parts.shape_offsets)
    share_of_shape = np.empty(len(sizes), np.int64)
    loads = [(0, share) for share in range(share_count)]
    for shape in np.argsort(-sizes, kind="stable").tolist():
        load, lightest = loads[0]
        share_of_shape[shape] = lightest
        heapq.heapreplace(loads, (load + int(sizes[shape]), lightest))
    return share_of_shape

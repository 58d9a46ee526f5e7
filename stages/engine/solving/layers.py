"""Solves a program a layer at a time, and backtracks where a lower layer leaves a choice.

The lowest layer has the components that rest on no other. Their world views simplify the rest.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.program import (
    COMPARED,
    FALSE,
    KNOWN,
    UNSOLVED,
    Cut,
    Indices,
    Program,
    Statuses,
    cut_independent_parts,
    cut_lowest_layer,
    propagate,
    spans,
)
from .engines import Engines
from .views import Factors, Views, product


class _Remainder(NamedTuple):
    """Holds the rules that are left to solve, and what is settled so far."""

    program: Program
    keep: NDArray[np.bool_]
    solved: Statuses
    origins: Indices
    """Where each watched atom of `program` stands in `statuses`."""
    statuses: Statuses
    factors: tuple[Factors, ...]
    branches: float
    """How many ways backtracking has of getting here."""


def world_views(program: Program, engines: Engines, branches: float = 1) -> Iterator[Statuses]:
    """Every world view, lazily."""
    count = program.watched_count
    statuses = np.full(count, FALSE, np.uint8)
    whole = _Remainder(program, *_untouched(program), np.arange(count), statuses, (), branches)
    # An explicit stack: a program can need thousands of choices, one above the other.
    choices: list[Iterator[_Remainder]] = [iter([whole])]
    while choices:
        remainder = next(choices[-1], None)
        if remainder is None:
            choices.pop()
        elif remainder.keep.any():
            choices.append(_advance(remainder, engines))
        else:
            yield from product(remainder.statuses, remainder.factors)


def _advance(remainder: _Remainder, engines: Engines) -> Iterator[_Remainder]:
    """The ways to go on: none after a conflict, one if all settles, or one for each choice."""
    while remainder.keep.any():
        engines.progress(f"planning {remainder.program.rule_count:,} ground rules")
        if (propagated := _propagated(remainder)) is None:
            return iter(())
        if not propagated.program.rule_count:
            return iter([propagated])
        if (propagated.program.roles == COMPARED).any():
            # s16 compares world views after all that could rule one out, so it has no layers.
            return _solve_whole(propagated, engines)
        layer = cut_lowest_layer(propagated.program)
        if engines.searches_most_of(propagated.program, layer):
            return _solve_whole(propagated, engines)
        views = engines.solve_layer(propagated.program, layer)
        if any(shape.get(0) is None for shape in views):
            return iter(())
        for shape in set(layer.shape_of[layer.has_dependents].tolist()):
            views[shape].get(1)
        unique = np.array([shape.unique for shape in views])
        settled = unique[layer.shape_of] | ~layer.has_dependents
        if not settled.any():
            return _choose(propagated, layer, views, engines)
        remainder = _settle(propagated, layer, views, settled)
    return iter([remainder])


def _propagated(remainder: _Remainder) -> _Remainder | None:
    simplified = propagate(remainder.program, remainder.keep, remainder.solved)
    if simplified is None:
        return None
    statuses = remainder.statuses.copy()
    statuses[remainder.origins[simplified.facts]] = KNOWN
    program, origins = simplified.program, remainder.origins[simplified.origins]
    return _Remainder(
        program, *_untouched(program), origins, statuses, remainder.factors, remainder.branches
    )


def _untouched(program: Program) -> tuple[NDArray[np.bool_], Statuses]:
    """Returns `keep` and `solved` for a program of which nothing is settled yet."""
    return np.ones(program.rule_count, np.bool_), np.full(program.watched_count, UNSOLVED, np.uint8)


def _assume(
    remainder: _Remainder, rules: NDArray[np.bool_], atoms: Indices, view: Statuses
) -> _Remainder:
    """Replaces some rules by one of their world views."""
    solved, statuses = remainder.solved.copy(), remainder.statuses.copy()
    solved[atoms] = statuses[remainder.origins[atoms]] = view
    return remainder._replace(keep=remainder.keep & ~rules, solved=solved, statuses=statuses)


def _settle(
    remainder: _Remainder, cut: Cut, views: Sequence[Views], settled: NDArray[np.bool_]
) -> _Remainder:
    """Assumes the first world view of each settled component, and keeps its others as a factor."""
    components = np.flatnonzero(settled)
    if not len(components):
        return remainder
    shapes, shape_of = np.unique(cut.shape_of[components], return_inverse=True)
    firsts = [view for shape in shapes.tolist() if (view := views[shape].get(0)) is not None]
    widths = np.array([len(view) for view in firsts])
    lengths = widths[shape_of]
    remainder = _assume(
        remainder,
        cut.rules_in(settled),
        cut.watched[spans(cut.watched_offsets[components], lengths)],
        np.concatenate(firsts)[spans((np.cumsum(widths) - widths)[shape_of], lengths)],
    )
    open_ended = ~np.array([views[shape].unique for shape in shapes.tolist()])[shape_of]
    if not open_ended.any():
        return remainder
    factors = Factors(
        views,
        cut.shape_of,
        components[open_ended],
        remainder.origins[cut.watched],
        cut.watched_offsets,
    )
    return remainder._replace(factors=(*remainder.factors, factors))


def _solve_whole(remainder: _Remainder, engines: Engines) -> Iterator[_Remainder]:
    """Gives each independent part to an engine, with all its layers."""
    parts = cut_independent_parts(remainder.program)
    views = engines.solve_parts(remainder.program, parts, None)
    if all(shape.get(0) is not None for shape in views):
        yield _settle(remainder, parts, views, np.ones(len(parts.shape_of), np.bool_))


def _choose(
    remainder: _Remainder, layer: Cut, layer_views: Sequence[Views], engines: Engines
) -> Iterator[_Remainder]:
    """Goes on when every component of the lowest layer leaves a choice that others depend on.

    Independent parts become factors, so that a failure in one never retries another. The largest
    part that needs backtracking stays here, which keeps the recursion logarithmic.
    """
    parts = cut_independent_parts(remainder.program)
    choices = np.array([shape.total for shape in layer_views])[layer.shape_of]
    in_layer = layer.component_of_rule >= 0
    part_of = np.empty(len(choices), np.int64)
    part_of[layer.component_of_rule[in_layer]] = parts.component_of_rule[in_layer]
    most_bits = np.bincount(part_of, np.log2(choices)).max()
    if most_bits + np.log2(remainder.branches) > np.log2(engines.most_branches):
        yield from _solve_whole(remainder, engines)
        return
    views = engines.solve_parts(
        remainder.program, parts, lambda part: world_views(part, engines, remainder.branches)
    )
    backtracks = np.array([shape.engine == "backtracking" for shape in views])[parts.shape_of]
    settled = np.ones(len(parts.shape_of), np.bool_)
    if backtracks.any():
        settled[np.argmax(np.bincount(parts.component_of_rule) * backtracks)] = False
    if any(views[shape].get(0) is None for shape in set(parts.shape_of[settled].tolist())):
        return
    remainder = _settle(remainder, parts, views, settled)
    if settled.all():
        yield remainder
        return
    chosen = int(layer.component_of_rule[remainder.keep & (layer.component_of_rule >= 0)][0])
    remainder = remainder._replace(branches=remainder.branches * choices[chosen])
    for view in layer_views[layer.shape_of[chosen]]:
        yield _assume(remainder, layer.component_of_rule == chosen, layer.atoms_of(chosen), view)

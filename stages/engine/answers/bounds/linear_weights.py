"""Gives firm weights to the rows of the clusters that `segments.py` can cut.

New rules choose one end of one segment for each cluster, among those whose tests come out as in
the belief set. A new atom for each end and row carries the weight that the row has there.
"""

from typing import NamedTuple

import numpy as np

from ...core.ground_program import FACT
from ...core.memory import Reserve
from ...core.program import Indices
from ...exact.intervals import Mask
from ...joins.ground_rules import GroundRules
from .clusters import Clusters, Members, in_order, only
from .ratios import Ratios
from .roundings import Roundings
from .segments import Evaluation, Segments, evaluated, segments_of
from .weighted_atoms import WeightedAtoms, none_of


class FittingSegments(NamedTuple):
    """The segments that have a value, and what their tests make of each."""

    segments: Segments
    low: Ratios
    high: Ratios
    is_whole: Mask
    fits: Indices
    """A literal which says that the tests come out in the belief set as they do on the segment."""
    is_possible: Mask
    """It fails where a test that is the same in all belief sets comes out otherwise."""
    evaluation: Evaluation


def fitting_segments(
    clusters: Clusters, roundings: Roundings, rules: GroundRules, reserve: Reserve, among: Mask
) -> FittingSegments:
    segments, is_whole = segments_of(clusters, roundings, among)
    segments, low, high = _with_whole_ends(segments, is_whole[segments.clusters])
    evaluation, count = Evaluation(clusters.exact, segments), len(segments.clusters)
    tests = clusters.tests
    owners, items, lines = evaluated(evaluation, clusters.own_tests, tests.codes, segments.clusters)
    atoms, holds = tests.atoms[items], lines.offset.top != 0
    is_open = atoms > FACT
    is_possible = np.bincount(owners[~is_open & (holds != (atoms == FACT))], minlength=count) == 0
    fits = none_of(rules, count, owners[is_open], np.where(holds, -atoms, atoms)[is_open], reserve)
    is_whole = is_whole[segments.clusters]
    return FittingSegments(segments, low, high, is_whole, fits, is_possible, evaluation)


def linear_weights(
    clusters: Clusters, among: Mask, rules: GroundRules, reserve: Reserve
) -> tuple[WeightedAtoms, Mask]:
    """Adds to the rules. Returns the new atoms, and which of the clusters they stand for."""
    roundings = Roundings.of(clusters.exact, clusters.rows.formulas)
    found = fitting_segments(clusters, roundings, rules, reserve, among)
    segments, low, high, is_whole, fits, is_possible, evaluation = found
    is_done = np.bincount(segments.clusters, minlength=clusters.count) > 0
    rows, repeats, count = clusters.rows, clusters.repeats, len(segments.clusters)

    kept = np.flatnonzero(is_possible)
    of_end, values, directions = _ends(kept, low[kept], high[kept])
    chosen = choose_one(segments.clusters[of_end], fits[of_end], rules, reserve)

    owners, items, lines = evaluated(
        evaluation, clusters.own_rows, roundings.inside, segments.clusters
    )
    within, pairs, outcomes = evaluated(
        evaluation, clusters.own_repeats, repeats.codes, segments.clusters
    )
    within, pairs = within[outcomes.offset.top != 0], pairs[outcomes.offset.top != 0]
    size = len(rows.atoms)
    repeated = np.searchsorted(owners * size + items, within * size + repeats.rows[pairs])
    is_first = none_of(rules, len(items), repeated, repeats.earlier_atoms[pairs], reserve)

    ends, at = Members.of(owners, count).of_each(of_end)
    is_approached = ~segments.is_point & ~is_whole
    sides = np.where(low[of_end] < values, -1, 1) * is_approached[of_end]
    inside = lines.slope[at] * values[ends] + lines.offset[at]
    weights = only(roundings, items[at]).apply(inside, sides[ends] * lines.slope[at].signs)
    weights += rows.firm[items[at]]
    growth = lines.slope[at] * Ratios.whole(directions[ends])
    atoms = rules.new_atoms(len(at))
    rules.add(atoms[:, None], [chosen[ends], rows.atoms[items[at]], is_first[at]], reserve)
    columns = atoms.astype(np.int64), rows.groups[items[at]], weights, weights, growth, growth
    return WeightedAtoms(*columns), is_done


def _with_whole_ends(segments: Segments, is_whole: Mask) -> tuple[Segments, Ratios, Ratios]:
    """Returns the segments that have a value, with the infimum and the supremum of each."""
    step = Ratios.whole(~segments.is_point)
    up = (segments.low.floor() + step).where(~segments.is_point, -(-segments.low).floor())
    down = (-(-segments.high).floor() - step).where(~segments.is_point, segments.high.floor())
    low, high = up.where(is_whole, segments.low), down.where(is_whole, segments.high)
    has_value = ~(high < low)
    return only(segments, has_value), low[has_value], high[has_value]


def _ends(segments: Indices, low: Ratios, high: Ratios) -> tuple[Indices, Ratios, Indices]:
    """Returns each end's segment, its value, and for an endless one the way that it goes on."""
    lower = segments, high.where(low.is_infinite, low), -1 * low.is_infinite
    upper = segments, low.where(high.is_infinite, high), 1 * high.is_infinite
    is_wide = low < high
    upper = tuple(column[is_wide] for column in upper)
    of_end, values, directions = in_order([(segments, lower), (segments[is_wide], upper)])
    return of_end, values, directions


def choose_one(clusters: Indices, fits: Indices, rules: GroundRules, reserve: Reserve) -> Indices:
    """Returns an atom for each option. Of a cluster's, which lie together, just one holds."""
    chosen, passed = (rules.new_atoms(len(clusters)) for _ in range(2))
    is_first, is_last = np.diff(clusters, prepend=-1) != 0, np.diff(clusters, append=-1) != 0
    reached = np.where(is_first, 0, np.roll(passed, 1))
    rules.add(chosen[:, None], [reached, fits], reserve, is_choice=True)
    rules.add(passed[:, None], [reached, -chosen], reserve)
    rules.add(np.empty((int(is_last.sum()), 0), np.int32), [passed[is_last]], reserve)
    return chosen.astype(np.int64)

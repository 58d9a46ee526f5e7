"""Gives firm weights to the rows of clusters in which each test is about one blank alone.

The tests cut each blank's range into stretches, and new rules choose one that fits the belief set.
A row then weighs whatever its formula reaches in the *box* of its blanks' stretches.

A blank that stands twice among the rows of a group cannot move freely in both places. If each of
those rows is a straight line in it, their sum has its extremes at the ends of a stretch, and the
rules choose one of those ends instead. So this takes `price * (1 - discount)`, even with a discount
that many rows share.
"""

from typing import NamedTuple

import numpy as np

from ...core.memory import Reserve
from ...core.program import Indices
from ...exact.exact_values import Codes
from ...exact.intervals import Mask
from ...joins.ground_rules import GroundRules
from .clusters import NO_REPEATS, Clusters, Members, Rows, only
from .linear_weights import choose_one, fitting_segments
from .ratios import Ratios
from .reaches import MOST_DEPTH, Reaches, occurrences, reaches_of
from .roundings import Roundings
from .variables import in_order, spans_of_blanks
from .weighted_atoms import WeightedAtoms

_MOST_BOXES = 256
"""Of one row."""


class _Options(NamedTuple):
    """The stretches or ends among which the rules choose, sorted by blank."""

    blanks: Indices
    fits: Indices
    """A literal which says that the blank's tests come out as they do here."""
    low: Ratios
    high: Ratios
    is_closed: Mask
    is_whole: Mask


def box_weights(
    clusters: Clusters, together: Indices, rules: GroundRules, reserve: Reserve
) -> tuple[WeightedAtoms, Mask]:
    """Adds to the rules. Returns the weighted atoms, and which clusters they stand for.

    Rows are added up with each other only if they have the same number in `together`.
    """
    exact, rows = clusters.exact, np.flatnonzero(clusters.of_row >= 0)
    is_done = clusters.own_repeats.counts == 0
    (depths,) = exact.read(clusters.rows.formulas[rows], "depth")
    is_done[clusters.of_row[rows[depths > MOST_DEPTH]]] = False
    rows = rows[is_done[clusters.of_row[rows]]]
    owners, codes, is_linear = occurrences(exact, clusters.rows.formulas[rows])
    codes, blanks = np.unique(codes, return_inverse=True)
    of_blank = clusters.of_entry[codes - exact.first]

    sums = np.sort(together[rows[owners]] * len(codes) + blanks)
    is_shared = np.zeros(len(codes), np.bool_)
    is_shared[sums[1:][sums[1:] == sums[:-1]] % max(len(codes), 1)] = True
    is_done[of_blank[blanks[is_shared[blanks] & ~is_linear]]] = False
    options = _at_ends(_stretches(clusters, codes, rules, reserve), is_shared)
    is_done[of_blank[options.blanks[is_shared[options.blanks] & options.low.is_infinite]]] = False
    own_options = Members.of(options.blanks, len(codes))
    is_done[of_blank[own_options.counts == 0]] = False

    is_new = (np.diff(owners, prepend=-1) != 0) | (np.diff(blanks, prepend=-1) != 0)
    owners, blanks = owners[is_new], blanks[is_new]
    sizes = np.bincount(owners, np.log2(own_options.counts[blanks].clip(1)), len(rows))
    is_done[clusters.of_row[rows[sizes > np.log2(_MOST_BOXES)]]] = False
    kept = is_done[of_blank[blanks]]
    of_box, boxes, picked = _boxes(owners[kept], blanks[kept], own_options)
    keys, rows = boxes * len(codes) + options.blanks[picked], rows[of_box]

    def of_blanks(own: Codes, in_boxes: Indices) -> Reaches:
        at = picked[np.searchsorted(keys, in_boxes * len(codes) + np.searchsorted(codes, own))]
        low, high, is_closed, is_whole = only(options, at)[2:]
        return Reaches(low, high, is_closed, ~is_whole, is_whole, np.ones(len(at), np.bool_))

    found = reaches_of(exact, clusters.rows.formulas[rows], np.arange(len(rows)), of_blanks)
    is_done[clusters.of_row[rows[~found.is_exact]]] = False

    chosen = np.zeros(len(options.blanks), np.int64)
    is_open = (own_options.counts > 1)[options.blanks] & is_done[of_blank[options.blanks]]
    chosen[is_open] = choose_one(options.blanks[is_open], options.fits[is_open], rules, reserve)
    atoms = _atoms(clusters.rows.atoms[rows], boxes, chosen[picked], rules, reserve)
    weighted = _weighted(only(clusters.rows, rows)._replace(atoms=atoms), found)
    return only(weighted, is_done[clusters.of_row[rows]]), is_done


def _stretches(clusters: Clusters, codes: Codes, rules: GroundRules, reserve: Reserve) -> _Options:
    """A blank gets none if its tests are not linear in it alone."""
    exact, every = clusters.exact, np.arange(len(codes))
    spans = spans_of_blanks(exact, codes)
    is_closed = spans.has_low & spans.has_high
    whole = _Options(every, every * 0, spans.low, spans.high, is_closed, spans.is_whole)
    is_tested = clusters.own_tests.counts[clusters.of_entry[codes - exact.first]] > 0
    if not len(tested := np.flatnonzero(is_tested)):
        return whole
    # With each blank as a row of its own, only tests can join two in one cluster.
    rows = Rows(tested * 0, tested * 0, Ratios.zeros(len(tested)), codes[tested])
    alone = Clusters(exact, rows, clusters.tests, NO_REPEATS)
    has_tests = alone.own_tests.counts > 0
    is_tested[tested] = has_tests[alone.of_row]
    found = fitting_segments(alone, Roundings.of(exact, rows.formulas), rules, reserve, has_tests)
    segments, is_whole = found.segments, found.is_whole
    blanks = np.searchsorted(codes, segments.variables)
    cut = _Options(blanks, found.fits, found.low, found.high, segments.is_point, is_whole)
    is_finite = ~found.low.is_infinite & ~found.high.is_infinite
    cut = cut._replace(is_closed=segments.is_point | (is_whole & is_finite))
    parts = [only(whole, ~is_tested), only(cut, found.is_possible)]
    return _Options(*in_order([(part.blanks, part) for part in parts]))


def _at_ends(options: _Options, is_shared: Mask) -> _Options:
    """Replaces each stretch of a shared blank by its ends."""
    if not (is_split := is_shared[options.blanks]).any():
        return options
    split = only(options, is_split)
    high = only(split._replace(low=split.high), split.low.lies_below(split.high))
    parts = [only(options, ~is_split), split._replace(high=split.low), high]
    return _Options(*in_order([(part.blanks, part) for part in parts]))


def _boxes(owners: Indices, blanks: Indices, options: Members) -> tuple[Indices, Indices, Indices]:
    """Lists all ways to pick an option for each blank of a row, from sorted pairs of the two.

    Returns each box's row, and then sorted pairs of a box and an option in it.
    """
    rows, starts, widths = np.unique(owners, return_index=True, return_counts=True)
    counts, strides = options.counts[blanks], np.ones(len(blanks), np.int64)
    sizes = np.ones(len(rows), np.int64)
    for position in range(widths.max(initial=0)):
        own = np.flatnonzero(widths > position)
        strides[starts[own] + position] = sizes[own]
        sizes[own] *= counts[starts[own] + position]
    of_box = np.repeat(np.arange(len(rows)), sizes)
    numbers = np.arange(len(of_box)) - (np.cumsum(sizes) - sizes)[of_box]
    boxes, pairs = Members(np.arange(len(blanks)), starts, widths).of_each(of_box)
    picked = options.starts[blanks[pairs]] + numbers[boxes] // strides[pairs] % counts[pairs]
    return rows[of_box], boxes, picked


def _atoms(
    of_rows: Indices, boxes: Indices, chosen: Indices, rules: GroundRules, reserve: Reserve
) -> Indices:
    """Returns for each box an atom that holds where its row does, and its options are chosen."""
    boxes, chosen, atoms = boxes[chosen != 0], chosen[chosen != 0], of_rows.copy()
    own, starts, positions = np.unique(boxes, return_index=True, return_inverse=True)
    columns = np.arange(len(boxes)) - starts[positions]
    body = np.zeros((columns.max(initial=0) + 1, len(own)), np.int64)
    body[columns, positions] = chosen
    atoms[own] = rules.new_atoms(len(own))
    rules.add(atoms[own, None], [of_rows[own], *body], reserve)
    return atoms


def _weighted(rows: Rows, found: Reaches) -> WeightedAtoms:
    zero = Ratios.zeros(len(rows.atoms))
    least, greatest = (zero.where(end.is_infinite, end) + rows.firm for end in found[:2])
    falls, rises = (Ratios.whole(end.signs * end.is_infinite) for end in found[:2])
    return WeightedAtoms(rows.atoms, rows.groups, least, greatest, falls, rises)

"""Gives firm weights to the rows of clusters in which each test is about one blank alone.

The tests cut each blank's range into stretches, and new rules choose one that fits the belief set.
A row then weighs whatever its formula reaches in the *box* of its blanks' stretches.

A blank that stands twice among the rows of a group cannot move freely in both places. If each of
those rows is a straight line in it, their sum has its extremes at the ends of a stretch, and the
rules choose one of those ends instead. So this takes `price * (1 - discount)`, even with a discount
that many rows share. Any other formula must only rise or only fall with each of its blanks, and
then has its extremes at two corners of the box.
"""

from typing import NamedTuple

import numpy as np

from ...core.memory import Reserve
from ...core.program import Indices
from ...exact.exact_values import Codes, ExactValues
from ...exact.intervals import Mask
from ...joins.ground_rules import GroundRules
from .clusters import NO_FORMULA, NO_REPEATS, Clusters, Members, OpenTests, Rows, in_order, only
from .corners import enclosed, filled
from .linear_weights import choose_one, fitting_segments
from .occurrences import MOST_DEPTH, Occurrences, follow_from_being_defined, occurrences
from .ratios import Ratios
from .reaches import Reaches, reaches_of
from .roundings import Roundings
from .variables import spans_of_blanks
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


class Boxes(NamedTuple):
    atoms: WeightedAtoms
    is_done: Mask
    """Which clusters they stand for."""
    is_rounded: bool
    """Whether some weights stand for numbers that are no fractions."""


def box_weights(
    clusters: Clusters, together: Indices, rules: GroundRules, reserve: Reserve
) -> Boxes:
    """Adds to the rules. Rows are added up only with those that have their number in `together`."""
    exact, rows = clusters.exact, np.flatnonzero(clusters.of_row >= 0)
    is_done = clusters.own_repeats.counts == 0
    (depths,) = exact.read(clusters.rows.formulas[rows], "depth")
    is_done[clusters.of_row[rows[depths > MOST_DEPTH]]] = False
    rows = rows[is_done[clusters.of_row[rows]]]
    pairs = occurrences(exact, clusters.rows.formulas[rows])
    codes, blanks = np.unique(pairs.blanks, return_inverse=True)
    of_blank = clusters.of_entry[codes - exact.first]

    sums = np.sort(together[rows[pairs.rows]] * len(codes) + blanks)
    is_shared = np.zeros(len(codes), np.bool_)
    is_shared[sums[1:][sums[1:] == sums[:-1]] % max(len(codes), 1)] = True
    is_shared[blanks[pairs.is_repeated & pairs.is_linear]] = True
    is_done[of_blank[blanks[is_shared[blanks] & ~pairs.is_linear]]] = False
    options = _at_ends(_stretches(clusters, codes, rules, reserve), is_shared)
    is_done[of_blank[options.blanks[is_shared[options.blanks] & options.low.is_infinite]]] = False
    own_options = Members.of(options.blanks, len(codes))
    is_done[of_blank[own_options.counts == 0]] = False
    sizes = np.bincount(pairs.rows, np.log2(own_options.counts[blanks].clip(1)), len(rows))
    is_done[clusters.of_row[rows[sizes > np.log2(_MOST_BOXES)]]] = False

    pairs = only(pairs._replace(blanks=blanks), is_done[of_blank[blanks]])
    of_box, boxes, at, picked = _boxes(pairs, own_options)
    rows, sides = rows[of_box], only(pairs, at)._replace(rows=boxes, blanks=codes[pairs.blanks[at]])
    found, is_rounded = _reaches(exact, clusters.rows.formulas[rows], sides, only(options, picked))
    is_done[clusters.of_row[rows[found.is_defined & ~found.is_exact]]] = False

    chosen = np.zeros(len(options.blanks), np.int64)
    is_open = (own_options.counts > 1)[options.blanks] & is_done[of_blank[options.blanks]]
    chosen[is_open] = choose_one(options.blanks[is_open], options.fits[is_open], rules, reserve)
    atoms = _atoms(clusters.rows.atoms[rows], boxes, chosen[picked], rules, reserve)
    # A row holds only where its weight is defined, so such a box is not to be chosen with it.
    is_kept = is_done[clusters.of_row[rows]]
    void = atoms[is_kept & ~found.is_defined]
    rules.add(np.empty((len(void), 0), np.int32), [void], reserve)
    weighted = _weighted(only(clusters.rows, rows)._replace(atoms=atoms), found)
    return Boxes(only(weighted, is_kept & found.is_defined), is_done, is_rounded)


def _reaches(
    exact: ExactValues, formulas: Codes, sides: Occurrences, ranges: _Options
) -> tuple[Reaches, bool]:
    """Takes each box's formula, and each of its blanks with its range there."""
    keys = sides.rows * exact.count + (sides.blanks - exact.first)
    width, every = exact.count, np.arange(len(formulas))

    def side_of(blanks: Codes, boxes: Indices) -> Indices:
        return np.searchsorted(keys, boxes * width + (blanks - exact.first))

    found = reaches_of(
        exact, formulas, every, lambda *own: Reaches.of_blanks(*only(ranges, side_of(*own))[2:])
    )
    is_tangled = np.bincount(sides.rows[sides.is_repeated & ~sides.is_linear], None, len(every)) > 0
    found = found._replace(
        is_exact=found.is_exact & ~is_tangled, is_defined=found.is_defined | is_tangled
    )
    is_monotone = ~found.is_exact & ~exact.read(formulas, "may_fail")[0]
    lacks_end = (
        ranges.low.is_infinite | ranges.high.is_infinite | sides.has_jumps & ~ranges.is_closed
    )
    is_monotone[sides.rows[(sides.directions == 0) | lacks_end]] = False
    if not len(own := np.flatnonzero(is_monotone)):
        return found, False
    ends, is_rounded = [], False
    for side, way in enumerate((1, -1)):
        values = ranges.low.where(sides.directions == way, ranges.high)
        codes = filled(exact, formulas[own], own, lambda *at, values=values: values[side_of(*at)])
        ends.append(enclosed(exact, codes)[side].placed(own, (found.low, found.high)[side]))
        is_rounded |= bool(exact.are_pending(codes).any())
    return found._replace(
        low=ends[0], high=ends[1], is_exact=found.is_exact | is_monotone
    ), is_rounded


def _cutting_tests(clusters: Clusters) -> OpenTests:
    """Leaves out the tests that hold wherever the one formula of their cluster's rows is defined.

    Those rows hold only where it is, and the ends of a box are over those values.
    """
    exact, tests, rows = clusters.exact, clusters.tests, np.flatnonzero(clusters.of_row >= 0)
    weights, formulas = np.zeros(clusters.count + 1, np.int64), clusters.rows.formulas[rows]
    weights[clusters.of_row[rows]] = formulas
    weights[clusters.of_row[rows[weights[clusters.of_row[rows]] != formulas]]] = NO_FORMULA
    of_tests = weights[clusters.of_entry[tests.codes - exact.first]]
    return only(tests, ~follow_from_being_defined(exact, tests.codes, of_tests))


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
    alone = Clusters(exact, rows, _cutting_tests(clusters), NO_REPEATS)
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


def _boxes(pairs: Occurrences, options: Members) -> tuple[Indices, Indices, Indices, Indices]:
    """Lists all ways to pick an option for each blank of a row.

    Returns each box's row. Then come its sides in order: the box, the pair and the option of each.
    """
    owners, blanks = pairs.rows, pairs.blanks
    rows, starts, widths = np.unique(owners, return_index=True, return_counts=True)
    counts, strides = options.counts[blanks], np.ones(len(blanks), np.int64)
    sizes = np.ones(len(rows), np.int64)
    for position in range(widths.max(initial=0)):
        own = np.flatnonzero(widths > position)
        strides[starts[own] + position] = sizes[own]
        sizes[own] *= counts[starts[own] + position]
    of_box = np.repeat(np.arange(len(rows)), sizes)
    numbers = np.arange(len(of_box)) - (np.cumsum(sizes) - sizes)[of_box]
    boxes, at = Members(np.arange(len(blanks)), starts, widths).of_each(of_box)
    picked = options.starts[blanks[at]] + numbers[boxes] // strides[at] % counts[at]
    return rows[of_box], boxes, at, picked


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

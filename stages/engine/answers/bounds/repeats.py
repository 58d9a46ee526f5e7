"""Finds the rows of a result that may be one atom, once their blanks are filled in."""

from collections.abc import Sequence

import numpy as np

from ...core.ground_program import FACT, Codebook
from ...core.program import Indices, spans
from ...exact.exact_values import Codes
from ...joins.exact_columns import compare
from ...joins.relation import row_keys
from .clusters import Repeats
from .extremes import BeliefSets
from .ratios import Ratios

MOST_PAIRS = 2**22


class RepeatsError(Exception):
    """It cannot be told which rows are the same atom. The message says why."""


def repeats_among(
    values: Codebook, arguments: Sequence[Codes], atoms: Indices, belief_sets: BeliefSets
) -> Repeats:
    """Takes the rows that can hold, with FACT as the atom of those that are known."""
    exact, masks = values.exact, [values.rest_on_blanks(column) for column in arguments]
    rows, earlier = _candidates(arguments, masks)
    together = _can_hold_together(atoms[rows], atoms[earlier], belief_sets)
    rows, earlier = rows[together], earlier[together]
    tests, is_unclear = np.full(len(rows), exact.true), np.zeros(len(rows), np.bool_)
    for column, mask in zip(arguments, masks, strict=True):
        left, right = (column[side].astype(np.int64) for side in (rows, earlier))
        is_inside = mask & ~exact.holds(column)
        is_unclear |= (is_nested := is_inside[rows] | is_inside[earlier])
        equal = np.where(is_nested, exact.true, compare(exact, left, "=", right))
        equal = np.where((left == right) | (tests == exact.false), exact.true, equal)
        are_open = exact.are_pending(tests) & exact.are_pending(equal)
        both = exact.of_formulas("and", tests[are_open], equal[are_open])
        tests = np.where(equal == exact.true, tests, equal)
        tests[are_open] = both
    if (is_unclear & (tests != exact.false)).any():
        raise RepeatsError("a blank inside a compound term may make two of its rows the same atom")
    kept = exact.are_pending(tests)
    return Repeats(rows[kept], atoms[earlier[kept]], tests[kept])


def _candidates(arguments: Sequence[Codes], masks: Sequence[np.ndarray]) -> tuple[Indices, Indices]:
    """Pairs each row that rests on a blank with the earlier ones that agree in all firm columns."""
    is_pending = np.any(masks, axis=0)
    firm = [column for column, mask in zip(arguments, masks, strict=True) if not mask.any()]
    keys = row_keys(firm) if firm and len(is_pending) else np.zeros(len(is_pending), np.int64)
    order = np.lexsort([is_pending, keys])
    starts = np.searchsorted(keys[order], keys[order])
    counts = (np.arange(len(order)) - starts) * is_pending[order]
    if counts.sum() > MOST_PAIRS + 16 * len(order):
        raise RepeatsError(f"{counts.sum():,} pairs of its rows may each be the same atom")
    return np.repeat(order, counts), order[spans(starts, counts)]


def _can_hold_together(left: Indices, right: Indices, belief_sets: BeliefSets) -> np.ndarray:
    found = np.ones(len(left), np.bool_)
    pairs = np.flatnonzero((left > FACT) & (right > FACT))
    atoms, ones = np.concatenate([left[pairs], right[pairs]]), np.ones(2 * len(pairs), np.int64)
    shares = belief_sets.shares(atoms, np.tile(pairs, 2), Ratios.whole(ones))
    found[pairs] = np.bincount(shares.groups, shares.greatest.top, len(left))[pairs] == 2
    return found

"""Writes a count of distinct values as a sum, by inclusion and exclusion.

A value counts if one of its terms does. That is the sum of those terms, less that of their pairs,
plus that of their triples, and so on. Most values have one term, or one that always counts.
"""

import numpy as np

from ....engine.core.program import Indices
from ..trees import require
from .elimination import NONE, Terms, concatenated, spread

_MOST_ADDED, _MOST_FACTORS = 2**20, 8


def distinct_terms(terms: Terms, values: Indices) -> tuple[Terms, Indices]:
    """Returns these terms and some more, and each one's weight.

    `values` numbers each pair of a group and a value, and is NONE for NULL.
    """
    weights, count = np.zeros(len(values), np.int64), values.max(initial=0) + 2
    firm = np.flatnonzero((terms.variables == NONE).all(axis=1) & (values != NONE))
    weights[firm[np.unique(values[firm], return_index=True)[1]]] = 1
    is_settled = np.bincount(values[firm], minlength=count) > 0
    singles = np.flatnonzero((values != NONE) & ~is_settled[values])
    singles = singles[np.argsort(values[singles], kind="stable")]
    weights[singles] = 1

    # Each product is multiplied by the terms of its value that come after its own last one.
    ends = np.searchsorted(values[singles], values[singles], "right")
    products, lasts, sign = terms.only(singles), np.arange(len(singles)), 1
    for _ in range(_MOST_FACTORS):
        require(len(weights) - len(values) + (ends[lasts] - lasts - 1).sum() <= _MOST_ADDED)
        own, steps = spread(ends[lasts] - lasts - 1)
        lasts, more = lasts[own] + steps + 1, products.only(own)
        other = terms.only(singles[lasts])
        pairs = (np.hstack(both) for both in zip(more[1:], other[1:], strict=True))
        products, can_count = Terms(more.groups, *pairs).merged()
        lasts, sign = lasts[can_count], -sign
        if not len(lasts):
            break
        terms, weights = (
            concatenated(terms, products),
            np.append(weights, np.full(len(lasts), sign)),
        )
    require(not len(lasts))
    return terms, weights

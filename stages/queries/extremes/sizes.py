"""Says beforehand whether the rules can list the values that some aggregates have together."""

from collections.abc import Sequence

import numpy as np

from ...engine.answers.bounds.clusters import NO_FORMULA, Rows
from ...engine.core.ground_program import FACT

# Each formula may be a problem for the exact solver, and a number is only a row.
_MOST_NUMBERS, _MOST_FORMULAS = 2**20, 2**10


def most_open_rows(totals: Sequence[tuple[str, Rows, bool]], count: int) -> int | None:
    """Takes each aggregate's function, its members, and whether two of those may be one.

    Returns how many rows may or may not count in a group that has too many values, if one has.
    """
    bits, has_formula, most = np.zeros(count), np.zeros(count, np.bool_), np.zeros(count, np.int64)
    for function, (atoms, groups, firm, formulas), may_repeat in totals:
        is_open = (atoms != FACT) | may_repeat
        rows = np.bincount(groups[is_open], minlength=count)
        is_pending = np.bincount(groups[formulas != NO_FORMULA], minlength=count) > 0
        is_pending = is_pending & (function != "count") | may_repeat
        own = np.log2(rows + 1)
        if function in ("sum", "avg"):
            # The totals of numbers lie on a grid, with perhaps fewer points than they have subsets.
            steps = np.abs(firm.top / firm.bottom).astype(float) * float(firm.bottom.max(initial=1))
            grid = np.log2(np.bincount(groups, steps * is_open, count) + 1)
            own = np.minimum(rows, grid + own * (function == "avg"))
        bits += np.where(is_pending, rows, own)
        has_formula, most = has_formula | is_pending, np.maximum(most, rows)
    is_large = bits > np.log2(np.where(has_formula, _MOST_FORMULAS, _MOST_NUMBERS))
    return int(most[is_large].max()) if is_large.any() else None

"""Gives codes to the unknown cells of a column whose blanks are ranges."""

import numpy as np
from numpy.typing import NDArray

from ..core.numbers import Number, moment_text
from ..core.table_facts import Ranges
from ..exact.exact_values import Codes, ExactValues

FAR = 2**100
"""What stands for an open end. No sum of 64-bit numbers comes near it."""


def ranged_cells(exact: ExactValues, ranges: Ranges, rows: NDArray[np.int64]) -> Codes:
    """Returns two codes for each of these rows, which differ where it is a choice of its ends.

    Otherwise both are the code of its blank, or of the only number that its range has.
    """

    def code(end: Number | None, far: int) -> int:
        is_moment = end is not None and ranges.column.kind in ("date", "timestamp")
        return exact.code(far if end is None else moment_text(end) if is_moment else end)

    is_listed = np.array(
        [
            ranges.ends_suffice or (low is not None and low == high)
            for low, high, *_ in ranges.distinct
        ]
    )
    ends = [
        (code(low, -FAR), code(high, FAR)) if listed else (0, 0)
        for (low, high, *_), listed in zip(ranges.distinct, is_listed.tolist(), strict=True)
    ]
    cells = np.array(ends, np.int64)[ranges.of_rows]
    if (is_blank := ~is_listed[ranges.of_rows]).any():
        cells[is_blank] = exact.of_blanks(ranges, rows)[is_blank, None]
    return cells

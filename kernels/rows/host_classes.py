"""Divides a variable's values into classes by the cuts that it is compared with.

A value's *class* is how many of the cuts it is at least. The host's kernels keep its binary digits.
"""

import bisect
import itertools
from typing import NamedTuple

from .program import Variable

# The search tells the points of a variable that is computed with apart by a test for each.
MOST_COMPUTED_POINTS = 1024
# With fewer cuts than this, comparing a cell with each is quicker than bisection.
_FEWEST_CUTS_IN_A_TREE = 12


class Classes(NamedTuple):
    cuts: list[float]
    points: list[float]
    is_searched: bool
    """Whether trying each class that has a point tries all that a blank can do."""
    is_searched_with_ends: bool
    """Whether that is so too where rows have ends of their own."""
    has_gaps: bool
    """Whether some class within the variable's range has no point."""

    @property
    def digits(self) -> int:
        return len(self.cuts).bit_length()

    @property
    def has_small_cuts(self) -> bool:
        """Whether an integer that is moved into 32 bits stays in its class."""
        return all(-(2**31) < cut < 2**31 - 1 for cut in self.cuts)

    def of(self, value: float) -> int:
        return bisect.bisect_right(self.cuts, value)

    def tree(self) -> list[float]:
        """Returns the cuts for bisection: the root at 1, and a node's children at twice its place.

        The last cut fills the tree up, and zeros let a kernel read a whole vector at any level.
        """
        if len(self.cuts) < _FEWEST_CUTS_IN_A_TREE:
            return []
        full = self.cuts + self.cuts[-1:] * (2**self.digits - 1 - len(self.cuts))
        levels = (full[2**digit - 1 :: 2 ** (digit + 1)] for digit in reversed(range(self.digits)))
        return [0.0, *itertools.chain(*levels), *[0.0] * 32]


def classes_of(variable: Variable, tested: set[float], is_computed: bool) -> Classes:
    points = sorted({min(max(point, variable.low), variable.high) for point in variable.points})
    is_searched = variable.is_listed and bool(points)
    cuts = sorted(tested)
    if is_computed and len(points) > MOST_COMPUTED_POINTS:
        is_searched = False
    elif is_computed and is_searched:
        cuts += [
            above
            for below, above in itertools.pairwise(points)
            if bisect.bisect_right(cuts, below) == bisect.bisect_right(cuts, above)
        ]
        cuts.sort()
    lowest, highest = (bisect.bisect_right(cuts, end) for end in (variable.low, variable.high))
    has_gaps = len({bisect.bisect_right(cuts, point) for point in points}) <= highest - lowest
    # A point that is moved to a row's end is a number that no class stands for.
    with_ends = is_searched and not is_computed
    return Classes(cuts, points, is_searched, with_ends, has_gaps)

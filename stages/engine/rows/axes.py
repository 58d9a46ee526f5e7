"""Places exact numbers among the doubles that the kernels compare.

Each double stands for one number: the shortest decimal that gives it back. That is what a float in
a table means too, and it keeps the order. So a test against any threshold, even 1/3, is a test
against one double.
"""

import math
import sys
from fractions import Fraction
from typing import NamedTuple

from ..core.numbers import Number, Range

EXACT = 2**53
"""Up to here, a double holds every integer."""
_GREATEST = int(sys.float_info.max)


class Axis(NamedTuple):
    """Says how the numbers of one column are given to the kernels."""

    scale: int = 1
    """What they are multiplied by."""
    has_floats: bool = False
    """Whether cells are doubles. Otherwise they are integers, and a whole double is just itself."""

    def meaning(self, double: float) -> Number:
        """Returns the number that a finite double stands for, in the table's own units."""
        is_itself = double.is_integer() and (abs(double) <= EXACT or not self.has_floats)
        scaled = int(double) if is_itself else Fraction(repr(double))
        return scaled if self.scale == 1 else Fraction(scaled, self.scale)

    def above(self, number: Number | None, is_strict: bool = False) -> float:
        """Returns the least double that stands for this number or more. None is below all."""
        if number is None:
            return -math.inf
        scaled = number * self.scale
        if abs(scaled) > _GREATEST:
            return math.inf if scaled > 0 else -sys.float_info.max
        nearest = float(scaled)
        meant = self.meaning(nearest)
        passes = meant > number if is_strict else meant >= number
        return nearest if passes else math.nextafter(nearest, math.inf)

    def below(self, number: Number | None, is_strict: bool = False) -> float:
        """Returns the greatest double that stands for this number or less. None is above all."""
        return math.inf if number is None else 0.0 - self.above(-number, is_strict)

    def inside(self, numbers: Range) -> tuple[float, float]:
        """Returns the first and last double in a range. They are out of order if it has none."""
        low, high, is_low_strict, is_high_strict = numbers
        return self.above(low, is_low_strict), self.below(high, is_high_strict)

    def around(self, numbers: Range) -> tuple[float, float]:
        """Returns the nearest doubles that have the whole range between them."""
        low, high = numbers[:2]
        return (
            -math.inf if low is None else self.below(low),
            math.inf if high is None else self.above(high),
        )


def enclosure(number: Number) -> tuple[float, float]:
    """Returns the doubles on each side of a number by their true values, or twice its own."""
    if abs(number) > _GREATEST:
        return (sys.float_info.max, math.inf) if number > 0 else (-math.inf, -sys.float_info.max)
    nearest = float(number)
    low = nearest if nearest <= number else math.nextafter(nearest, -math.inf)
    return low, nearest if nearest >= number else math.nextafter(nearest, math.inf)

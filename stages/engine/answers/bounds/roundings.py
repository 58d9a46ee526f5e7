"""Takes the last step off weights such as `@round(0.1*I, 2)` and `I/10`, and puts it back on.

Rounding keeps the order of numbers, so such a weight has its extremes where its inside has them.
"""

from typing import NamedTuple

import numpy as np

from ...core.numbers import PLACES
from ...core.program import Indices
from ...exact.exact_values import SIGNS, Codes, ExactValues
from ...exact.intervals import Mask
from .ratios import Ratios


class Roundings(NamedTuple):
    """For each weight, the formula inside any rounding, and how that is rounded."""

    inside: Codes
    is_nearest: Mask
    is_truncated: Mask
    operand: Indices
    """10 to the power of the places, or the divisor. It is 1 where nothing is rounded."""

    @classmethod
    def of(cls, exact: ExactValues, weights: Codes) -> "Roundings":
        sign, left, right = exact.read(weights, "sign", "left", "right")
        is_nearest = (sign == SIGNS.index(("@round", 2))) & (right >= 0) & (right <= PLACES)
        is_truncated = (sign == SIGNS.index(("/", 2))) & (right > 0) & (right < 2**62)
        operand = np.where(is_truncated, right, 10 ** (right * is_nearest))
        inside = np.where(is_nearest | is_truncated, left, weights)
        return cls(inside, is_nearest, is_truncated, operand)

    @property
    def is_rounded(self) -> Mask:
        return self.is_nearest | self.is_truncated

    def apply(self, values: Ratios, sides: Indices) -> Ratios:
        """Returns the weights where their insides have these values.

        A side of 1 or -1 stands for the numbers just above or just below a value.
        """
        if not self.is_rounded.any():
            return values
        operand, signs = Ratios.whole(self.operand), Ratios.whole(values.signs)
        size = values * signs * operand.where(self.is_nearest, operand.inverse())
        size += Ratios(self.is_nearest.astype(np.int64), np.full(len(size), 2))
        is_just_below = (size.top % size.bottom == 0) & (sides * values.signs < 0)
        whole = (size.floor() - Ratios.whole(is_just_below)) * signs
        return (
            (whole * operand.inverse()).where(self.is_nearest, whole).where(self.is_rounded, values)
        )

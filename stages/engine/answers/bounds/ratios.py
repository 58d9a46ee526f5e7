"""Does exact arithmetic on columns of fractions, in 64 bits for as long as that is safe."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ...core.numbers import Number

if TYPE_CHECKING:
    from ...exact.exact_values import ExactValues

Mask = NDArray[np.bool_]
Whole = NDArray[Any]
"""64-bit integers, or Python's own."""


@dataclass(frozen=True)
class Ratios:
    """A column of fractions. A `bottom` is never negative, and is 0 for plus or minus infinity."""

    top: Whole
    bottom: Whole

    @classmethod
    def whole(cls, numbers: NDArray[Any]) -> "Ratios":
        top = numbers if numbers.dtype == object else numbers.astype(np.int64)
        return cls(top, np.ones(len(top), np.int64))

    @classmethod
    def zeros(cls, count: int) -> "Ratios":
        return cls.whole(np.zeros(count, np.int64))

    @classmethod
    def of(cls, numbers: Sequence[Number | None], infinity: int = 1) -> "Ratios":
        """None is infinity, with that sign."""
        pairs = [(infinity, 0) if n is None else (n.numerator, n.denominator) for n in numbers]
        return cls(*map(narrowed, np.array(pairs, object).reshape(-1, 2).T))

    @classmethod
    def read(cls, exact: "ExactValues", codes: NDArray[np.int64]) -> "Ratios":
        """Takes the codes of firm numbers or moments."""
        if not exact.symbols.is_symbol(codes).any():
            return cls.whole(narrowed(codes))
        distinct, positions = np.unique(codes, return_inverse=True)
        return cls(*map(narrowed, exact.read(distinct, "numerator", "denominator")))[positions]

    @classmethod
    def joined(cls, parts: "Sequence[Ratios]") -> "Ratios":
        sides = ([part.top for part in parts], [part.bottom for part in parts])
        return cls(*(np.concatenate([np.empty(0, np.int64), *side]) for side in sides))

    def __len__(self) -> int:
        return len(self.top)

    def __getitem__(self, chosen: Any) -> "Ratios":
        return Ratios(self.top[chosen], self.bottom[chosen])

    def __neg__(self) -> "Ratios":
        return Ratios(times(self.top, np.array([-1])), self.bottom)

    def __add__(self, other: "Ratios") -> "Ratios":
        """Two infinities must have the same sign."""
        top = times(self.top, other.bottom) + times(other.top, self.bottom)
        are_infinite = self.is_infinite & other.is_infinite
        return _reduced(np.where(are_infinite, self.top, top), times(self.bottom, other.bottom))

    def __sub__(self, other: "Ratios") -> "Ratios":
        return self + -other

    def __mul__(self, other: "Ratios") -> "Ratios":
        return _reduced(times(self.top, other.top), times(self.bottom, other.bottom))

    def __lt__(self, other: "Ratios") -> Mask:
        """One of each two must be finite."""
        return times(self.top, other.bottom) < times(other.top, self.bottom)

    def lies_below(self, other: "Ratios") -> Mask:
        """As `<`, where both may be infinite."""
        return np.where(
            self.is_infinite & other.is_infinite, self.signs < other.signs, self < other
        )

    def lesser(self, other: "Ratios") -> "Ratios":
        return self.where(self.lies_below(other), other)

    def greater(self, other: "Ratios") -> "Ratios":
        return other.where(self.lies_below(other), self)

    def inverse(self) -> "Ratios":
        """That of zero is zero."""
        return Ratios(self.bottom * self.signs, np.where(self.top == 0, 1, np.abs(self.top)))

    def reduced(self) -> "Ratios":
        common = np.maximum(np.gcd(self.top, self.bottom), 1)
        return Ratios(narrowed(self.top // common), narrowed(self.bottom // common))

    def floor(self) -> "Ratios":
        """Infinity stays."""
        return Ratios(self.top // np.maximum(self.bottom, 1), 1 - self.is_infinite.astype(np.int64))

    def where(self, chosen: Mask, others: "Ratios") -> "Ratios":
        """Returns these where chosen, and the others elsewhere."""
        top = np.where(chosen, self.top, others.top)
        return Ratios(top, np.where(chosen, self.bottom, others.bottom))

    def placed(self, rows: NDArray[np.int64], others: "Ratios") -> "Ratios":
        """Returns the others, with these in those rows."""
        sides = []
        for own, rest in ((self.top, others.top), (self.bottom, others.bottom)):
            sides.append(rest.astype(np.result_type(own, rest)))
            sides[-1][rows] = own
        return Ratios(*sides)

    def at(self, row: int) -> Fraction:
        return Fraction(int(self.top[row]), int(self.bottom[row]))

    @property
    def signs(self) -> NDArray[np.int64]:
        return np.sign(self.top).astype(np.int64)

    @property
    def is_infinite(self) -> Mask:
        return self.bottom == 0


def size_of(numbers: Whole) -> int:
    return max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))


def narrowed(numbers: Whole) -> Whole:
    return numbers.astype(np.int64) if size_of(numbers) < 2**62 else numbers.astype(object)


def times(left: Whole, right: Whole) -> Whole:
    """Where the products are 64-bit integers, so is the sum of two."""
    if object in (left.dtype, right.dtype) or size_of(left) * size_of(right) < 2**62:
        return left * right
    return left.astype(object) * right


def _reduced(top: Whole, bottom: Whole) -> Ratios:
    found = Ratios(top, bottom)
    return found.reduced() if max(size_of(top), size_of(bottom)) >= 2**24 else found

"""Keeps each component's world views apart, and lists their combinations only on demand.

Thirty independent choices make a billion world views, and most callers want one or two.
"""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.program import Indices, Statuses


class OutOfTimeError(Exception):
    """The deadline has passed."""


class TrialEndedError(Exception):
    """A method has used up the effort that it was allowed, and another should take over."""


@dataclass
class Deadline:
    """Says when a solve must stop. `at` is None if there is no time limit."""

    at: float | None = None
    glancing: bool = False
    """Whether the answer is complete, and only a quick look for more is left."""

    @classmethod
    def after(cls, seconds: float | None) -> "Deadline":
        return cls(None if seconds is None else time.monotonic() + seconds)

    def seconds_left(self) -> float | None:
        return None if self.at is None else self.at - time.monotonic()

    def glance(self, seconds: float) -> None:
        self.at, self.glancing = min(self.at or math.inf, time.monotonic() + seconds), True

    def reserve(self, seconds: float) -> None:
        if self.at is not None:
            self.at -= seconds

    def expect(self, seconds: float) -> None:
        """A glance does not begin what it would hardly finish."""
        if self.glancing and self.at is not None and time.monotonic() + seconds > self.at:
            raise OutOfTimeError

    def check(self) -> None:
        if self.at is not None and time.monotonic() > self.at:
            raise OutOfTimeError


class Views:
    """Holds the world views of one shape that were found so far, and finds more when asked."""

    def __init__(
        self,
        engine: str,
        found: Sequence[Statuses] | Statuses = (),
        rest: Iterator[Statuses] | None = None,
        at_most_one: bool = False,
    ) -> None:
        self.engine = engine
        self._found = found
        self._later: list[Statuses] = []
        self._rest = rest
        self._at_most_one = at_most_one

    @property
    def unique(self) -> bool:
        """Whether it is already certain that there is exactly one."""
        return self._rest is None and self._count == 1

    @property
    def several(self) -> bool:
        """Whether it is already certain that there are two or more."""
        return self._count > 1

    @property
    def total(self) -> float:
        """Infinite until all are found."""
        return self._count if self._rest is None else math.inf

    @property
    def _count(self) -> int:
        return len(self._found) + len(self._later)

    def get(self, index: int) -> Statuses | None:
        while index >= self._count and self._rest is not None:
            if (view := next(self._rest, None)) is not None:
                self._later.append(view)
            if view is None or self._at_most_one:
                self._rest = None
        if index < len(self._found):
            return self._found[index]
        return self._later[index - len(self._found)] if index < self._count else None

    def __iter__(self) -> Iterator[Statuses]:
        for index in itertools.count():
            if (view := self.get(index)) is None:
                return
            yield view


class Factors(NamedTuple):
    """Lists components that nothing depends on, and that may have several world views each."""

    views: Sequence[Views]
    shape_of: NDArray[np.int32]
    components: Indices
    atoms: Indices
    atom_offsets: Indices

    def digits(self, several: bool) -> Iterator[tuple[Views, Indices]]:
        matching = np.array([views.several == several for views in self.views])
        chosen = self.components[matching[self.shape_of[self.components]]]
        return (
            (
                self.views[int(self.shape_of[component])],
                self.atoms[self.atom_offsets[component] : self.atom_offsets[component + 1]],
            )
            for component in chosen
        )


def product(first: Statuses, factors: Sequence[Factors]) -> Iterator[Statuses]:
    """Counts through the factors' world views like an odometer, from all their first ones."""
    yield first
    # Those known to have another view turn first, so that a second world view needs no search.
    untouched = itertools.chain(
        *[factor.digits(several) for several in (True, False) for factor in factors]
    )
    digits: list[tuple[Views, Indices]] = []
    positions: list[int] = []
    current, place = first.copy(), 0
    while True:
        if place == len(digits):
            if (digit := next(untouched, None)) is None:
                return
            if digit[0].get(1) is None:
                continue
            digits.append(digit)
            positions.append(0)
        views, atoms = digits[place]
        view = views.get(positions[place] + 1)
        if view is None:
            current[atoms], positions[place] = first[atoms], 0
            place += 1
        else:
            current[atoms] = view
            positions[place] += 1
            place = 0
            yield current.copy()

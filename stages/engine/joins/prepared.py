"""Defines a join that is ready to launch, and its cutting into slices."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....kernels.device.device import Array, Kernel
from ....kernels.joins import join_plan as plan
from .query import Query


class Prepared(NamedTuple):
    """A join that is ready to launch."""

    route: str
    kernel: Kernel
    header: plan.Join
    lists: list[int]
    held: list[Array]
    """What its words point to."""
    items: int
    """The rows or edges that drive it."""
    work: float
    """About how many bindings it will try."""
    most_work: float
    """How many it might."""
    order: list[str]
    """The variables that take several values, as they are bound."""
    is_distinct: bool
    """Whether no two matches put out the same row."""
    is_in_order: bool = False
    """Whether the matches come sorted by `order`."""
    work_before: tuple[NDArray[Any], NDArray[Any]] | None = None
    """A histogram: at some of the items, the work that comes before them."""

    def words(self) -> list[int]:
        return [*self.header, *self.lists]

    def ends_in(self, query: Query) -> bool:
        """Whether the query's first output is the variable that is bound last."""
        return bool(self.order) and query.outputs[:1] == (self.order[-1],)

    def cuts(self, counts: Array, begin: int, end: int) -> Array:
        """Where each slice starts, and the end. `counts` has a word for each, on their device."""
        slices = len(counts)
        numbers = np.arange(slices + 1, like=counts)
        if self.work_before is None:
            return begin + (end - begin) * numbers // slices
        items, work = self.work_before
        cuts = np.interp(numbers * (float(work[-1]) / slices), work, items).astype(np.int64)
        cuts[0], cuts[-1] = begin, end
        return cuts


class Slices(NamedTuple):
    """A prepared join on its device, with its driving rows cut into shares for the workers."""

    join: Prepared
    words: Array
    cuts: Array
    positions: Array
    workers: int

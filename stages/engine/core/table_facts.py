"""Defines what a table gives one predicate, as columns. Every grounder starts from this."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .names import Constant, Signature

Mask = NDArray[np.bool_]


class Terms(NamedTuple):
    """The cells of one column, as rules see them."""

    values: pa.Array
    """64-bit integers or strings. A null is the constant `missing`."""
    bare: bool = False
    """Whether its strings stand for constants."""


class Facts(NamedTuple):
    """One predicate's facts. Terms and masks have an entry for each row; None marks no row."""

    signature: Signature
    table: str
    arguments: list[Terms]
    absent: Mask | None = None
    """The rows that give no fact."""
    unknown: Mask | None = None
    """The rows whose last argument is exactly one value of `domain`."""
    domain: tuple[Constant, ...] = ()
    optional: Mask | None = None
    """The rows that may or may not exist. All of a table's predicates have the same."""
    tried: NDArray[np.int64] | None = None
    """Where rows have thresholds of their own: for each unknown row, the positions in `domain` of
    the values that it needs. No row has one twice."""

    def masks(self) -> list[Mask]:
        """Returns `absent`, `unknown` and `optional`, with a real mask in place of None."""
        masks, rows = (self.absent, self.unknown, self.optional), len(self.arguments[0].values)
        return [np.zeros(rows, np.bool_) if mask is None else mask for mask in masks]

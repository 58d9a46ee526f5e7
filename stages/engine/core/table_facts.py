"""Defines what a table gives one predicate, as columns. Every grounder starts from this."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .formulas import BlankColumn
from .names import Constant, Signature
from .numbers import Kind, Range

Mask = NDArray[np.bool_]


class Terms(NamedTuple):
    """The cells of one column, as rules see them."""

    values: pa.Array
    """64-bit integers, or strings for every other kind. A null is the constant `missing`."""
    bare: bool = False
    """Whether its strings stand for constants."""
    kind: Kind = "text"
    """A decimal is spelt as `decimal_text` does it, and a moment as `moment_text` does."""


class Ranges(NamedTuple):
    """What each unknown cell of a column may hold, where those values are not listed."""

    column: BlankColumn
    distinct: list[Range]
    """None is empty. Those of whole numbers or days have whole ends, and no strict one."""
    of_rows: NDArray[np.int64]
    """For each unknown row in turn, the position of its range in `distinct`."""
    ends_suffice: bool = False
    """Whether every answer is monotone in each blank, so that only its two ends need trying."""


class Facts(NamedTuple):
    """One predicate's facts. Terms and masks have an entry for each row; None marks no row."""

    signature: Signature
    table: str
    arguments: list[Terms]
    absent: Mask | None = None
    """The rows that give no fact."""
    unknown: Mask | None = None
    """The rows whose last argument is exactly one value of `domain`, or of its range."""
    domain: tuple[Constant, ...] = ()
    optional: Mask | None = None
    """The rows that may or may not exist. All of a table's predicates have the same."""
    ranges: Ranges | None = None
    """In place of `domain`."""

    @property
    def has_choices(self) -> bool:
        """Whether its unknown cells are choices. A blank that is a range is a value instead."""
        return self.unknown is not None and (self.ranges is None or self.ranges.ends_suffice)

    def masks(self) -> list[Mask]:
        """Returns `absent`, `unknown` and `optional`, with a real mask in place of None."""
        masks, rows = (self.absent, self.unknown, self.optional), len(self.arguments[0].values)
        return [np.zeros(rows, np.bool_) if mask is None else mask for mask in masks]

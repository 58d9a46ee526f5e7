"""Defines what the row kernels are given, a program and its cells, and what they give back.

A program is straight-line code over *variables*. In each row a variable holds one number, or is
blank and may hold any in a range. Text, dates and decimals have been turned into numbers by then.

The code is evaluated over a *box*, which is a range for each variable. A gate then has two bits,
"may hold" and "may fail", and a number is an interval of doubles. Intervals are rounded outward,
and an exact result stays exact. So a gate with only one of its bits is so for all of the box.
"""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Words = NDArray[np.uint64]
"""A bit for each row, the lowest first, as in Arrow. Bits past the last row are zero."""


class Operation(enum.IntEnum):
    """What a step does. `first` and `second` are earlier steps, unless said otherwise."""

    # These make gates.
    FALSE = 0
    AT_LEAST = 1
    """Variable `first` is at least `low`. The cell is compared as it stands, and never widened."""
    POSITIVE = 2
    NOT_NEGATIVE = 3
    NOT = 4
    AND = 5
    OR = 6

    # These make numbers. Where a result may be undefined, its interval holds every number.
    CONSTANT = 7
    """Some number from `low` to `high`."""
    VALUE = 8
    """Variable `first`. A double that is not whole, or is past 2^53, stands for some number between
    its two neighbours, and is widened to them. So is an integer that no double holds."""
    INDICATOR = 9
    """1 where the gate `first` holds, and 0 where it fails."""
    ADD = 10
    MULTIPLY = 11
    """Zero times an open end is zero."""
    DIVIDE = 12
    QUOTIENT = 13
    """The quotient, rounded towards zero."""
    MIN = 14
    MAX = 15
    ABS = 16
    SQRT = 17
    LN = 18
    EXP = 19

    @property
    def is_gate(self) -> bool:
        return self < Operation.CONSTANT


class Step(NamedTuple):
    operation: Operation
    first: int = 0
    second: int = 0
    low: float = 0.0
    high: float = 0.0


class Between(enum.IntEnum):
    """Says which numbers from a variable's first point to its last are real fillings too."""

    UNKNOWN = 0
    ONLY_WHOLE = 1
    """Every whole number is, and a blank never holds any other."""
    ALL_WHOLE = 2
    ALL_DOUBLES = 3


class Variable(NamedTuple):
    """Says what a blank of this variable may hold."""

    low: float
    high: float
    """Either end may be infinite. A row can have narrower ends of its own, in `Cells`."""
    points: tuple[float, ...]
    """The values worth trying, finite and in order. Each is first moved into the row's own range,
    and is then a real filling, whatever the other blanks hold. With none, a blank of this variable
    keeps its whole range in every box."""
    is_listed: bool
    """Whether every value that a blank may hold acts in the program as one of the points does."""
    between: Between = Between.UNKNOWN
    """Where this is known, a range that is not listed can be halved until it decides a row."""


class RowProgram(NamedTuple):
    variables: tuple[Variable, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]
    """The gates that must be settled exactly. A row with one that cannot be is set aside."""
    watches: tuple[int, ...] = ()
    """The gates that are only evaluated over each row's whole box."""
    is_faithful: bool = False
    """Whether each gate has one meaning. That is not so if two thresholds were rounded to one cut,
    or two constants to one step. Only then is a gate known to exclude its own negation where it
    rests on a blank that is not listed."""


class Bits(NamedTuple):
    """A column of zeros and ones, a bit for each row. It starts at the first bit of its bytes."""

    data: NDArray[np.uint8]


class Cells(NamedTuple):
    """One variable in a batch of rows. Arrays are dense, and are Arrow's own where they can be."""

    values: NDArray[Any] | Bits
    """Integers of any width but uint64, or doubles. Those of blank rows may be anything."""
    filled: Bits | None = None
    """The rows that are not blank. None if all are."""
    codes: NDArray[np.int32] | None = None
    """If given, `values` are positions in this, as in a dictionary column."""
    low: NDArray[np.float64] | None = None
    high: NDArray[np.float64] | None = None
    """Each row's own ends, where they differ from row to row. Only those of blank rows are read."""


class RowJob(NamedTuple):
    """A batch of rows to decide."""

    program: RowProgram
    cells: Sequence[Cells]
    """For each variable."""
    rows: int


class Decided(NamedTuple):
    """Has a line of words for each output, and then for each watch.

    An output is known where only `may_hold` is set, possible where both are, and false where only
    `may_fail` is. In a row that was set aside, every output has neither.
    """

    may_hold: Words
    may_fail: Words
    set_aside: Words

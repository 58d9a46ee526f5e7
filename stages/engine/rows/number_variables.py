"""Makes a kernels' variable of a column of numbers or moments."""

import bisect
import math
from collections.abc import Collection

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ....kernels.rows.program import Between, Cells, Variable
from ...tables.description import WrittenRange
from ..analysis.blank_ranges import whole_part
from ..analysis.classes import CALENDAR, INTEGERS, Cut
from ..analysis.columns import Column
from ..core.numbers import Kind, Range
from ..core.table_facts import Mask
from .axes import EXACT, Axis
from .bits import either, nulls_of
from .cells import Held, Read, UnitCells
from .circuit import Cell
from .number_cells import axis_for, first_cells, numbers_on
from .points import (
    Points,
    Span,
    points_of_classes,
    points_of_list,
    points_of_lookup,
    points_to_compute_with,
)

Doubles = NDArray[np.float64]


class NumberVariable:
    """Reads numbers whose blanks have no value that is worth trying."""

    def __init__(self, axis: Axis, kind: Kind, cuts: Collection[Cut]) -> None:
        self.axis, self._is_whole = axis, kind in ("integer", "date")
        self._cuts = sorted(set(map(self._simplest, cuts)))
        self._least = {cut: axis.above(*cut) for cut in self._cuts}
        self.variable = Variable(-math.inf, math.inf, (), False)
        # Two cuts at one double, as on each side of 1/3, hide a value that a blank may hold.
        self._takes_blanks = len(set(self._least.values())) == len(self._least)
        # Past 2^53, some integers pass a test and are still below the double that is its cut.
        self._gaps: list[range] = []
        for (threshold, is_above), least in () if axis.has_floats else self._least.items():
            if EXACT < abs(least) <= 2**63:
                scaled = threshold * axis.scale
                first = math.floor(scaled) + 1 if is_above else math.ceil(scaled)
                self._gaps += [range(first, int(least))] * (first < least)

    def _simplest(self, cut: Cut) -> Cut:
        if not self._is_whole:
            return cut
        return Cut(
            math.floor(cut.threshold) + 1 if cut.is_above else math.ceil(cut.threshold), False
        )

    def least_above(self, cut: Cut) -> float:
        """Returns the least double on the upper side of one of its cuts."""
        return self._least[self._simplest(cut)]

    def read(self, held: Held) -> Read:
        values, doubtful = numbers_on(self.axis, held.values)
        for gap in self._gaps:
            is_inside = (values >= gap[0]) & (values <= gap[-1]) & ~nulls_of(held.values)
            doubtful = either(doubtful, is_inside)
        if doubtful is not None and held.idle is not None:
            doubtful = doubtful & ~held.idle
        if (unused := either(held.idle, doubtful)) is not None:
            values = np.where(unused, values.dtype.type(0), values)
        doubtful = doubtful if self._takes_blanks else either(doubtful, held.blank)
        return Read(Cells(values, held.filled), doubtful)


class LookupVariable(NumberVariable):
    """Reads an argument of a lookup. Where the key is blank, it may be that of any row."""

    def __init__(self, values: pa.Array, kind: Kind, cuts: Collection[Cut]) -> None:
        super().__init__(axis_for(kind, [pa.chunked_array([values])]), kind, cuts)
        self._doubles = None
        numbers, inexact = numbers_on(self.axis, values)
        if len(numbers) and inexact is None and np.abs(doubles := numbers * 1.0).max() < EXACT:
            self._doubles = doubles
            self.variable = Variable(float(doubles.min()), float(doubles.max()), (), False)

    def try_rows(self, rows: NDArray[np.int64], is_computed: bool) -> None:
        """Gives it points, for a blank key that can find any of these rows."""
        if self._doubles is not None and len(rows):
            held = np.unique(self._doubles[rows])
            points = points_of_lookup(held, list(self._least.values()), is_computed)
            self.variable = Variable(float(held[0]), float(held[-1]), *points)


class ColumnVariable(NumberVariable):
    """Reads a table's column, whose blanks lie in its domain and in each row's own range."""

    def __init__(
        self, column: Column, cuts: Collection[Cut], is_computed: bool, guesses_places: bool
    ) -> None:
        self._column, self._is_computed = column, is_computed
        # A column with no blank is not asked for its domain, which may be costly or unfit.
        declared = column.declared if column.has_unknowns else []
        listed = [n for n in declared if not isinstance(n, str)] if type(declared) is list else None
        self._is_ranged = listed is None
        self._ends = column.row_ends if listed is None else [None, None]
        numbers = Range(listed[0], listed[-1]) if listed else Range()
        numbers = column.shared_range if listed is None else numbers
        written = column.description.cell_ranges.get(column.name, []) if listed is None else []
        named = [*numbers[:2], *(listed or ()), *(n for w in written for n in self._range(w)[:2])]
        arrays = [own.stored for own in (column, *self._ends) if own]
        named = [number for number in named if number is not None and is_computed]
        axis = axis_for(column.kind, arrays, named, guesses_places and is_computed)
        super().__init__(axis, column.kind, cuts)
        self.is_guessed = axis.scale > 1 and any(pa.types.is_floating(a.type) for a in arrays)
        """Whether its axis rests on a guess of how many places its floats have."""
        self._takes_blanks &= listed != []
        self._numbers = whole_part(numbers) if self._is_whole else numbers
        self._written: dict[WrittenRange, tuple[float, float]] = {}
        if listed is None:
            points = self._points_of_range()
        else:
            points = points_of_list(self.axis, listed, self._cuts, is_computed) if listed else None
        # With no blank to fill, it must not keep a row from being listed.
        ends = self.axis.around(self._numbers) if points else (0.0, 0.0)
        self.variable = Variable(*ends, *(points or Points((0.0,), True)), self._between())

    def _between(self) -> Between:
        if not (self._is_ranged and self._is_computed):
            return Between.UNKNOWN
        if self._column.kind == "decimal":
            return Between.ALL_DOUBLES
        return Between.ONLY_WHOLE if self._is_whole else Between.ALL_WHOLE

    def _points_of_range(self) -> Points:
        column = self._column
        is_real = column.kind == "decimal"
        limits = CALENDAR if column.is_moment else Range() if is_real else INTEGERS
        span = Span(self.axis, self._numbers, limits, is_real)
        if not is_real:
            low, high = span.inside(Range())
            first, last = float(math.ceil(low)), float(math.floor(high))
            limits = Range(self.axis.meaning(first), self.axis.meaning(last))
            span = span._replace(limits=limits)
        if not self._is_computed:
            return points_of_classes(span, self._cuts)
        values, inexact = numbers_on(self.axis, first_cells(column.stored))
        sample = np.sort(values if inexact is None else values[~inexact]).astype(np.float64)
        return points_to_compute_with(span, self._cuts, self._is_whole, sample.tolist())

    def read_cell(self, units: UnitCells, cell: Cell) -> Read:
        held = units.held(cell)
        cells, doubtful = self.read(held)
        written = units.written_ranges(cell) if self._is_ranged else None
        if not (written or any(self._ends)) or (blank := held.blank) is None:
            return Read(cells, doubtful)
        low, high = (np.full(units.count, end) for end in self.variable[:2])
        if written:
            ends = np.array([self.variable[:2], *map(self._ends_of, written[0])])
            low, high = np.maximum(low, ends[written[1], 0]), np.minimum(high, ends[written[1], 1])
        for own, column, rounding in zip((low, high), self._ends, (1, -1), strict=True):
            if column:
                self._narrow(own, units.held(cell._replace(column=column.name)).values, rounding)
        # The general engine says what is wrong with an empty range.
        first, last = self.axis.inside(self._numbers)
        is_unfit: Mask = ~(np.maximum(low, first) <= np.minimum(high, last))
        low[is_unfit], high[is_unfit] = self.variable[:2]
        return Read(cells._replace(low=low, high=high), either(doubtful, is_unfit & blank))

    def _narrow(self, ends: Doubles, array: pa.Array, rounding: int) -> None:
        """Moves one end of each row's range inward. It becomes NaN if no double is that end."""
        values, inexact = numbers_on(self.axis, array, rounding * self._is_whole)
        doubles = values.astype(np.float64)
        if not self.axis.has_floats:
            with np.errstate(invalid="ignore"):
                inexact = either(inexact, (doubles.astype(np.int64) != values) | (doubles >= 2**63))
        if inexact is not None:
            doubles[inexact] = np.nan
        (np.maximum if rounding > 0 else np.minimum)(
            ends, doubles, out=ends, where=~nulls_of(array)
        )

    def _range(self, written: WrittenRange) -> Range:
        low, high = (None if end is None else self._column.number_of(end) for end in written[:2])
        return Range(low, high, *written[2:])

    def _ends_of(self, written: WrittenRange) -> tuple[float, float]:
        """Returns the ends of a cell such as `<0.5`. They are NaN if no doubles act as they do."""
        written = written[0], written[1], written[2], written[3]  # it is a list once read as JSON
        if written not in self._written:
            numbers = self._range(written)
            numbers = whole_part(numbers) if self._is_whole else numbers
            low, high = self.axis.inside(numbers)
            is_fit = numbers.low is None or self._acts_as(low, Cut(numbers.low, numbers[2]), True)
            is_fit &= numbers.high is None or self._acts_as(
                high, Cut(numbers.high, not numbers[3]), False
            )
            self._written[written] = (low, high) if is_fit else (math.nan, math.nan)
        return self._written[written]

    def _acts_as(self, double: float, end: Cut, is_low: bool) -> bool:
        """Whether nothing in the program tells a double from the numbers out to a range's end."""
        if not math.isfinite(double):
            return False
        if (meant := self.axis.meaning(double)) == end.threshold:
            return True
        # Arithmetic widens a double that is not whole to its neighbours, which must reach the end.
        neighbour = math.nextafter(double, -math.inf if is_low else math.inf)
        scaled = end.threshold * self.axis.scale
        is_reached = neighbour <= scaled if is_low else neighbour >= scaled
        if self._is_computed and (double.is_integer() or not is_reached):
            return False
        passed = (bisect.bisect if is_low else bisect.bisect_left)(self._cuts, end)
        return passed == bisect.bisect(self._cuts, Cut(meant, False))

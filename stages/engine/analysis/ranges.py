"""Finds what arithmetic can make of table columns: the range of its results, or each of them."""

import itertools
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..core.names import Constant
from ..core.table_facts import Mask
from ..language.values import ARITHMETIC
from .columns import Column
from .summary import Summary
from .value_flow import (
    Computed,
    Flow,
    Origin,
    Place,
    Unknown,
    Values,
    in_one_row,
    is_number,
    origins_in,
)

Numbers = NDArray[np.int64]
"""In order, where all rows share them. With two dimensions, each row has a line of its own."""

_HUGE = 2**64
_MOST_RESULTS = 2_000_000


class Span(NamedTuple):
    """A range of integers, with both of its ends."""

    least: int
    greatest: int
    column: Column | None = None
    """One that went into it."""

    def fits(self, bits: int) -> bool:
        return -(2 ** (bits - 1)) <= self.least and self.greatest < 2 ** (bits - 1)


class Rows(NamedTuple):
    """Some rows of a table, and a place in a rule that holds a cell of one of them."""

    among: Mask
    place: Place


class Ranges:
    """Says which numbers can come from some origins, so that blanks can be cut at them.

    A result is None where there is no telling: after a count, or arithmetic that feeds back on
    itself.
    """

    def __init__(self, flow: Flow, by_row: bool = False) -> None:
        """If `by_row`, the numbers that come from some rows' own cells are kept apart."""
        self._flow = flow
        self._by_row = by_row
        self._spans: dict[Computed, Span | None] = {}
        self._results: dict[Computed, Numbers | None] = {}

    def span(self, origins: Iterable[Origin]) -> Span | None:
        """One range that holds all the numbers among these origins."""
        parts = []
        for origin in origins:
            if isinstance(origin, Computed):
                if (part := self._computed_span(origin)) is None:
                    return None
                parts.append(part)
            elif isinstance(origin, Constant) and isinstance(origin.value, int):
                parts.append(Span(origin.value, origin.value))
            elif isinstance(origin, Column) and origin.ends:
                parts.append(Span(*origin.ends, origin))
            elif isinstance(origin, Unknown) and origin.column.declared_ends:
                parts.append(Span(*origin.column.declared_ends, origin.column))
        if not parts:
            return None
        return Span(min(p.least for p in parts), max(p.greatest for p in parts), _column(parts))

    def ends(self, values: Values) -> Span | None:
        """As `span`, if it leaves out nothing: they are numbers, and none is computed or open."""
        origins = origins_in(values)
        is_plain = not any(place.path for place in values) and all(
            is_number(origin)
            and not isinstance(origin, Computed)
            and not (isinstance(origin, Unknown) and origin.column.is_open)
            for origin in origins
        )
        return self.span(origins) if is_plain else None

    def _computed_span(self, origin: Computed) -> Span | None:
        if origin not in self._spans:
            self._spans[origin] = None  # what a cycle finds
            if origin.term is not None:
                scope = self._flow.scopes[origin.summary]
                operands = [scope.origins(operand) for operand in origin.term.arguments]
                spans = [span for span in map(self.span, operands) if span]
                if spans and len(spans) == len(operands):
                    self._spans[origin] = (
                        _summed(operands[0], spans[0])
                        if origin.term.sign == "#sum"
                        else _applied(origin.term.sign, spans)
                    )
        return self._spans[origin]

    def numbers(
        self, origins: Iterable[Origin], among: Mask | None = None, rows: Rows | None = None
    ) -> Numbers | None:
        """Every number among these origins; of a column, those `among` some rows."""
        parts, constants = [], []
        for origin in filter(is_number, origins):
            if isinstance(origin, Constant):
                constants.append(origin.value)
            elif isinstance(origin, Column):
                cells = origin.distinct if among is None else origin.values.filter(pa.array(among))
                if self._by_row and among is not None and origin.ends:
                    parts.append(cells.fill_null(origin.ends[0]).to_numpy()[:, None])
                else:
                    parts.append(cells.drop_null().to_numpy())
            elif isinstance(origin, Unknown):
                blanks = origin.column.blanks
                if among is None or blanks is None or (among & blanks).any():
                    parts.append(_declared_numbers(origin.column))
            elif isinstance(origin, Computed):
                parts.append(self.results_of(origin, rows))
        return united([np.array(constants, np.int64), *parts])

    def held(self, summary: Summary, values: Values, rows: Rows | None) -> Numbers | None:
        """Every number among the values of a term of this rule."""
        parts = []
        for place, origins in values.items():
            among = rows.among if rows and in_one_row(place, rows.place) else None
            for origin in origins:
                # A place means something only in its own rule.
                is_here = isinstance(origin, Computed) and origin.summary is summary
                parts.append(self.numbers([origin], among, rows if is_here else None))
        return united(parts)

    def results_of(self, origin: Computed, rows: Rows | None) -> Numbers | None:
        """Returns every result of some arithmetic. `rows` must be about the same rule."""
        rows = None if rows is None or self.is_stored(origin) else rows
        span = self._computed_span(origin)
        if origin.term is None or origin.term.sign == "#sum" or not (span and span.fits(64)):
            return None
        if rows is None and origin in self._results:
            return self._results[origin]
        operands = []
        for operand in map(self._flow.scopes[origin.summary].values, origin.term.arguments):
            if (numbers := self.held(origin.summary, operand, rows)) is None:
                return None
            operands.append(numbers)
        results = _results(origin.term.sign, operands)
        if rows is None:
            self._results[origin] = results
        return results

    def is_stored(self, origin: Computed) -> bool:
        """Whether a rule can meet it again, from another of its instances."""
        stored = (self._flow.atoms.get(read.atom.signature, {}) for read in origin.summary.literals)
        return any(origin in origins for values in stored for origins in values.values())


def united(parts: Iterable[Numbers | None]) -> Numbers | None:
    found = [np.array([], np.int64)]
    for part in parts:
        if part is None:
            return None
        found.append(part)
    shared = np.unique(np.concatenate([part for part in found if part.ndim == 1]))
    own = [part for part in found if part.ndim == 2]
    if not own or len(own[0]) * len(shared) > _MOST_RESULTS:
        return None if own else shared
    return np.hstack([np.broadcast_to(shared, (len(own[0]), len(shared))), *own])


def paired(
    operation: Callable[[Numbers, Numbers], Numbers], left: Numbers, right: Numbers
) -> Numbers | None:
    """The results for every pair of a row's numbers."""
    left, right = left[..., :, None], right[..., None, :]
    if np.broadcast(left, right).size > _MOST_RESULTS:
        return None
    results = operation(left, right)
    return np.unique(results) if results.ndim == 2 else results.reshape(len(results), -1)


def nonzero(numbers: Numbers) -> Numbers:
    """A row's line keeps its length, since one number too many does no harm."""
    return numbers[numbers != 0] if numbers.ndim == 1 else np.where(numbers, numbers, 1)


def _declared_numbers(column: Column) -> Numbers | None:
    declared = column.declared
    if declared is None or column.declared_size > _MOST_RESULTS:
        return None
    if isinstance(declared, range):
        return declared.start + np.arange(len(declared))
    return np.array(declared, np.int64)


def _column(parts: Sequence[Span]) -> Column | None:
    columns = [part.column for part in parts if part.column]
    return min(columns, key=lambda column: (column.table, column.name), default=None)


def _applied(operator: str, operands: Sequence[Span]) -> Span:
    ranges = [(operand.least, operand.greatest) for operand in operands]
    sizes = [max(map(abs, ends)) for ends in ranges]
    if operator == "..":
        reached = [ranges[0][0], ranges[1][1]]
    elif operator in ("+", "-", "*"):
        corners = itertools.product(*ranges)
        reached = list(itertools.starmap(ARITHMETIC[operator, len(ranges)], corners))
    elif operator == "**":
        reached = [sign * max(sizes[0], 1) ** min(sizes[1], 64) for sign in (-1, 1)]
    elif operator == "/":
        divisor = 1 if ranges[1][0] <= 0 <= ranges[1][1] else min(map(abs, ranges[1]))
        reached = [sign * (sizes[0] // divisor) for sign in (-1, 1)]
    elif operator in ("\\", "|"):
        reached = [-min(sizes), min(sizes)]
    else:  # bitwise
        reached = [-(1 << max(sizes).bit_length()), (1 << max(sizes).bit_length()) - 1]
    return Span(max(min(reached), -_HUGE), min(max(reached), _HUGE), _column(operands))


def _summed(origins: Collection[Origin], weight: Span) -> Span | None:
    """The range of a sum that takes each row of its weights' table once."""
    if (column := weight.column) is None:
        return None
    if set(origins) <= {column, Unknown(column)}:
        return Span(*column.sum_ends, column)
    return _applied("*", [weight, Span(0, len(column.stored))])


def _results(operator: str, operands: Sequence[Numbers]) -> Numbers | None:
    if len(operands) == 1:
        return ARITHMETIC[operator, 1](operands[0])
    left, right = operands
    if not left.size or not right.size:
        return np.array([], np.int64)
    if operator == "..":
        least, greatest = int(left.min()), int(right.max())
        return np.arange(least, greatest + 1) if greatest - least < _MOST_RESULTS else None
    divides = operator in ("/", "\\")
    return paired(ARITHMETIC[operator, 2], left, nonzero(right) if divides else right)

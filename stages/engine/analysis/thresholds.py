"""Lists the numbers that can come from some origins, so that a blank can be cut at them."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa

from ...tables.cells import pc
from ..core.formulas import Formula
from ..core.names import Constant
from ..core.numbers import Number, Range
from ..language.arithmetic import UndefinedError, calculate
from ..language.values import quantity_of
from .blank_ranges import intersection, is_empty
from .columns import Column
from .value_flow import Computed, Flow, Origin, Unknown

_MOST_DIVISORS = 20_000


class Thresholds:
    """Works out cells, constants and arithmetic on them. A moment is its days.

    A result is None where there are more than `most`, or there is no telling: after a count, a sum,
    an irrational function, or arithmetic that feeds back on itself.
    """

    def __init__(self, flow: Flow, listed: Mapping[Column, Sequence[Number]], most: int) -> None:
        """`listed` has all the values of the blanks of some columns. Any other blank gives None."""
        self._flow, self._listed, self._most = flow, listed, most
        self._results: dict[Computed, set[Number] | None] = {}

    def among(self, origins: Iterable[Origin], beside: Column | None = None) -> set[Number] | None:
        """With `beside`, a column gives only its cells in the rows where that one is unknown."""
        found = set[Number]()
        for origin in origins:
            numbers = self._of(origin, beside)
            if numbers is None or len(found := found.union(numbers)) > self._most:
                return None
        return found

    def _of(self, origin: Origin, beside: Column | None) -> Iterable[Number] | None:
        if isinstance(origin, Constant):
            number = None if origin.bare else quantity_of(origin.value)
            return [] if number is None else [number]  # pyright: ignore[reportReturnType]
        if isinstance(origin, Column):
            if (held := origin.distinct_up_to(self._most, beside)) is None:
                return None
            cells = held.to_pylist()
            numbers = map(quantity_of if origin.is_text else origin.number_of, cells)
            return [number for number in numbers if number is not None]  # pyright: ignore[reportReturnType]
        if isinstance(origin, Unknown):
            return [] if origin.column.holds_text else self._listed.get(origin.column)
        if not isinstance(origin, Computed):
            return []
        if origin not in self._results:
            self._results[origin] = None  # what a cycle finds
            self._results[origin] = self._worked_out(origin)
        return self._results[origin]

    def _worked_out(self, result: Computed) -> set[Number] | None:
        if result.term is None or result.term.sign in ("#sum", "#count"):
            return None
        scope, operands = self._flow.scopes[result.summary], []
        for operand in result.term.arguments:
            if (numbers := self.among(scope.origins(operand))) is None:
                return None
            operands.append(numbers)
        if result.term.sign == "..":
            low, high = int(min(operands[0], default=1)), int(max(operands[1], default=0))
            return set(range(low, high + 1)) if high - low < self._most else None
        if math.prod(map(len, operands)) > self._most:
            return None
        found = set[Number]()
        for numbers in itertools.product(*operands):
            try:
                number = calculate(result.term.sign, *numbers)
            except UndefinedError:
                continue
            if isinstance(number, Formula):
                return None
            found.add(number)
        return found


def can_be_zero(flow: Flow, origins: Iterable[Origin]) -> bool:
    """Whether a cell, a declared range or a result is seen to reach zero."""
    thresholds = Thresholds(flow, {}, _MOST_DIVISORS)
    for origin in origins:
        if isinstance(origin, Column):
            low, high = origin.ends or (1, 1)
            held = (some.cast(pa.string()) for some in origin.stretches())
            if low <= 0 <= high and any(pc.any(pc.equal(some, "0")).as_py() for some in held):
                return True
        elif isinstance(origin, Unknown):
            declared, ranges = origin.column.declared, origin.column.blank_ranges
            own = ranges.distinct if ranges and origin.column.has_domain else ()
            if 0 in (declared or ()) or not all(
                is_empty(intersection(r, Range(0, 0))) for r in own
            ):
                return True
        elif 0 in (thresholds.among([origin]) or ()):
            return True
    return False

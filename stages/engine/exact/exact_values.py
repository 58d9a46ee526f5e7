"""Gives a code to each value that is no plain integer or text: decimals, blanks and formulas.

Equal numbers get one code, and so do formulas that are built alike, so joins need only compare
codes. The entries lie in columns, which lets whole tables be computed with at once.
"""

import functools
from fractions import Fraction
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..core.formulas import AND, RELATIONS, Blank, Formula, parts_of
from ..core.names import Constant
from ..core.numbers import Number, days_of
from ..core.table_facts import Ranges
from ..language.arithmetic import ARITHMETIC, EXACT_POWER, EXACT_QUOTIENT, FUNCTIONS
from ..language.values import Value, gives_moment
from . import intervals
from .intervals import EXACT_FLOATS, Intervals, Mask

Codes = NDArray[np.int64]
Integers = NDArray[np.object_]
"""Python's own, which cannot overflow."""

SIGNS: list[tuple[str, int]] = [
    *((name, 0) for name in ("text", "number", "blank")),
    *ARITHMETIC,
    *FUNCTIONS.items(),
    *((sign, 2) for sign in (EXACT_QUOTIENT, EXACT_POWER, *RELATIONS, AND)),
]
"""What an entry can be, with its number of operands. `Entries.sign` is a position in this list."""
TEXT, NUMBER, BLANK = range(3)


class Symbols(Protocol):
    """The join engine's codes for constants and strings, beside which the exact values lie."""

    first_exact: int
    supremum: int

    def is_symbol(self, codes: NDArray[Any]) -> Mask: ...
    def find(self, constant: Constant) -> int | None: ...
    def constant(self, code: int) -> Constant: ...


class Entries(NamedTuple):
    """What is known of some values, a row for each."""

    sign: NDArray[np.int8]
    """NUMBER for a moment too. From BLANK on, a value is *pending*: no one fraction."""
    left: Codes
    right: Codes
    """A formula's operands, which are equal if it has one. A blank has its column and its row."""
    low: intervals.Floats
    high: intervals.Floats
    may_fail: Mask
    is_moment: Mask
    has_blank: Mask
    columns: NDArray[np.int64]
    """A bit for each column whose blanks go into it. Past 63 columns, some share a bit."""
    depth: NDArray[np.int32]
    """More than that of each operand."""
    numerator: Integers
    denominator: Integers

    @classmethod
    def new(cls, count: int, **given: Any) -> "Entries":
        """What is not given is zero."""
        kinds = ["i1", "i8", "i8", "f8", "f8", "?", "?", "?", "i8", "i4", "O", "O"]
        entries = cls._make(np.zeros(count, kind) for kind in kinds)
        for name, column in given.items():
            getattr(entries, name)[:] = column
        return entries


class ExactValues:
    """The table of exact values of one grounding. It only grows."""

    def __init__(self, symbols: Symbols) -> None:
        self.symbols, self.first = symbols, symbols.first_exact
        self.count = 0
        self.entries = Entries.new(64)
        """Entry n has the code `first + n`. Those from `count` on are spare room."""
        self.ranges: list[Ranges] = []
        """For each column with blanks."""
        self.first_blanks: list[int] = []
        """The blanks of each have consecutive codes, from this one."""
        self._numbers: dict[tuple[int, int], int] = {}
        self._formulas: dict[tuple[int, int, int], int] = {}
        self._values: dict[int, Any] = {}
        self._codes: dict[Blank | Formula | str, int] = {}
        self._moments: dict[int, int] = {}
        ends = np.array([np.nan, 0, 1, np.nan])
        special = self._add(Entries.new(4, sign=TEXT, low=ends, high=ends, may_fail=np.isnan(ends)))
        self.undefined, self.false, self.true, self.nothing = special.tolist()
        """The last stands, in a result, for a number that is not written out."""

    def holds(self, codes: NDArray[Any]) -> Mask:
        """Says which of these codes are of exact values."""
        if codes.itemsize < 8:
            return np.zeros(len(codes), bool)
        return (codes >= self.first) & (codes < self.first + self.count)

    def read(self, codes: NDArray[Any], *fields: str) -> list[NDArray[Any]]:
        """Returns some fields of `Entries`, for any codes: integers, text and dates too."""
        codes = codes.astype(np.int64, copy=False)
        is_symbol = self.symbols.is_symbol(codes)
        if not is_symbol.any():
            return [_of_integers(codes, field) for field in fields]
        positions = np.where(is_symbol, codes - self.first, 0)
        if (is_text := is_symbol & ~self.holds(codes)).any():
            distinct, inverse = np.unique(codes[is_text], return_inverse=True)
            twins = self._twins(distinct.tolist())
            positions[is_text] = twins[inverse] - self.first
        found = [getattr(self.entries, field)[positions] for field in fields]
        for field, column in zip(() if is_symbol.all() else fields, found, strict=False):
            column[~is_symbol] = _of_integers(codes[~is_symbol], field)
        return found

    def intervals(self, codes: NDArray[Any]) -> Intervals:
        return Intervals(*self.read(codes, *Intervals._fields))

    def are_pending(self, codes: NDArray[Any]) -> Mask:
        """Says which of these codes are of blanks or formulas."""
        pending = self.holds(codes)
        pending[pending] = self.entries.sign[codes[pending].astype(np.int64) - self.first] >= BLANK
        return pending

    def of_fractions(self, numerators: Integers, denominators: Integers) -> Codes:
        """Returns the codes of some fractions in lowest terms, whose denominators are positive."""
        codes = np.zeros(len(numerators), np.int64)
        is_plain = (denominators == 1) & (numerators >= -(2**63)) & (numerators < 2**63)
        codes[is_plain] = numerators[is_plain]
        is_plain &= ~self.symbols.is_symbol(codes)
        pairs = zip(numerators[~is_plain].tolist(), denominators[~is_plain].tolist(), strict=True)
        codes[~is_plain], new = self._numbered(self._numbers, list(pairs))
        if len(new):
            self._add(_fractions(numerators[~is_plain][new], denominators[~is_plain][new]))
        return codes

    def of_moments(self, texts: list[str]) -> list[int]:
        """Returns the codes of dates or timestamps: a string's own, if there is one."""
        new = []
        for text in sorted(text for text in set(texts) if text not in self._codes):
            if (code := self.symbols.find(Constant(text))) is None:
                new.append(text)
            else:
                self._codes[text] = code
        for text, code in zip(new, self._new_moments(list(map(days_of, new))), strict=True):
            self._codes[text], self._values[code] = code, text
        return [self._codes[text] for text in texts]

    def of_decimals(self, texts: list[str]) -> Codes:
        """Returns the codes of numbers that are spelt as `decimal_text` does it."""
        tops = np.array([int(text.replace(".", "") or 0) for text in texts], object)
        bottoms = np.array([10 ** len(text.partition(".")[2]) for text in texts], object)
        divisors = np.gcd(tops, bottoms)
        return self.of_fractions(tops // divisors, bottoms // divisors)

    def of_blanks(self, ranges: Ranges, rows: NDArray[np.int64]) -> Codes:
        """Adds the blanks of a column, which stand in these rows of its table."""
        is_moment = ranges.column.kind in ("date", "timestamp")
        low, high = (
            np.array([intervals.outward(range_[side], way) for range_ in ranges.distinct])[
                ranges.of_rows
            ]
            for side, way in enumerate((-1, 1))
        )
        blanks = Entries.new(len(rows), sign=BLANK, left=len(self.ranges), right=rows, low=low)
        blanks.high[:], blanks.is_moment[:], blanks.has_blank[:] = high, is_moment, True
        blanks.columns[:] = 1 << len(self.ranges) % 63
        self.ranges.append(ranges)
        self.first_blanks.append(self.first + self.count)
        return self._add(blanks)

    def of_formulas(self, sign: str, *operands: Codes) -> Codes:
        """Returns the code of an operation or a test for each row. It simplifies nothing."""
        number = SIGNS.index((sign, len(operands)))
        keys = zip(
            [number] * len(operands[0]), operands[0].tolist(), operands[-1].tolist(), strict=True
        )
        codes, new = self._numbered(self._formulas, list(keys))
        if len(new):
            fields = ("is_moment", "columns", "depth", *Intervals._fields)
            read = [self.read(operand[new], *fields) for operand in operands]
            are_moments, columns, depths = ([side[at] for side in read] for at in range(3))
            found = intervals.apply(sign, *(Intervals(*side[3:]) for side in read))
            left, right = operands[0][new], operands[-1][new]
            entries = Entries.new(len(new), sign=number, left=left, right=right, **found._asdict())
            entries.is_moment[:] = gives_moment(sign, *are_moments)
            entries.columns[:] = columns[0] | columns[-1]
            entries.has_blank[:] = entries.columns != 0
            entries.depth[:] = np.maximum(depths[0], depths[-1]) + 1
            self._add(entries)
        return codes

    def code(self, value: Value | bool | None) -> int:
        """Returns the code of a value that is no compound term. None is `undefined`."""
        if value is None or isinstance(value, bool):
            return {None: self.undefined, False: self.false, True: self.true}[value]
        if isinstance(value, int) and -(2**63) <= value < 2**62:
            return value
        if isinstance(value, int | Fraction):
            pair = value.numerator, value.denominator
            return self._numbers.get(pair) or int(self.of_fractions(*np.array([pair], object).T)[0])
        if value in self._codes:
            return self._codes[value]
        if isinstance(value, Blank | Formula):
            for part in parts_of([value]):
                if part not in self._codes:
                    self._codes[part] = code = self._pending_code(part)
                    self._values.setdefault(code, part)
            return self._codes[value]
        constant = Constant(value) if isinstance(value, str) else Constant(value[0], bare=True)
        code = self.symbols.find(constant)
        # Only arithmetic on dates makes new text.
        return self.of_moments([str(value)])[0] if code is None else code

    def value(self, code: int) -> Any:
        """The inverse of `code`."""
        if code in self._values:
            return self._values[code]
        if not self.first <= code < self.first + self.count:
            constant = self.symbols.constant(code)
            return (constant.value,) if constant.bare else constant.value
        if code <= self.nothing:
            return {self.false: False, self.true: True}.get(code)
        # Operands come first, by a stack of our own, since a long recursion makes deep formulas.
        pending = [code]
        while pending:
            if missing := self._unmade_operands(pending[-1]):
                pending += missing
            elif (last := pending.pop()) not in self._values:
                self._values[last] = made = self._make(last - self.first)
                if isinstance(made, Blank | Formula):
                    self._codes.setdefault(made, last)
        return self._values[code]

    def _unmade_operands(self, code: int) -> list[int]:
        at, entries = code - self.first, self.entries
        operands = (
            (int(entries.left[at]), int(entries.right[at])) if entries.sign[at] > BLANK else ()
        )
        end = self.first + self.count
        return [c for c in operands if self.nothing < c < end and c not in self._values]

    def _make(self, at: int) -> Number | Blank | Formula:
        entries = self.entries
        sign, left, right = int(entries.sign[at]), int(entries.left[at]), int(entries.right[at])
        if sign == NUMBER:
            numerator, denominator = entries.numerator[at], entries.denominator[at]
            return numerator if denominator == 1 else Fraction(numerator, denominator)
        if sign == BLANK:
            ranges = self.ranges[left]
            own = ranges.of_rows[self.first + at - self.first_blanks[left]]
            return Blank(ranges.column, right, ranges.distinct[own])
        name, count = SIGNS[sign]
        operands: Any = map(self.value, (left, right)[:count])
        operands = (days_of(side) if isinstance(side, str) else side for side in operands)
        return Formula(name, tuple(operands), bool(entries.is_moment[at]))

    def _pending_code(self, part: Blank | Formula) -> int:
        if isinstance(part, Blank):
            column = [ranges.column for ranges in self.ranges].index(part.column)
            start = self.first_blanks[column] - self.first
            rows = self.entries.right[start : start + len(self.ranges[column].of_rows)]
            return self.first_blanks[column] + int(np.searchsorted(rows, part.row))
        operands = [self.code(operand) for operand in part.operands]
        # A formula has a moment as its days, and adding 1970-01-01 makes it one again.
        for side in range(len(operands)):
            are_moments = self.read(np.array(operands), "is_moment")[0]
            if gives_moment(part.sign, *are_moments) != part.is_moment and not are_moments[side]:
                days = np.array([[self.code("1970-01-01")], [operands[side]]])
                operands[side] = int(self.of_formulas("+", *days)[0])
        return int(self.of_formulas(part.sign, *np.array(operands)[:, None])[0])

    def _twins(self, codes: list[int]) -> Codes:
        """Returns the entries that arithmetic reads for some strings and constants."""
        new = [code for code in codes if code not in self._moments]
        days = {code: days_of(str(self.symbols.constant(code).value)) for code in new}
        moments = {code: day for code, day in days.items() if day is not None}
        self._moments.update((code, self.undefined) for code in new)
        self._moments.update(zip(moments, self._new_moments([*moments.values()]), strict=True))
        return np.array([self._moments[code] for code in codes])

    def _new_moments(self, days: list[Any]) -> list[int]:
        pairs = np.array([(day.numerator, day.denominator) for day in days], object).reshape(-1, 2)
        entries = _fractions(*pairs.T)
        entries.is_moment[:] = True
        return self._add(entries).tolist()

    def _numbered(self, codes: dict[Any, int], keys: list[Any]) -> tuple[Codes, NDArray[np.int64]]:
        """Returns the keys' codes, and where each new key first stands. `_add` must follow."""
        start, before = self.first + self.count, len(codes)
        found = np.array(
            [codes.setdefault(key, start + len(codes) - before) for key in keys], np.int64
        )
        highest = np.maximum.accumulate(np.concatenate([[start - 1], found]))
        return found, np.flatnonzero(found > highest[:-1])

    def _add(self, new: Entries) -> Codes:
        start, self.count = self.count, self.count + len(new.sign)
        if self.count > len(self.entries.sign):
            old, self.entries = self.entries, Entries.new(2 * self.count)
            for column, kept in zip(self.entries, old, strict=True):
                column[:start] = kept[:start]
        for column, added in zip(self.entries, new, strict=True):
            column[start : self.count] = added
        return self.first + np.arange(start, self.count)


def _of_integers(integers: Codes, field: str) -> NDArray[Any]:
    if field in ("low", "high"):
        nearest = integers.astype(float)
        is_exact = np.abs(nearest) < EXACT_FLOATS
        return nearest if is_exact.all() else getattr(Intervals.around(nearest, is_exact), field)
    if field == "numerator":
        return integers.astype(object)
    kind = getattr(_no_entries(), field).dtype
    return np.full(len(integers), {"sign": NUMBER, "denominator": 1}.get(field, 0), kind)


@functools.cache
def _no_entries() -> Entries:
    return Entries.new(0)


def _fractions(numerators: Integers, denominators: Integers) -> Entries:
    try:
        nearest = (numerators / denominators).astype(float)
    except OverflowError:
        nearest = np.array(list(map(intervals.nearest, map(Fraction, numerators, denominators))))
    is_exact = (denominators & (denominators - 1) == 0) & (denominators < 2**900)
    ends = Intervals.around(nearest, is_exact & (np.abs(numerators) < 2**53))._asdict()
    return Entries.new(
        len(nearest), sign=NUMBER, numerator=numerators, denominator=denominators, **ends
    )

"""Finds the type of a result's column from what its parts hold, as the general engine would."""

from fractions import Fraction
from typing import NamedTuple

import pyarrow as pa

from ..answers.result_rows import MOST_DIGITS, arrow_type
from ..core.numbers import PLACES, Kind, Number


class Layout(NamedTuple):
    """Says how a column holds its values."""

    type: pa.DataType
    is_bare: bool = False
    """Whether its text stands in an atom without quotes."""
    loss: str | None = None
    """What had to be done to fit the numbers into a column."""


class Census(NamedTuple):
    """Says what a column holds. Those of its parts add up to that of the whole."""

    sorts: frozenset[str] = frozenset()
    """Some of `number`, `date`, `timestamp`, `string`, `name` and `null`."""
    places: int = 0
    least: Number = 0
    greatest: Number = 0

    def joined(self, other: "Census") -> "Census":
        ends = min(self.least, other.least), max(self.greatest, other.greatest)
        return Census(self.sorts | other.sorts, max(self.places, other.places), *ends)

    def layout(self, kind: Kind | None) -> Layout:
        """`kind` is what the rules say of the column, if anything."""
        sorts = self.sorts - {"null"}
        if not self.sorts or (not sorts and kind in ("text", "date", "timestamp")):
            return _plain(kind)
        if sorts and sorts <= {"date", "timestamp"}:
            return _plain("timestamp" if "timestamp" in {kind, *sorts} else "date")
        if sorts - {"number"}:
            return Layout(pa.string(), is_bare=sorts <= {"number", "name"})
        most = max(self.places, kind == "decimal")
        for places in (most, *[PLACES] * (most > PLACES)):
            size = max(_scaled(self.greatest, places), _scaled(-self.least, places) - 1)
            if not places and size < 2**63:
                return Layout(pa.int64())
            if size + 1 < 10**MOST_DIGITS and places <= MOST_DIGITS:
                loss = None if places == most else f"it is rounded to {PLACES} places"
                return Layout(pa.decimal128(MOST_DIGITS, places), loss=loss)
        return Layout(pa.string(), is_bare=True, loss="it is written as text")


def _plain(kind: Kind | None) -> Layout:
    return Layout(arrow_type(kind))


def _scaled(size: Number, places: int) -> int:
    return int(size * 10**places + Fraction(1, 2))

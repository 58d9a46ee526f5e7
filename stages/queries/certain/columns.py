"""Hands columns to DuckDB, and takes its results back as tables that the rules can read.

In a result, a number with no last place is a struct of two integers, `top` and `bottom`.
"""

import functools
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...engine.core.numbers import PLACES, decimal_text, places_of
from ...engine.language.places import NOWHERE, Place
from ...engine.language.sql.expressions import Compute, Expression, Field, read
from ...engine.language.sql.relations import Project, Relation, Scan
from ...tables import cells
from ...tables.cells import pc
from ...tables.description import Description, packed
from ..data import Data
from ..keyed_tables import Cells, KeyedTable
from ..table_columns import TableColumn
from .numbers import Places
from .wide_numbers import digits_of, integer_of

Scale = int | Callable[[], Places | None] | None
_MOST_DIGITS, _MOST_FLOAT_PLACES = 38, 12
_STORED = {"boolean": pa.bool_(), "date": pa.date32(), "timestamp": pa.timestamp("us")}
_prepared: weakref.WeakKeyDictionary[TableColumn, tuple[Cells, Scale]] = weakref.WeakKeyDictionary()


def for_duckdb(column: TableColumn) -> tuple[Cells, Scale]:
    """Returns its cells, and says what they are, if they are numbers.

    Decimals come as integers, with their places. Floats come with the `places` of a `Float`.
    """
    if column not in _prepared:
        _prepared[column] = _converted(column.cells, column.type.kind)
    return _prepared[column]


def _converted(stored: Cells, kind: str) -> tuple[Cells, Scale]:
    if pa.types.is_dictionary(stored.type) and kind != "text":
        stored = cells.plain(stored)
    if kind not in ("integer", "decimal"):
        wanted = pa.string() if pa.types.is_null(stored.type) else _STORED.get(kind, stored.type)
        return stored.cast(wanted), None
    if pa.types.is_floating(stored.type):
        if stored.type != pa.float64():
            stored = stored.cast(pa.float32()).cast(pa.string()).cast(pa.float64())
        return stored, functools.cache(lambda: _places_of_floats(stored))
    if pa.types.is_integer(stored.type):
        return stored, 0
    if pa.types.is_decimal(stored.type):
        places, own = (
            stored.type.scale,
            cells.plain(stored.cast(pa.decimal128(38, stored.type.scale))),
        )
        words = np.frombuffer(own.buffers()[1], np.int64)[2 * own.offset :][: 2 * len(own)]
        if (words[::2] >> 63 == words[1::2]).all():
            mask = own.is_null().to_numpy(zero_copy_only=False) if own.null_count else None
            return pa.array(words[::2], mask=mask), places
        return own.view(pa.decimal128(38, 0)), places
    # Numbers that fit no type are kept as their digits.
    numbers = [text and Fraction(text) for text in stored.to_pylist()]
    places = max((places_of(number) or 0 for number in numbers if number), default=0)
    digits = [None if n is None else digits_of(int(n * 10**places)) for n in numbers]
    return pa.array(digits, pa.string()), places


def _places_of_floats(floats: Cells) -> Places | None:
    """A decimal of at most 15 digits that gives a float back is its shortest. None has over 17."""
    sizes = np.abs(floats.fill_null(0).to_numpy())
    largest = sizes.max(initial=0)
    for places in range(_MOST_FLOAT_PLACES + 1):
        unit = 10.0**places
        if not largest * unit < 1e15:
            break
        if all((np.rint(some * unit) / unit == some).all() for some in (sizes[:999], sizes)):
            return Places(places, is_short=True)
    places = max(17 - math.floor(math.log10(sizes[sizes > 0].min(initial=1))), 1)
    fits = places < _MOST_DIGITS and largest < 10.0 ** (_MOST_DIGITS - 1 - places)
    return Places(places, is_short=False) if fits else None


def integers_of(column: Cells) -> Cells:
    """Returns integers or their digits with 64 bits if they fit, and else as digits."""
    try:
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return column


def number_column(tops: Cells, bottoms: Cells | int, is_whole: bool) -> Cells:
    """Each of the two holds 64-bit integers, or digits."""
    tops = cells.plain(integers_of(tops))
    if isinstance(bottoms, int):
        places = places_of(Fraction(1, bottoms))
        if bottoms == 1 and is_whole and tops.type == pa.int64():
            return tops
        if places is not None and (decimals := _decimals(tops, bottoms, max(places, 1))):
            return decimals[0]
        bottoms = pa.repeat(digits_of(bottoms), len(tops))
    bottoms = cells.plain(integers_of(bottoms))
    return pa.StructArray.from_arrays([tops, bottoms], ["top", "bottom"], mask=tops.is_null())


def _decimals(tops: pa.Array, bottom: int, places: int) -> tuple[pa.Array] | None:
    factor = 10**places // bottom
    spare = _MOST_DIGITS - 1 - len(str(factor))
    if places > _MOST_DIGITS or spare < 19:
        return None
    try:
        whole = tops.cast(pa.decimal128(spare, 0))
    except pa.ArrowInvalid:
        return None
    if factor > 1:
        whole = pc.multiply(whole, pa.scalar(factor, pa.decimal128(len(str(factor)), 0)))
    return (whole.view(pa.decimal128(_MOST_DIGITS, places)),)


def exact_column(numbers: Sequence[Fraction | int | None]) -> Cells:
    """Returns them as a column of a result."""
    bottoms = {number.denominator for number in numbers if number is not None}
    places = [places_of(Fraction(1, bottom)) for bottom in bottoms]
    unit = None if None in places else 10 ** max(filter(None, places), default=0)

    def spelt(of: Callable[[Fraction | int], int]) -> pa.Array:
        return pa.array([None if n is None else digits_of(of(n)) for n in numbers], pa.string())

    if unit:
        return number_column(spelt(lambda number: int(number * unit)), unit, True)
    return number_column(spelt(lambda n: n.numerator), spelt(lambda n: n.denominator), False)


def fractions_of(column: Cells) -> list[Fraction | None]:
    """Reads a result's column of numbers."""
    if not is_quotient(column):
        return [None if cell is None else Fraction(str(cell)) for cell in column.to_pylist()]
    tops, bottoms = (part.cast(pa.string()).to_pylist() for part in column.flatten())
    pairs = zip(tops, bottoms, strict=True)
    return [top and Fraction(integer_of(top), integer_of(bottom)) for top, bottom in pairs]


def is_quotient(column: Cells) -> bool:
    return pa.types.is_struct(column.type) and column.type.names == ["top", "bottom"]


def rounded(column: Cells) -> Cells:
    """Returns quotients as the engine publishes them: to `PLACES` places, if they never end."""
    tops, bottoms = map(cells.plain, column.flatten())
    if tops.type == bottoms.type == pa.int64():
        given = pc.unique(bottoms).drop_null().to_numpy()
        long = given[(given % 2 ** (PLACES + 1) == 0) | (given % 5 ** (PLACES + 1) == 0)]
        if not any(places_of(Fraction(1, bottom)) for bottom in long.tolist()):
            # Arrow truncates a quotient of these decimals after 20 places.
            quotients = pc.divide(*(own.cast(pa.decimal256(19, 0)) for own in (tops, bottoms)))
            return pc.round(quotients, PLACES, "half_towards_infinity").cast(
                pa.decimal128(_MOST_DIGITS, PLACES)
            )
    return exact_column([n and Fraction(decimal_text(n)) for n in fractions_of(column)])


def stored_columns(name: str, column: Cells) -> dict[str, Cells]:
    """Returns the one column that a table keeps for it, or for a quotient its top and bottom.

    A cell has 64 bits before the point. So a wider top and bottom both have their point moved.
    """
    if not is_quotient(column):
        return {name: column}
    tops, bottoms = column.flatten()
    if tops.type != pa.int64() or bottoms.type != pa.int64():
        pairs = zip(*(part.cast(pa.string()).to_pylist() for part in (tops, bottoms)), strict=True)
        moved = [_with_point_moved(pair) if pair[0] else (None, None) for pair in pairs]
        tops, bottoms = (pa.array([pair[at] for pair in moved], pa.string()) for at in (0, 1))
    return {f"{name} top": tops, f"{name} bottom": bottoms}


def _with_point_moved(integers: Sequence[str]) -> list[str]:
    places = max(max(map(len, integers)) - 17, 1)
    padded = [(own.startswith("-"), own.lstrip("-").zfill(places + 1)) for own in integers]
    return [f"{'-' * sign}{digits[:-places]}.{digits[-places:]}" for sign, digits in padded]


def value_in(parts: Sequence[Field], field: Field, place: Place) -> Expression:
    """Returns a field's value, from the fields of its `stored_columns`."""
    if len(parts) == 1:
        return read(parts[0], place)
    return Compute("/", tuple(read(part, place) for part in parts), type=field.type, place=place)


def as_relation(
    data: Data,
    hint: str,
    table: pa.Table,
    fields: Sequence[Field],
    place: Place = NOWHERE,
    uncertain: NDArray[np.bool_] | None = None,
) -> Relation:
    """Adds a result to the data. Returns a relation of its rows that has these fields."""
    names = [field.name for field in fields]
    are_plain = len(set(names)) == len(names) > 0 and not any(map(is_quotient, table.columns))
    if not are_plain:
        names = [f"{name} {at}" for at, name in enumerate(names, 1)]
    parts = list(map(stored_columns, names, table.columns))
    stored = {name: own for some in parts for name, own in some.items()}
    wide = [n for some in parts if len(some) > 1 for n, own in some.items() if cells.is_text(own)]
    description = Description(f"`{hint}`", sql_types=dict.fromkeys(wide, "DOUBLE"))
    if uncertain is not None and uncertain.any():
        description = replace(description, uncertain=packed(uncertain))
    rows = pa.table(stored or {"row": pa.arange(0, len(table))})
    name = data.add_table(hint, KeyedTable.with_absent_nulls(rows, description)).name
    if are_plain:
        return Scan(tuple(fields), name, place=place)
    scan = data.scan(name, list(stored), place)
    by_name = {field.name: field for field in scan.fields}
    values = (
        value_in([by_name[n] for n in some], f, place)
        for some, f in zip(parts, fields, strict=True)
    )
    return Project(tuple(fields), scan, tuple(values), place=place)

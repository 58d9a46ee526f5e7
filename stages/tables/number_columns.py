"""Decides what a column of numbers holds, from its settings and from how its cells are spelt."""

import pyarrow as pa

from ...schemas.settings.tables import ColumnSettings
from . import cells, number_types, numbers
from .cell_ranges import numbers_and_ends, ranges_of
from .missing import ANY_NUMERAL, NUMERAL, without_missing
from .text_column import TextColumn, Typed


def inferred_numbers(
    column: TextColumn, numerals: numbers.Numerals, given: ColumnSettings, is_key: bool
) -> Typed:
    is_sure = numerals.unit or given.says_numbers
    numerals = _unlisted(column, numerals, given, ANY_NUMERAL if is_sure else NUMERAL)
    if numerals.unit:
        return _by_spelling(column, numerals)
    may_be_codes = not (given.says_numbers or (given.has_range and given.expects_numbers))
    values = number_types.inferred(column, numerals.texts, is_key, may_be_codes)
    if values is None:
        return Typed(numerals.texts, number_types.sql_type(numerals.texts) if is_key else None)
    return (
        _decimals(values, is_inferred=True)
        if not pa.types.is_integer(values.type)
        else Typed(values)
    )


def _unlisted(
    column: TextColumn, numerals: numbers.Numerals, given: ColumnSettings, pattern: str
) -> numbers.Numerals:
    """Blanks what `missing` lists, now that `-200,0` and `-200 €` are known to be -200."""
    if not given.missing:
        return numerals
    listed = [f"{text}e-2" if numerals.unit == "%" else text for text in given.missing]
    # The ends of ranges come after the cells, and are never blanks.
    own, ends = numerals.texts[: len(column.written)], numerals.texts[len(column.written) :]
    after = without_missing(own, listed, pattern)
    column.decide("missing", "blank", own, after, declared=True)
    return numerals._replace(texts=pa.concat_arrays([after, ends]))


def _by_spelling(column: TextColumn, numerals: numbers.Numerals) -> Typed:
    """For what are surely numbers: decimals if one has a point or is a percentage."""
    if cells.all_match(numerals.texts, r"^[-+]?\d{1,18}$"):
        return Typed(number_types.scaled(column, numerals.texts, None))
    return _decimals(number_types.decimals(numerals.texts, is_declared=False), is_inferred=True)


def _decimals(values: pa.Array, is_inferred: bool) -> Typed:
    """Those with more digits than Arrow's decimals or floats have are kept as text."""
    return Typed(values, "DOUBLE" if cells.is_text(values) else None, is_inferred)


def declared_numbers(
    column: TextColumn, texts: pa.Array, given: ColumnSettings, marks: numbers.Marks
) -> Typed:
    ranges, runs = None, column.repeated(3) if given.ranges else column
    numerals = numbers.numerals_of(runs, numbers_and_ends(texts) if given.ranges else texts, marks)
    numerals = _unlisted(column, numerals, given, ANY_NUMERAL)
    own = numerals.texts[: len(texts)]
    if given.ranges:
        ranges = ranges_of(column, numerals.texts, given.scale or 1)
    if given.scale or given.type == "integer":
        typed = Typed(number_types.scaled(column, own, given.scale))
    elif given.type:
        typed = _decimals(number_types.decimals(own, is_declared=True), is_inferred=False)
    else:
        typed = _by_spelling(runs, numerals)
    return typed._replace(values=typed.values[: len(texts)], ranges=ranges)

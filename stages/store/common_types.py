"""Brings a column of two stored results to one type, so that equal values compare as equal.

A column's type follows its values: 3.5 is 3.50 beside 2.25, and text beside `none`. Runs from
before exact numbers also kept decimals and dates as text, or dates as their days since 1970.
"""

from collections.abc import Sequence

import pyarrow as pa

from .reader import Connection

MACROS = r"""
create macro shortest(value) as
    regexp_replace(regexp_replace(value::varchar, '^(-?\d+\.\d*?)0*$', '\1'), '^(-?\d+)\.$', '\1');
create macro moment(value) as regexp_replace(value::varchar, ' 00:00:00$', '');
"""
_MOMENT = r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?"
_NUMERAL = r"-?\d+(\.\d+)?"
_MOST_DIGITS = 38


def in_one_type(
    connection: Connection, column: str, sources: Sequence[str], types: Sequence[pa.DataType]
) -> list[str]:
    """Returns the SQL that reads the column from each source, in which it has these types."""

    def of_each(question: str, values: Sequence[str]) -> list:
        asked = zip(values, sources, strict=True)
        queries = (f"select {question.replace('?x', value)} from {rows}" for value, rows in asked)
        return [connection.execute(query).fetchall()[0][0] for query in queries]

    def all_fit(values: Sequence[str], pattern: str, target: str) -> bool:
        fits = f"regexp_full_match(?x::varchar, '{pattern}') and try_cast(?x as {target}) not null"
        return False not in of_each(f"bool_and(?x is null or {fits})", values)

    values = [column] * len(sources)
    if len(set(types)) == 1:
        return values
    if any(map(pa.types.is_temporal, types)):
        day = f"if(abs({column}) < 3000000, (date '1970-01-01' + {column}::integer)::varchar, "
        values = [f"{day}{column}::varchar)" if pa.types.is_integer(t) else column for t in types]
        if not all_fit(values, _MOMENT, "timestamp"):
            return [f"moment({value})" for value in values]
        has_time = of_each("bool_or(?x::timestamp <> ?x::timestamp::date)", values)
        return [f"{value}::timestamp" + "::date" * (True not in has_time) for value in values]
    if any(map(pa.types.is_decimal, types)):
        places = of_each("coalesce(max(length(split_part(shortest(?x), '.', 2))), 0)", values)
        target = f"decimal({_MOST_DIGITS}, {max(places)})"
        if max(places) > _MOST_DIGITS or not all_fit(values, _NUMERAL, target):
            return [f"shortest({column})"] * len(sources)
        return [f"{column}::{target}"] * len(sources)
    return values

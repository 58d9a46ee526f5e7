"""Runs a plan in a DuckDB that reaches nothing but the tables that it is handed."""

import functools
import os
import re
from collections.abc import Mapping

import duckdb
import pyarrow as pa

from ....schemas.errors import InputError, KenflowError
from ...base.waiting import interruptibly
from ...engine.language.sql.expressions import Foreign, Scalar
from ...engine.language.sql.relations import ForeignQuery, Relation
from ...engine.language.sql.walking import walk
from ...tables.database import confine, connect
from ..data import Data
from .columns import number_column
from .numbers import TOO_NARROW, WIDTHS, Exact, TooNarrowError
from .queries import QueryWriter
from .values import Sql, parts_of, with_parts
from .wide_numbers import InexactError, add_functions

_IN_PYTHON = re.compile(r"(_operation|nearest_float)\(")
_OVERFLOW = re.compile(
    rf"{TOO_NARROW}|(?i:overflow|out of range)|to (type )?(INT64|INT128|DECIMAL\(38)"
)


@functools.cache
def _database(_process: int, with_functions: bool) -> duckdb.DuckDBPyConnection:
    """Opening one takes longer than most small queries. Tables are seen only by their cursor."""
    connection = connect()
    connection.execute("set global TimeZone = 'UTC'; set global error_on_division_by_zero = false")
    if with_functions:
        add_functions(connection)
    confine(connection)
    return connection


def run_sql(text: str, tables: Mapping[str, pa.Table], data: Data) -> pa.Table:
    """Runs SQL of our own. The observer's time limit can stop it, and so can Ctrl-C."""

    def tick(seconds: float) -> None:
        if seconds > 1:
            data.observer.progress("running the certain part of a query")

    with _database(os.getpid(), bool(_IN_PYTHON.search(text))).cursor() as cursor:
        for name, table in tables.items():
            cursor.register(name, table)
        try:
            return interruptibly(lambda: cursor.sql(text).to_arrow_table(), tick, cursor.interrupt)
        except (duckdb.OutOfMemoryException, duckdb.InternalException) as error:
            raise KenflowError(f"DuckDB failed: {error}") from error


def run(relation: Relation, data: Data) -> pa.Table:
    """Returns the relation's rows, with a column for each field. Arithmetic is exact.

    It reads a blank as NULL, and takes every uncertain row to exist.
    """
    for width in WIDTHS:
        try:
            return _run(relation, QueryWriter(data, width), data)
        except TooNarrowError:
            continue
        except (duckdb.Error, pa.ArrowException, OSError) as error:
            if inexact := re.search(f"{InexactError.__name__}: (.*)", str(error)):
                raise relation.place.error(inexact[1]) from None
            if width == "BIGNUM" or not _OVERFLOW.search(str(error).partition("\n")[0]):
                raise _refusal(relation, error) from None
    raise AssertionError("no number is too wide for the last width")


def _run(relation: Relation, writer: QueryWriter, data: Data) -> pa.Table:
    query, values = writer.query(relation, {})

    def fetched(value: Sql) -> Sql:
        value = writer.values.reduced(value) if isinstance(value, Exact) else value
        is_wide = isinstance(value, Exact) and writer.numbers.width != "BIGINT"
        return with_parts(value, [f"{p}::VARCHAR" for p in parts_of(value)]) if is_wide else value

    text, values = writer.statement(list(map(fetched, values)), query)
    found, columns = run_sql(text, writer.tables, data), []
    for field, value in zip(relation.fields, values, strict=True):
        column = found[parts_of(value)[0]]
        if isinstance(value, Exact):
            bottoms = value.bottom if isinstance(value.bottom, int) else found[value.bottom]
            column = number_column(column, bottoms, field.type.kind == "integer")
        elif field.type.kind == "null":
            column = pa.nulls(len(found), pa.string())
        columns.append(column)
    return (
        pa.table(columns, [field.name for field in relation.fields])
        if columns
        else found.select([])
    )


def _refusal(relation: Relation, error: Exception) -> InputError:
    """DuckDB's message may go on to quote our SQL, which the user never saw."""
    text = re.split(r"\n\s*\n|\nLINE| when casting from source column", str(error))[0].strip()
    is_about_rows = "More than one row" in text
    kinds = Scalar if is_about_rows else Foreign | ForeignQuery
    suspects = {node.place for node in walk(relation) if isinstance(node, kinds)}
    place = suspects.pop() if len(suspects) == 1 else relation.place
    if is_about_rows:
        return place.error(
            "A subquery that stands for a value gave more than one row. "
            "Narrow its WHERE, or select an aggregate such as `max`."
        )
    return place.error(f"DuckDB could not run this. {text}")

"""Resolves queries over two small tables, and runs the plans and the queries in DuckDB."""

import functools
from collections import Counter
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import duckdb
import pyarrow as pa

from kenflow.stages.engine.core.observer import Listener
from kenflow.stages.engine.language.source import Source
from kenflow.stages.engine.language.sql.resolving import resolve
from kenflow.stages.queries.certain.running import run
from kenflow.stages.queries.data import Data

DAYS = [date(2025, 12, 31), date(2026, 1, 1), date(2026, 1, 31), None, date(2026, 12, 31)]
TABLES = {
    "t": pa.table(
        {
            "id": [1, 2, 3, 4, 5],
            "a": [1, 2, 2, None, -7],
            "b": [10, None, 30, 30, 2],
            "x": pa.array([*map(Decimal, ["1.50", "-2.50", "0.25", "7.00"]), None]),
            "s": ["ab", "Ab", None, "a%", "ab"],
            "d": DAYS,
            "ts": [day and datetime(day.year, day.month, day.day, day.month - 1) for day in DAYS],
            "f": [True, False, None, True, False],
        }
    ),
    "u": pa.table({"k": [1, 2, 3, 4], "a": [2, 2, None, 9], "Work Class": ["p", "q", "p", None]}),
}


@functools.cache
def data():
    return Data(TABLES, Listener(print, print))


def script(text, name="policy.sql"):
    return Source.parse(Path(name), text.encode()).sql


def views(text, **options):
    return resolve([script(text)], data().catalog, **options)


def plan(text, **options):
    return views(text, **options)[-1].relation


def _bag(table):
    def plain(value):
        if type(value) is dict and "top" in value:
            value = int(value["top"]) / int(value["bottom"])
        if type(value) in (list, dict, bool):
            return str(value)
        return round(float(value), 9) if type(value) in (float, Decimal) else value

    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return Counter(tuple(map(plain, row)) for row in rows)


def rows_of_plan(text, **options):
    return _bag(run(plan(text, **options), data()))


@functools.cache
def _database():
    connection = duckdb.connect()
    connection.execute("set TimeZone = 'UTC'")
    for name, table in TABLES.items():
        connection.from_arrow(table).create(name)
    return connection


def rows_of_duckdb(text):
    return _bag(_database().sql(text).to_arrow_table())

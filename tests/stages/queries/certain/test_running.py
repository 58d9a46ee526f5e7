"""DuckDB runs a plan with exact arithmetic, however wide its numbers get."""

import math
from fractions import Fraction
from pathlib import Path

import pyarrow as pa
import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.engine.core.observer import Listener
from kenflow.stages.engine.language.source import Source
from kenflow.stages.engine.language.sql.resolving import resolve
from kenflow.stages.queries.certain.columns import fractions_of
from kenflow.stages.queries.certain.running import run
from kenflow.stages.queries.data import Data
from support.resolving import rows_of_duckdb, rows_of_plan

WIDE, LONG, TINY = 2**62, Fraction("0.30000000000000004"), Fraction("1e-300")
CELLS = {"a": 0.3, "b": 0.1, "zero": 0, "wide": WIDE, "long": 0.1 + 0.2, "tiny": 1e-300, "s": "x"}
TABLES = {
    "t": pa.table({name: [cell] for name, cell in CELLS.items()}),
    "u": pa.table({"n": range(1, 101)}),
}


def numbers(query):
    data = Data(TABLES, Listener(print, print))
    view = resolve([Source.parse(Path("q.sql"), query.encode()).sql], data.catalog)[-1]
    return [number for own in run(view.relation, data).columns for number in fractions_of(own)]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("select a / b, b + b + b - a, 10 / zero, a % zero from t", [3, 0, None, None]),
        ("select count(*) from t where a / b < 3 or 10 / zero > 1", [0]),
        ("select round(a / 2, 1), round(-a / 2, 1) from t", [Fraction("0.2"), Fraction("-0.2")]),
        ("select wide + wide from t", [2 * WIDE]),
        ("select wide * wide * wide / 7 from t", [Fraction(WIDE**3, 7)]),
        ("select long - a, tiny * b from t", [LONG - Fraction("0.3"), TINY / 10]),
        ("select sum(1 / n) from u", [sum(Fraction(1, n) for n in range(1, 101))]),
        ("select min(1 / n), count(distinct n / (2 * n)) from u", [Fraction(1, 100), 1]),
        ("select count(*) from t where sqrt(b * b) = b and ln(zero) is null", [1]),
        ("select 3 * q from (select 1 / n q from u order by abs(n - 3) limit 1)", [1]),
        ("select distinct sum(b) over () from t, u", [10]),
        (
            "select distinct avg(n % 3) over (partition by n > 7) from u where n < 6",
            [Fraction(6, 5)],
        ),
        (
            "with recursive f(n, v) as (select 1, 1::hugeint union all select n + 1, v * n from f "
            "where n < 41) select max(v) from f",
            [math.factorial(40)],
        ),
    ],
)
def test_arithmetic_is_exact(query, wanted):
    assert numbers(query) == wanted


@pytest.mark.parametrize(
    "query",
    [
        "select x / a + a / x, a // 2, a % 2, round(b, -1), x ** 2, least(a / b, x) from t",
        "select a / b, count(*), avg(distinct x) from t group by 1",
        "select a / 2 from t union select x from t except all select a / 30 from t",
        "select a / b in (select a / 30 from t), (select max(k) / b from u where u.a = t.a) from t",
        "select d + a::int, d - date '2026-01-01', x::varchar, (a / b)::varchar, floor(x) from t",
        "select lag(a / b) over (order by id), sqrt(b), n from t, unnest([a, b]) z(n) where n = b",
    ],
)
def test_with_no_blanks_the_answer_is_duckdbs(query):
    assert rows_of_plan(query) == rows_of_duckdb(query)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select 1 + s::int from t", "q.sql:1:12: DuckDB could not run this.* 'x'"),
        ("select (select n from u) from t", "q.sql:1:8: .* more than one row"),
        ("select 1 from u where sqrt(n) * sqrt(n) = n", "cannot be compared"),
    ],
)
def test_a_failure_names_its_place(query, message):
    with pytest.raises(InputError, match=message):
        numbers(query)

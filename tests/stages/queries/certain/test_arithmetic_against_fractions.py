"""Random arithmetic gives in DuckDB what it gives with Python's fractions, at every width."""

import math
import operator
import os
import random
from fractions import Fraction

import pyarrow as pa
import pytest

from kenflow.stages.engine.core.observer import Listener
from kenflow.stages.engine.language.sql.resolving import resolve
from kenflow.stages.queries.certain.columns import fractions_of
from kenflow.stages.queries.certain.running import run
from kenflow.stages.queries.data import Data
from support.resolving import script

CELLS = {
    "small": [0, -7, 2, 5, None],
    "price": [0.25, 1.5, -0.1, None, 0.0],
    "long": [0.1 + 0.2, None, -1 / 3, 1e-7, 2.0],
    "wide": [2**62, -(2**61), 3, 0, 10**18],
}


def _rounded(number):
    return math.floor(abs(number) * 10 + Fraction(1, 2)) * Fraction(1 if number > 0 else -1, 10)


OPERATIONS = {
    "({} + {})": operator.add,
    "({} - {})": operator.sub,
    "({} * {})": operator.mul,
    "({} / {})": lambda a, b: a / b if b else None,
    "({} % {})": lambda a, b: a - b * math.trunc(a / b) if b else None,
    "round({} - abs({}), 1)": lambda a, b: _rounded(a - abs(b)),
    "({} ** 2 - {})": lambda a, b: a**2 - b,
    "(case when {0} < {1} then {0} when {0} >= {1} then {1} end)": min,
}


def random_value(chance, depth):
    """Returns its SQL, and its number in each row."""
    if not depth:
        name = chance.choice([*CELLS, "0.3"])
        cells = CELLS.get(name, [name] * 5)
        return name, [None if cell is None else Fraction(str(cell)) for cell in cells]
    text, operation = chance.choice(list(OPERATIONS.items()))
    (left, firsts), (right, seconds) = (random_value(chance, chance.randrange(depth)) for _ in "ab")
    pairs = zip(firsts, seconds, strict=True)
    return text.format(left, right), [None if None in own else operation(*own) for own in pairs]


@pytest.mark.parametrize("seed", range(int(os.environ.get("KENFLOW_CASES", "6"))))
def test_values_and_their_totals_are_exact(seed):
    text, wanted = random_value(random.Random(seed), 3)
    data = Data({"t": pa.table(CELLS)}, Listener(print, print))
    queries = (
        f"create view v as select {text} x from t; select sum(x), min(x), avg(distinct x) from v"
    )
    values, totals = (run(v.relation, data) for v in resolve([script(queries)], data.catalog))
    assert fractions_of(values[0]) == wanted, text
    given = [number for number in wanted if number is not None]
    expected = [sum(given), min(given), sum(set(given)) / len(set(given))] if given else [None] * 3
    assert [fractions_of(column)[0] for column in totals.columns] == expected, text

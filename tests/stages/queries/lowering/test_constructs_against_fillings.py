"""Checks the constructs that random queries lack against DuckDB on every filling.

A run takes every fifth query. Set KENFLOW_TEST_CONSTRUCTS to try them all, on that many tables.
"""

import os
import random
from pathlib import Path

import pytest

from support.random_queries import random_tables
from support.sql_oracle import Case, filling_count

TABLES = int(os.environ.get("KENFLOW_TEST_CONSTRUCTS", "0"))
_, TEXT = Path(__file__).with_name("constructs.sql").read_text().split("\n", 1)
QUERIES = [" ".join(query.split()) for query in TEXT.split(";")[:-1]]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(TABLES or 1))
@pytest.mark.parametrize("number", range(0, len(QUERIES), 1 if TABLES else 5))
def test_a_query_is_answered_as_on_every_filling(number, seed):
    query, chance = QUERIES[number], random.Random(f"{number} {seed}")
    tables = max((random_tables(chance, query) for _ in range(3)), key=filling_count)
    case = Case(tables, query, query)
    assert case.published() == case.expected(), case

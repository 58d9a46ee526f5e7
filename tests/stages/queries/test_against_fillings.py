"""Random queries publish what DuckDB finds on every filling of their tables."""

import os

import pytest

from kenflow.schemas.errors import InputError
from support.random_queries import FAMILIES, random_case

QUERIES = int(os.environ.get("KENFLOW_TEST_QUERIES", "12"))


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_a_query_is_answered_as_on_every_filling(family):
    statuses, refusals = set(), []
    for seed in range(QUERIES):
        case = random_case(family, seed)
        try:
            published = case.published()
        except InputError as refusal:
            assert "answer.sql:1:" in str(refusal), f"seed {seed}: {case}"  # noqa: PT017
            refusals.append(seed)
            continue
        assert published == case.expected(), f"seed {seed}: {case}"
        statuses |= {*published.values()}
    assert statuses == {"known", "possible"}
    assert len(refusals) <= QUERIES // 10

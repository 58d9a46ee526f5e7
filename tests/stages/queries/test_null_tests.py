"""IS NULL and COALESCE read a table as it is, and are refused where they could mean two things."""

import pytest

from kenflow.schemas.errors import InputError
from support.compiled_queries import answer, answer_both_ways
from support.loading import load


@pytest.fixture
def tables():
    """Row 2 has unknown cells, and row 3 absent ones."""
    absent = {"absent_if": "id = 3"}
    columns = {"x": {"domain": {"min": 1, "max": 3}, **absent}, "s": absent}
    return {
        "t": load("id,x,s\n1,1,a\n2,,\n3,,\n4,3,a\n", columns=columns).table,
        "u": load("k,y\n1,1\n2,\n", columns={"y": {"domain": [1, 2]}}).table,
    }


@pytest.mark.parametrize(
    ("query", "known"),
    [
        ("select id from t where x is null", [(2,), (3,)]),
        ("select sum(coalesce(x, 0.5)) from t", [(5,)]),
        ("select coalesce(sum(coalesce(x, 0)), 0) from t", [(4,)]),
        ("create view v as select id, x z from t; select id from v where z is null", [(2,), (3,)]),
        ("select k from u where exists (from t where id = k and y is null)", [(2,)]),
        ("select id from t where x is null or x > 2", [(2,), (3,), (4,)]),
        ("select s, count(*) from t where s is not null group by s", [("a", 2)]),
        ("select x, rank() over (order by x) from t where x is not null", [(1, 1), (3, 2)]),
        ("select upper(coalesce(s, 'none')) from t", [("A",), ("NONE",)]),
    ],
)
def test_a_blank_is_null_to_a_test_on_its_column(tables, query, known):
    assert answer_both_ways(query, tables) == dict.fromkeys(known, "known")


def test_an_anti_join_asks_whether_there_was_a_match(tables):
    found = answer_both_ways("select id from t left join u on id = y where y is null", tables)
    assert found == {(2,): "possible", (3,): "known", (4,): "known"}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select id from t left join u on id = k where y is null", "1:46: .* outer join"),
        ("select id from t where x + 1 is null", "1:24: .* computed from blanks"),
        ("select coalesce(sum(x), 0) from t", "computed from blanks"),
    ],
)
def test_a_test_with_two_readings_is_refused(tables, query, message):
    with pytest.raises(InputError, match=message):
        answer(query, tables)

"""All of DuckDB may be used on certain values, even in rows that may not exist."""

from decimal import Decimal

import pytest

from kenflow.schemas.errors import InputError
from support.compiled_queries import answer, answer_both_ways
from support.loading import load

K, P = "known", "possible"


@pytest.fixture
def tables():
    settings = {"columns": {"x": {"domain": [1, 2]}}, "uncertain_if": "id = 3"}
    return {
        "t": load("id,n,x\n1,Ann,1\n2,12,\n3,Bo,3\n", **settings).table,
        "u": load("k,m\n1,p\n2,qq\n").table,
    }


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("select upper(n) from t where x > 1", {("12",): P, ("BO",): P}),
        ("select n || m from t join u on x = k", {("Annp",): K, ("12p",): P, ("12qq",): P}),
        ("select id from t join u on length(n || m) = 4 and x = k", {(1,): K, (2,): P}),
        (
            "select concat(m, '!') from t left join u on x = k + 1",
            {("!",): K, ("p!",): P, ("qq!",): P},
        ),
        ("select n::int from t where id = 2 and x > 1", {(12,): P}),
        ("select z from t, unnest([id, id + 1]) w(z) where z = x", {(1,): K, (2,): P, (3,): P}),
        (
            "select (select m from u where k >= id order by k limit 1) from t where x = 2",
            {("qq",): P},
        ),
        ("select id from t where x / 3 = (select sum(k) / 9 from u)", {(1,): K, (2,): P}),
        ("select upper(m), count(*) from u, t where k = x and id < 2 group by m", {("P", 1): K}),
        ("select k / 3 from u where k = 1", {(Decimal("0.333333333333"),): K}),
    ],
)
def test_duckdb_gives_what_no_unknown_reaches(tables, query, wanted):
    assert answer_both_ways(query, tables) == wanted


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("select x from v order by id desc limit 2", {(1,): P, (2,): P, (3,): K}),
        (
            "select id from (select *, row_number() over (partition by g order by id) as n from v) "
            "where n = 1 and (x is null or x = 2)",
            {(2,): K},
        ),
    ],
)
def test_a_window_or_a_limit_passes_blanks_on(query, wanted):
    table = load("id,g,x\n1,a,1\n2,b,\n3,b,3\n", columns={"x": {"domain": [1, 2]}}).table
    assert answer_both_ways(query, {"v": table}) == wanted
    for order in ("x", "g"):
        with pytest.raises(InputError, match="`LIMIT` is not supported"):
            answer(f"select x, id from v order by {order} limit 2", {"v": table})


def test_a_quotient_of_any_width_stays_exact_in_the_rules(tables):
    total = "(select sum(1 / n) from range(1, 200) r(n))"
    query = f"select id from t where x * {total} = 2 * {total}"
    assert answer(query, tables) == {(2,): P}


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("select id, hex(x) from t", "1:12: `hex` is not supported .* `x` of t.csv has blanks"),
        ("select id from t order by id limit 1", "`LIMIT` is not supported .* uncertain rows"),
    ],
)
def test_the_rest_is_refused_by_name_and_place(tables, query, message):
    with pytest.raises(InputError, match=message):
        answer(query, tables)

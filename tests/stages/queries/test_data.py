"""SQL reads any table: with or without a key, on disk or not, and beside rules."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kenflow.schemas.errors import InputError
from kenflow.stages.tables.stored import StoredTable
from support.compiled_queries import answer, answer_both_ways
from support.loading import load

K, P = "known", "possible"
RANGED = {"x": {"domain": {"min": 1, "max": 2}}}


def on_disk(table):
    pq.write_table(table, "stored.parquet", row_group_size=2)
    return StoredTable(Path("stored.parquet"))


@pytest.mark.parametrize("kept", [lambda table: table, on_disk])
@pytest.mark.parametrize("ids", ["1234", "1122", "4321"])
def test_each_row_is_itself(kept, ids):
    rows = "".join(f"{own},{x},n\n" for own, x in zip(ids, ["1", "1", "", "3"], strict=True))
    tables = {
        "t": kept(load(f"id,x,s\n{rows}", columns=RANGED, uncertain_if="x = 3 is true").table)
    }
    assert answer("select count(*) from t where x = 1", tables) == {(2,): P, (3,): P}
    query = "select upper(s), x from t where x is null or x = 3"
    assert answer(query, tables) == {("N", 3): P, ("N", None): K}


def test_columns_that_rules_could_not_tell_apart_are_told_apart():
    table = pa.table({"a b": [1, None], "a_b": [5, 6], "名": ["x", "y"], "前": ["p", "q"]})
    query = 'select t.名, u.前, t.a_b from t, u where t."a b" < u.a_b and u.a_b = t.a_b'
    wanted = {("x", "p", 5): K, ("y", "q", 6): P}
    assert answer_both_ways(query, {"t": table, "u": table}) == wanted


def test_sql_sees_no_symbol_no_scale_and_a_decimal_key_as_a_number():
    columns = {"s": {"type": "symbol"}, "x": {"scale": 10}}
    table = load("id,s,x\n1.50,a,0.5\n2.25,b,\n", key="id", columns=columns).table
    query = "select s from t where s != 'c' and id * 2 > 2.9 and x + id > 6"
    assert answer_both_ways(query, {"t": table}) == {("a",): K, ("b",): P}


def test_rules_and_queries_see_the_same_blank():
    tables = {"t": load("id,x\n1,\n", key="id", columns=RANGED).table}
    rules = "low(P) :- x(P,1). :- t(P), low(P), high(P). :- t(P), not low(P), not high(P)."
    assert answer("create view high as select id from t where x = 2", tables, rules=rules) == {
        (1,): P
    }


def test_uncertain_rows_with_no_key_are_not_shared():
    tables = {"t": load("id\n1\n", uncertain_if="true").table}
    with pytest.raises(InputError, match=r"Both rules and SQL read t.csv.* Give it a `key`"):
        answer("select id from t", tables, rules="p(X) :- t(X).")


def test_rules_may_not_add_to_a_table_that_a_query_reads():
    tables = {"t": load("id,x\n1,2\n", key="id").table}
    with pytest.raises(InputError, match=r"rules.lp:1:1: this adds to `x/2`"):
        answer("select id from t where x > 1", tables, rules="x(1,5).")


@pytest.mark.parametrize("kept", [lambda table: table, on_disk])
def test_a_column_of_only_blanks_has_the_type_that_its_query_needs(kept):
    tables = {"t": kept(load("id,age,day,s\n1,,,\n").table)}
    query = "select id from t where age > 18 and age < 19 and day > date '2026-01-01' and s = '1'"
    assert answer(query, tables) == {(1,): P}
    with pytest.raises(InputError, match="is text"):
        answer("select id from t where age > 18 and age = 'old'", tables)

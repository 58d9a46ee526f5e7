"""A `sql` stage notes all that it makes from an unknown, in whatever way the query reads it."""

import functools

import pytest

from kenflow.flows.runner.chain import run_chain
from kenflow.schemas.settings.tables import SqlSettings
from kenflow.stages.base.context import MAIN_OUTPUT, StageContext
from kenflow.stages.builtin.sql import KIND
from kenflow.stages.tables.description import ROWS, Description
from support.loading import load
from support.solving import Listener

CELLS = "id,v,g\n1,5,a\n2,,a\n3,7,b\n"


@functools.cache
def table(**settings):
    return load(CELLS, key="id", **settings).table


def resting(query, **settings):
    context = StageContext("run", "sql", "cpu", Listener(), run_chain)
    given = {"t": table(**settings)}
    made = KIND.run(SqlSettings(uses="sql", query=query), given, context).tables[MAIN_OUTPUT]
    return list(Description.of(made.schema, "").rests_on)[:1]


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("from t order by v", []),
        ("from t order by id limit 2", []),
        ("select *, row_number() over (order by id) n, upper(g) from t where v is not null", []),
        ("select id, coalesce(v, 0) c, (select count(*) from t) n from t", []),
        ("select g, count(*) from t group by g", []),
        ("select * replace (v + 1 as v) from t", ["v"]),
        ("select id, coalesce(v + 1, 0) c from t", ["c"]),
        ("select id, case when v > 5 then 1 else 0 end c from t", ["c"]),
        ("select id, v a, a + 1 b from t", ["b"]),
        ("select id, (select max(v) from t) m from t", ["m"]),
        ("select id, row_number() over (order by v) n from t", ["n"]),
        ("select count(*) filter (v > 5) n from t", ["n"]),
        ("select list(id order by v) l from t", ["l"]),
        ("select r from t r", ["r"]),
        ("select a.id, b.v is null n from t a left join t b on a.id = b.id + 1", ["n"]),
        ("select v, unnest([1, 2]) from t", ["v"]),
        ("select v from t union all select v from t", ["v"]),
        ("select id from t qualify rank() over (order by v) = 1", [ROWS]),
        ("select id from (from t order by v) limit 1", [ROWS]),
        ("select id, v from t order by 2 limit 1", [ROWS]),
        ("select distinct on (g) id from t order by v", [ROWS]),
        ("select distinct v from t", [ROWS]),
        ("select a.id from t a join t b using (v)", [ROWS]),
        ("select id from t natural join (select 5 v)", [ROWS]),
        ("select id from t where columns('v') > 5", [ROWS]),
        ("select id from t where #2 > 5", [ROWS]),
        ("select id from t where v.abs() > 5", [ROWS]),
        ("select id from t, range(v)", [ROWS]),
        ("select id from t a where exists (from t where v = a.id)", [ROWS]),
        ("select id from t where id in (select v from t)", [ROWS]),
        ("select id from t except select v from t", [ROWS]),
        ("select g from t group by g having sum(v) > 5", [ROWS]),
        ("select id, w from (select id, v w from t) where w > 5", [ROWS]),
        ("with recursive r(n) as (select v from t union select 1 from r) select 1 from r", [ROWS]),
        ("pivot t on g in ('a') using sum(v)", [ROWS]),
    ],
)
def test_with_an_unknown_cell(query, first):
    assert resting(query) == first


@pytest.mark.parametrize(
    ("query", "is_carried"),
    [
        ("select id from t left join (select 'a' g) using (g)", True),
        ("select id from t where g = 'b' union all select 9", True),
        ("select id from t, (values (1), (2))", False),
        ("select id from (select 'b' g) left join t using (g)", False),
        ("select id from t order by id desc limit 1", False),
        ("select id, count(*) over () from t", False),
        ("select max(id) from t", False),
        ("select g from t group by all", False),
        ("select 1 where exists (from t where g = 'b')", False),
        ("select id from t where id < (select max(id) from t)", False),
    ],
)
def test_with_an_uncertain_row(query, is_carried):
    assert resting(query, uncertain_if="id = 3") == ([] if is_carried else [ROWS])

"""A plan means what its query does: run in DuckDB, the two give the same rows."""
# ruff: noqa: E501

import pytest

from kenflow.stages.engine.language.sql.expressions import Foreign
from kenflow.stages.engine.language.sql.relations import ForeignQuery
from kenflow.stages.engine.language.sql.walking import walk
from support.resolving import plan, rows_of_duckdb, rows_of_plan

# The rules can say all of these, so they may read blanks.
PLAIN = """
select * from t where a > 1 and (b < 40 or s = 'Ab') and not f
select a + b, a - x, a * x, -a, a / 4, a // 2, a % 2, x // 2, x % 2, a ** 2, abs(x), @a from t
select round(x), round(x, 1), round(b, -1), floor(x), ceil(x), trunc(x), sign(x), least(a, x) from t
select a between 1 and 2, a not between b and 3, a in (1, null), a not in (2, b), a not in [1, null] from t
select a is null, b is not null, f is true, f is not false, a is distinct from 2, a notnull from t
select coalesce(a, x, 0), ifnull(s, 'z'), nullif(a, 2), if(f, a, x), case a when 2 then 'p' end from t
select s like 'a_', s not ilike 'A%', s like 'a!%' escape '!', s not like '%b' escape '' from t
select d >= '2026-01-01', d + 1, d - date '2026-01-01', d + interval 2 day, d < ts, a = '2' from t
select d < date '2025-12-01' + interval '1' month, ts - d > interval 1 hour, d + interval (b) day from t
select year(d) = 2026, 2026 > extract(year from ts), year(d) not in (2025), ts::date = '2026-12-31' from t
select d + interval 1 month <= '2026-02-28', date_trunc('month', d) = date '2026-01-01' from t
select a::double, x::int, x::decimal(4, 1), f::int, a::boolean, d::timestamp, f = 1, f = 'true' from t
select 1 + 2 * 3, 7 // 2, -7 % 2, 2 ** -1, 1e2, .5, '3'::int, null, greatest(1, null, 2.5)
select (a, b) = (2, null), (a, b) in ((2, 30), (1, 10)), date_diff('day', d, '2026-02-01') from t
select a in (select a from u), a not in (select k from u), (a, id) in (select a, k from u) from t
select a = any(select k from u), a > all(select k from u where k < id), a < some(select a from u) from t
select a != all(select a from u), x in (select k + 0.5 from u), ts in (select d from t) from t
select id from t where exists (select * from u where u.a = t.a limit 1) or not exists (from u where k = id)
select id, (select max(k) from u where u.a = t.a), (select id + 1) from t
select a + 1 as p, p * 2 as q, (select q) from t where p > 2
select * exclude (ts) replace (a + 1 as a) rename (b as c), #1 from t
select min(columns('^[ab]$')), max(columns(['x'])), count(columns(* exclude (d))) from t
from t select s
select * from t join u using (a)
select a, t.a, u.a, u.* from t full join u using (a)
select * from t natural right join u
select id, k from t left join u on t.a = u.a and k > 1
select id, v.k from t, u, u v where v.k = id and u.k = v.a and (b = 30 or b = 10)
select id, k from t, u where (id = k and b = 10) or (id = k and u.a = 2)
select id, u.k, v.k from t, u right join u v on u.k = v.a where id = v.k
select id, u.k, v.k from t, u left join u v on v.k = t.b where id = u.a and v.k is null
select id, u.k, v.k from t left join (u join u v on u.k = v.a) on id = v.k
select id from t semi join u on t.a = u.a
select id from t anti join u using (a)
select id, m from t, lateral (select max(k) m from u where k < id), (select id + m as n) z where n > 3
select * from (values (1, 'a'), (2.5, null)) v(p, q) cross join (values (1)) w
values (1, 2), (3, 4)
select a, count(*), count(b), sum(x), avg(b), min(s), max(d), count(distinct b) from t group by a
select count_if(b > 10), bool_and(f), bool_or(f), sum(f), count(*) filter (where f), mean(a) from t
select a + 1 as p, sum(b) as b from t group by p having b > 10 and min(id) > 1
select a % 2, s, (a % 2) + count(*) from t group by 1, 2
select a, 1, sum(b) + 1 from t group by all
select a, (select count(*) from u where u.a = t.a and k < sum(t.id)) from t group by a
select 1 from t having count(*) > 1
select a, s, grouping(a, s), sum(b) from t group by rollup (a, s)
select a, s, f, count(*) from t group by f, cube (a, s)
select a, count(*) from t group by grouping sets ((a), ())
select distinct a from t order by a
select a from t union select x from t union all select null union all select k from u
select a from t except all select a from u intersect select 2
select a, s from t union all by name select k, a from u
with p(m) as (select a from t), q as (select m + 1 as n from p) select * from p, q where m = n
with t as (select a from t where a > 1) select * from t, (with t as (select 5) from t) v
with recursive r(n) as (select 1 union all select n + 1 from r where n < 4) select * from r
with recursive r(n, y) as (select 1, 1e0 union select n + 1, y * 1.5 from r where n < 4) from r
select a, sum(b) as b from t group by a having sum(b) > 5 and b < 30
select a in (select k from u), count(*) from t group by a in (select k from u)
select date_diff('year', d, '2044-06-01') >= 19, date_diff('month', '2025-01-01', ts) = 12 from t
select d + a * interval 1 week, timestamp '2027-01-01' - ts > interval 20 day, a in (values (2)) from t
select T.ID, "Work Class" from T join U on K = t.id
""".strip().splitlines()

FOREIGN = """
select upper(s) || 'x', s.lower(), substring(s from 2), trim(s), position('b' in s), length(s) from t
select strftime(d, '%Y'), month(d), d + interval 1 month, try_cast(s as int), a::text, a & 1 from t
select s like s, s similar to 'a.', regexp_replace(s, 'a', 'b', 'g'), s collate nocase = 'AB' from t
select [a, b][1], {'p': a}.p, list_transform([a, 1], lambda v: v + b), [v * a for v in [1, 2]] from t
select a = any([id, b]), 'b' in s, (a, b) < (2, 31), log(b), concat(a, s) from t
select year(d) as y, year(d) = 2026, count(*) from t group by year(d)
select a, median(b), sum(x), string_agg(s, ',' order by id), max(b, 2), geomean(id) from t group by a
select arg_max(id, x) filter (where f), count(*), string_agg(distinct s, ',' order by s) from t
select percentile_disc(0.25) within group (order by b desc), quantile_cont(b, 0.5) from t
select a + 1 as b, median(b) from t group by a having median(b) > 5
select id, row_number() over (order by b desc, id), sum(b) over w from t window w as (partition by a)
select id, lag(b ignore nulls) over (order by id), avg(a) over (order by id rows 1 preceding) from t
select a, sum(b), rank() over (order by sum(b)) as r from t group by a qualify r < 3
select id, unnest([a, b]) + 1, count(*) over () from t
select id from t order by b desc nulls first, id limit 2 offset 1
select a, count(*) as n from t group by a order by n desc, max(id) limit 1
select distinct on (a) a, id from t order by a, id desc
(select a from t) union (select k from u) order by all limit 2
select id, (select k from u where k > id order by k limit 1) from t
select * from range(3), generate_series(1, 2) g(n)
select id, n from t, unnest([a, b]) as v(n)
select id, k from t asof left join u on t.b >= u.k
select id, k from t positional join u
select * from (select a, f, b from t) pivot (sum(b) for a in (1, 2))
unpivot (select id, a, b from t) on a, b
select a from t union select s from t
""".strip().splitlines()


def is_plain(query):
    return not any(isinstance(node, Foreign | ForeignQuery) for node in walk(plan(query)))


@pytest.mark.parametrize("query", PLAIN + FOREIGN)
def test_a_plan_gives_duckdbs_rows(query):
    assert rows_of_plan(query) == rows_of_duckdb(query)
    assert is_plain(query) == (query in PLAIN)
    for text in (node.place.text for node in walk(plan(query))):
        assert text.count("(") == text.count(")")

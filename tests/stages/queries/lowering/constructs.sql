-- Queries over the tables of support/random_queries.py.
select p.id, q.id from a p full join b q on p.k = q.k and p.n < q.n;
select count(*), count(q.id) from a p full join b q on p.kind = q.kind;
select p.id, q.k, s.kind from a p left join b q on p.k = q.id left join a s on q.k = s.id;
select p.id, count(q.k) from a p left join b q on p.id = q.id and q.n > 0 group by p.id;
select p.id, q.k, q.kind from a p left join b q on p.id + 1 = q.id where p.n > 0;
select p.id, x.c from a p, lateral (select count(*) c from b q where q.k = p.k) x;
select p.id, x.k from a p left join lateral (select q.k from b q where q.n > p.n) x on true;
select p.id, p.k in (select q.k from b q where q.n > 0) from a p;
select p.id, p.k not in (select q.k from b q where q.n > p.n) from a p;
select p.id from a p where p.n > all (select q.m from b q where q.k = 1);
select p.id from a p where p.n >= any (select q.m + 1 from b q where q.kind = p.kind);
select p.id from a p where exists (select 1 from b q where q.k = p.k and not exists (select 1 from a
  s where s.n = q.n and s.kind != p.kind));
select p.id from a p where exists (select 1 from b q where q.n + 1 = p.m or q.k = p.k);
select p.id from a p where p.k in (select q.k from b q group by q.k having count(*) > p.n);
select p.id, (select q.k from b q where q.id = p.k) from a p;
select p.id, (select max(q.k) + 1 from b q where q.n = p.n) from a p;
select p.id from a p where p.k in (select q.k from b q where q.n = p.n union select s.k from a s
  where s.m < p.m);
select p.id, p.n > 0 and p.k < 3, not p.kind = 'ab' from a p;
select (p.n > 0) = (p.k > 1), count(*) from a p group by 1;
select p.id, (p.n > p.m) is true, (p.n > p.m) is not false from a p;
select p.id, least(p.price, 1, q.k), greatest(p.k, q.k, null) from a p join b q using (id);
select p.id, p.k // 2, p.k % 2, -p.k, round(p.price), round(p.price * p.k, 1) from a p;
select p.id from a p where p.m // 2 = 0 and p.m % 2 != 0 or p.n // 2 + 0.5 > 1;
select p.id from a p where p.n ** 2 > p.m + 1 or sqrt(p.n + 1) < 1.2;
select p.id, nullif(p.k, 2), case p.k when 1 then p.price when 2 then null else 7 end from a p;
select p.id, case when p.n = 0 then 0 when p.n = 1 and p.k = 1 then 1 when p.k = 3 then 2 when p.m <
  0 then 3 when p.m = 0 then 4 when p.m = 1 then 5 when p.kind = 'c' then 6 when p.price > 1 then 7
  end from a p;
select p.id from a p where p.seen + p.n::int > date '2026-01-31' and p.seen < timestamp '2026-02-01
  08:00:00';
select p.id from a p where p.city < 'abb' or p.city between 'b' and 'baa';
select count(distinct p.city), count(distinct p.n), sum(distinct p.k) from a p;
select count(*) from a p join b q on p.city < q.city;
select p.k from a p group by p.k having avg(p.n) > max(p.m) or min(p.seen) = date '2026-01-31';
select p.kind from a p group by p.kind having min(p.n) != 1 and max(p.m) <= min(p.k);
select p.k, avg(p.price), count(*) filter (where p.n > 0), bool_or(p.m > 0) from a p group by p.k;
select p.k + q.k, sum(p.price) from a p join b q on p.id = q.id group by all having sum(p.n) >=
  count(*);
select max(c), min(c) from (select p.n, count(*) c from a p group by p.n);
select p.k, p.kind, count(*) from a p group by rollup (p.k, p.kind);
select count(*), sum(v) from (select p.k v from a p except all select q.k from b q);
select v, count(*) from (select p.kind v from a p intersect all select q.kind from b q) group by v;
select p.k, p.kind from a p except select q.k, q.kind from b q where q.n > 0;
select p.k, null from a p union select null, q.kind from b q union all select 1, 'x';
select v, count(*) from (select p.k v from a p union all select q.price from b q union all select 1)
  group by v;
with x as (select p.id, p.n + p.m v from a p where p.k > 1) select y.id, z.id from x y join x z on
  y.v < z.v;
with recursive r(id, steps) as (select 1, 0 union select p.k, steps + 1 from r join a p on p.id =
  r.id where steps < 3) select * from r;
with recursive r(id, total) as (select 0, 0 union all select p.id, total + p.k from r join a p on
  p.id = r.id + 1) select count(*), max(total) from r;
with recursive r(id, total) as (select 0, 0 union all select p.id, total + p.n from r join a p on
  p.id = r.id + 1) select id from r where total > 2;
with recursive r(id) as (select 1 union select case when p.n > 0 then p.k else p.id end from r, a p
  where p.id = r.id or p.id = r.id + 1 and p.m > r.id) select * from r;
select q.id from b q where q.id in (with recursive r(id) as (select q.k union select p.k from r join
  a p on p.id = r.id) select id from r);
select p.id from a p where false or p.n > null or null;
select count(*), sum(p.k), max(null::int) from a p where 1 = 0;
select p.id, p.k from a p semi join b q on p.k = q.k anti join a s on s.n > p.n;
select p.id from a p where p.k is distinct from (select max(q.k) from b q where q.n > 0);
select p.id from a p where p.city in (select q.city from b q where q.n > 0);
select p.id from a p where p.city not in (select q.city from b q);
select count(*) from (select p.city from a p except select q.kind from b q);
select count(*) from a p join b q on p.city = q.kind join a s on s.city = p.city;
select p.id from a p where (select count(*) from b q where q.city = p.city) = 1;
select p.id from a p where p.n = (select min(q.n) from b q where q.k <> p.k);
select p.id from a p where p.n <> (select max(q.m) from b q) or (select avg(q.n) from b q where q.id
  > p.id) <= p.m;
select p.k from a p group by p.k having sum(p.m) = 1 or sum(p.m) != count(p.n);
select p.k from a p group by p.k having sum(p.m * p.n) between 0 and 2 and avg(p.price) != 1;
select p.id from a p where p.k in (select max(q.k) from b q group by q.kind);
select g, c from (select p.kind g, count(*) c from a p group by 1) x where c = (select max(c) from
  (select count(*) c from a s group by s.kind));
select count(*) from (select distinct p.n, p.k from a p) x left join (select q.n, count(*) c from b
  q group by q.n) y on x.n = y.n where y.c > 1 or y.c is null;
select p.id, y.c from a p left join (select count(*) c from b q where q.n > 0) y on y.c > p.k;
select p.id, y.c from a p left join (select 1 c) y on p.k > 1;
select p.id, y.c from a p left join (select q.id, 5 c from b q) y on y.id = p.id + 1 where p.n > 0;
select x.c, q.id from (select 1 c) x full join b q on q.k = x.c;
select count(*), count(p.id), count(q.id) from a p full join b q on p.k = q.k full join a s on s.id
  = q.k;
select p.id, exists (select 1 from b q left join a s on s.k = q.k and s.n > p.n where s.id is null
  and q.id = p.id) from a p;
select p.id, (select count(*) from (select q.k from b q where q.n >= p.n group by q.k)) from a p;
select p.id, (select count(*) from (select q.k from b q where q.n >= p.n except select p.k)) from a
  p;
select p.id, (select count(*) from b q where q.id > p.id having count(*) > p.n) from a p;
select p.id, (select sum(q.k + p.k) from b q) from a p;
select p.id, (select p.k + 1 where p.n > 0) from a p;
select p.id from a p where exists (select 1 where p.n > 0) and not exists (select count(*) from b q
  having count(*) < p.k);
select p.id from a p where (p.k, p.n) in (select q.k, q.n from b q);
select p.id from a p where 2 not in (select q.k from b q) and p.k + 1 in (select q.price * 2 from b
  q);
select p.id from a p where p.seen in (select q.seen + 1 from b q);
select count(distinct p.seen), count(distinct p.n + p.m) from a p;
select p.kind, count(*) from a p group by p.kind, p.n + p.m, p.seen;
select count(*) from a p group by case when p.n > 0 then p.city end;
select sum(c) from (select count(distinct p.k) c from a p group by p.m % 2);
select count(*) from (select p.n from a p union select q.price from b q union select 1);
select p.k from a p intersect select q.k from b q except select s.id from a s where s.n > 0;
select count(*) from (select p.n, p.kind from a p intersect all select q.n, q.kind from b q);
with recursive r(x, y) as (select p.id, p.k from a p union select r.x, q.k from r join b q on q.id =
  r.y) select x, count(*) from r group by x;
with recursive r(x) as (select p.n from a p union select x + 1 from r where x < 2) select count(*)
  from r;
with recursive r(x) as (select 1 union select q.k from r left join b q on q.id = r.x) select * from
  r;
with recursive r(x) as (select 1 union select q.id from r, b q where q.k = r.x and not exists
  (select 1 from a p where p.k = q.id and p.n > r.x)) select * from r;
with recursive r(x, w) as (select 1, 0 union select q.id, case when r.w + q.n > 2 then 2 else r.w +
  q.n end from r, b q where q.id = r.x + 1) select x from r where w = 2;
with recursive r(x) as (select 1 union select p.k from r, a p where p.id = r.x and r.x not in
  (select q.k from b q)) select * from r;
with recursive r(x, c) as (select p.id, p.city from a p where p.id = 1 union select q.id, q.city
  from r join a q on q.city = r.c or q.k = r.x) select x from r;
select max(p.kind) > min(q.kind), max(p.k) - min(p.k), sum(p.k) / count(*) from a p, b q where p.n =
  q.n;
select p.id from a p where case when p.n > 0 then p.k > 1 else p.kind = 'c' end;
select p.id from a p where p.k in (2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19,
  20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39) or p.n not in (1,
  2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27,
  28, 29, 30, 31, 32, 33, 34, 35, 36, 37, 38, 39);
select p.id from a p, b q where p.city = q.city and q.city like 'ab%' and p.city not like '%ba';

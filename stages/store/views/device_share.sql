-- For each run that launched a kernel or searched: how much of that was on a GPU. Search is host
-- work, and counts in the seconds.
with spent as (
    select run_id, path, kernel_launches, kernel_timing.nanoseconds / 1e9 as seconds from launches
    union all
    select run_id, path, 0, seconds from search
)
select pipeline, run_id, started_at,
       coalesce(sum(kernel_launches) filter (path = 'device'), 0)::bigint as device_launches,
       coalesce(sum(kernel_launches) filter (path <> 'device'), 0)::bigint as host_launches,
       coalesce(sum(seconds) filter (path = 'device'), 0) as device_seconds,
       coalesce(sum(seconds) filter (path <> 'device'), 0) as host_seconds,
       device_seconds / nullif(device_seconds + host_seconds, 0) as share
from spent
join runs using (run_id)
group by pipeline, run_id, started_at

-- Each time that a schedule was due over a minute ago and not paused, and no run started for it. A
-- run counts for the time nearest to its own, since a change of the clocks can move it by an hour.
with windows as (
    select pipeline, due_at, paused,
           due_at - coalesce(due_at - lag(due_at) over in_order, interval 0 second) / 2 as opens_at,
           due_at + coalesce(lead(due_at) over in_order - due_at, interval 2 hour) / 2 as closes_at
    from due_times
    window in_order as (partition by pipeline order by due_at)
),
started as (
    select pipeline, scheduled_for from runs
    where scheduled_for is not null and (backfilled is not true or scheduled_for <= started_at)
)
select windows.pipeline, due_at
from windows
asof left join started on windows.pipeline = started.pipeline and opens_at <= scheduled_for
where (scheduled_for is null or scheduled_for >= closes_at) and due_at < now() - interval 1 minute
  and not paused

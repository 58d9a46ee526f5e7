-- How long each run took, beside the median of the pipeline's ten completed runs before it.
with timed as (
    select pipeline, run_id, started_at, status, epoch(ended_at - started_at) as seconds from runs
),
usual as (
    select pipeline, started_at, median(seconds) over (
               partition by pipeline order by started_at rows between 9 preceding and current row
           ) as usual_seconds
    from timed
    where status = 'completed'
)
select timed.*, usual_seconds, seconds / nullif(usual_seconds, 0) as ratio
from timed
asof left join usual on timed.pipeline = usual.pipeline and timed.started_at > usual.started_at

-- How long each stage took, beside the median of its ten times before. A reused stage did no
-- work, so it is compared only with other reuses.
with timed as (
    select pipeline, run_id, stages.stage, kind, stages.started_at,
           reused_from is not null as reused, epoch(stages.ended_at - stages.started_at) as seconds
    from stages
    join runs using (run_id)
    where stages.status = 'completed'
)
select *,
       median(seconds) over (
           partition by pipeline, stage, reused order by started_at
           rows between 10 preceding and 1 preceding
       ) as usual_seconds,
       seconds / nullif(usual_seconds, 0) as ratio
from timed

-- How many rows of each result were known and possible, and the change since the pipeline's
-- completed run before. A predicate with no table in a run counts as having no row.
-- World views are alternatives, so a solve that found several has no one count.
with results as (
    select pipeline, run_id, files.stage, name, known, possible
    from files
    join runs using (run_id)
    where known is not null and status = 'completed'
),
expected as (
    select pipeline, run_id, runs.started_at, stages.stage, name,
           coalesce(world_views, 1) <= 1 as has_one_count
    from stages
    join runs using (run_id)
    join (select distinct pipeline, stage as owner, name from results) using (pipeline)
    where owner = stages.stage and stages.status = 'completed' and runs.status = 'completed'
),
counted as (
    select pipeline, run_id, started_at, stage, name as answer,
           if(has_one_count, coalesce(known, 0), null)::bigint as known,
           if(has_one_count, coalesce(possible, 0), null)::bigint as possible
    from expected
    left join results using (pipeline, run_id, stage, name)
)
select *,
       known - lag(known) over in_order as known_change,
       possible - lag(possible) over in_order as possible_change
from counted
window in_order as (partition by pipeline, stage, answer order by started_at)

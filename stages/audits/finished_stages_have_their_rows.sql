-- A completed run has its verdicts and a completed row for every stage, each stage has the rows
-- that its kind leaves, and each shape that a plan gave to an engine is in that engine's trace.
with planned as (
    select run_id, stage, attempt, sum(kernel_shapes) as for_kernels,
           sum(search_shapes) as for_search
    from plans group by all
),
launched as (
    select run_id, stage, attempt, sum(component_count) as launched
    from candidate_generation
    anti join row_batches using (run_id, stage, attempt, round)
    group by all
),
searched as (select run_id, stage, attempt, count(*) as searched from search group by all),
kept as (
    select run_id, stage, attempt, count(rows) as tables, coalesce(sum(rows), 0) as kept_rows
    from files group by all
),
checked as (
    select run_id, stage,
           case
               when kind = 'solve' and reused_from is null and for_kernels is null then 'plans'
               when coalesce(launched, 0) < for_kernels then 'candidate_generation'
               when coalesce(searched, 0) <> for_search then 'search'
               when kind in ('load', 'sql') and coalesce(tables, 0) <> 1 then 'files'
               when coalesce(kept_rows, 0) = 0 and rows_out = list_sum(map_values(exported))
                   then null
               when coalesce(kept_rows, 0) <> rows_out then 'files'
           end as missing_from
    from stages
    left join planned using (run_id, stage, attempt)
    left join launched using (run_id, stage, attempt)
    left join searched using (run_id, stage, attempt)
    left join kept using (run_id, stage, attempt)
    where status = 'completed'
),
traced as (select run_id, stage from files union select run_id, stage from plans),
completed_runs as (select run_id, graph from runs where status = 'completed')
select run_id, stage, missing_from from checked where missing_from is not null
union all
select run_id, stage, 'stages'
from (select run_id, unnest(map_keys(graph)) as stage from completed_runs
      union select run_id, stage from traced semi join completed_runs using (run_id))
anti join (from stages where status = 'completed') using (run_id, stage)
where stage is not null
union all
select run_id, null, 'audits'
from completed_runs
semi join (from files where role = 'pipeline') using (run_id)
anti join audits using (run_id)

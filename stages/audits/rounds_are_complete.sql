-- In a stage that finished, each round has one row from each of the five steps, and no round is
-- missing.
with all_steps as (
    select run_id, stage, attempt, round, step from steps
    union all
    select run_id, stage, attempt, round, 'runtime_counters' from runtime_counters
    where round is not null
)
select run_id, stage, round, list(step order by step) as steps
from all_steps
semi join (from stages where status = 'completed') using (run_id, stage, attempt)
group by run_id, stage, attempt, round
qualify count(*) <> 5
     or count(distinct step) <> 5
     or round <> 1 + lag(round, 1, 0) over (partition by run_id, stage, attempt order by round)

-- Where the device was required, no kernel ran on the CPU. A stage's own policy comes before
-- its run's.
with launches as (
    select run_id, stage, attempt, round, step, path from steps
    union all
    select run_id, stage, attempt, round, 'row_jet', path from row_jet
    union all
    select run_id, stage, attempt, round, 'gdn_carry', path from gdn_carry
    union all
    select run_id, stage, attempt, round, 'joins', path from joins where kernel_launches > 0
)
select run_id, launches.stage, launches.round, step, path
from launches
left join stages using (run_id, stage, attempt)
left join runs using (run_id)
where coalesce(stages.device_policy, runs.device_policy) = 'cuda' and path is distinct from 'device'

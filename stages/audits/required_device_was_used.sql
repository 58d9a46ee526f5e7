-- Where the device was required, no kernel ran on the CPU. A stage's own policy comes before
-- its run's.
select run_id, steps.stage, steps.round, step, path
from steps
left join stages using (run_id, stage, attempt)
left join runs using (run_id)
where coalesce(stages.device_policy, runs.device_policy) = 'cuda' and path is distinct from 'device'

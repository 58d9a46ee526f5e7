-- A reused stage claims no work of its own, and the run that it names did that work: from the same
-- inputs, to the same outputs.
with reused as (from stages where reused_from is not null),
worked as (
    select run_id, stage from launches
    union select run_id, stage from workspace_reset
    union select run_id, stage from search
    union select run_id, stage from plans
)
select run_id, stage, reused_from, 'it has rows of work' as fault
from reused
semi join worked using (run_id, stage)
union all
select run_id, stage, reused_from, 'no such work'
from reused
where not exists (
    from stages as source
    where source.run_id = reused.reused_from and source.stage = reused.stage
      and source.reused_from is null and source.input_digest = reused.input_digest
      and source.output_digest = reused.output_digest
)

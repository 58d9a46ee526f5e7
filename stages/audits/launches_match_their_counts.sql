-- Generation shows what its counts imply, and filtering evaluated a lane for every candidate and
-- for every stable model. In a round of rows, one lane can be a model for several outputs.
select run_id, stage, round, 'candidate_generation' as step
from candidate_generation
where not coalesce(
    generated_candidates between 1 and component_count * 2 ** literal_count
    and candidate_assumption_bytes = literal_count * ((generated_candidates + 63) // 64) * 8
    and kernel_launches = 1,
    false
)
union all
select run_id, stage, round, 'model_filtering'
from model_filtering
left join (select run_id, stage, attempt, round, candidates as boxes from row_batches)
    using (run_id, stage, attempt, round)
where not coalesce(
    lanes_evaluated >= candidates
    and coalesce(lanes_evaluated = boxes, lanes_evaluated >= stable_models),
    false
)

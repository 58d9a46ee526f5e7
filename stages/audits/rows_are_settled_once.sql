-- Each row that a round of the row engine was given was settled by exactly one method, or was set
-- aside, and the round's steps counted the same.
select run_id, stage, round, rows_in, by_boxes + by_witnesses + by_fillings as settled,
       batches.set_aside, mismarked, generated_candidates, accepted
from row_batches as batches
left join candidate_generation using (run_id, stage, attempt, round)
left join world_view_validation as validation using (run_id, stage, attempt, round)
where not coalesce(
    settled + batches.set_aside = rows_in
    and mismarked = 0
    and generated_candidates = rows_in
    and accepted = settled
    and validation.set_aside = batches.set_aside,
    false
)

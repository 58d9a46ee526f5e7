-- Every candidate of a validated round was filtered, and then accepted, rejected or set aside.
select run_id, stage, round, generated_candidates, candidates as filtered,
       accepted + rejected_no_belief_set + rejected_assumption + rejected_constraint
           + rejected_unfounded + rejected_not_maximal + coalesce(set_aside, 0) as judged
from world_view_validation
left join candidate_generation using (run_id, stage, attempt, round)
left join model_filtering using (run_id, stage, attempt, round)
where judged is distinct from generated_candidates or filtered is distinct from generated_candidates

-- Each reset zeroed exactly the four buffers of its layout, with one operation each. The memory
-- was then seen to be zero, and no kernel wrote past the layout. Older runs did not look.
select run_id, stage, round, layout, candidate_assumption_bytes, world_view_bytes,
       model_membership_bytes, rejection_reason_bytes, device_zero_ops, unzeroed_words,
       overrun_bytes
from workspace_reset
left join (select run_id, stage, attempt, round, unzeroed_words, overrun_bytes
           from world_view_validation) using (run_id, stage, attempt, round)
where candidate_assumption_bytes
          is distinct from greatest(1, layout.literal_count) * ((layout.max_candidates + 63) // 64) * 8
   or world_view_bytes is distinct from 16 * layout.max_worlds
   or model_membership_bytes
          is distinct from 16 + 128 * ((layout.max_models_per_reduction + 1023) // 1024)
   or rejection_reason_bytes is distinct from layout.max_candidates
   or device_zero_ops is distinct from 4
   or unzeroed_words > 0
   or overrun_bytes > 0

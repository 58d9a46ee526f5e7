-- A completed Gated DeltaNet stage has folded every accepted row into its state.
select run_id, stage, round, pending_rows
from gdn_carry
semi join (from stages where status = 'completed') using (run_id, stage, attempt)
qualify round = max(round) over (partition by run_id, stage, attempt)
    and pending_rows is distinct from 0

-- After every round of a Gated DeltaNet stage, the rows committed so far are those folded into the
-- state plus those pending. And every layer verified each sequence, and committed each verdict.
with running as (
    select *,
           sum(committed_rows) over so_far as committed,
           sum(folded_rows) over so_far as folded
    from gdn_carry
    window so_far as (partition by run_id, stage, attempt order by round)
)
select run_id, stage, round, committed, folded, pending_rows
from running
where not coalesce(
    committed = folded + pending_rows
    and committed_rows = layers::hugeint * accepted
    and engaged::hugeint + declined = layers::hugeint * sequences,
    false
)

-- A tensor stage that ran to its end has a trace with no round missing, and each pass of a row jet
-- covers all of its rows.
with passes as (
    select run_id, stage, attempt, sum(rows) = max(input_rows) as covered
    from row_jet
    group by run_id, stage, attempt, newton_step
),
rounds as (
    select run_id, stage, attempt, 'row_jet' as kind, round from row_jet
    union all
    select run_id, stage, attempt, 'gdn_verify', round from gdn_carry
),
numbered as (
    select run_id, stage, attempt, kind,
           count(*) = max(round) and count(distinct round) = count(*) as complete
    from rounds
    group by all
)
select distinct run_id, stage, kind
from stages
left join numbered using (run_id, stage, attempt, kind)
left join passes using (run_id, stage, attempt)
where kind in ('row_jet', 'gdn_verify') and status = 'completed' and reused_from is null
  and not coalesce(complete and (kind = 'gdn_verify' or covered), false)

-- The counters bear out every worst-case-optimal join that was planned, and a stage that finished
-- took each route that it planned and captured its counters.
select run_id, stage, round, verdict
from runtime_counters
where verdict is null or verdict not in ('certified', 'not_required')
union all
select run_id, stage, null, 'missing_dispatch'
from joins
semi join (from stages where status = 'completed') using (run_id, stage, attempt)
left join (
    select run_id, stage, attempt, bool_or(verdict <> 'not_required') as judged
    from runtime_counters group by all
) using (run_id, stage, attempt)
where regexp_full_match(planned_route, 'triangle|4cycle|clique[5-8]')
  and (route_taken is distinct from planned_route or judged is not true)

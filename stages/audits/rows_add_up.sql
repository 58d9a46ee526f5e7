-- A completed solve by the row engine read every row of its tables, and got each unit's answer from
-- either the chain or the general engine. The rounds took all the units that were meant for them,
-- and no answer was taken from the chain for more units than it had settled. Rows that it did not
-- read are those of the files that it reused.
with layers as (
    select run_id, stage, attempt, layer, sum(rows_in) as given, sum(set_aside) as set_aside
    from row_batches
    where purpose = 'answers'
    group by all
),
rounds as (
    select run_id, stage, attempt, sum(given) filter (layer = 0) as in_rounds,
           max(set_aside) as set_aside
    from layers
    group by all
),
reused as (
    select run_id, stage, attempt, sum(rows) as in_reused_files
    from partitions
    semi join row_totals using (run_id, stage, attempt)
    where action = 'reused'
    group by all
),
totals as (
    select run_id, stage, attempt, sum(columns('^(rows|units)')) from row_totals group by all
)
select run_id, stage, rows_in, rows_read, rows_reused, units, units_to_chain, in_rounds, set_aside,
       units_from_chain, units_to_general
from totals
full join rounds using (run_id, stage, attempt)
left join reused using (run_id, stage, attempt)
semi join (from stages where status = 'completed') using (run_id, stage, attempt)
where not coalesce(
    rows_read + coalesce(rows_reused, 0) = rows_in
    and coalesce(rows_reused, 0) = coalesce(in_reused_files, 0)
    and units <= rows_read
    and units = units_from_chain + units_to_general
    and units_to_chain = coalesce(in_rounds, 0)
    and units_from_chain + coalesce(set_aside, 0) <= units_to_chain,
    false
)

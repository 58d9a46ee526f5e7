-- Every kernel step launched something and was timed, on a GPU by CUDA events.
select run_id, stage, round, step, path, kernel_launches, kernel_timing
from (
    from steps where step <> 'workspace_reset'
    union all by name
    select 'row_jet' as step, * from row_jet
    union all by name
    select 'gdn_carry' as step, * from gdn_carry
    union all by name
    select 'joins' as step, * from joins where route_taken not in ('none', 'copy', 'clingo')
)
where not coalesce(
    kernel_launches > 0
    and kernel_timing.nanoseconds is not null
    and (path = 'cpu' or kernel_timing.clock = 'cuda_events'),
    false
)

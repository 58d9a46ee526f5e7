-- Every kernel step launched something and was timed, on a GPU by CUDA events.
select run_id, stage, round, step, path, kernel_launches, kernel_timing
from steps
where step <> 'workspace_reset'
  and not coalesce(
      kernel_launches > 0
      and kernel_timing.nanoseconds is not null
      and (path = 'cpu' or kernel_timing.clock = 'cuda_events'),
      false
  )

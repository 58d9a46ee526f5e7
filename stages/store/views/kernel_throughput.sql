-- For each run, kernel and path: the work done in a second of the kernel's own time.
select pipeline, run_id, started_at, kernel, path, instruction_set,
       sum(kernel_launches)::bigint as kernel_launches,
       sum(work)::double as work,
       sum(kernel_timing.nanoseconds) / 1e9 as seconds,
       sum(work) / nullif(seconds, 0) as work_per_second
from launches
join runs using (run_id)
group by pipeline, run_id, started_at, kernel, path, instruction_set

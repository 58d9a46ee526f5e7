-- Only kernels wrote to the four workspace buffers.
select run_id, stage, round, step, host_write_ops
from steps
where host_write_ops is distinct from 0

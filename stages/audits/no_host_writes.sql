-- Only kernels wrote to the four workspace buffers: no copy went into one, and none was seen to
-- change between two kernels. Older runs did not look, and have a null for the second.
select run_id, stage, round, step, host_write_ops, changed_buffers
from steps
where host_write_ops is distinct from 0 or changed_buffers > 0

-- Nothing came back to the host between a round's reset and its validation.
select run_id, stage, round, step, bytes_to_host
from steps
where step <> 'world_view_validation' and bytes_to_host is distinct from 0

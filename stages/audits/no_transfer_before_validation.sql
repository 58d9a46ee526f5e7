-- Nothing came back to the host between a round's reset and its validation, and no join
-- handed the host rows before its last kernel. The column is null for a recursion, whose rounds the
-- host sorts, and for older runs.
select run_id, stage, round, step, bytes_to_host
from steps
where step <> 'world_view_validation' and bytes_to_host is distinct from 0
union all
select run_id, stage, round, 'joins at ' || place, early_row_bytes
from joins
where early_row_bytes > 0

-- Every test on blank numbers that got an atom was then settled, by exactly one step.
select run_id, stage, open_tests, by_witnesses + by_thresholds + by_solver as settled
from settling
where settled is distinct from open_tests

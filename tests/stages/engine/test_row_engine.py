"""The row engine, on random policies, against the general engine and against every filling."""

import pytest

from kenflow.schemas.errors import InputError
from kenflow.schemas.traces.rows import RowBatchRow
from support import fillings
from support.deciding import decide
from support.random_households import loaded, random_case
from support.seeds import PROGRAMS, dealt

pytestmark = pytest.mark.usefixtures("sums_of_distinct_values")

BATCH_ROWS = (64, 128, 2**18)
SEEDS = dealt(BATCH_ROWS, PROGRAMS // 160)


def uses_rows(decided):
    return any(isinstance(row, RowBatchRow) for row in decided.trace)


@pytest.mark.parametrize("batch_rows", BATCH_ROWS)
def test_it_gives_the_tables_of_the_general_engine(batch_rows):
    taken = 0
    for seed in SEEDS[batch_rows]:
        case = random_case(seed, is_plain=False)
        try:
            expected = decide(case.rules, loaded(case), engine="kernel")
        except InputError:
            continue
        found = decide(case.rules, loaded(case), workspace={"max_candidates": batch_rows})
        assert found.tables == expected.tables, f"seed {seed}:\n{case.rules}"
        taken += uses_rows(found)
    assert taken > len(SEEDS[batch_rows]) / 2


def test_it_agrees_with_every_filling():
    taken, seeds = 0, range(PROGRAMS // 50)
    for seed in seeds:
        case = random_case(seed, is_plain=True)
        case.shown = [signature for signature in case.shown if signature.endswith("/1")]
        case.shown = case.shown or ["person/1"]
        found = decide(case.rules, loaded(case))
        (view,) = found.answer.named_views()
        assert (view["known"], view["possible"]) == fillings.answer(case), f"seed {seed}"
        taken += uses_rows(found)
    assert taken > len(seeds) / 2

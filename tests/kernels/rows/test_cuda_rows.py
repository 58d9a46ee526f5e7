"""The CUDA kernels decide rows exactly, under the host harness and on any GPU.

Each program is compiled, which takes most of the time. So there are few, with many outputs.
"""

import math

import numpy as np
import pytest

from kenflow.kernels.rows import cuda_launcher
from kenflow.kernels.rows.program import Cells, RowJob, RowProgram, Variable
from support.cuda_rows import JOINED_ROWS, decide, joined, parted
from support.random_row_jobs import random_job
from support.row_policies import YES_OR_NO, Steps, questionnaire
from support.row_reference import assert_exact, bits, unpacked
from support.seeds import PROGRAMS

ITEMS = 70
GRADE = Variable(0, 69, tuple(range(70)), True)


def statuses(decided, rows):
    """Returns for each row a letter for each line: known, possible, false or set aside."""
    holds, fails = (unpacked(words, rows) for words in decided[:2])
    return ["".join("-fkp"[code] for code in row) for row in (2 * holds + fails).T]


@pytest.mark.parametrize("first", range(0, max(1, PROGRAMS // 250), 8))
def test_random_jobs_against_every_filling(first, cupy):
    jobs = [random_job(seed, JOINED_ROWS) for seed in range(first, first + 8)]
    decided, _ = decide(joined(jobs))
    for job, own in zip(jobs, parted(jobs, decided), strict=True):
        assert assert_exact(job, own) == []


@pytest.mark.parametrize(("blocks", "max_candidates"), [(1, 2**18), (64, 2**18), (3, 1024)])
def test_parity_with_the_host_at_several_grid_and_batch_sizes(
    blocks, max_candidates, cupy, monkeypatch
):
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", blocks)
    job = questionnaire(4133, blank_share=0.03)
    (ours, batches), (theirs, (batch,)) = (
        decide(job, max_candidates=max_candidates),
        decide(job, "cpu"),
    )
    assert statuses(ours, job.rows) == statuses(theirs, job.rows)
    for name in ("rows_in", "blanks", "by_boxes", "set_aside"):
        assert sum(getattr(row, name) for row in batches) == getattr(batch, name)


def hard_program():
    """Its outputs are open over any box with a blank, and need a search. The last are copies."""
    steps = Steps()
    items = [steps.test(item) for item in range(ITEMS)]

    def or_not(gate):
        return steps("OR", gate, steps("NOT", gate))

    def differ(first, second):
        both = steps("AND", first, second)
        return steps("AND", steps("OR", first, second), steps("NOT", both))

    one_pattern = steps.fold("AND", [steps.test(item, 1, item % 3 == 0) for item in range(2, 20)])
    grades = [steps.test(ITEMS, grade) for grade in range(1, 70)]
    one_grade = steps("AND", grades[67], steps("NOT", grades[68]))
    outputs = [
        or_not(steps.fold("AND", [differ(*items[at : at + 2]) for at in range(0, 14, 2)])),
        one_pattern,
        steps("AND", one_grade, one_pattern),
        steps("NOT", or_not(steps.fold("OR", grades))),
        steps.fold("OR", items[20:]),
    ]
    outputs += [outputs[0]] * 29
    return RowProgram((YES_OR_NO,) * ITEMS + (GRADE,), tuple(steps), tuple(outputs))


def hard_job(*blanks_of_rows):
    """Filled items have the one pattern, and a filled grade is 0."""
    rows = len(blanks_of_rows)
    cells = [
        Cells(
            np.full(rows, number < 20 and number % 3 == 0, np.uint8),
            bits([number not in blanks for blanks in blanks_of_rows]),
        )
        for number in range(ITEMS + 1)
    ]
    return RowJob(hard_program(), cells, rows)


@pytest.mark.parametrize(
    ("blanks", "expected"),
    [
        pytest.param([], "kkfff", id="none"),
        pytest.param(range(14), "kpfff", id="more than a turn holds"),
        pytest.param(range(20), "kpfff", id="one filling in a quarter of a million"),
        pytest.param([ITEMS], "kkpff", id="more points than threads"),
        pytest.param([*range(12), ITEMS], "kppff", id="both"),
        pytest.param(range(60), "kpffp", id="sixty, of which few matter"),
    ],
)
def test_rows_that_need_a_search(blanks, expected, cupy):
    decided, _ = decide(hard_job(blanks))
    assert statuses(decided, 1) == [expected + "k" * 29]


def test_a_row_is_set_aside_when_its_turns_or_slots_run_out(cupy, monkeypatch):
    monkeypatch.setattr(cuda_launcher, "MOST_TURNS", 4)
    decided, (batch,) = decide(hard_job(range(14), range(8), [*range(4), *range(10, 71)]))
    assert statuses(decided, 3) == ["-" * 34, "kpfff" + "k" * 29, "-" * 34]
    assert (decided.set_aside.tolist(), batch.set_aside, batch.by_fillings) == ([0b101], 2, 1)


def test_ties_stay_exact_and_what_is_rounded_is_rounded_outward(cupy):
    steps = Steps()
    whole, real = steps("VALUE", 0), steps("VALUE", 1)

    def is_zero(number, less):
        difference = steps("ADD", number, steps.constant(-less))
        is_positive = steps("POSITIVE", difference)
        return steps("AND", steps("NOT_NEGATIVE", difference), steps("NOT", is_positive))

    third = steps("DIVIDE", whole, steps.constant(3))
    watches = (
        steps.test(0, 2.0**53 + 4),
        steps.test(1, math.inf),
        is_zero(whole, 2.0**53 + 4),
        is_zero(steps("MULTIPLY", third, steps.constant(3)), 1),
        is_zero(steps("SQRT", real), 3),
        is_zero(steps("LN", steps("EXP", real)), 9),
        is_zero(steps("MULTIPLY", steps("LN", whole), real), 0),
        is_zero(real, 0.1),
    )
    variables = (Variable(-math.inf, 1e300, (), False),) * 2
    wholes, reals = [2**53 + 3, 2**53 + 4, 1, 1], [9, 0.1, 9, math.nan]
    cells = [Cells(np.array(wholes)), Cells(np.array(reals), bits([1, 1, 1, 0]))]
    decided, _ = decide(RowJob(RowProgram(variables, tuple(steps), (), watches), cells, 4))
    assert statuses(decided, 4) == ["ffpfkpff", "kfkffffp", "fffpkpkf", "fffpppkp"]

"""The host's kernels decide rows exactly, in every instruction set and whatever the batch."""

import math
import random

import numpy as np
import pytest

from kenflow.kernels.device.host import available_instruction_sets
from kenflow.kernels.rows.host_launcher import HostLauncher
from kenflow.kernels.rows.program import (
    Between,
    Cells,
    Operation,
    RowJob,
    RowProgram,
    Step,
    Variable,
)
from kenflow.schemas.traces.rows import RowBatchRow
from kenflow.schemas.traces.solver import ModelFilteringRow
from kenflow.stages.engine.rows.rounds import Label
from support.cuda_rows import chain_on, decide
from support.random_row_jobs import FAMILIES, random_job
from support.row_policies import YES_OR_NO, Steps, loans, questionnaire, threshold_rules
from support.row_reference import assert_exact, bits, unpacked
from support.seeds import PROGRAMS, dealt

SEEDS = dealt(available_instruction_sets(), PROGRAMS // 100)
ANY = Variable(-math.inf, math.inf, (), False)
COUNTS = ("rows_in", "blanks", "candidates", "by_boxes", "by_witnesses", "by_fillings", "set_aside")


def on_host(job):
    return decide(job, "cpu")[0]


def statuses(job):
    """Returns for each row a letter for each line: known, possible, false or set aside."""
    holds, fails = (unpacked(words, job.rows) for words in on_host(job)[:2])
    return ["".join("-fkp"[code] for code in row) for row in (2 * holds + fails).T]


def blank_row(variables, steps, *outputs, is_faithful=False):
    program = RowProgram(tuple(variables), tuple(steps), outputs, (), is_faithful)
    return RowJob(program, [Cells(bits([0]), bits([0])) for _ in variables], 1)


def test_random_jobs_against_every_filling(instruction_set):
    for seed in SEEDS[instruction_set]:
        job = random_job(seed, 40)
        needless = assert_exact(job, on_host(job))
        assert not needless or FAMILIES[seed % len(FAMILIES)] not in ("tests", "counts"), seed


def test_what_is_settled_from_a_few_points_holds_for_all_values(instruction_set):
    for seed in SEEDS[instruction_set]:
        whole = random_job(seed * len(FAMILIES) + FAMILIES.index("counts"), 40)
        few = [
            variable._replace(points=variable.points[: seed % 3], is_listed=False)
            for variable in whole.program.variables
        ]
        job = whole._replace(program=whole.program._replace(variables=tuple(few), is_faithful=True))
        for got, expected in zip(statuses(job), statuses(whole), strict=True):
            assert got == expected or got[0] == "-", seed


def test_halving_whole_ranges_finds_what_listing_them_does(instruction_set):
    for seed in SEEDS[instruction_set]:
        listed = random_job(seed * len(FAMILIES) + FAMILIES.index("counts"), 40)
        ranged = [
            Variable(low, high, (low, high), False, Between.ONLY_WHOLE)
            if len(points) == high - low + 1
            else Variable(low, high, points, True)
            for low, high, points, *_ in listed.program.variables
        ]
        job = listed._replace(program=listed.program._replace(variables=tuple(ranged)))
        assert statuses(job) == statuses(listed), seed


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (Between.UNKNOWN, "---"),
        (Between.ONLY_WHOLE, "pff"),
        (Between.ALL_WHOLE, "p-f"),
        (Between.ALL_DOUBLES, "ppf"),
    ],
)
def test_narrow_bands_that_no_point_falls_in(between, expected, instruction_set):
    steps = Steps()
    first, second = steps("VALUE", 0), steps("VALUE", 1)

    def band(number, low, high):
        above, beyond = (steps("ADD", number, steps.constant(-end)) for end in (low, high))
        return steps("AND", steps("POSITIVE", above), steps("NOT", steps("NOT_NEGATIVE", beyond)))

    difference = steps("ADD", first, steps("MULTIPLY", second, steps.constant(-3)))
    outputs = (
        band(difference, 123_456, 123_466),
        band(steps("ADD", first, first), 5000.25, 5001.75),
        steps("AND", band(first, -900, -70), band(steps("ABS", first), 3, 60)),
    )
    amount = Variable(-math.inf, math.inf, (-(2**40), 2**40), False, between)
    found = [statuses(blank_row([amount] * 2, steps, output))[0] for output in outputs]
    assert "".join(found) == expected


@pytest.mark.parametrize("is_real", [False, True])
def test_many_thresholds_against_every_filling(is_real, instruction_set):
    job = threshold_rules(40, columns=2, rules=40, blank_share=0.15)
    cells = [own._replace(values=own.values + 0.5) if is_real else own for own in job.cells]
    job = job._replace(cells=cells)
    assert assert_exact(job, on_host(job)) == []


def test_a_long_questionnaire_against_its_truth_table(instruction_set):
    items, job = 12, questionnaire(3000, items=12)
    fillings = np.arange(2**items)
    values = []
    for operation, first, second, *_ in job.program.steps:
        if operation == Operation.AT_LEAST:
            values.append(fillings >> first & 1 == 1)
        elif operation == Operation.NOT:
            values.append(~values[first])
        else:
            join = np.logical_and if operation == Operation.AND else np.logical_or
            values.append(join(values[first], values[second]))
    answers, filled = (
        sum(unpacked(cells[side].data, job.rows) << item for item, cells in enumerate(job.cells))
        for side in (0, 1)
    )
    outcomes = (values[-1][(fillings ^ a) & f == 0] for a, f in zip(answers, filled, strict=True))
    assert statuses(job) == ["k" if own.all() else "p" if own.any() else "f" for own in outcomes]


@pytest.mark.parametrize(
    "job",
    [questionnaire(9001), threshold_rules(9001, rules=100), loans(2001)],
    ids=["questionnaire", "thresholds", "loans"],
)
def test_nothing_depends_on_threads_or_batches(job, instruction_set, monkeypatch):
    monkeypatch.setattr("kenflow.kernels.device.host.WORD_OPERATIONS_PER_THREAD", 1)
    found = []
    for threads, rows in (1, 2**18), (3, 2**18), (2, 1100):
        chain, context = chain_on("cpu", threads=threads, max_candidates=rows)
        decided = chain.decide(job, Label("t"))
        batches, (first, *_) = context.traced(RowBatchRow), context.traced(ModelFilteringRow)
        assert (first.instruction_set, first.threads) == (instruction_set, threads)
        assert max(batch.rows_in for batch in batches) <= rows
        counts = [sum(getattr(batch, name) for batch in batches) for name in COUNTS]
        found.append((counts, [words.tolist() for words in decided]))
    assert found[0] == found[1] == found[2]
    blanks = sum((~unpacked(cells.filled.data, job.rows)).sum() for cells in job.cells)
    assert found[0][0][:2] == [job.rows, blanks]


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "f8"])
def test_cells_are_compared_exactly(dtype, instruction_set):
    near = [-(2**31) + 1, -129, -0.5, 0, 0.25, 127, 255, 2**15, 2**31 - 2]
    far = [-math.inf, -(2.0**63), -(2**31), 2**31 - 1, 2**31, 2**53, 2**53 + 2, 2.0**63, math.inf]
    many = [number / 2 for number in range(-70, 70)]
    limits = np.iinfo("i8" if dtype == "f8" else dtype)
    wholes = {int(cut) + by for cut in near + far[1:-1] + many for by in (-1, 0, 1)}
    values = np.array(sorted(n for n in wholes if limits.min <= n <= limits.max), dtype)
    steps, tests = Steps(), []
    for number, cuts in enumerate([near[:2], near, far, near + many, far + many]):
        tests += [(steps.test(number, cut), cut) for cut in cuts]
    program = RowProgram((ANY,) * 5, tuple(steps), tuple(gate for gate, _ in tests))
    expected = ["".join("fk"[value >= cut] for _, cut in tests) for value in values.tolist()]
    assert statuses(RowJob(program, [Cells(values)] * 5, len(values))) == expected


def test_sixty_blanks_are_counted_without_listing_their_fillings():
    steps = Steps()
    items = [steps.test(item) for item in range(60)]
    count = steps.fold("ADD", [steps("INDICATOR", item) for item in items])

    def at_least(number):
        return steps("NOT_NEGATIVE", steps("ADD", count, steps.constant(-number)))

    exactly = steps("AND", at_least(59), steps("NOT", at_least(60)))
    all_yes, some_no = steps.fold("AND", items), steps("NOT", at_least(60))
    outputs = exactly, steps("OR", all_yes, some_no), steps("AND", all_yes, some_no)
    assert statuses(blank_row([YES_OR_NO] * 60, steps, *outputs)) == ["pkf"]


def test_a_row_that_would_take_for_ever_is_set_aside():
    steps = Steps()

    def differ(first, second):
        either = steps("OR", first, second)
        return steps("AND", either, steps("NOT", steps("AND", first, second)))

    items = [steps.test(item) for item in range(40)]
    parities = []
    for order in items, random.Random(0).sample(items, len(items)):
        parities.append(order[0])
        for item in order[1:]:
            parities[-1] = differ(parities[-1], item)
    output = differ(*parities)
    program = RowProgram((YES_OR_NO,) * 40, tuple(steps), (output,))
    cells = [Cells(bits([1, 1]), bits([0, item > 5])) for item in range(40)]
    assert statuses(RowJob(program, cells, 2)) == ["-", "f"]


@pytest.mark.parametrize(("is_faithful", "expected"), [(True, "kk"), (False, "--")])
def test_tests_on_a_range_that_exclude_each_other(is_faithful, expected):
    steps = Steps()
    square = steps("MULTIPLY", steps("VALUE", 0), steps("VALUE", 0))
    is_large = steps("POSITIVE", steps("ADD", square, steps.constant(-50)))
    outputs = (
        steps("OR", steps.test(0, 3), steps.test(0, 5, False)),
        steps("OR", is_large, steps("NOT", is_large)),
    )
    amount = Variable(0, math.inf, (0, 1000), False)
    assert statuses(blank_row([amount], steps, *outputs, is_faithful=is_faithful)) == [expected]


def test_a_witness_that_needs_a_rare_filling_and_a_far_point():
    steps = Steps()
    rare = steps.fold("AND", [steps.test(item, 1, item % 2) for item in range(1, 31)])
    output = steps("AND", rare, steps("POSITIVE", steps("VALUE", 0)))
    variables = [
        Variable(-math.inf, math.inf, (-9, 9), False, Between.ALL_DOUBLES),
        *[YES_OR_NO] * 30,
    ]
    assert statuses(blank_row(variables, steps, output)) == ["p"]


def test_programs_with_nothing_to_read_or_to_decide():
    steps = (Step(Operation.FALSE), Step(Operation.NOT, 0))
    assert statuses(RowJob(RowProgram((), steps, (0,), (1,)), [], 70)) == ["fk"] * 70
    assert statuses(RowJob(RowProgram((), (), ()), [], 3)) == [""] * 3
    assert statuses(RowJob(RowProgram((), steps, (0,)), [], 0)) == []


@pytest.mark.parametrize(
    "steps",
    [
        [Step(Operation.CONSTANT)],
        [Step(Operation.NOT, 0)],
        [Step(Operation.AT_LEAST, 1)],
        [Step(Operation.AT_LEAST, 0, low=math.nan)],
        [Step(Operation.FALSE), Step(Operation.POSITIVE, 0)],
    ],
)
def test_a_malformed_program_never_reaches_the_kernels(steps):
    with pytest.raises(ValueError, match="row program"):
        on_host(blank_row([YES_OR_NO], steps, len(steps) - 1))


@pytest.mark.parametrize(
    "cells", [Cells(np.zeros(8)), Cells(np.zeros(9), bits([1] * 8)), Cells(np.zeros(9, "f4"))]
)
def test_nor_do_cells_that_are_too_few_or_of_another_type(cells):
    program = RowProgram((YES_OR_NO,), (Step(Operation.AT_LEAST, 0),), (0,))
    with pytest.raises((ValueError, TypeError), match="row kernels"):
        on_host(RowJob(program, [cells], 9))


def test_validation_counts_rows_with_no_mark_or_with_two(monkeypatch):
    validate = HostLauncher.validate

    def after_a_fault(launcher):
        launcher._buffers.verdicts.memory[0] ^= 0b11
        return validate(launcher)

    monkeypatch.setattr(HostLauncher, "validate", after_a_fault)
    program = RowProgram((YES_OR_NO,), (Step(Operation.AT_LEAST, 0, low=1),), (0,))
    chain, context = chain_on("cpu")
    chain.decide(RowJob(program, [Cells(bits([0, 0]), bits([0, 1]))], 2), Label("t"))
    (batch,) = context.traced(RowBatchRow)
    assert (batch.by_boxes, batch.by_witnesses, batch.mismarked) == (1, 1, 2)

"""Takes row jobs through the real chain, and joins several so that they are compiled as one."""

import numpy as np

from kenflow.flows.runner.chain import run_chain
from kenflow.kernels.device.selection import Devices
from kenflow.kernels.rows.program import (
    Bits,
    Cells,
    Decided,
    Operation,
    RowJob,
    RowProgram,
    Step,
)
from kenflow.schemas.traces.rows import RowBatchRow
from kenflow.schemas.traces.solver import WorldViewValidationRow
from kenflow.schemas.traces.workspace import WorkspaceCapacities
from kenflow.stages.base.context import StageContext
from kenflow.stages.engine.rows.rounds import Label, RowChain

from .row_policies import YES_OR_NO
from .row_reference import bits, unpacked
from .solving import Listener

JOINED_ROWS = 64


def chain_on(device, rows_in_all=0, threads=1, **capacities):
    context = StageContext("run", "solve", device, Listener(), run_chain)
    workspace = WorkspaceCapacities(**capacities)
    return RowChain(context, Devices(device, threads), workspace, rows_in_all), context


def decide(job, device="cuda", **capacities):
    """Returns the answers and the rows of `row_batches`, once the kernels' counts add up."""
    chain, context = chain_on(device, **capacities)
    decided = chain.decide(job, Label("t"))
    for row in context.traced(WorldViewValidationRow):
        assert row.unzeroed_words == row.overrun_bytes == row.changed_buffers == 0
    for row in context.traced(RowBatchRow):
        assert row.by_boxes + row.by_witnesses + row.by_fillings + row.set_aside == row.rows_in
        assert row.mismarked == 0
    return decided, context.traced(RowBatchRow)


def joined(jobs):
    """Returns one job for several of JOINED_ROWS rows. Each one's outputs fail in others' rows."""
    variables, steps, outputs, watches, cells = [], [], [], [], []
    for number, job in enumerate(jobs):
        is_own = np.arange(len(jobs) * JOINED_ROWS) // JOINED_ROWS == number
        first = len(steps)
        steps += [_moved(step, first, len(variables)) for step in job.program.steps]
        variables += [*job.program.variables, YES_OR_NO]
        cells += [*(_spread(own, is_own) for own in job.cells), Cells(bits(is_own))]
        selector = len(steps)
        steps.append(Step(Operation.AT_LEAST, len(variables) - 1, low=1))
        for output in job.program.outputs:
            outputs.append(len(steps))
            steps.append(Step(Operation.AND, selector, first + output))
        watches += [first + watch for watch in job.program.watches]
    program = RowProgram(*map(tuple, (variables, steps, outputs, watches)))
    return RowJob(program, cells, len(jobs) * JOINED_ROWS)


def parted(jobs, decided):
    """Yields each job's own part of what was decided for `joined(jobs)`."""
    outputs = iter(range(len(decided.may_hold)))
    watches = iter(range(sum(len(job.program.outputs) for job in jobs), len(decided.may_hold)))
    for word, job in enumerate(jobs):
        lines = [next(outputs) for _ in job.program.outputs]
        lines += [next(watches) for _ in job.program.watches]
        may_hold, may_fail, set_aside = (words[..., word : word + 1] for words in decided)
        yield Decided(may_hold[lines], may_fail[lines], set_aside)


def _moved(step, steps_before, variables_before):
    if step.operation in (Operation.AT_LEAST, Operation.VALUE):
        return step._replace(first=step.first + variables_before)
    return step._replace(first=step.first + steps_before, second=step.second + steps_before)


def _spread(cells, is_own):
    def spread(column, elsewhere):
        if isinstance(column, Bits):
            return bits(spread(unpacked(column.data, JOINED_ROWS), elsewhere))
        whole = np.full(len(is_own), elsewhere, column.dtype)
        whole[is_own] = column
        return whole

    low, high = (None if ends is None else spread(ends, 0) for ends in (cells.low, cells.high))
    filled = cells.filled and spread(cells.filled, True)
    return Cells(spread(cells.values, 0), filled, cells.codes, low, high)

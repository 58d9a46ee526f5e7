"""The audits observe: they fail when the code itself is broken, and its trace is left alone."""

import ctypes
from pathlib import Path

import pytest

from kenflow.flows.cli.solve_pipeline import solve_pipeline
from kenflow.flows.runner.run import Run
from kenflow.kernels.device.host import HostDevice
from kenflow.kernels.joins import join_plan
from kenflow.kernels.rows.cuda_launcher import CudaLauncher
from kenflow.schemas.traces.joins import JoinRow
from kenflow.schemas.traces.solver import WorldViewValidationRow
from kenflow.stages.audits.auditing import built_in_findings
from kenflow.stages.chain import model_filtering
from kenflow.stages.engine.joins.evaluation import Evaluation
from kenflow.stages.engine.joins.row_set import RowSet
from kenflow.stages.engine.solving import rounds
from kenflow.stages.store.layout import Store
from support.solving import Listener, solve

RULES = "a :- not &k{b}. b :- not &k{a}. e(1,2). e(2,3). e(1,3). t(A,C) :- e(A,B), e(B,C)."


def failing_audits(engine="kernel", device="cpu"):
    tables = [["t=t.csv"], ["t=id"]] if engine == "rows" else [[], []]
    Path("t.csv").write_text("id,age\n1,7\n2,\n")
    Path("rules.lp").write_text("adult(P) :- age(P,A), A >= 18." if engine == "rows" else RULES)
    settings = {"world_views": "all", "engine": engine}
    pipeline = solve_pipeline([Path("rules.lp")], *tables, [], device, settings)
    store = Store.open(None, create=True)
    run = Run(pipeline, store, Listener())
    with run.recording():
        for stage in pipeline.stages:
            run.execute(stage)
        findings = built_in_findings(store, None)
    return [finding.name for finding in findings if finding.offending_rows]


def test_a_reset_that_is_counted_but_leaves_a_byte(monkeypatch):
    def zero(_device, buffer, size):
        ctypes.memset(buffer.address, 0, size)
        if buffer.name == "model membership":
            buffer.memory[size - 1] = 1
        return "cpu"

    monkeypatch.setattr(HostDevice, "_zero", zero)
    assert failing_audits() == ["resets-match-layouts"]


def test_a_layout_that_is_smaller_than_what_the_kernels_write(monkeypatch):
    batch_of = rounds.Plan._batch

    def understated(*arguments):
        batch = batch_of(*arguments)
        return batch._replace(layout=batch.layout.model_copy(update={"max_candidates": 1}))

    monkeypatch.setattr(rounds.Plan, "_batch", understated)
    assert failing_audits() == ["resets-match-layouts"]


def write_behind_the_ledger(monkeypatch, write):
    filter_slice = model_filtering.filter_slice

    def meddling(device, round_, *more):
        write(round_.verdicts.memory)
        filter_slice(device, round_, *more)

    monkeypatch.setattr(model_filtering, "filter_slice", meddling)


def test_a_host_write_that_goes_round_the_ledger(monkeypatch):
    write_behind_the_ledger(monkeypatch, lambda memory: memory[:1].fill(1))
    assert failing_audits() == ["no-host-writes"]


def test_the_same_write_on_the_cuda_path(stand_in_cupy, monkeypatch):
    write_behind_the_ledger(monkeypatch, lambda memory: memory.data.memset_async(1, 1))
    (row,) = solve(RULES, device="cuda", engine="kernel").rows(WorldViewValidationRow)
    assert (row.unzeroed_words, row.overrun_bytes, row.changed_buffers) == (0, 0, 1)


def test_row_kernels_that_write_past_their_layout(stand_in_cupy, monkeypatch):
    """A GPU is required and none runs, so one audit fails either way."""
    load = CudaLauncher.load

    def shifted(launcher, job, buffers):
        beyond = buffers.assumptions.part(8 * launcher.planes(job), 64)
        load(launcher, job, buffers._replace(assumptions=beyond))

    monkeypatch.setattr(CudaLauncher, "load", shifted)
    assert failing_audits("rows", "cuda") == ["required-device-was-used", "resets-match-layouts"]


def test_a_join_that_reads_rows_between_its_kernels(monkeypatch):
    run = Evaluation.run

    def peeking(evaluation, slices, *more):
        status = run(evaluation, slices, *more)
        join_plan.fetch(evaluation.device, slices.join.held[0])
        return status

    monkeypatch.setattr(Evaluation, "run", peeking)
    assert failing_audits() == ["no-transfer-before-validation"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_set_of_rows_grows_where_it_lies(device, stand_in_cupy, monkeypatch):
    grow, kept = RowSet.grow, []
    monkeypatch.setattr(
        RowSet, "grow", lambda rows, *size: (kept.append(rows.rows), grow(rows, *size))
    )
    monkeypatch.setattr("kenflow.kernels.device.cuda.MOST_WORKERS", 2)
    facts = " ".join(f"e({n * 10007},{hub})." for n in range(100) for hub in (0, 1))
    solution = solve(f"{facts} t(A,B) :- e(A,H), e(B,H). #show t/2.", device=device)
    assert len(solution.known) == 100**2
    assert max(kept) > 0
    (join,) = [row for row in solution.rows(JoinRow) if row.kernel_launches]
    assert join.early_row_bytes == 0
    assert join.bytes_to_host < 2**10
    downloads = [row.bytes_to_host for row in solution.rows(JoinRow) if row.purpose == "download"]
    assert downloads == ([8 * 100**2] if device == "cuda" else [])

"""In what order a round of rows reaches a GPU, what crosses the bus, and when `auto` takes one."""

import pytest

from kenflow.kernels.device.device import DeviceError
from kenflow.kernels.device.uploads import Uploader
from kenflow.kernels.rows import cuda_launcher
from kenflow.schemas.traces.solver import (
    CandidateGenerationRow,
    ModelFilteringRow,
    WorkspaceResetRow,
    WorldViewValidationRow,
)
from kenflow.stages.engine.rows import placement
from kenflow.stages.engine.rows.rounds import Label
from support.cuda_rows import chain_on
from support.row_policies import questionnaire

LABEL = Label("t")
EASY, HARD = questionnaire(192, blank_share=0.01), questionnaire(192, blank_share=0.5)


def test_the_host_waits_only_after_validation_and_uploads_overlap_the_kernels(stand_in_cupy):
    chain, _ = chain_on("cuda", max_candidates=64)
    chain.decide(EASY, LABEL)  # this loads the kernels
    stand_in_cupy.calls.clear()
    chain.decide(EASY, LABEL)
    calls = [call for call in stand_in_cupy.calls if call != "watch_workspace"]
    # The upload that is waited for is that of the round before last, whose pinned memory is next.
    send = ["host waits for upload", "upload waits", "upload"]
    reset = ["zero"] * 5
    kernels = ["kernels wait for upload", "rank_cells", "evaluate_boxes", "settle_open_rows"]
    validation = ["count_verdicts", *["download"] * 4, *["host waits for kernel"] * 4]
    assert calls == [
        *(*reset, *send, *kernels, *send, *validation),
        *(*reset, *kernels, *send, *validation),
        *(*reset, *kernels, *validation),
    ]


def test_a_large_upload_is_cut_so_that_there_is_something_to_overlap(stand_in_cupy, monkeypatch):
    monkeypatch.setattr(placement, "MOST_UPLOAD_BYTES", 24 * 2 * 64 // 8)
    for device, rounds in (("cuda", 3), ("cpu", 1)):
        chain, context = chain_on(device)
        chain.decide(EASY, LABEL)
        assert context.rounds == rounds


def test_kernels_that_do_not_wait_for_their_upload_are_caught(stand_in_cupy, monkeypatch):
    chain, _ = chain_on("cuda", max_candidates=64)
    expected = chain.decide(EASY, LABEL).may_hold.tolist()
    monkeypatch.setattr(Uploader, "receive", lambda *_: None)
    assert chain.decide(EASY, LABEL).may_hold.tolist() != expected


def test_columns_go_up_once_and_three_bits_a_row_come_back(cupy):
    chain, context = chain_on("cuda")
    for rows in (64, 64 + 1280):
        chain.decide(questionnaire(rows, blank_share=0)._replace(program=EASY.program), LABEL)
    few, many = context.traced(WorkspaceResetRow)
    assert many.bytes_to_device - few.bytes_to_device == 24 * 2 * 1280 // 8
    few, many = context.traced(WorldViewValidationRow)
    assert many.bytes_to_host - few.bytes_to_host == 3 * 1280 // 8
    for row in context.traced(CandidateGenerationRow) + context.traced(ModelFilteringRow):
        assert row.bytes_to_device == row.bytes_to_host == 0
        assert row.kernel_timing.clock == "cuda_events"


def reasons_under_auto(job, rows_in_all):
    chain, context = chain_on("auto", rows_in_all)
    for _ in range(2):
        chain.decide(job, LABEL)
    return [row.path_reason for row in context.traced(WorkspaceResetRow)]


def test_auto_takes_a_gpu_once_the_work_seen_so_far_says_that_the_rest_pays(stand_in_cupy):
    little, enough = "too little work to pay for a GPU", "enough work to pay for a GPU"
    assert reasons_under_auto(EASY, 2 * 10**7) == [little, little]
    assert reasons_under_auto(HARD, 10**6) == [little, little]
    assert stand_in_cupy.calls == []
    assert reasons_under_auto(HARD, 2 * 10**7) == [little, enough]
    assert reasons_under_auto(EASY, 10**11) == [enough, enough]


def test_a_policy_too_large_for_a_gpu(stand_in_cupy, monkeypatch):
    monkeypatch.setattr(cuda_launcher, "MOST_VARIABLES", 20)
    reason = "the compiled policy has 24 inputs, and a GPU takes 20"
    assert reasons_under_auto(EASY, 10**11) == [reason, reason]
    with pytest.raises(DeviceError, match=f"`cuda` was required, but {reason}"):
        chain_on("cuda")[0].decide(EASY, LABEL)

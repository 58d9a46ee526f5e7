"""What a GPU is sent, what comes back, and what happens when it is full."""

import numpy as np
import pytest

from kenflow.kernels.device.cuda import CudaDevice
from kenflow.kernels.device.device import DeviceError
from kenflow.schemas.traces.solver import (
    CandidateGenerationRow,
    ModelFilteringRow,
    WorkspaceResetRow,
    WorldViewValidationRow,
)
from support.solving import solve

RULES = "{{ x(1..{}) }}. :- x(N), x(N + 1). ask :- not &k{{x(1)}}. #show ask/0."


def test_lanes_never_cross_the_bus(cupy):
    small, large = (solve(RULES.format(bits), device="cuda", engine="kernel") for bits in (6, 18))
    for solution in (small, large):
        assert solution.known == ["ask"]
        assert solution.total(WorkspaceResetRow, "bytes_to_host") == 0
        for step in (CandidateGenerationRow, ModelFilteringRow):
            assert solution.total(step, "bytes_to_device") == 0
        assert solution.total(CandidateGenerationRow, "bytes_to_host") == 0
    assert large.total(ModelFilteringRow, "lanes_evaluated") >= 2**16
    assert large.total(WorkspaceResetRow, "bytes_to_device") < 4096
    # The verdicts, two counters, and 16 bytes an atom. A bit for each lane would be 8 KiB.
    steps = (ModelFilteringRow, WorldViewValidationRow)
    assert sum(large.total(step, "bytes_to_host") for step in steps) < 512


def test_a_full_gpu_says_so_and_goes_on_working(cupy):
    device = CudaDevice()
    held = device.upload("held", np.arange(125, dtype=np.uint64))
    with pytest.raises(DeviceError, match=f"allocate {2**45:,} bytes, with 1,000 in use"):
        device.buffer("more", 2**45)
    assert device.download(held, np.uint64, 125).tolist() == list(range(125))
    with pytest.raises(DeviceError, match="failed to allocate"):
        solve(RULES.format(6), device="cuda", engine="kernel", workspace={"max_worlds": 2**42})
    assert solve(RULES.format(6), device="cuda", engine="kernel").known == ["ask"]

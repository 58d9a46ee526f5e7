import pytest

from kenflow.kernels.device.host import available_instruction_sets


@pytest.fixture(params=available_instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("KENFLOW_SIMD", request.param)
    return request.param

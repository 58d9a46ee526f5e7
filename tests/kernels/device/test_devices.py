import sys

import numpy as np
import pytest

from kenflow.kernels.device import selection
from kenflow.kernels.device.cuda import CudaDevice
from kenflow.kernels.device.device import DeviceError
from kenflow.kernels.device.host import HostDevice
from kenflow.kernels.device.selection import Devices
from support.stand_in_cupy import CUDARuntimeError

MUCH_WORK = selection.GPU_PAYS_FROM_WORD_OPERATIONS


@pytest.fixture(params=["host", "stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "stand-in":
        request.getfixturevalue("stand_in_cupy")
    return HostDevice() if request.param == "host" else CudaDevice()


def failing(error):
    def fail(*_arguments, **_options):
        raise error

    return fail


def test_the_ledger_counts_what_happened(device):
    buffer = device.upload("numbers", np.arange(1, 5, dtype=np.uint64))
    device.zero(buffer, 16)
    assert device.download(buffer, np.uint64, 3).tolist() == [0, 0, 3]
    ledger = device.take_ledger()
    assert ledger.allocations == ledger.writes == ledger.zero_ops == {"numbers": 1}
    assert (ledger.zeroed_bytes["numbers"], ledger.bytes_to_device, ledger.bytes_to_host) == (
        16,
        32,
        24,
    )
    assert device.take_ledger().bytes_to_host == 0


def test_a_buffer_is_reused_until_it_must_grow(device):
    first = device.buffer("scratch", 100)
    assert device.buffer("scratch", 40).address == first.address
    assert device.buffer("scratch", 101).size == 101
    assert device.take_ledger().allocations["scratch"] == 2


def test_nothing_reaches_past_a_buffer(device):
    with pytest.raises(DeviceError, match="do not fit"):
        device.zero(device.buffer("small", 8), 9)


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(DeviceError, match="It has: plain"):
        HostDevice(instruction_set="mmx")


def test_auto_takes_a_gpu_only_when_the_work_pays(stand_in_cupy):
    assert isinstance(Devices("auto").choose(MUCH_WORK)[0], CudaDevice)
    assert isinstance(Devices("auto").choose(MUCH_WORK / 2)[0], HostDevice)
    assert isinstance(Devices("cpu").choose(MUCH_WORK)[0], HostDevice)
    assert isinstance(Devices("cuda").choose(1)[0], CudaDevice)


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    device, reason = Devices("auto").choose(MUCH_WORK)
    assert isinstance(device, HostDevice)
    assert "CuPy is not installed" in reason
    with pytest.raises(DeviceError, match="required, but CuPy is not installed"):
        Devices("cuda")


@pytest.mark.parametrize(
    ("driver", "status", "cause"), [(0, 35, "no NVIDIA driver"), (13000, 100, "sees no GPU")]
)
def test_without_a_gpu(stand_in_cupy, driver, status, cause):
    stand_in_cupy.cuda.runtime.getDeviceCount = failing(CUDARuntimeError(status))
    stand_in_cupy.cuda.runtime.driverGetVersion = lambda: driver
    assert cause in Devices("auto").choose(MUCH_WORK)[1]
    with pytest.raises(DeviceError, match=cause):
        Devices("cuda")


def test_a_gpu_that_fails_is_an_error_even_under_auto(stand_in_cupy):
    stand_in_cupy.cuda.runtime.getDeviceCount = failing(CUDARuntimeError(35))
    with pytest.raises(DeviceError, match="The GPU failed to start"):
        Devices("auto").choose(MUCH_WORK)


def test_out_of_memory_says_how_much(stand_in_cupy):
    device = CudaDevice()
    device.buffer("held", 1000)
    stand_in_cupy.empty = failing(MemoryError())
    with pytest.raises(DeviceError, match="allocate 5,000 bytes, with 1,000 in use"):
        device.buffer("more", 5000)

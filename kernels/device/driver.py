"""Asks NVIDIA's driver what it sees, without CuPy."""

import ctypes
from typing import NamedTuple

from .cuda import CUDA_ERROR_NO_DEVICE, NoGpuError
from .device import DeviceError

LIBRARY = "libcuda.so.1"
_CUDA_ERROR_STUB_LIBRARY = 34
_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76
_LEAST_FOR_CUDA_13 = (7, 5)


class Driver(NamedTuple):
    cuda_version: tuple[int, int]
    gpus: list[str]
    least_capability: tuple[int, int]
    """The compute capability of the oldest of its GPUs."""

    @property
    def extra(self) -> str:
        """The one of kenflow's extras whose CuPy suits this driver and its GPUs."""
        is_new = self.cuda_version >= (13, 0) and self.least_capability >= _LEAST_FOR_CUDA_13
        return "cuda13" if is_new else "cuda12"


def find_driver() -> Driver:
    try:
        library = ctypes.CDLL(LIBRARY)
    except OSError:
        raise NoGpuError("no NVIDIA driver is installed") from None

    def call(function: str, *arguments: object) -> None:
        status = getattr(library, function)(*arguments)
        if status == CUDA_ERROR_NO_DEVICE:
            raise NoGpuError("the NVIDIA driver sees no GPU")
        if status == _CUDA_ERROR_STUB_LIBRARY:
            raise NoGpuError(f"{LIBRARY} is only the toolkit's stub")
        if status:
            raise DeviceError(f"the NVIDIA driver answers {function} with error {status}")

    version, count, device = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    call("cuInit", 0)
    call("cuDriverGetVersion", ctypes.byref(version))
    call("cuDeviceGetCount", ctypes.byref(count))
    name, gpus = ctypes.create_string_buffer(256), []
    major, minor, capabilities = ctypes.c_int(), ctypes.c_int(), []
    for number in range(count.value):
        call("cuDeviceGet", ctypes.byref(device), number)
        call("cuDeviceGetName", name, len(name), device)
        gpus.append(name.value.decode(errors="replace"))
        call("cuDeviceGetAttribute", ctypes.byref(major), _CAPABILITY_MAJOR, device)
        call("cuDeviceGetAttribute", ctypes.byref(minor), _CAPABILITY_MINOR, device)
        capabilities.append((major.value, minor.value))
    if not gpus:
        raise NoGpuError("the NVIDIA driver sees no GPU")
    return Driver((version.value // 1000, version.value % 1000 // 10), gpus, min(capabilities))

"""Chooses between the host and a GPU, and gives the reason for the trace."""

import os
from typing import Literal

from .cuda import CudaDevice, NoGpuError
from .device import Array, Device, DeviceError, on_gpu
from .host import HostDevice

# Importing CuPy and compiling the kernels takes over a second: about this much work for a core.
GPU_PAYS_FROM_WORD_OPERATIONS = 2**30


class Devices:
    """The devices of one stage. A GPU is looked for once, and only when it is wanted."""

    def __init__(self, policy: Literal["auto", "cuda", "cpu"], threads: int | None = None) -> None:
        self._policy = policy
        self._host = HostDevice(threads, os.environ.get("KENFLOW_SIMD"))
        self._gpu: CudaDevice | NoGpuError | None = None
        if policy == "cuda" and isinstance(absence := self._find_gpu(), NoGpuError):
            raise DeviceError(
                f"Device `cuda` was required, but {absence}.\n"
                "Use device `auto` or `cpu` to run on the host."
            )

    def choose(self, word_operations: float) -> tuple[Device, str]:
        """The device for this much work, and the reason."""
        return self.choose_unless(self.objection_to(word_operations))

    @property
    def host_threads(self) -> int:
        return self._host.threads

    @property
    def gpu_in_use(self) -> CudaDevice | None:
        """The GPU, if it was required or some work has been given to it."""
        return self._gpu if isinstance(self._gpu, CudaDevice) else None

    def objection_to(self, word_operations: float) -> str | None:
        """Says why this much work is no reason to load CuPy, or returns None if it is one."""
        pays = word_operations >= GPU_PAYS_FROM_WORD_OPERATIONS
        return None if pays else "too little work to pay for a GPU"

    def choose_unless(self, objection: str | None) -> tuple[Device, str]:
        """The device and the reason, given what speaks against a GPU under `auto`."""
        if self._policy == "cpu":
            return self._host, "device `cpu` was asked for"
        if self._policy == "auto" and objection:
            return self._host, objection
        gpu = self._find_gpu()
        if isinstance(gpu, NoGpuError):
            return self._host, str(gpu)
        if self._policy == "cuda":
            return gpu, "device `cuda` was required"
        return gpu, "enough work to pay for a GPU"

    def holding(self, array: Array) -> Device:
        """The device in whose memory an array lies, whatever the policy."""
        device = self._find_gpu() if on_gpu(array) else self._host
        if isinstance(device, NoGpuError):
            raise DeviceError(f"An array lies on a GPU, but {device}.")
        return device

    def _find_gpu(self) -> CudaDevice | NoGpuError:
        if self._gpu is None:
            try:
                self._gpu = CudaDevice()
            except NoGpuError as absence:
                self._gpu = absence
        return self._gpu

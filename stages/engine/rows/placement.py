"""Chooses where each compiled policy runs, and makes its launcher.

How hard rows are shows only once some have been decided. So under `auto` a policy may begin on the
host, and move to a GPU when the work counted so far says that the rest of the solve pays for it.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from ....kernels.device.cuda import CudaDevice
from ....kernels.device.device import Device
from ....kernels.device.selection import Devices
from ....kernels.rows.host_launcher import HostLauncher
from ....kernels.rows.launcher import Launcher
from ....kernels.rows.program import Bits, RowJob, RowProgram

if TYPE_CHECKING:
    from ....kernels.device.uploads import Uploader

# These are estimates, in the device layer's word operations, of which a core does about 2^30 in a
# second. Those of a step are fitted to the host's kernels, and are for one box.
_A_GATE, _A_NUMBER = 1 / 8, 3
_COMPILING, _COMPILING_A_GATE, _COMPILING_A_NUMBER = 2**29, 2**21, 2**24
_SENDING_A_BYTE = 1 / 8

# A larger job is cut into several rounds, so that the upload of one hides behind another's kernels.
MOST_UPLOAD_BYTES = 2**23


@dataclass
class Placement:
    """Where a program runs, and how much it has done there."""

    program: RowProgram
    device: Device
    reason: str
    launcher: Launcher
    rows: int = 0
    boxes: int = 0

    @property
    def is_on_gpu(self) -> bool:
        return isinstance(self.device, CudaDevice)

    def fewest_rounds(self, job: RowJob) -> int:
        return max(1, -(-_bytes_of(job) // MOST_UPLOAD_BYTES)) if self.is_on_gpu else 1


class Placements:
    """Places the programs of one solve, which has `rows_in_all` rows."""

    def __init__(self, devices: Devices, rows_in_all: int) -> None:
        self._devices = devices
        self._rows_in_all = rows_in_all
        self._rows_begun = 0
        self._uploader: Uploader | None = None
        # By identity, since a program is slow to hash. Holding it keeps its identity its own.
        self._placements: dict[int, Placement] = {}

    def place(self, job: RowJob, has_new_rows: bool) -> Placement:
        """`has_new_rows` is false for a further job on rows that have been counted."""
        self._rows_begun += job.rows if has_new_rows else 0
        before = self._placements.get(id(job.program))
        if before and before.is_on_gpu:
            return before
        device, reason = self._choose(job, before)
        if before and before.device is device:
            before.reason = reason
            return before
        placement = Placement(job.program, device, reason, self._launcher(device, job.program))
        self._placements[id(job.program)] = placement
        return placement

    def _choose(self, job: RowJob, before: Placement | None) -> tuple[Device, str]:
        steps = job.program.steps
        rows, boxes = (before.rows, before.boxes) if before else (0, 0)
        # This program is expected to get the same share of the rows to come as of those so far.
        share = min(1, (rows + job.rows) / max(1, self._rows_begun))
        rows_left = job.rows + share * max(0, self._rows_in_all - self._rows_begun)
        gates = sum(step.operation.is_gate for step in steps)
        numbers = len(steps) - gates
        each_row = (boxes / rows if rows else 1) * (_A_GATE * gates + _A_NUMBER * numbers)
        saved = each_row / self._devices.host_threads - _SENDING_A_BYTE * _bytes_of(job) / job.rows
        compiling = _COMPILING + _COMPILING_A_GATE * gates + _COMPILING_A_NUMBER * numbers
        if objection := self._devices.objection_to(rows_left * saved - compiling):
            return self._devices.choose_unless(objection)
        from ....kernels.rows.cuda_launcher import why_too_large

        return self._devices.choose_unless(why_too_large(job.program))

    def _launcher(self, device: Device, program: RowProgram) -> Launcher:
        if not isinstance(device, CudaDevice):
            return HostLauncher(device, program)
        from ....kernels.device.uploads import Uploader
        from ....kernels.rows.cuda_launcher import CudaLauncher

        self._uploader = self._uploader or Uploader(device, "cells")
        return CudaLauncher(device, self._uploader, program)


def _bytes_of(job: RowJob) -> int:
    """Returns the size of those arrays that have something for each row."""
    arrays = (array for cells in job.cells for array in cells._replace(codes=None))
    dense = (array.data if isinstance(array, Bits) else array for array in arrays)
    return sum(array.nbytes for array in dense if array is not None)

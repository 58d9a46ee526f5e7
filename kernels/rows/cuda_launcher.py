"""Launches the row kernels on a GPU. The host waits once in a round, after validation."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..device.cuda import BLOCK_THREADS, CudaDevice
from ..device.device import DeviceError, Kernel
from ..device.uploads import Upload, Uploader
from .cuda_batch import BATCH_FIELDS, ENDS_BYTES, RANK_BYTES, Packer
from .cuda_code import policy_code
from .launcher import Method, RowBuffers, Tally, words_for
from .program import Decided, RowJob, RowProgram

RANK = Kernel("row_cells", "rank_cells", BATCH_FIELDS, BLOCK_THREADS)
EVALUATE = Kernel("row_policy", "evaluate_boxes", BATCH_FIELDS, BLOCK_THREADS)
SETTLE = Kernel("row_policy", "settle_open_rows", BATCH_FIELDS, 32)
COUNT = Kernel("row_cells", "count_verdicts", BATCH_FIELDS, BLOCK_THREADS)

# A warp's inputs must fit in 48 KiB of shared memory, and a rank in 15 bits.
MOST_VARIABLES = 6_000
MOST_STEPS = 2**15 - 1
# Nothing can stop a launch, so the search in one row ends after so many turns, or so many steps.
MOST_TURNS = 2**16
MOST_SEARCH_STEPS = 2**24


def why_too_large(program: RowProgram) -> str | None:
    """Says why a program cannot be compiled for a GPU, or returns None if it can."""
    sizes = ("inputs", program.variables, MOST_VARIABLES), ("steps", program.steps, MOST_STEPS)
    for what, items, most in sizes:
        if len(items) > most:
            return f"the compiled policy has {len(items):,} {what}, and a GPU takes {most:,}"
    return None


class CudaLauncher:
    """Compiles one program, and enqueues its rounds. A device's launchers share an uploader."""

    def __init__(self, device: CudaDevice, uploader: Uploader, program: RowProgram) -> None:
        if reason := why_too_large(program):
            raise DeviceError(
                f"Device `cuda` was required, but {reason}.\n"
                "Use device `auto` or `cpu` to run on the host."
            )
        code = policy_code(program)
        self._device, self._uploader = device, uploader
        self._packer = Packer(program.variables, code.usages)
        self._evaluate = EVALUATE._replace(generated=code.text)
        self._settle = SETTLE._replace(generated=code.text)
        self._ends_bytes = ENDS_BYTES * sum(use.ends_line is not None for use in code.usages)
        self._lines = len(program.outputs) + len(program.watches)
        self._sizes = {
            "variable_count": len(program.variables),
            "output_count": len(program.outputs),
            "line_count": self._lines,
            "most_turns": min(MOST_TURNS, MOST_SEARCH_STEPS // max(1, code.step_count)),
        }
        self._ahead: tuple[RowJob, Upload] | None = None
        device.prepare([RANK, self._evaluate, self._settle, COUNT])

    def planes(self, job: RowJob) -> int:
        return max(1, 8 * (self._ends_bytes + RANK_BYTES * len(job.cells)))

    def load(self, job: RowJob, buffers: RowBuffers) -> None:
        ahead, self._ahead = self._ahead, None
        self._upload = ahead[1] if ahead and ahead[0] is job else self._send(job)
        self._uploader.receive(self._upload)
        self._rows, self._buffers = job.rows, buffers
        self._arguments: dict[str, Any] = self._sizes | {
            "upload": self._upload.buffer,
            "ends": buffers.assumptions,
            "ranks": buffers.assumptions.address + self._ends_bytes * job.rows,
            "lines": buffers.worlds,
            "verdicts": buffers.verdicts,
            "tally": buffers.membership,
            "rows": job.rows,
        }

    def generate(self) -> None:
        self._enqueue(RANK, rows_per_block=BLOCK_THREADS)

    def filter(self, progress: Callable[[], None]) -> int:
        self._enqueue(self._evaluate, rows_per_block=BLOCK_THREADS)
        self._enqueue(self._settle, rows_per_block=32)
        return 1

    def send_ahead(self, job: RowJob) -> None:
        """Starts the next round's upload, which travels while this round's kernels run."""
        self._ahead = job, self._send(job)

    def validate(self) -> tuple[Decided, Tally]:
        self._enqueue(COUNT, rows_per_block=32 * BLOCK_THREADS)
        self._uploader.release(self._upload)
        download, buffers, words = self._device.download, self._buffers, words_for(self._rows)
        lines = download(buffers.worlds, np.uint64, 2 * self._lines * words)
        may_hold, may_fail = lines.reshape(2, self._lines, words)
        set_aside = buffers.verdicts.part(8 * words * Method.SET_ASIDE, 8 * words)
        tally = download(buffers.membership, np.uint64, len(Tally._fields))
        decided = Decided(may_hold, may_fail, download(set_aside, np.uint64, words))
        return decided, Tally(*tally.tolist())

    def _send(self, job: RowJob) -> Upload:
        return self._uploader.send(self._packer.parcel(job))

    def _enqueue(self, kernel: Kernel, rows_per_block: int) -> None:
        blocks = self._device.workers(-(-self._rows // rows_per_block), self._rows)
        self._device.enqueue(kernel, self._arguments, blocks)

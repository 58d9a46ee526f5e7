"""Shares a join among a GPU's warps, and runs it in launches that are short enough to stop."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np

from ....kernels.device.device import Device, Kernel
from ....kernels.joins import join_plan as plan

# So many bindings are worth a warp. More blocks than this do not fit on any GPU at once.
_WORK_PER_WARP, _MOST_BLOCKS, _SLICES_PER_WARP = 2**10, 2**10, 16
# A turn tests 32 values, and should take some microseconds.
_TURNS = 2**14


def blocks_and_slices(gpu: Device, header: plan.Join, items: int, work: float) -> tuple[int, int]:
    """A slice has a driving row for each lane, or fewer if each of them leads to much work."""
    slices = min(items, max(-(-items // plan.LANES), int(work / _WORK_PER_WARP)))
    blocks = gpu.workers(min(-(-slices // plan.WARPS), _MOST_BLOCKS), work, 8 * header.block_words)
    return blocks, min(slices, blocks * plan.WARPS * _SLICES_PER_WARP)


def run_in_turns(
    gpu: Device,
    kernel: Kernel,
    arguments: dict[str, Any],
    blocks: int,
    tick: Callable[[float], None],
) -> list[int]:
    """Launches a kernel again each time that it pauses, and returns its last status.

    `tick` is given the seconds so far between two launches, and may raise to stop the join.
    """
    started, status = time.monotonic(), arguments["status"]._replace(name=plan.COUNTS)
    arguments = arguments | {"turns": _TURNS}
    while True:
        gpu.enqueue(kernel, arguments, blocks)
        reported = gpu.download(status, np.int64, status.size // 8).tolist()
        if plan.Status(reported[0]).stop != plan.Stop.PAUSED or kernel is plan.FOLLOW_DELTA:
            return reported
        tick(time.monotonic() - started)
        gpu.zero(status, 8)
        arguments["resumes"] = 1

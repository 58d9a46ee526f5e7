"""Launches the filter, which finds the stable models of each candidate's reduct.

model_filtering.h is its body on the host, and warp_filter.h on a GPU.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..device.device import Device, Kernel
from .round import ROUND_FIELDS, TILE_WORDS, Round

_WARP = 32
_FIELDS = (*ROUND_FIELDS, "shared_slots")
FILTER = Kernel("model_filtering", "filter_models", _FIELDS, _WARP)
FILTER_LARGE = Kernel("model_filtering", "filter_large_shapes", _FIELDS, _WARP)
TALLY = Kernel("model_filtering", "tally_models", ROUND_FIELDS, _WARP)

SLOT_BYTES = 8 * TILE_WORDS
# A warp's last turn may be nearly empty, so it gets several.
_TURNS_PER_WARP = 4


class Footprint(NamedTuple):
    """What the shapes of a round need of a device."""

    shared_slots: int
    """The most slots of a shape that fits a GPU's shared memory, or 0."""
    scratch_slots: int
    """The most slots of any other shape, or 0."""
    shapes_in_global_memory: int | None
    """None on the host, which has only one kind."""
    tiles_per_worker: float


def footprint_on(device: Device, shapes: NDArray[Any]) -> Footprint:
    """`shapes` has the lane compiler's summary for each of the round's tasks."""
    if not (room := device.most_shared_bytes() // SLOT_BYTES):
        return Footprint(0, int(shapes["scratch_slots"].max()), None, 1)
    slots = shapes["scratch_slots"] - 2 * shapes["watched_count"]  # only the host has those
    fits = slots <= room
    words = np.average(shapes["tile_words"], weights=shapes["tile_count"])
    return Footprint(
        shared_slots=int(slots[fits].max(initial=0)),
        scratch_slots=int(slots[~fits].max(initial=0)),
        shapes_in_global_memory=len(np.unique(shapes["code_offset"][~fits])),
        tiles_per_worker=_TURNS_PER_WARP * TILE_WORDS / float(words),
    )


def filter_slice(
    device: Device, round_: Round, tiles: range, footprint: Footprint, word_operations: float
) -> None:
    """Finds the stable models among some tiles, and folds them into the world-view buffer."""
    shares = math.ceil(len(tiles) / footprint.tiles_per_worker)
    bounds = {**round_._asdict(), "slice_begin": tiles.start, "slice_end": tiles.stop}
    arguments = bounds | {"shared_slots": footprint.shared_slots}
    if footprint.shared_slots:
        kernel = FILTER._replace(shared_bytes=footprint.shared_slots * SLOT_BYTES)
        device.enqueue(kernel, arguments, device.workers(shares, word_operations))
    if slots := footprint.scratch_slots:
        workers = device.workers(shares, word_operations, slots * SLOT_BYTES)
        scratch = device.buffer("scratch", workers * slots * SLOT_BYTES)
        kernel = FILTER_LARGE if footprint.shapes_in_global_memory else FILTER
        device.enqueue(kernel, arguments | {"scratch": scratch, "scratch_slots": slots}, workers)
    # Waiting here lets a time limit or Ctrl-C end the round after any slice.
    device.launch(TALLY, bounds, device.workers(shares, len(tiles) * TILE_WORDS))


def read_tally(device: Device, round_: Round) -> tuple[int, int]:
    """The lanes evaluated and the stable models found, as the kernels counted them."""
    lanes, models = device.download(round_.membership, np.uint64, 2).tolist()
    return lanes, models

"""Launches model_filtering.h, which finds the stable models of each candidate's reduct."""

import numpy as np

from ..device.device import Device, Kernel
from .round import ROUND_FIELDS, TILE_WORDS, Round

FILTER = Kernel("model_filtering", "filter_models", ROUND_FIELDS)
TALLY = Kernel("model_filtering", "tally_models", ROUND_FIELDS)


def filter_slice(
    device: Device, round_: Round, tiles: range, scratch_slots: int, word_operations: float
) -> None:
    """Finds the stable models among some tiles, and folds them into the world-view buffer."""
    scratch_bytes = scratch_slots * TILE_WORDS * 8
    workers = device.workers(len(tiles), word_operations, scratch_bytes)
    bounds = {"slice_begin": tiles.start, "slice_end": tiles.stop}
    scratch = device.buffer("scratch", workers * scratch_bytes)
    round_.launch(device, FILTER, workers, scratch=scratch, scratch_slots=scratch_slots, **bounds)
    round_.launch(device, TALLY, device.workers(len(tiles), len(tiles) * TILE_WORDS), **bounds)


def read_tally(device: Device, round_: Round) -> tuple[int, int]:
    """The lanes evaluated and the stable models found, as the kernels counted them."""
    lanes, models = device.download(round_.membership, np.uint64, 2).tolist()
    return lanes, models

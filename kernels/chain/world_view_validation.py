"""Launches world_view_validation.h, which keeps the candidates that their belief sets bear out."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from ..device.device import Device, Kernel
from .round import ROUND_FIELDS, Round, task_words

VALIDATE = Kernel("world_view_validation", "validate_world_views", ROUND_FIELDS)


class Verdict(IntEnum):
    ACCEPTED = 1
    NO_BELIEF_SET = 2
    UNSUPPORTED_ASSUMPTION = 3
    VIOLATED_CONSTRAINT = 4


def validate_world_views(device: Device, round_: Round) -> NDArray[np.uint8]:
    """Each candidate's verdict."""
    words = round_.task_count * task_words(round_.candidate_bits)
    round_.launch(device, VALIDATE, device.workers(-(-words // 16), round_.candidates))
    return device.download(round_.verdicts, np.uint8, round_.candidates)


def read_world_rows(device: Device, round_: Round, rows: int) -> NDArray[np.uint64]:
    """The world-view buffer, as pairs of "holds somewhere" and "fails somewhere" words."""
    return device.download(round_.worlds, np.uint64, 2 * rows).reshape(rows, 2)

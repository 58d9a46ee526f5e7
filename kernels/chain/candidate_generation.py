"""Launches candidate_generation.h, which writes every guess of the subjective atoms."""

from ..device.device import Device, Kernel
from .round import ROUND_FIELDS, Round

GENERATE = Kernel("candidate_generation", "generate_candidates", ROUND_FIELDS)


def generate_candidates(device: Device, round_: Round) -> int:
    """Fills the assumption planes, and returns how many bytes they take."""
    words = round_.literal_count * -(-round_.candidates // 64)
    round_.launch(device, GENERATE, device.workers(-(-words // 16), words))
    return 8 * words

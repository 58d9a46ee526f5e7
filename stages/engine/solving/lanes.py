"""Compiles components for the kernels, where each bit of a word, a *lane*, tries one guess."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....kernels.chain.round import TILE_BITS
from ....schemas.traces.workspace import WorkspaceCapacities
from ..core import native
from ..core.program import Shapes

NO_OBSTACLE, HEAD_CYCLE, TOO_LARGE = range(3)
MOST_LANE_BITS = 40  # as in native/guesses.h

LANE_SUMMARY = np.dtype(
    [
        (name, np.int64)
        for name in (
            "obstacle",
            "literal_count",
            "watched_count",
            "code_offset",
            "code_length",
            "scratch_slots",
            "tile_count",
            "tile_words",
            "operations",
        )
    ]
)


class Compiled(NamedTuple):
    """Holds the kernels' code for some shapes, and a `LANE_SUMMARY` of each."""

    code: NDArray[np.uint32]
    summaries: NDArray[Any]
    most_candidate_bits: int

    def word_operations(self) -> NDArray[np.float64]:
        """For each component: operations on a word of 64 lanes, over all its candidates."""
        shapes = self.summaries
        task_bits = np.clip(shapes["literal_count"] - self.most_candidate_bits, 0, 64)
        words = np.exp2(task_bits) * shapes["tile_count"] * shapes["tile_words"]
        return np.where(shapes["obstacle"], np.inf, words * np.maximum(1, shapes["operations"]))

    def only(self, chosen: NDArray[np.bool_]) -> "Compiled":
        return Compiled(self.code, self.summaries[chosen], self.most_candidate_bits)


def compile_lanes(shapes: Shapes, capacities: WorkspaceCapacities) -> Compiled:
    bits = min(TILE_BITS, capacities.max_candidates.bit_length() - 1)
    code, summaries = native.call(
        "compile_lanes", shapes.words, shapes.starts, len(shapes.starts), bits
    )
    return Compiled(code.view(np.uint32), summaries.view(LANE_SUMMARY), bits)

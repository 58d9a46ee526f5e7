"""Estimates how long a shape takes on the kernels and by search, so that the quicker gets it."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.program import Shapes

Seconds = NDArray[np.floating[Any]]


class Costs(NamedTuple):
    """Holds seconds on one core, of which only the ratios matter.

    `make bench BENCH_ARGS="--only costs"` measures them.
    """

    word_operation: float = 5.7e-11
    """On the kernels, for 64 lanes."""
    candidate: float = 1.3e-8
    """On the kernels, to reset, generate, validate and read back."""
    search_setup: float = 7.4e-4
    search_candidate: float = 4.8e-4
    search_rule: float = 6.1e-7
    """For each candidate, as is `batched_rule`."""
    batched_rule: float = 1.5e-5
    conflict: float = 8.4e-6

    def kernels(self, word_operations: Seconds, literals: NDArray[np.int64]) -> Seconds:
        candidates = np.exp2(np.minimum(literals, 64))
        return self.word_operation * word_operations + self.candidate * candidates

    def per_candidate(self, shapes: Shapes) -> Seconds:
        return self.search_candidate + self.search_rule * shapes.rule_counts

    def search(self, shapes: Shapes, batched: NDArray[np.bool_]) -> Seconds:
        """If it goes well: with a candidate for each subjective atom, and one more."""
        candidates = 1 + shapes.subjective_counts
        alone = self.search_setup + candidates * self.per_candidate(shapes)
        return np.where(batched, candidates * self.batched_rule * shapes.rule_counts, alone)

"""What a shape is expected to cost on each engine. `make bench` measures these figures."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .program import Shapes

Seconds = NDArray[np.float64]


class Costs(NamedTuple):
    """Seconds on one core. Only their ratios matter."""

    word_operation: float = 0.15e-9
    """Of the kernels, on 64 lanes."""
    search_setup: float = 1e-3
    search_call: float = 3e-4
    search_rule: float = 1e-6
    """For each rule in each call."""
    batched_setup: float = 5e-5
    first_search: float = 2e-2
    """Loading the search engine, once."""

    def kernels(self, word_operations: NDArray[np.float64]) -> Seconds:
        return self.word_operation * word_operations

    def search(self, shapes: Shapes, batched: NDArray[np.bool_], every_view: bool) -> Seconds:
        subjective = shapes.subjective_counts
        few = 1.0 + 2 * subjective
        candidates = np.maximum(few, np.exp2(np.minimum(subjective / 2, 64))) if every_view else few
        rules = self.search_rule * shapes.rule_counts
        alone = self.search_setup + 3 * candidates * (self.search_call + rules)
        return np.where(batched, self.batched_setup + 3 * candidates * rules, alone)

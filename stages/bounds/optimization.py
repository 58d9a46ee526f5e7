"""The least weighted sum over the stable models of a component that is too large to enumerate."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ..planner.program import Program
from ..search.clasp import Clasp, Oversight, choices, rules

_WEIGHT_LIMIT = 2**31 - 1
_WEIGHTED = 2  # as `kWeighted` in native/program.h
# Branch and bound would take for ever to prove an optimum over thousands of loosely tied rows.
_CORE_GUIDED = ("--opt-strategy=usc,oll,disjoint,stratify",)


def least_sum(shape: Program, weights: Mapping[int, int], watch: Callable[[], None]) -> int:
    """`weights` are by atom, and of any size and sign."""
    # A negative weight is taken in full, and paid back where its atom fails.
    taken = sum(weight for weight in weights.values() if weight < 0)
    if not (unit := math.gcd(*weights.values())):
        return 0
    costs = {
        atom if weight > 0 else -atom: abs(weight) // unit
        for atom, weight in weights.items()
        if weight
    }
    optimizer = _Optimizer(_CORE_GUIDED, Oversight(watch))
    optimizer.add(shape.rule_words)
    narrow = max(costs.values()) < _WEIGHT_LIMIT
    return taken + unit * (optimizer.minimize if narrow else optimizer.minimize_wide)(costs)


class _Optimizer(Clasp):
    """Both methods take a positive cost for each literal, and give the least total."""

    def minimize(self, costs: Mapping[int, int]) -> int:
        literals = list(costs)
        if sum(costs.values()) >= _WEIGHT_LIMIT:
            # clasp adds up the weights of equivalent literals in 32 bits, so each gets a free atom.
            payers = self.last_atom + 1 + np.arange(len(costs))
            self.add(choices(payers), rules(None, literals, -payers))
            literals = payers.tolist()
        with self._control.backend() as backend:
            backend.add_minimize(0, list(zip(literals, costs.values(), strict=True)))
        # Each model is better than the last. clingo's own figure for its cost wraps at 32 bits.
        weighed, prices = np.array(literals), np.array(list(costs.values()))
        models = (np.frombuffer(model, np.bool_) for model in self.models([], self.last_atom))
        return min(int(prices[model[np.abs(weighed)] == (weighed > 0)].sum()) for model in models)

    def minimize_wide(self, given: Mapping[int, int]) -> int:
        """The same core-guided method, OLL, with Python's integers in place of clasp's 32 bits.

        One literal of each core must hold, so the cheapest is paid for. A new atom then charges
        that much again for a second, the next for a third, and so on.
        """
        costs, total = Counter(given), 0
        counting: dict[int, tuple[Sequence[int], int]] = {}
        counters: dict[tuple[Sequence[int], int], int] = {}
        floor = max(costs.values())
        while True:
            avoided = [-literal for literal, cost in costs.items() if cost >= floor]
            if self.model(avoided, 0) is not None:
                if not (below := [cost for cost in costs.values() if 0 < cost < floor]):
                    return total
                floor = (max(below) + 1) // 2
                continue
            core = tuple(-literal for literal in sorted(set(self.core).intersection(avoided)))
            price = min(costs[literal] for literal in core)
            total += price
            for literal in core:
                costs[literal] -= price
            for counted, held in [(core, 1), *(counting[one] for one in core if one in counting)]:
                if held < len(counted):
                    if (counted, held + 1) not in counters:
                        atom = counters[counted, held + 1] = self._at_least(counted, held + 1)
                        counting[atom] = counted, held + 1
                    costs[counters[counted, held + 1]] += price

    def _at_least(self, literals: Sequence[int], bound: int) -> int:
        atom, length = self.last_atom + 1, len(literals)
        self.add(np.array([_WEIGHTED, 1, length, bound, atom, *literals, *[1] * length], np.int32))
        return atom

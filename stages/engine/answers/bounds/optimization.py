"""Asks clasp about a component's stable models: their least weighted sum, or their parts."""

import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

import clingo
import numpy as np

from ...core.program import Program
from ...solving.search.clasp import Clasp, Oversight, choices, constraint, read_model, rules, signed
from ...solving.views import TrialEndedError

_WEIGHT_LIMIT = 2**31 - 1
_WEIGHTED = 2  # as `kWeighted` in native/program.h
# Each takes for ever on problems that the other finds easy, so they take turns of growing length.
_STRATEGIES = ("--opt-strategy=usc,oll,disjoint,stratify", "--opt-strategy=bb")
_FIRST_TURN_SECONDS = 0.5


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
    if max(costs.values()) >= _WEIGHT_LIMIT:
        return taken + unit * _Optimizer(shape, [], watch).minimize_wide(costs)
    seconds = _FIRST_TURN_SECONDS
    while True:
        for strategy in _STRATEGIES:
            with contextlib.suppress(TrialEndedError):
                optimizer = _Optimizer(shape, [strategy], _ending_after(seconds, watch))
                return taken + unit * optimizer.minimize(costs)
        seconds *= 3


def projected_models(
    shape: Program, atoms: list[int], most: int, watch: Callable[[], None]
) -> list[list[bool]]:
    """Returns the ways in which these atoms hold in stable models, up to one more than `most`."""
    clasp, found = Clasp([], Oversight(watch)), []
    clasp.add(shape.rule_words)
    while len(found) <= most and (model := clasp.model([], max(atoms))) is not None:
        found.append(model[atoms].tolist())
        clasp.add(constraint(signed(np.array(atoms), model[atoms])))
    return found


def _ending_after(seconds: float, watch: Callable[[], None]) -> Callable[[], None]:
    end = time.monotonic() + seconds

    def watch_the_turn() -> None:
        watch()
        if time.monotonic() > end:
            raise TrialEndedError

    return watch_the_turn


class _Optimizer(Clasp):
    """Finds the least total with clasp. Both methods take a positive cost for each literal."""

    def __init__(self, shape: Program, options: Sequence[str], watch: Callable[[], None]) -> None:
        super().__init__(options, Oversight(watch))
        self.add(shape.rule_words)

    def minimize(self, costs: Mapping[int, int]) -> int:
        literals = list(costs)
        if sum(costs.values()) >= _WEIGHT_LIMIT:
            # clasp adds up the weights of equivalent literals in 32 bits, so each gets a free atom.
            payers = self.last_atom + 1 + np.arange(len(costs))
            self.add(choices(payers), rules(None, literals, -payers))
            literals = payers.tolist()
        with self._control.backend() as backend:
            backend.add_minimize(0, list(zip(literals, costs.values(), strict=True)))
        # clingo's own figure for a model's cost wraps at 32 bits.
        weighed, prices = np.array(literals), np.array(list(costs.values()))
        totals: list[int] = []

        def note(model: clingo.Model) -> bool:
            truth = read_model(model, self.last_atom)
            totals.append(int(prices[truth[np.abs(weighed)] == (weighed > 0)].sum()))
            return True

        self._solve([], note, None)
        assert not self.gave_up
        return min(totals)

    def minimize_wide(self, given: Mapping[int, int]) -> int:
        """clasp's core-guided method, OLL, with Python's integers in place of clasp's 32 bits.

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
            for counted, held in [
                (core, 1),
                *(counting[paid] for paid in core if paid in counting),
            ]:
                if held < len(counted):
                    if (counted, held + 1) not in counters:
                        atom = counters[counted, held + 1] = self._at_least(counted, held + 1)
                        counting[atom] = counted, held + 1
                    costs[counters[counted, held + 1]] += price

    def _at_least(self, literals: Sequence[int], bound: int) -> int:
        atom, length = self.last_atom + 1, len(literals)
        self.add(np.array([_WEIGHTED, 1, length, bound, atom, *literals, *[1] * length], np.int32))
        return atom

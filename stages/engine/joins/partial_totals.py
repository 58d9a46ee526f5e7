"""Builds a diagram of the totals that some open elements can give, for many rows at once.

A *state* is a row and the total of its first few elements. Each level takes one more element, or
leaves it. Equal states are one, so the diagram is as wide as there are distinct totals.
"""

import math
from typing import NamedTuple

import numpy as np

from ..core.ground_program import Atoms
from ..exact import intervals
from ..exact.exact_values import NUMBER, Codes
from ..exact.intervals import Intervals, Mask
from .bodies import Bodies
from .elements import Elements
from .exact_columns import combine
from .fragment import JoinRule
from .relation import row_keys

MOST_STATES = 20_000_000
_TELLING_LEVEL, _WIDEST_IN_A_QUERY = 7, 500_000


class Choices(NamedTuple):
    """For each row: its total without open elements, and which stretch of them it has."""

    bases: Codes
    starts: Codes
    lengths: Codes


class _Steps(NamedTuple):
    """The ways from one level's states to the next level's. States are numbered throughout."""

    sources: Codes
    targets: Codes
    elements: Codes
    is_taken: Mask


class PartialTotals:
    """Holds the diagram. `rows` and `totals` are its last states."""

    def __init__(
        self,
        rule: JoinRule,
        bodies: Bodies,
        sign: str,
        elements: Elements,
        choices: Choices,
        goal: tuple[str, Codes] | None = None,
    ) -> None:
        """With a `goal` for each row's sum, a state ends once it is sure to reach or miss it.

        The total of one that reaches it is `true`.
        """
        self._rule, self._bodies, self._elements = rule, bodies, elements
        self._exact = exact = bodies.engine.values.exact
        self._reserve = bodies.engine.memory.reserving(rule.place)
        self._steps: list[_Steps] = []
        low, high, _ = exact.intervals(elements.weights)
        # On the way to a goal, an element that can only add may be left out even where it holds.
        self._must_be_absent = (low < 0) | (goal is None)
        self._first_states = self._count = len(choices.bases)
        rows, totals = np.arange(self._count), choices.bases
        states, ended, level = rows, [(rows[:0], totals[:0], rows[:0])], 0
        losses, gains = (_sums_onward(np.maximum(end, 0), elements.groups) for end in (-low, high))
        onward = Intervals(-losses, gains, np.zeros(len(gains), bool))
        while len(rows):
            if goal is None:
                self._require_few(self._count + self._foreseen(rows, level, choices, sign))
            bodies.engine.progress(f"adding up for {rule.place}, {self._count:,} partial totals")
            is_last = choices.lengths[rows] == level
            goes_on = ~is_last
            if goal:
                members = np.minimum(choices.starts[rows] + level, len(gains) - 1)
                reached, can_reach = self._prospects(
                    totals, onward.only(members), goal[0], goal[1][rows]
                )
                is_last, goes_on = is_last | reached, goes_on & ~reached & can_reach
                totals = np.where(reached, exact.true, totals)
            ended.append((rows[is_last], totals[is_last], states[is_last]))
            rows, totals, states = rows[goes_on], totals[goes_on], states[goes_on]
            members, level = choices.starts[rows] + level, level + 1
            if len(rows):
                more = combine(exact, sign, totals, elements.weights[members])
                rows, totals, states = self._next(
                    rows, np.concatenate([totals, more]), states, members
                )
        self.rows, self.totals, self._last_states = map(np.concatenate, zip(*ended, strict=True))

    def _prospects(
        self, totals: Codes, onward: Intervals, relation: str, limits: Codes
    ) -> tuple[Mask, Mask]:
        """Says which totals surely reach their limits, and which still can."""
        sign = {">": "<", ">=": "<="}[relation]
        ends = intervals.apply("+", self._exact.intervals(totals), onward)
        surely, maybe, _ = intervals.apply(sign, self._exact.intervals(limits), ends)
        return surely == 1, maybe == 1

    def _next(
        self, rows: Codes, totals: Codes, states: Codes, members: Codes
    ) -> tuple[Codes, Codes, Codes]:
        """`totals` has those without the element, and then those with it."""
        rows, is_taken = np.tile(rows, 2), np.repeat([False, True], len(rows))
        keys = row_keys([rows, totals])
        _, firsts, targets = np.unique(keys, return_index=True, return_inverse=True)
        sources, members = np.tile(states, 2), np.tile(members, 2)
        self._steps.append(_Steps(sources, self._count + targets, members, is_taken))
        states, self._count = self._count + np.arange(len(firsts)), self._count + len(firsts)
        self._reserve(400 * len(rows))
        self._require_few(self._count)
        return rows[firsts], totals[firsts], states

    def _foreseen(self, rows: Codes, level: int, choices: Choices, sign: str) -> float:
        """Returns about how many more states are to come, so that too many are refused at once.

        No level is narrower than the one before. And if a row's first sums are all different, its
        levels go on doubling until they fill the grid on which its totals lie.
        """
        count = float((choices.lengths[rows] - level).sum())
        if level != _TELLING_LEVEL or sign != "+":
            return count
        doubling = np.flatnonzero(np.bincount(rows) == 2**level)
        starts, lengths = choices.starts[doubling], choices.lengths[doubling]
        codes, positions = np.unique(self._elements.weights, return_inverse=True)
        is_firm = self._exact.read(codes, "sign")[0] == NUMBER
        tops, bottoms = (
            own.tolist() for own in self._exact.read(codes[is_firm], "numerator", "denominator")
        )
        unit, divisor = math.lcm(*bottoms), math.gcd(*tops) or 1
        steps = np.full(len(codes), float(MOST_STATES))
        steps[is_firm] = [
            min(abs(top) * unit // bottom // divisor, MOST_STATES)
            for top, bottom in zip(tops, bottoms, strict=True)
        ]
        before = np.append(0, steps[positions].cumsum())
        grids = before[starts + lengths] - before[starts]
        widths = np.minimum(2.0 ** np.minimum(lengths, 60), grids / 2)
        if self._rule.place.file.is_query:
            self._require_few(widths.max(initial=0), _WIDEST_IN_A_QUERY)
        return max(count, widths.sum())

    def _require_few(self, states: float, most: int | None = None) -> None:
        if states > (most := most or MOST_STATES):
            raise self._rule.place.error(
                f"this aggregate has over {most:,} partial totals of uncertain elements.\n"
                "For a total across many rows, use `bounds` in a pipeline's `solve` stage."
            )

    def define(self, heads: Atoms) -> None:
        """Writes the rules by which each of the last states has its atom among `heads`."""
        ground, atoms = self._bodies.ground, np.zeros(self._count, np.int32)
        atoms[self._first_states :] = ground.new_atoms(self._count - self._first_states)
        for sources, targets, members, is_taken in self._steps:
            signs = np.where(is_taken, 1, -1 * self._must_be_absent[members])
            body = [atoms[sources], signs * self._elements.atoms(members)]
            ground.add(atoms[targets, None], body, self._reserve)
        ground.add(heads[:, None], [atoms[self._last_states]], self._reserve)


def _sums_onward(highs: intervals.Floats, groups: Codes) -> intervals.Floats:
    """Returns, for each element, at least the sum of its own and the later ones of its group."""
    sums, stride = highs.copy(), 1
    while (is_same := groups[:-stride] == groups[stride:]).any():
        sums[:-stride] += np.where(is_same, sums[stride:], 0)
        stride *= 2
    return sums * (1 + 1e-9)

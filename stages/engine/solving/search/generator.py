"""Proposes candidates, each with one of its belief sets, and learns from those that fail."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ...core import native
from ...core.program import FOUNDING
from .clasp import Clasp, Model, Oversight, Words, choices, rules
from .subjective_atoms import SubjectiveAtoms

_OPTIONS = ("--configuration=tweety", "--heuristic=Domain,92")
_HIGHEST_LEVEL = 2**15 - 1
FIRST_BUDGET = 2000
"""In conflicts. A tactic that runs out of them hands over to the next, which gets more."""
MOST_COPIED_WORDS = 2**25
"""Past this, counter-models only rule out their own candidates, which keeps memory bounded."""


class Generator:
    """Solves the component with its subjective atoms guessed freely, less what was ruled out."""

    def __init__(self, subjective: SubjectiveAtoms, oversight: Oversight) -> None:
        self._program = program = subjective.program
        # A tactic sets two switches: whether to approximate, and whether to end doubts greedily.
        switches = (program.last_atom + 1, program.last_atom + 2)
        self._exact = (-switches[0], -switches[1])
        self._tactics = deque([self._exact])
        self._has_approximation = False
        self._budget = FIRST_BUDGET
        self._copied_words = 0
        self.clasp = Clasp(_OPTIONS, oversight)
        claims, claimed, rigid = subjective.claims, subjective.claimed, subjective.rigid
        order = np.argsort(claimed, kind="stable")
        twins = np.flatnonzero(np.diff(claimed[order]) == 0)
        first, second = claims[order[twins]], claims[order[twins + 1]]
        self.clasp.add(
            subjective.with_free_guesses(),
            choices(switches),
            rules(None, claims, -claimed),
            rules(None, -claims[rigid], claimed[rigid]),
            rules(None, first, -second),
            rules(None, -first, second),
        )
        if (program.roles == FOUNDING).any():
            self.clasp.add(*self._native("derivability_rules"))

    def propose(self, assumptions: Sequence[int], hint: Sequence[int] | None) -> Model | None:
        """None if no candidate is left. `hint` is a guess that is worth a short look first."""
        last = self._program.last_atom
        if hint is not None:
            model = self.clasp.model([*assumptions, *self._exact, *hint], last, FIRST_BUDGET)
            if model is not None:
                return model
        while True:
            tactic = self._tactics[0]
            budget = self._budget if len(self._tactics) > 1 else None
            if (model := self.clasp.model([*assumptions, *tactic], last, budget)) is not None:
                return model
            if self.clasp.gave_up:
                self._tactics.rotate(-1)
                self._budget += self._budget // 2
            elif tactic == self._exact:
                return None
            else:
                self._tactics = deque([self._exact])

    def refine(self, counter_model: Model) -> None:
        """From now on, a candidate's claims must survive the choices that this model made."""
        if not self._has_approximation:
            self._approximate(counter_model)
        if self._copied_words < MOST_COPIED_WORDS:
            (copy,) = self._native("refinement", counter_model)
            self._copied_words += len(copy)
            self.clasp.add(copy)

    def bound(self) -> None:
        """From now on, a candidate makes every claim that follows from it without a choice."""
        self.clasp.add(*self._native("bounds"))

    def _approximate(self, belief_set: Model) -> None:
        self._has_approximation = True
        words, doubts = self._native("approximation", belief_set)
        self.clasp.add(words)
        may, distance = doubts.reshape(-1, 2).T
        approximate, greedy = (-literal for literal in self._exact)
        self._tactics = deque([self._exact, (approximate, -greedy)])
        if len(may):
            levels = np.maximum(1, _HIGHEST_LEVEL - distance)
            self.clasp.prefer((-may).tolist(), levels.tolist(), [greedy])
            self._tactics.append((approximate, greedy))
        self._tactics.rotate(1)

    def _native(self, step: str, *given: Model) -> list[Words]:
        arrays = native.call(step, self._program.words, *given, self.clasp.last_atom + 1)
        return [array.view(np.int32) for array in arrays]

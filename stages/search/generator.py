"""Proposes candidates, each with one of its belief sets, and learns from those that fail."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ..planner import native
from ..planner.program import FOUNDING
from .clasp import Clasp, Model, Words, choices, rules
from .subjective_atoms import SubjectiveAtoms

_OPTIONS = ("--configuration=trendy", "--sat-prepro=0")
FIRST_BUDGET = 2000
"""In conflicts. The approximation and the exact search take turns, with twice as many each time."""
MOST_COPIED_WORDS = 2**25
"""Past this, counter-models only rule out their own candidates, which keeps memory bounded."""


class Generator:
    def __init__(self, subjective: SubjectiveAtoms, watch: Callable[[], None]) -> None:
        self._program = program = subjective.program
        self._switch = program.last_atom + 1
        self._has_approximation = self._approximating = False
        self._budget = FIRST_BUDGET
        self._copied_words = 0
        self.clasp = Clasp(_OPTIONS, watch)
        claims, claimed, rigid = subjective.claims, subjective.claimed, subjective.rigid
        order = np.argsort(claimed, kind="stable")
        twins = np.flatnonzero(np.diff(claimed[order]) == 0)
        first, second = claims[order[twins]], claims[order[twins + 1]]
        self.clasp.add(
            subjective.with_free_guesses(),
            choices(self._switch),
            rules(None, claims, -claimed),
            rules(None, -claims[rigid], claimed[rigid]),
            rules(None, first, -second),
            rules(None, -first, second),
        )
        if (program.roles == FOUNDING).any():
            self.clasp.add(self._native_rules("derivability_rules"))

    def propose(self, assumptions: Sequence[int], hint: Sequence[int] | None) -> Model | None:
        """None if no candidate is left. `hint` is a guess that is worth a short look first."""
        last = self._program.last_atom
        if hint is not None:
            model = self.clasp.model([*assumptions, -self._switch, *hint], last, FIRST_BUDGET)
            if model is not None:
                return model
        while self._approximating:
            model = self.clasp.model([*assumptions, self._switch], last, self._budget)
            if model is not None:
                return model
            if not self.clasp.gave_up:
                self._approximating = False
                break
            model = self.clasp.model([*assumptions, -self._switch], last, self._budget)
            if not self.clasp.gave_up:
                self._budget += self._budget // 4
                return model
            self._budget *= 2
        return self.clasp.model([*assumptions, -self._switch], last)

    def refine(self, counter_model: Model) -> None:
        """From now on, a candidate's claims must survive the choices that this model made."""
        if not self._has_approximation:
            self._has_approximation = self._approximating = True
            self.clasp.add(self._native_rules("approximation", counter_model))
        if self._copied_words < MOST_COPIED_WORDS:
            copy = self._native_rules("refinement", counter_model)
            self._copied_words += len(copy)
            self.clasp.add(copy)

    def _native_rules(self, step: str, *given: NDArray[np.bool_]) -> Words:
        (words,) = native.call(step, self._program.words, *given, self.clasp.last_atom + 1)
        return words.view(np.int32)

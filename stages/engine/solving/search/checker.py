"""Checks whether a candidate's claims hold in all the belief sets of its reduct."""

import functools

import numpy as np
from numpy.typing import NDArray

from ...core.program import FALSE, KNOWN, POSSIBLE, Indices, Statuses, propagate
from .clasp import SWEEPING, Clasp, Model, Oversight, rules, signed
from .subjective_atoms import SubjectiveAtoms

Claims = NDArray[np.bool_]
"""Whether each subjective atom's claim is made."""
SWEEP_CONFLICTS = 20_000
"""Over all guesses at once, a sweep can be as hard as the whole problem."""


class Checker:
    """Answers questions about any candidate of one component, with a clasp of its own."""

    def __init__(self, subjective: SubjectiveAtoms, oversight: Oversight) -> None:
        self._subjective = subjective
        self._program = subjective.program
        self._refuted = self._program.last_atom + 1
        self._oversight = oversight

    @functools.cached_property
    def _clasp(self) -> Clasp:
        """Loaded on first use: where every atom is rigid, the generator's model says it all."""
        subjective, clasp = self._subjective, Clasp(SWEEPING, self._oversight)
        doubtful = ~subjective.rigid
        clasp.add(
            subjective.with_free_guesses(),
            rules(self._refuted, subjective.claims[doubtful], -subjective.claimed[doubtful]),
        )
        # The more claims a counter-model goes against, the more the generator learns from it.
        denials = (-subjective.claimed[doubtful]).tolist()
        clasp.prefer(denials, [1] * len(denials), [self._refuted])
        return clasp

    def counter_model(self, made: Claims) -> Model | None:
        """A belief set that refutes one of the claims."""
        if not (made & ~self._subjective.rigid).any():
            return None
        return self._clasp.model([*self._guess(made), self._refuted], self._program.last_atom)

    def world_view(self, made: Claims, belief_set: Model) -> Statuses:
        """What the belief sets come to, of which one is given."""
        watched = slice(1, 1 + self._program.watched_count)
        view = np.where(belief_set[watched], KNOWN, FALSE).astype(np.uint8)
        if self._subjective.varying[watched].any() and len(varying := self._unsettled(made)):
            statuses = self._clasp.statuses(self._guess(made), varying + 1)
            assert statuses is not None
            view[varying] = statuses
        return view

    def _unsettled(self, made: Claims) -> Indices:
        """The watched atoms that propagation leaves open. A sweep reads each in every model."""
        program, claimed = self._program, self._subjective.claimed[made]
        guessed = np.full(program.watched_count, POSSIBLE, np.uint8)
        guessed[np.abs(claimed) - 1] = np.where(claimed > 0, KNOWN, FALSE)
        reduct = propagate(program, solved=guessed)
        assert reduct is not None
        return reduct.origins

    def only_world_view(self) -> Statuses | None:
        """Of a program with no subjective atom."""
        return self._clasp.statuses([], np.arange(1, 1 + self._program.watched_count))

    def unconditional_claims(self) -> Claims:
        """Shaping claims that every belief set upholds, whatever is guessed."""
        subjective = self._subjective
        doubtful = subjective.shaping & ~subjective.rigid
        claimed = subjective.claimed[doubtful]
        statuses = self._clasp.statuses([], np.abs(claimed), SWEEP_CONFLICTS)
        upheld = np.zeros_like(doubtful)
        if statuses is not None and not self._clasp.gave_up:
            upheld[doubtful] = statuses == np.where(claimed > 0, KNOWN, FALSE)
        return upheld

    def has_belief_set(self, made: Claims) -> bool:
        return self._clasp.model(self._guess(made), 0) is not None

    def reason_for(self, made: Claims, index: int) -> list[int]:
        """A part of the guess that is enough to uphold a claim in every belief set."""
        denial = -int(self._subjective.claimed[index])
        guess = self._guess(made)
        refutation = self._clasp.model([denial, *guess], 0)
        assert refutation is None
        return sorted(set(self._clasp.core).intersection(guess))

    def _guess(self, made: Claims) -> list[int]:
        return signed(self._subjective.claims, made).tolist()

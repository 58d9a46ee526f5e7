"""Decides whether a g94 world view is founded, as faeel demands: no belief may rest on itself."""

import functools
import itertools

import numpy as np
from numpy.typing import NDArray

from ...core.program import FALSE, HERE, HERE_IN_HEAD_CYCLE, KNOWN, Statuses, claims, shapes_between
from ..comparison import with_here_copies
from .clasp import SWEEPING, Clasp, Model, Oversight, choices, signed
from .subjective_atoms import SubjectiveAtoms

Mask = NDArray[np.bool_]


class Foundedness:
    """Looks for a smaller here-and-there view that is a model, which proves a view unfounded.

    The masks here are over the subjective atoms that could support themselves.
    """

    def __init__(self, subjective: SubjectiveAtoms, oversight: Oversight) -> None:
        program, self._modals = subjective.program, subjective.program.modals
        alone = shapes_between(program.words, np.array([0, len(program.words)]))
        self._copy = copy = with_here_copies(alone)[0].at(0)
        self._oversight = oversight
        hidden = np.arange(program.atom_count - program.watched_count) + copy.watched_count
        self._there_atoms = 1 + np.concatenate([np.arange(program.watched_count), hidden])
        self._atoms = np.arange(copy.atom_count + 1, copy.last_atom + 1)
        self._is_here = copy.roles >= HERE
        self._inner = np.abs(copy.modals[self._is_here])
        self._entangled = copy.roles[self._is_here] == HERE_IN_HEAD_CYCLE
        self._may = copy.modals[self._is_here] < 0
        self._all_rigid = not subjective.varying[np.abs(copy.modals[: len(self._inner)])].any()

    @functools.cached_property
    def _clasp(self) -> Clasp:
        clasp = Clasp(SWEEPING, self._oversight)
        clasp.add(choices(self._atoms), self._copy.rule_words)
        return clasp

    def unfounded_belief_set(self, view: Statuses) -> Model | None:
        """A belief set in which some belief rests on itself; None if the view is founded."""
        if self._all_rigid:
            return None  # the generator's rules of derivability are exact then
        modals = self._copy.modals[~self._is_here]
        there = claims(modals, view) == (modals > 0)
        believed = there[: len(self._inner)]
        founded = self._least_fixpoint(there, believed, np.zeros_like(believed))
        assert founded is not None
        if (founded == believed).all() or not self._is_smaller_view(there, believed, founded):
            return None
        lost = self._inner[np.argmax(believed & ~founded)]
        witness = self._clasp.model(
            [*self._assume(there, founded, None), -lost], self._copy.atom_count
        )
        assert witness is not None
        modals = self._modals
        return np.concatenate(
            [[False], witness[self._there_atoms], claims(modals, view) == (modals > 0)]
        )

    def _is_smaller_view(self, there: Mask, believed: Mask, founded: Mask) -> bool:
        # Where a disjunction lies in the cycle, a belief set has several least subsets, and none of
        # them need lack all the atoms that some lack. So each set of such M atoms is tried.
        suspects = np.flatnonzero(believed & ~founded & self._entangled)
        return not len(suspects) or any(
            self._can_drop(there, believed, np.isin(np.arange(len(believed)), dropped))
            for size in range(len(suspects), -1, -1)
            for dropped in itertools.combinations(suspects, size)
        )

    def _least_fixpoint(
        self, there: Mask, believed: Mask, founded: Mask, lacking: Mask | None = None
    ) -> Mask | None:
        """Founds what follows from what is founded. None if no subset lacks the given atoms."""
        lenient = self._may & ~self._entangled
        while (founded != believed).any():
            statuses = self._clasp.statuses(self._assume(there, founded, lacking), self._inner)
            if statuses is None:
                return None
            follows = believed & np.where(lenient, statuses != FALSE, statuses == KNOWN)
            if not (follows & ~founded).any():
                break
            founded = founded | follows
        return founded

    def _can_drop(self, there: Mask, believed: Mask, dropped: Mask) -> bool:
        kept = believed & self._entangled & ~dropped
        founded = self._least_fixpoint(there, believed, kept, dropped)
        if founded is None or (founded == believed).all():
            return False
        return not dropped.any() or self._belief_sets(there, founded, dropped) == self._belief_sets(
            there, believed, None
        )

    def _belief_sets(self, there: Mask, founded: Mask, lacking: Mask | None) -> set[bytes]:
        """Those that have a subset which is a model here, and lacks the given atoms."""
        models = self._clasp.models(self._assume(there, founded, lacking), self._copy.atom_count)
        return {np.frombuffer(model, np.uint8)[self._there_atoms].tobytes() for model in models}

    def _assume(self, there: Mask, founded: Mask, lacking: Mask | None) -> NDArray[np.int64]:
        absent = self._inner[:0] if lacking is None else self._inner[lacking]
        return np.concatenate([signed(self._atoms, np.concatenate([there, founded])), -absent])

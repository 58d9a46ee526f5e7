"""Restates a component's subjective atoms as claims, so that search treats K and M alike."""

import numpy as np
from numpy.typing import NDArray

from ...core import native
from ...core.program import Program
from .clasp import Words, choices


class SubjectiveAtoms:
    """A true K a *claims* that every belief set has a, and a false M a that none has."""

    def __init__(self, program: Program) -> None:
        varying, shaping = (
            array.view(np.bool_) for array in native.call("classify_atoms", program.words)
        )
        self.program = program
        self.atoms = np.arange(program.atom_count + 1, program.last_atom + 1)
        self.claimed = program.modals
        """The literal that each claims."""
        self.claims = np.sign(self.claimed) * self.atoms
        """The literal that makes each claim."""
        self.varying: NDArray[np.bool_] = varying
        """By atom: whether it can differ between the belief sets of one candidate."""
        self.rigid = ~varying[np.abs(self.claimed)]
        self.shaping = shaping
        """Whether the belief sets depend on each. The others can only rule a candidate out."""

    def made_in(self, model: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return model[self.atoms] == (self.claimed > 0)

    def upheld_in(self, model: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return model[np.abs(self.claimed)] == (self.claimed > 0)

    def with_free_guesses(self) -> Words:
        return np.concatenate([choices(self.atoms), self.program.rule_words])

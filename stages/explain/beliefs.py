"""Loads a slice into clingo under one world view, so that its belief sets can be asked about."""

from ..engine.language.tree import NOTS
from ..engine.language.values import Atom
from .checked_solver import CheckedSolver
from .ground import GroundLiteral, GroundPart, Instance
from .ground_text import FALSE, TRUE, View, Writer
from .slices import Slice


class Beliefs(CheckedSolver):
    """A solver whose stable models are the belief sets of a slice.

    Each constraint has a switch, which shows whether it matters. `everywhere` turns them all on.
    """

    def __init__(self, part: Slice, view: View) -> None:
        self.slice = part
        self._view = view
        writer = Writer(part, self._reduced)
        constraints = [instance for instance in part.instances if instance.is_constraint]
        reads = dict.fromkeys(part.parts())
        observed = [read for read in reads if not isinstance(read, GroundLiteral) or read.modality]
        rules = (instance for instance in part.instances if not instance.is_constraint)
        self.lines = [*writer.choices(), *dict.fromkeys(map(writer.rule, rules))]
        switched = [f"{{c({n})}}. {writer.rule(c, f'c({n})')}" for n, c in enumerate(constraints)]
        watching = [f"o({n}) :- {writer.part(read)}." for n, read in enumerate(observed)]
        super().__init__([*self.lines, *switched, *watching], writer.checks)
        self.lines += map(writer.rule, constraints)
        """The slice's reduct."""
        atoms, watched = self.numbered("a"), self.numbered("o")
        self._atoms = {atom: atoms.get(number, -self.true) for atom, number in part.atoms.items()}
        self._parts = {read: watched.get(n, -self.true) for n, read in enumerate(observed)}
        self.switches: dict[int, Instance] = {
            literal: constraints[number] for number, literal in self.numbered("c").items()
        }
        self.everywhere = -self.any_of(-switch for switch in self.switches)

    def atom(self, atom: Atom) -> int:
        return self.literal(GroundLiteral(atom))

    def literal(self, part: GroundPart) -> int:
        if part in self._parts:
            return self._parts[part]
        if isinstance(part, GroundLiteral) and part.atom in self._atoms:
            return self._atoms[part.atom] * (-1 if part.nots == 1 else 1)
        return self.true if self.slice.demand.truth(part) else -self.true

    def _reduced(self, literal: GroundLiteral, name: str) -> str:
        status = self._view.get(name, "false")
        holds = status == "known" if literal.modality == "k" else status != "false"
        if not self.slice.demand.is_k15 or holds != (literal.modality == "k"):
            return TRUE if holds != (literal.nots == 1) else FALSE
        return NOTS[literal.nots or (2 if literal.modality == "m" else 0)] + name

    def covers(self, part: GroundPart) -> bool:
        if isinstance(part, GroundLiteral) and not part.modality:
            return part.atom in self._atoms
        return part in self._parts

"""Asks clingo about the stable models of a ground program, under assumptions."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import clingo

from ..base.waiting import interruptibly
from .errors import GaveUpError

_FEW_RULES = 200
_ASKED_AT_ONCE = 32


class Solver:
    """Holds one ground program for many questions. Its literals are clingo's own numbers."""

    def __init__(self, lines: Iterable[str], most_conflicts: int | None = None) -> None:
        lines = list(lines)
        self._is_small = len(lines) < _FEW_RULES
        # With its equivalence preprocessing on, clasp gets a rare program wrong.
        options = ["--eq=0", "--models=0", f"--solve-limit={most_conflicts or 'umax'}"]
        self._control = clingo.Control(options, lambda _code, _message: None)
        self._control.enable_cleanup = False
        self._control.add("\n".join([*lines, "t."]))
        self._control.ground([("base", [])])
        self.true = self.numbered("t", 0)[0]
        self.core: set[int] = set()
        """After finding no model: the assumptions that are to blame."""

    def numbered(self, name: str, arity: int = 1) -> dict[int, int]:
        """The literal of each atom `name(N)` that the grounder kept."""
        return {
            atom.symbol.arguments[0].number if arity else 0: atom.literal
            for atom in self._control.symbolic_atoms.by_signature(name, arity)
            if atom.literal
        }

    def any_of(self, literals: Iterable[int]) -> int:
        with self._adding() as backend:
            either = backend.add_atom()
            for literal in literals:
                backend.add_rule([either], [literal])
        return either

    def free_atom(self) -> int:
        with self._adding() as backend:
            backend.add_rule([atom := backend.add_atom()], choice=True)
        return atom

    def forbid(self, literals: Iterable[int]) -> None:
        with self._adding() as backend:
            backend.add_rule([], list(literals))

    @contextlib.contextmanager
    def _adding(self) -> Iterator[clingo.Backend]:
        with self._control.backend() as backend:
            yield backend
            # clasp numbers atoms of its own from the last that it kept.
            backend.add_rule([backend.add_atom()])

    def model(self, assumptions: Sequence[int], asked: Iterable[int] = ()) -> set[int] | None:
        """Returns the asked literals that hold in one model, or None if there is no model."""
        found: list[set[int]] = []

        def note(model: clingo.Model) -> bool:
            found.append({n for n in asked if model.is_true(abs(n)) == (n > 0)})
            return False

        def solve() -> None:
            result = self._control.solve(list(assumptions), on_model=note, on_core=self.core.update)
            if result.unknown:
                raise GaveUpError

        self.core = set()
        solve() if self._is_small else interruptibly(solve, stop=self._control.interrupt)
        return found[0] if found else None

    def can(self, *assumptions: int) -> bool:
        return self.model(assumptions) is not None

    def attainable(self, assumptions: Sequence[int], asked: Iterable[int]) -> set[int]:
        """Returns each asked literal that holds in at least one model."""
        wanted, found = list(asked), set[int]()
        # A model has one of a blank's values, so asking for all at once would be quadratic.
        for start in range(0, len(wanted), _ASKED_AT_ONCE):
            left = set(wanted[start : start + _ASKED_AT_ONCE])
            while left and (more := self.model([*assumptions, self.any_of(left)], left)):
                found |= more
                left -= more
        return found

    def least(self, fixed: Sequence[int], optional: Sequence[int], tries: int = 0) -> list[int]:
        """Of optional assumptions that leave no model, some that still leave none.

        The first are dropped first. None of the rest can be, unless `tries` ran out.
        """
        needed, left, tried = [], list(optional), 0
        if not self.can(*fixed, *left):
            left = [literal for literal in left if literal in self.core]
        while left and not (tries and tried == tries):
            tried += 1
            first, *left = left
            if self.can(*fixed, *needed, *left):
                needed.append(first)
            else:
                left = [literal for literal in left if literal in self.core]
        return needed + left

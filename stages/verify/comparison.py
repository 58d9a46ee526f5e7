"""Holds a run's world views against those that clingo finds."""

from collections.abc import Callable, Iterator

from .claims import Row, Statuses
from .ground_rules import is_tight
from .limits import CannotCheckError
from .reduct import FALSE
from .view_finder import OTHERS, View, ViewFinder

MOST_DIFFERENCES = 20
_MOST_VIEWS_PASSED_OVER = 200


class Comparison:
    """Pairs the run's world views with clingo's, each of which stands for at most one."""

    def __init__(self, finder: ViewFinder, atoms: dict[Row, list[int]], semantics: str) -> None:
        self._finder, self._atoms, self._semantics = finder, atoms, semantics
        self._unlisted = finder.switch()
        self.is_exact = semantics != "faeel" or is_tight(finder.program)
        """Whether each of clingo's world views so far is known to be founded, or maximal."""

    def match(self, claimed: Statuses, alone: bool = True) -> View | None:
        """Finds a world view with these statuses. If `alone`, no later match can use it."""
        wanted: dict[int, str] = {}
        for row, atoms in self._atoms.items():
            status, *others = claimed.get(row, [FALSE])
            if len(atoms) == 1 and (others or wanted.setdefault(atoms[0], status) != status):
                return None
        if not claimed.keys() <= self._atoms.keys():
            return None
        for view in self._views(wanted):
            if self._statuses(view) == claimed:
                if alone:
                    self._finder.forbid([self._unlisted, *view.literals])
                return view
        return None

    def has_another(self, share: float = OTHERS) -> bool:
        return next(self._views(None, share), None) is not None

    def differences(self, claimed: Statuses, spell: Callable[[Row], str]) -> Iterator[str]:
        """Says how the statuses differ from one world view that is not yet matched."""
        if not (view := next(self._views(None), None)):
            yield "clingo finds no world view that is left for it"
            return
        found = self._statuses(view)
        rows = [row for row in claimed | found if claimed.get(row) != found.get(row)]
        for row in rows[:MOST_DIFFERENCES]:
            stored, true = (" and ".join(side.get(row, [FALSE])) for side in (claimed, found))
            yield f"{spell(row)} is stored as {stored}, and clingo finds it {true}"
        if len(rows) > MOST_DIFFERENCES:
            yield f"{len(rows) - MOST_DIFFERENCES:,} more rows differ"

    def _views(self, wanted: dict[int, str] | None, share: float = 1) -> Iterator[View]:
        passed = self._finder.switch()
        for _ in range(_MOST_VIEWS_PASSED_OVER):
            if not (view := self._finder.find([self._unlisted, passed], wanted, share)):
                return
            if self._may_be_maximal(view):
                yield view
            self._finder.forbid([passed, *view.literals])
        raise CannotCheckError("too many world views had to be tried")

    def _may_be_maximal(self, view: View) -> bool:
        if self._semantics != "s16":
            return True
        finder, guesses = self._finder, self._finder.program.guesses
        unknowing = [-g if guesses[g].is_k else g for g in finder.program.compared]
        held = set(view.literals)
        finder.forbid([gains := finder.switch(), *(-n for n in unknowing if n not in held)])
        try:
            return not finder.find([gains, *held.intersection(unknowing)], share=OTHERS)
        except CannotCheckError:
            self.is_exact = False
            return True

    def _statuses(self, view: View) -> Statuses:
        found = {
            row: sorted(status for atom in atoms if (status := view.statuses[atom]) != FALSE)
            for row, atoms in self._atoms.items()
        }
        return {row: statuses for row, statuses in found.items() if statuses}

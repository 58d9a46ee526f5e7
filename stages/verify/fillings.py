"""Rules out the stable models that no filling of the blanks gives.

To clingo each comparison of a blank is a free atom. Whenever it finds a model, z3 is asked whether
the comparisons can come out that way together. If not, a few that conflict are forbidden.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from .formulas import NOT, Formula, Open, is_variable, parts_of
from .limits import CannotCheckError

if TYPE_CHECKING:
    from .smt import Solver

Nogood = tuple[int, ...]
"""Literals that cannot all hold."""
HOPE = 0
"""Ends a nogood that z3 could neither prove nor refute. A search first hopes to do without such
truths. If it then finds nothing, it must try again with them."""
_MOST_HOPES = 12


class Fillings:
    """Knows which formula each free atom stands for, and remembers what z3 said of them."""

    def __init__(self, tick: Callable[[], None]) -> None:
        self.meanings: dict[int, Formula] = {}
        self.groups: list[list[int]] = []
        """The atoms whose formulas share a blank, directly or through others."""
        self.implied: dict[int, int] = {}
        """For a literal, one that follows from it, as clingo has been told."""
        self._tick, self._solver = tick, list["Solver"]()
        self._conflicts: dict[tuple[int, ...], Nogood] = {}
        self._hopes = Counter[int]()

    def find_groups(self) -> None:
        self.groups = list(self._connected(list(self.meanings)))

    def _connected(self, literals: Sequence[int]) -> Iterable[list[int]]:
        variables = {
            literal: list(filter(is_variable, parts_of([self.meanings[abs(literal)]])))
            for literal in literals
        }
        users = defaultdict[Open, list[int]](list)
        for literal, own in variables.items():
            for variable in own:
                users[variable].append(literal)
        seen = set[int]()
        for first in (literal for literal in literals if literal not in seen):
            seen.add(first)
            for literal in (group := [first]):
                for other in (x for own in variables[literal] for x in users.pop(own, ())):
                    group += [other] * (other not in seen)
                    seen.add(other)
            yield group

    def conflicts(
        self, groups: Iterable[list[int]], is_true: Callable[[int], bool], may_hope: bool
    ) -> list[Nogood]:
        """Returns a nogood for each group whose truths no filling is known to give."""
        found = []
        for group in groups:
            literals = tuple(atom if is_true(atom) else -atom for atom in group)
            weaker = set(map(self.implied.get, literals))
            literals = tuple(literal for literal in literals if literal not in weaker)
            if literals not in self._conflicts:
                self._conflicts[literals] = self._conflict(literals)
                self._hopes[group[0]] += HOPE in self._conflicts[literals]
            if HOPE in (nogood := self._conflicts[literals]) and (
                not may_hope or self._hopes[group[0]] > _MOST_HOPES
            ):
                raise CannotCheckError("z3 could not settle some comparisons of blanks")
            found += [nogood] if nogood else []
        return found

    def _conflict(self, literals: Sequence[int]) -> Nogood:
        if (answer := self._ask(literals)) is None:
            return (*literals, HOPE)
        return () if answer else tuple(self._needed([], literals, False))

    def _needed(self, kept: list[int], literals: Sequence[int], is_new: bool) -> list[int]:
        """Junker's QuickXplain: returns few of `literals` that still conflict with `kept`."""
        if is_new and self._ask(kept) is False:
            return []
        if len(literals) == 1:
            return list(literals)
        first, second = literals[: len(literals) // 2], literals[len(literals) // 2 :]
        of_second = self._needed([*kept, *first], second, True)
        return self._needed([*kept, *of_second], first, bool(of_second)) + of_second

    def _ask(self, literals: Sequence[int]) -> bool | None:
        truths = [
            self.meanings[n] if n > 0 else Formula(NOT, (self.meanings[-n],)) for n in literals
        ]
        return self._satisfiable(truths)

    def may_hold(self, truths: Sequence[Formula]) -> bool:
        return self._satisfiable(truths) is not False

    def _satisfiable(self, truths: Sequence[Formula]) -> bool | None:
        if not self._solver:
            from .smt import Solver  # z3 is slow to import

            self._solver.append(Solver())
        self._tick()
        return self._solver[0].is_satisfiable(truths)

"""Finds a filling that has no belief set in a world view.

With the world view's K and M put in, the belief sets are the stable models of an ordinary program.
Its components are independent, so each is searched by itself, and those that are alike only once.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ..core.alike import alike_components
from ..core.flat_rules import rules_of
from ..core.ground_program import FACT, GroundProgram
from ..core.program import Indices, Program, Simplified, Statuses, propagate
from .refinement import Refinement, denied_in_loop, dependencies

Roles = NDArray[np.uint8]
"""For each watched atom: 0, or its part in a filling."""
_SWITCH, _VALUE = 1, 2
Search = Callable[[Program, Roles], list[int] | None]


class Exclusions:
    """Searches the world views of one program, and remembers the components that passed."""

    def __init__(self, ground: GroundProgram, watch: Callable[[], None]) -> None:
        self._program, self._watch = ground.program, watch
        self._roles: Roles = np.zeros(ground.program.watched_count, np.uint8)
        self._passed: set[tuple[bytes, bytes]] = set()
        inputs = [(rows.atoms, _VALUE if rows.is_cells else _SWITCH) for rows in ground.blanks]
        for atoms, role in inputs + ([(ground.tests.atoms, _SWITCH)] if ground.tests else []):
            self._roles[atoms[atoms > FACT] - 1] = role

    def filling_excluded_in(self, view: Statuses) -> list[int] | None:
        """Returns literals of watched atoms, such that no filling with them has a belief set."""
        if not self._roles.any():
            return None
        reduct = propagate(self._program, solved=view)
        return self._in_parts(reduct, self._roles, self._in_component)

    def _in_parts(self, whole: Simplified | None, roles: Roles, search: Search) -> list[int] | None:
        assert whole is not None  # a world view has a belief set

        def labels_of(atoms: Indices) -> Roles | None:
            return labels if (labels := roles[atoms]).any() else None

        for shape, alike in alike_components(whole, labels_of):
            atoms = alike[0]
            if (key := (shape.words.tobytes(), roles[atoms].tobytes())) not in self._passed:
                self._watch()
                if (found := search(shape, roles[atoms])) is not None:
                    return [(int(atoms[abs(n) - 1]) + 1) * (1 if n > 0 else -1) for n in found]
                self._passed.add(key)
        return None

    def _in_component(self, shape: Program, roles: Roles) -> list[int] | None:
        """Keeps the constraints and the loops through negation, and the rules that they need.

        The rest has a stable model whatever those do. Without it, a component often falls apart.
        """
        rules = list(rules_of(shape))
        graph = dependencies(rules)
        strict = [rule for rule in rules if not rule.head or denied_in_loop(rule, graph)]
        if not strict:
            return None
        needed = graph.below(abs(literal) for rule in strict for literal in rule.body)
        keep = np.array([not rule.head or rule.head[0] in needed for rule in rules])
        return self._in_parts(propagate(shape, keep), roles, self._by_refinement)

    def _by_refinement(self, shape: Program, roles: Roles) -> list[int] | None:
        switches, values = ((np.flatnonzero(roles == r) + 1).tolist() for r in (_SWITCH, _VALUE))
        return Refinement(shape, switches, values, self._watch).excluded_filling()

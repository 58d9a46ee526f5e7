"""Finds the least and the greatest totals over one world view's belief sets.

With the world view's K and M put in, the belief sets are the stable models of an ordinary program.
Its components choose independently, so each total's extreme is the sum of theirs.
"""

import functools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ....base.waiting import interruptibly
from ...core import native
from ...core.program import (
    UNSOLVED,
    Cut,
    Indices,
    Program,
    Statuses,
    cut_independent_parts,
    propagate,
)
from .wide_sums import Wide, add_by_group, halves, widened

MOST_LANES = 2**16


class Terms(NamedTuple):
    """Lists the possible rows of a bound, each with its atom, its group and its weight."""

    atoms: Indices
    """Watched atoms of the ground program, from 1."""
    groups: Indices
    weights: Indices

    def only(self, chosen: np.ndarray | slice) -> "Terms":
        return Terms(*(column[chosen] for column in self))


class Effort(NamedTuple):
    direct_rows: int = 0
    enumerated_shares: int = 0
    diagram_shares: int = 0
    searched_shares: int = 0
    distinct_shares: int = 0


class Components(NamedTuple):
    cut: Cut
    component_of: Indices
    local_atom: Indices
    """Both are by atom of the ground program."""


@dataclass
class BeliefSets:
    """Finds the extremes of totals in one world view. It cuts the reduct up once for all bounds."""

    _program: Program
    _view: Statuses
    _most_lanes: int
    _watch: Callable[[], None]

    def add_extremes(self, terms: Terms, least: Wide, greatest: Wide) -> Effort:
        """Adds to each group's two totals."""
        if not len(terms.atoms):
            return Effort()
        cut, component_of, local_atom = self._components
        shapes = cut.shapes
        # As `Term` in native/extremes.h.
        packed = np.stack(
            [component_of[terms.atoms], terms.groups, local_atom[terms.atoms], terms.weights], 1
        )
        assert packed[:, 0].min() >= 0
        solved, *arrays = interruptibly(
            lambda: native.call(
                "extremes",
                *(packed, len(packed), cut.shape_of, len(cut.shape_of)),
                *(shapes.words, shapes.starts, cut.shape_count, self._most_lanes),
            ),
            lambda _seconds: self._watch(),
        )
        lone, groups, problems, statements, starts, extremes = (a.view(np.int64) for a in arrays)
        extremes = extremes.reshape(-1, 2, 2)
        for problem in np.flatnonzero(solved == 0).tolist():
            shape, *pairs = statements[starts[problem] : starts[problem + 1]].tolist()
            extremes[problem] = [halves(total) for total in self._search(shapes.at(shape), pairs)]

        # A possible row holds in one belief set and fails in another.
        direct = terms.only(lone)
        for side, (totals, pick) in enumerate([(least, np.minimum), (greatest, np.maximum)]):
            add_by_group(totals, direct.groups, widened(pick(direct.weights, 0)))
            add_by_group(totals, groups, extremes[problems, side])
        searched, enumerated, by_diagram = np.bincount(solved[problems], minlength=3).tolist()
        return Effort(len(lone), enumerated, by_diagram, searched, len(solved))

    @functools.cached_property
    def _components(self) -> Components:
        program = self._program
        assert (self._view != UNSOLVED).all()
        reduct = propagate(program, solved=self._view)
        assert reduct is not None
        cut = cut_independent_parts(reduct.program)
        widths, atoms = np.diff(cut.watched_offsets), reduct.origins[cut.watched] + 1
        component_of, local_atom = np.full((2, program.watched_count + 1), -1)
        component_of[atoms] = np.repeat(np.arange(len(widths)), widths)
        local_atom[atoms] = np.arange(len(atoms)) - np.repeat(cut.watched_offsets[:-1], widths) + 1
        return Components(cut, component_of, local_atom)

    def _search(self, shape: Program, pairs: list[int]) -> tuple[int, int]:
        from .optimization import least_sum  # most bounds search nothing

        weights: Counter[int] = Counter()
        for atom, weight in zip(pairs[::2], pairs[1::2], strict=True):
            weights[atom] += weight
        negated = {atom: -weight for atom, weight in weights.items()}
        return least_sum(shape, weights, self._watch), -least_sum(shape, negated, self._watch)

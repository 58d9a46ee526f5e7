"""Counts, for every unknown, the shown answers that it decides in one world view.

The unknowns are numbered: first the listed blanks and optional rows, then one for each entry of
the exact values, among which are the blanks that are ranges.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..engine.core.alike import alike_components, groups_of
from ..engine.core.ground_program import FACT, GroundProgram
from ..engine.core.program import POSSIBLE, Indices, Program, Statuses, propagate
from .influence import Cluster, Influence, influences
from .null_values import NullRows


class Counts(NamedTuple):
    """For each unknown: how many answers it decides, one of them, and whether that is sure."""

    answers: Indices
    example: Indices
    """A position among all the shown atoms."""
    is_exact: NDArray[np.bool_]


class AnswerCounter:
    """Components that are alike in shape, unknowns and statuses are worked out once.

    `shown` has the number of shown atoms for each watched atom, and `example_of` one of them.
    """

    def __init__(
        self,
        ground: GroundProgram,
        shown: Indices,
        example_of: Indices,
        null_rows: NullRows,
        watch: Callable[[], None],
    ) -> None:
        self._ground, self._shown, self._example_of = ground, shown, example_of
        self._null_rows, self._watch = null_rows, watch
        width = ground.program.watched_count
        self._is_formula = np.zeros(width, np.bool_)
        self._is_formula[null_rows.atoms[null_rows.atoms > FACT] - 1] = True
        self.starts = np.cumsum([0, *(len(blanks.rows) for blanks in ground.blanks)])
        """The first number of each of the ground program's `blanks`, and of the exact values."""
        self._group_of = np.full(width, -1)
        """For a watched atom: its listed unknown, or after those its cluster."""
        for start, blanks in zip(self.starts, ground.blanks, strict=False):
            atoms = blanks.atoms.reshape(len(blanks.rows), -1) if len(blanks.rows) else blanks.atoms
            # A cell with one value to try decides nothing. Its atom only says that its row exists.
            if not blanks.is_cells or atoms.size > len(blanks.rows):
                self._group_of[atoms[atoms > FACT] - 1] = start + np.nonzero(atoms > FACT)[0]
        self._turn_of, self._kind_of = np.zeros((2, width), np.int64)
        if tests := ground.tests:
            from .moves import find_moves  # most tables have no range

            self._moves = moves = find_moves(tests, watch)
            own = tests.atoms > FACT
            atoms, clusters = tests.atoms[own] - 1, moves.cluster_of[own]
            self._group_of[atoms] = self.starts[-1] + clusters
            self._turn_of[atoms], self._kind_of[atoms] = moves.turn_of[own], moves.kind_of[clusters]

    def counts_in(self, view: Statuses) -> Counts:
        exact, shown = self._ground.exact, self._shown
        count = self.starts[-1] + (exact.count if exact else 0)
        counts = Counts(np.zeros(count, np.int64), np.zeros(count, np.int64), np.ones(count, bool))
        nulls = [np.empty((2, 0), np.int64)]
        simplified = propagate(self._ground.program)
        assert simplified is not None
        for shape, atoms in alike_components(simplified, lambda atoms: self._labels(atoms, view)):
            self._watch()
            own = atoms[0]
            for which, (outputs, is_exact) in self._influences(shape, atoms, view):
                if not len(local := np.array(sorted(outputs), np.int64) - 1):
                    continue
                # The tests of one blank may lie in several components.
                np.add.at(counts.answers, which, shown[own[local]].sum())
                counts.is_exact[which] &= is_exact
                if len(plain := local[shown[own[local]] > 0]):
                    example = plain[np.argmax(view[own[plain]] == POSSIBLE)]
                    counts.example[which] = self._example_of[atoms[:, example]]
                if len(formulas := local[self._is_formula[own[local]]]):
                    pairs = np.repeat(which, len(formulas)), atoms[:, formulas].ravel() + 1
                    nulls.append(self._null_rows.chosen_by(*pairs))
        if len(self._null_rows.rows):
            self._add_nulls(counts, nulls, view)
        return counts

    def _add_nulls(self, counts: Counts, chosen: list[Indices], view: Statuses) -> None:
        from .moves import are_firm

        blanks, rows = self._null_rows.computed_from(view)
        computed = np.stack([self.starts[-1] + blanks, rows])
        unknowns, rows = np.hstack([*chosen, computed[:, ~are_firm(self._ground.exact, blanks)]])
        count = len(counts.answers)
        rows, unknowns = np.divmod(np.unique(rows * count + unknowns), count)
        is_first = counts.answers[unknowns] == 0
        counts.example[unknowns[is_first]] = rows[is_first]
        np.add.at(counts.answers, unknowns, 1)

    def _labels(self, atoms: Indices, view: Statuses) -> Indices | None:
        groups, shown = self._group_of[atoms], self._shown[atoms] << 1 | self._is_formula[atoms]
        if not (groups >= 0).any() or not shown.any():
            return None
        labels = _first_positions(groups) << 35 | shown << 2 | view[atoms]
        if not self._ground.tests:
            return labels
        return np.hstack([labels, self._kind_of[atoms] << 32 | self._turn_of[atoms]])

    def _influences(
        self, shape: Program, atoms: Indices, view: Statuses
    ) -> Iterator[tuple[Indices, Influence]]:
        """Yields what each unknown of the first component does, and its twin in every component."""
        own, ranged = atoms[0], self.starts[-1]
        listed, clusters, numbers = [], [], []
        for group, local in groups_of(self._group_of[own]):
            twins = self._group_of[atoms[:, local[0]]]
            if 0 <= group < ranged:
                listed.append((local + 1).tolist())
                numbers.append(twins)
            elif group >= ranged:
                turns = zip(self._turn_of[own[local]].tolist(), (local + 1).tolist(), strict=True)
                moves = self._moves.kinds[self._kind_of[own[local[0]]]]
                clusters.append(Cluster(dict(turns), moves))
                firsts = self._moves.first_blanks[twins - ranged]
                numbers += [ranged + self._moves.blanks[firsts + at] for at in range(len(moves))]
        wanted = set((np.flatnonzero(self._shown[own] | self._is_formula[own]) + 1).tolist())
        found = influences(shape, view[own], listed, clusters, wanted, self._watch)
        return zip(numbers, found, strict=True)


def _first_positions(groups: Indices) -> Indices:
    """For each atom of a group, where that group first occurs in its component; else -1."""
    components = np.arange(len(groups))[:, None]
    keys = (groups * len(groups) + components).ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    positions = (first % groups.shape[1])[inverse].reshape(groups.shape)
    return np.where(groups >= 0, positions, -1)

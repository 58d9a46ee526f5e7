"""Finds the blanks that decide shown values which are published as null.

Such a row may be known in every filling. Its value is still an answer, and rests on the blanks
that it is computed from, and on those that choose among its formulas.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..engine.core.ground_program import FACT, GroundProgram
from ..engine.core.program import FALSE, Indices, Statuses, spans
from ..engine.exact.exact_values import BLANK, ExactValues


class NullRows:
    """Lists the formulas' own atoms, each with its published row among all the shown atoms."""

    def __init__(self, ground: GroundProgram) -> None:
        self._exact, start = ground.exact, len(ground.named.atoms)
        found: list[NDArray[Any]] = [np.empty((2, 0), np.int64)]
        codes: list[NDArray[Any]] = [np.empty((3, 0), np.int64)]
        for shown in ground.columns:
            if unmerged := shown.unmerged:
                own = np.stack([unmerged.atoms, start + unmerged.rows])
                masks = [shown.values.rest_on_blanks(column) for column in unmerged.arguments]
                found.append(own[:, np.any(masks, axis=0)])
                for column, mask in zip(unmerged.arguments, masks, strict=True):
                    codes.append(np.vstack([own, column])[:, mask & self._exact.holds(column)])
            start += len(shown.atoms)
        atoms, self.rows = np.hstack(found)
        order = np.argsort(atoms)
        self.atoms, self._rows_of_atoms = atoms[order], self.rows[order]
        self._formulas = np.hstack(codes)

    def chosen_by(self, unknowns: Indices, atoms: Indices) -> Indices:
        """Takes pairs of an unknown and an atom that it changes. Returns them with rows instead."""
        starts = np.searchsorted(self.atoms, atoms)
        counts = np.searchsorted(self.atoms, atoms, "right") - starts
        return np.stack([np.repeat(unknowns, counts), self._rows_of_atoms[spans(starts, counts)]])

    def computed_from(self, view: Statuses) -> Indices:
        """Returns pairs of a blank's entry and a row, for the formulas that are not false."""
        atoms, rows, codes = self._formulas
        holds = atoms == FACT
        holds[atoms > FACT] = view[atoms[atoms > FACT] - 1] != FALSE
        return _blanks_of(self._exact, codes[holds] - self._exact.first, rows[holds])


def _blanks_of(exact: ExactValues, parts: Indices, rows: Indices) -> Indices:
    entries, found = exact.entries, [np.empty((2, 0), np.int64)]
    while len(parts):
        rows, parts = np.divmod(np.unique(rows * exact.count + parts), exact.count)
        is_blank = entries.sign[parts] == BLANK
        found.append(np.stack([parts[is_blank], rows[is_blank]]))
        parts, rows = parts[~is_blank], np.tile(rows[~is_blank], 2)
        codes = np.concatenate([entries.left[parts], entries.right[parts]])
        has_blank = exact.holds(codes)
        has_blank[has_blank] = entries.has_blank[codes[has_blank] - exact.first]
        parts, rows = codes[has_blank] - exact.first, rows[has_blank]
    return np.hstack(found)

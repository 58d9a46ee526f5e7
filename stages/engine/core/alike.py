"""Groups the components of a program that are equal in their shape and in their atoms' labels."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .program import Indices, Program, Simplified, cut_independent_parts


def alike_components(
    simplified: Simplified, labels_of: Callable[[Indices], NDArray[Any] | None]
) -> Iterator[tuple[Program, Indices]]:
    """Yields a shape, and a row of watched atoms for each of some components labelled alike.

    The atoms are those of the program before it was simplified, from 0. `labels_of` is given such
    rows, and returns a label for each atom, or None if these components are of no interest.
    """
    cut = cut_independent_parts(simplified.program)
    shapes = cut.shapes
    watched, widths = simplified.origins[cut.watched], shapes.watched_counts
    for shape, components in groups_of(cut.shape_of):
        atoms = watched[cut.watched_offsets[components][:, None] + np.arange(widths[shape])]
        if (labels := labels_of(atoms)) is not None:
            yield from ((shapes.at(shape), atoms[alike]) for alike in equal_rows(labels))


def equal_rows(rows: NDArray[Any]) -> list[Indices]:
    """Returns, for each distinct row, where it stands."""
    if (rows == rows[0]).all():
        return [np.arange(len(rows))]
    keys = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}")[:, 0]
    return [alike for _, alike in groups_of(np.unique(keys, return_inverse=True)[1])]


def groups_of(numbers: NDArray[Any]) -> Iterator[tuple[int, Indices]]:
    """Yields each distinct number, and where it stands."""
    order = np.argsort(numbers, kind="stable")
    distinct, starts = np.unique(numbers[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)

"""Rules out the g94 world views that faeel or s16 reject, by comparing those of one shape."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core import native
from ..core.program import COMPARED, KNOWN, Program, Shapes, Statuses, claims, shapes_between

Mask = NDArray[np.bool_]

_MOST_PAIRS_AT_ONCE = 2**22


class Judged(NamedTuple):
    """Says which of a shape's g94 world views were rejected, and holds the others."""

    unfounded: Mask
    not_maximal: Mask
    world_views: Statuses


def with_here_copies(shapes: Shapes) -> tuple[Shapes, Mask]:
    """As `write_with_here_copy` in native/planner.h, for each shape."""
    words, offsets, enumerable = native.call(
        "add_here_copies", shapes.words, shapes.starts, len(shapes.starts)
    )
    return shapes_between(words.view(np.int32), offsets.view(np.int64)), enumerable.view(np.bool_)


def judge(shape: Program, views: Statuses) -> Judged:
    """`views` has a row for every g94 world view of the shape, or of it with its here-copy."""
    width = shape.watched_count
    unfounded = not_maximal = np.zeros(len(views), np.bool_)
    if len(views) > 1 and views.shape[1] > width:
        there = np.unique(views[:, :width], axis=0, return_inverse=True)[1].ravel()
        unfounded = np.isin(there, there[views[:, width] == KNOWN])
    elif len(views) > 1 and (compared := shape.roles == COMPARED).any():
        not_maximal = _strict_supersets(claims(shape.modals[compared], views))
    return Judged(unfounded, not_maximal, views[~(unfounded | not_maximal), :width])


def _strict_supersets(sets: Mask) -> Mask:
    """Which rows have another row as a strict subset."""
    packed, sizes = np.packbits(sets, axis=1), sets.sum(axis=1)
    beaten = np.zeros(len(sets), np.bool_)
    for size in sorted(set(sizes.tolist()))[:-1]:
        least = packed[(sizes == size) & ~beaten]
        while len(least) and len(larger := np.flatnonzero((sizes > size) & ~beaten)):
            step = max(1, _MOST_PAIRS_AT_ONCE // (len(larger) * packed.shape[1]))
            missing = least[:step, None] & ~packed[larger]
            beaten[larger] = (~missing.any(axis=2)).any(axis=0)
            least = least[step:]
    return beaten

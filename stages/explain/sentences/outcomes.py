"""Follows a predicate once for all the rows of a large result, and keeps each distinct claim.

A batch then splits only by those claims. Otherwise each would follow the predicate again, and split
at every test in it.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from ...engine.language.enclosures import UnsettledError
from ..errors import CannotExplainError
from .batch import Batch, Group
from .claims import Claim, Joined, Test
from .expressions import ASKED, Cell
from .reading import Given
from .tables import Positions

FEWEST_ROWS = 5000


class _Outcomes(NamedTuple):
    claims: list[tuple[Claim, Batch]]
    """Each with a batch that found it."""
    exact: Positions
    """For each row of the result, the position of its claim."""
    rough: Positions
    """The same, but claims that differ only in their statements are one."""


def shared_claim(
    batch: Batch, key: Hashable, given: Given, find: Callable[[Batch], Claim]
) -> Claim:
    """Returns what `find` would for this batch."""
    cells = [own for own in given if isinstance(own, Cell) and own.row is ASKED]
    if not cells or len(cells) < len(given) or any(own.column.stored.null_count for own in cells):
        return find(batch)
    if (count := len(cells[0].column.stored)) < FEWEST_ROWS:
        return find(batch)
    if (key, given) not in batch.tables.shared:
        batch.tables.shared[key, given] = _outcomes(batch, count, find)
    if (outcomes := batch.tables.shared[key, given]) is None:
        return find(batch)
    claim, finder = outcomes.claims[
        batch.entry(outcomes.rough if batch.is_open else outcomes.exact, ASKED)
    ]
    batch.take_over(finder)
    return claim


def _outcomes(outer: Batch, count: int, find: Callable[[Batch], Claim]) -> _Outcomes | None:
    """Returns None if it reads other rows than the result's own, which later calls may meet too."""
    found = _Outcomes([], np.zeros(count, np.int64), np.zeros(count, np.int64))
    waiting, places = [Group(np.arange(count), {})], dict[Hashable, int]()
    while waiting:
        batch = Batch(outer.tables, waiting.pop(), waiting)
        try:
            claim = find(batch)
        except (CannotExplainError, UnsettledError):
            return None
        if not batch.has_only_own_rows:
            return None
        for is_exact, of_rows in ((True, found.exact), (False, found.rough)):
            form = is_exact, _form(claim, is_exact)
            of_rows[batch.rows] = places.setdefault(form, len(found.claims))
        batch.keep(np.zeros(0, np.int64))
        found.claims.append((claim, batch))
    return found


def _form(claim: Claim, is_exact: bool) -> Hashable:
    if isinstance(claim, Test):
        return claim
    parts = tuple(_form(part, is_exact) for part in claim.parts)
    needs_all = claim.needs_all if isinstance(claim, Joined) else None
    if is_exact:
        return claim.truth, needs_all, parts, claim.statements
    return (
        parts[0] if needs_all is not None and len(parts) == 1 else (claim.truth, needs_all, parts)
    )

"""The numbers that a run tried for one blank. Its record has only those of the whole column."""

import functools
from typing import TYPE_CHECKING

import numpy as np

from ..engine.core.names import Signature
from ..store.solves import StoredSolve

if TYPE_CHECKING:
    from ..engine.analysis.ranges import Numbers


class Tried:
    def __init__(self, solve: StoredSolve) -> None:
        self._solve = solve

    def of(self, signature: Signature, row: int) -> list[int] | None:
        """In order. None if all of the column's blanks got the same."""
        if signature not in self._by_row:
            return None
        rows, numbers = self._by_row[signature]
        return numbers[np.searchsorted(rows, row)].tolist()

    @functools.cached_property
    def _by_row(self) -> "dict[Signature, tuple[Numbers, Numbers]]":
        """Analyses the stored rules and tables as the run did."""
        from ..engine.analysis.analysis import Analysis, feeds_for
        from ..engine.language.rules import Rules

        solve = self._solve
        rules = Rules(solve.sources(), solve.settings.constants, solve.semantics(), None, True)
        analysis = Analysis(rules, feeds_for(rules.sources, solve.tables()))
        return {
            feed.signature: (np.flatnonzero(feed.unknown), np.array(domain.numbers)[domain.tried])
            for feed in analysis.feeds
            if (domain := analysis.domains.get(feed.columns[-1]))
            and domain.tried is not None
            and feed.unknown is not None
        }

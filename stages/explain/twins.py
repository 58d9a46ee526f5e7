"""Solves two copies of a program at once, which can be made to agree on any of their blanks."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from ..engine.core.formulas import Blank, Formula
from ..engine.language.values import filled
from .beliefs import Beliefs
from .checked_solver import CheckedSolver, Checks, Claim
from .conditions import blanks_of
from .errors import GaveUpError
from .linear import REMEMBERED

Alike = tuple[Blank, ...]
"""Blank numbers that stand in just the same tests."""

_MOST_CONFLICTS = 2000
_MOST_CHECKS = 600


def copied(text: str) -> str:
    """Returns a line or a name as the second copy has it."""
    return text.replace("a(", "b(")


def alike_blanks(beliefs: Beliefs) -> list[Alike]:
    checks, sites = beliefs.checks, defaultdict[Blank, set[object]](set)
    for name, test in checks.tests.items():
        for blank in blanks_of(test):
            sites[blank].add(name)
    counting = [beliefs.named(name) for guard in checks.guards for name in guard.counting.values()]
    seen = beliefs.attainable([beliefs.everywhere], {way * n for n in counting for way in (1, -1)})
    for guard in checks.guards:
        for blank, terms in guard.blanks():
            counts = beliefs.true if terms is None else beliefs.named(guard.counting[terms])
            if terms is None or counts in seen:
                sites[blank].add((guard.name, terms if -counts in seen else None))
    groups = defaultdict(list)
    for blank, own in sites.items():
        groups[frozenset(own)].append(blank)
    return list(map(tuple, groups.values()))


class Twins(CheckedSolver):
    """The second copy has blanks of its own, but for those whose atom `e(N)` is assumed."""

    def __init__(self, lines: Iterable[str], checks: Checks, groups: Mapping[int, Alike]) -> None:
        self._first, self._second = checks, _second(checks)
        both = Checks(
            {**checks.tests, **self._second.tests}, [*checks.guards, *self._second.guards]
        )
        super().__init__(lines, both, _MOST_CONFLICTS)
        switches = self.numbered("e")
        self._agreeing = {blank: switches[n] for n, alike in groups.items() for blank in alike}
        self._checked = 0

    def claims(self, found: Collection[int], assumptions: Sequence[int]) -> Iterator[Claim]:
        self._checked += 1
        if self._checked > _MOST_CHECKS:
            raise GaveUpError
        yield from self.claims_of(self._first, found)
        assumed = set(assumptions)
        for test, holds, literals in self.claims_of(self._second, found):
            switches = {blank: self._agreeing.get(blank) for blank in blanks_of(test)}
            own = tuple(blank for blank, switch in switches.items() if switch not in assumed)
            agreed = assumed.intersection(switches.values())
            yield Claim(_apart(test, own) if own else test, holds, [*literals, *agreed])


def _second(checks: Checks) -> Checks:
    guards = []
    for guard in checks.guards:
        counting = {terms: copied(name) for terms, name in guard.counting.items()}
        supporting = {terms: copied(name) for terms, name in guard.supporting.items()}
        guards.append(
            guard._replace(name=copied(guard.name), counting=counting, supporting=supporting)
        )
    return Checks({copied(name): test for name, test in checks.tests.items()}, guards)


@functools.lru_cache(REMEMBERED)
def _apart(test: Formula, blanks: Alike) -> Formula:
    """Returns the test with another cell in the place of each of these."""
    others: Any = {blank: dataclasses.replace(blank, row=-1 - blank.row) for blank in blanks}
    return filled(test, others)

"""Finds only the stable models whose tests some filling of the blanks gives.

clingo chooses the outcome of each test freely. Where a model's choices cannot hold together, a
constraint against them is added, and clingo is asked again.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

from ..engine.core.formulas import Formula
from .bisection import quickxplain
from .conditions import Condition, can_all_hold, clusters, compared
from .errors import CannotExplainError
from .exact_totals import Guard
from .ground import Terms
from .linear import difference
from .questions import Solver

MOST_LESSONS = 20_000


class Checks(NamedTuple):
    """The atoms of a program that are about blanks."""

    tests: Mapping[str, Formula]
    guards: Sequence[Guard]

    def __bool__(self) -> bool:
        return bool(self.tests or self.guards)


class Claim(NamedTuple):
    """What a model says of the blanks, and the literals by which it does."""

    test: Formula | bool
    holds: bool
    literals: Sequence[int]


class CheckedSolver(Solver):
    """A solver for a program with tests in it. More tests can be added, to be assumed."""

    def __init__(
        self, lines: Iterable[str], checks: Checks, most_conflicts: int | None = None
    ) -> None:
        super().__init__(lines, most_conflicts)
        self.checks = checks
        self.lessons: list[list[int]] = []
        """Each has literals that cannot all hold."""
        self._last: set[int] = set()
        self._named = {
            f"{name}({number})": literal
            for name in (("a", "xa", "b", "xb") if checks else ())
            for number, literal in self.numbered(name).items()
        }
        self._own = {test: self.named(name) for name, test in checks.tests.items()}
        self._added: dict[Formula, int] = {}
        self._tests_within: dict[int, list[tuple[int, Formula]]] = {}
        self._outcomes: dict[tuple[object, ...], Formula | bool] = {}
        self._effects: dict[tuple[str, Terms], int | None] = {}
        self._watched = {self.named(name) for name in names_in(checks)}

    def named(self, name: str) -> int:
        return self._named.get(name, -self.true)

    def test(self, test: Formula) -> int:
        """Returns a literal that says that the test holds."""
        if test in self._own:
            return self._own[test]
        if test not in self._added:
            literal = self._added[test] = self.free_atom()
            self._tests_within |= {way * literal: [(way * literal, test)] for way in (1, -1)}
        return self._added[test]

    def condition(self, condition: Condition) -> int:
        return self.test(condition.test) * (1 if condition.holds else -1)

    def any_of(self, literals: Iterable[int]) -> int:
        either = super().any_of(literals := list(literals))
        if within := [pair for literal in literals for pair in self._tests_within.get(literal, ())]:
            self._tests_within[either] = within
        return either

    def model(self, assumptions: Sequence[int], asked: Iterable[int] = ()) -> set[int] | None:
        if not self.checks:
            return super().model(assumptions, asked)
        asked = set(asked)
        added = {n for literal in assumptions for n, _ in self._tests_within.get(literal, ())}
        watched = asked | self._watched | added
        while (found := super().model(assumptions, watched)) is not None:
            claims = self._assumed(found, assumptions)
            if not self._learn_from([*claims, *self.claims(found, assumptions)]):
                self._last = found
                return found & asked
        return None

    def conditions_under(self, assumptions: Sequence[int]) -> list[Condition]:
        """Returns what makes a filling give the last model, and fit these of its assumptions."""
        claims = [*self._assumed(self._last, assumptions), *self.claims(self._last, assumptions)]
        return list({Condition(t, holds): 0 for t, holds, _ in claims if isinstance(t, Formula)})

    def _assumed(self, found: Collection[int], assumptions: Sequence[int]) -> list[Claim]:
        """An added test says something only where a question has it."""
        added = (pair for literal in assumptions for pair in self._tests_within.get(literal, ()))
        return [Claim(test, literal > 0, [literal]) for literal, test in added if literal in found]

    def claims(self, found: Collection[int], assumptions: Sequence[int]) -> Iterator[Claim]:
        return self.claims_of(self.checks, found)

    def claims_of(self, checks: Checks, found: Collection[int]) -> Iterator[Claim]:
        for name, test in checks.tests.items():
            holds = (literal := self.named(name)) in found
            yield Claim(test, holds, [literal if holds else -literal])
        for guard in checks.guards:
            if holds := self.named(guard.name) in found:
                yield self._claim(guard, True, guard.supporting, found)
            if not holds or guard.supporting != guard.counting:
                yield self._claim(guard, holds, guard.counting, found)

    def _claim(
        self, guard: Guard, holds: bool, names: Mapping[Terms, str], found: Collection[int]
    ) -> Claim:
        way, counted = 1 if holds else -1, []
        literals = [way * self.named(guard.name)]
        for terms, name in names.items():
            sign = 1 if (literal := self.named(name)) in found else -1
            if (guard.name, terms) not in self._effects:
                self._effects[guard.name, terms] = guard.effect(terms)
            # A change that makes the claim still harder to meet cannot mend it.
            if self._effects[guard.name, terms] != way * sign:
                literals.append(sign * literal)
            counted += [terms] * (sign > 0)
        if (key := (guard.name, *counted)) not in self._outcomes:
            self._outcomes[key] = compared(guard.extent.value(counted), guard.relation, guard.limit)
        return Claim(self._outcomes[key], holds, literals)

    def _learn_from(self, claims: Sequence[Claim]) -> bool:
        """Forbids what cannot be so among the claims. Returns whether there was any."""
        lessons = [
            list(c.literals) for c in claims if isinstance(c.test, bool) and c.test != c.holds
        ]
        said = {
            Condition(c.test, c.holds): c.literals for c in claims if isinstance(c.test, Formula)
        }
        for cluster in clusters(said):
            lessons += [[n for part in clash for n in said[part]] for clash in _clashes(cluster)]
        for lesson in lessons:
            self.forbid(lesson)
        self.lessons += lessons
        if len(self.lessons) > MOST_LESSONS:
            raise CannotExplainError(f"its blanks rule out over {MOST_LESSONS:,} sets of outcomes")
        return bool(lessons)


def _clashes(cluster: Sequence[Condition]) -> list[list[Condition]]:
    """Returns some least sets of the conditions that cannot hold together, if they all cannot."""
    present = set(cluster)
    if both := [
        [c, Condition(c.test, False)] for c in cluster if c.holds and (c.test, False) in present
    ]:
        return both

    def clash(some: Iterable[int]) -> bool:
        groups = clusters(cluster[position] for position in some)
        return not all(can_all_hold(tuple(group)) for group in groups)

    if can_all_hold(tuple(cluster)):
        return []
    return [[cluster[n] for n in quickxplain([], list(range(len(cluster))), clash)]]


def contradictions(tests: Mapping[str, Formula]) -> Iterator[tuple[str, str]]:
    """Yields pairs of literals that never hold together, by sorting the limits on each blank."""
    limits = defaultdict(list)
    for name, test in tests.items():
        if "<" in test.sign and (form := difference(test)).is_pure and len(form.weights) == 1:
            ((blank, weight),) = form.weights.items()
            is_included = (test.sign == "<=") == (weight > 0)
            below, above = (name, f"not {name}")[:: 1 if weight > 0 else -1]
            limits[blank].append((Fraction(-form.constant, weight), is_included, below, above))
    for own in limits.values():
        yield from ((lower[2], higher[3]) for lower, higher in itertools.pairwise(sorted(own)))


def names_in(checks: Checks) -> list[str]:
    tuples = (names for guard in checks.guards for names in (guard.counting, guard.supporting))
    counting = (name for names in tuples for name in names.values())
    return list(dict.fromkeys([*checks.tests, *(guard.name for guard in checks.guards), *counting]))

"""Finds g94 world views with clingo: guess the subjective atoms, and test the guess's reduct.

Whatever a test shows about a part holds under any guess that gives it the same inputs. That is
added to the guesser as a lemma, so no part is tested twice and all rows make progress at once.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import clingo
from clingo import HeuristicType

from . import consequences, reduct
from .fillings import HOPE
from .ground_rules import GroundRules
from .limits import CannotCheckError
from .reduct import FALSE, KNOWN

# A guess takes time in proportion to the program, so a larger program gets fewer.
_RULES_OVER_ALL_GUESSES = 20_000_000
_FEWEST_GUESSES, _MOST_GUESSES = 100, 5000
# Looking for a world view that the run does not list gets a share of those, and no hard search.
OTHERS, GLANCE = 0.1, 0.01
_CONFLICTS_FOR_OTHERS = 20_000


class View(NamedTuple):
    """A world view that clingo found."""

    literals: list[int]
    """Each guess, negated if it is false."""
    values: Mapping[int, bool]
    """Of the parts' inputs."""
    statuses: dict[int, str]
    """Of the shown atoms, and the subjects of guesses."""


class ViewFinder:
    """Finds the world views of one ground program, and keeps what it learns between calls."""

    def __init__(self, program: GroundRules, progress: Callable[[str], None]) -> None:
        self.program = program
        self._progress = progress
        self._guesses_about = defaultdict[int, list[int]](list)
        for guess, (_, subject) in program.guesses.items():
            self._guesses_about[subject].append(guess)
        watched = dict.fromkeys([*program.shown.values(), *self._guesses_about])
        self._certain = {atom: KNOWN for atom in watched if atom in program.facts}
        progress("cutting the ground program into parts")
        self.parts = reduct.cut(program, [atom for atom in watched if atom not in program.facts])
        self._inputs = {*program.guesses, *(atom for part in self.parts for atom in part.inputs)}
        self._learnt: set[tuple[int, tuple[bool, ...]]] = set()
        self._fresh = itertools.count(program.atoms)
        self._tests = 0
        self._control = consequences.new_solver("--heuristic=Domain")
        with self._control.backend() as backend:
            self._add_guesser(backend)
        self._exploring, self._hope, self._has_hoped = self.switch(), self.switch(), False
        if program.doubts:
            self.forbid([doubted := self.switch(), *(-atom for atom in program.doubts)])
            if self._guess([doubted], False) is not None:
                raise CannotCheckError(
                    "a sum of exact numbers in a recursion has a negative weight"
                )

    def _add_guesser(self, backend: clingo.Backend) -> None:
        """Its stable models are guesses, each with one belief set that does not contradict it."""
        program = self.program
        for number, rule in enumerate(program.rules):
            if number % 20_000 == 0:
                self._progress(f"handing clingo rule {number:,} of {len(program.rules):,}")
            rule.add_to(backend)
        mentioned = {abs(atom) for rule in program.rules for atom in (*rule.head, *rule.body)}
        for atom in program.facts & (mentioned | self._guesses_about.keys()):
            backend.add_rule([atom])
        backend.add_rule(list(program.guesses), choice=True)
        for guess, (is_k, subject) in program.guesses.items():
            backend.add_rule([], [guess, -subject] if is_k else [-guess, subject])
            if subject in program.facts:
                backend.add_rule([], [-guess])

    def switch(self) -> int:
        """A new atom. What is forbidden under it is forbidden only while it is assumed."""
        with self._control.backend() as backend:
            backend.add_rule([atom := next(self._fresh)], choice=True)
        return atom

    def forbid(self, literals: Iterable[int]) -> None:
        with self._control.backend() as backend:
            backend.add_rule([], list(literals))

    def find(
        self, assumed: Sequence[int], shown: Mapping[int, str] | None = None, share: float = 1
    ) -> View | None:
        """One in which some literals of guesses and switches hold, and some atoms' statuses.

        With less than the whole `share` of guesses, it expects that there is none.
        """
        wanted, own, extra = shown or {}, self.switch(), share < 1
        if any(wanted.get(atom, KNOWN) != KNOWN for atom in self._certain):
            return None
        assumptions = [*assumed, self._exploring if extra else -self._exploring]
        assumptions += [own, *self._consequences_of(wanted)]
        most = _RULES_OVER_ALL_GUESSES // (len(self.program.rules) + 1)
        most = max(_FEWEST_GUESSES, min(most, _MOST_GUESSES))
        for _ in range(math.ceil(most * share)):
            if (values := self._guess(assumptions, extra)) is None:
                return None
            if view := self._test(values, wanted, own):
                return view
        raise CannotCheckError("the search for the subjective atoms' values was too long")

    def _consequences_of(self, wanted: Mapping[int, str]) -> Iterable[int]:
        for atom, status in wanted.items():
            if status in (KNOWN, FALSE) and atom not in self._certain:
                yield atom if status == KNOWN else -atom
            for guess in self._guesses_about.get(atom, ()):
                yield guess if self._holds(guess, status) else -guess

    def _holds(self, guess: int, status: str) -> bool:
        return status == KNOWN if self.program.guesses[guess].is_k else status != FALSE

    def tick(self) -> None:
        self._progress(f"solving with clingo, {self._tests:,} guesses tested")

    def _guess(self, assumptions: Sequence[int], extra: bool) -> dict[int, bool] | None:
        limit = str(_CONFLICTS_FOR_OTHERS) if extra else "umax"
        self._control.configuration.solve.solve_limit = limit  # pyright: ignore[reportAttributeAccessIssue, reportOptionalMemberAccess]
        fillings, hope = self.program.fillings, self._hope
        for _ in range(consequences.MOST_REFUTED_MODELS):
            with self._control.solve([*assumptions, hope], async_=True, yield_=True) as handle:
                if not (model := consequences.next_model(handle, self.tick)):
                    if not handle.get().unsatisfiable:
                        break
                    if hope < 0 or not self._has_hoped:
                        return None
                    hope = -hope
                    continue
                if not (nogoods := fillings.conflicts(fillings.groups, model.is_true, hope > 0)):
                    return {atom: model.is_true(atom) for atom in self._inputs}
            with self._control.backend() as backend:
                for nogood in nogoods:
                    self._has_hoped |= HOPE in nogood
                    backend.add_rule([], [hope if n == HOPE else n for n in nogood])
        raise CannotCheckError("clingo's search was too long")

    def _test(self, values: Mapping[int, bool], wanted: Mapping[int, str], own: int) -> View | None:
        self._tests += 1
        found, fits = dict(self._certain), True
        with self._control.backend() as backend:
            for number, part in enumerate(self.parts):
                if number % 1000 == 0:
                    self.tick()
                given = tuple(values[atom] for atom in part.inputs)
                held = dict(
                    zip(part.watched, consequences.statuses(part, given, self.tick), strict=True)
                )
                found |= held
                truths = [
                    guess if self._holds(guess, status) else -guess
                    for atom, status in held.items()
                    for guess in self._guesses_about.get(atom, ())
                ]
                premise = [a if values[a] else -a for a in part.inputs]
                if truths and (number, given) not in self._learnt:
                    self._learnt.add((number, given))
                    self._learn(backend, premise, truths)
                if any(wanted.get(atom, status) != status for atom, status in held.items()):
                    backend.add_rule([], [own, *premise])
                    fits = False
                fits &= all(values[abs(truth)] == (truth > 0) for truth in truths)
        guessed = [guess if values[guess] else -guess for guess in self.program.guesses]
        return View(guessed, values, found) if fits else None

    def _learn(self, backend: clingo.Backend, premise: list[int], truths: list[int]) -> None:
        backend.add_rule([holds := next(self._fresh)], premise)
        # To show that no other world view exists, each guess had best try new inputs everywhere.
        backend.add_heuristic(holds, HeuristicType.False_, 2, 1, [self._exploring])
        for truth in truths:
            backend.add_rule([], [holds, -truth])
            # Taking what was found as the next guess settles one more layer.
            sign = HeuristicType.True_ if truth > 0 else HeuristicType.False_
            backend.add_heuristic(abs(truth), sign, 1, min(self._tests, 2**15), [])

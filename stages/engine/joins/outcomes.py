"""Gives each open test on blank numbers an atom, and writes the rules that choose those atoms."""

import time
from collections.abc import Callable

import numpy as np

from ....schemas.traces.settling import SettlingRow
from ..core.formulas import blanks_in
from ..core.ground_program import Atoms, Tests
from ..core.memory import Memory
from ..core.observer import Observer
from ..language.places import Place
from .ground_rules import GroundRules
from .pattern_rules import choose_among, choose_by_cases
from .values import Codes, Values

_MOST_NAMED = 4


class Outcomes:
    """Collects the tests that intervals leave open while a program is ground."""

    def __init__(
        self, values: Values, ground: GroundRules, observer: Observer, memory: Memory
    ) -> None:
        self._values, self._ground, self._observer, self._memory = values, ground, observer, memory
        self._atoms: dict[int, int] = {}
        self._places: list[tuple[int, Place]] = []
        """How many tests there were when a rule brought more, and that rule."""
        self._settled = 0

    def count_settled(self, count: int) -> None:
        """Notes, for the trace, that intervals settled so many tests."""
        self._settled += count

    def atoms(self, tests: Codes, place: Place) -> Atoms:
        """Returns the atom of each test. The same test always has the same one."""
        codes = tests.tolist()
        if new := [code for code in dict.fromkeys(codes) if code not in self._atoms]:
            self._places.append((len(self._atoms), place))
            self._atoms.update(zip(new, self._ground.new_atoms(len(new)).tolist(), strict=True))
        return np.array(list(map(self._atoms.__getitem__, codes)), np.int32)

    def finish(self, progress: Callable[[str], None]) -> Tests | None:
        """Writes the rules for all the atoms that were given out. None if there are none."""
        if not self._atoms:
            if self._settled:
                self._observer.trace(SettlingRow(by_intervals=self._settled))
            return None
        from ..exact.settling import UnsettledTestError, settle  # most programs have no test

        started, exact = time.perf_counter(), self._values.exact
        codes, atoms = np.array(list(self._atoms)), np.array(list(self._atoms.values()), np.int32)
        reserve = self._memory.reserving("Settling the tests on blank numbers")
        try:
            patterns, cases, counts = settle(exact, codes, progress, reserve)
        except UnsettledTestError as error:
            place = next(place for start, place in self._places[::-1] if start <= error.test)
            raise place.error(self._refusal(int(codes[error.test]), error.reason)) from None
        for tests, outcomes in patterns:
            if outcomes is not None:
                choose_among(outcomes, atoms[tests], self._ground, reserve)
        for tests, own in cases:
            choose_by_cases(own, atoms[tests], self._ground, reserve)
        counts.update(by_intervals=self._settled, open_tests=len(codes))
        self._observer.trace(SettlingRow(**counts, seconds=time.perf_counter() - started))
        return Tests(exact, codes, atoms, patterns)

    def _refusal(self, test: int, reason: str) -> str:
        if not (blanks := blanks_in(self._values.exact.value(test))):
            return (
                f"this comparison cannot be settled exactly: {reason}.\n"
                "Compare rounded values, as in `@round(X,6)`."
            )
        named = ", ".join(map(str, blanks[:_MOST_NAMED]))
        named += f" and {more:,} more" if (more := len(blanks[_MOST_NAMED:])) else ""
        return (
            f"this comparison cannot be settled exactly for the blank {named}: {reason}.\n"
            "Fill in a cell, or give its column a narrower `domain` or a list of values."
        )

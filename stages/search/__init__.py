"""Guess and check on clasp, for a component that the kernels do not take. Runs on the host."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal, cast

import clingo
import numpy as np

from ...schemas.solver_traces import SearchRow
from ..planner.program import FALSE, KNOWN, POSSIBLE, Program, Statuses
from ..planner.views import Deadline

POLL_SECONDS = 0.05


class Search:
    """A guesser proposes candidates that have a belief set; a checker finds all their others."""

    def __init__(
        self,
        program: Program,
        reason: Literal["head_cycle", "too_large", "forced"],
        deadline: Deadline,
        progress: Callable[[str], None],
    ) -> None:
        self._program = program
        self._reason: Literal["head_cycle", "too_large", "forced"] = reason
        self._deadline = deadline
        self._progress = progress
        self._modalities = dict(enumerate(program.modalities(), program.atom_count + 1))
        self._tested = self._counter_models = self._found = 0
        self._exhausted = False
        self._seconds = 0.0

    def row(self) -> SearchRow:
        return SearchRow(
            path="cpu",
            atoms=self._program.atom_count,
            rules=self._program.rule_count,
            subjective_atoms=len(self._modalities),
            reason=self._reason,
            candidates_tested=self._tested,
            counter_models=self._counter_models,
            world_views=self._found,
            exhausted=self._exhausted,
            seconds=self._seconds,
        )

    def world_views(self) -> Iterator[Statuses]:
        views = self._guess_and_check()
        while True:
            start = time.perf_counter()
            try:
                view = next(views, None)
            finally:
                self._seconds += time.perf_counter() - start
            if view is None:
                return
            self._found += 1
            yield view

    def _guess_and_check(self) -> Iterator[Statuses]:
        checker = self._load(guesser=False)
        if not self._modalities:
            view = self._check(checker, [])
            self._exhausted = True
            if view is not None:
                yield view
            return
        guesser = self._load(guesser=True)
        while (candidate := self._guess(guesser)) is not None:
            if (view := self._check(checker, candidate)) is not None:
                yield view
        self._exhausted = True

    def _load(self, guesser: bool) -> clingo.Control:
        # With its equivalence preprocessing on, clasp gets about one random program in 4,000 wrong.
        control = clingo.Control(["--models=1" if guesser else "--models=0", "--eq=0"])
        program = self._program
        with control.backend() as backend:
            for atom in range(1, program.atom_count + program.subjective_count + 1):
                named = not guesser and atom <= program.watched_count
                added = backend.add_atom(
                    clingo.Function("a", [clingo.Number(atom)]) if named else None
                )
                assert added == atom
            for rule in program.rules():
                if rule.weights is None:
                    backend.add_rule(rule.head, rule.body, rule.choice)
                else:
                    body = list(zip(rule.body, rule.weights, strict=True))
                    backend.add_weight_rule(rule.head, rule.bound, body, rule.choice)
            for subjective, modal in self._modalities.items():
                backend.add_rule([subjective], choice=True)
                if guesser:
                    # The guesser's model is one of the belief sets, so it must fit the guess.
                    backend.add_rule([], [subjective if modal > 0 else -subjective, -modal])
        return control

    def _guess(self, guesser: clingo.Control) -> list[int] | None:
        candidates: list[list[int]] = []

        def note(model: clingo.Model) -> bool:
            candidates.append([atom if model.is_true(atom) else -atom for atom in self._modalities])
            return False

        with self._solving(guesser, [], note):
            if not candidates:
                return None
        with guesser.backend() as backend:
            backend.add_rule([], candidates[0])
        return candidates[0]

    def _check(self, checker: clingo.Control, candidate: list[int]) -> Statuses | None:
        self._tested += 1
        # What every belief set must satisfy: a for a true K a, `not a` for a false M a.
        required = [
            modal
            for literal, modal in zip(candidate, self._modalities.values(), strict=True)
            if (literal > 0) == (modal > 0)
        ]
        view = np.full(self._program.watched_count, FALSE, np.uint8)
        for mode, status in (("brave", POSSIBLE), ("cautious", KNOWN)):
            consequences = self._consequences(checker, mode, candidate, required)
            if consequences is None:
                return None
            view[np.array(consequences, np.int64) - 1] = status
        borne_out = all(
            (literal > 0) == (view[modal - 1] == KNOWN if modal > 0 else view[-modal - 1] != FALSE)
            for literal, modal in zip(candidate, self._modalities.values(), strict=True)
        )
        return view if borne_out else None

    def _consequences(
        self, checker: clingo.Control, mode: str, candidate: list[int], required: list[int]
    ) -> list[int] | None:
        """None if there is no belief set, or one that refutes the candidate."""
        refuted = False

        def note(model: clingo.Model) -> bool:
            nonlocal refuted
            refuted = any(model.is_true(abs(literal)) != (literal > 0) for literal in required)
            return not refuted

        cast(Any, checker.configuration.solve).enum_mode = mode
        with self._solving(checker, candidate, note) as handle:
            self._counter_models += refuted
            if refuted or (last := handle.last()) is None:
                return None
            return [symbol.arguments[0].number for symbol in last.symbols(shown=True)]

    @contextlib.contextmanager
    def _solving(
        self,
        control: clingo.Control,
        assumptions: list[int],
        note: Callable[[clingo.Model], bool],
    ) -> Iterator[clingo.SolveHandle]:
        # In the background, so that Ctrl-C and the deadline are noticed.
        self._deadline.check()
        with control.solve(assumptions, on_model=note, async_=True) as handle:
            while True:
                self._progress(f"searching, {self._tested:,} candidates so far")
                if handle.wait(POLL_SECONDS):
                    break
                self._deadline.check()
            handle.get()
            yield handle

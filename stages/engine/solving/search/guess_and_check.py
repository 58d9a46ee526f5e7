"""Finds one component's world views in turn: it guesses, checks, and learns from each failure."""

import math
import time
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from .....schemas.traces.solver import SearchReason, SearchRow
from ...core.program import COMPARED, FOUNDING, Indices, Program, Statuses, claims
from ..views import Deadline, TrialEndedError
from .checker import Checker, Claims
from .clasp import Model, Oversight, constraint, rules, signed
from .foundedness import Foundedness
from .generator import Generator
from .subjective_atoms import SubjectiveAtoms

MOST_REASONS = 16
"""For each candidate, how many of the claims that it should have made are explained."""


class Search:
    """Passes candidates from a `Generator` to a `Checker`, and counts the work for the trace."""

    def __init__(
        self,
        program: Program,
        reason: SearchReason,
        deadline: Deadline,
        progress: Callable[[str], None],
    ) -> None:
        self._program = program
        self._reason: SearchReason = reason
        self._deadline = deadline
        self._progress = progress
        self._hint: list[int] | None = None
        self.most_candidates = math.inf
        """Testing one more raises TrialEndedError."""
        self.oversight = Oversight(self._watch)
        self._tested = self._counter_models = self._found = 0
        self._unfounded = self._not_maximal = 0
        self._exhausted = self._has_missed = False
        self._seconds = 0.0

    def rows(self) -> list[SearchRow]:
        row = SearchRow(
            path="cpu",
            atoms=self._program.atom_count,
            rules=self._program.rule_count,
            subjective_atoms=self._program.subjective_count,
            reason=self._reason,
            candidates_tested=self._tested,
            counter_models=self._counter_models,
            rejected_unfounded=self._unfounded,
            rejected_not_maximal=self._not_maximal,
            world_views=self._found,
            exhausted=self._exhausted,
            seconds=self._seconds,
        )
        return [row]

    def world_views(self) -> Iterator[Statuses]:
        views = self._search()
        while True:
            self._deadline.expect(self._seconds / max(1, self._found))
            start = time.perf_counter()
            try:
                view = next(views, None)
            finally:
                self._seconds += time.perf_counter() - start
            if view is None:
                self._exhausted = True
                return
            self._found += 1
            yield view

    def _watch(self) -> None:
        self._deadline.check()
        self._progress(
            f"searching: {self._tested:,} candidates, {self._counter_models:,} counter-models"
        )

    def _search(self) -> Iterator[Statuses]:
        self._subjective = SubjectiveAtoms(self._program)
        self._checker = Checker(self._subjective, self.oversight)
        if not self._program.subjective_count:
            self._tested += 1
            view = self._checker.only_world_view()
            self._exhausted = True
            yield from [] if view is None else [view]
            return
        self._generator = Generator(self._subjective, self.oversight)
        if (self._program.roles == COMPARED).any():
            yield from self._maximal_views()
        elif (self._program.roles == FOUNDING).any():
            yield from self._founded_views()
        else:
            yield from self._g94_views()

    def _g94_views(self, assumptions: Sequence[int] = ()) -> Iterator[Statuses]:
        """Those not found before. The assumptions bind the guesses, and so not always the views."""
        while (belief_set := self._generator.propose(assumptions, self._hint)) is not None:
            self._hint = None
            if (view := self._test(belief_set)) is not None:
                yield view

    def _test(self, belief_set: Model) -> Statuses | None:
        if self._tested >= self.most_candidates:
            raise TrialEndedError
        self._tested += 1
        subjective, learn = self._subjective, self._generator.clasp.add
        made = subjective.made_in(belief_set)
        reduct = signed(subjective.claims, made)[subjective.shaping]
        if (counter_model := self._checker.counter_model(made)) is not None:
            self._counter_models += 1
            refuted = subjective.claims[made & ~subjective.upheld_in(counter_model)]
            learn(constraint(reduct, refuted[:1]))
            self._generator.refine(counter_model)
            return None

        view = self._checker.world_view(made, belief_set)
        learn(constraint(reduct))
        upheld = claims(subjective.claimed, view)
        if len(missed := np.flatnonzero((upheld != made) & subjective.shaping)):
            self._learn_missed_claims(made, missed)
            self._hint = signed(subjective.claims, upheld).tolist()
            return None
        return view if (upheld == made).all() or self._checker.has_belief_set(upheld) else None

    def _learn_missed_claims(self, made: Claims, missed: Indices) -> None:
        literals, learn = self._subjective.claims, self._generator.clasp.add
        if not self._has_missed:
            self._has_missed = True
            self._generator.bound()
            learn(rules(None, -literals[self._checker.unconditional_claims()]))
        for index in missed[:MOST_REASONS].tolist():
            learn(constraint(self._checker.reason_for(made, index), -literals[index]))

    def _founded_views(self) -> Iterator[Statuses]:
        foundedness = Foundedness(self._subjective, self.oversight)
        for view in self._g94_views():
            if (witness := foundedness.unfounded_belief_set(view)) is None:
                yield view
            else:
                self._unfounded += 1
                self._generator.refine(witness)

    def _maximal_views(self) -> Iterator[Statuses]:
        """Climbs from each view to one that claims less, until there is none."""
        compared = self._program.roles == COMPARED
        literals, clasp = self._subjective.claims[compared], self._generator.clasp
        waiting: list[Statuses] = []
        maximal: list[Claims] = []

        def claims_of(view: Statuses) -> Claims:
            return claims(self._subjective.claimed[compared], view)

        def beats(less: Claims, more: Claims) -> bool:
            return bool((less <= more).all() and (less < more).any())

        def better_than(made: Claims) -> Statuses | None:
            for index, view in enumerate(waiting):
                if beats(claims_of(view), made):
                    return waiting.pop(index)
            climbing = clasp.fresh_atom()
            clasp.add(constraint(climbing, literals[made]))
            for view in self._g94_views([climbing, *(-literals[~made]).tolist()]):
                if beats(claims_of(view), made):
                    return view
                waiting.append(view)
            return None

        while (view := waiting.pop() if waiting else next(self._g94_views(), None)) is not None:
            while not any(beats(made, claims_of(view)) for made in maximal):
                if (better := better_than(claims_of(view))) is None:
                    maximal.append(claims_of(view))
                    clasp.add(constraint(literals[maximal[-1]]))
                    yield view
                    break
                self._not_maximal += 1
                view = better
            else:
                self._not_maximal += 1

"""Finds all world views of many small components in one clasp, to save starting one for each."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from .....schemas.traces.solver import SearchReason, SearchRow
from ...core import native
from ...core.program import Shapes, Statuses, claims, spans
from ..comparison import Judged, judge
from .clasp import SWEEPING, Clasp, Oversight, choices, constraint, rules, signed


class Batch:
    """Searches some shapes together. Each round tests one candidate of each."""

    def __init__(self, shapes: Shapes, enumerated: Shapes, reasons: Sequence[SearchReason]) -> None:
        """`enumerated` are the same shapes, each with any here-copy."""
        self._shapes, self._enumerated, self._reasons = shapes, enumerated, reasons
        self._tested, self._refuted = np.zeros((2, len(reasons)), np.int64)
        self._judged: list[Judged] = []
        self._seconds = 0.0

    def rows(self) -> list[SearchRow]:
        return [self._row(index) for index in range(len(self._reasons))]

    def _row(self, index: int) -> SearchRow:
        shape, judged = self._shapes.at(index), self._judged[index : index + 1]
        return SearchRow(
            path="cpu",
            atoms=shape.atom_count,
            rules=shape.rule_count,
            subjective_atoms=shape.subjective_count,
            reason=self._reasons[index],
            candidates_tested=int(self._tested[index]),
            counter_models=int(self._refuted[index]),
            rejected_unfounded=sum(int(verdict.unfounded.sum()) for verdict in judged),
            rejected_not_maximal=sum(int(verdict.not_maximal.sum()) for verdict in judged),
            world_views=sum(len(verdict.world_views) for verdict in judged),
            exhausted=bool(judged),
            batch_shapes=len(self._reasons),
            seconds=self._seconds / len(self._reasons),
        )

    def world_views(self, watch: Callable[[], None]) -> list[Statuses]:
        """For each shape, a row of statuses per world view."""
        start = time.perf_counter()
        try:
            found = enumerate(self._g94_views(watch))
            self._judged = [judge(self._shapes.at(index), views) for index, views in found]
        finally:
            self._seconds = time.perf_counter() - start
        return [verdict.world_views for verdict in self._judged]

    def _g94_views(self, watch: Callable[[], None]) -> list[Statuses]:
        shapes = self._enumerated
        widths, counts = shapes.watched_counts, shapes.subjective_counts
        switches = np.cumsum(shapes.atom_counts + counts + 1)
        firsts = np.concatenate([[0], switches])
        owner = np.repeat(np.arange(len(counts)), counts)
        modals = shapes.words[spans(shapes.starts + 4, counts)]
        claim_atoms = spans(switches - counts, counts)
        claim_literals = np.sign(modals) * claim_atoms
        claimed = modals + np.sign(modals) * firsts[owner]
        watched = spans(firsts[:-1] + 1, widths)

        clasp = Clasp(SWEEPING, Oversight(watch))
        (union,) = native.call("switched_union", shapes.words, shapes.starts, firsts, len(counts))
        clasp.add(choices(switches), choices(claim_atoms), union.view(np.int32))
        generating = clasp.fresh_atom()
        clasp.add(
            rules(None, generating, switches[owner], claim_literals, -claimed),
            constraint(-switches),
        )
        clasp.prefer(switches.tolist(), [1] * len(switches))

        found: list[list[Statuses]] = [[] for _ in counts]
        statuses = np.zeros(firsts[-1], np.uint8)
        while (model := clasp.model([generating], int(firsts[-1]))) is not None:
            tested, guess = model[switches], signed(claim_atoms, model[claim_atoms])
            swept = clasp.statuses([-generating, *signed(switches, tested), *guess], watched)
            assert swept is not None
            statuses[watched - 1] = swept
            made, upheld = guess == claim_literals, claims(claimed, statuses)
            refuted, wrong = (
                np.bincount(owner[fault], minlength=len(counts)) > 0
                for fault in (made & ~upheld, made != upheld)
            )
            self._tested += tested
            self._refuted += tested & refuted
            for index in np.flatnonzero(tested & ~wrong).tolist():
                found[index].append(statuses[firsts[index] : firsts[index] + widths[index]].copy())
            for count in set(counts[tested].tolist()):
                alike = tested & (counts == count)
                guesses = guess[alike[owner]].reshape(alike.sum(), count)
                clasp.add(rules(None, switches[alike], *guesses.T))
        return [
            np.array(views, np.uint8).reshape(len(views), width)
            for views, width in zip(found, widths.tolist(), strict=True)
        ]

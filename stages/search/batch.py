"""All world views of many small components at once: each round tests a candidate of each."""

import time
from collections.abc import Callable, Sequence

import numpy as np

from ...schemas.solver_traces import SearchReason, SearchRow
from ..planner import native
from ..planner.comparison import judge
from ..planner.program import Shapes, Statuses, claims, spans
from .clasp import SWEEPING, Clasp, choices, constraint, rules, signed


class Batch:
    def __init__(self, shapes: Shapes, enumerated: Shapes, reasons: Sequence[SearchReason]) -> None:
        """`enumerated` are the same shapes, each with any here-copy."""
        self._shapes, self._enumerated, self._reasons = shapes, enumerated, reasons
        self._tested, self._refuted = np.zeros((2, len(reasons)), np.int64)
        self._outcomes = [(0, 0, 0)] * len(reasons)
        self._exhausted = False
        self._seconds = 0.0

    def rows(self) -> list[SearchRow]:
        """The batch's seconds are shared equally among its shapes."""
        shapes = self._shapes
        sizes = (shapes.atom_counts, shapes.rule_counts, shapes.subjective_counts)
        counts = np.column_stack([*sizes, self._tested, self._refuted]).tolist()
        return [
            SearchRow(
                path="cpu",
                atoms=atoms,
                rules=rule_count,
                subjective_atoms=subjective,
                reason=reason,
                candidates_tested=tested,
                counter_models=refuted,
                rejected_unfounded=unfounded,
                rejected_not_maximal=not_maximal,
                world_views=found,
                exhausted=self._exhausted,
                batch_shapes=len(counts),
                seconds=self._seconds / len(counts),
            )
            for (atoms, rule_count, subjective, tested, refuted), reason, (
                unfounded,
                not_maximal,
                found,
            ) in zip(counts, self._reasons, self._outcomes, strict=True)
        ]

    def world_views(self, watch: Callable[[], None]) -> list[Statuses]:
        """For each shape, a row of statuses per world view."""
        start = time.perf_counter()
        try:
            found = self._g94_views(watch)
        finally:
            self._seconds = time.perf_counter() - start
        self._exhausted = True
        judged = [judge(self._shapes.at(index), views) for index, views in enumerate(found)]
        self._outcomes = [
            (int(one.unfounded.sum()), int(one.not_maximal.sum()), len(one.world_views))
            for one in judged
        ]
        return [one.world_views for one in judged]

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

        clasp = Clasp(SWEEPING, watch)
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
            clasp.add(
                *(
                    rules(
                        None,
                        switches[tested & (counts == count)],
                        *guess[(tested & (counts == count))[owner]]
                        .reshape(-1, count or 1)
                        .T[:count],
                    )
                    for count in set(counts[tested].tolist())
                )
            )
        return [
            np.array(views, np.uint8).reshape(len(views), width)
            for views, width in zip(found, widths.tolist(), strict=True)
        ]

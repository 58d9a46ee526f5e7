"""Finds the least and the greatest totals over one world view's belief sets.

With the world view's K and M put in, the belief sets are the stable models of an ordinary program.
Its components choose independently, so each total's extreme is the sum of theirs.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ....base.waiting import interruptibly
from ...core import native
from ...core.program import (
    UNSOLVED,
    Cut,
    Indices,
    Program,
    Statuses,
    cut_independent_parts,
    propagate,
    with_more_watched,
)
from ...joins.ground_rules import GroundRules
from .ratios import Ratios, narrowed, times
from .wide_sums import Wide, add_by_group, halves, widened

MOST_LANES = 2**16


class Terms(NamedTuple):
    """Lists the possible rows of a bound, each with its atom, its group and its weight."""

    atoms: Indices
    """Watched atoms of the ground program, from 1."""
    groups: Indices
    weights: Indices

    def only(self, chosen: np.ndarray | slice) -> "Terms":
        return Terms(*(column[chosen] for column in self))


class Effort(NamedTuple):
    direct_rows: int = 0
    enumerated_shares: int = 0
    diagram_shares: int = 0
    searched_shares: int = 0
    distinct_shares: int = 0
    linear_clusters: int = 0
    solver_clusters: int = 0
    solver_problems: int = 0
    chain_rows: int = 0


class Shares(NamedTuple):
    """The extremes of what each component adds to each group."""

    groups: Indices
    least: Ratios
    greatest: Ratios
    effort: Effort


class Components(NamedTuple):
    cut: Cut
    component_of: Indices
    local_atom: Indices
    """Both are by atom of the ground program. One that propagation settles has -1."""
    facts: Indices
    """The atoms that it finds to hold."""


@dataclass
class BeliefSets:
    """Finds the extremes of totals in one world view. It cuts the reduct up once for all bounds."""

    _program: Program
    _view: Statuses
    _most_lanes: int
    _watch: Callable[[], None]
    _models: dict[tuple[int, ...], list[list[bool]]] = field(default_factory=dict)

    def extended(self, rules: GroundRules) -> "BeliefSets":
        """Returns these belief sets with more atoms. The rules must rule none of them out."""
        program = with_more_watched(self._program, rules.last_atom, rules.words())
        view = np.full(rules.last_atom, UNSOLVED, np.uint8)
        view[: len(self._view)] = self._view
        return BeliefSets(program, view, self._most_lanes, self._watch)

    def shares(self, atoms: Indices, groups: Indices, weights: Ratios) -> Shares:
        """As `add_extremes`, for fractions of any size. Each share gets its own denominator."""
        if not len(atoms):
            return Shares(groups, weights, weights, Effort())
        cut, component_of, local_atom, facts = self._components
        # Unlike a possible atom, an added one may always or never hold, even alone in its share.
        chosen = np.flatnonzero(component_of[atoms] >= 0)
        twins = chosen[self._view[atoms[chosen] - 1] == UNSOLVED]
        settled = np.flatnonzero(np.isin(atoms, facts))
        scaled = Ratios.joined([weights[chosen], Ratios.zeros(len(twins))])
        chosen = np.concatenate([chosen, twins])
        keys = groups[chosen] * len(cut.shape_of) + component_of[atoms[chosen]]
        order = np.argsort(keys, kind="stable")
        is_first = np.diff(keys[order], prepend=-1) != 0
        chosen, scaled, starts = chosen[order], scaled[order], np.flatnonzero(is_first)
        share_of, units = np.cumsum(is_first) - 1, common_bottoms(scaled.bottom, starts)
        scaled = times(scaled.top, units[share_of] // scaled.bottom)

        is_wide = np.bincount(share_of[np.abs(scaled) >= 2**62], minlength=len(starts)) > 0
        fits, totals = ~is_wide[share_of], np.zeros((2, len(starts), 2), np.int64)
        terms = Terms(atoms[chosen[fits]], share_of[fits], scaled[fits].astype(np.int64))
        effort = self.add_extremes(terms, *totals)
        ends = [times(wide[:, 0], np.array([2**32])) + wide[:, 1] for wide in totals]
        ends = [end.astype(object) for end in ends] if is_wide.any() else ends
        spans = np.stack([starts, np.append(starts[1:], len(chosen))[: len(starts)]], axis=1)
        for share, (start, end) in zip(np.flatnonzero(is_wide), spans[is_wide], strict=True):
            own, numbers = atoms[chosen[start:end]], scaled[start:end].tolist()
            if len(own) == 1:
                ends[0][share], ends[1][share] = min(*numbers, 0), max(*numbers, 0)
                effort = effort._replace(direct_rows=effort.direct_rows + 1)
                continue
            pairs = itertools.chain(*zip(local_atom[own].tolist(), numbers, strict=True))
            shape = cut.shapes.at(int(cut.shape_of[component_of[own[0]]]))
            ends[0][share], ends[1][share] = self._search(shape, list(pairs))
            effort = effort._replace(searched_shares=effort.searched_shares + 1)
        least, greatest = (Ratios.joined([Ratios(end, units), weights[settled]]) for end in ends)
        return Shares(groups[np.concatenate([chosen[starts], settled])], least, greatest, effort)

    def cases(self, atoms: list[int], most: int) -> list[list[int]] | None:
        """Returns each subset of these atoms that a belief set has, or None for too many."""
        from .optimization import projected_models

        cut, component_of, local_atom, _ = self._components
        parts = []
        for component in dict.fromkeys(component_of[atoms].tolist()):
            own = [atom for atom in atoms if component_of[atom] == component]
            shape, *local = key = int(cut.shape_of[component]), *local_atom[own].tolist()
            if key not in self._models:
                self._models[key] = projected_models(cut.shapes.at(shape), local, most, self._watch)
            parts.append([list(itertools.compress(own, model)) for model in self._models[key]])
            if math.prod(map(len, parts)) > most:
                return None
        return [list(itertools.chain(*case)) for case in itertools.product(*parts)]

    def add_extremes(self, terms: Terms, least: Wide, greatest: Wide) -> Effort:
        """Adds to each group's two totals."""
        if not len(terms.atoms):
            return Effort()
        cut, component_of, local_atom, _ = self._components
        shapes = cut.shapes
        # As `Term` in native/extremes.h.
        packed = np.stack(
            [component_of[terms.atoms], terms.groups, local_atom[terms.atoms], terms.weights], 1
        )
        assert packed[:, 0].min() >= 0
        solved, *arrays = interruptibly(
            lambda: native.call(
                "extremes",
                *(packed, len(packed), cut.shape_of, len(cut.shape_of)),
                *(shapes.words, shapes.starts, cut.shape_count, self._most_lanes),
            ),
            lambda _seconds: self._watch(),
        )
        lone, groups, problems, statements, starts, extremes = (a.view(np.int64) for a in arrays)
        extremes = extremes.reshape(-1, 2, 2)
        for problem in np.flatnonzero(solved == 0).tolist():
            shape, *pairs = statements[starts[problem] : starts[problem + 1]].tolist()
            extremes[problem] = [halves(total) for total in self._search(shapes.at(shape), pairs)]

        # A possible row holds in one belief set and fails in another.
        direct = terms.only(lone)
        for side, (totals, pick) in enumerate([(least, np.minimum), (greatest, np.maximum)]):
            add_by_group(totals, direct.groups, widened(pick(direct.weights, 0)))
            add_by_group(totals, groups, extremes[problems, side])
        searched, enumerated, by_diagram = np.bincount(solved[problems], minlength=3).tolist()
        return Effort(len(lone), enumerated, by_diagram, searched, len(solved))

    @functools.cached_property
    def _components(self) -> Components:
        program = self._program
        reduct = propagate(program, solved=self._view)
        assert reduct is not None
        cut = cut_independent_parts(reduct.program)
        widths, atoms = np.diff(cut.watched_offsets), reduct.origins[cut.watched] + 1
        component_of, local_atom = np.full((2, program.watched_count + 1), -1)
        component_of[atoms] = np.repeat(np.arange(len(widths)), widths)
        local_atom[atoms] = np.arange(len(atoms)) - np.repeat(cut.watched_offsets[:-1], widths) + 1
        return Components(cut, component_of, local_atom, reduct.facts + 1)

    def _search(self, shape: Program, pairs: list[int]) -> tuple[int, int]:
        from .optimization import least_sum  # most bounds search nothing

        weights: Counter[int] = Counter()
        for atom, weight in zip(pairs[::2], pairs[1::2], strict=True):
            weights[atom] += weight
        negated = {atom: -weight for atom, weight in weights.items()}
        return least_sum(shape, weights, self._watch), -least_sum(shape, negated, self._watch)


def common_bottoms(bottoms: np.ndarray, starts: Indices) -> np.ndarray:
    """Returns the least common multiple of each run of denominators."""
    if not len(starts):
        return bottoms
    distinct = set(bottoms.tolist()) if bottoms.dtype == object else np.unique(bottoms).tolist()
    is_small = len(distinct) < 64 and math.lcm(*distinct) < 2**62
    return narrowed(np.lcm.reduceat(bottoms if is_small else bottoms.astype(object), starts))

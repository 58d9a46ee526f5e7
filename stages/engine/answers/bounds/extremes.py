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
from ...core.ground_program import FACT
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
_MOST_MODELS = 64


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
    view: Statuses
    _most_lanes: int
    _watch: Callable[[], None]
    only_least: bool = False
    """Whether nothing reads a share's greatest total, so that none is searched for."""
    _models: dict[tuple[int, ...], list[list[bool]]] = field(default_factory=dict)

    def extended(self, rules: GroundRules) -> "BeliefSets":
        """Returns these belief sets with more atoms. The rules must rule none of them out."""
        if not rules.word_count:
            return self
        program = with_more_watched(self._program, rules.last_atom, rules.words())
        view = np.full(rules.last_atom, UNSOLVED, np.uint8)
        view[: len(self.view)] = self.view
        return BeliefSets(program, view, self._most_lanes, self._watch, self.only_least)

    def shares(self, atoms: Indices, groups: Indices, weights: Ratios) -> Shares:
        """As `add_extremes`, for fractions of any size. Each share gets its own denominator."""
        if not len(atoms):
            return Shares(groups, weights, weights, Effort())
        cut, component_of, local_atom, facts = self._components
        # Unlike a possible atom, an added one may always or never hold, even alone in its share.
        chosen = np.flatnonzero(component_of[atoms] >= 0)
        twins = chosen[self.view[atoms[chosen] - 1] == UNSOLVED]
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
        sizes = np.diff(starts, append=len(chosen))
        lone, tied = (np.flatnonzero(is_wide & own) for own in (sizes == 1, sizes > 1))
        for end, pick in zip(ends, (np.minimum, np.maximum), strict=True):
            end[lone] = pick(scaled[starts[lone]], 0)
        shapes = cut.shape_of[component_of[atoms[chosen[starts[tied]]]]].tolist()
        for share, shape in zip(tied.tolist(), shapes, strict=True):
            own = slice(starts[share], starts[share] + sizes[share])
            local, numbers = local_atom[atoms[chosen[own]]].tolist(), scaled[own].tolist()
            ends[0][share], ends[1][share] = self._wide_extremes(shape, local, numbers)
        effort = effort._replace(
            direct_rows=effort.direct_rows + len(lone),
            searched_shares=effort.searched_shares + len(tied),
        )
        least, greatest = (Ratios.joined([Ratios(end, units), weights[settled]]) for end in ends)
        return Shares(groups[np.concatenate([chosen[starts], settled])], least, greatest, effort)

    def components_of(self, atoms: Indices) -> tuple[Indices, np.ndarray]:
        """Returns each atom's component, or -1 if it has none, and whether it then always holds."""
        if not (atoms > FACT).any():
            return np.full(len(atoms), -1), atoms == FACT
        _, component_of, _, facts = self._components
        return component_of[atoms], (atoms == FACT) | np.isin(atoms, facts)

    def cases(self, atoms: list[int], most: int) -> list[list[int]] | None:
        """Returns each subset of these atoms that a belief set has, or None for too many."""
        cut, component_of, local_atom, _ = self._components
        parts = []
        for component in dict.fromkeys(component_of[atoms].tolist()):
            own = [atom for atom in atoms if component_of[atom] == component]
            models = self._models_of(int(cut.shape_of[component]), local_atom[own].tolist(), most)
            parts.append([list(itertools.compress(own, model)) for model in models])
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
        reduct = propagate(program, solved=self.view)
        assert reduct is not None
        cut = cut_independent_parts(reduct.program)
        widths, atoms = np.diff(cut.watched_offsets), reduct.origins[cut.watched] + 1
        component_of, local_atom = np.full((2, program.watched_count + 1), -1)
        component_of[atoms] = np.repeat(np.arange(len(widths)), widths)
        local_atom[atoms] = np.arange(len(atoms)) - np.repeat(cut.watched_offsets[:-1], widths) + 1
        return Components(cut, component_of, local_atom, reduct.facts + 1)

    def _models_of(self, shape: int, atoms: list[int], most: int) -> list[list[bool]]:
        from .optimization import projected_models

        if (key := (most, shape, *atoms)) not in self._models:
            program = self._components.cut.shapes.at(shape)
            self._models[key] = projected_models(program, atoms, most, self._watch)
        return self._models[key]

    def _wide_extremes(self, shape: int, atoms: list[int], weights: list[int]) -> tuple[int, int]:
        """Native code takes no weight past 64 bits. A shape's few models serve all its shares."""
        if len(models := self._models_of(shape, atoms, _MOST_MODELS)) <= _MOST_MODELS:
            totals = [sum(itertools.compress(weights, model)) for model in models]
            return min(totals), max(totals)
        pairs = itertools.chain(*zip(atoms, weights, strict=True))
        return self._search(self._components.cut.shapes.at(shape), list(pairs))

    def _search(self, shape: Program, pairs: list[int]) -> tuple[int, int]:
        from .optimization import least_sum  # most bounds search nothing

        weights: Counter[int] = Counter()
        for atom, weight in zip(pairs[::2], pairs[1::2], strict=True):
            weights[atom] += weight
        least = least_sum(shape, weights, self._watch)
        negated = {atom: -weight for atom, weight in weights.items()}
        return least, least if self.only_least else -least_sum(shape, negated, self._watch)


def common_bottoms(bottoms: np.ndarray, starts: Indices) -> np.ndarray:
    """Returns the least common multiple of each run of denominators."""
    if not len(starts):
        return bottoms
    distinct = set(bottoms.tolist()) if bottoms.dtype == object else np.unique(bottoms).tolist()
    is_small = len(distinct) < 64 and math.lcm(*distinct) < 2**62
    return narrowed(np.lcm.reduceat(bottoms if is_small else bottoms.astype(object), starts))

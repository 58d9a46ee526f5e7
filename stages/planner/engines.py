"""Gives each distinct shape of a cut to an engine, once."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...kernels.selection import Devices
from ...schemas.errors import InputError
from ...schemas.solve_settings import SolveSettings
from ...schemas.solver_traces import PlanRow
from ..context import StageContext
from ..search import Search
from .lanes import HEAD_CYCLE, Compiled, compile_lanes
from .program import Cut, Program, Statuses
from .rounds import Plan
from .views import Deadline, Views


class KernelLimits(NamedTuple):
    """The most work that one shape may be on the kernels, in operations on a word of lanes.

    A core does a few thousand million of them a second.
    """

    objective: float = 2**27
    """With no subjective atom to guess, clasp needs only two calls."""
    epistemic: float = 2**32
    layered: float = 2**22
    """For several layers guessed at once, in place of backtracking through them."""
    forced: float = 2**44
    literals_for_few_views: int = 20
    """The kernels find every world view of a shape, where search can stop at the first."""


class Engines:
    def __init__(
        self, settings: SolveSettings, devices: Devices, context: StageContext, limits: KernelLimits
    ) -> None:
        self.deadline = Deadline()
        self._settings = settings
        self._devices = devices
        self._context = context
        self._limits = limits
        self._solved: dict[bytes, Views] = {}
        self._searches: list[Search] = []
        self._layers = 0

    def solve_layer(self, program: Program, cut: Cut) -> list[Views]:
        """The world views of each shape in a lowest layer."""
        return self._solve("lowest_layer", program, cut, self._takes_component, self._search)

    def solve_parts(
        self, program: Program, cut: Cut, backtrack: Callable[[Program], Iterator[Statuses]]
    ) -> list[Views]:
        """The world views of each shape among parts that have several layers."""

        def is_small(compiled: Compiled) -> NDArray[np.bool_]:
            limit = -1 if self._settings.engine == "search" else self._limits.layered
            return compiled.word_operations() <= limit

        def layer_by_layer(shape: Program, _obstacle: int) -> Views:
            return Views("backtracking", rest=backtrack(shape))

        return self._solve("independent_parts", program, cut, is_small, layer_by_layer)

    def trace_ground_program(self, program: Program) -> None:
        self._context.trace(
            PlanRow(layer=0, cut="none", atoms=program.atom_count, rules=program.rule_count)
        )

    def trace_searches(self) -> None:
        for search in self._searches:
            self._context.trace(search.row())

    def _solve(
        self,
        kind: Literal["lowest_layer", "independent_parts"],
        program: Program,
        cut: Cut,
        takes: Callable[[Compiled], NDArray[np.bool_]],
        otherwise: Callable[[Program, int], Views],
    ) -> list[Views]:
        # The key is the whole program, so equal keys are proof of equal shapes.
        words, ends = cut.shape_words.tobytes(), (4 * cut.shape_offsets).tolist()
        keys = [words[ends[shape] : ends[shape + 1]] for shape in range(cut.shape_count)]
        new = np.flatnonzero([key not in self._solved for key in keys])
        compiled = compile_lanes(cut, new, self._settings.workspace)
        taken = takes(compiled)
        searches_before = len(self._searches)
        for shape, obstacle in zip(
            new[~taken], compiled.summaries["obstacle"][~taken], strict=True
        ):
            self._solved[keys[shape]] = otherwise(cut.shape(shape), obstacle)
        if taken.any():
            plan = Plan(
                compiled.only(taken), self._settings.workspace, self._devices, self._context
            )
            self._context.run_chain(plan)
            for shape, found in zip(new[taken].tolist(), plan.world_views(), strict=True):
                self._solved[keys[shape]] = Views("kernel", found)

        views = [self._solved[key] for key in keys]
        instances = np.bincount(cut.shape_of, minlength=cut.shape_count)

        def components_of(engine: str) -> int:
            return int(instances[[shape.engine == engine for shape in views]].sum())

        self._layers += 1
        self._context.trace(
            PlanRow(
                layer=self._layers,
                cut=kind,
                atoms=program.atom_count,
                rules=program.rule_count,
                components=len(cut.shape_of),
                shapes=cut.shape_count,
                kernel_components=components_of("kernel"),
                search_components=components_of("search"),
                backtracking_components=components_of("backtracking"),
                kernel_shapes=int(taken.sum()),
                search_shapes=len(self._searches) - searches_before,
            )
        )
        return views

    def _takes_component(self, compiled: Compiled) -> NDArray[np.bool_]:
        work, limits = compiled.word_operations(), self._limits
        if self._settings.engine == "search":
            return np.zeros(len(work), np.bool_)
        if self._settings.engine == "kernel":
            return work <= limits.forced
        literals = compiled.summaries["literal_count"]
        affordable = work <= np.where(literals > 0, limits.epistemic, limits.objective)
        if self._settings.world_views == "all":
            return affordable
        return affordable & (literals <= limits.literals_for_few_views)

    def _search(self, shape: Program, obstacle: int) -> Views:
        reason = "head_cycle" if obstacle == HEAD_CYCLE else "too_large"
        if self._settings.engine == "kernel":
            fault = "has a head cycle" if reason == "head_cycle" else "is too large to enumerate"
            raise InputError(
                f"Engine `kernel` was required, but a component of {shape.rule_count:,} rules and "
                f"{shape.subjective_count:,} subjective atoms {fault}.\n"
                "Use engine `auto`, which searches such components.",
                ("engine",),
            )
        search = Search(
            shape,
            "forced" if self._settings.engine == "search" else reason,
            self.deadline,
            self._context.progress,
        )
        self._searches.append(search)
        return Views("search", rest=search.world_views(), at_most_one=not shape.subjective_count)

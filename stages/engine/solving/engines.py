"""Chooses for each shape between the kernels, search and backtracking, and solves it only once."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....kernels.device.selection import Devices
from ....schemas.errors import InputError
from ....schemas.settings.solve import SolveOptions
from ....schemas.traces.solver import PlanRow, RuntimeCountersRow, SearchReason
from ..core.observer import Observer
from ..core.program import FOUNDING, Cut, Indices, Program, Shapes, Statuses
from .comparison import with_here_copies
from .costs import Costs, Seconds
from .lanes import HEAD_CYCLE, MOST_LANE_BITS, Compiled, compile_lanes
from .rounds import Plan
from .views import Deadline, TrialEndedError, Views

if TYPE_CHECKING:
    from .search.batch import Batch
    from .search.guess_and_check import Search

Mask = NDArray[np.bool_]
Backtrack = Callable[[Program], Iterator[Statuses]]


class Limits(NamedTuple):
    """Holds the thresholds for choosing an engine. They change the speed, and never an answer."""

    costs: Costs = Costs()
    least_saving: float = 0.01
    """In seconds over a whole cut. For less, the kernels keep it: their cost is certain."""
    trial: float = 0.15
    """The share of the kernels' time that search gets to show that it is quicker."""
    layered: float = 2**22
    """Word operations for several layers guessed at once, in place of going through them."""
    forced: float = 2**44
    """Word operations under `--engine kernel`."""
    branches: float = 256
    """How many ways backtracking may try. It learns nothing, so past this search takes over."""
    batched_rules: int = 256
    batched_subjective_atoms: int = 6
    batch_shapes: int = 256
    grounder: Literal["auto", "columns", "clingo"] = "auto"
    """Which is tried first. The join engine always leaves to clingo what it cannot take.
    Naming one also leaves out the row engine."""


class Engines:
    """Solves the shapes of each cut, and remembers their world views for the rest of the solve."""

    def __init__(
        self,
        options: SolveOptions,
        observer: Observer,
        limits: Limits,
        deadline: Deadline | None = None,
    ) -> None:
        """Where a solve has several programs, each gets engines of its own, and one `deadline`."""
        self.deadline = Deadline(deadline.at) if deadline else Deadline.after(options.time_limit)
        self.most_branches = np.inf if options.engine == "kernel" else limits.branches
        self._options = options
        self._devices = Devices(observer.device, options.threads)
        self._observer = observer
        self.limits = limits
        self._solved: dict[bytes, Views] = {}
        self._searches: list[Search | Batch] = []
        self._layers = self._searched_shapes = 0
        self._has_ground = False

    def progress(self, message: str) -> None:
        """Raises where the work is to stop."""
        self.deadline.check()
        self._observer.progress(message)

    def searches_most_of(self, program: Program, layer: Cut) -> bool:
        """Whether search is bound to get most of the rules, and had better see those above them."""
        shapes = layer.shapes
        dominant = (2 * shapes.rule_counts > program.rule_count) & (
            shapes.subjective_counts > MOST_LANE_BITS
        )
        below_others = bool(dominant[layer.shape_of[layer.has_dependents]].any())
        return below_others and self._options.engine != "kernel"

    def solve_layer(self, program: Program, cut: Cut) -> list[Views]:
        """The world views of each shape in a lowest layer."""
        return self._solve("lowest_layer", program, cut, None)

    def solve_parts(self, program: Program, cut: Cut, backtrack: Backtrack | None) -> list[Views]:
        """The same for parts that may have several layers. The large go to `backtrack`, if any."""
        return self._solve("independent_parts", program, cut, backtrack)

    def trace_ground_program(self, program: Program | None, semantics: str) -> None:
        """`program` is None where the row engine has left nothing to ground."""
        self._has_ground = True
        atoms, rules = (0, 0) if program is None else (program.atom_count, program.rule_count)
        row = PlanRow(layer=0, cut="none", atoms=atoms, rules=rules, semantics=semantics)
        self._observer.trace(row)

    def trace_searches(self) -> None:
        """Also captures the counters, unless the last round did and none has risen since."""
        nothing = None if self._has_ground else RuntimeCountersRow(verdict="not_required")
        last = [nothing, *self._observer.traced(RuntimeCountersRow)][-1]
        if (now := self._observer.captured_counters()) != last:
            self._observer.trace(now)
        for search in self._searches:
            for row in search.rows():
                self._observer.trace(row)

    def _solve(
        self,
        kind: Literal["lowest_layer", "independent_parts"],
        program: Program,
        cut: Cut,
        backtrack: Backtrack | None,
    ) -> list[Views]:
        # The key is the whole program, so equal keys are proof of equal shapes.
        words, ends = cut.shape_words.tobytes(), (4 * cut.shape_offsets).tolist()
        keys = [words[ends[shape] : ends[shape + 1]] for shape in range(cut.shape_count)]
        views = [self._solved.get(key) for key in keys]
        new = np.flatnonzero([shape is None for shape in views])
        shapes = cut.shapes.only(new)
        founding = bool((program.roles == FOUNDING).any())
        searched_before = self._searched_shapes
        given = self._give_out(shapes, founding, backtrack)
        for shape, found in zip(new.tolist(), given, strict=True):
            views[shape] = found
            if found.engine != "backtracking":
                self._solved[keys[shape]] = found

        solved = [shape for shape in views if shape is not None]
        engines = np.array([shape.engine for shape in solved])
        self._layers += 1
        self._observer.trace(
            PlanRow(
                layer=self._layers,
                cut=kind,
                atoms=program.atom_count,
                rules=program.rule_count,
                components=len(cut.shape_of),
                shapes=cut.shape_count,
                kernel_components=int((engines == "kernel")[cut.shape_of].sum()),
                search_components=int((engines == "search")[cut.shape_of].sum()),
                backtracking_components=int((engines == "backtracking")[cut.shape_of].sum()),
                kernel_shapes=int((engines[new] == "kernel").sum()),
                search_shapes=self._searched_shapes - searched_before,
            )
        )
        return solved

    def _give_out(self, shapes: Shapes, founding: bool, backtrack: Backtrack | None) -> list[Views]:
        limits, engine = self.limits, self._options.engine
        enumerated, enumerable = shapes, np.ones(len(shapes.starts), np.bool_)
        if founding:
            enumerated, enumerable = with_here_copies(shapes)
        small = (
            enumerable
            & (enumerated.rule_counts <= limits.batched_rules)
            & (enumerated.subjective_counts <= limits.batched_subjective_atoms)
        )
        views: dict[int, Views] = {}
        taken, reasons = np.zeros_like(small), np.full(len(small), "forced", object)
        if engine != "search":
            compiled = compile_lanes(enumerated, self._options.workspace)
            work = np.where(enumerable, compiled.word_operations(), np.inf)
            taken = work <= (limits.layered if backtrack else limits.forced)
            reasons[:] = np.where(work <= limits.forced, "cheaper", "too_large")
            reasons[(compiled.summaries["obstacle"] == HEAD_CYCLE) | ~enumerable] = "head_cycle"
            if engine == "kernel" and not backtrack and not taken.all():
                index = int(np.argmin(taken))
                raise _refusal(shapes.at(index), reasons[index])
            if engine in ("auto", "rows") and not backtrack:
                seconds = limits.costs.kernels(work, compiled.summaries["literal_count"])
                cheaper = taken & self._cheaper_to_search(seconds, shapes, small, taken)
                views = self._try_search(shapes, np.flatnonzero(cheaper & ~small), seconds)
                taken[cheaper & small] = taken[list(views)] = False
            if taken.any():
                found = self._enumerate(compiled.only(taken), shapes.only(taken))
                views.update(zip(np.flatnonzero(taken).tolist(), found, strict=True))

        batched = np.flatnonzero(small & ~taken & (engine != "kernel"))
        # Shapes with as many candidates finish together.
        batched = batched[np.argsort(enumerated.subjective_counts[batched], kind="stable")]
        for start in range(0, len(batched), limits.batch_shapes):
            own = batched[start : start + limits.batch_shapes]
            found = self._search_batch(shapes.only(own), enumerated.only(own), list(reasons[own]))
            views.update(zip(own.tolist(), found, strict=True))
        for index in sorted(set(range(len(small))) - views.keys()):
            if backtrack:
                views[index] = Views("backtracking", rest=backtrack(shapes.at(index)))
            else:
                views[index] = self._search(shapes.at(index), reasons[index])[1]
        return [views[index] for index in range(len(small))]

    def _cheaper_to_search(
        self, kernel_seconds: Seconds, shapes: Shapes, batched: Mask, among: Mask
    ) -> Mask:
        saving = np.where(among, kernel_seconds - self.limits.costs.search(shapes, batched), 0)
        return (saving > 0) & (saving[saving > 0].sum() > self.limits.least_saving)

    def _try_search(
        self, shapes: Shapes, indices: Indices, kernel_seconds: Seconds
    ) -> dict[int, Views]:
        """How long search needs is not known, so it gets a share of the kernels' time.

        Returns the shapes for which that was enough to find the wanted world views.
        """
        costs, seconds = self.limits.costs, self.limits.trial * kernel_seconds
        candidates = np.maximum(seconds / costs.per_candidate(shapes), 1 + shapes.subjective_counts)
        succeeded = {}
        for index in indices.tolist():
            search, views = self._search(shapes.at(index), "cheaper")
            search.most_candidates = float(candidates[index])
            search.oversight.most_conflicts = float(seconds[index]) / costs.conflict
            with contextlib.suppress(TrialEndedError):
                views.get((self._options.wanted_views or sys.maxsize) - 1)
                search.most_candidates = search.oversight.most_conflicts = np.inf
                succeeded[index] = views
        return succeeded

    def _enumerate(self, compiled: Compiled, shapes: Shapes) -> list[Views]:
        workspace = self._options.workspace
        plan = Plan(compiled, shapes, workspace, self._devices, self._observer, self.progress)
        self._observer.run_chain(plan)
        return [Views("kernel", rows) for rows in plan.world_views()]

    def _search_batch(
        self, shapes: Shapes, enumerated: Shapes, reasons: list[SearchReason]
    ) -> list[Views]:
        from .search.batch import Batch  # most runs search nothing

        self._searches.append(batch := Batch(shapes, enumerated, reasons))
        self._searched_shapes += len(reasons)
        found = batch.world_views(lambda: self.progress(f"searching batch {len(self._searches):,}"))
        return [Views("search", rows) for rows in found]

    def _search(self, shape: Program, reason: SearchReason) -> "tuple[Search, Views]":
        from .search.guess_and_check import Search

        search = Search(shape, reason, self.deadline, self._observer.progress)
        self._searches.append(search)
        self._searched_shapes += 1
        objective = not shape.subjective_count
        return search, Views("search", rest=search.world_views(), at_most_one=objective)


def _refusal(shape: Program, reason: SearchReason) -> InputError:
    fault = "has a head cycle" if reason == "head_cycle" else "is too large to enumerate"
    return InputError(
        f"Engine `kernel` was required, but a component of {shape.rule_count:,} rules and "
        f"{shape.subjective_count:,} subjective atoms {fault}.\n"
        "Use engine `auto`, which searches such components.",
        ("engine",),
    )

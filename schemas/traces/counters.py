"""Defines the counters of join work, and checks with them that the planned joins really ran."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, Self

from ..errors import TraceError
from .record import U64, U128, Record, checked

JoinShape = Literal["triangle", "4cycle", "clique5", "clique6", "clique7", "clique8"]
Certification = Literal[
    "not_required", "missing_dispatch", "missing_layout", "missing_clique_metadata", "certified"
]

_U64_MAX = 2**64 - 1


class RuntimeCounters(Record):
    wcoj_triangle_dispatch_count: U64 = 0
    provider_wcoj_triangle_hg_dispatch_count: U64 = 0
    wcoj_4cycle_dispatch_count: U64 = 0
    wcoj_clique5_dispatch_count: U64 = 0
    wcoj_clique6_dispatch_count: U64 = 0
    wcoj_clique7_dispatch_count: U64 = 0
    wcoj_clique8_dispatch_count: U64 = 0
    chain_dispatch_count: U64 = 0
    free_join_dispatch_count: U64 = 0
    factorized_delta_dispatch_count: U64 = 0
    wcoj_layout_sort_invocation_count: U64 = 0
    wcoj_layout_fast_path_hit_count: U64 = 0
    kclique_metadata_build_count: U64 = 0
    kclique_metadata_build_nanos: U64 = 0
    kclique_histogram_refresh_count: U64 = 0
    kclique_histogram_refresh_nanos: U128 = 0

    def checked_delta_since(self, before: Self) -> "RuntimeCounters":
        for name, earlier in before:
            if getattr(self, name) < earlier:
                raise TraceError(
                    f"Counter `{name}` went backwards, from {earlier} to {getattr(self, name)}."
                )
        return self.saturating_delta_since(before)

    def saturating_delta_since(self, before: Self) -> "RuntimeCounters":
        return RuntimeCounters(
            **{name: max(0, getattr(self, name) - earlier) for name, earlier in before}
        )

    def wcoj_clique_dispatch_count(self) -> int:
        return min(self._cliques(), _U64_MAX)

    def wcoj_dispatch_count(self) -> int:
        return min(self._dispatches(), _U64_MAX)

    def checked_wcoj_clique_dispatch_count(self) -> int:
        return checked("wcoj_clique_dispatch_count", self._cliques(), 64)

    def checked_wcoj_dispatch_count(self) -> int:
        return checked("wcoj_dispatch_count", self._dispatches(), 64)

    def _cliques(self) -> int:
        return sum(getattr(self, f"wcoj_clique{size}_dispatch_count") for size in range(5, 9))

    def _dispatches(self) -> int:
        return self.wcoj_triangle_dispatch_count + self.wcoj_4cycle_dispatch_count + self._cliques()


class PlannedJoin(Record):
    """A join that was planned for a worst-case-optimal kernel."""

    shape: JoinShape
    sorted_inputs: U64


def certify(planned: Sequence[PlannedJoin], delta: RuntimeCounters) -> Certification:
    if not planned:
        return "not_required"
    shapes = Counter(join.shape for join in planned)
    if any(getattr(delta, f"wcoj_{shape}_dispatch_count") < shapes[shape] for shape in shapes):
        return "missing_dispatch"
    layouts = delta.wcoj_layout_sort_invocation_count + delta.wcoj_layout_fast_path_hit_count
    if layouts < sum(join.sorted_inputs for join in planned):
        return "missing_layout"
    if delta.kclique_metadata_build_count < sum(j.shape.startswith("clique") for j in planned):
        return "missing_clique_metadata"
    return "certified"

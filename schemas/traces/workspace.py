"""Defines the sizes of a round's four buffers, and the record which shows that they were reset."""

from typing import Annotated, Self

from pydantic import Field

from ..errors import TraceError
from .record import U32, U64, Record, Width, checked

Capacity = Annotated[int, Field(gt=0, lt=2**64), Width(64)]

_SIZES = (
    "candidate_assumption_bytes",
    "world_view_bytes",
    "model_membership_bytes",
    "rejection_reason_bytes",
)


def assumption_bytes(literal_count: int, candidate_count: int) -> int:
    """One bit per literal and candidate; each literal's bits fill whole 64-bit words."""
    return literal_count * -(-candidate_count // 64) * 8


class WorkspaceCapacities(Record):
    """Bounds one round, and never the answer."""

    max_candidates: Capacity = 2**18
    max_worlds: Capacity = 2**18
    """Rows that sum up belief sets: one per watched atom and word of 64 candidates."""
    max_models_per_reduction: Capacity = 2**26
    """Lanes in one slice of filtering, which is rounded up to whole tiles of 1,024."""

    @property
    def slice_tiles(self) -> int:
        return -(-self.max_models_per_reduction // 1024)


class WorkspaceLayout(WorkspaceCapacities):
    literal_count: U32

    @property
    def candidate_assumption_bytes(self) -> int:
        return assumption_bytes(max(1, self.literal_count), self.max_candidates)

    @property
    def world_view_bytes(self) -> int:
        return 16 * self.max_worlds

    @property
    def model_membership_bytes(self) -> int:
        """Two counters, then a bit per lane."""
        return 16 + 128 * self.slice_tiles

    @property
    def rejection_reason_bytes(self) -> int:
        return self.max_candidates


class WorkspaceResetTrace(Record):
    candidate_assumption_bytes: U64
    world_view_bytes: U64
    model_membership_bytes: U64
    rejection_reason_bytes: U64
    device_zero_ops: U32
    host_write_ops: U32

    @classmethod
    def for_layout(cls, layout: WorkspaceLayout) -> Self:
        """What a reset should show: one zeroing operation per buffer, and no host write."""
        sizes = {name: getattr(layout, name) for name in _SIZES}
        return cls(**sizes, device_zero_ops=len(sizes), host_write_ops=0)

    @classmethod
    def try_for_layout(cls, layout: WorkspaceLayout) -> Self:
        """As `for_layout`, but a size or a total past 64 bits is a TraceError that names it."""
        for name in _SIZES:
            checked(name, getattr(layout, name), 64)
        trace = cls.for_layout(layout)
        trace.try_total_zeroed_bytes()
        return trace

    def total_zeroed_bytes(self) -> int:
        return sum(getattr(self, name) for name in _SIZES)

    def try_total_zeroed_bytes(self) -> int:
        return checked("total_zeroed_bytes", self.total_zeroed_bytes(), 64)

    def require_matches_layout(self, construct: str, layout: WorkspaceLayout) -> None:
        differences = [
            f"`{name}` is {getattr(self, name)}, not {expected}"
            for name, expected in WorkspaceResetTrace.try_for_layout(layout)
            if getattr(self, name) != expected
        ]
        if differences:
            raise TraceError(
                f"{construct}: the workspace reset does not match its layout: "
                f"{'; '.join(differences)}."
            )

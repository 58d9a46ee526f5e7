"""Defines what a launch of candidate generation records, and what it should show."""

from typing import Literal, Self

from ..errors import TraceError
from .record import U32, U64, Record, checked
from .workspace import assumption_bytes


class KernelTiming(Record):
    nanoseconds: U64
    clock: Literal["cuda_events", "monotonic"]


class CandidateGenerationTrace(Record):
    literal_count: U64
    component_count: U64
    generated_candidates: U64
    candidate_assumption_bytes: U64
    kernel_launches: U32
    host_write_ops: U32
    kernel_timing: KernelTiming | None = None

    @classmethod
    def for_counts(cls, literal_count: int, candidate_count: int, component_count: int = 1) -> Self:
        """What one bounded launch should show, its timing unset."""
        checked("literal_count", literal_count, 64)
        checked("component_count", component_count, 64)
        checked("generated_candidates", candidate_count, 64)
        if candidate_count == 0:
            raise TraceError("A launch needs at least one candidate.")
        if candidate_count > component_count << min(literal_count, 64):
            raise TraceError(
                f"{component_count} component(s) of {literal_count} literal(s) "
                f"do not have {candidate_count} candidates."
            )
        size = assumption_bytes(literal_count, candidate_count)
        return cls(
            literal_count=literal_count,
            component_count=component_count,
            generated_candidates=candidate_count,
            candidate_assumption_bytes=checked("candidate_assumption_bytes", size, 64),
            kernel_launches=1,
            host_write_ops=0,
        )

    def with_kernel_timing(self, timing: KernelTiming) -> Self:
        return self.model_copy(update={"kernel_timing": KernelTiming.model_validate(timing)})

"""Defines the `joins` trace, which says by what route each rule was grounded."""

from typing import Any, Literal, Self

from .candidates import KernelTiming
from .launches import KernelPath
from .record import U32, U64, Record

Purpose = Literal[
    "derivation", "lower", "upper", "instances", "aggregate", "projection", "download"
]


class JoinRow(Record):
    """One evaluation of a rule, or a rule that was left to clingo's grounder."""

    rule: str
    place: str
    purpose: Purpose
    planned_route: str
    route_taken: str
    reason: str | None = None
    """Why clingo's grounder has it."""
    rows_in: U64 | None = None
    rows_out: U64 | None = None
    rounds: U64 | None = None
    seconds: float | None = None
    path: KernelPath | None = None
    instruction_set: str | None = None
    threads: U32 | None = None
    kernel_launches: U64 = 0
    kernel_timing: KernelTiming | None = None
    bytes_to_device: U64 | None = None
    bytes_to_host: U64 | None = None
    early_row_bytes: U64 | None = None
    """The bytes of rows that the host read between two of its kernels. None for a recursion."""

    @classmethod
    def of_download(cls, place: str, bytes_to_device: int, bytes_to_host: int) -> Self:
        route: dict[str, Any] = {"planned_route": "none", "route_taken": "none"}
        copies: dict[str, Any] = {
            "bytes_to_device": bytes_to_device,
            "bytes_to_host": bytes_to_host,
        }
        return cls(rule="(the results)", place=place, purpose="download", **route, **copies)

    @classmethod
    def of_clingo(cls, rule: str, place: str, reason: str) -> Self:
        route: dict[str, Any] = {"planned_route": "clingo", "route_taken": "clingo"}
        return cls(rule=rule, place=place, purpose="instances", reason=reason, **route)

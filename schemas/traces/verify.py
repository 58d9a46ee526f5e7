"""Defines the `verifications` trace, which says what an independent check proved of an answer."""

from typing import Literal

from .record import U64, Record


class VerificationRow(Record):
    verdict: Literal["verified", "failed", "cannot_check"]
    semantics: str | None = None
    world_views_checked: U64 = 0
    sampled_keys: U64 | None = None
    """Null where every row was checked."""
    seed: U64 | None = None
    """Only where rows or world views were sampled."""
    faults: list[str] = []
    proved: list[str] = []
    not_proved: list[str] = []

"""Where a verification gives up. That is never a failure of the run."""

from typing import NamedTuple


class CannotCheckError(Exception):
    """Its text completes "cannot check: ..."."""


class TooLargeError(CannotCheckError):
    pass


class Effort(NamedTuple):
    """Counts and not seconds, so that a verdict is the same on any machine."""

    facts_without_sampling: float = 200_000
    sampled_keys: int = 5000
    facts: float = 1_000_000
    ground_literals: float = 5_000_000
    world_views: float = 100


EVERYTHING = Effort(float("inf"), 0, float("inf"), float("inf"), float("inf"))

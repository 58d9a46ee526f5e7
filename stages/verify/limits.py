"""Sets the sizes at which a verification gives up. That is never a failure of the run."""

from typing import NamedTuple


class CannotCheckError(Exception):
    """Its text completes "cannot check: ..."."""


class TooLargeError(CannotCheckError):
    pass


class Effort(NamedTuple):
    """How much to check. It is counts, so that only a `time_limit` makes machines differ."""

    facts_without_sampling: float = 200_000
    sampled_keys: int = 5000
    facts: float = 1_000_000
    ground_literals: float = 5_000_000
    world_views: float = 100


EVERYTHING = Effort(float("inf"), 0, float("inf"), float("inf"), float("inf"))

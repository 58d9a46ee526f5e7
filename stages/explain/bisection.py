"""Finds minimal sets by halving the candidates, since each test is a call to a solver."""

from collections.abc import Callable, Sequence

Test = Callable[[Sequence[int]], bool]


def must_differ(agreed: list[int], candidates: Sequence[int], allows: Test) -> list[int]:
    """Adds all the candidates that it can to `agreed`, the first first. Returns the rest."""
    if allows([*agreed, *candidates]):
        agreed += candidates
        return []
    if not (half := len(candidates) // 2):
        return list(candidates)
    first = must_differ(agreed, candidates[:half], allows)
    return first + must_differ(agreed, candidates[half:], allows)


def quickxplain(kept: list[int], candidates: list[int], conflicts: Test) -> list[int]:
    """Junker's method: a minimal set of the candidates that conflicts, with the kept ones."""
    if len(candidates) == 1:
        return candidates
    first, second = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
    late = [] if conflicts(kept + first) else quickxplain(kept + first, second, conflicts)
    is_enough = bool(late) and conflicts(kept + late)
    return late + ([] if is_enough else quickxplain(kept + late, first, conflicts))

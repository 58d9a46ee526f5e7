"""Defines the `settling` trace, which says how the tests on blank numbers were settled."""

from .record import U64, Record


class SettlingRow(Record):
    """One grounding. A *test* is one row's comparison, and a *cluster* tests that share blanks."""

    by_intervals: U64 = 0
    """Tests that the ranges alone showed to hold, or to fail."""
    open_tests: U64 = 0
    """The distinct tests that were left. Each is counted in one of the next three."""
    by_witnesses: U64 = 0
    by_thresholds: U64 = 0
    by_solver: U64 = 0
    clusters: U64 = 0
    distinct_problems: U64 = 0
    """How many different questions the clusters put to z3."""
    solver_calls: U64 = 0
    seconds: float = 0

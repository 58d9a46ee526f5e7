"""Defines the `bounds` trace, which says how each bound of a `solve` stage was worked out."""

from .record import U64, Record


class BoundRow(Record):
    """One bound in one world view. A *share* is what one component adds to one group."""

    name: str
    world_view: U64
    groups: U64
    known_rows: U64
    possible_rows: U64
    direct_rows: U64
    """Possible rows that needed no solving, as where a row is alone in its share."""
    enumerated_shares: U64
    diagram_shares: U64
    searched_shares: U64
    distinct_shares: U64
    """How many of those three kinds differ in shape or weights, and so were solved."""
    linear_clusters: U64 = 0
    """Sets of rows that rest on the same blanks, and are linear between thresholds."""
    solver_clusters: U64 = 0
    """The other such sets, which the exact solver took."""
    solver_problems: U64 = 0
    """How many different problems those posed."""
    chain_rows: U64 = 0
    """Possible rows of which the row engine's kernels told how they can hold together."""
    seconds: float

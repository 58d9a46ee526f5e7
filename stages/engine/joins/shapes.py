"""Recognises triangles, 4-cycles and cliques, whatever the names and the order in the rule."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import cast

from ....schemas.traces.counters import JoinShape
from .query import Match, Query

_CLIQUE_SIZES = range(5, 9)


def edges_of(query: Query) -> dict[frozenset[str], Match]:
    """An atom for each pair of variables that one joins. Any other atom is a filter."""
    edges: dict[frozenset[str], Match] = {}
    for match in sorted(query.matches, key=lambda match: match.relation.rows):
        if len(match.variables) == 2 and not match.is_guard:
            edges.setdefault(frozenset(match.variables), match)
    return edges


def shape_of(query: Query) -> JoinShape | None:
    edges = edges_of(query)
    nodes = frozenset[str]().union(*edges)
    if query.intervals or any(not nodes.issuperset(match.variables) for match in query.matches):
        return None
    return shape_of_graph(edges)


def shape_of_graph(edges: Iterable[Iterable[object]]) -> JoinShape | None:
    degrees = Counter(itertools.chain.from_iterable(edges))
    size, alike = len(degrees), set(degrees.values())
    if alike == {2} and size in (3, 4):
        return "triangle" if size == 3 else "4cycle"
    is_clique = alike == {size - 1} and size in _CLIQUE_SIZES
    return cast(JoinShape, f"clique{size}") if is_clique else None

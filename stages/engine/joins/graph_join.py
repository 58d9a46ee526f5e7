"""Recognises triangles, 4-cycles and cliques, and plans them for join_graph.h and warp_graph.h.

A shape is found whatever the names of the variables, and the order of the atoms.
"""

import itertools
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ....kernels.device.device import on_gpu
from ....kernels.joins import join_plan as plan
from ....kernels.joins.join_plan import Operation
from ....schemas.traces.counters import JoinShape
from .adjacency import Graph, encode
from .evaluation import Evaluation
from .fragment import ORDERS, Comparison
from .plan_writer import PlanWriter, running_totals, starts_of, witness_step
from .prepared import Prepared
from .query import Condition, Match, Query
from .relation import Relation
from .values import Codes

_CLIQUE_SIZES = range(5, 9)

Edges = Mapping[frozenset[str], Match]
Below = dict[tuple[str, str], int]
"""2 where the first variable must be less than the second, and 1 where it may equal it too."""

# A graph is skewed if some node has this many neighbours, and this many times the mean.
_LEAST_HUB, _HUB_OVER_MEAN = 16, 4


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


def sorted_inputs(query: Query) -> list[Relation]:
    """Returns the distinct relations that must be sorted, each with its earlier variable first."""
    edges = edges_of(query)
    order = _order(query, edges, _orders(query, edges)[0])
    return list(dict.fromkeys(_oriented(edges, order).values()))


def prepare_graph_join(query: Query, bench: Evaluation, is_refresh: bool) -> Prepared:
    """`is_refresh` says that an earlier round of a recursion has planned this rule."""
    edges = edges_of(query)
    below, conditions = _orders(query, edges)
    order = _order(query, edges, below)
    oriented = _oriented(edges, order)
    layouts = {rows: rows.sorted(bench.reserve) for rows in dict.fromkeys(oriented.values())}
    for relation, layout in layouts.items():
        how = "fast_path_hit" if layout is relation else "sort_invocation"
        bench.count(f"wcoj_layout_{how}_count")
    ends = (layout.ends(at) for layout in layouts.values() for at in (0, 1))
    if not all(map(bench.values.are_in_order, ends)):
        below, conditions = {}, list(query.conditions)

    writer = PlanWriter(query, bench, conditions)
    nodes, graphs = encode(list(layouts.values()), writer)
    graph_of = {pair: graphs[list(layouts).index(rows)] for pair, rows in oriented.items()}
    filters = [match for match in query.matches if match not in edges.values()]
    steps, set_count = _steps(writer, order, below, graph_of, nodes, filters)
    witness = max(2, witness_step(query, [[name] for name in order]))
    written = writer.finish(
        steps=writer.add_all(steps),
        step_count=len(steps),
        witness_step=witness,
        driver=graph_of[0, 1].offset,
        nodes=writer.address("nodes", nodes),
        node_count=len(nodes),
        set_count=set_count,
        set_words=max(graph.set_words for graph in graphs),
    )
    route, driver = shape_of_graph(graph_of), graph_of[0, 1]
    assert route
    rows, later = len(driver.targets), len(order) - 2
    return Prepared(
        route,
        plan.JOIN_GRAPH,
        *written,
        rows,
        rows * max(2, rows / len(nodes) / 2) ** later,
        rows * float(max(graph.most_neighbours for graph in graphs)) ** later,
        order[:witness],
        is_distinct=set(order[:witness]) <= {*query.outputs, *query.counted},
        is_in_order=True,
        work_before=_histogram(route, driver, len(order), bench, is_refresh),
    )


def _orders(query: Query, edges: Edges) -> tuple[Below, list[Condition]]:
    """All that the comparisons among the nodes imply, and the conditions that are left."""
    names = frozenset[str]().union(*edges)
    below: Below = {}
    rest: list[Condition] = []
    for test in query.conditions:
        match test:
            case Comparison(sign, str(low), str(high)) if sign in ORDERS and {low, high} <= names:
                below[low, high] = max(below.get((low, high), 0), 1 + (sign == Operation.LESS))
            case _:
                rest.append(test)
    for middle, low, high in itertools.product(names, repeat=3) if below else ():
        if (low, middle) in below and (middle, high) in below:
            through = max(below[low, middle], below[middle, high])
            below[low, high] = max(below.get((low, high), 0), through)
    is_circular = any(low == high for low, high in below)
    return ({}, list(query.conditions)) if is_circular else (below, rest)


def _order(query: Query, edges: Edges, below: Below) -> list[str]:
    """Outputs first; then as the comparisons go; then as the columns do, which saves sorting."""
    names = list(dict.fromkeys(name for match in query.matches for name in match.variables))
    filtered = {match.variables[0] for match in query.matches if len(match.variables) == 1}
    names.sort(
        key=lambda name: (
            name not in query.outputs,
            name not in query.counted,
            name not in filtered,
            sum(high == name for _, high in below),
            sum(match.variables[1] == name for match in edges.values()),
        )
    )
    # In a 4-cycle the corner opposite the first comes last, where two lists meet.
    return sorted(
        names, key=lambda name: name != names[0] and frozenset((name, names[0])) not in edges
    )


def _oriented(edges: Edges, order: list[str]) -> dict[tuple[int, int], Relation]:
    oriented = {}
    for match in edges.values():
        first, second = sorted(map(order.index, match.variables))
        indices = (match.arguments.index(order[first]), match.arguments.index(order[second]))
        oriented[first, second] = match.fixed.project(indices)
    return dict(sorted(oriented.items()))


def _steps(
    writer: PlanWriter,
    order: list[str],
    below: Below,
    graph_of: Mapping[tuple[int, int], Graph],
    nodes: Codes,
    filters: list[Match],
) -> tuple[list[plan.GraphStep], int]:
    bounds = [_constant_bounds(writer, name, nodes) for name in order]
    sets = [~bounds.index(pair) for pair in bounds]
    steps, set_count = [], 0
    for number, name in enumerate(order):
        # Later nodes that are narrowed alike, as a clique's all are, share the work.
        narrowings: dict[tuple[int, int, int], int] = {}
        for later in range(number + 1, len(order)):
            graph = graph_of.get((number, later))
            side = below.get((name, order[later]), 0) - below.get((order[later], name), 0)
            if graph or side:
                key = (sets[later], graph.offset if graph else plan.NOTHING, side)
                sets[later] = narrowings.setdefault(key, set_count + len(narrowings))
        set_count += len(narrowings)
        unequal = _unequal_to_earlier(writer, order[: number + 1], below)
        writer.bound[name] = None
        for match in [match for match in filters if writer.knows(match.arguments)]:
            writer.require(match)
            filters.remove(match)
        while True:
            writer.apply_tests(computing=False)
            writer.apply_tests(computing=True)
            wanted = None if name == order[-1] else writer.needed_early() - set(order)
            if not writer.assign_one(wanted):
                break
        listed = writer.add_all(plan.Narrowing(target, *key) for key, target in narrowings.items())
        first = (writer.register(name), sets[number], *bounds[number], unequal)
        steps.append(plan.GraphStep(*first, listed, len(narrowings), *writer.take_code()))
    return steps, set_count


def _constant_bounds(writer: PlanWriter, name: str, nodes: Codes) -> tuple[int, int]:
    """Turns comparisons with constants into the range of nodes that a variable can take."""
    low, end, in_order = 0, len(nodes), writer.bench.values.are_in_order
    for test in list(writer.pending) if in_order((0, int(nodes[-1]))) else ():
        if isinstance(test, Comparison) and test.operation in ORDERS and name in test[1:]:
            is_lower, is_strict = test.right == name, test.operation == Operation.LESS
            other = test.left if is_lower else test.right
            if isinstance(other, int) and in_order((other, other)):
                side = "right" if is_lower == is_strict else "left"
                at = int(np.searchsorted(nodes, np.full_like(nodes, other, shape=1), side)[0])
                low, end = (max(low, at), end) if is_lower else (low, min(end, at))
                writer.pending.remove(test)
    return low, end


def _unequal_to_earlier(writer: PlanWriter, names: list[str], below: Below) -> int:
    mask, name = 0, names[-1]
    for number, earlier in enumerate(names[:-1]):
        for pair in ((earlier, name), (name, earlier)):
            while (test := Comparison(Operation.UNEQUAL, *pair)) in writer.pending:
                writer.pending.remove(test)
                is_implied = 2 in (below.get((earlier, name)), below.get((name, earlier)))
                mask |= (not is_implied) << number
    return mask


def _histogram(
    route: str, driver: Graph, size: int, bench: Evaluation, is_refresh: bool
) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """The work before each root's edges, so that slices get equal shares even of one hub."""
    started = time.monotonic_ns()
    degrees = np.diff(driver.starts)
    if route == "triangle":
        if not _is_skewed(degrees) and not _is_skewed(_in_degrees(driver)):
            return None
        bench.count("provider_wcoj_triangle_hg_dispatch_count")
    work = running_totals(degrees.astype(np.float64) ** min(size - 1, 3))
    if on_gpu(work):
        # A hub costs less there than this says, and must not take the slices of all other nodes.
        work += driver.starts * (float(work[-1]) / len(driver.targets))
    if route.startswith("clique"):
        counter = "kclique_histogram_refresh" if is_refresh else "kclique_metadata_build"
        bench.count(f"{counter}_count")
        bench.count(f"{counter}_nanos", time.monotonic_ns() - started)
    return driver.starts, work


def _in_degrees(graph: Graph) -> NDArray[Any]:
    targets = np.sort(graph.targets).astype(np.int64) if on_gpu(graph.targets) else graph.targets
    return np.diff(starts_of(targets, len(graph.starts) - 1))


def _is_skewed(degrees: NDArray[Any]) -> bool:
    most = int(degrees.max())
    return most >= _LEAST_HUB and bool(most >= _HUB_OVER_MEAN * degrees[degrees > 0].mean())

"""Evaluates a recursion that carries one column along unchanged, such as a transitive closure.

Each value of that column is then one graph search, which join_closure.h or warp_closure.h runs.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ....kernels.joins import join_plan as plan
from ....schemas.traces.joins import Purpose
from .adjacency import encode
from .evaluation import Engine, Evaluation
from .plan_writer import PlanWriter
from .prepared import Prepared
from .query import Match, Query
from .relation import Relation
from .results import write_rows

_WORK_PER_SEED = 64
_LEAST_KEYS_FOR_A_GPU = 256


class Steps(NamedTuple):
    """The graph that such a recursion walks."""

    key: int
    """The column that is carried along."""
    edges: list[Relation]
    """For each rule, what leads from the other column's value to its next."""


def closure_steps(rules: Sequence[Query]) -> Steps | None:
    """None unless each rule is `p(K,Z) :- p(K,Y), e(Y,Z).`, in any order but for K's."""
    keys, edges = set(), []
    for query in rules:
        growing, fixed = query.growing, query.fixed
        if query.conditions or len(growing) != 1 or len(fixed) != 1 or len(query.outputs) != 2:
            return None
        before, step = growing[0].arguments, fixed[0].arguments
        key = int(before[1] == query.outputs[1])
        path = before[1 - key], query.outputs[1 - key]
        names = {name for name in (before[key], *path) if isinstance(name, str)}
        if before[key] != query.outputs[key] or len(names) < 3 or set(step) != set(path):
            return None
        keys.add(key)
        edges.append(fixed[0].fixed.project(tuple(map(step.index, path))))
    return Steps(keys.pop(), edges) if len(keys) == 1 else None


def close(
    engine: Engine, seeds: Relation, steps: Steps, rules: Sequence[Query], purpose: Purpose
) -> Relation | None:
    """None if too few keys would keep a GPU busy, which then does better a round at a time."""
    place, work = rules[0].place, _WORK_PER_SEED * seeds.rows
    device = engine.device_for(work, [seeds, *steps.edges])
    if device is engine.gpu and seeds.on(device).variety(steps.key) < _LEAST_KEYS_FOR_A_GPU:
        return None
    evaluation = Evaluation(engine, place, purpose, device)
    first = seeds.on(device).project((steps.key, 1 - steps.key)).sorted(evaluation.reserve)
    edges = [rows.on(device) for rows in steps.edges]
    onwards = Relation.union(edges, 2, evaluation.reserve).sorted(evaluation.reserve)
    outputs = ("Node", "Key") if steps.key else ("Key", "Node")
    writer = PlanWriter(Query((), (), outputs, place), evaluation, ())
    for name in ("Key", "Node"):
        writer.register(name)
    nodes, graphs = encode(list(dict.fromkeys([first, onwards])), writer)
    written = writer.finish(
        driver=graphs[0].offset,
        steps=graphs[-1].offset,
        nodes=writer.address("nodes", nodes),
        node_count=len(nodes),
        set_count=1,
        set_words=len(nodes) // 64 + len(nodes) // 2 + 3,
    )
    join = Prepared(
        "factorized_delta",
        plan.CLOSE_KEYS,
        *written,
        len(nodes),
        work,
        most_work=float(first.rows) * (1 + onwards.rows),
        order=["Key", "Node"],
        is_distinct=True,
    )
    extremes = Match(Relation([np.array([int(nodes[0]), int(nodes[-1])])] * 2), outputs)
    evaluation.planned_route = join.route
    rows = write_rows(Query((extremes,), (), outputs, place), evaluation, evaluation.slices(join))
    assert rows
    evaluation.rows_in, evaluation.rows_out = first.rows + onwards.rows, rows.rows - first.rows
    evaluation.finish()
    for rule in rules:
        evaluation.note_dispatch(join)
        evaluation.place = rule.place
        evaluation.trace()
    return rows

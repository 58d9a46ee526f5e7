"""Routes a query to a kind of join. If it is not recursive, lists its rows or folds them."""

import numpy as np

from ....kernels.joins import join_plan as plan
from ....kernels.joins.join_plan import Sink
from ....schemas.traces.counters import PlannedJoin
from ....schemas.traces.joins import Purpose
from . import graph_join, trie_join
from .evaluation import Engine, Evaluation
from .fragment import Aggregate
from .graph_join import shape_of
from .ordering import Order, choose_order
from .prepared import Prepared, Slices
from .query import Argument, Match, Query, Site, first_of_several_projections, selected, simplified
from .relation import Relation, narrowest
from .row_set import RowSet

# Up to so many matches for each input row are written with their duplicates, and sorted later.
_MATCHES_PER_INPUT_ROW, _FEW_MATCHES = 2, 2**14
# With fewer rows than this, no estimate of the work could make a GPU pay.
_FEW_ROWS = 2**12
_SINKS = {"count": Sink.COUNT_BY_GROUP, "sum": Sink.SUM, "min": Sink.LEAST, "max": Sink.GREATEST}


def prepare(
    evaluation: Evaluation, query: Query, delta: Match | None, order: Order | None = None
) -> Prepared:
    """Plans a graph join if the query has such a shape, and otherwise a trie join."""
    shape, is_first = shape_of(query), evaluation.planned_route == "none"
    evaluation.planned_route = shape or trie_join.trie_route(query, delta)
    if shape is None:
        return trie_join.prepare_trie_join(query, evaluation, delta, order)
    query = query._replace(matches=tuple(map(selected, query.matches)))
    if is_first:
        planned = PlannedJoin(shape=shape, sorted_inputs=len(graph_join.sorted_inputs(query)))
        evaluation.engine.observer.planned_joins.append(planned)
    return graph_join.prepare_graph_join(query, evaluation, is_refresh=not is_first)


def _planned(engine: Engine, query: Query, purpose: Purpose) -> tuple[Evaluation, Slices]:
    """Chooses a device by the likely work, and prepares the join there."""
    work, order = float(query.rows_in), None
    if shape := shape_of(query):
        largest = max(match.relation.rows for match in query.matches)
        work = largest ** (1.3 if shape == "triangle" else 1.6)
    elif work > _FEW_ROWS and len(query.matches) > 1:
        work = (order := choose_order(query)).work
    device = engine.device_for(work, query.relations)
    if device is engine.gpu:
        query, order = query.on(device), None
    evaluation = Evaluation(engine, query.place, purpose, device)
    return evaluation, evaluation.slices(prepare(evaluation, query, None, order))


def _nothing(engine: Engine, query: Query, purpose: Purpose, arity: int) -> Relation:
    evaluation = Evaluation(engine, query.place, purpose, engine.device_for(0, query.relations))
    return evaluation.ended(query._replace(matches=()), Relation.empty(arity))


def list_rows(engine: Engine, asked: Query, purpose: Purpose) -> Relation:
    """Returns the query's outputs for each of its matches. Rows may repeat."""
    if (query := simplified(engine.placed(asked))) is None:
        return _nothing(engine, asked, purpose, len(asked.outputs))
    if not shape_of(query) and (split := first_of_several_projections(query)):
        first, rest = split
        part = Match(list_rows(engine, first._replace(is_part=True), "projection"), first.outputs)
        return list_rows(engine, query._replace(matches=(part, *rest), is_part=True), purpose)
    with engine.blaming(query.place):
        if not query.conditions and len(query.matches) < 2:
            return _copied(engine, query, purpose)
        evaluation, slices = _planned(engine, query, purpose)
        rows = write_rows(query, evaluation, slices) or _collected(query, evaluation, slices)
    evaluation.note_dispatch(slices.join)
    return evaluation.ended(query, rows)


def _copied(engine: Engine, query: Query, purpose: Purpose) -> Relation:
    """Columns are shared, so a rule that only picks some needs no kernel."""
    evaluation = Evaluation(engine, query.place, purpose, engine.device_for(0, query.relations))
    evaluation.planned_route = evaluation.route_taken = "copy"
    source = query.matches[0] if query.matches else Match(Relation([], 1), ())
    rows = source.fixed
    if query.outputs != source.arguments:
        evaluation.reserve(8 * rows.rows * sum(isinstance(code, int) for code in query.outputs))
        beside = rows.cells[0] if rows.cells else np.empty(0)
        columns = [
            np.full_like(beside, output, narrowest((output, output)), shape=rows.rows)
            if isinstance(output, int)
            else rows.cells[source.arguments.index(output)]
            for output in query.outputs
        ]
        is_distinct = rows.is_distinct and set(source.arguments) <= set(query.outputs)
        rows = Relation(columns, rows.rows, is_distinct, device=rows.gpu)
    return evaluation.ended(query, rows)


def write_rows(query: Query, evaluation: Evaluation, slices: Slices) -> Relation | None:
    """Counts first, so that it knows whether they fit. None if there may be many duplicates."""
    device, join, memory = evaluation.device, slices.join, evaluation.engine.memory
    kinds = [np.dtype(narrowest(query.ends(output))) for output in query.outputs]
    row_bytes = max(1, sum(kind.itemsize for kind in kinds))
    most = memory.limit // row_bytes
    if not join.is_distinct:
        most = min(most, _MATCHES_PER_INPUT_ROW * query.rows_in + _FEW_MATCHES)
    status = evaluation.run(slices, Sink.COUNT, None, most)
    if status.stop and join.is_distinct:
        raise memory.refusal(query.place, f"has over {most:,} results, which take more")
    if status.stop:
        return None
    evaluation.reserve(status.matches * row_bytes)
    columns = [device.array("rows", (status.matches,), kind) for kind in kinds]
    if status.matches and columns:
        slices.positions[:] = np.cumsum(slices.positions) - slices.positions
        table = plan.Table(len(columns), status.matches).words(0, columns)
        evaluation.run(slices, Sink.WRITE, device.keep("table", table))
    is_sorted = join.is_in_order and list(query.outputs[: len(join.order)]) == join.order
    return Relation(columns, status.matches, join.is_distinct, is_sorted, device)


def _collected(query: Query, evaluation: Evaluation, slices: Slices) -> Relation:
    rows = RowSet(evaluation.device, [*map(query.ends, query.outputs)], evaluation.reserve)
    rows.use_bits_if_small(query.rows_in, slices.join.ends_in(query))
    rows.grow(query.rows_in + plan.WAITING_ROWS * slices.workers)
    evaluation.fill(rows, slices)
    return rows.relation()


def fold_rows(
    engine: Engine, asked: Query, terms: tuple[Argument, ...], aggregate: Aggregate
) -> Relation:
    """Each group of the query's outputs that has a match, and its aggregate over distinct terms."""
    size, function = len(asked.outputs), aggregate.function
    query = simplified(engine.placed(asked._replace(outputs=asked.outputs + terms)))
    if query is None:
        return _nothing(engine, asked, "aggregate", size + 1)
    weight = None if function == "count" else Site(aggregate.place, f"#{function}", "tuple ignored")
    counted = query.outputs[size:] if function in ("count", "sum") else ()
    if function in ("count", "sum") and not _has_a_match_for_each_row(query):
        names = tuple(f"V{index}" for index in range(len(query.outputs)))
        distinct = Match(list_rows(engine, query, "projection"), names)
        query = Query((distinct,), (), names[:size], query.place)
        return fold_rows(engine, query, names[size:], aggregate)
    outputs = query.outputs[: size + bool(weight)]
    query = query._replace(outputs=outputs, counted=counted, weight=weight)
    with engine.blaming(query.place):
        evaluation, slices = _planned(engine, query, "aggregate")
        ends = list(map(query.ends, outputs[:size]))
        groups = RowSet(evaluation.device, ends, evaluation.reserve, has_totals=True)
        groups.grow(_likely_groups(query, size), keeping_rows=False)
        while evaluation.run(slices, _SINKS[function], groups.table).stop:
            groups.grow(keeping_rows=False)
        evaluation.note_dispatch(slices.join)
        totals = groups.totals[: 2 * groups.count_rows()]
        low, high = totals[::2].copy(), totals[1::2]
        if function in ("min", "max"):
            low = engine.values.from_ranks((~low if function == "min" else low).view(np.uint64))
        elif (high != low >> 63).any() or engine.values.is_symbol(low).any():
            raise evaluation.overflow(aggregate.place)
    columns = [*groups.relation().cells, low]
    return evaluation.ended(query, Relation(columns, is_distinct=True, device=evaluation.device))


def _has_a_match_for_each_row(query: Query) -> bool:
    varying = {name for match in query.matches for name in match.variables}
    varying |= {interval.variable for interval in query.intervals}
    settled, size = set(query.outputs), 0
    # A column that repeats no value, as a key, settles the rest of its row.
    while not varying <= settled and size < (size := len(settled)):
        for match in query.matches:
            known = [at for at, name in enumerate(match.arguments) if name in settled]
            if len(known) < len(match.arguments) and any(map(match.fixed.is_unique, known)):
                settled.update(match.arguments)
    return varying <= settled


def _likely_groups(query: Query, size: int) -> int:
    varieties = [
        match.fixed.variety(match.arguments.index(name))
        for name in query.outputs[:size]
        for match in query.matches
        if name in match.arguments
    ]
    return max(varieties, default=0)
